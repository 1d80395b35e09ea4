// The single passes behind expand.h, and what they share.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "xla/passes/pass.h"
#include "xla/passes/rewriter.h"

namespace xla {

// Replaces each instruction that `matches`, callees first, and does not touch a computation that has none. An error
// gets the instruction's place. The computations that `expand` adds are left to later passes.
Pass Expansion(std::string name, bool (*matches)(const HloInstruction&),
               absl::StatusOr<HloInstruction*> (*expand)(const HloInstruction&, Emitter&));

// Whether any value in the module has a leaf of such a type.
bool UsesType(const HloModule& module, bool (*is_such)(PrimitiveType));
// `shape` with each leaf replaced.
Shape MapLeaves(const Shape& shape, absl::FunctionRef<Shape(const Shape&)> replace);
// The type in which a formula of many steps is worked out, so that a narrow float rounds only at the end.
inline PrimitiveType WorkingType(PrimitiveType type) { return IsNarrowFloat(type) ? F32 : type; }

// batch-norm-* become reductions and arithmetic.
Pass ExpandBatchNorm();
// cholesky and triangular-solve become loops over rows, inside a loop over blocks if the matrix is large.
Pass ExpandLinearAlgebra();
// rng and rng-bit-generator become integer arithmetic.
Pass ExpandRandom();
// reduce-precision, and a bitcast-convert that is not between real numbers of one width, become shifts and masks.
Pass ExpandBitOperations();
// get-dimension-size becomes a constant. So does `uninitialized`, which must show the input nothing of earlier runs.
Pass ExpandQueries();
// Small all-reduces that do not need each other become one.
Pass CombineAllReduces();
// Collectives, replica-id and partition-id become device-id and communicate, which moves
// blocks of bytes and knows the plain reducers. On one device they need no call.
Pass ExpandCollectives();
// map becomes its callee's operations on whole arrays, or else a loop.
Pass ExpandMap();
// select-and-scatter becomes a reduce-window that finds positions, and a select or, if windows overlap, a scatter.
Pass ExpandSelectAndScatter();
// An array of a variadic reduce or reduce-window gets one of its own, if a single operation reduces it.
Pass SeparateReductions();
// A long reduce-window, and a long reduce that rounds and is not a single operation, become trees of elementwise work.
Pass ExpandLongReductions();
// The padding and base dilation of a reduce-window become a pad, and a cumulative one takes log2(n) steps instead.
// Those that the core has stay.
Pass ExpandWindows();
// Makes reducers, combiners and comparators scalar. Where that is impossible, their caller becomes a loop.
Pass ExpandCallees();
// Removes operations on types that the core has, but not for them: products of mixed types, arithmetic on pred, the
// parts of a real number.
Pass UpcastOperands();

}  // namespace xla
