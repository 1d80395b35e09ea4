#include "xla/client/backends.h"

#include "xla/backends/cpu/compiler.h"
#include "xla/backends/cuda/compiler.h"
#include "xla/backends/interpreter/compiler.h"
#include "xla/base/status.h"

namespace xla {

absl::StatusOr<Toolchain> ToolchainFor(const Platform& platform) {
  if (platform.Name() == "cpu") return Toolchain{cpu::Compile, cpu::Restore};
  if (platform.Name() == "cuda") return Toolchain{gpu::Compile};
  if (platform.Name() == "cuda_sim") return Toolchain{gpu::CompileForSimulator};
  if (platform.Name() == "interpreter") return Toolchain{interpreter::Compile};
  return Unimplemented("platform ", platform.Name(), " has no compiler");
}

}  // namespace xla
