#include "xla/runtime/wait.h"

#include <algorithm>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace xla {
namespace {

// Quick enough for a person who presses Ctrl-C, and rare enough to cost nothing.
constexpr std::chrono::milliseconds kCancellationPeriod{50};
// In all, about what it costs to go to sleep and be woken. A round is too short for SpinUntil to yield, which on a busy
// machine gives away a whole time slice.
constexpr std::chrono::microseconds kSpinRound{15};
constexpr int kSpinRounds = 4;
// Brings the cost of vain spins below a microsecond a wait.
constexpr int kMaxWaitsWithoutSpinning = 127;
// Beyond this a deadline would overflow the clock.
constexpr std::chrono::years kForever{100};

constinit thread_local std::atomic<bool> is_waiting{false};

// Spinning is wasted when the wait is long, or when the thread waited for needs this very processor. So a thread that
// spins in vain goes straight to sleep for its next few waits.
bool SpinIfItHasPaid(absl::FunctionRef<bool()> done) {
  thread_local int penalty = 0;
  thread_local int waits_to_skip = 0;
  if (waits_to_skip > 0) {
    --waits_to_skip;
    return false;
  }
  for (int round = 0; round < kSpinRounds; ++round) {
    if (SpinUntil(done, kSpinRound)) {
      penalty = 0;
      return true;
    }
  }
  waits_to_skip = penalty;
  penalty = std::min(2 * penalty + 1, kMaxWaitsWithoutSpinning);
  return false;
}

}  // namespace

void Interrupter::Interrupt() {
  interrupts_in_progress_.fetch_add(1);
  interrupted_.store(true);
  if (std::atomic<bool>* target = target_.load()) target->store(true);
  interrupts_in_progress_.fetch_sub(1);
}

std::atomic<bool>* Interrupter::Retarget(std::atomic<bool>* target) {
  std::atomic<bool>* before = target_.exchange(target);
  if (target && interrupted()) target->store(true);
  while (interrupts_in_progress_.load() > 0) std::this_thread::yield();  // It may still hold the old target.
  return before;
}

Interrupter::Link::Link(Interrupter* interrupter, std::atomic<bool>& cancelled) : interrupter_(interrupter) {
  if (interrupter_) outer_ = interrupter_->Retarget(&cancelled);
}

Interrupter::Link::~Link() {
  if (interrupter_) interrupter_->Retarget(outer_);
}

WaitOptions WaitOptions::Within(std::chrono::duration<double> timeout) {
  WaitOptions options;
  if (timeout < kForever) {
    options.deadline = Clock::now() + std::chrono::ceil<Clock::duration>(std::max(timeout, {}));
  }
  return options;
}

WaitOptions WaitOptions::Unless(const std::atomic<bool>& cancelled) {
  return {.is_cancelled = [&cancelled] { return cancelled.load(std::memory_order_relaxed); }};
}

absl::Status WaitUntil(absl::FunctionRef<bool()> done, Notifier& notifier, const WaitOptions& options,
                       const char* what) {
  if (done() || SpinIfItHasPaid(done)) return absl::OkStatus();
  is_waiting.store(true, std::memory_order_relaxed);
  const absl::Cleanup wake = [] { is_waiting.store(false, std::memory_order_relaxed); };
  while (!done()) {
    const Clock::time_point now = Clock::now();
    if (now >= options.deadline) return absl::DeadlineExceededError(absl::StrCat("timed out waiting for ", what));
    const bool polls = options.is_cancelled || options.interrupter;  // Neither can wake a sleeper.
    notifier.Sleep(done, polls ? std::min(options.deadline, now + kCancellationPeriod) : options.deadline);
    if (done()) break;
    if ((options.is_cancelled && options.is_cancelled()) ||
        (options.interrupter && options.interrupter->interrupted())) {
      return absl::CancelledError(absl::StrCat("cancelled while waiting for ", what));
    }
  }
  return absl::OkStatus();
}

const std::atomic<bool>& ThisThreadIsWaiting() { return is_waiting; }

}  // namespace xla
