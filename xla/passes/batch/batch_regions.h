// The parts of a computation that can be done for some members of a batch at a time. What mixes the members, such as a
// mean over them, stands between one region and the next.
#pragma once

#include <vector>

#include "xla/passes/batch/batch_dimensions.h"

namespace xla {

// Each list is in the order of the computation.
struct BatchRegion {
  Instructions inputs;
  // With the views and constants that they need, which the rest of the computation makes again if it needs them too.
  Instructions instructions;
  Instructions outputs;
};

// Whether it is no work, and so belongs to no one region.
bool IsSharedByRegions(const HloInstruction& x);

// No region needs a later one.
std::vector<BatchRegion> FindBatchRegions(const HloComputation& computation, const BatchDimensions& dimensions,
                                          Batch batch);

}  // namespace xla
