#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Needs flat form (see flatten_tuples.h) and default layouts, and keeps both. It changes no value, except that a power
// with a small constant exponent becomes products and roots, within 4 ULPs. `flush_subnormals` says how the program
// will run. Afterwards:
// - No value is computed twice or left unused, and equal reducers are one computation.
// - Only parameters, constants, tuples, feeds and custom calls touch arrays without elements, once batch norms and
//   random bits have been expanded.
// - Small operations on constants are folded. A constant with equal elements is a broadcast of a scalar.
// - An elementwise operation has no scalar operand unless it is scalar, and comes before a broadcast where it can.
// - There is no copy. Reshapes, broadcasts, transposes, slices and conversions are composed.
// - A gather or scatter of one window is a dynamic slice or update.
// - Loops and conditionals carry only what they need, and make their own constants and broadcasts. Invariant work
//   comes before a loop, short loops of elementwise work are unrolled, and the stacked output of a scan starts
//   `uninitialized`.
Pass Simplify(bool flush_subnormals);

}  // namespace xla
