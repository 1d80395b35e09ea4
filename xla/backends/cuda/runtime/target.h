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
};

// For "cuda" or "cuda_sim". It loads cuBLAS and cuDNN only if `module` could use them.
absl::StatusOr<Target> TargetFor(std::string_view platform, const HloModule& module);

}  // namespace xla::gpu
