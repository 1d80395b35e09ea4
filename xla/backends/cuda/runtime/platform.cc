#include "xla/backends/cuda/runtime/platform.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "xla/backends/cuda/driver/loader.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/backends/cuda/sim/simulator.h"
#include "xla/base/status.h"
#include "xla/runtime/host_memory.h"
#include "xla/runtime/platform_manager.h"
#include "xla/runtime/stream.h"

namespace xla::gpu {
namespace {

// Freeing device memory waits for the whole device, so the cache is large. The rest is left for other libraries.
constexpr int kMemoryPerCachedByte = 2;
constexpr uintptr_t kPerThreadStream = 2;

// Values wait in the feeds in ordinary host memory.
DeviceMemoryAllocator& FeedMemory() {
  class Shared final : public DeviceMemoryAllocator {
    absl::StatusOr<void*> Allocate(int /*device_ordinal*/, int64_t bytes) override { return host_.Allocate(0, bytes); }
    void Deallocate(int /*device_ordinal*/, void* memory, int64_t bytes) override {
      host_.Deallocate(0, memory, bytes);
    }
    CachingAllocator host_{MakeHostMemorySource(), 1, FeedLimits().bytes};
  };
  static auto* const memory = new Shared;
  return *memory;
}

absl::StatusOr<std::unique_ptr<Platform>> StartCuda(std::string_view name) {
  ASSIGN_OR_RETURN(const CudaApi api, LoadCuda());
  return GpuPlatform::Make(name, api, /*is_simulated=*/false);
}

absl::StatusOr<std::unique_ptr<Platform>> StartSimulator(std::string_view name) {
  return GpuPlatform::Make(name, sim::SimulatedApi(), /*is_simulated=*/true);
}

[[maybe_unused]] const bool kRegistered = [] {
  se::MultiPlatformManager::SetStarter("cuda", StartCuda);
  se::MultiPlatformManager::SetStarter("cuda_sim", StartSimulator);
  return true;
}();

}  // namespace

absl::StatusOr<std::unique_ptr<GpuPlatform>> GpuPlatform::Make(std::string_view name, const CudaApi& api,
                                                               bool is_simulated) {
  int count = 0;
  CUresult result = api.driver->cuInit(0);
  if (result == CUDA_SUCCESS) result = api.driver->cuDeviceGetCount(&count);
  if (result == CUDA_SUCCESS && count == 0) result = CUDA_ERROR_NO_DEVICE;
  if (result != CUDA_SUCCESS) {
    return absl::FailedPreconditionError(
        absl::StrCat("platform ", name, " cannot start: ", DescribeResult(*api.driver, result)));
  }
  std::vector<std::unique_ptr<Context>> contexts(count);
  for (int i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(contexts[i], Context::Make(api, i, absl::StrCat(name, ":", i)));
  }
  return std::unique_ptr<GpuPlatform>(new GpuPlatform(name, std::move(contexts), is_simulated));
}

GpuPlatform::GpuPlatform(std::string_view name, std::vector<std::unique_ptr<Context>> contexts, bool is_simulated)
    : Platform(std::string(name)),
      contexts_(std::move(contexts)),
      is_simulated_(is_simulated),
      spare_streams_(contexts_.size()) {
  std::vector<std::unique_ptr<MemorySource>> sources;
  int64_t least_memory = INT64_MAX;
  for (const std::unique_ptr<Context>& each : contexts_) {
    sources.push_back(each->MakeDeviceMemorySource());
    least_memory = std::min(least_memory, each->description().memory_bytes);
  }
  allocator_ = std::make_unique<CachingAllocator>(std::move(sources), least_memory / kMemoryPerCachedByte);
  for (const std::unique_ptr<Context>& each : contexts_) each->set_cache(*allocator_);
  AddDevices(static_cast<int>(contexts_.size()), FeedMemory());
}

Target GpuPlatform::TargetFor(const HloModule& module) {
  Target target{this, is_simulated_, context(0).description().compute_capability};
  for (const std::unique_ptr<Context>& each : contexts_)
    target.compute_capability = std::min(target.compute_capability, each->description().compute_capability);
  target.has_relu_epilogue = has_relu_epilogue;
  bool has_products = false;
  bool has_convolutions = false;
  bool has_exponentials = false;
  bool has_narrow_products = false;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* op : computation->instructions()) {
      has_convolutions |= op->Is(HloOpcode::kConvolution) || ConvolutionKindOf(*op) || IsAttention(*op);
      has_exponentials |= op->Is(HloOpcode::kExp);
      has_narrow_products |= op->Is(HloOpcode::kDot) && IsNarrowFloat(op->operand(0)->type());
      // Factorisations and solves are expanded into products.
      has_products |=
          op->Is(HloOpcode::kDot) || op->Is(HloOpcode::kCholesky) || op->Is(HloOpcode::kTriangularSolve) || IsGemm(*op);
    }
  }
  const CudaApi& api = context(0).api();
  target.has_cublas = (has_products || has_convolutions) && api.cublas && api.cublas();
  target.has_cudnn = (has_convolutions || (has_exponentials && has_narrow_products)) && api.cudnn && api.cudnn();
  return target;
}

