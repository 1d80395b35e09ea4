#include "python/bindings/numpy.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <array>
#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "numpy/arrayobject.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/text/parse.h"

namespace xla::python {
namespace {

// Bounds the recursion, also for a list that holds itself.
constexpr int kMaxNesting = 100;

struct NumpyType {
  PrimitiveType type;
  std::string_view name;
  char kind = 0;  // For NumPy's own types. The others are those of ml_dtypes.
};

constexpr NumpyType kNumpyTypes[] = {
    {F32, "float32", 'f'},
    {F64, "float64", 'f'},
    {F16, "float16", 'f'},
    {PRED, "bool", 'b'},
    {S32, "int32", 'i'},
    {S64, "int64", 'i'},
    {S16, "int16", 'i'},
    {S8, "int8", 'i'},
    {U32, "uint32", 'u'},
    {U64, "uint64", 'u'},
    {U16, "uint16", 'u'},
    {U8, "uint8", 'u'},
    {C64, "complex64", 'c'},
    {C128, "complex128", 'c'},
    {BF16, "bfloat16"},
    {S2, "int2"},
    {S4, "int4"},
    {U2, "uint2"},
    {U4, "uint4"},
    {F4E2M1FN, "float4_e2m1fn"},
    {F6E2M3FN, "float6_e2m3fn"},
    {F6E3M2FN, "float6_e3m2fn"},
    {F8E3M4, "float8_e3m4"},
    {F8E4M3, "float8_e4m3"},
    {F8E4M3FN, "float8_e4m3fn"},
    {F8E4M3FNUZ, "float8_e4m3fnuz"},
    {F8E4M3B11FNUZ, "float8_e4m3b11fnuz"},
    {F8E5M2, "float8_e5m2"},
    {F8E5M2FNUZ, "float8_e5m2fnuz"},
    {F8E5M3FNU, "float8_e5m3fnu"},
    {F8E8M0FNU, "float8_e8m0fnu"},
};
static_assert(std::size(kNumpyTypes) == TUPLE, "Every array type needs a dtype.");

py::object Own(void* new_reference) {
  if (!new_reference) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(static_cast<PyObject*>(new_reference));
}

PyArrayObject* AsArray(py::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

std::optional<PrimitiveType> FindType(PyArray_Descr* dtype) {
  constexpr std::string_view kPackage = "ml_dtypes.";
  if (PyDataType_ISNUMBER(dtype)) {
    for (const NumpyType& each : kNumpyTypes) {
      if (each.kind == dtype->kind && ByteWidth(each.type) == PyDataType_ELSIZE(dtype)) return each.type;
    }
  } else if (const std::string_view name = dtype->typeobj->tp_name; name.starts_with(kPackage)) {
    for (const NumpyType& each : kNumpyTypes) {
      if (each.name == name.substr(kPackage.size())) return each.type;
    }
  }
  return std::nullopt;
}

// The tuple shape of a sequence, or else what `leaf` makes of the value.
Shape ShapeOfTree(py::handle value, absl::FunctionRef<Shape(py::handle)> leaf, int depth = 0) {
  if (!IsSequence(value)) return leaf(value);
  if (depth == kMaxNesting) Raise(InvalidArgument("tuples nest more than ", kMaxNesting, " deep"));
  std::vector<Shape> elements;
  for (const py::handle element : value) elements.push_back(ShapeOfTree(element, leaf, depth + 1));
  return Shape(std::move(elements));
}

Shape DescribedLeaf(py::handle description) {
  if (description.is_none()) return Shape::Token();
  if (py::isinstance<py::str>(description)) return Unwrap(ParseShape(description.cast<std::string_view>()));
  if (!py::hasattr(description, "shape") || !py::hasattr(description, "dtype")) {
    Raise(InvalidArgument("a shape must be like \"f32[2,3]\", have `shape` and `dtype`, or be a tuple of these; got ",
                          Py_TYPE(description.ptr())->tp_name));
  }
  // By way of the parser, which checks the sizes.
  std::vector<std::string> sizes;
  for (const py::handle size : description.attr("shape")) sizes.push_back(py::str(size));
  return Unwrap(
      ParseShape(absl::StrCat(TypeName(TypeOf(description.attr("dtype"))), "[", absl::StrJoin(sizes, ","), "]")));
}

}  // namespace

void ImportNumpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
}

py::object DtypeOf(PrimitiveType type) {
  static std::array<py::handle, TUPLE> dtypes;
  if (type == TOKEN) type = PRED;
  if (!dtypes[type]) {
    const NumpyType& found = *std::ranges::find(kNumpyTypes, type, &NumpyType::type);
    const py::object scalar = py::module_::import(found.kind ? "numpy" : "ml_dtypes").attr(py::str(found.name));
    dtypes[type] = py::module_::import("numpy").attr("dtype")(scalar).release();
  }
  return py::reinterpret_borrow<py::object>(dtypes[type]);
}

PrimitiveType TypeOf(py::handle dtype) {
  PyArray_Descr* converted = nullptr;
  PyArray_DescrConverter(dtype.ptr(), &converted);
  const py::object owner = Own(converted);
  if (const std::optional<PrimitiveType> type = FindType(converted)) return *type;
  Raise(InvalidArgument("there is no element type for dtype ", std::string(py::str(owner))));
}

absl::StatusOr<HostArray> ToHostArray(py::handle value) {
  py::object array = PyArray_Check(value.ptr())
                         ? py::reinterpret_borrow<py::object>(value)
                         : CallPython([&] { return PyArray_FromAny(value.ptr(), nullptr, 0, 0, 0, nullptr); });
  PyArray_Descr* dtype = PyArray_DESCR(AsArray(array));
  const std::optional<PrimitiveType> type = FindType(dtype);
  const IntSpan dimensions(PyArray_DIMS(AsArray(array)), PyArray_NDIM(AsArray(array)));
  if (!type && !array.is(value)) return InvalidArgument("an object of type ", Py_TYPE(value.ptr())->tp_name);
  if (!type) {
    return InvalidArgument("an array of shape [", absl::StrJoin(dimensions, ","), "] and the unsupported dtype ",
                           std::string(py::str(reinterpret_cast<PyObject*>(dtype))));
  }
  Shape shape(*type, dimensions);
  if (!PyArray_ISCARRAY_RO(AsArray(array))) {
    auto* native = reinterpret_cast<PyArray_Descr*>(DtypeOf(*type).release().ptr());
    array = CallPython([&] { return PyArray_FromArray(AsArray(array), native, NPY_ARRAY_CARRAY_RO); });
  }
  PyArrayObject* plain = AsArray(array);
  const bool writes_through = array.is(value) && PyArray_ISWRITEABLE(plain);
  return HostArray{std::move(array), std::move(shape), PyArray_DATA(plain), writes_through};
}

py::object ViewAsNumpy(const Shape& shape, void* data, py::object owner, bool writable, IntSpan byte_strides) {
  constexpr int64_t kEmpty[] = {0};
  const IntSpan dimensions = shape.IsToken() ? kEmpty : shape.dimensions();
  auto* dtype = reinterpret_cast<PyArray_Descr*>(DtypeOf(shape.element_type()).release().ptr());
  py::object array = Own(PyArray_NewFromDescr(&PyArray_Type, dtype, static_cast<int>(dimensions.size()),
                                              dimensions.data(), byte_strides.empty() ? nullptr : byte_strides.data(),
                                              data, writable && data ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (data && PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) < 0) throw py::error_already_set();
  return array;
}

py::object ViewAsNumpy(BufferRef buffer, bool writable) {
  const Buffer& contents = *buffer;
  py::capsule owner(new BufferRef(std::move(buffer)), [](void* held) { delete static_cast<BufferRef*>(held); });
  return ViewAsNumpy(contents.shape(), contents.data(), std::move(owner), writable);
}

HostValue::HostValue(py::handle value) {
  const auto add = [&](py::handle leaf) {
    leaves.push_back(nullptr);
    if (leaf.is_none()) return Shape::Token();
    absl::StatusOr<HostArray> array = ToHostArray(leaf);
    Check(WithPrefix(array.status(), "expected an array or a tuple, but got "));
    leaves.back() = array->data;
    owners.push_back(std::move(array->owner));
    return std::move(array->shape);
  };
  shape = WithLargeStack([&] { return ShapeOfTree(value, add); });
}

py::object BuildTree(const Shape& shape, absl::FunctionRef<py::object(const Shape&)> leaf) {
  if (!shape.IsTuple()) return leaf(shape);
  py::tuple tuple(shape.tuple_shapes().size());
  Py_ssize_t position = 0;
  for (const Shape& element : shape.tuple_shapes()) {
    PyTuple_SET_ITEM(tuple.ptr(), position++, BuildTree(element, leaf).release().ptr());
  }
  return std::move(tuple);
}

Shape ToShape(py::handle description) {
  return WithLargeStack([&] { return ShapeOfTree(description, DescribedLeaf).WithDefaultLayout(); });
}

}  // namespace xla::python
