// Fills and reads buffers piece by piece, as jax.experimental.transfer does.
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/pjrt/buffer.h"
#include "xla/pjrt/entry.h"

namespace xla::pjrt {
namespace {

absl::Status CheckRange(const Shape& shape, int64_t offset, int64_t bytes) {
  if (offset >= 0 && bytes >= 0 && bytes <= shape.bytes() - offset) return absl::OkStatus();
  return InvalidArgument(shape, " has no ", bytes, " bytes at offset ", offset);
}

}  // namespace

// A buffer that can be handed out before its contents have come. Any thread may call.
class Destination {
 public:
  Destination(std::shared_ptr<const Shape> shape, PJRT_Memory& memory)
      : memory_(memory), contents_(std::make_shared<Buffer>(std::move(shape), DeviceOf(memory).device)) {
    contents_->set_ready(Event(filled_));
  }
  ~Destination() { Finish(absl::AbortedError("the transfer was dropped before its last piece")); }

  const Shape& shape() const { return contents_->shape(); }
  absl::Status Allocate() { return contents_->Allocate(contents_->device().platform().allocator()); }
  PJRT_Buffer* NewHandle() const { return new PJRT_Buffer(contents_, memory_, ready_); }

  absl::Status Write(const void* data, int64_t offset, int64_t bytes, bool is_last) {
    absl::Status status = CheckRange(shape(), offset, bytes);
    std::unique_lock lock(mutex_);
    if (filled_->done()) return absl::FailedPreconditionError("the transfer has already ended");
    if (status.ok() && bytes > 0) {
      status = contents_->device().platform().Copy(static_cast<std::byte*>(contents_->data()) + offset, data, bytes);
    }
    lock.unlock();
    if (is_last || !status.ok()) Finish(status);
    return status;
  }

  // Only the first call counts.
  void Finish(const absl::Status& status) {
    std::unique_lock lock(mutex_);
    if (filled_->done()) return;
    filled_->Finish(status);
    lock.unlock();
    filled_->Announce();
    ready_.Set(status);
  }

 private:
  PJRT_Memory& memory_;
  const BufferRef contents_;
  const std::shared_ptr<Completion> filled_ = std::make_shared<Completion>();
  const Future ready_ = Future::Pending();
  std::mutex mutex_;  // Keeps the end from overtaking a piece.
};

}  // namespace xla::pjrt

struct PJRT_AsyncHostToDeviceTransferManager {
  PJRT_Memory& memory;
  std::vector<std::unique_ptr<xla::pjrt::Destination>> destinations = {};
};

