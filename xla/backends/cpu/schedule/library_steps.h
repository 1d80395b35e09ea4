// The steps of a plan for the instructions that generated code does not compute.
#pragma once

#include "absl/status/statusor.h"
#include "xla/backends/cpu/runtime/plan.h"
#include "xla/ir/module.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

// Whether it is neither a fusion, nor control flow, nor just a name for a buffer.
bool IsStep(const HloInstruction& instruction);

// Appends to `plan` the lists that the action refers to. Fails for an instruction that the passes should have removed.
absl::StatusOr<Step::Action> ActionFor(const HloInstruction& instruction, Plan& plan);

// An estimate; infinite if the step may block.
double CyclesOfStep(const HloInstruction& instruction, const Machine& machine);

}  // namespace xla::cpu
