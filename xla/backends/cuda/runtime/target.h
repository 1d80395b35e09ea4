// What the compiler knows of the device that it compiles for.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace xla {
class HloModule;
}

namespace xla::gpu {

class GpuPlatform;

// The defaults are an H100's.
struct Target {
  GpuPlatform* platform = nullptr;  // Null will do for code that is never run.
  bool is_simulated = false;
  int compute_capability = 90;  // sm_90. The lowest among the platform's devices.
  // Without a library, its operations must stay loops.
  bool has_cublas = false;
  bool has_cudnn = false;
  // What the libraries are asked for, until they refuse it.
  bool has_relu_epilogue = true;
  bool has_tensor_core_extras = true;  // Bias vectors, and operands of another type than the result.
  bool has_attention = true;

  bool operator==(const Target&) const = default;
};

// For "cuda" or "cuda_sim". It loads cuBLAS and cuDNN only if `module` could use them.
absl::StatusOr<Target> TargetFor(std::string_view platform, const HloModule& module);

}  // namespace xla::gpu