namespace xla::pjrt {
namespace {

absl::Status CreateManager(PJRT_Client_CreateBuffersForAsyncHostToDevice_Args& args) {
  auto manager = std::make_unique<PJRT_AsyncHostToDeviceTransferManager>(*args.memory);
  for (size_t i = 0; i < args.num_shape_specs; ++i) {
    const PJRT_ShapeSpec& spec = args.shape_specs[i];
    ASSIGN_OR_RETURN(auto shape, MakeShape(spec.element_type, spec.dims, spec.num_dims,
                                           i < args.num_device_layouts ? args.device_layouts[i] : nullptr));
    RETURN_IF_ERROR(
        manager->destinations.emplace_back(std::make_unique<Destination>(std::move(shape), *args.memory))->Allocate());
  }
  args.transfer_manager = manager.release();
  return absl::OkStatus();
}

// Calls `use` with the destination that the arguments name.
template <typename Args>
absl::Status WithDestination(const Args& args, absl::FunctionRef<absl::Status(Destination&)> use) {
  const auto& destinations = args.transfer_manager->destinations;
  if (args.buffer_index >= 0 && args.buffer_index < std::ssize(destinations))
    return use(*destinations[args.buffer_index]);
  return InvalidArgument("the transfer has no buffer ", args.buffer_index);
}

void DefineManager(PJRT_Api& api) {
  Define(api.PJRT_Client_CreateBuffersForAsyncHostToDevice, [](auto& args) { return CreateManager(args); });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_Destroy, [](auto& args) { delete args.transfer_manager; });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_AddMetadata, [](auto&) {});  // It is only for debugging.
  Define(api.PJRT_AsyncHostToDeviceTransferManager_Device,
         [](auto& args) { args.device_out = &DeviceOf(args.transfer_manager->memory); });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_BufferCount,
         [](auto& args) { args.buffer_count = args.transfer_manager->destinations.size(); });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_BufferSize, [](auto& args) {
    return WithDestination(args, [&](const Destination& destination) {
      args.buffer_size = destination.shape().bytes();
      return absl::OkStatus();
    });
  });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer, [](auto& args) {
    return WithDestination(args, [&](const Destination& destination) {
      args.buffer_out = destination.NewHandle();
      return absl::OkStatus();
    });
  });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_SetBufferError, [](auto& args) {
    return WithDestination(args, [&](Destination& destination) {
      const absl::Status error = StatusIn(args);
      destination.Finish(error.ok() ? absl::UnknownError("the transfer failed") : error);
      return absl::OkStatus();
    });
  });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_TransferData, [](auto& args) {
    return WithDestination(args, [&](Destination& destination) {
      RETURN_IF_ERROR(destination.Write(args.data, args.offset, args.transfer_size, args.is_last_transfer));
      args.done_with_h2d_transfer = new PJRT_Event;
      return absl::OkStatus();
    });
  });
  Define(api.PJRT_AsyncHostToDeviceTransferManager_TransferLiteral, [](auto& args) {
    return WithDestination(args, [&](Destination& destination) -> absl::Status {
      ASSIGN_OR_RETURN(const auto shape,
                       MakeShape(args.shape_element_type, args.shape_dims, args.shape_num_dims, args.shape_layout));
      if (*shape != destination.shape()) return InvalidArgument("expected ", destination.shape(), ", but got ", *shape);
      RETURN_IF_ERROR(destination.Write(args.data, 0, shape->bytes(), /*is_last=*/true));
      args.done_with_h2d_transfer = new PJRT_Event;
      return absl::OkStatus();
    });
  });
}

// A copy of some of a buffer's bytes, whose destination may be known only later.
struct RawRead {
  static absl::StatusOr<RawRead> Make(const PJRT_Buffer& source, int64_t offset, int64_t bytes) {
    RETURN_IF_ERROR(CheckRange(source.shape(), offset, bytes));
    ASSIGN_OR_RETURN(BufferRef contents, source.Contents());
    return RawRead{std::move(contents), source.ready(), offset, bytes};
  }

  void Start(void* destination) const {
    ready.OnReady([read = *this, destination](const absl::Status& status) {
      if (!status.ok() || read.bytes == 0) return read.done.Set(status);
      const std::byte* source = static_cast<const std::byte*>(read.contents->data()) + read.offset;
      read.done.Set(read.contents->device().platform().Copy(destination, source, read.bytes));
    });
  }

  BufferRef contents;
  Future ready;
  int64_t offset;
  int64_t bytes;
  Future done = Future::Pending();
};

void DefineRawReads(PJRT_Api& api) {
  Define(api.PJRT_Buffer_CopyRawToHost, [](auto& args) -> absl::Status {
    ASSIGN_OR_RETURN(const RawRead read, RawRead::Make(*args.buffer, args.offset, args.transfer_size));
    args.event = new PJRT_Event{read.done};
    read.Start(args.dst);
    return absl::OkStatus();
  });
  Define(api.PJRT_Buffer_CopyRawToHostFuture, [](auto& args) -> absl::Status {
    ASSIGN_OR_RETURN(RawRead read, RawRead::Make(*args.buffer, args.offset, args.transfer_size));
    args.event = new PJRT_Event{read.done};
    args.callback_data = new RawRead(std::move(read));
    args.future_ready_callback = [](PJRT_Buffer_CopyRawToHostFuture_Callback_Args* answer) {
      const std::unique_ptr<RawRead> waiting(static_cast<RawRead*>(answer->callback_data));
      const absl::Status status = StatusIn(*answer);
      status.ok() ? waiting->Start(answer->dst) : waiting->done.Set(status);
    };
    return absl::OkStatus();
  });
}

}  // namespace

void DefineTransfers(PJRT_Api& api) {
  DefineManager(api);
  DefineRawReads(api);
  // Copies take any host memory, so none has to be prepared.
  Define(api.PJRT_Client_DmaMap, [](auto&) {});
  Define(api.PJRT_Client_DmaUnmap, [](auto&) {});
}

}  // namespace xla::pjrt
