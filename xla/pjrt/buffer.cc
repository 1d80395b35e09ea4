#include "xla/pjrt/buffer.h"

#include <algorithm>
#include <utility>

#include "xla/base/status.h"
#include "xla/ir/shape_inference.h"
#include "xla/pjrt/entry.h"
#include "xla/pjrt/interrupts.h"
#include "xla/pjrt/strided_copy.h"
#include "xla/runtime/platform_manager.h"

namespace xla::pjrt {
namespace {

constexpr PJRT_Buffer_Type PJRT_Buffer_Type_TUPLE = PJRT_Buffer_Type_INVALID;
// Newer than our header.
constexpr auto PJRT_Buffer_Type_F8E5M3FNU = static_cast<PJRT_Buffer_Type>(PJRT_Buffer_Type_F6E3M2FN + 1);

constexpr PJRT_Buffer_Type kBufferTypes[] = {
#define XLA_BUFFER_TYPE(type, ...) PJRT_Buffer_Type_##type,
    XLA_PRIMITIVE_TYPES(XLA_BUFFER_TYPE)
#undef XLA_BUFFER_TYPE
};

Ints ByteStrides(const Shape& shape) {
  Ints strides = shape.strides();
  for (int64_t& stride : strides) stride *= ByteWidth(shape.element_type());
  return strides;
}

absl::StatusOr<Ints> ByteStrides(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout) {
  if (!layout) return ByteStrides(shape);
  if (layout->type == PJRT_Buffer_MemoryLayout_Type_Strides) {
    const IntSpan strides(layout->strides.byte_strides, layout->strides.num_byte_strides);
    if (strides.size() == shape.rank()) return Ints(strides.begin(), strides.end());
  } else if (const IntSpan order(layout->tiled.minor_to_major, layout->tiled.minor_to_major_size);
             layout->tiled.num_tiles == 0 && order.size() == shape.rank() && IsPermutation(order)) {
    return ByteStrides(shape.WithLayout(order));
  }
  return InvalidArgument("the layout is tiled, or does not fit ", shape);
}

bool HasStrides(const Shape& shape, IntSpan byte_strides) {
  const Ints expected = ByteStrides(shape);
  for (int64_t i = 0; i < shape.rank(); ++i) {
    if (shape.dimensions(i) != 1 && byte_strides[i] != expected[i]) return shape.elements() == 0;
  }
  return true;
}

bool IsAligned(const void* data, int64_t alignment) { return reinterpret_cast<uintptr_t>(data) % alignment == 0; }

bool HasSpareBits(const Shape& shape) {
  return shape.IsArray() && shape.element_type() != PRED && BitWidth(shape.element_type()) < 8;
}

template <typename Args>
PJRT_Memory& ChosenMemory(const Args& args) {
  return args.memory ? *args.memory : *args.device->memories[0];
}

// On `device`, if that has host memory.
absl::StatusOr<BufferRef> NewHostBuffer(const std::shared_ptr<const Shape>& shape, Device& device) {
  ASSIGN_OR_RETURN(const Platform* host, se::MultiPlatformManager::PlatformWithName("cpu"));
  auto contents = std::make_shared<Buffer>(shape, device.platform().has_host_memory() ? device : host->device(0));
  RETURN_IF_ERROR(contents->Allocate(contents->device().platform().allocator()));
  return contents;
}

// `fill` writes the contents into host memory.
absl::StatusOr<BufferRef> Fill(const std::shared_ptr<const Shape>& shape, Device& device,
                               absl::FunctionRef<void(void* data)> fill) {
  ASSIGN_OR_RETURN(const BufferRef contents, NewHostBuffer(shape, device));
  fill(contents->data());
  return device.platform().has_host_memory() ? contents : CopyToDevice(device, shape, contents->data());
}

absl::Status FromHost(PJRT_Client_BufferFromHostBuffer_Args& args) {
  ASSIGN_OR_RETURN(const auto shape, MakeShape(args.type, args.dims, args.num_dims, args.device_layout));
  const Ints row_major = ByteStrides(*shape);
  const IntSpan strides = args.num_byte_strides == 0 ? IntSpan(row_major) : IntSpan(args.byte_strides, args.num_dims);
  PJRT_Memory& memory = ChosenMemory(args);
  Device& device = DeviceOf(memory).device;

  // Users rely on when a NumPy array is shared and when it is copied, so the rule is that of XLA's own client.
  const bool is_host = device.platform().has_host_memory();
  const bool is_plain = HasStrides(*shape, strides) && !HasSpareBits(*shape);
  const bool shares = args.host_buffer_semantics >= PJRT_HostBufferSemantics_kImmutableZeroCopy && shape->bytes() > 0 &&
                      IsAligned(args.data, DeviceMemoryAllocator::kAlignment) && is_plain && is_host;
  const Future released = shares ? Future::Pending() : Future();
  BufferRef contents;
  if (shares) {
    const auto release = [released](const void*) { released.Set(absl::OkStatus()); };
    contents = std::make_shared<Buffer>(shape, device, args.data, std::shared_ptr<const void>(args.data, release));
  } else if (is_plain && !is_host) {
    ASSIGN_OR_RETURN(contents, CopyToDevice(device, shape, args.data));
  } else {
    const auto fill = [&](void* data) {
      CopyStrided(shape->dimensions(), ByteWidth(shape->element_type()), data, row_major, args.data, strides);
      if (!HasSpareBits(*shape)) return;
      const int mask = (1 << BitWidth(shape->element_type())) - 1;
      for (uint8_t& byte : absl::MakeSpan(static_cast<uint8_t*>(data), shape->bytes())) byte &= mask;
    };
    ASSIGN_OR_RETURN(contents, Fill(shape, device, fill));
  }
  args.buffer = new PJRT_Buffer(std::move(contents), memory);
  args.done_with_host_buffer = new PJRT_Event{released};
  return absl::OkStatus();
}

// INVALID_ARGUMENT tells the front end to make a copy instead.
absl::Status View(PJRT_Client_CreateViewOfDeviceBuffer_Args& args) {
  ASSIGN_OR_RETURN(const auto shape, MakeShape(args.element_type, args.dims, args.num_dims, args.layout));
  if (!IsAligned(args.device_buffer_ptr, DeviceMemoryAllocator::kAlignment)) {
    return InvalidArgument("the data is not aligned to ", DeviceMemoryAllocator::kAlignment,
                           " bytes.");  // JAX reads this.
  }
  if (!DeviceOf(ChosenMemory(args)).device.platform().has_host_memory()) {
    // The front end takes every device for a CPU, so the pointer is to host memory.
    return InvalidArgument("a GPU cannot share the host's memory");
  }
  const auto release = [callback = args.on_delete_callback, argument = args.on_delete_callback_arg](void* data) {
    if (callback) callback(data, argument);
  };
  PJRT_Memory& memory = ChosenMemory(args);
  args.buffer = new PJRT_Buffer(std::make_shared<Buffer>(shape, DeviceOf(memory).device, args.device_buffer_ptr,
                                                         std::shared_ptr<void>(args.device_buffer_ptr, release)),
                                memory);
  return absl::OkStatus();
}

absl::Status Uninitialized(PJRT_Client_CreateUninitializedBuffer_Args& args) {
  ASSIGN_OR_RETURN(const auto shape,
                   MakeShape(args.shape_element_type, args.shape_dims, args.shape_num_dims, args.shape_layout));
  // Not every byte is a valid boolean or narrow integer.
  const auto clear = [&](void* data) { std::memset(data, 0, shape->bytes()); };
  ASSIGN_OR_RETURN(BufferRef contents, Fill(shape, DeviceOf(ChosenMemory(args)).device, clear));
  args.buffer = new PJRT_Buffer(std::move(contents), ChosenMemory(args));
  return absl::OkStatus();
}

absl::Status Failed(PJRT_Client_CreateErrorBuffer_Args& args) {
  ASSIGN_OR_RETURN(const auto shape,
                   MakeShape(args.shape_element_type, args.shape_dims, args.shape_num_dims, args.shape_layout));
  const absl::Status error = StatusIn(args);
  if (error.ok()) return InvalidArgument("an error buffer needs an error");
  auto contents = std::make_shared<Buffer>(shape, DeviceOf(*args.memory).device);
  contents->set_ready(Event::Finished(error));
  args.buffer = new PJRT_Buffer(std::move(contents), *args.memory, Future::Finished(error));
  return absl::OkStatus();
}

void GetLayout(PJRT_Buffer_GetMemoryLayout_Args& args) {
  args.layout = {.struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
                 .tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE},
                 .type = PJRT_Buffer_MemoryLayout_Type_Tiled};
  Lend(args.buffer->minor_to_major(), args.layout.tiled.minor_to_major, args.layout.tiled.minor_to_major_size);
}

absl::Status Read(const BufferRef& contents, const Shape& shape, void* destination, IntSpan byte_strides) {
  if (!shape.IsArray()) return absl::OkStatus();
  if (HasStrides(shape, byte_strides)) {
    return contents->device().platform().Copy(destination, contents->data(), shape.bytes());
  }
  ASSIGN_OR_RETURN(const BufferRef on_host, InHostMemory(contents));
  CopyStrided(shape.dimensions(), ByteWidth(shape.element_type()), destination, byte_strides, on_host->data(),
              ByteStrides(shape));
  return absl::OkStatus();
}

absl::Status ToHost(PJRT_Buffer_ToHostBuffer_Args& args) {
  const Shape& shape = args.src->shape();
  if (!args.dst) {
    args.dst_size = shape.bytes();
    args.event = nullptr;
    return absl::OkStatus();
  }
  if (args.dst_size < shape.bytes()) return InvalidArgument(shape, " does not fit into ", args.dst_size, " bytes");
  ASSIGN_OR_RETURN(Ints strides, ByteStrides(shape, args.host_layout));
  ASSIGN_OR_RETURN(BufferRef contents, args.src->Contents());
  const Future copied = Future::Pending();
  args.src->ready().OnReady([=, shape = shape, destination = args.dst](const absl::Status& status) {
    copied.Set(status.ok() ? Read(contents, shape, destination, strides) : status);
  });
  args.event = new PJRT_Event{copied};
  return absl::OkStatus();
}

absl::Status Copy(const PJRT_Buffer& source, PJRT_Memory& memory, PJRT_Buffer*& copy) {
  ASSIGN_OR_RETURN(BufferRef contents, source.Contents());
  Device& device = DeviceOf(memory).device;
  if (contents->ready().HasSucceeded()) {
    ASSIGN_OR_RETURN(contents, CopyToDevice(device, contents->shared_shape(), contents->data()));
    copy = new PJRT_Buffer(contents, memory, {}, source.shared_shape());
  } else {
    const Stream stream = ThisThreadsStream(device);
    contents = CopyToDeviceAsync(stream, std::move(contents));
    copy = new PJRT_Buffer(contents, memory, Future::Of(stream, contents->ready()), source.shared_shape());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<BufferRef> CopyInLayout(const PJRT_Buffer& array, const Shape& wanted) {
  ASSIGN_OR_RETURN(const BufferRef contents, array.AwaitContents());
  Ints stored = Pick(wanted.dimensions(), wanted.minor_to_major());
  std::ranges::reverse(stored);
  absl::Status status;
  ASSIGN_OR_RETURN(BufferRef copy,
                   Fill(std::make_shared<const Shape>(wanted.element_type(), stored), contents->device(),
                        [&](void* data) { status = Read(contents, array.shape(), data, ByteStrides(wanted)); }));
  RETURN_IF_ERROR(status);
  return copy;
}

PJRT_Buffer_Type ToBufferType(PrimitiveType type) { return kBufferTypes[type]; }

absl::StatusOr<std::shared_ptr<const Shape>> MakeShape(PJRT_Buffer_Type type, const int64_t* sizes, size_t rank,
                                                       const PJRT_Buffer_MemoryLayout* layout) {
  const auto* found = std::ranges::find(kBufferTypes, type);
  if (found == std::end(kBufferTypes) || type == PJRT_Buffer_Type_INVALID) {
    return Unimplemented("ferrule has no element type for PJRT_Buffer_Type ", type, ", such as int1");
  }
  const auto element_type = static_cast<PrimitiveType>(found - kBufferTypes);
  auto shape = std::make_shared<const Shape>(element_type, IntSpan(sizes, element_type == TOKEN ? 0 : rank));
  RETURN_IF_ERROR(ValidateShape(*shape));
  ASSIGN_OR_RETURN(const Ints strides, ByteStrides(*shape, layout));
  if (!HasStrides(*shape, strides))
    return InvalidArgument("only a result of a program can have a layout other than row-major");
  return shape;
}

void DefineBuffers(PJRT_Api& api) {
  Define(api.PJRT_Client_BufferFromHostBuffer, [](auto& args) { return FromHost(args); });
  Define(api.PJRT_Client_CreateViewOfDeviceBuffer, [](auto& args) { return View(args); });
  Define(api.PJRT_Client_CreateUninitializedBuffer, [](auto& args) { return Uninitialized(args); });
  Define(api.PJRT_Client_CreateErrorBuffer, [](auto& args) { return Failed(args); });
  Define(api.PJRT_Buffer_ToHostBuffer, [](auto& args) { return ToHost(args); });
  Define(api.PJRT_Buffer_CopyToMemory,
         [](auto& args) { return Copy(*args.buffer, *args.dst_memory, args.dst_buffer); });
  Define(api.PJRT_Buffer_CopyToDevice,
         [](auto& args) { return Copy(*args.buffer, *args.dst_device->memories[0], args.dst_buffer); });

  Define(api.PJRT_Buffer_Destroy, [](auto& args) { delete args.buffer; });
  Define(api.PJRT_Buffer_Delete, [](auto& args) { args.buffer->Delete(); });
  Define(api.PJRT_Buffer_IsDeleted, [](auto& args) { args.is_deleted = !args.buffer->Contents().ok(); });

  Define(api.PJRT_Buffer_ElementType,
         [](auto& args) { args.type = ToBufferType(args.buffer->shape().element_type()); });
  Define(api.PJRT_Buffer_Dimensions,
         [](auto& args) { Lend(args.buffer->shape().dimensions(), args.dims, args.num_dims); });
  Define(api.PJRT_Buffer_UnpaddedDimensions,
         [](auto& args) { Lend(args.buffer->shape().dimensions(), args.unpadded_dims, args.num_dims); });
  Define(api.PJRT_Buffer_GetMemoryLayout, [](auto& args) { GetLayout(args); });
  Define(api.PJRT_Buffer_DynamicDimensionIndices, [](auto& args) { args.num_dynamic_dims = 0; });
  Define(api.PJRT_Buffer_OnDeviceSizeInBytes,
         [](auto& args) { args.on_device_size_in_bytes = args.buffer->shape().bytes(); });
  Define(api.PJRT_Buffer_Device, [](auto& args) { args.device = &DeviceOf(args.buffer->memory()); });
  Define(api.PJRT_Buffer_Memory, [](auto& args) { args.memory = &args.buffer->memory(); });
  Define(api.PJRT_Buffer_IsOnCpu,
         [](auto& args) { args.is_on_cpu = DeviceOf(args.buffer->memory()).device.platform().has_host_memory(); });
  Define(api.PJRT_Buffer_ReadyEvent, [](auto& args) {
    const absl::Status usable = args.buffer->Contents().status();
    args.event = new PJRT_Event{usable.ok() ? args.buffer->ready() : Future::Finished(usable)};
  });

  // A result gets its memory only when its program starts, so these two wait.
  Define(api.PJRT_Buffer_UnsafePointer, [](auto& args) -> absl::Status {
    ASSIGN_OR_RETURN(const BufferRef contents, args.buffer->AwaitContents());
    args.buffer_pointer = reinterpret_cast<uintptr_t>(contents->data());
    return absl::OkStatus();
  });
  Define(api.PJRT_Buffer_OpaqueDeviceMemoryDataPointer, [](auto& args) -> absl::Status {
    ASSIGN_OR_RETURN(args.device_memory_ptr, args.buffer->LendToHost());
    return absl::OkStatus();
  });
  Define(api.PJRT_Buffer_IncreaseExternalReferenceCount,
         [](auto& args) { return args.buffer->AddExternalReference(); });
  Define(api.PJRT_Buffer_DecreaseExternalReferenceCount,
         [](auto& args) { return args.buffer->DropExternalReference(); });
}

}  // namespace xla::pjrt

PJRT_Buffer::PJRT_Buffer(xla::BufferRef contents, PJRT_Memory& memory, xla::pjrt::Future ready,
                         const std::shared_ptr<const xla::Shape>& shape)
    : shape_(shape ? shape : contents->shared_shape()),
      memory_(memory),
      ready_(std::move(ready)),
      contents_(std::move(contents)) {}

const xla::Ints& PJRT_Buffer::minor_to_major() {
  const std::lock_guard lock(mutex_);
  if (minor_to_major_.empty()) minor_to_major_ = shape_->minor_to_major();
  return minor_to_major_;
}

absl::StatusOr<xla::BufferRef> PJRT_Buffer::Contents() const {
  const std::lock_guard lock(mutex_);
  if (!contents_) return absl::InvalidArgumentError("Buffer has been deleted or donated.");
  return contents_;
}

absl::StatusOr<xla::BufferRef> PJRT_Buffer::AwaitContents() const {
  ASSIGN_OR_RETURN(xla::BufferRef contents, Contents());
  RETURN_IF_ERROR(contents->ready().Wait());
  return contents;
}

absl::StatusOr<void*> PJRT_Buffer::LendLaterCopy(const xla::BufferRef& contents) {
  ASSIGN_OR_RETURN(xla::BufferRef copy, xla::pjrt::NewHostBuffer(contents->shared_shape(), contents->device()));
  const std::lock_guard lock(mutex_);
  if (host_copy_) return host_copy_->data();
  const auto fill = [contents, copy] {
    return contents->device().platform().Copy(copy->data(), contents->data(), copy->shape().bytes());
  };
  if (external_references_ == 0 || !ready_.BeforeReady(fill)) return nullptr;
  host_copy_ = std::move(copy);
  return host_copy_->data();
}

absl::StatusOr<void*> PJRT_Buffer::LendToHost() {
  ASSIGN_OR_RETURN(const xla::BufferRef contents, Contents());
  if (!contents->ready().Query()) {
    ASSIGN_OR_RETURN(void* later, LendLaterCopy(contents));
    if (later) return later;
  }
  RETURN_IF_ERROR(contents->ready().Wait());
  if (contents->device().platform().has_host_memory()) return contents->data();
  ASSIGN_OR_RETURN(xla::BufferRef copy, xla::InHostMemory(contents));
  const std::lock_guard lock(mutex_);
  if (!host_copy_) host_copy_ = std::move(copy);
  return host_copy_->data();
}

// Dropping the contents may call the front end, so here and below that happens after the lock is released.
void PJRT_Buffer::Delete() {
  xla::BufferRef dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(contents_);
}

void PJRT_Buffer::Donate() {
  xla::BufferRef dropped;
  const std::lock_guard lock(mutex_);
  if (external_references_ == 0) dropped.swap(contents_);
}

absl::Status PJRT_Buffer::AddExternalReference() {
  ASSIGN_OR_RETURN(xla::BufferRef contents, Contents());
  if (!contents->ready().HasSucceeded()) RETURN_IF_ERROR(xla::pjrt::AwaitOrLeaveToFrontEnd(contents->ready()));
  const std::lock_guard lock(mutex_);
  lent_contents_ = std::move(contents);
  ++external_references_;
  return absl::OkStatus();
}

absl::Status PJRT_Buffer::DropExternalReference() {
  xla::BufferRef dropped;
  const std::lock_guard lock(mutex_);
  if (external_references_ == 0) return absl::InvalidArgumentError("the buffer has no external reference");
  if (--external_references_ == 0) {
    dropped.swap(lent_contents_);
    host_copy_ = nullptr;
  }
  return absl::OkStatus();
}
