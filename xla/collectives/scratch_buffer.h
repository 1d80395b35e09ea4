// Memory for messages, which one thread reuses from one transfer to the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>

namespace xla {

class ScratchBuffer {
 public:
  // Valid until the next call.
  std::byte* Reserve(int64_t bytes) {
    if (bytes > size_) {
      memory_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
      size_ = bytes;
    }
    return memory_.get();
  }

  // Leaves the memory to MPI for good.
  void Abandon() {
    std::ignore = memory_.release();
    size_ = 0;
  }

 private:
  std::unique_ptr<std::byte[]> memory_;
  int64_t size_ = 0;
};

}  // namespace xla
