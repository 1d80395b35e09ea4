// What becomes of queued work when the process ends.
#pragma once

#include "absl/functional/function_ref.h"

namespace xla {

// Waits for every task that has effects, and so for the work before it. Work that may never end is abandoned meanwhile:
// a daemon thread's, and a program's wait for a feed once nothing else moves. `gives_up` is asked now and then.
void FinishTasksWithEffects(absl::FunctionRef<bool()> gives_up);

// Whether a program that is blocked on a feed should fail now.
bool FeedsAreAbandoned();

// Cancels all tasks, and returns whether there were none.
bool CancelAllTasks();

}  // namespace xla
