// Lets the tests that all backends share run on a GPU, whose memory the host cannot address.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "xla/executable/executable.h"

namespace xla::gpu {

// The executable takes host pointers. Each run copies all their memory to the device, the results' and the temporaries'
// garbage too, and the results back.
absl::StatusOr<std::unique_ptr<Executable>> CompileForSimulatorWithHostMemory(std::unique_ptr<HloModule> module,
                                                                              const CompileOptions& options);
absl::StatusOr<std::unique_ptr<Executable>> CompileWithHostMemory(std::unique_ptr<HloModule> module,
                                                                  const CompileOptions& options);

}  // namespace xla::gpu
