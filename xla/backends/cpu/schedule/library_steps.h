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

// A product is shared among threads if it takes as long as this many forks.
inline constexpr double kMinForksForThreadedProduct = 2;

// Whether it is a precompiled kernel, which touches nothing but its buffers.
bool OnlyComputes(const Step::Action& action);
// Whether that kernel takes a kernels::Part.
bool CanRunInParts(const Step::Action& action, const Plan& plan);

}  // namespace xla::cpu
