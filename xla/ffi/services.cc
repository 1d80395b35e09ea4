#include "xla/ffi/services.h"

#include <atomic>
#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/collectives/communicator.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/host_queue.h"
#include "xla/runtime/thread_pool.h"

struct XLA_FFI_Error {
  XLA_FFI_Error(XLA_FFI_Error_Code code, std::string message)
      : status_without_message(uintptr_t{code} << 2 | 1), code(code), message(std::move(message)) {}

  // jaxlib's own handlers take an error for XLA's, which starts with an absl::Status. This is the form of one.
  uintptr_t status_without_message;
  XLA_FFI_Error_Code code;
  std::string message;
};

struct XLA_FFI_Future {
  std::promise<absl::Status> promise;
  std::future<absl::Status> outcome = promise.get_future();
};

namespace xla::ffi {
namespace {

using Deleter = void (*)(void*);

thread_local absl::Span<const UserData> current_user_data;
thread_local bool is_in_task = false;

struct Types {
  ForkSafeMutex mutex;
  std::map<int64_t, Deleter> deleters;
};

Types& GetTypes() {
  static auto* const types = new Types;
  return *types;
}

// The states of a type that was never registered cannot be destroyed.
Deleter DeleterOf(int64_t type_id) {
  Types& types = GetTypes();
  const std::lock_guard lock(types.mutex);
  const auto found = types.deleters.find(type_id);
  return found != types.deleters.end() && found->second ? found->second : +[](void*) {};
}

XLA_FFI_Error* NewError(const absl::Status& status) {
  if (status.ok()) return nullptr;
  return new XLA_FFI_Error{static_cast<XLA_FFI_Error_Code>(status.code()), std::string(status.message())};
}

absl::Status TakeError(XLA_FFI_Error* error) {
  const std::unique_ptr<XLA_FFI_Error> owned(error);
  return error ? absl::Status(static_cast<absl::StatusCode>(error->code), error->message) : absl::OkStatus();
}

// The future may be destroyed as soon as its waiter wakes.
XLA_FFI_Error* Settle(XLA_FFI_Future& future, absl::Status status) {
  std::promise<absl::Status>(std::move(future.promise)).set_value(std::move(status));
  return nullptr;
}

XLA_FFI_Error* SetState(XLA_FFI_State_Set_Args* args) {
  if (args->stage >= std::size(args->ctx->states)) return NewError(InvalidArgument("this stage cannot have a state"));
  args->ctx->states[args->stage] = {args->type_id->type_id, {args->state, DeleterOf(args->type_id->type_id)}};
  return nullptr;
}

XLA_FFI_Error* GetState(XLA_FFI_State_Get_Args* args) {
  const State* state = args->stage < std::size(args->ctx->states) ? &args->ctx->states[args->stage] : nullptr;
  if (!state || !state->object || state->type_id != args->type_id->type_id) {
    return NewError(absl::NotFoundError("no earlier stage has left a state of this type"));
  }
  args->state = state->object.get();
  return nullptr;
}

XLA_FFI_Error* GetUserData(XLA_FFI_InvokeContext_Get_Args* args) {
  for (const UserData& entry : args->ctx->user_data) {
    if (entry.type_id != args->type_id->type_id) continue;
    args->data = entry.data;
    return nullptr;
  }
  return NewError(absl::NotFoundError("this run has no user data of this type"));
}

XLA_FFI_Error* Allocate(XLA_FFI_DeviceMemory_Allocate_Args* args) {
  const int error = posix_memalign(&args->data, std::max(args->alignment, sizeof(void*)), args->size);
  return error == 0 ? nullptr : NewError(absl::ErrnoToStatus(error, absl::StrCat("allocating ", args->size, " bytes")));
}

int ThreadCount(const XLA_FFI_InvokeContext& context) {
  return context.run && context.run->thread_pool ? context.run->thread_pool->size() : 1;
}

// A handler schedules tasks and then blocks, but the pool's workers only help a caller that takes part. So tasks go to
// queues, whose threads start on first use. A task that schedules others runs them itself, and so cannot deadlock.
XLA_FFI_Error* Schedule(XLA_FFI_ThreadPool_Schedule_Args* args) {
  if (is_in_task || ThreadCount(*args->ctx) == 1) {
    args->task(args->data);
    return nullptr;
  }
  static auto* const queues = new std::vector<HostQueue>(ThreadPool::Default().size());
  static std::atomic<size_t> turn{0};
  auto run = [task = args->task, data = args->data, mode = ScopedFloatMode::Current()](const std::atomic<bool>&) {
    const ScopedFloatMode callers_mode(mode);
    is_in_task = true;
    task(data);
    return absl::OkStatus();
  };
  const Event event = (*queues)[turn++ % queues->size()].Enqueue({run, /*waiter_may_run=*/false});
  return event.Query() ? NewError(event.Wait()) : nullptr;  // Only starting the thread can fail.
}

// Version 0.6 has two more functions than our header, and a handler built for it calls them without looking.
struct ContextArgs {
  size_t struct_size;
  void* extension_start;
  XLA_FFI_InvokeContext* ctx;
};
struct CustomOptionsArgs : ContextArgs {
  const XLA_FFI_Attrs* attrs;
};
struct LogicalDeviceArgs : ContextArgs {
  int32_t replica_id, partition_id, replica_count, partition_count;
};
struct Api {
  XLA_FFI_Api known;
  XLA_FFI_Error* (*get_custom_options)(CustomOptionsArgs* args);
  XLA_FFI_Error* (*get_logical_device)(LogicalDeviceArgs* args);
};

XLA_FFI_Error* GetCustomOptions(CustomOptionsArgs* args) {
  static constexpr XLA_FFI_Attrs kNone = {.struct_size = XLA_FFI_Attrs_STRUCT_SIZE};
  args->attrs = &kNone;
  return nullptr;
}

XLA_FFI_Error* GetLogicalDevice(LogicalDeviceArgs* args) {
  const Communicator* others = args->ctx->run ? args->ctx->run->communicator : nullptr;
  const DeviceGrid grid = others ? others->grid() : DeviceGrid();
  const int64_t number = others ? others->number() : 0;
  args->replica_id = static_cast<int32_t>(number / grid.partitions);
  args->partition_id = static_cast<int32_t>(number % grid.partitions);
  args->replica_count = static_cast<int32_t>(grid.replicas);
  args->partition_count = static_cast<int32_t>(grid.partitions);
  return nullptr;
}

constexpr auto kUnavailable = [](auto*) {
  return NewError(Unimplemented("the handler asks for a stream, an extension or a registration; ",
                                "these are not available to it on ferrule"));
};

const Api kApi = {
    {
        .struct_size = sizeof(Api),
        .api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR},
        .XLA_FFI_Error_Create = [](auto* args) { return new XLA_FFI_Error{args->errc, args->message}; },
        .XLA_FFI_Error_GetDetails =
            [](auto* args) {
              args->message = args->error->message.c_str();
              // Before version 0.4 the arguments end with the message.
              if (args->struct_size >= XLA_FFI_STRUCT_SIZE(XLA_FFI_Error_GetDetails_Args, errc)) {
                args->errc = args->error->code;
              }
            },
        .XLA_FFI_Error_Destroy = [](auto* args) { delete args->error; },
        .XLA_FFI_Handler_Register = kUnavailable,
        .XLA_FFI_Stream_Get = kUnavailable,
        .XLA_FFI_Type_Register = [](auto* args) -> XLA_FFI_Error* {
          RegisterType(*args->type_id, args->type_info);
          return nullptr;
        },
        .XLA_FFI_InvokeContext_Get = GetUserData,
        .XLA_FFI_State_Set = SetState,
        .XLA_FFI_State_Get = GetState,
        .XLA_FFI_DeviceMemory_Allocate = Allocate,
        .XLA_FFI_DeviceMemory_Free = [](auto* args) -> XLA_FFI_Error* {
          std::free(args->data);
          return nullptr;
        },
        .XLA_FFI_ThreadPool_Schedule = Schedule,
        .XLA_FFI_ThreadPool_NumThreads = [](auto* args) -> XLA_FFI_Error* {
          *args->num_threads = ThreadCount(*args->ctx);
          return nullptr;
        },
        .XLA_FFI_Future_Create = [](auto* args) -> XLA_FFI_Error* {
          args->future = new XLA_FFI_Future;
          return nullptr;
        },
        .XLA_FFI_Future_SetAvailable = [](auto* args) { return Settle(*args->future, absl::OkStatus()); },
        .XLA_FFI_Future_SetError = [](auto* args) { return Settle(*args->future, TakeError(args->error)); },
        .XLA_FFI_RunId_Get = [](auto* args) -> XLA_FFI_Error* {
          args->run_id = args->ctx->run ? args->ctx->run->run_id : 0;
          return nullptr;
        },
        .XLA_FFI_DeviceOrdinal_Get = [](auto* args) -> XLA_FFI_Error* {
          args->device_ordinal = args->ctx->run ? args->ctx->run->device_ordinal : 0;
          return nullptr;
        },
        .XLA_FFI_InvokeContext_FindExtension = kUnavailable,
    },
    GetCustomOptions,
    GetLogicalDevice,
};

}  // namespace

void RegisterType(XLA_FFI_TypeId& id, const XLA_FFI_TypeInfo* info) {
  if (id.type_id == 0) id.type_id = reinterpret_cast<intptr_t>(&id);
  Types& types = GetTypes();
  const std::lock_guard lock(types.mutex);
  types.deleters[id.type_id] = info ? info->deleter : nullptr;
}

absl::Span<const UserData> ScopedUserData::Current() { return current_user_data; }
ScopedUserData::ScopedUserData(absl::Span<const UserData> data) : outer_(std::exchange(current_user_data, data)) {}
ScopedUserData::~ScopedUserData() { current_user_data = outer_; }

absl::Status Invoke(XLA_FFI_Handler* handler, XLA_FFI_CallFrame frame) {
  if (!handler) return absl::OkStatus();
  frame.api = &kApi.known;
  RETURN_IF_ERROR(TakeError(handler(&frame)));
  const std::unique_ptr<XLA_FFI_Future> future(frame.future);
  return future ? future->outcome.get() : absl::OkStatus();
}

}  // namespace xla::ffi
