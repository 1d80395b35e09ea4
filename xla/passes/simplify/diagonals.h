#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Where only one element of each row of a product is used, as for a diagonal, a trace or `take_along_axis`, only those
// are computed. Elementwise operations and transposes may lie in between.
Pass ComputeOnlyDiagonals();

}  // namespace xla
