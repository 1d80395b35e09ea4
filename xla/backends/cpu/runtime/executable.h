// Runs a plan and its object code.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cpu/runtime/functions.h"
#include "xla/backends/cpu/runtime/saved_code.h"
#include "xla/executable/custom_call.h"
#include "xla/executable/executable.h"

namespace xla::cpu {

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(ExecutableInfo info, CompiledProgram program,
                                                           InterpretedCode interpreted,
                                                           std::vector<HostCallTarget> sites);

}  // namespace xla::cpu
