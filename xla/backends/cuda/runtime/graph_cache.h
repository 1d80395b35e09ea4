// Turns a sequence of launches that keeps coming back into a CUDA graph, which costs the host one launch.
#pragma once

#include <atomic>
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
//
// A graph has its addresses built in. Those that keep coming back get a graph of their own. For the rest, each stream
// has one graph that is updated: that takes the host as long as a launch of each step, but the device still runs them
// without gaps.
class GraphCache {
 public:
  // Has the effect of `launch(stream.handle())`, which must depend on nothing but the stream and `addresses`. If the
  // driver cannot make a graph, the sequence is launched step by step from then on.
  absl::Status Launch(GpuStream& stream, absl::Span<void* const> addresses,
                      absl::FunctionRef<absl::Status(CUstream target)> launch);

 private:
  struct Entry {
    int64_t stream_id;
    bool is_updated;
    std::vector<void*> addresses;
    int uses = 0;
    std::shared_ptr<CUgraphExec_st> graph;
  };

  std::shared_ptr<Entry> Find(int64_t stream_id, bool is_updated, absl::Span<void* const> addresses);

  std::atomic<bool> has_failed_ = false;
  std::mutex mutex_;                             // Guards the rest. Only an entry's own stream changes it.
  std::vector<std::shared_ptr<Entry>> entries_;  // The one used last comes first.
};

}  // namespace xla::gpu
