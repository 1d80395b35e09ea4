// The elementwise operations on single elements.
#pragma once

#include "xla/evaluator/element.h"
#include "xla/ir/module.h"

namespace xla::evaluator {

class ScalarOperation {
 public:
  // `instruction` is elementwise.
  explicit ScalarOperation(const HloInstruction& instruction);
  // One whose operands and result have one type, and that has no attributes.
  ScalarOperation(HloOpcode opcode, PrimitiveType type);

  // Ignores the operands that the operation does not have.
  Element operator()(Element a, Element b, Element c) const;

 private:
  Element Compare(Element a, Element b) const;
  Element Arithmetic(HloOpcode opcode, Element a, Element b, Element c) const;

  HloOpcode opcode_;
  PrimitiveType result_type_;
  PrimitiveType type_;  // Of the last operand.
  TypeKind kind_;
  ComparisonDirection direction_ = ComparisonDirection::kEq;
  bool total_order_ = false;
  bool is_extended_ = false;
  int64_t exponent_bits_ = 0;
  int64_t mantissa_bits_ = 0;
};

// Without the recovery of infinities that std::complex's product has.
inline Complex Multiply(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

}  // namespace xla::evaluator
