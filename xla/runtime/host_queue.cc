// Most callers wait for their work as soon as they have queued it. Handing it to the queue's thread would cost two
// wake-ups and a cold cache, so that thread holds back a little, and while callers do their own work it checks by the
// clock so that they need not wake it.
#include "xla/runtime/host_queue.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/debugging/leak_check.h"
#include "absl/strings/str_cat.h"
#include "xla/base/stack.h"
#include "xla/runtime/failure_log.h"
#include "xla/runtime/threads.h"
#include "xla/runtime/weak_registry.h"

namespace xla {
namespace {

// How long a lone task is left for its caller: ample for Python to get from a call to the wait after it.
constexpr std::chrono::microseconds kGrace{100};
// The longest that a task can go unnoticed. Each check takes a processor from a kernel for about 10 microseconds.
constexpr std::chrono::milliseconds kNap{2};

// How long a waiter that cannot stop its tasks goes on taking short ones.
constexpr std::chrono::milliseconds kMaxUninterruptedWork{20};

thread_local bool thread_is_daemon = false;

}  // namespace

class HostQueue::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(int priority) : priority_(std::clamp(priority, kGreatestPriority, kLeastPriority)) {}

  // Calls `visit` with each queue's lock held. A queue from before a fork is left asleep, since its tasks are the
  // parent's.
  static void VisitAll(absl::FunctionRef<void(const State&)> visit) {
    for (const std::shared_ptr<State>& state : WeakRegistry<State>::All()) {
      const std::lock_guard lock(state->mutex_);
      if (state->generation_ == ForkGeneration()) visit(*state);
    }
  }

  void AppendPending(std::vector<PendingTask>& tasks) const {
    const bool is_stalled = running() && runner_is_waiting_->load(std::memory_order_relaxed);
    for (const std::shared_ptr<Entry>& entry : entries_) {
      tasks.push_back(
          {Event(entry), entry->owner, entry->queued, entry->is_from_daemon, entry->task.has_effects, is_stalled});
    }
  }

  int priority() const { return priority_; }
  FailureLog& failures() const { return *failures_; }

  Event Enqueue(Task task) {
    auto entry = std::make_shared<Entry>(shared_from_this(), std::move(task));
    {
      auto lock = Lock();
      if (absl::Status started = StartThreadOnce(); !started.ok()) {
        failures_->Finish(*entry, entry->task, std::move(started), /*was_cancelled=*/false);
        lock.unlock();
        entry->task.run = nullptr;
        return Event(std::move(entry));
      }
      entries_.push_back(entry);
      has_new_work_ = true;
      if (napping_ && CanBeLeftToWaiter()) return Event(std::move(entry));
    }
    Wake();
    return Event(std::move(entry));
  }

  int64_t backlog() {
    const auto lock = Lock();
    return static_cast<int64_t>(entries_.size());
  }

  void Cancel() {
    const auto lock = Lock();
    for (const std::shared_ptr<Entry>& entry : entries_) entry->cancelled = true;
  }

  void Close() {
    closed_ = true;
    Wake();
  }

 private:
  struct Entry final : Completion {
    Entry(std::shared_ptr<State> queue, Task task) : queue(std::move(queue)), task(std::move(task)) {}

    void RunHere(const WaitOptions& options) override { queue->RunHere(*this, options); }
    absl::Status Hasten() override { return queue->Hasten(*this); }
    void Cancel() override { cancelled = true; }
    void CancelOwnWork() override { queue->CancelOwnWork(*this); }

    const std::shared_ptr<State> queue;
    Task task;
    const std::thread::id owner = std::this_thread::get_id();
    const Clock::time_point queued = Clock::now();
    const bool is_from_daemon = thread_is_daemon;
    std::atomic<bool> cancelled{false};
    bool awaited = false;  // By a thread that will not run it.
  };

  std::unique_lock<ForkSafeMutex> Lock() {
    std::unique_lock lock(mutex_);
    if (generation_ != ForkGeneration()) [[unlikely]] {
      RecoverFromFork();
    }
    return lock;
  }

  void RecoverFromFork() {
    generation_ = ForkGeneration();
    has_thread_ = napping_ = false;
    if (running()) {
      // Its thread stopped at an unknown point, so the task cannot even be destroyed.
      absl::IgnoreLeak(new std::shared_ptr<Entry>(entries_.front()));
      FinishFront(absl::AbortedError("the process forked while this work was running; wait for it before forking"));
    }
    if (!entries_.empty()) StartThreadOnce().IgnoreError();  // Hasten tries again.
  }

  absl::Status StartThreadOnce() {
    if (has_thread_) return absl::OkStatus();
    const absl::StatusOr<pthread_t> thread =
        StartThread("ferrule-stream", [self = shared_from_this()] { self->Serve(); });
    has_thread_ = thread.ok();
    if (has_thread_) pthread_detach(*thread);
    return thread.status();
  }

  bool running() const { return runner_ != std::thread::id(); }

  bool CanBeLeftToWaiter() const {
    return entries_.size() == 1 && entries_.front()->task.waiter_may_run && !entries_.front()->awaited;
  }

  std::shared_ptr<Entry> Claim(bool by_waiter) {
    runner_ = std::this_thread::get_id();
    runner_is_waiting_ = &ThisThreadIsWaiting();
    waiter_ran_last_ = by_waiter;
    return entries_.front();
  }

  void FinishFront(absl::Status status) {
    Entry& front = *entries_.front();
    failures_->Finish(front, front.task, std::move(status), front.cancelled);
    entries_.pop_front();
    runner_ = {};
  }

  void Wake() {
    wake_ups_.fetch_add(1);
    notifier_.Notify();
  }

