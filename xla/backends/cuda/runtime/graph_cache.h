// Turns a sequence of launches that keeps coming back into a CUDA graph, which costs the host one launch.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "xla/backends/cuda/runtime/stream.h"

namespace xla::gpu {

// Serves one sequence on one device. Any thread may call.
class GraphCache {
 public:
  // Has the effect of `launch(stream.handle())`, which must depend on nothing but the stream and `addresses`. A graph
  // has its addresses built in, so one is made only for those that have been seen before. If the driver cannot make
  // it, the sequence is launched step by step from then on.
  absl::Status Launch(GpuStream& stream, absl::Span<void* const> addresses,
                      absl::FunctionRef<absl::Status(CUstream target)> launch);

 private:
  struct Entry {
    int64_t stream_id;
    std::vector<void*> addresses;
    int uses = 0;
    std::shared_ptr<CUgraphExec_st> graph;
  };

  std::shared_ptr<Entry> Find(int64_t stream_id, absl::Span<void* const> addresses);

  std::mutex mutex_;                             // Guards the rest. Only an entry's own stream changes it.
  std::vector<std::shared_ptr<Entry>> entries_;  // The one used last comes first.
  bool has_failed_ = false;
};

}  // namespace xla::gpu
