// The kernels that UseGenericKernels turns short programs into. library_calls.h describes their calls.
#pragma once

#include "xla/backends/cpu/library_kernels.h"

namespace xla::cpu {

absl::Status RunMove(const LibraryCall& call);
absl::Status RunMap(const LibraryCall& call);
absl::Status RunArithmetic(const LibraryCall& call);
absl::Status RunFold(const LibraryCall& call);
absl::Status RunGather(const LibraryCall& call);
absl::Status RunScatter(const LibraryCall& call);

}  // namespace xla::cpu
