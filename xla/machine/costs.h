// What operations cost. The math functions are the compiler's own code, so the counts differ little among machines.
#pragma once

#include "xla/ir/opcode.h"

namespace xla {

// A rough count of the instructions that one vector of an elementwise operation takes.
inline int OperationCost(HloOpcode opcode) {
  if (opcode == HloOpcode::kDivide || opcode == HloOpcode::kSqrt || opcode == HloOpcode::kRsqrt) return 6;
  return HasTrait(opcode, kCostly) ? 20 : 1;
}

}  // namespace xla
