// Sharing arrays with other libraries through DLPack, version 1.1.
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "pybind11/stl.h"
#include "python/bindings/array.h"
#include "python/bindings/device.h"
#include "python/bindings/errors.h"
#include "python/bindings/numpy.h"
#include "xla/backends/cuda/runtime/platform.h"
#include "xla/base/status.h"

namespace xla::python {
namespace {

using Pair = std::pair<int, int>;

constexpr Pair kVersion{1, 1};
constexpr Pair kHostDevice{1, 0};
constexpr int kCudaDevice = 2;
constexpr int kPinnedHost = 3;
// The kind that DLPack keeps for experiments. Another library must not take simulated memory for a GPU's.
constexpr int kSimulatedDevice = 12;
constexpr int kLegacyDefaultStream = 1;
constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kIsCopy = 2;

// The protocol fixes the layout of these three.
struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t type_code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* dimensions;
  const int64_t* strides;  // In elements. Null means row-major.
  uint64_t byte_offset;
};

struct LegacyTensor {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(LegacyTensor*);
};

struct VersionedTensor {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";

  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

// Types narrower than a byte have none here, because DLPack packs them. It has no f8e5m3fnu.
std::optional<uint8_t> TypeCode(PrimitiveType type) {
  constexpr std::pair<PrimitiveType, uint8_t> kOwnCodes[] = {
      {BF16, 4},      {PRED, 6},        {F8E3M4, 7},  {F8E4M3, 8},      {F8E4M3B11FNUZ, 9},
      {F8E4M3FN, 10}, {F8E4M3FNUZ, 11}, {F8E5M2, 12}, {F8E5M2FNUZ, 13}, {F8E8M0FNU, 14}};
  for (const auto& [each, code] : kOwnCodes) {
    if (each == type) return code;
  }
  if (BitWidth(type) < 8 || type == F8E5M3FNU) return std::nullopt;
  return IsSigned(type) ? 0 : IsUnsigned(type) ? 1 : IsFloat(type) ? 2 : 5;
}

PrimitiveType ElementType(const Tensor& tensor) {
  for (int i = 0; i < TUPLE; ++i) {
    const auto type = static_cast<PrimitiveType>(i);
    if (TypeCode(type) == tensor.type_code && 8 * ByteWidth(type) == tensor.bits && tensor.lanes == 1) return type;
  }
  Raise(InvalidArgument("there is no element type for DLPack's type ", tensor.type_code, " of ", tensor.bits, " bits"));
}

Pair DeviceOf(const Device& device) {
  const auto* gpus = dynamic_cast<const gpu::GpuPlatform*>(&device.platform());
  return gpus ? Pair(gpus->is_simulated() ? kSimulatedDevice : kCudaDevice, device.ordinal()) : kHostDevice;
}

// Null for the host's memory.
Device* FindGpu(Pair place) {
  if (place.first == kHostDevice.first || place.first == kPinnedHost) return nullptr;
  if (place.first != kCudaDevice && place.first != kSimulatedDevice) {
    Raise(Unimplemented("only arrays in the memory of the host or of CUDA can be imported"));
  }
  return Unwrap(PlatformNamed(place.first == kCudaDevice ? "cuda" : "cuda_sim").FindDevice(place.second));
}

template <typename Managed>
py::object ToCapsule(BufferRef buffer, Managed managed) {
  struct Export {
    Managed managed;
    Ints strides;
    BufferRef buffer;
  };
  const Shape& shape = buffer->shape();
  const Pair place = DeviceOf(buffer->device());
  auto* exported = new Export{managed, shape.strides(), std::move(buffer)};
  exported->managed.context = exported;
  exported->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->context); };
  exported->managed.tensor = {.data = exported->buffer->data(),
                              .device_type = place.first,
                              .device_id = place.second,
                              .rank = static_cast<int32_t>(shape.rank()),
                              .type_code = *TypeCode(shape.element_type()),
                              .bits = static_cast<uint8_t>(8 * ByteWidth(shape.element_type())),
                              .lanes = 1,
                              .dimensions = shape.dimensions().data(),
                              .strides = exported->strides.data()};
  return py::capsule(&exported->managed, Managed::kName, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::kName)) return;  // A consumer has renamed it, and owns the tensor.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
    unused->deleter(unused);
  });
}

