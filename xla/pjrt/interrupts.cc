#include "xla/pjrt/interrupts.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "xla/base/status.h"
#include "xla/runtime/threads.h"

namespace xla::pjrt {
namespace {

constexpr std::chrono::milliseconds kPatience{500};

std::optional<InterruptHooks> hooks;
constinit std::atomic<uint32_t> presses{0};
constinit Interrupter callers_thread;

// A thread that sleeps until Ctrl-C.
class Watcher {
 public:
  static Watcher& Get() {
    static auto* const watcher = new Watcher;
    return *watcher;
  }

  void Add(Event run) {
    const std::lock_guard lock(mutex_);
    while (!runs_.empty() && HasEnded(runs_.front())) runs_.pop_front();
    runs_.push_back(std::move(run));
    if (generation_ == ForkGeneration()) return;
    const absl::StatusOr<pthread_t> thread =
        StartThread("ferrule-ctrl-c", [this, seen = presses.load()] { Watch(seen); });
    if (!thread.ok()) return;
    pthread_detach(*thread);
    generation_ = ForkGeneration();
  }

 private:
  // Unlike Event::Query, it takes no lock.
  static bool HasEnded(const Event& run) { return !run.completion() || run.completion()->done(); }

  [[noreturn]] void Watch(uint32_t seen) {
    while (true) {
      SleepWhile(presses, seen);
      if (const uint32_t now = presses.load(); std::exchange(seen, now) == now) continue;
      std::deque<Event> runs;
      {
        const std::lock_guard lock(mutex_);
        runs.swap(runs_);
      }
      bool is_stuck = false;
      for (const Event& run : runs) {
        is_stuck = is_stuck || absl::IsDeadlineExceeded(run.Wait(WaitOptions::Within(kPatience)));
        if (is_stuck) run.Cancel();
      }
    }
  }

  ForkSafeMutex mutex_;  // Guards the rest.
  std::deque<Event> runs_;
  std::optional<uint32_t> generation_;  // In which the thread was started.
};

}  // namespace

void SetInterruptHooks(InterruptHooks given) { hooks = given; }

void NoteCtrlC() {
  callers_thread.Interrupt();
  presses.fetch_add(1);
  WakeSleepers(presses);
}

absl::Status CompileInterruptibly(absl::FunctionRef<absl::Status()> work) {
  return hooks ? hooks->compile(work) : work();
}

absl::StatusOr<Event> StartInterruptibly(const LoadedProgram& program,
                                         absl::FunctionRef<absl::StatusOr<Event>(const WaitOptions&)> start) {
  const bool may_not_end =
      (program.has_loops() || program.has_feeds() || program.has_collectives()) && !program.info().is_brief;
  if (!may_not_end || !hooks || !hooks->listen()) return start({});
  if (program.needs_callers_thread()) {
    callers_thread.Reset();
    return start({.interrupter = &callers_thread});
  }
  ASSIGN_OR_RETURN(Event run, start({}));
  Watcher::Get().Add(run);
  return run;
}

}  // namespace xla::pjrt
