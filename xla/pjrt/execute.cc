// Runs a program for a front end.
#include <chrono>
#include <deque>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "xla/base/status.h"
#include "xla/client/replicated_run.h"
#include "xla/collectives/processes.h"
#include "xla/ffi/handler.h"
#include "xla/pjrt/buffer.h"
#include "xla/pjrt/c/pjrt_c_api_ffi_extension.h"
#include "xla/pjrt/entry.h"
#include "xla/pjrt/executable.h"
#include "xla/pjrt/interrupts.h"

struct PJRT_ExecuteContext {
  std::vector<xla::ffi::UserData> user_data;
};

namespace xla::pjrt {
namespace {

// Queued runs keep their arguments, so a loop that loads batches faster than they are used must be held back.
constexpr size_t kMaxRunsAhead = 64;
// Short runs end in batches, so that few of them have a caller to wake. Too brief to delay a signal's handler.
constexpr std::chrono::milliseconds kWaitForBatch{5};

using Contents = absl::InlinedVector<BufferRef, 8>;
using Handles = absl::Span<PJRT_Buffer* const>;

// JAX sends an empty array for a token, and nothing reads it.
absl::StatusOr<Contents> ReadArguments(const Compilation& compilation, Handles handles) {
  const LoadedProgram& program = *compilation.program;
  Contents arguments(handles.size());
  for (size_t i = 0; i < handles.size(); ++i) {
    const Shape& expected = *compilation.shapes[i];
    absl::StatusOr<BufferRef> contents = handles[i]->Contents();
    if (!contents.ok()) return WithPrefix(contents.status(), "argument ", i, " of ", program.info().name, ": ");
    if (handles[i]->shape() == expected) {
      arguments[i] = *std::move(contents);
    } else if (handles[i]->shape().Compatible(expected)) {
      // JAX does not look at the layout of an uncommitted array.
      ASSIGN_OR_RETURN(arguments[i], CopyInLayout(*handles[i], expected));
    } else if (!expected.IsToken()) {
      return program.WrongArgument(program.parameter_leaves()[i].parameter, handles[i]->shape().ToString());
    }
  }
  return arguments;
}

// Leaves the run with the only reference to each donated argument, so that it can be updated in place.
absl::Status Donate(const LoadedProgram& program, Handles handles, const PJRT_ExecuteOptions& options) {
  if (program.info().aliases.empty()) return absl::OkStatus();
  const absl::flat_hash_set<int64_t> kept(
      options.non_donatable_input_indices,
      options.non_donatable_input_indices + options.num_non_donatable_input_indices);
  const auto is_donated = [&](int64_t i) { return program.parameter_leaves()[i].alias >= 0 && !kept.contains(i); };
  absl::flat_hash_map<PJRT_Buffer*, int64_t> first_use;
  for (int64_t i = 0; i < std::ssize(handles); ++i) {
    const int64_t first = first_use.try_emplace(handles[i], i).first->second;
    if (first != i && (is_donated(first) || is_donated(i))) {
      return InvalidArgument("arguments ", first, " and ", i, " of ", program.info().name,
                             " are the same buffer, which therefore cannot be donated");
    }
  }
  for (int64_t i = 0; i < std::ssize(handles); ++i) {
    if (is_donated(i)) handles[i]->Donate();
  }
  return absl::OkStatus();
}

// What one device takes and gives.
struct Call {
  const PJRT_Device& device;
  Contents arguments;
  Contents results;
};

absl::StatusOr<Event> StartTogether(const PJRT_LoadedExecutable& loaded, const Stream& stream, absl::Span<Call> calls,
                                    const WaitOptions& wait) {
  absl::InlinedVector<ReplicatedRun::Part, 8> parts;
  for (Call& call : calls)
    parts.push_back(
        {&call.device.device, absl::MakeSpan(call.arguments), absl::MakeSpan(call.results), call.device.local_id});
  ReplicatedRun run(loaded.executable.program(), parts, loaded.places);
  if (loaded.executable.program().needs_callers_thread()) {
    run.set_wrapper([data = ffi::ScopedUserData::Current()](absl::FunctionRef<absl::Status()> run_device) {
      const ffi::ScopedUserData user_data(data);
      return run_device();
    });
  }
  return std::move(run).Start(stream, wait);
}

// Holds a thread back while it has too many unfinished runs.
class Pacer {
 public:
  static Pacer& OfThisThread() {
    thread_local Pacer pacer;
    return pacer;
  }

  bool MayBlock() const { return runs_.size() >= kMaxRunsAhead && !runs_.front().HasSucceeded(); }

  void Add(Event run, const WaitOptions& wait) {
    runs_.push_back(std::move(run));
    if (runs_.size() <= kMaxRunsAhead) return;
    const Event oldest = std::move(runs_.front());
    runs_.pop_front();
    if (!oldest.Query()) runs_[kMaxRunsAhead / 2].WaitUntilDone(WaitOptions::Within(kWaitForBatch)).IgnoreError();
    oldest.WaitUntilDone(wait).IgnoreError();  // The run has started, so the call succeeds however this ends.
  }

