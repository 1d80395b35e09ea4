#pragma once

#include <cstdint>

#include "xla/passes/pass.h"

namespace xla {

// A stack of more than `min_bytes` that is made only to be reduced along its new dimension is not stored. The work is
// written out for each of its layers instead, as for the neighbours of a filter:
//
//   reduce(f(concatenate(a, b, c)))  ->  f(a) + f(b) + f(c)
//
// So is a reduction of a few terms that are made of broadcasts, as for the distances between pairs of points, if its
// result is that large. It then fuses into other reductions.
Pass UnstackReductions(int64_t min_bytes);

}  // namespace xla
