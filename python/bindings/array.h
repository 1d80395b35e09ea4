// ferrule.Array. It is a plain CPython type, because pybind11's bookkeeping would cost more than a small program.
#pragma once

#include <memory>

#include "python/bindings/gil.h"
#include "python/bindings/topics.h"
#include "xla/runtime/buffer.h"

namespace xla::python {

// The GIL guards it.
class Array {
 public:
  static py::object Make(BufferRef buffer);
  // Null if `value` is something else.
  static Array* Find(py::handle value);
  static Array& Of(py::handle value);

  explicit Array(BufferRef buffer) : device_(buffer->device()), buffer_(std::move(buffer)) {}

  const Shape& shape() const { return buffer_ ? buffer_->shape() : *former_shape_; }
  Device& device() const { return device_; }
  bool is_deleted() const { return !buffer_; }
  // Raises if the array was deleted or donated.
  const BufferRef& buffer() const;
  // Waits for the value, and raises the error of the work that should have made it.
  BufferRef ReadyBuffer(Timeout timeout = std::nullopt) const;
  // The same, but a GPU's is copied to the host.
  BufferRef HostBuffer() const;

  // `fate` is a literal that completes "the array was ...".
  void Drop(const char* fate);
  void Restore(BufferRef buffer) { buffer_ = std::move(buffer); }
  const char* fate() const { return fate_; }

 private:
  Device& device_;
  BufferRef buffer_;
  std::shared_ptr<const Shape> former_shape_;
  const char* fate_ = nullptr;
};

// CopyToDeviceAsync, for a caller with the GIL.
BufferRef QueueCopy(const Stream& stream, BufferRef source);

// A new array from whatever numpy.asarray takes.
py::object DevicePut(py::handle value, Device* device, bool non_blocking);

}  // namespace xla::python
