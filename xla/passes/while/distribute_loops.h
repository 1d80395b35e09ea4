#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Takes out of a counted loop the work that no later trip waits for, and does it for all trips at once, where it fills
// vectors and can use threads: before the loop if it follows from a scan's inputs or random keys alone, and after it
// if it only feeds a scan's outputs. Needs simplified flat form, and leaves it.
Pass DistributeLoops(int vector_bytes, bool flush_subnormals);

}  // namespace xla
