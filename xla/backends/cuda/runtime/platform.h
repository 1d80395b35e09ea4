// The platforms "cuda" and "cuda_sim", which differ only in their tables of functions.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/context.h"
#include "xla/backends/cuda/runtime/queue.h"
#include "xla/backends/cuda/runtime/stream.h"
#include "xla/backends/cuda/runtime/target.h"
#include "xla/runtime/device.h"

namespace xla::gpu {

class GpuPlatform final : public Platform {
 public:
  static absl::StatusOr<std::unique_ptr<GpuPlatform>> Make(std::string_view name, const CudaApi& api,
                                                           bool is_simulated);

  bool is_simulated() const { return is_simulated_; }
  Context& context(int ordinal) const { return *contexts_[ordinal]; }
  Target TargetFor(const HloModule& module);
  // Cleared at the first refusal, so that no later program is compiled twice for it.
  std::atomic<bool> has_relu_epilogue = true;

  // Lends `body` a stream that belongs to no queue, and waits for what it launched.
  absl::Status WithStream(int ordinal, absl::FunctionRef<absl::Status(GpuStream&)> body);
  // The queue of a stream that the caller owns. While it lives, the same handle gives the same queue.
  absl::StatusOr<std::shared_ptr<GpuQueue>> ExternalQueue(int ordinal, CUstream handle);

  CachingAllocator& allocator() override { return *allocator_; }
  bool has_host_memory() const override { return false; }
  std::unique_ptr<Queue> MakeQueue(int device_ordinal, int priority) override;
  absl::Status Copy(void* destination, const void* source, int64_t bytes) override;

 private:
  GpuPlatform(std::string_view name, std::vector<std::unique_ptr<Context>> contexts, bool is_simulated);

  const std::vector<std::unique_ptr<Context>> contexts_;
  const bool is_simulated_;
  std::unique_ptr<CachingAllocator> allocator_;

  ForkSafeMutex mutex_;                                                 // Guards the rest.
  std::vector<std::vector<std::unique_ptr<GpuStream>>> spare_streams_;  // By device.
  // By device, handle and priority: a handle that was destroyed may be given out again.
  std::map<std::tuple<int, CUstream, int>, std::weak_ptr<GpuQueue>> external_queues_;
};

}  // namespace xla::gpu
