#pragma once

#include "xla/machine/machine.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// From any verified module to one that LowerProgram takes.
PassList CpuPasses(const Machine& target, bool flush_subnormals);

// Comes before those, and replaces the custom calls that need no handler.
PassList AnswerCustomCalls(const Machine& target);

}  // namespace xla::cpu
