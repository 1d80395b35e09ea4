// The compiler for NVIDIA's GPUs: passes, kernels, PTX and the plan that launches them.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/plan.h"
#include "xla/backends/cuda/runtime/target.h"
#include "xla/codegen/ptx.h"
#include "xla/executable/executable.h"
#include "xla/passes/driver.h"

namespace xla::gpu {

// For the platform "cuda". With an architecture such as "sm_80" in CompileOptions::instruction_set it needs no driver,
// and only a run fails if no device can take the code.
absl::StatusOr<std::unique_ptr<Executable>> Compile(std::unique_ptr<HloModule> module, const CompileOptions& options);
// For "cuda_sim". The passes, the kernels and the plan are the same.
absl::StatusOr<std::unique_ptr<Executable>> CompileForSimulator(std::unique_ptr<HloModule> module,
                                                                const CompileOptions& options);

struct GeneratedProgram {
  Plan plan;          // It points into the module.
  GeneratedPtx code;  // Empty if there is no kernel.
};

// All of a compilation but binding calls and loading. It leaves `module` as the kernels were made from it.
absl::StatusOr<GeneratedProgram> GenerateProgram(HloModule& module, const Target& target, const CompileOptions& options,
                                                 CompileLog& log, bool with_text);

}  // namespace xla::gpu
