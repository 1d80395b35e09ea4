// Along which dimensions an operation can be done piece by piece. Sharding cuts arrays along them, the tiling of loops
// cuts a batch, and batching adds one more.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xla/ir/module.h"

namespace xla {

inline constexpr int64_t kNoFactor = -1;

// A number for each dimension, as the letters of an einsum. Those with one number are cut alike, and one with kNoFactor
// must be whole. Pieces along a factor that the result lacks give partial results.
struct Factors {
  std::vector<Ints> operands;
  Ints result;  // Of each of its arrays.
  HloOpcode joins_partial_results = HloOpcode::kAdd;
};

// None if all must be whole.
std::optional<Factors> FactorsOf(const HloInstruction& op);

// Those of `op` when each array of its result has `dims`.
Attributes AttributesForShard(const HloInstruction& op, IntSpan dims);

// Those of `op` with a new first factor of `size`, which the result has, and each operand for which `has_it` holds.
// None if the attributes cannot say that. The dot's result has the factor where the dot puts it, which is then `place`.
std::optional<Attributes> AttributesForBatch(const HloInstruction& op, int64_t size, const std::vector<bool>& has_it,
                                             int64_t* place = nullptr);

}  // namespace xla
