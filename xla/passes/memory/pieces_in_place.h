#pragma once

#include <functional>

#include "xla/passes/pass.h"

namespace xla {

// concatenate(a, b)  ->  dynamic-update-slice(dynamic-update-slice(uninitialized, a, 0), b, size of a), so that each
// piece is computed straight into its place. Likewise a pad of the minor dimension, which no vector could read evenly.
// Also gives each loop an initial tuple of its own, so that its state can have its own layouts.
// It leaves to fusion the concatenates and pads that are not `wanted`.
Pass WritePiecesInPlace(std::function<bool(const HloInstruction&, InstructionSpan users)> wanted);

}  // namespace xla
