// Work that nobody waits for, and that may as well not be done.
#pragma once

#include <functional>

namespace xla {

// Jobs run in order on one thread, which ends when there are none. The process's exit waits for the job in hand and
// drops the others. The child of a fork loses the job in hand. Exceptions are ignored.
void RunInBackground(std::function<void()> job);

}  // namespace xla
