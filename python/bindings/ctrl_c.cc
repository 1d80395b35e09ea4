#include "python/bindings/ctrl_c.h"

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "python/bindings/gil.h"
#include "xla/runtime/host_queue.h"

namespace xla::python {
namespace {

// How soon our handler is back after signal.signal, which a notebook calls before each cell, has replaced it.
constexpr std::chrono::milliseconds kReinstallPeriod{20};

py::handle get_signal_handler;
py::handle default_interrupt_handler;
sighandler_t pythons_c_handler = nullptr;  // If it was in place on import.

// A closed gate holds back one Ctrl-C.
enum class Gate : uint8_t { kOpen, kClosed, kHolding };

// What the handler shares with the threads.
constinit std::atomic<Gate> gate{Gate::kOpen};
constinit std::atomic<bool> has_default_handler{false};
constinit Interrupter main_thread_interrupter;
constinit std::atomic<Clock::time_point> latest_press{};
constinit std::atomic<Clock::time_point> previous_press{};
constinit std::atomic<uint32_t> presses{0};

// The main thread's. They are thread-local so that the child of a fork by another thread starts afresh.
thread_local int call_depth = 0;
thread_local bool gate_opens_soon = false;
thread_local uint32_t presses_seen = 0;

void Handle(int signal) {
  if (has_default_handler) previous_press = latest_press.exchange(Clock::now());
  ++presses;
  WakeSleepers(presses);
  if (Gate closed = Gate::kClosed; gate.compare_exchange_strong(closed, Gate::kHolding)) return;
  gate = Gate::kOpen;
  PyErr_SetInterruptEx(signal);  // What Python's own handler does.
  if (has_default_handler) main_thread_interrupter.Interrupt();
}

// Needs the GIL. Does nothing, and returns false, if the signal has no handler in Python.
bool Install(struct sigaction* before) {
  const py::object handler = get_signal_handler(SIGINT);
  has_default_handler = handler.is(default_interrupt_handler);
  struct sigaction action{};
  action.sa_handler = Handle;
  action.sa_flags = SA_ONSTACK;
  return PyCallable_Check(handler.ptr()) && sigaction(SIGINT, &action, before) == 0;
}

sighandler_t CurrentHandler() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  return action.sa_handler;
}

template <typename Function>
void* LibraryOf(Function* function) {
  Dl_info library{};
  return dladdr(reinterpret_cast<void*>(function), &library) ? library.dli_fbase : nullptr;
}

// On any thread.
void KeepInstalled() {
  const sighandler_t current = CurrentHandler();
  if (current == Handle || current == SIG_IGN || current == SIG_DFL) return;
  WithGil([] { Install(nullptr); }).IgnoreError();
}

// Returns whether any task is left that the next Ctrl-C would cancel.
bool CancelTasksOf(std::thread::id owner) {
  const Clock::time_point previous = previous_press;
  const Clock::time_point latest = latest_press;
  bool any_spared = false;
  for (const PendingTask& task : HostQueue::AllPending()) {
    if (task.owner != owner) continue;
    if (task.queued < previous) task.event.Cancel();
    any_spared |= task.queued >= previous && task.queued < latest;
  }
  return any_spared;
}

[[noreturn]] void Watch(std::thread::id main_thread, uint32_t seen) {
  for (bool any_spared = false;;) {
    SleepWhile(presses, seen, any_spared ? Clock::now() + kReinstallPeriod : Clock::time_point::max());
    seen = presses;
    any_spared = CancelTasksOf(main_thread);
    if (any_spared) KeepInstalled();
  }
}

// How many frames Python's stack has, and how many of the innermost are JAX's.
std::pair<intptr_t, intptr_t> CountFrames() {
  intptr_t all = 0;
  intptr_t of_jax = 0;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame && !frame.is_none(); frame = frame.attr("f_back"), ++all) {
    if (of_jax < all) continue;
    const std::string module = py::str(frame.attr("f_globals").attr("get")("__name__"));
    of_jax += module.starts_with("jax.");
  }
  return {all, of_jax};
}

// Python looks for signals between a call's return and the assignment of its result, so an interrupt there would lose
// the result. This pending call runs at such a look. Once the stack is back at the caller's depth, which is null until
// known, it leaves the signal for the next.
int ReleaseCtrlC(void* callers_depth) {
  try {
    const auto [all, of_jax] = CountFrames();
    const intptr_t goal = callers_depth ? reinterpret_cast<intptr_t>(callers_depth) : all - of_jax;
    if (goal > 0 && all > goal && Py_AddPendingCall(ReleaseCtrlC, reinterpret_cast<void*>(goal)) == 0) return 0;
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("looking for the caller of an interrupted run");
  }
  return PyErr_SetInterruptEx(SIGINT);
}

