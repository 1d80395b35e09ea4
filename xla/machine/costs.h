// What operations cost. The math functions are the compiler's own code, so the counts differ little among machines.
#pragma once

#include "xla/ir/opcode.h"

namespace xla {

// A kernel is shared among threads if it takes as long as this many forks.
inline constexpr double kMinForksForThreads = 4;

inline constexpr int kBf16RoundingCost = 4;

// A rough count of the instructions that one vector of an elementwise operation takes.
inline int OperationCost(HloOpcode opcode) {
  if (opcode == HloOpcode::kDivide || opcode == HloOpcode::kSqrt || opcode == HloOpcode::kRsqrt) return 6;
  return HasTrait(opcode, kCostly) ? 20 : 1;
}

}  // namespace xla
