#include "xla/runtime/buffer.h"

#include <utility>

#include "xla/base/status.h"
#include "xla/runtime/device_stream.h"
#include "xla/runtime/platform_manager.h"

namespace xla {
namespace {

absl::Status AwaitSource(const Buffer& source, const std::atomic<bool>& cancelled) {
  if (cancelled) return absl::CancelledError("the copy was cancelled");
  return Follow(source.ready(), WaitOptions::Unless(cancelled));
}

absl::Status Fill(Buffer& buffer, Platform& copier, const void* data) {
  RETURN_IF_ERROR(buffer.Allocate(buffer.device().platform().allocator()));
  return copier.Copy(buffer.data(), data, buffer.shape().bytes());
}

}  // namespace

Buffer::Buffer(std::shared_ptr<const Shape> shape, Device& device, const void* data, std::shared_ptr<const void> owner)
    : shape_(std::move(shape)), device_(device), data_(const_cast<void*>(data)), owner_(std::move(owner)) {}

Buffer::~Buffer() {
  if (allocator_) allocator_->Deallocate(device_.ordinal(), data_, allocated_bytes_);
}

absl::Status Buffer::Allocate(DeviceMemoryAllocator& allocator) {
  allocated_bytes_ = shape_->bytes();
  ASSIGN_OR_RETURN(data_, allocator.Allocate(device_.ordinal(), allocated_bytes_));
  allocator_ = &allocator;
  return absl::OkStatus();
}

bool Buffer::CanTakeMemoryOf(const BufferRef& donor) const {
  if (donor.use_count() != 1) return false;
  BufferRef(donor).reset();  // Unlike reading the count, changing it orders us after the readers that have let go.
  return donor->allocator_ && &donor->device_ == &device_ && donor->allocated_bytes_ == shape_->bytes();
}

void Buffer::TakeMemoryOf(BufferRef donor) {
  data_ = donor->data_;
  allocated_bytes_ = donor->allocated_bytes_;
  allocator_ = std::exchange(donor->allocator_, nullptr);
  donor.reset();
}

absl::StatusOr<BufferRef> CopyToDevice(Device& device, std::shared_ptr<const Shape> shape, const void* data) {
  auto buffer = std::make_shared<Buffer>(std::move(shape), device);
  RETURN_IF_ERROR(Fill(*buffer, device.platform(), data));
  return buffer;
}

BufferRef CopyToDeviceAsync(const Stream& stream, BufferRef source, const WaitOptions& wait) {
  auto copy = std::make_shared<Buffer>(source->shared_shape(), stream.device());
  Platform& copier = stream.platform().has_host_memory() ? source->device().platform() : stream.platform();
  auto run = [copy, &copier, source = std::move(source)](const std::atomic<bool>& cancelled) {
    const Platform& origin = source->device().platform();
    if (&origin != &copier && !origin.has_host_memory()) {
      return InvalidArgument("an array of ", origin.Name(), " must go through the host to reach ", copier.Name());
    }
    RETURN_IF_ERROR(AwaitSource(*source, cancelled));
    return Fill(*copy, copier, source->data());
  };
  copy->set_ready(stream.Launch({.run = std::move(run)}, wait));
  return copy;
}

Event CopyToHostAsync(const Stream& stream, BufferRef source, void* destination, std::shared_ptr<const void> owner,
                      const WaitOptions& wait) {
  auto run = [source = std::move(source), destination, owner = std::move(owner)](const std::atomic<bool>& cancelled) {
    RETURN_IF_ERROR(AwaitSource(*source, cancelled));
    return source->device().platform().Copy(destination, source->data(), source->shape().bytes());
  };
  return stream.Launch({.run = std::move(run), .has_effects = true}, wait);  // The destination may be a mapped file.
}

absl::StatusOr<BufferRef> InHostMemory(BufferRef buffer) {
  Platform& platform = buffer->device().platform();
  if (platform.has_host_memory()) return buffer;
  ASSIGN_OR_RETURN(const Platform* host, se::MultiPlatformManager::PlatformWithName("cpu"));
  auto copy = std::make_shared<Buffer>(buffer->shared_shape(), host->device(0));
  RETURN_IF_ERROR(Fill(*copy, platform, buffer->data()));
  return copy;
}

}  // namespace xla
