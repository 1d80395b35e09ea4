// From a module that is ready for emission to kernels, and the plan that launches them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/plan.h"
#include "xla/executable/compile_options.h"
#include "xla/ir/module.h"
#include "xla/loop_ir/loop_ir.h"

namespace xla::gpu {

struct LoweredProgram {
  Plan plan;  // It points into the module.
  // Equal kernels are kept once, under the name of the first instruction that needs them.
  std::vector<std::string> names;
  std::vector<loops::Function> kernels;
};

absl::StatusOr<LoweredProgram> LowerProgram(const HloModule& module, const GpuOptions& options);

std::string ToString(const Plan& plan);

}  // namespace xla::gpu
