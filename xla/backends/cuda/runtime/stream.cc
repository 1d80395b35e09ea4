#include "xla/backends/cuda/runtime/stream.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "xla/base/status.h"
#include "xla/runtime/host_memory.h"
#include "xla/runtime/priority.h"

namespace xla::gpu {
namespace {

// The host fills one piece while the device takes the other. Starting a piece costs a twentieth of moving it.
constexpr int64_t kStagingBytes = 4 << 20;

int64_t NextId() {
  static constinit std::atomic<int64_t> count{0};
  return count.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

absl::StatusOr<std::unique_ptr<GpuStream>> GpuStream::Create(Context& context, int priority) {
  int least = 0;
  int greatest = 0;
  RETURN_IF_ERROR(XLA_CU(context, cuCtxGetStreamPriorityRange, &least, &greatest));
  // The driver has nothing below its own default, so ours is one step above that.
  const int level = priority == kGreatestPriority ? greatest : std::max(greatest, least + priority - kLeastPriority);
  CUstream handle = nullptr;
  RETURN_IF_ERROR(XLA_CU(context, cuStreamCreateWithPriority, &handle, CU_STREAM_NON_BLOCKING, level));
  auto stream = std::make_unique<GpuStream>(context, handle);
  stream->owns_handle_ = true;
  return stream;
}

GpuStream::GpuStream(Context& context, CUstream handle) : context_(context), handle_(handle), id_(NextId()) {}

GpuStream::~GpuStream() {
  const CudaApi& api = context_.api();
  const auto destroy = [&] {
    if (cudnn_) api.cudnn()->cudnnDestroy(cudnn_);
    if (cublas_) api.cublas()->cublasLtDestroy(cublas_);
    if (workspace_) api.driver->cuMemFree(workspace_);
    if (recording_stream_) api.driver->cuStreamDestroy(recording_stream_);
    if (owns_handle_) api.driver->cuStreamDestroy(handle_);
    return absl::OkStatus();
  };
  context_.Within(destroy).IgnoreError();
}

// Here and below, what was held ends after the lock is released, because its owner may run any code.
void GpuStream::Retire(int64_t batch) {
  std::vector<Held> dropped;
  const std::lock_guard lock(mutex_);
  absl::erase_if(held_, [&](auto& entry) {
    if (entry.second.batch > batch) return false;
    dropped.push_back(std::move(entry.second));
    return true;
  });
}

void GpuStream::HoldObject(std::shared_ptr<const void> object) {
  const std::lock_guard lock(mutex_);
  Held& held = held_[object.get()];
  held.object.swap(object);
  held.batch = batch_;
}

void GpuStream::Hold(BufferRef buffer) {
  if (!buffer) return;
  const std::lock_guard lock(mutex_);
  Held& held = held_[buffer.get()];
  held.buffer.swap(buffer);
  held.batch = batch_;
}

void GpuStream::Forget(const Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  held_.erase(&buffer);
}

absl::Status GpuStream::Synchronize() {
  const absl::Status status = XLA_CU(context_, cuStreamSynchronize, handle_);
  Retire(batch_ - 1);
  return status;
}

absl::Status GpuStream::Follow(const Event& event, const WaitOptions& options) {
  auto* launched = dynamic_cast<GpuCompletion*>(event.completion());
  return launched && !launched->done() ? launched->Precede(*this, options) : event.WaitAsDependency(options);
}

BufferRef GpuStream::TakeUnused(int64_t bytes, const DeviceMemoryAllocator& allocator) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(listed_in_, batch_) != batch_) {
    unused_.clear();
    for (const auto& [key, held] : held_) {
      if (held.buffer.use_count() == 1) unused_[held.buffer->shape().bytes()].push_back(key);
    }
  }
  for (std::vector<const void*>& keys = unused_[bytes]; !keys.empty(); keys.pop_back()) {
    // It may have been retired since, and another buffer made in its place.
    const auto found = held_.find(keys.back());
    if (found == held_.end() || found->second.batch == batch_) continue;
    if (found->second.buffer->allocator() == &allocator) return std::move(held_.extract(found).mapped().buffer);
  }
  return nullptr;
}

absl::Status GpuStream::Allocate(Buffer& buffer, DeviceMemoryAllocator& allocator) {
  BufferRef unused = TakeUnused(buffer.shape().bytes(), allocator);
  if (unused && buffer.CanTakeMemoryOf(unused)) {
    buffer.TakeMemoryOf(std::move(unused));
    return absl::OkStatus();
  }
  Hold(std::move(unused));
  if (absl::Status status = buffer.Allocate(allocator); !absl::IsResourceExhausted(status)) return status;
  RETURN_IF_ERROR(Synchronize());  // Earlier work may be all that holds the memory.
  return buffer.Allocate(allocator);
}

absl::Status GpuStream::Upload(void* to, const void* from, int64_t bytes) {
  return Stage(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes, /*is_upload=*/true);
}

absl::Status GpuStream::Download(void* to, const void* from, int64_t bytes) {
  return Stage(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes, /*is_upload=*/false);
}

absl::Status GpuStream::Stage(std::byte* to, const std::byte* from, int64_t bytes, bool is_upload) {
  if (bytes == 0) return absl::OkStatus();
  const auto launch = [&](std::byte* target, const std::byte* source, int64_t count) {
    return is_upload ? XLA_CU(context_, cuMemcpyHtoDAsync, DevicePointer(target), source, count, handle_)
                     : XLA_CU(context_, cuMemcpyDtoHAsync, target, DevicePointer(source), count, handle_);
  };
  ASSIGN_OR_RETURN(const Place host, Locate(context_, is_upload ? from : to));
  if (host.kind == Place::kPinned) {
    RETURN_IF_ERROR(launch(to, from, bytes));
    return Synchronize();
  }

  ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> pinned,
                   context_.AllocatePinned(std::min(bytes, 2 * kStagingBytes)));
  const int64_t pieces = CeilDiv(bytes, kStagingBytes);
  const auto slot_of = [&](int64_t piece) { return pinned.get() + piece % 2 * kStagingBytes; };
  const auto size_of = [&](int64_t piece) { return std::min(kStagingBytes, bytes - piece * kStagingBytes); };
  Marker markers[2];
  const auto start = [&](int64_t piece) -> absl::Status {
    const int64_t offset = piece * kStagingBytes;
    if (is_upload) CopyHostMemory(slot_of(piece), from + offset, size_of(piece));
    RETURN_IF_ERROR(is_upload ? launch(to + offset, slot_of(piece), size_of(piece))
                              : launch(slot_of(piece), from + offset, size_of(piece)));
    ASSIGN_OR_RETURN(markers[piece % 2], context_.Mark(handle_));
    return absl::OkStatus();
  };
  const auto finish = [&](int64_t piece) -> absl::Status {
    RETURN_IF_ERROR(context_.Wait(markers[piece % 2]));
    if (!is_upload) CopyHostMemory(to + piece * kStagingBytes, slot_of(piece), size_of(piece));
    return absl::OkStatus();
  };
  absl::Status status;
  for (int64_t piece = 0; piece <= pieces && status.ok(); ++piece) {
    if (piece < pieces) status = start(piece);
    if (piece > 0 && status.ok()) status = finish(piece - 1);
  }
  if (!status.ok()) Synchronize().IgnoreError();  // The device may still be using the pinned memory.
  return status;
}

