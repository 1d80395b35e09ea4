#include "xla/passes/plain_reducer.h"

#include <cstdint>
#include <limits>
#include <algorithm>
#include <array>

namespace xla {

std::optional<HloOpcode> PlainReducer(const HloComputation& reducer) {
  return reducer.root()->shape().IsTuple() ? std::nullopt : PlainReducer(reducer, 0);
}

std::optional<HloOpcode> PlainReducer(const HloComputation& reducer, int64_t i) {
  const HloInstruction& result = reducer.root()->Is(HloOpcode::kTuple) ? *reducer.root()->operand(i) : *reducer.root();
  const int64_t count = std::ssize(reducer.parameters()) / 2;
  if (reducer.HasSideEffect() || !HasTrait(result.opcode(), kCommutative) || result.Is(HloOpcode::kMulhi) || i >= count)
    return std::nullopt;
  const std::array own = {reducer.parameter(i), reducer.parameter(count + i)};
  return std::ranges::is_permutation(result.operands(), own) ? std::optional(result.opcode()) : std::nullopt;
}

Literal IdentityOf(HloOpcode opcode, PrimitiveType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (opcode == HloOpcode::kMultiply) return Literal::FromInteger(type, 1);
  if (IsFloat(type)) {
    return Literal::FromDouble(type, opcode == HloOpcode::kMaximum   ? -kInfinity
                                     : opcode == HloOpcode::kMinimum ? kInfinity
                                                                     : -0.0);
  }
  const auto lowest = static_cast<int64_t>(IsSigned(type) ? uint64_t{1} << (BitWidth(type) - 1) : 0);
  if (opcode == HloOpcode::kMaximum) return Literal::FromInteger(type, lowest);
  if (opcode == HloOpcode::kMinimum) return Literal::FromInteger(type, ~lowest);
  return Literal::FromInteger(type, opcode == HloOpcode::kAnd ? -1 : 0);
}

}  // namespace xla
