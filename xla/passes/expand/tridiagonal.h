#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Replaces JAX's custom call lapack_?gtsv_ffi, for real numbers, by two loops with the same pivots. LAPACK takes one
// system and one right-hand side at a time, and waits for each division. It runs before NormalizeLayouts.
Pass ExpandTridiagonalSolves();

}  // namespace xla