py::object Export(py::handle self, py::handle stream, std::optional<Pair> max_version, std::optional<Pair> device,
                  std::optional<bool> copy) {
  const Array& array = Array::Of(self);
  const Pair home = DeviceOf(array.device());
  const Pair goal = device.value_or(home);
  if (goal != home && goal != kHostDevice)
    throw py::buffer_error("an array can be exported only to the host or in place");
  if (goal != home && copy == false) throw py::buffer_error("an array on a GPU cannot reach the host without a copy");
  if (home == kHostDevice && !stream.is_none()) throw py::buffer_error("an array in host memory takes no stream");
  // Such a capsule cannot say that its memory is read-only, and its consumer may write.
  const bool is_legacy = !max_version || max_version->first < kVersion.first;
  if (is_legacy && copy == false)
    throw py::buffer_error("an array is read-only, so sharing it needs DLPack 1.0; pass max_version");
  // Once it is ready, it is so for every stream.
  BufferRef buffer = goal == home ? array.ReadyBuffer() : array.HostBuffer();
  if (!TypeCode(buffer->shape().element_type())) {
    throw py::buffer_error(absl::StrCat("DLPack cannot describe ", buffer->shape()));
  }
  if (goal != home) {
    copy = true;
  } else if (copy == true || is_legacy) {
    buffer = Unwrap(CopyToDevice(buffer->device(), buffer->shared_shape(), buffer->data()));
  }
  if (is_legacy) return ToCapsule(std::move(buffer), LegacyTensor{});
  return ToCapsule(
      std::move(buffer),
      VersionedTensor{.major = kVersion.first, .minor = kVersion.second, .flags = copy == true ? kIsCopy : kReadOnly});
}

// The tensor, and an object whose end releases it.
template <typename Managed>
std::pair<const Tensor*, py::object> Consume(py::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  if (!managed) throw py::error_already_set();
  if constexpr (std::is_same_v<Managed, VersionedTensor>) {
    if (managed->major != kVersion.first) Raise(Unimplemented("DLPack version ", managed->major, " is not supported"));
  }
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  return {&managed->tensor, py::capsule(managed, [](void* pointer) {
            auto* taken = static_cast<Managed*>(pointer);
            if (taken->deleter) taken->deleter(taken);
          })};
}

// The producer makes `stream` wait for the array's contents.
py::object RequestCapsule(py::handle source, const std::optional<Stream>& stream) {
  py::dict options;
  if (stream) {
    const std::optional<uintptr_t> handle = CudaHandleOf(*stream);
    options["stream"] = *handle == 0 ? kLegacyDefaultStream : *handle;
  }
  try {
    return source.attr("__dlpack__")(py::arg("max_version") = kVersion, **options);
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    return source.attr("__dlpack__")(**options);  // The protocol's way with a producer that knows no versions.
  }
}

// Any strides, even negative ones. The array passes through the host.
BufferRef Rearrange(Device& device, const std::shared_ptr<const Shape>& shape, char* data, IntSpan byte_strides) {
  int64_t first = 0;
  int64_t end = ByteWidth(shape->element_type());
  for (int64_t i = 0; i < shape->rank(); ++i) {
    (byte_strides[i] < 0 ? first : end) += byte_strides[i] * (shape->dimensions(i) - 1);
  }
  absl::StatusOr<BufferRef> span =
      std::make_shared<Buffer>(std::make_shared<const Shape>(U8, Ints{end - first}), device, data + first, nullptr);
  WithoutGil([&] { return (span = InHostMemory(*span)).status(); });
  const py::object view =
      ViewAsNumpy(*shape, static_cast<char*>((*span)->data()) - first, py::none(), /*writable=*/false, byte_strides);
  return Unwrap(CopyToDevice(device, shape, Unwrap(ToHostArray(view)).data));
}

