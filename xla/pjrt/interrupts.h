// Ctrl-C under a front end. The C API knows nothing of it, so the front end's language supplies hooks.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "xla/runtime/event.h"

namespace xla::pjrt {

// What the first Ctrl-C does to a call that blocks. A call that has taken donated arrays must return its results, which
// are their only successors. So the last two raise the interrupt after the call. A second Ctrl-C always interrupts.
enum class OnCtrlC : uint8_t {
  kInterrupt,
  kFinishCall,  // The call is running a program, which goes on to its end.
  kEndWait,     // The call is only waiting for earlier runs, and stops that.
};

using Waiting = absl::FunctionRef<absl::Status(const WaitOptions& options)>;

// All are called on any thread.
struct InterruptHooks {
  // Runs `work` under an Interruption, if this thread can be interrupted.
  absl::Status (*compile)(absl::FunctionRef<absl::Status()> work);
  // Runs `start`, which starts a run or waits for one, with options that end its waits as `response` says.
  absl::Status (*run)(OnCtrlC response, Waiting start);
  // Whether the front end's own code is this thread's caller, rather than a user's that reads an array's memory.
  bool (*is_front_end_calling)();
};

// Before the first use of the API. Without hooks nothing is interrupted.
void SetInterruptHooks(InterruptHooks hooks);

absl::Status CompileInterruptibly(absl::FunctionRef<absl::Status()> work);
absl::Status RunInterruptibly(OnCtrlC response, Waiting start);

// For the export of a buffer's memory. Ctrl-C ends the wait in whichever way makes Python raise KeyboardInterrupt.
// JAX's own code would raise an error instead, but after a success waits again, interruptibly. The buffer protocol
// waits again regardless, but NumPy drops its error and calls that code.
absl::Status AwaitOrLeaveToFrontEnd(const Event& ready);

}  // namespace xla::pjrt
