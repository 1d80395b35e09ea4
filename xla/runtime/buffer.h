// An array or a token on a device, and copies to and from it.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "xla/ir/shape.h"
#include "xla/runtime/stream.h"

namespace xla {

class Buffer;
// Queued work holds a reference to each buffer that it uses, so no memory is reused while any stream needs it.
using BufferRef = std::shared_ptr<Buffer>;

// Row-major, and written once, by the work that `ready` marks. That work gets the memory only when it starts, so a
// long queue holds little and each step reuses what the one before it freed.
class Buffer {
 public:
  // Without memory.
  Buffer(std::shared_ptr<const Shape> shape, Device& device) : shape_(std::move(shape)), device_(device) {}
  // A view of memory that `owner` keeps alive. It is never written.
  Buffer(std::shared_ptr<const Shape> shape, Device& device, const void* data, std::shared_ptr<const void> owner);
  ~Buffer();

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  const Shape& shape() const { return *shape_; }
  const std::shared_ptr<const Shape>& shared_shape() const { return shape_; }
  Device& device() const { return device_; }
  // Its error is that of the work that should have written the buffer.
  const Event& ready() const { return ready_; }
  // Once `ready` has succeeded. On a GPU it is a device pointer.
  void* data() const { return data_; }

  // The rest is for whoever makes the buffer. The event is set before the buffer is shared.
  void set_ready(Event ready) { ready_ = std::move(ready); }
  // `allocator` must outlive the memory.
  absl::Status Allocate(DeviceMemoryAllocator& allocator);
  const DeviceMemoryAllocator* allocator() const { return allocator_; }  // Null for a view.
  // Whether `donor` is the last reference to memory that this buffer could take over.
  bool CanTakeMemoryOf(const BufferRef& donor) const;
  void TakeMemoryOf(BufferRef donor);

 private:
  std::shared_ptr<const Shape> shape_;
  Device& device_;
  Event ready_;
  void* data_ = nullptr;
  int64_t allocated_bytes_ = 0;
  DeviceMemoryAllocator* allocator_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// Copies host memory on the calling thread, outside any stream.
absl::StatusOr<BufferRef> CopyToDevice(Device& device, std::shared_ptr<const Shape> shape, const void* data);

// A buffer that is ready, or a copy of it if the host cannot read its memory.
absl::StatusOr<BufferRef> InHostMemory(BufferRef buffer);

// These are queued on `stream`, after the work that writes `source`, whose error they pass on. The host memory must
// stay until the copy has finished, which `owner` can see to. A view (see Buffer) is the source of a copy from the
// host. `wait` is for Stream::Launch.
BufferRef CopyToDeviceAsync(const Stream& stream, BufferRef source, const WaitOptions& wait = {});
Event CopyToHostAsync(const Stream& stream, BufferRef source, void* destination,
                      std::shared_ptr<const void> owner = nullptr, const WaitOptions& wait = {});

}  // namespace xla