BufferRef ImportFromGpu(const Stream& stream, const Shape& shape, char* data, IntSpan byte_strides, py::object owner) {
  const auto shared_shape = std::make_shared<const Shape>(shape);
  if (shape.elements() == 0) return Unwrap(CopyToDevice(stream.device(), shared_shape, nullptr));
  const Event written = stream.queue()->EnqueueMark();
  const Ints row_major = shape.strides();
  for (size_t i = 0; i < byte_strides.size(); ++i) {
    if (shape.dimensions()[i] == 1 || byte_strides[i] == row_major[i] * ByteWidth(shape.element_type())) continue;
    WaitForWork(std::nullopt, [&](const WaitOptions& wait) { return written.Wait(wait); });
    return Rearrange(stream.device(), shared_shape, data, byte_strides);
  }
  auto view = std::make_shared<Buffer>(shared_shape, stream.device(), data, Share(std::move(owner)));
  view->set_ready(written);
  return gpu::DevicePointer(data) % gpu::kParameterAlignment == 0 ? view : QueueCopy(stream, std::move(view));
}

py::object Import(py::handle source, Device* device) {
  if (!py::hasattr(source, "__dlpack__"))
    Raise(InvalidArgument(Py_TYPE(source.ptr())->tp_name, " does not support DLPack"));
  Device* gpu =
      py::hasattr(source, "__dlpack_device__") ? FindGpu(source.attr("__dlpack_device__")().cast<Pair>()) : nullptr;
  std::optional<Stream> stream;
  if (gpu) stream = CudaHandleOf(CurrentStream(*gpu)) ? CurrentStream(*gpu) : Stream::Default(*gpu);
  const py::object capsule = RequestCapsule(source, stream);
  const auto [tensor, owner] = PyCapsule_IsValid(capsule.ptr(), VersionedTensor::kName)
                                   ? Consume<VersionedTensor>(capsule)
                                   : Consume<LegacyTensor>(capsule);
  if (FindGpu({tensor->device_type, tensor->device_id}) != gpu) {
    Raise(InvalidArgument("the array is not on the device that its __dlpack_device__ names"));
  }
  const Shape shape(ElementType(*tensor), IntSpan(tensor->dimensions, tensor->rank));
  Ints byte_strides;
  for (int i = 0; tensor->strides && i < tensor->rank; ++i) {
    byte_strides.push_back(tensor->strides[i] * ByteWidth(shape.element_type()));
  }
  char* data = static_cast<char*>(tensor->data) + tensor->byte_offset;
  if (gpu) {
    return DevicePut(Array::Make(ImportFromGpu(*stream, shape, data, byte_strides, owner)), device,
                     /*non_blocking=*/true);
  }
  const py::object view = ViewAsNumpy(shape, data, owner, /*writable=*/false, byte_strides);
  Device& target = OrCurrent(device);
  if (!target.platform().has_host_memory()) return DevicePut(view, &target, /*non_blocking=*/false);
  HostArray host = Unwrap(ToHostArray(view));
  return Array::Make(
      std::make_shared<Buffer>(std::make_shared<const Shape>(shape), target, host.data, Share(std::move(host.owner))));
}

}  // namespace

void DefineDlpack(py::module_& module) {
  const py::object type = module.attr("Array");
  AddMethod(type, "__dlpack__", Export, py::kw_only(), py::arg("stream") = py::none(),
            py::arg("max_version") = py::none(), py::arg("dl_device") = py::none(), py::arg("copy") = py::none());
  AddMethod(type, "__dlpack_device__", [](py::handle self) { return DeviceOf(Array::Of(self).device()); });
  module.def("from_dlpack", Import, py::arg("array"), py::arg("device") = py::none(),
             "An Array that shares the memory of another library's array, which must not change while it is in use.\n\n"
             "Memory that is not row-major and aligned, or not on `device`, is copied.");
}

}  // namespace xla::python
