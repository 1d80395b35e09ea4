#include "python/bindings/gil.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <tuple>

#include "python/bindings/errors.h"
#include "python/bindings/exit.h"
#include "xla/base/interruption.h"
#include "xla/base/stack.h"
#include "xla/base/status.h"

namespace xla::python {
namespace {

std::atomic<pthread_t> main_thread;  // The one that runs signal handlers.

bool IsShuttingDown() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsFinalizing();
#else
  return _Py_IsFinalizing();
#endif
}

// Python ends a thread that asks for the GIL during shutdown by unwinding its stack, which neither destructors nor
// generated code survive. Such a thread stops here instead.
void SurvivingShutdown(absl::FunctionRef<void()> body) {
  try {
    body();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

absl::Status RunWithoutGil(absl::FunctionRef<absl::Status()> body, bool is_busy) {
  std::optional<BusyThread> busy;
  if (is_busy) busy.emplace();
  PyThreadState* state = PyEval_SaveThread();
  absl::Status status;
  try {
    status = WithLargeStack(body);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  busy.reset();
  SurvivingShutdown([&] { PyEval_RestoreThread(state); });
  return status;
}

// For an exception that cannot pass through our caller: the main thread raises it when it is back in the interpreter.
void RaiseLater(py::error_already_set error) {
  const auto raise = [](void* kept) {
    std::unique_ptr<py::error_already_set>(static_cast<py::error_already_set*>(kept))->restore();
    return -1;
  };
  auto kept = std::make_unique<py::error_already_set>(std::move(error));
  if (Py_AddPendingCall(raise, kept.get()) == 0) std::ignore = kept.release();
}

// Runs Python's signal handlers for a main thread that has let go of the GIL, and keeps what they raise.
class SignalHandlers {
 public:
  bool HaveRaised() {
    const auto run = [&] {
      if (PyErr_CheckSignals() != 0) raised_.emplace();
    };
    if (!raised_) WithGil(run).IgnoreError();
    return raised_.has_value();
  }

  bool has_exception() const { return raised_.has_value(); }

  absl::Status Interrupting(absl::FunctionRef<absl::Status()> work) {
    return IsMainThread() ? Interruption([this] { return HaveRaised(); }).During(work) : work();
  }

  void Rethrow() {
    if (raised_) throw *std::move(raised_);
  }

  void RethrowLater() {
    if (raised_) RaiseLater(*std::move(raised_));
  }

 private:
  std::optional<py::error_already_set> raised_;
};

// Returns the body's status, unless a signal handler has raised an exception. `call` is null if it does no work itself.
absl::Status WaitOnMainThread(WaitOptions options, Waiting body, bool for_work, OnCtrlC response,
                              const InterruptibleCall* call) {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  const auto cancels = [response] {
    return response == OnCtrlC::kFinishCall || (response == OnCtrlC::kInterrupt && !donating_runs::MustBeSpared());
  };
  SignalHandlers handlers;
  options.interrupter = call ? call->interrupter() : nullptr;
  options.spares_queued_work = response != OnCtrlC::kInterrupt || donating_runs::AnyUninterrupted();
  options.cancels_own_work = cancels();
  options.is_cancelled = [&] {
    if (!handlers.HaveRaised()) return call && call->should_end_wait();
    options.cancels_own_work = cancels();
    return true;
  };
  absl::Status status = RunWithoutGil([&] { return body(options); }, for_work);
  if (!status.ok()) handlers.HaveRaised();
  if (handlers.has_exception() || (call && call->is_holding_ctrl_c())) donating_runs::NoteInterrupt();
  handlers.Rethrow();
  return call && call->should_end_wait() && absl::IsCancelled(status) ? absl::OkStatus() : status;
}

void Wait(Timeout timeout, Waiting body, bool for_work, OnCtrlC response) {
  if (timeout && std::isnan(*timeout)) Raise(InvalidArgument("a timeout must be a number of seconds or None, not nan"));
  const WaitOptions options = timeout ? WaitOptions::Within(std::chrono::duration<double>(*timeout)) : WaitOptions();
  CallbackExceptions exceptions;
  const CallbackExceptions::Scope keep(&exceptions);
  absl::Status status;
  if (!IsMainThread()) {
    status = RunWithoutGil([&] { return body(options); }, for_work);
  } else if (for_work && !timeout) {
    // Python's handlers cannot run while the main thread is in compiled code.
    const ScopedSigintHandler handler;
    const InterruptibleCall call(response);
    status = WaitOnMainThread(options, body, for_work, response, &call);
  } else {
    status = WaitOnMainThread(options, body, for_work, response, nullptr);
  }
  if (absl::IsCancelled(status) && IsAbandoned()) {
    py::set_error(PyExc_SystemExit, "");  // It ends a thread without a traceback.
    throw py::error_already_set();
  }
  if (!status.ok()) Raise(status, exceptions.CauseOf(status));
}

absl::Status CompileForPlugin(absl::FunctionRef<absl::Status()> work) {
  SignalHandlers handlers;
  absl::Status status = handlers.Interrupting(work);
  handlers.RethrowLater();
  return status;
}

absl::Status RunForPlugin(OnCtrlC response, Waiting start) {
  NoteThread();
  if (!IsMainThread()) return start({});
  CancelOnSecondCtrlC();
  const InterruptibleCall call(response);
  return start({.is_cancelled = [&call] { return call.should_end_wait(); },
                .interrupter = call.interrupter(),
                .spares_queued_work = true});
}

}  // namespace

void WatchProcess() {
  main_thread = py::module_::import("threading").attr("main_thread")().attr("ident").cast<pthread_t>();
  pthread_atfork(nullptr, nullptr, [] { main_thread = pthread_self(); });
  PrepareForCtrlC();
  WatchExit();
}

bool IsMainThread() { return pthread_equal(pthread_self(), main_thread); }

void InterruptPlugin() {
  pjrt::SetInterruptHooks({.compile = CompileForPlugin, .run = RunForPlugin, .is_front_end_calling = IsJaxCalling});
}

void WithoutGil(absl::FunctionRef<absl::Status()> body) {
  SignalHandlers handlers;
  const absl::Status status = RunWithoutGil([&] { return handlers.Interrupting(body); }, /*is_busy=*/true);
  handlers.Rethrow();
  Check(status);
}

void WaitForFeed(Timeout timeout, Waiting body) { Wait(timeout, body, /*for_work=*/false, OnCtrlC::kInterrupt); }

void WaitForWork(Timeout timeout, Waiting body, OnCtrlC response) { Wait(timeout, body, /*for_work=*/true, response); }

void QueueOn(const Stream& stream, absl::FunctionRef<void(const WaitOptions&)> body) {
  NoteThread();
  if (!stream.queue()->is_shared()) return body({});
  WaitForWork(std::nullopt, [&](const WaitOptions& wait) {
    body(wait);
    return absl::OkStatus();
  });
}

absl::Status WithGil(absl::FunctionRef<void()> body, bool keep_exception) {
  if (IsShuttingDown()) return absl::CancelledError("Python is shutting down");
  absl::Status status;
  SurvivingShutdown([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    try {
      body();
    } catch (const py::error_already_set& error) {
      status = absl::UnknownError(error.what());
      const bool is_kept = keep_exception && CallbackExceptions::Keep(error);
      if (!is_kept && IsMainThread() && error.matches(PyExc_KeyboardInterrupt)) RaiseLater(error);
    } catch (const std::exception& error) {
      status = absl::InternalError(error.what());
    }
    PyGILState_Release(state);
  });
  return status;
}

py::object CallPython(absl::FunctionRef<PyObject*()> call) {
  PyObject* result = nullptr;
  SurvivingShutdown([&] { result = call(); });
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

std::shared_ptr<PyObject> Share(py::object object) {
  return {object.release().ptr(), [](PyObject* shared) { WithGil([&] { Py_DECREF(shared); }).IgnoreError(); }};
}

}  // namespace xla::python
