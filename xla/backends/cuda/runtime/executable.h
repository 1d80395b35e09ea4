// Runs a plan and its kernels.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/plan.h"
#include "xla/backends/cuda/runtime/target.h"
#include "xla/executable/custom_call.h"
#include "xla/executable/executable.h"

namespace xla::gpu {

// `image` is PTX, or empty if nothing is launched. For a simulated target it also carries the bitcode
// (sim/module_image.h). A launch beyond the device's limits and a call that cannot be bound are refused here. It fills
// in `temporary_bytes` and `is_brief`.
//
// The executable's pointers are to device memory. Its Run puts the work on RunContext::stream and returns, waiting
// only where the host needs a value. Without a stream, Run returns when the work is done.
absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(const Target& target, ExecutableInfo info, Plan plan,
                                                           std::string image, std::vector<HostCallTarget> sites);

}  // namespace xla::gpu