// Also a pending call, because a Ctrl-C on the way from ferrule back to the interpreter must be held too.
int OpenGate(void* /*unused*/) {
  gate_opens_soon = false;
  return gate.exchange(Gate::kOpen) == Gate::kHolding ? ReleaseCtrlC(nullptr) : 0;
}

// Likewise one on the way in, which Python has been given but has not looked at.
void TakeBackCtrlC() {
  const uint32_t now = presses;
  if (std::exchange(presses_seen, now) == now) return;
  WithGil([] {
    if (PyOS_InterruptOccurred()) gate = Gate::kHolding;
  }).IgnoreError();
}

}  // namespace

void PrepareForCtrlC() {
  // The `signal` module wraps these in enum conversions that cost microseconds.
  const py::module_ signals = py::module_::import("_signal");
  get_signal_handler = py::object(signals.attr("getsignal")).release();
  default_interrupt_handler = py::object(signals.attr("default_int_handler")).release();
  if (LibraryOf(CurrentHandler()) == LibraryOf(PyErr_CheckSignals)) pythons_c_handler = CurrentHandler();
}

ScopedSigintHandler::ScopedSigintHandler() {
  restores_ = CurrentHandler() != Handle && Install(&before_) && before_.sa_handler != pythons_c_handler;
}

ScopedSigintHandler::~ScopedSigintHandler() {
  // Python code may have set another handler meanwhile.
  if (restores_ && CurrentHandler() == Handle) sigaction(SIGINT, &before_, nullptr);
}

void CancelOnSecondCtrlC() {
  KeepInstalled();
  static std::optional<uint32_t> generation;  // In which the thread was started.
  if (generation == ForkGeneration()) return;
  const absl::StatusOr<pthread_t> thread =
      StartThread("ferrule-ctrl-c", [main = std::this_thread::get_id(), seen = presses.load()] { Watch(main, seen); });
  if (!thread.ok()) return;
  pthread_detach(*thread);
  generation = ForkGeneration();
}

bool IsJaxCalling() {
  bool is_jax = false;
  WithGil([&] { is_jax = CountFrames().second > 0; }).IgnoreError();
  return is_jax;
}

InterruptibleCall::InterruptibleCall(OnCtrlC response) : response_(response) {
  if (call_depth++ == 0) {
    main_thread_interrupter.Reset();
    if (!gate_opens_soon) gate = Gate::kOpen;  // In the child of a fork, a thread that is gone may have left it closed.
  }
  Gate open = Gate::kOpen;
  has_closed_gate_ = response != OnCtrlC::kInterrupt && gate.compare_exchange_strong(open, Gate::kClosed);
  if (has_closed_gate_) TakeBackCtrlC();
}

InterruptibleCall::~InterruptibleCall() {
  --call_depth;
  if (!has_closed_gate_) return;
  gate_opens_soon = Py_AddPendingCall(OpenGate, nullptr) == 0;
  if (!gate_opens_soon && gate.exchange(Gate::kOpen) == Gate::kHolding) PyErr_SetInterruptEx(SIGINT);
}

Interrupter* InterruptibleCall::interrupter() const { return has_default_handler ? &main_thread_interrupter : nullptr; }

bool InterruptibleCall::is_holding_ctrl_c() const { return gate == Gate::kHolding; }

namespace donating_runs {
namespace {

struct DonatingRun {
  bool has_ended() const { return event.completion()->done(); }

  Event event;
  bool was_interrupted = false;
};

// Oldest first, and so those that were interrupted come first. Both ends are unfinished.
std::deque<DonatingRun>& Runs() {
  static auto* const runs = new std::deque<DonatingRun>;
  while (!runs->empty() && runs->front().has_ended()) runs->pop_front();
  while (!runs->empty() && runs->back().has_ended()) runs->pop_back();
  return *runs;
}

}  // namespace

void Add(Event run) {
  if (run.completion()) Runs().push_back({std::move(run)});
}

bool AnyUninterrupted() {
  const std::deque<DonatingRun>& runs = Runs();
  return !runs.empty() && !runs.back().was_interrupted;
}

bool MustBeSpared() {
  const std::deque<DonatingRun>& runs = Runs();
  return !runs.empty() && !runs.front().was_interrupted;
}

void NoteInterrupt() {
  for (DonatingRun& run : Runs()) run.was_interrupted = true;
}

}  // namespace donating_runs
}  // namespace xla::python
