#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Puts the number of trips of each while, where it is known, in Attr::kTripCount. Fusion hides a loop's counter.
Pass NoteTripCounts();

}  // namespace xla
