// Passes that bring the core operations into the forms that loop nests are made of.
#pragma once

#include "xla/passes/pass.h"

namespace xla::loops {

// dot(a, b)  ->  reduce(multiply(broadcast(a), broadcast(b)))
Pass ExpandDots();

// Cuts a long reduction into chunks and a reduction of their results, repeatedly. The chunks depend only on the shape.
// They bound the rounding error of a sum as pairwise summation does, and give threads something to share.
Pass SplitLongReductions();

// concatenate(a, b)  ->  dynamic-update-slice(dynamic-update-slice(uninitialized, a, 0), b, size of a), so that each
// piece is computed straight into its place. Likewise a pad of the minor dimension, which no vector could read evenly.
// Also gives each loop an initial tuple of its own, so that its state can have its own layouts.
// With `only`, it leaves the concatenates and pads for which that is false.
Pass WritePiecesInPlace(bool (*only)(const HloInstruction&) = nullptr);

// Puts the number of trips of each while, where it is known, in Attr::kIntegerConfig. Fusion hides a loop's counter.
Pass NoteTripCounts();

// add(multiply(a, b), c)  ->  fma(a, b, c), where nothing else uses the product and c is no product. Runs once, while
// the barriers stand and before fusion can copy anything, so that all copies of an instruction round alike.
Pass FormMultiplyAdds();

}  // namespace xla::loops
