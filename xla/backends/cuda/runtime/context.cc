#include "xla/backends/cuda/runtime/context.h"

#include <chrono>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "xla/backends/cuda/driver/loader.h"
#include "xla/base/status.h"
#include "xla/runtime/host_memory.h"

namespace xla::gpu {
namespace {

// Pinning costs far more than a copy, but the system cannot page out what is kept.
constexpr int64_t kPinnedCacheBytes = int64_t{256} << 20;
// A sleeping thread wakes some tens of microseconds late, which matters little after this long.
constexpr std::chrono::microseconds kSpinForDevice{1000};

class DriverMemory final : public MemorySource {
 public:
  DriverMemory(Context& context, bool is_pinned) : context_(context), is_pinned_(is_pinned) {}

  int64_t capacity() const override {
    return is_pinned_ ? MakeHostMemorySource()->capacity() : context_.description().memory_bytes;
  }

  // The driver aligns both kinds to at least 256 bytes.
  void* Obtain(int64_t bytes) override {
    void* host = nullptr;
    CUdeviceptr device = 0;
    const absl::Status status = is_pinned_ ? XLA_CU(context_, cuMemHostAlloc, &host, bytes, CU_MEMHOSTALLOC_PORTABLE)
                                           : XLA_CU(context_, cuMemAlloc, &device, bytes);
    const std::lock_guard lock(mutex_);
    health_ = absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
    if (!status.ok()) return nullptr;
    return is_pinned_ ? host : reinterpret_cast<void*>(device);  // NOLINT(performance-no-int-to-ptr)
  }

  // It fails only when the context has, or the process is ending.
  void Release(void* block, int64_t /*bytes*/) override {
    (is_pinned_ ? XLA_CU(context_, cuMemFreeHost, block) : XLA_CU(context_, cuMemFree, DevicePointer(block)))
        .IgnoreError();
  }

  absl::Status health() const override {
    const std::lock_guard lock(mutex_);
    return health_;
  }

 private:
  Context& context_;
  const bool is_pinned_;
  mutable ForkSafeMutex mutex_;
  absl::Status health_;
};

}  // namespace

Context::Context(const CudaApi& api, int ordinal, std::string name)
    : api_(api),
      ordinal_(ordinal),
      name_(std::move(name)),
      pinned_(std::make_unique<CachingAllocator>(std::make_unique<DriverMemory>(*this, /*is_pinned=*/true), 1,
                                                 kPinnedCacheBytes)) {}

absl::StatusOr<std::unique_ptr<Context>> Context::Make(const CudaApi& api, int ordinal, std::string name) {
  std::unique_ptr<Context> context(new Context(api, ordinal, std::move(name)));
  RETURN_IF_ERROR(context->Describe());
  return context;
}

absl::Status Context::Describe() {
  const DriverApi& driver = *api_.driver;
  RETURN_IF_ERROR(ToStatus("cuDeviceGet", driver.cuDeviceGet(&device_, ordinal_)));
  char model[256] = {};
  size_t memory_bytes = 0;
  absl::Status status = ToStatus("cuDeviceGetName", driver.cuDeviceGetName(model, sizeof(model) - 1, device_));
  status.Update(ToStatus("cuDeviceTotalMem", driver.cuDeviceTotalMem(&memory_bytes, device_)));
  const auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    status.Update(ToStatus("cuDeviceGetAttribute", driver.cuDeviceGetAttribute(&value, attribute, device_)));
    return value;
  };
  description_ = {
      .model = model,
      .compute_capability =
          10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .memory_bytes = static_cast<int64_t>(memory_bytes),
      .threads_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .most_threads = {get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                       get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
      .most_blocks = {get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                      get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
  };
  // A copy finds out from its pointers where their memory is.
  if (!get(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)) status.Update(Unimplemented(name_, " has no unified addressing"));
  return status;
}

absl::Status Context::CheckProcess() const {
  if (generation_ == ForkGeneration()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      name_, " cannot be used in the child of a fork; spawn the child, or fork before the platform is first used"));
}

absl::StatusOr<CUcontext> Context::handle() {
  RETURN_IF_ERROR(CheckProcess());
  CUcontext handle = handle_.load(std::memory_order_acquire);
  if (handle) return handle;
  // Threads that race here get the same context, which is never released.
  RETURN_IF_ERROR(ToStatus("cuDevicePrimaryCtxRetain", api_.driver->cuDevicePrimaryCtxRetain(&handle, device_)));
  handle_.store(handle, std::memory_order_release);
  return handle;
}

absl::Status Context::Within(absl::FunctionRef<absl::Status()> body) {
  ASSIGN_OR_RETURN(CUcontext context, handle());
  RETURN_IF_ERROR(ToStatus("cuCtxPushCurrent", api_.driver->cuCtxPushCurrent(context)));
  // In the default mode, to allocate or to wait would spoil a graph that another library's thread is recording.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  api_.driver->cuThreadExchangeStreamCaptureMode(&mode);
  const absl::Cleanup restore = [&] {
    api_.driver->cuThreadExchangeStreamCaptureMode(&mode);
    api_.driver->cuCtxPopCurrent(&context);
  };
  return body();
}

absl::Status Context::Call(const char* function, absl::FunctionRef<CUresult()> call) {
  return Within([&] {
    const CUresult result = call();
    if (result != CUDA_ERROR_OUT_OF_MEMORY || !cache_) return ToStatus(function, result);
    cache_->EmptyCache();
    return ToStatus(function, call());
  });
}

absl::Status Context::ToStatus(const char* function, CUresult result) const {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return {result == CUDA_ERROR_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(name_, ": ", function, " gave ", DescribeResult(*api_.driver, result))};
}

absl::StatusOr<Marker> Context::Mark(CUstream stream) {
  CUevent event = nullptr;
  if (const std::lock_guard lock(mutex_); !spare_events_.empty()) {
    event = spare_events_.back();
    spare_events_.pop_back();
  }
  if (!event) RETURN_IF_ERROR(XLA_CU(*this, cuEventCreate, &event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
  // A stream that was told to wait for an event is not affected when that is recorded again.
  Marker marker(event, [this](CUevent spare) {
    const std::lock_guard lock(mutex_);
    spare_events_.push_back(spare);
  });
  RETURN_IF_ERROR(XLA_CU(*this, cuEventRecord, event, stream));
  return marker;
}

absl::Status Context::Wait(const Marker& marker) {
  return Call("cuEventSynchronize", [&] {
    CUresult result = CUDA_ERROR_NOT_READY;
    const auto has_happened = [&] {
      return (result = api_.driver->cuEventQuery(marker.get())) != CUDA_ERROR_NOT_READY;
    };
    return SpinUntil(has_happened, kSpinForDevice) ? result : api_.driver->cuEventSynchronize(marker.get());
  });
}

std::unique_ptr<MemorySource> Context::MakeDeviceMemorySource() {
  return std::make_unique<DriverMemory>(*this, /*is_pinned=*/false);
}

absl::StatusOr<std::shared_ptr<std::byte>> Context::AllocatePinned(int64_t bytes) {
  const absl::StatusOr<void*> memory = pinned_->Allocate(0, bytes);
  RETURN_IF_ERROR(WithPrefix(memory.status(), "pinned host memory: "));
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(*memory),
                                    [this, bytes](std::byte* block) { pinned_->Deallocate(0, block, bytes); });
}

}  // namespace xla::gpu
