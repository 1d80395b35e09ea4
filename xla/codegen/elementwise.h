// LLVM IR for the elementwise operations, on scalars and on vectors of any length.
#pragma once

#include "absl/types/span.h"
#include "xla/codegen/math_builder.h"
#include "xla/loop_ir/elementwise_loop.h"

namespace xla {

using loops::ElementwiseOp;

// Whether it is a function of floats that no instruction computes.
bool IsMathFunction(const ElementwiseOp& op);

// Covers every elementwise opcode but complex, real, imag and reduce-precision, which passes expand. The operands are
// all scalars or all vectors of one length, except that a select may have a scalar condition. In LLVM, f16 and bf16 are
// integers. The emitter's builder is at the end of a block, and may be left at the end of a new one.
llvm::Value* EmitElementwise(math::Emitter& emitter, const ElementwiseOp& op, absl::Span<llvm::Value* const> operands);

}  // namespace xla
