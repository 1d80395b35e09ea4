// The steps of a plan for the instructions that generated code does not compute.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "xla/backends/cpu/runtime/plan.h"
#include "xla/ir/module.h"

namespace xla::cpu {

// Appends to `plan` the lists that the action refers to. Fails for an instruction that the passes should have removed.
absl::StatusOr<Step::Action> ActionFor(const HloInstruction& instruction, Plan& plan);

// A kernel call (IsKernelCall) holds its matrix problem in its backend_config. A sparse product has none.
std::string ToConfig(const kernels::MatrixProblem& problem);
std::optional<kernels::MatrixProblem> MatrixProblemOf(const HloInstruction& call);

// An estimate; infinite if the step may block.
double CyclesOfStep(const HloInstruction& instruction);

}  // namespace xla::cpu
