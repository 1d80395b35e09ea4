#include "python/bindings/array.h"

#include <string>

#include "pybind11/stl.h"
#include "python/bindings/device.h"
#include "python/bindings/errors.h"
#include "python/bindings/numpy.h"
#include "xla/base/status.h"

namespace xla::python {
namespace {

// A smaller copy is over sooner than another thread could take the GIL and give it back.
constexpr int64_t kBytesWorthReleasingGil = 64 << 10;

struct ArrayObject {
  PyObject base;
  Array array;
};

PyTypeObject* array_type = nullptr;

void DeallocateArray(PyObject* self) {
  reinterpret_cast<ArrayObject*>(self)->array.~Array();
  PyObject_Free(self);
  Py_DECREF(array_type);
}

PyObject* BlockUntilReady(PyObject* self, PyObject* const* values, Py_ssize_t positional, PyObject* keywords) {
  const Array& array = reinterpret_cast<ArrayObject*>(self)->array;
  if (positional == 0 && !keywords && !array.is_deleted() && array.buffer()->ready().HasSucceeded()) {
    return Py_NewRef(self);
  }
  return CatchingExceptions([&] {
    const Py_ssize_t count = positional + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    if (count > 1 ||
        (count > positional && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "timeout"))) {
      py::set_error(PyExc_TypeError, "block_until_ready() takes only a timeout");
      throw py::error_already_set();
    }
    Timeout timeout;
    if (count == 1 && values[0] != Py_None) timeout = PyFloat_AsDouble(values[0]);
    if (PyErr_Occurred()) throw py::error_already_set();
    array.ReadyBuffer(timeout);
    return py::reinterpret_borrow<py::object>(self);
  });
}

py::object ToNumpy(py::handle self) { return ViewAsNumpy(Array::Of(self).HostBuffer(), /*writable=*/false); }

py::object AsNumpyArray(py::handle self, py::handle dtype, py::handle copy) {
  if (copy.ptr() == Py_False && !Array::Of(self).device().platform().has_host_memory()) {
    throw py::value_error("an array on a GPU cannot reach NumPy without a copy");
  }
  py::object view = ToNumpy(self);
  if (dtype.is_none() && copy.ptr() != Py_True) return view;
  return py::module_::import("numpy").attr("asarray")(view, dtype, py::arg("copy") = copy);
}

Event CopyToHost(py::handle self, py::handle out) {
  const Array& array = Array::Of(self);
  absl::StatusOr<HostArray> host = ToHostArray(out);
  if (!host.ok() || !host->writes_through) Raise(InvalidArgument("`out` must be a writable, C-contiguous NumPy array"));
  if (host->shape != array.shape()) Raise(InvalidArgument("`out` must be ", array.shape(), ", but is ", host->shape));
  const Stream stream = CurrentStream(array.device());
  const BufferRef source = array.buffer();
  const std::shared_ptr<PyObject> owner = Share(std::move(host->owner));
  Event copied;
  QueueOn(stream, [&](const WaitOptions& wait) { copied = CopyToHostAsync(stream, source, host->data, owner, wait); });
  return copied;
}

// Never waits for queued work, and never raises.
py::object DescribeArray(py::handle self) {
  const Array& array = Array::Of(self);
  const std::string kind = absl::StrCat(array.shape(), ", ", array.device().ToString(), ")");
  const auto without_values = [&](std::string_view state) {
    return py::str(absl::StrCat("Array(<", state, ">, ", kind));
  };
  if (array.is_deleted()) return without_values(array.fate());
  if (!array.buffer()->ready().Query()) return without_values("pending");
  if (!array.buffer()->ready().HasSucceeded()) return without_values("failed");
  if (array.shape().IsToken()) return py::str("Array(" + kind);
  const absl::StatusOr<BufferRef> on_host = InHostMemory(array.buffer());
  if (!on_host.ok()) return without_values("unreadable");
  const py::object values = py::module_::import("numpy").attr("array2string")(
      ViewAsNumpy(*on_host, /*writable=*/false), py::arg("separator") = ", ", py::arg("prefix") = "Array(");
  return py::str("Array({}, {}").format(values, kind);
}

py::handle MakeArrayType() {
  static PyMethodDef methods[] = {
      {"block_until_ready", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(BlockUntilReady)),
       METH_FASTCALL | METH_KEYWORDS,
       "block_until_ready($self, /, timeout=None)\n--\n\n"
       "Waits for the value and returns the array. Raises the error of the run that should have made it."},
      {}};
  PyType_Slot slots[] = {
      {Py_tp_dealloc, reinterpret_cast<void*>(DeallocateArray)},
      {Py_tp_methods, methods},
      {Py_tp_doc,
       const_cast<char*>("An immutable array, or a token, on a device. numpy.asarray gives a read-only view, or "
                         "from a GPU a copy.")},
      {}};
  PyType_Spec spec{"ferrule.Array", sizeof(ArrayObject), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  const py::handle type = PyType_FromSpec(&spec);
  if (!type) throw py::error_already_set();
  return type;
}

}  // namespace

