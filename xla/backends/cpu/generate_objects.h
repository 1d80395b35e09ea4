// The last stage of the CPU compiler: from a program's loop IR to object files.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/backends/cpu/runtime/saved_code.h"
#include "xla/machine/machine.h"
#include "xla/passes/driver.h"

namespace xla::cpu {

// Compiles the functions in parallel, under their names in the plan.
absl::StatusOr<std::vector<ObjectFile>> GenerateObjects(const LoweredProgram& program, const Target& target,
                                                        Interruption* interruption, CompileLog& log);

}  // namespace xla::cpu
