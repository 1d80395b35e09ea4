#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Replaces JAX's custom calls lapack_?potrf_ffi, lapack_?getrf_ffi and lapack_?trsm_ffi by loops of ordinary operations
// where the matrices are small, so that they compile into the code around them. Larger ones stay for their handlers, as
// does any call whose shapes, layouts or attributes are not the usual ones. It runs before NormalizeLayouts.
Pass ExpandSmallLapackCalls();
bool IsLapackCallOnSmallMatrices(const HloInstruction& call);  // Whether it replaces this one.

}  // namespace xla
