// Runs one operation on shards: chooses how its dimensions are cut, fetches halos, and joins partial results.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "xla/passes/sharding/shards.h"

namespace xla {

// Gives a shard of each result, or none if the operation needs whole arrays. `have` says how each operand is cut, and
// `operand` gives one as it is asked for. The results are cut as `wanted`, which may be null, where that costs nothing.
std::optional<std::vector<Shard>> EmitOnShards(ShardEmitter& e, const HloInstruction& op,
                                               absl::Span<const Sharding> have, const Sharding* wanted,
                                               absl::FunctionRef<Shard(int64_t i, const Sharding&)> operand);

}  // namespace xla
