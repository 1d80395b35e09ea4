// The simulated CUDA driver, cuBLAS and cuDNN behind the platform cuda_sim. docs/cuda.md says what it can prove.
//
// Its devices have the limits of an A100. Their addresses mean nothing to the host, and a
// stream's work runs as late as it may: when something waits for it, or asks twice whether it is done. After a call
// fails, cuGetErrorString on the same thread says exactly why. Any thread may call; one runs at a time.
#pragma once

#include <cstdint>

#include "xla/backends/cuda/driver/libraries.h"

namespace xla::gpu::sim {

const CudaApi& SimulatedApi();

// These start from the environment variables FERRULE_SIM_NAME, such as FERRULE_SIM_REVERSE=1.
struct Settings {
  int64_t devices = 2;                      // Read by the first cuInit.
  int64_t memory_bytes = int64_t{4} << 30;  // Of each device.
  int compute_capability = 80;              // Set it before a platform starts.
  bool reverse = false;                     // Runs blocks and threads from last to first.
  bool libraries = true;                    // Whether cuBLAS and cuDNN are there.
  // For tests only: the convolution algorithm, of any kind, that gets one result wrong, and that writes one too many.
  int wrong_algorithm = -1;
  int overrunning_algorithm = -1;
  bool relu_loses_nans = false;  // For tests too.
};
Settings GetSettings();
void SetSettings(const Settings& settings);

// As on a real device, a kernel's fault makes every later call on its context fail. A test can undo that.
void ClearFaults();

}  // namespace xla::gpu::sim
