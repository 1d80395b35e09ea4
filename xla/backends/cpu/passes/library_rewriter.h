#pragma once

#include "xla/machine/machine.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// Brings operations into the forms that the precompiled kernels take. Every convolution, and each float dot that is a
// large matrix product, becomes a contract. A sort runs along the last dimension, and by keys if its comparator allows.
//
// Needs core types, default layouts and no empty arrays. A product reads its operands through their transposes, slices,
// reversals, broadcasts and reshapes, and writes through a transpose:
//
//   transpose(dot(slice(x), transpose(y)))   =>   contract(x, y)
Pass RewriteLibraryCalls(const Machine& machine);

}  // namespace xla::cpu