py::object Array::Make(BufferRef buffer) {
  ArrayObject* object = PyObject_New(ArrayObject, array_type);
  if (!object) throw py::error_already_set();
  new (&object->array) Array(std::move(buffer));
  return py::reinterpret_steal<py::object>(&object->base);
}

Array* Array::Find(py::handle value) {
  return Py_IS_TYPE(value.ptr(), array_type) ? &reinterpret_cast<ArrayObject*>(value.ptr())->array : nullptr;
}

Array& Array::Of(py::handle value) {
  if (Array* array = Find(value)) return *array;
  throw py::type_error("expected a ferrule.Array");
}

const BufferRef& Array::buffer() const {
  if (!buffer_)
    Raise(absl::FailedPreconditionError(absl::StrCat("this ", shape(), " array was ", fate_, ", and cannot be used")));
  return buffer_;
}

BufferRef Array::ReadyBuffer(Timeout timeout) const {
  BufferRef held = buffer();
  if (!held->ready().HasSucceeded()) {
    WaitForWork(timeout, [&](const WaitOptions& wait) { return held->ready().Wait(wait); });
  }
  return held;
}

BufferRef Array::HostBuffer() const {
  absl::StatusOr<BufferRef> held = ReadyBuffer();
  if (!device_.platform().has_host_memory()) WithoutGil([&] { return (held = InHostMemory(*held)).status(); });
  return *std::move(held);
}

void Array::Drop(const char* fate) {
  if (!buffer_) return;
  former_shape_ = buffer_->shared_shape();
  fate_ = fate;
  buffer_ = nullptr;
}

BufferRef QueueCopy(const Stream& stream, BufferRef source) {
  BufferRef copy;
  QueueOn(stream, [&](const WaitOptions& wait) { copy = CopyToDeviceAsync(stream, std::move(source), wait); });
  return copy;
}

py::object DevicePut(py::handle value, Device* device, bool non_blocking) {
  if (const Array* array = Array::Find(value)) {
    const BufferRef& source = array->buffer();
    if (!device || device == &array->device()) return py::reinterpret_borrow<py::object>(value);
    return Array::Make(QueueCopy(CurrentStream(*device), source));
  }
  Device& target = OrCurrent(device);
  absl::StatusOr<HostArray> host = ToHostArray(value);
  Check(WithPrefix(host.status(), "a device cannot hold "));
  auto shape = std::make_shared<const Shape>(std::move(host->shape));
  if (non_blocking) {
    auto view = std::make_shared<Buffer>(std::move(shape), target, host->data, Share(std::move(host->owner)));
    return Array::Make(QueueCopy(CurrentStream(target), std::move(view)));
  }
  if (shape->bytes() < kBytesWorthReleasingGil) return Array::Make(Unwrap(CopyToDevice(target, shape, host->data)));
  absl::StatusOr<BufferRef> buffer;
  WithoutGil([&] { return (buffer = CopyToDevice(target, shape, host->data)).status(); });
  return Array::Make(*std::move(buffer));
}

void DefineArrays(py::module_& module) {
  const py::handle type = MakeArrayType();
  array_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.add_object("Array", type);

  AddProperty(
      type, "shape",
      [](py::handle self) {
        const Shape& shape = Array::Of(self).shape();
        return py::tuple(py::cast(shape.IsToken() ? Ints{0} : ToInts(shape.dimensions())));
      },
      "Its dimensions.");
  AddProperty(
      type, "dtype", [](py::handle self) { return DtypeOf(Array::Of(self).shape().element_type()); },
      "Its NumPy element type.");
  AddProperty(
      type, "nbytes", [](py::handle self) { return Array::Of(self).shape().bytes(); }, "The size of its elements.");
  AddProperty(
      type, "device",
      [](py::handle self) { return py::cast(Array::Of(self).device(), py::return_value_policy::reference); },
      "Where it is.");
  AddMethod(
      type, "is_ready", [](py::handle self) { return Array::Of(self).buffer()->ready().Query(); },
      "Whether the work that makes it has ended.");
  AddMethod(
      type, "is_deleted", [](py::handle self) { return Array::Of(self).is_deleted(); },
      "Whether it was donated or deleted.");
  AddMethod(
      type, "delete", [](py::handle self) { Array::Of(self).Drop("deleted"); },
      "Frees its memory, once no view or queued work needs it.");
  AddMethod(type, "copy_to_host", CopyToHost, py::arg("out"),
            "Queues a copy into a NumPy array on the current stream, and returns its event.");
  AddMethod(type, "__array__", AsNumpyArray, py::arg("dtype") = py::none(), py::arg("copy") = py::none());
  AddMethod(type, "__repr__", DescribeArray);
  for (const char* name : {"__bool__", "__int__", "__float__", "__complex__"}) {
    AddMethod(type, name, [name](py::handle self) { return ToNumpy(self).attr(name)(); });
  }

  module.def("device_put", DevicePut, py::arg("array"), py::arg("device") = py::none(), py::kw_only(),
             py::arg("non_blocking") = false,
             "Copies an array to a device, by default the current one.\n\n"
             "With `non_blocking` the copy is queued on the current stream, and the source must not change until the "
             "result is ready. A copy between devices is always queued.");
}

}  // namespace xla::python
