// One GPU, as the driver sees it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "xla/backends/cuda/driver/libraries.h"
#include "xla/backends/cuda/runtime/plan.h"
#include "xla/runtime/allocator.h"

// Calls a function of the driver in a context, and gives a status.
#define XLA_CU(context, function, ...) \
  (context).Call(#function, [&] { return (context).api().driver->function(__VA_ARGS__); })

namespace xla::gpu {

struct DeviceDescription {
  std::string model;
  int compute_capability = 0;  // 90 for sm_90.
  int64_t memory_bytes = 0;
  int64_t threads_per_block = 0;
  Dim3 most_threads{};
  Dim3 most_blocks{};
};

// A driver's event, without a time. It goes back to its context's pool.
using Marker = std::shared_ptr<CUevent_st>;

// Any thread may call. It uses the device's primary context, which other libraries in the process share, and takes
// that only when first needed, because it costs hundreds of megabytes. A thread's current context is left as it was.
class Context {
 public:
  // `name` is for errors.
  static absl::StatusOr<std::unique_ptr<Context>> Make(const CudaApi& api, int ordinal, std::string name);

  const CudaApi& api() const { return api_; }
  int ordinal() const { return ordinal_; }
  const DeviceDescription& description() const { return description_; }
  absl::StatusOr<CUcontext> handle();

  // Runs `body` with the context current.
  absl::Status Within(absl::FunctionRef<absl::Status()> body);
  // If the device is out of memory, this empties the cache and calls once more.
  absl::Status Call(const char* function, absl::FunctionRef<CUresult()> call);
  absl::Status ToStatus(const char* function, CUresult result) const;
  // Fails in the child of a fork, where the driver is of no use.
  absl::Status CheckProcess() const;

  // Marks the work that is now on `stream`.
  absl::StatusOr<Marker> Mark(CUstream stream);
  absl::Status Wait(const Marker& marker);

  std::unique_ptr<MemorySource> MakeDeviceMemorySource();
  void set_cache(CachingAllocator& cache) { cache_ = &cache; }  // Before the context is shared.
  // Page-locked host memory, which the device copies at the speed of its bus.
  absl::StatusOr<std::shared_ptr<std::byte>> AllocatePinned(int64_t bytes);

 private:
  Context(const CudaApi& api, int ordinal, std::string name);
  absl::Status Describe();

  const CudaApi api_;
  const int ordinal_;
  const std::string name_;
  const uint32_t generation_ = ForkGeneration();
  CUdevice device_ = 0;
  DeviceDescription description_;
  std::atomic<CUcontext> handle_{nullptr};
  std::unique_ptr<CachingAllocator> pinned_;
  CachingAllocator* cache_ = nullptr;

  ForkSafeMutex mutex_;  // Guards the rest.
  std::vector<CUevent> spare_events_;
};

}  // namespace xla::gpu
