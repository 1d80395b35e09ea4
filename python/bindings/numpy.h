// Between NumPy's arrays and types and ours. Everything here needs the GIL.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "python/bindings/topics.h"
#include "xla/ir/shape.h"
#include "xla/runtime/buffer.h"

namespace xla::python {

void ImportNumpy();

py::object DtypeOf(PrimitiveType type);
// Takes whatever numpy.dtype does. Raises if there is no such element type.
PrimitiveType TypeOf(py::handle dtype);

// Row-major, aligned to its element type, and in the host's byte order.
struct HostArray {
  py::object owner;
  Shape shape;
  void* data;
  bool writes_through;  // It is writable, and is the caller's own memory and not a copy.
};

// Takes whatever numpy.asarray does, and copies only if it must. The message of an error says what `value` is.
absl::StatusOr<HostArray> ToHostArray(py::handle value);

// An array over `data` that keeps `owner` alive. A token looks like an empty bool array. `byte_strides` may be empty.
py::object ViewAsNumpy(const Shape& shape, void* data, py::object owner, bool writable, IntSpan byte_strides = {});
// Of a buffer that is ready, in host memory.
py::object ViewAsNumpy(BufferRef buffer, bool writable);

// Arrays, None for a token, and tuples or lists of these.
struct HostValue {
  explicit HostValue(py::handle value);

  Shape shape;
  std::vector<const void*> leaves;
  std::vector<py::object> owners;
};

// Nested tuples of the shape's form. `leaf` is called for each leaf in order.
py::object BuildTree(const Shape& shape, absl::FunctionRef<py::object(const Shape& leaf)> leaf);

// Takes HLO's notation, an object with `shape` and `dtype`, None for a token, or a tuple or list of these.
Shape ToShape(py::handle description);

inline bool IsSequence(py::handle value) { return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr()); }

}  // namespace xla::python
