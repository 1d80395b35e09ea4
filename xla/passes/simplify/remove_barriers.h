#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Replaces each opt-barrier and add-dependency by its operand. It follows every pass that could change a value.
//
// A barrier on a large array that others read too stays, as another name for its memory. Fusion would otherwise move a
// rematerialisation up to the first computation, and keep its results alive all the while.
Pass RemoveBarriers();

}  // namespace xla
