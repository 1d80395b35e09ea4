// LLVM IR for the elementwise operations, on scalars and on vectors of any length.
#pragma once

#include "absl/types/span.h"
#include "xla/ir/attributes.h"
#include "xla/ir/opcode.h"
#include "xla/ir/primitive_type.h"
#include "xla/loop_ir/elementwise_loop.h"
#include "xla/machine/machine.h"

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace xla {

using loops::ElementwiseOp;

// Covers every elementwise opcode but complex, real, imag and reduce-precision, which passes expand. The operands are
// all scalars or all vectors of one length, except that a select may have a scalar condition. `context` is the
// function's CallContext. The builder is at the end of a block, and may be left at the end of a new one.
llvm::Value* EmitElementwise(llvm::IRBuilderBase& builder, const Machine& target, llvm::Value* context,
                             const ElementwiseOp& op, absl::Span<llvm::Value* const> operands);

}  // namespace xla
