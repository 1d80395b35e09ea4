// A stream of the driver, with what belongs to the work on it.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/context.h"
#include "xla/runtime/device_stream.h"

namespace xla::gpu {

class GpuStream;

// The end of a task that launched work.
class GpuCompletion : public Completion {
 public:
  // What DeviceStream::Follow promises.
  virtual absl::Status Precede(GpuStream& stream, const WaitOptions& options) = 0;
};

// One thread at a time uses it, for a batch of work. Only Retire may be called meanwhile.
class GpuStream final : public DeviceStream {
 public:
  // It does not wait for the driver's default stream. `priority` is one of runtime/priority.h.
  static absl::StatusOr<std::unique_ptr<GpuStream>> Create(Context& context, int priority);
  // For a handle that stays its owner's.
  GpuStream(Context& context, CUstream handle);
  ~GpuStream() override;

  Context& context() const { return context_; }
  CUstream handle() const { return handle_; }
  int64_t id() const { return id_; }  // Never used again.

  // Ends a batch, and returns its number.
  int64_t EndBatch() { return batch_++; }
  // Drops what was held for the batches up to this one, which the device has done.
  void Retire(int64_t batch);
  void HoldObject(std::shared_ptr<const void> object);
  // Waits for the device, and retires the batches that have ended.
  absl::Status Synchronize();

  absl::Status Follow(const Event& event, const WaitOptions& options) override;
  void Hold(BufferRef buffer) override;
  absl::Status Allocate(Buffer& buffer, DeviceMemoryAllocator& allocator) override;
  void Forget(const Buffer& buffer) override;

  // Between the device and any host memory. These two return when the copy is done.
  absl::Status Upload(void* to, const void* from, int64_t bytes);
  absl::Status Download(void* to, const void* from, int64_t bytes);

  // Another stream, on which work is recorded and never run. The stream itself may be in its owner's use.
  absl::StatusOr<CUstream> RecordingStream();
  // What only this stream's work uses. The context must be current. cuDNN will put its work on `target`.
  absl::StatusOr<cublasLtHandle_t> Cublas();
  absl::StatusOr<cudnnHandle_t> Cudnn(CUstream target);
  absl::StatusOr<absl::Span<std::byte>> Workspace();

 private:
  struct Held {
    BufferRef buffer;  // It has one of these two.
    std::shared_ptr<const void> object;
    int64_t batch = 0;
  };

  BufferRef TakeUnused(int64_t bytes, const DeviceMemoryAllocator& allocator);
  absl::Status Stage(std::byte* to, const std::byte* from, int64_t bytes, bool is_upload);

  Context& context_;
  const CUstream handle_;  // NOLINT(misc-misplaced-const)
  const int64_t id_;
  bool owns_handle_ = false;
  int64_t batch_ = 0;

  CUstream recording_stream_ = nullptr;
  cublasLtHandle_t cublas_ = nullptr;
  CUdeviceptr workspace_ = 0;
  cudnnHandle_t cudnn_ = nullptr;

  // By size, the held buffers that nothing else referred to when batch `listed_in_` first asked.
  absl::flat_hash_map<int64_t, std::vector<const void*>> unused_;
  int64_t listed_in_ = -1;

  std::mutex mutex_;  // Guards the rest.
  absl::flat_hash_map<const void*, Held> held_;
};

// A copy's direction follows from where its pointers are.
struct Place {
  enum Kind : uint8_t { kPageable, kPinned, kDevice };
  Kind kind = kPageable;
  int ordinal = 0;  // Of kDevice.
};
absl::StatusOr<Place> Locate(Context& context, const void* pointer);

absl::Status ToStatus(const CublasApi& api, const char* function, cublasStatus_t status);
absl::Status ToStatus(const CudnnApi& api, const char* function, cudnnStatus_t status);

// Calls a function of cuBLAS or cuDNN, and gives a status.
#define XLA_LIBRARY(api, function, ...) ToStatus(api, #function, (api).function(__VA_ARGS__))

}  // namespace xla::gpu
