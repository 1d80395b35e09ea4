#pragma once

#include <cstdint>

#include "xla/passes/pass.h"

namespace xla {

// A loop that advances many independent members side by side, as a vmap of a loop does, becomes an outer loop over
// blocks of members around the same loop on one block. A block stays in the first-level cache, ends as soon as its own
// members have, and needs no other: the outer loop has Attr::kIndependentTrips. Needs simplified flat form, without
// dots.
Pass TileBatchedLoops(int64_t level1_bytes);

}  // namespace xla
