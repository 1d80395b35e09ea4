// Ctrl-C under a front end. The C API cannot cancel anything: JAX only stops waiting, which would leave an endless loop
// in the way of all later work.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "xla/client/loaded_program.h"

namespace xla::pjrt {

// What the front end's language knows about signals. Both are called on any thread.
struct InterruptHooks {
  // Runs `work` under an Interruption, if this thread can be interrupted.
  absl::Status (*compile)(absl::FunctionRef<absl::Status()> work);
  // Whether Ctrl-C is meant to stop this thread's runs. If so, it sees to it that NoteCtrlC is called.
  bool (*listen)();
};

// Before the first use of the API. Without hooks nothing is interrupted.
void SetInterruptHooks(InterruptHooks hooks);

// Safe in a signal handler.
void NoteCtrlC();

absl::Status CompileInterruptibly(absl::FunctionRef<absl::Status()> work);

// Calls `start`, which queues `program` or, if that needs its caller's thread, runs it with the given options.
// After Ctrl-C, runs with loops, feeds or collectives go on only while each ends within half a second. So an
// interrupted training loop keeps its parameters, and an endless loop is cancelled.
absl::StatusOr<Event> StartInterruptibly(const LoadedProgram& program,
                                         absl::FunctionRef<absl::StatusOr<Event>(const WaitOptions&)> start);

}  // namespace xla::pjrt
