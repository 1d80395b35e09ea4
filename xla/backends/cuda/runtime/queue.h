// The queue of a GPU.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/context.h"
#include "xla/runtime/queue.h"

namespace xla::gpu {

// A task is launched as soon as the one before it has been, so the device does not wait for the host between them. Its
// event happens when the device is done. Queued work outlives the queue.
class GpuQueue final : public Queue {
 public:
  // Without `external`, the queue makes a stream on first use. An external one stays its owner's, and only the calls
  // that queue work or ask for the backlog touch it.
  GpuQueue(Context& context, int priority, std::optional<CUstream> external = std::nullopt);

  absl::StatusOr<CUstream> handle();

  int priority() const override;
  Event Enqueue(Task task) override;
  // What the owner of an external stream has put on it counts as one task.
  int64_t backlog() override;
  void Cancel() override;
  bool MayHaveFailures() override;
  bool is_shared() const override;  // Whether it is external.

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace xla::gpu