  // Runs the claimed task. Returns whether more are queued.
  bool Execute(Entry& entry, Interrupter* interrupter) {
    absl::Status status;
    {
      const ScopedJobPriority priority(priority_);
      const Interrupter::Link link(interrupter, entry.cancelled);
      try {
        WithLargeStack([&] { status = entry.task.run(entry.cancelled); });
      } catch (const std::bad_alloc&) {
        status = absl::ResourceExhaustedError("out of memory");
      } catch (const std::exception& exception) {  // From a user's callback. The queue must go on.
        status = absl::InternalError(absl::StrCat("queued work threw an exception: ", exception.what()));
      }
      entry.task.run = nullptr;
    }
    auto lock = Lock();
    if (!entry.done()) FinishFront(std::move(status));  // It is done if it forked and this is the child.
    const bool more = !entries_.empty();
    lock.unlock();
    entry.Announce();
    return more;
  }

  void Serve() {
    while (true) {
      const uint32_t seen = wake_ups_.load();
      const Clock::time_point now = Clock::now();
      Clock::time_point next_check = Clock::time_point::max();
      std::shared_ptr<Entry> entry;
      {
        const auto lock = Lock();
        if (entries_.empty() && closed_) return;
        if (entries_.empty() || running()) {
          if (waiter_ran_last_ && has_new_work_) next_check = now + kNap;
        } else if (CanBeLeftToWaiter() && now < entries_.front()->queued + kGrace) {
          next_check = entries_.front()->queued + kGrace;
        } else {
          entry = Claim(/*by_waiter=*/false);
        }
        napping_ = next_check != Clock::time_point::max();
        has_new_work_ = napping_ && !entries_.empty() && !running();
      }
      if (entry) {
        Execute(*entry, nullptr);
      } else {
        notifier_.Sleep([&] { return wake_ups_.load() != seen; }, next_check);
      }
    }
  }

  // Only the caller's own tasks, so that an interrupt harms nobody else's.
  void RunHere(const Entry& goal, const WaitOptions& options) {
    const bool only_short = !options.allows_work() || options.spares_queued_work;
    const Clock::time_point end = only_short ? Clock::now() + kMaxUninterruptedWork : Clock::time_point::max();
    bool more = false;
    while (!goal.done() && (!only_short || Clock::now() < end)) {
      auto lock = Lock();
      if (goal.done() || running()) break;
      const Entry& front = *entries_.front();
      if (!front.task.waiter_may_run || front.owner != std::this_thread::get_id()) break;
      if (only_short && !front.task.is_short) break;
      const std::shared_ptr<Entry> entry = Claim(/*by_waiter=*/true);
      lock.unlock();
      more = Execute(*entry, only_short ? nullptr : options.interrupter);
    }
    if (more || closed_) Wake();
  }

  absl::Status Hasten(Entry& entry) {
    {
      const auto lock = Lock();
      if (entry.done()) return absl::OkStatus();
      if (runner_ == std::this_thread::get_id()) {
        return absl::FailedPreconditionError("a callback cannot wait for later work on its own stream");
      }
      if (absl::Status started = StartThreadOnce(); !started.ok()) return started;
      if (std::exchange(entry.awaited, true) || running()) return absl::OkStatus();
    }
    Wake();
    return absl::OkStatus();
  }

  void CancelOwnWork(const Entry& last) {
    const auto lock = Lock();
    if (last.done()) return;
    for (const std::shared_ptr<Entry>& entry : entries_) {
      if (entry->owner == std::this_thread::get_id()) entry->cancelled = true;
      if (entry.get() == &last) break;
    }
  }

  const int priority_;
  std::atomic<bool> closed_{false};
  std::atomic<uint32_t> wake_ups_{0};
  Notifier notifier_;

  ForkSafeMutex mutex_;                                              // Guards the rest.
  std::deque<std::shared_ptr<Entry>> entries_;                       // A task stays at the front while it runs.
  const std::shared_ptr<FailureLog> failures_ = FailureLog::Make();  // Its lock must be made after ours.
  std::thread::id runner_;
  const std::atomic<bool>* runner_is_waiting_ = nullptr;
  uint32_t generation_ = ForkGeneration();
  bool has_thread_ = false;
  bool napping_ = false;       // The thread will look again soon without being woken.
  bool has_new_work_ = false;  // Since it last looked.
  bool waiter_ran_last_ = false;
};

HostQueue::HostQueue(int priority) {
  // Handles have a count of their own, apart from the thread's and the events' references.
  auto state = WeakRegistry<State>::Add(std::make_shared<State>(priority));
  state_ = std::shared_ptr<State>(state.get(), [state](State*) { state->Close(); });
}

std::vector<PendingTask> HostQueue::AllPending() {
  std::vector<PendingTask> tasks;
  State::VisitAll([&](const State& state) { state.AppendPending(tasks); });
  return tasks;
}

std::vector<absl::Status> HostQueue::AllFailures() {
  std::vector<absl::Status> summaries;
  State::VisitAll([&](const State& state) {
    if (absl::Status summary = state.failures().Summary(); !summary.ok()) summaries.push_back(std::move(summary));
  });
  return summaries;
}

void HostQueue::SetThreadIsDaemon(bool is_daemon) { thread_is_daemon = is_daemon; }

int HostQueue::priority() const { return state_->priority(); }
Event HostQueue::Enqueue(Task task) { return state_->Enqueue(std::move(task)); }
int64_t HostQueue::backlog() { return state_->backlog(); }
void HostQueue::Cancel() { state_->Cancel(); }
bool HostQueue::MayHaveFailures() { return !state_->failures().empty(); }
FailureLog& HostQueue::failures() { return state_->failures(); }

}  // namespace xla
