// Scatters whose indices follow a pattern that lets them use vectors and threads.
#pragma once

#include "xla/passes/pass.h"

namespace xla {

// A scatter into a fill, with one window for each member of its batch, becomes a select by position. That fuses with
// its users, so the array is not stored. The gradient of a cross-entropy has one that is as large as the logits.
Pass OneHotScattersToSelects();

// A scatter to evenly spaced positions, as JAX writes x.at[1::2].set(y), becomes an update-slice. Of the other passes,
// only fusion and those after it know that operation.
Pass StridedScattersToUpdates();

}  // namespace xla
