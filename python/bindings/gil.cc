#include "python/bindings/gil.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <tuple>

#include "python/bindings/errors.h"
#include "xla/base/interruption.h"
#include "xla/base/status.h"
#include "xla/pjrt/interrupts.h"
#include "xla/runtime/host_queue.h"
#include "xla/runtime/platform_manager.h"

namespace xla::python {
namespace {

// How long the end of the process waits for cancelled work to stop.
constexpr std::chrono::milliseconds kPatienceAtExit{500};

std::atomic<pthread_t> main_thread;  // The one that runs signal handlers.
std::atomic<int> busy_threads{0};    // Those that are compiling or running without the GIL.
py::handle get_signal_handler;
py::handle default_interrupt_handler;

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
  busy_threads += is_busy;
  PyThreadState* state = PyEval_SaveThread();
  absl::Status status;
  try {
    status = body();
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  busy_threads -= is_busy;
  SurvivingShutdown([&] { PyEval_RestoreThread(state); });
  return status;
}

bool IsMainThread() { return pthread_equal(pthread_self(), main_thread); }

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

// Python's handlers cannot run while the main thread is in compiled code, so for that time SIGINT cancels the code.
class InterruptOnSigint {
 public:
  InterruptOnSigint() {
    if (depth_++ > 0) return;  // Inside a callback.
    interrupter_.Reset();
    const py::object handler = get_signal_handler(SIGINT);
    users_handler_ = PyCallable_Check(handler.ptr()) && !handler.is(default_interrupt_handler);
    if (!handler.is(default_interrupt_handler)) return;
    struct sigaction action{};
    action.sa_sigaction = Handle;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    installed_ = sigaction(SIGINT, &action, &pythons_action_) == 0;
  }

  ~InterruptOnSigint() {
    --depth_;
    if (installed_) sigaction(SIGINT, &pythons_action_, nullptr);
  }

  // Null if the user's own handler decides what the signal means. The main thread must then stay free to run it.
  static Interrupter* interrupter() { return users_handler_ ? nullptr : &interrupter_; }

 private:
  static void Handle(int signal, siginfo_t*, void*) {
    PyErr_SetInterruptEx(signal);  // What Python's own handler does.
    interrupter_.Interrupt();
  }

  static inline Interrupter interrupter_;
  static inline int depth_ = 0;
  static inline bool users_handler_ = false;
  struct sigaction pythons_action_{};
  bool installed_ = false;
};

void Wait(Timeout timeout, Waiting body, bool for_work) {
  if (timeout && std::isnan(*timeout)) Raise(InvalidArgument("a timeout must be a number of seconds or None, not nan"));
  WaitOptions options = timeout ? WaitOptions::Within(std::chrono::duration<double>(*timeout)) : WaitOptions();
  if (!IsMainThread()) return Check(RunWithoutGil([&] { return body(options); }, for_work));

  std::optional<InterruptOnSigint> sigint;
  if (for_work && !timeout) options.interrupter = sigint.emplace().interrupter();
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  SignalHandlers handlers;
  options.cancels_own_work = true;
  options.is_cancelled = [&handlers] { return handlers.HaveRaised(); };
  const absl::Status status = RunWithoutGil([&] { return body(options); }, for_work);
  handlers.Rethrow();
  if (!status.ok() && PyErr_CheckSignals() != 0) throw py::error_already_set();
  Check(status);
}

absl::Status CompileForPlugin(absl::FunctionRef<absl::Status()> work) {
  SignalHandlers handlers;
  absl::Status status = handlers.Interrupting(work);
  handlers.RethrowLater();
  return status;
}

// The plugin is not running when the signal comes, so this handler stays, until signal.signal replaces it.
bool ListenForPlugin() {
  constexpr auto kHandler = +[](int signal) {
    PyErr_SetInterruptEx(signal);
    pjrt::NoteCtrlC();
  };
  struct sigaction action{};
  if (!IsMainThread() || sigaction(SIGINT, nullptr, &action) != 0) return false;
  if (action.sa_handler == kHandler) return true;
  bool is_default = false;
  WithGil([&] { is_default = get_signal_handler(SIGINT).is(default_interrupt_handler); }).IgnoreError();
  action = {};
  action.sa_handler = kHandler;
  action.sa_flags = SA_ONSTACK;
  return is_default && sigaction(SIGINT, &action, nullptr) == 0;
}

// Runs after the interpreter has gone, so no new work can come.
void StopWork() {
  for (const Platform* platform : se::MultiPlatformManager::StartedPlatforms()) {
    for (int i = 0; i < platform->VisibleDeviceCount(); ++i) platform->device(i).Cancel();
  }
  for (const auto deadline = Clock::now() + kPatienceAtExit; Clock::now() < deadline;) {
    if (busy_threads == 0 && HostQueue::TotalBacklog() == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // The destructors of libraries would free what that work is using, so the process ends before they run.
  on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

}  // namespace

void WatchProcess() {
  main_thread = py::module_::import("threading").attr("main_thread")().attr("ident").cast<pthread_t>();
  pthread_atfork(nullptr, nullptr, [] {
    main_thread = pthread_self();
    busy_threads = 0;
  });
  // The `signal` module wraps these in enum conversions that cost microseconds.
  const py::module_ signals = py::module_::import("_signal");
  get_signal_handler = py::object(signals.attr("getsignal")).release();
  default_interrupt_handler = py::object(signals.attr("default_int_handler")).release();
  Py_AtExit(StopWork);
}

void InterruptPlugin() { pjrt::SetInterruptHooks({.compile = CompileForPlugin, .listen = ListenForPlugin}); }

void WithoutGil(absl::FunctionRef<absl::Status()> body) {
  SignalHandlers handlers;
  const absl::Status status = RunWithoutGil([&] { return handlers.Interrupting(body); }, /*is_busy=*/true);
  handlers.Rethrow();
  Check(status);
}

void WaitForFeed(Timeout timeout, Waiting body) { Wait(timeout, body, /*for_work=*/false); }

void WaitForWork(Timeout timeout, Waiting body) { Wait(timeout, body, /*for_work=*/true); }

absl::Status WithGil(absl::FunctionRef<void()> body, bool keep_exception) {
  if (IsShuttingDown()) return absl::CancelledError("Python is shutting down");
  absl::Status status;
  SurvivingShutdown([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    try {
      body();
    } catch (const py::error_already_set& error) {
      status = ToStatus(error, keep_exception);
      if (!keep_exception && IsMainThread() && error.matches(PyExc_KeyboardInterrupt)) RaiseLater(error);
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