absl::StatusOr<Target> TargetFor(std::string_view platform, const HloModule& module) {
  ASSIGN_OR_RETURN(Platform * found, se::MultiPlatformManager::PlatformWithName(platform));
  auto* gpu = dynamic_cast<GpuPlatform*>(found);
  if (!gpu) return InvalidArgument("platform ", platform, " has no GPUs");
  return gpu->TargetFor(module);
}

absl::Status GpuPlatform::WithStream(int ordinal, absl::FunctionRef<absl::Status(GpuStream&)> body) {
  RETURN_IF_ERROR(context(ordinal).CheckProcess());
  std::vector<std::unique_ptr<GpuStream>>& spares = spare_streams_[ordinal];
  std::unique_ptr<GpuStream> stream;
  if (const std::lock_guard lock(mutex_); !spares.empty()) {
    stream = std::move(spares.back());
    spares.pop_back();
  }
  if (!stream) {
    ASSIGN_OR_RETURN(stream, GpuStream::Create(context(ordinal), kDefaultPriority));
  }
  absl::Status status;
  {
    const absl::Cleanup give_back = [&] {
      stream->EndBatch();
      status.Update(stream->Synchronize());
      const std::lock_guard lock(mutex_);
      spares.push_back(std::move(stream));
    };
    status = body(*stream);
  }
  return status;
}

absl::StatusOr<std::shared_ptr<GpuQueue>> GpuPlatform::ExternalQueue(int ordinal, CUstream handle) {
  if (reinterpret_cast<uintptr_t>(handle) == kPerThreadStream) {
    return InvalidArgument("the per-thread default stream cannot be wrapped, because other threads launch its work");
  }
  Context& home = context(ordinal);
  CUcontext owner = nullptr;
  int priority = 0;
  RETURN_IF_ERROR(XLA_CU(home, cuStreamGetCtx, handle, &owner));
  if (owner != *home.handle()) {
    return InvalidArgument("the stream is not in the primary context of ", device(ordinal).ToString());
  }
  RETURN_IF_ERROR(XLA_CU(home, cuStreamGetPriority, handle, &priority));
  auto fresh = std::make_shared<GpuQueue>(home, priority, handle);  // This cannot be done under the lock.
  const std::lock_guard lock(mutex_);
  std::erase_if(external_queues_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<GpuQueue>& known = external_queues_[{ordinal, handle, priority}];
  if (std::shared_ptr<GpuQueue> queue = known.lock()) return queue;
  known = fresh;
  return fresh;
}

std::unique_ptr<Queue> GpuPlatform::MakeQueue(int device_ordinal, int priority) {
  return std::make_unique<GpuQueue>(context(device_ordinal), priority);
}

absl::Status GpuPlatform::Copy(void* destination, const void* source, int64_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Place to, Locate(context(0), destination));
  ASSIGN_OR_RETURN(const Place from, Locate(context(0), source));
  if (to.kind != Place::kDevice && from.kind != Place::kDevice) {
    CopyHostMemory(destination, source, bytes);
    return absl::OkStatus();
  }
  const auto copy = [&](GpuStream& stream) -> absl::Status {
    if (from.kind != Place::kDevice) return stream.Upload(destination, source, bytes);
    if (to.kind != Place::kDevice) return stream.Download(destination, source, bytes);
    if (to.ordinal == from.ordinal) {
      return XLA_CU(stream.context(), cuMemcpyDtoDAsync, DevicePointer(destination), DevicePointer(source), bytes,
                    stream.handle());
    }
    ASSIGN_OR_RETURN(CUcontext to_context, context(to.ordinal).handle());
    ASSIGN_OR_RETURN(CUcontext from_context, context(from.ordinal).handle());
    return XLA_CU(stream.context(), cuMemcpyPeerAsync, DevicePointer(destination), to_context, DevicePointer(source),
                  from_context, bytes, stream.handle());
  };
  const int ordinal = to.kind == Place::kDevice ? to.ordinal : from.ordinal;
  if (auto* current = dynamic_cast<GpuStream*>(DeviceStream::Current())) {
    if (&current->context() == &context(ordinal)) return copy(*current);
    RETURN_IF_ERROR(current->Synchronize());  // It may have been told to wait for the source.
  }
  return WithStream(ordinal, copy);
}

}  // namespace xla::gpu
