// Turns a program that is written for whole arrays (see ir/sharding.h) into the one that each partition runs.
//
// Shardings spread forwards from the parameters. An operation runs on shards along the dimensions that it treats
// independently, and a sum over a sharded dimension ends with an all-reduce. Any other sharded dimension is gathered
// first, and all partitions then do the same work.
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
