#pragma once

#include "xla/passes/pass.h"

namespace xla::loops {

// A loop that advances many independent members side by side, as a vmap of a loop does, becomes an outer loop over
// blocks of members around the same loop on one block. A block stays in the first-level cache, ends as soon as its own
// members have, and needs no other. Needs simplified flat form, without dots.
Pass SplitEnsembles();

// Whether this is such an outer loop. Its last slot counts the trips from 0, and is not used afterwards. The others are
// unchanged, or have a block written on each trip and never read; two trips write the same values where they overlap.
bool HasIndependentTrips(const HloInstruction& loop);

}  // namespace xla::loops
