// What the kernels' tests share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "absl/types/span.h"
#include "gtest/gtest.h"
#include "xla/kernels/context.h"

namespace xla::kernels {

// Each instruction set that the host has, on one thread and then on three.
std::vector<Context> TestContexts();
// The best one, with as many threads as a large server has.
Context ManyThreads();
testing::Message Describe(const Context& context);

// Memory that ends at an unreadable page, and that has another shortly before it. It starts as bytes of 0xFF.
class GuardedMemory {
 public:
  explicit GuardedMemory(int64_t bytes);
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  void* data() const { return data_; }

 private:
  std::byte *pages_, *data_;
  int64_t mapped_bytes_;
};

template <typename T>
class Guarded : public absl::Span<T> {
 public:
  explicit Guarded(int64_t count) : memory_(count * sizeof(T)) {
    static_cast<absl::Span<T>&>(*this) = absl::Span<T>(static_cast<T*>(memory_.data()), count);
  }
  std::vector<T> Copy() const { return {this->begin(), this->end()}; }

 private:
  GuardedMemory memory_;
};

// The same numbers on every context.
class Dice {
 public:
  uint64_t Bits() { return engine_(); }
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(Bits() % (high - low + 1)); }
  // In [-1, 1).
  double Real() { return static_cast<double>(Bits() >> 11) * 0x1p-52 - 1; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace xla::kernels
