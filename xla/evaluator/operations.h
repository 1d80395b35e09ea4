// The meaning of each operation that is neither elementwise nor control flow, by the file that holds it. Each takes a
// verified instruction whose result has some element, and the values of its operands.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "xla/evaluator/scalar_function.h"
#include "xla/ir/module.h"

namespace xla::evaluator {

using Operands = absl::Span<const Literal>;

// The value of a variadic operation: the only array, or a tuple of several.
inline Literal OneOrTuple(std::vector<Literal> arrays) {
  return arrays.size() == 1 ? std::move(arrays[0]) : Literal::Tuple(std::move(arrays));
}

// movement.cc
Literal Bitcast(const HloInstruction& hlo, const Literal& operand);
Literal BitcastConvert(const HloInstruction& hlo, const Literal& operand);
Literal Broadcast(const HloInstruction& hlo, const Literal& operand);
Literal Concatenate(const HloInstruction& hlo, Operands operands);
Literal DynamicSlice(const HloInstruction& hlo, Operands operands);
// Writes in place if nothing shares `array`.
Literal DynamicUpdateSlice(Literal array, const Literal& update, Operands starts);
Literal Iota(const HloInstruction& hlo);
Literal Pad(const HloInstruction& hlo, const Literal& operand, const Literal& padding);
Literal Reverse(const HloInstruction& hlo, const Literal& operand);
Literal Slice(const HloInstruction& hlo, const Literal& operand);
Literal UpdateSlice(const HloInstruction& hlo, Literal array, const Literal& update);

// gather_scatter.cc
Literal Gather(const HloInstruction& hlo, const Literal& operand, const Literal& indices);
Literal Scatter(const HloInstruction& hlo, std::vector<Literal> operands, ScalarFunction& combine);

// reductions.cc. The results of the first two have the types of the initial values.
Literal Reduce(const HloInstruction& hlo, Operands operands, ScalarFunction& reducer);
Literal ReduceWindow(const HloInstruction& hlo, Operands operands, ScalarFunction& reducer);
Literal SelectAndScatter(const HloInstruction& hlo, Operands operands, ScalarFunction& select, ScalarFunction& scatter);
Literal Sort(const HloInstruction& hlo, Operands operands, ScalarFunction& less);
Literal TopK(const HloInstruction& hlo, const Literal& operand);

// products.cc
Literal Convolution(const HloInstruction& hlo, const Literal& input, const Literal& kernel);
Literal Dot(const HloInstruction& hlo, const Literal& lhs, const Literal& rhs);

// numerical.cc
Literal BatchNorm(const HloInstruction& hlo, Operands operands);  // All three.
Literal Cholesky(const HloInstruction& hlo, const Literal& operand);
Literal Fft(const HloInstruction& hlo, const Literal& operand);
Literal TriangularSolve(const HloInstruction& hlo, const Literal& a, const Literal& b);

// internal.cc
Literal Contract(const HloInstruction& hlo, Operands operands);
Literal PackedFft(const HloInstruction& hlo, const Literal& operand);
Literal PrefixScan(const HloInstruction& hlo, const Literal& operand);
Literal SortByKeys(const HloInstruction& hlo, Operands operands);

// random.cc. `counter` says how much of the stream of `seed` is used up, and is advanced.
Literal Rng(const HloInstruction& hlo, const Literal& a, const Literal& b, uint64_t seed, uint64_t& counter);
Literal RngBitGenerator(const HloInstruction& hlo, const Literal& state);

}  // namespace xla::evaluator
