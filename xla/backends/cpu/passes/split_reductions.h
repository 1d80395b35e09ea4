#pragma once

#include "xla/passes/pass.h"

namespace xla::cpu {

// Cuts a long reduction into chunks and a reduction of their results, repeatedly. The chunks depend only on the shape.
// They bound the rounding error of a sum as pairwise summation does, and give threads something to share. Many short
// rows are first folded into longer ones.
Pass SplitLongReductions();

}  // namespace xla::cpu
