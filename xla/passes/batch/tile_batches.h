#pragma once

#include "xla/machine/machine.h"
#include "xla/passes/batch/block_size.h"
#include "xla/passes/pass.h"

namespace xla {

// Work on many independent members side by side, as a vmap makes it, becomes a loop over blocks of members. That loop
// has Attr::kIndependentTrips, so a thread takes a block through all of the work, loops and branches included, without
// waiting for another or sharing its data. A block also stays in the cache, and ends as soon as its own members have.
// Needs simplified flat form from before LegalizeTypes, and leaves it so.
Pass TileBatches(const Machine& machine, bool flush_subnormals, BlockChooser choose = ChooseBlock);

}  // namespace xla