 private:
  std::deque<Event> runs_;
};

OnCtrlC ResponseToCtrlC(const LoadedProgram& program) {
  if (program.info().aliases.empty()) return OnCtrlC::kInterrupt;
  return program.needs_callers_thread() ? OnCtrlC::kFinishCall : OnCtrlC::kEndWait;
}

// jaxlib would raise an error in place of the KeyboardInterrupt that is due, so the results fail instead.
Event FailResults(absl::Span<Call> calls, const absl::Status& status) {
  Event failed = Event::Finished(status);
  for (const Call& call : calls) {
    for (const BufferRef& result : call.results) result->set_ready(failed);
  }
  return failed;
}

absl::Status Execute(PJRT_LoadedExecutable_Execute_Args& args) {
  const PJRT_LoadedExecutable& loaded = *args.executable;
  const Compilation& compilation = *loaded.executable.compilation;
  const LoadedProgram& program = *compilation.program;
  if (loaded.deleted) return InvalidArgument(program.info().name, " has been deleted");
  const bool is_alone = loaded.places.size() == 1;
  const auto devices = is_alone && args.execute_device ? absl::MakeConstSpan(&args.execute_device, 1)
                                                       : absl::MakeConstSpan(loaded.local_devices);
  if (args.num_devices != devices.size() || args.num_args != program.parameter_leaves().size()) {
    return InvalidArgument(program.info().name, " takes ", program.parameter_leaves().size(), " buffers on ",
                           devices.size(), " devices, but got ", args.num_args, " on ", args.num_devices);
  }
  if (devices.empty()) return absl::OkStatus();
  absl::InlinedVector<Call, 2> calls;
  for (size_t d = 0; d < devices.size(); ++d) {
    ASSIGN_OR_RETURN(Contents arguments, ReadArguments(compilation, {args.argument_lists[d], args.num_args}));
    calls.push_back({*devices[d], std::move(arguments), Contents(program.result_leaves().size())});
  }
  for (size_t d = 0; d < devices.size(); ++d)
    RETURN_IF_ERROR(Donate(program, {args.argument_lists[d], args.num_args}, *args.options));

  // Runs that span processes must keep one order, whichever threads start them.
  const bool spans_processes = devices.size() < loaded.places.size();
  const Stream stream =
      spans_processes ? Stream::Default(program.platform().device(0)) : ThisThreadsStream(devices[0]->device);
  const PJRT_ExecuteContext* context = args.options->context;
  const ffi::ScopedUserData user_data(context ? context->user_data : absl::Span<const ffi::UserData>());
  Pacer& pacer = Pacer::OfThisThread();
  Future done;
  const auto start = [&](const WaitOptions& wait) -> absl::Status {
    absl::StatusOr<Event> event =
        is_alone ? program.Enqueue(stream, absl::MakeSpan(calls[0].arguments), absl::MakeSpan(calls[0].results),
                                   ExecutableRunOptions().set_device_ordinal(devices[0]->local_id), wait)
                 : StartTogether(loaded, stream, absl::MakeSpan(calls), wait);
    if (absl::IsCancelled(event.status()) && wait.interrupter && wait.interrupter->interrupted())
      event = FailResults(absl::MakeSpan(calls), event.status());
    RETURN_IF_ERROR(event.status());
    if (!loaded.is_asynchronous && !program.has_feeds()) event->WaitUntilDone(wait).IgnoreError();
    done = Future::Of(stream, *event);
    // The caller of a program with feeds must be free to serve them.
    if (!done.IsReady() && !program.has_feeds()) pacer.Add(*std::move(event), wait);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(program.info().is_brief && !pacer.MayBlock() ? start({})
                                                               : RunInterruptibly(ResponseToCtrlC(program), start));

  for (size_t d = 0; d < calls.size(); ++d) {
    for (size_t i = 0; i < calls[d].results.size(); ++i) {
      const size_t leaf = args.num_args + i;
      PJRT_Memory& memory = *devices[d]->memories[compilation.kinds.empty() ? 0 : compilation.kinds[leaf]];
      args.output_lists[d][i] = new PJRT_Buffer(std::move(calls[d].results[i]), memory, done, compilation.shapes[leaf]);
    }
    if (args.device_complete_events) args.device_complete_events[d] = new PJRT_Event{done};
  }
  return absl::OkStatus();
}

// Other processes would otherwise take the messages of this one's next run for those of the run that did not start.
absl::Status ExecuteOrTellOthers(PJRT_LoadedExecutable_Execute_Args& args) {
  const PJRT_LoadedExecutable& loaded = *args.executable;
  absl::Status status = Execute(args);
  if (!status.ok() && loaded.executable.program().has_collectives() &&
      loaded.local_devices.size() < loaded.places.size() && Processes::Joined()) {
    Processes::Joined()->Fail(status);
  }
  return status;
}

}  // namespace

void DefineExecution(PJRT_Api& api) {
  Define(api.PJRT_LoadedExecutable_Execute, [](auto& args) { return ExecuteOrTellOthers(args); });
  Define(api.PJRT_ExecuteContext_Create, [](auto& args) { args.context = new PJRT_ExecuteContext; });
  Define(api.PJRT_ExecuteContext_Destroy, [](auto& args) { delete args.context; });

  auto& extension = AddExtension<PJRT_FFI_Extension>(api, PJRT_Extension_Type_FFI);
  Define(extension.user_data_add,
         [](auto& args) { args.context->user_data.push_back({args.user_data.type_id, args.user_data.data}); });
  Define(extension.type_register, [](auto&) { return Unimplemented("register types with jax.ffi, for \"cpu\""); });
  Define(extension.register_handler, [](auto& args) {
    return ffi::RegisterHandler({args.target_name, args.target_name_size},
                                {.execute = reinterpret_cast<XLA_FFI_Handler*>(args.handler)});
  });
}

}  // namespace xla::pjrt
