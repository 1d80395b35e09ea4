// Some operations cannot run on shards along a dimension, but a few others with the same result can.
#pragma once

#include "xla/emit/emitter.h"
#include "xla/ir/sharding.h"

namespace xla {

// Writes those others, on whole arrays, into an empty computation that takes the operands of `op`. Returns false if
// there are none, or no need for them. `have` says how each operand is cut, and `wanted` may be null.
bool Decompose(Emitter& e, const HloInstruction& op, absl::Span<const Sharding> have, const Sharding* wanted);

// Makes one pad of a slice of a pad, so that a stencil exchanges halos of the array itself.
void FoldSlicesOfPads(HloModule& module);

}  // namespace xla
