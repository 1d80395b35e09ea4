// The last stage of the CPU compiler: from a program's loop IR to code that runs.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cpu/runtime/functions.h"
#include "xla/backends/cpu/runtime/saved_code.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/machine/machine.h"
#include "xla/passes/driver.h"
#include "xla/runtime/thread_pool.h"

namespace xla::cpu {

// Compiles some of the functions in parallel, under their names in the plan.
absl::StatusOr<std::vector<ObjectFile>> GenerateObjects(const LoweredProgram& program, IntSpan functions,
                                                        const Machine& target, ThreadPool& pool,
                                                        Interruption* interruption, CompileLog& log);

// Takes from `functions` those that are better interpreted at first. Their loop IR, and their names, go with them.
InterpretedCode ChooseInterpreted(LoweredProgram& program, Ints& functions, const Machine& target, Tier tier);

}  // namespace xla::cpu
