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
  int driver_version = 12000;   // CUDA 12.0, which reads PTX up to 8.0.
  int multiprocessors = 132;
  int64_t shared_bytes_per_block = 227 << 10;  // Of which at most 48 KiB are static.
  // Without a library, its operations must stay loops.
  bool has_cublas = false;
  bool has_cudnn = false;
};

// For "cuda" or "cuda_sim". It loads cuBLAS and cuDNN only if `module` could use them.
absl::StatusOr<Target> TargetFor(std::string_view platform, const HloModule& module);

}  // namespace xla::gpu
