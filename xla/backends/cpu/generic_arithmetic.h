// Precompiled loops for the commonest elementwise operations. Each gives the values that generated code would.
#pragma once

#include <cstdint>

#include "xla/ir/attributes.h"
#include "xla/ir/opcode.h"
#include "xla/ir/primitive_type.h"

namespace xla::cpu {

// Takes as many operands as its operation has. `result` may be the first.
using ArithmeticLoop = void (*)(int64_t count, void* result, const void* a, const void* b, const void* c);

struct Arithmetic {
  HloOpcode opcode;
  PrimitiveType operand_type;  // Of the last operand.
  PrimitiveType result_type;
  ComparisonDirection direction = {};
};

// Null if there is none.
ArithmeticLoop FindArithmeticLoop(const Arithmetic& operation);

}  // namespace xla::cpu
