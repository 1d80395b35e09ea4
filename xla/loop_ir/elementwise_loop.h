// One elementwise operation as a function over arrays.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xla/ir/attributes.h"
#include "xla/loop_ir/loop_ir.h"

namespace xla::loops {

// Types are pred, the integers of 8 to 64 bits, f32 and f64.
struct ElementwiseOp {
  // For a kElementwise.
  static ElementwiseOp Of(const Function& function, const Op& op);

  std::vector<PrimitiveType> OperandTypes() const;
  uint64_t Key() const;  // Differs for different operations.

  HloOpcode opcode;
  PrimitiveType result_type;
  PrimitiveType operand_type;  // Of the last operand.
  ComparisonDirection direction = ComparisonDirection::kEq;
  bool total_order = false;
  Accuracy accuracy = Accuracy::kDefault;
};

// Its buffers are the operands and then the result, and its task bounds count elements, in whole vectors of `lanes`.
// With `constant_bits`, the code holds that value in place of the last operand.
Function ElementwiseLoop(const ElementwiseOp& op, int lanes, std::optional<uint64_t> constant_bits = std::nullopt);

}  // namespace xla::loops
