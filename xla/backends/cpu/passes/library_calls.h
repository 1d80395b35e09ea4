#pragma once

#include "xla/machine/machine.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// Gives JAX's CSR products to a precompiled kernel, and also its calls of LAPACK where the kernel is the faster. They
// become csr-product and matrix-routine operations, on row-major arrays. It runs before NormalizeLayouts.
Pass UseKernelsForCalls(const Machine& machine);

}  // namespace xla::cpu
