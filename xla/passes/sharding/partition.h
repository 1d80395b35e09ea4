// Turns a program that is written for whole arrays (see ir/sharding.h) into the one that each partition runs.
//
// Each value is cut as a `reshard` after it says, which is how Shardy's propagation arrives, and otherwise as the
// operands are. An operation runs on shards (local_operation.h), or is written as others that can (decompose.h). If
// neither works along a dimension, that is gathered, and all partitions do the same work.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "xla/ir/module.h"
#include "xla/ir/sharding.h"

namespace xla {

// Takes a verified module. Gives the sharding of each leaf of the parameters and then of the result, which now have the
// shapes of shards. Any other module stays as it is, and gives none.
absl::StatusOr<std::vector<Sharding>> Partition(HloModule& module);

}  // namespace xla
