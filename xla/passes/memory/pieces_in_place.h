#pragma once

#include "xla/passes/pass.h"

namespace xla {

// concatenate(a, b)  ->  dynamic-update-slice(dynamic-update-slice(uninitialized, a, 0), b, size of a), so that each
// piece is computed straight into its place. Likewise a pad of the minor dimension, which no vector could read evenly.
// Also gives each loop an initial tuple of its own, so that its state can have its own layouts.
// With `only`, it leaves the concatenates and pads for which that is false.
Pass WritePiecesInPlace(bool (*only)(const HloInstruction&) = nullptr);

}  // namespace xla
