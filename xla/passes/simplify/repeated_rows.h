#pragma once

#include "xla/passes/pass.h"

namespace xla {

// A row that a gather or a broadcast repeats is multiplied by a matrix only once, as for the edges of a graph network:
//
//   dot(concatenate(e, gather(n, i)), w)  ->  dot(e, w[:k]) + gather(dot(n, w[k:]), i)
//
// Each result is the sum of the same products, in another order.
Pass MultiplyRepeatedRowsOnce();

}  // namespace xla
