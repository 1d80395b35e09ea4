#pragma once

#include "xla/machine/machine.h"
#include "xla/backends/cpu/schedule/schedule.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

VectorUnit VectorUnitOf(const Target& target);

// From any verified module to one that LowerProgram takes.
PassList CpuPasses(const Target& target, bool flush_subnormals);

}  // namespace xla::cpu
