// SIGINT, for the times when Python's own handler is not enough. Only the main thread may call.
#pragma once

#include <csignal>

#include "xla/pjrt/interrupts.h"
#include "xla/runtime/event.h"

namespace xla::python {

using pjrt::OnCtrlC;

// Called once, on import.
void PrepareForCtrlC();

// Has our handler in place while it lives, and needs the GIL. Ours does all that Python's own C handler does, so only
// another library's is put back.
class ScopedSigintHandler {
 public:
  ScopedSigintHandler();
  ~ScopedSigintHandler();

  ScopedSigintHandler(const ScopedSigintHandler&) = delete;
  ScopedSigintHandler& operator=(const ScopedSigintHandler&) = delete;

 private:
  struct sigaction before_{};
  bool restores_ = false;
};

// For JAX, which waits where ferrule cannot see it. Our handler stays in place, and a Ctrl-C cancels what the main
// thread had queued before the previous one. So a training step survives the first, and an endless loop ends at the
// second.
void CancelOnSecondCtrlC();

// Whether the innermost frame of Python's stack is JAX's. It takes the GIL.
bool IsJaxCalling();

// A call that blocks while our handler is in place. These may nest.
class InterruptibleCall {
 public:
  explicit InterruptibleCall(OnCtrlC response);
  // A Ctrl-C that was held back goes to Python once the caller has stored the call's results.
  ~InterruptibleCall();

  InterruptibleCall(const InterruptibleCall&) = delete;
  InterruptibleCall& operator=(const InterruptibleCall&) = delete;

  // Fires when Ctrl-C reaches Python. Null if the user's own handler decides what the signal means.
  Interrupter* interrupter() const;
  bool is_holding_ctrl_c() const;
  bool should_end_wait() const { return response_ == OnCtrlC::kEndWait && is_holding_ctrl_c(); }

 private:
  const OnCtrlC response_;
  bool has_closed_gate_ = false;
};

// The queued runs that hold donated arrays. Each outlasts one interrupted wait, as does the work around it, on which it
// may depend.
namespace donating_runs {

void Add(Event run);
// Whether one is unfinished that no interrupt has met.
bool AnyUninterrupted();
// Whether that is so of all the unfinished ones, so that an interrupt must cancel nothing.
bool MustBeSpared();
void NoteInterrupt();

}  // namespace donating_runs
}  // namespace xla::python
