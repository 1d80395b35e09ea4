// Along which dimensions an operation can be done piece by piece.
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

}  // namespace xla