absl::StatusOr<CUstream> GpuStream::RecordingStream() {
  if (!recording_stream_) {
    RETURN_IF_ERROR(XLA_CU(context_, cuStreamCreateWithPriority, &recording_stream_, CU_STREAM_NON_BLOCKING, 0));
  }
  return recording_stream_;
}

absl::StatusOr<cublasLtHandle_t> GpuStream::Cublas() {
  if (!cublas_) RETURN_IF_ERROR(XLA_LIBRARY(*context_.api().cublas(), cublasLtCreate, &cublas_));
  return cublas_;
}

absl::StatusOr<cudnnHandle_t> GpuStream::Cudnn(CUstream target) {
  const CudnnApi& api = *context_.api().cudnn();
  if (!cudnn_) RETURN_IF_ERROR(XLA_LIBRARY(api, cudnnCreate, &cudnn_));
  RETURN_IF_ERROR(XLA_LIBRARY(api, cudnnSetStream, cudnn_, target));
  return cudnn_;
}

absl::StatusOr<absl::Span<std::byte>> GpuStream::Workspace() {
  const size_t bytes = (context_.description().compute_capability >= 90 ? 32 : 4) << 20;  // As cuBLAS's manual says.
  if (!workspace_) RETURN_IF_ERROR(XLA_CU(context_, cuMemAlloc, &workspace_, bytes));
  return absl::Span(reinterpret_cast<std::byte*>(workspace_), bytes);  // NOLINT(performance-no-int-to-ptr)
}

// Unlike its singular, this call succeeds for memory that the driver does not know. It needs no current context.
absl::StatusOr<Place> Locate(Context& context, const void* pointer) {
  RETURN_IF_ERROR(context.CheckProcess());
  unsigned int type = 0;
  int ordinal = 0;
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* values[] = {&type, &ordinal};
  RETURN_IF_ERROR(context.ToStatus(
      "cuPointerGetAttributes",
      context.api().driver->cuPointerGetAttributes(std::size(values), attributes, values, DevicePointer(pointer))));
  if (type == CU_MEMORYTYPE_DEVICE) return Place{Place::kDevice, ordinal};
  return Place{type == CU_MEMORYTYPE_HOST ? Place::kPinned : Place::kPageable};
}

absl::Status ToStatus(const CublasApi& api, const char* function, cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return {status == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(function, " gave ", api.cublasLtGetStatusString(status))};
}

absl::Status ToStatus(const CudnnApi& api, const char* function, cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  return Internal(function, " gave ", api.cudnnGetErrorString(status));
}

}  // namespace xla::gpu
