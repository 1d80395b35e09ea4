// Orders the work of a computation so that independent steps run at once, in one job of the thread pool.
#pragma once

#include <vector>

#include "xla/backends/cpu/schedule/program_schedule.h"

namespace xla::cpu {

// An instruction, the copies before it, or both.
struct Work {
  const HloInstruction* instruction;
  bool has_copies = true, has_instruction = true;
  step::Concurrent::Member member = {};  // If it shares a wave. The step is not known yet.
};

// One piece of work, or several that do not depend on each other.
using Wave = std::vector<Work>;

// The computation's work in its own order, a piece at a time.
std::vector<Wave> InProgramOrder(const HloComputation& computation);

// Buffers whose work is reordered are made to live longer, so that they share no memory. At any time, that takes at
// most about as much more as one core's cache holds.
std::vector<Wave> FormWaves(const HloComputation& computation, ProgramSchedule& schedule);

}  // namespace xla::cpu
