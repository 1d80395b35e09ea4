#include "xla/base/interruption.h"

#include <utility>

#include "absl/cleanup/cleanup.h"

namespace xla {
namespace {

// A question may have to wait 5 ms for Python's lock.
constexpr std::chrono::milliseconds kQuestionPeriod{100};
constexpr unsigned kCallsPerClockReading = 16;

// Not a std::exception, so that no handler on the way takes it for an error.
struct Unwinding {};

struct ThreadState {
  Interruption* current = nullptr;
  unsigned calls = 0;
};
thread_local ThreadState state;

auto MakeCurrent(Interruption* interruption) {
  return absl::MakeCleanup([outer = std::exchange(state.current, interruption)] { state.current = outer; });
}

}  // namespace

Interruption::Interruption(std::function<bool()> is_requested)
    : is_requested_(std::move(is_requested)), next_question_(std::chrono::steady_clock::now() + kQuestionPeriod) {}

absl::Status Interruption::During(absl::FunctionRef<absl::Status()> work) {
  const auto restore = MakeCurrent(this);
  absl::Status status;
  try {
    status = work();
  } catch (const Unwinding&) {
    requested_ = true;
  }
  return requested_ ? absl::CancelledError("the compilation was interrupted") : status;
}

Interruption* Interruption::Current() { return state.current; }

bool Interruption::Requested() {
  if (requested_ || std::this_thread::get_id() != owner_) return requested_;
  if (std::chrono::steady_clock::now() < next_question_) return false;
  const auto restore = MakeCurrent(nullptr);  // The answer may come from a signal handler that builds programs too.
  requested_ = is_requested_();
  next_question_ = std::chrono::steady_clock::now() + kQuestionPeriod;
  return requested_;
}

void StopIfInterrupted() {
  ThreadState& ours = state;
  if (ours.current && ++ours.calls % kCallsPerClockReading == 0 && ours.current->Requested()) throw Unwinding();
}

}  // namespace xla
