#include "xla/passes/expand/lapack.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "xla/passes/expand/expansions.h"
#include "xla/passes/expand/jax_calls.h"
#include "xla/passes/expand/matrices.h"

namespace xla {
namespace {

using formula::Term;
using formula::Terms;
using kernels::MatrixProblem;
using matrices::AsMatrices;
using matrices::IndexAlong;
using matrices::kColumns;
using matrices::kRows;
using matrices::Spread;
using matrices::Transposed;

// Each step of these loops passes over the whole batch, where LAPACK works in registers on one matrix at a time. So
// they win only while its fixed cost, up to a microsecond a matrix, is much of its time. The limits, in elements of one
// matrix, are where the two were measured to break even.
constexpr int64_t kMaxInLu = 64;
constexpr int64_t kMaxInBatchedResult = 100;
constexpr int64_t kMaxInSingleResult = 256;
constexpr int64_t kMaxInTriangle = 1024;  // A solve reads it only once.

// LAPACK's `info`: for each matrix, the first place on its diagonal that is `bad`, counted from 1, or else 0.
Term FirstOnDiagonal(Term bad) {
  constexpr int kNone = std::numeric_limits<int32_t>::max();
  const Term row = IndexAlong(bad, kRows);
  const Term places = Select(bad & (row == IndexAlong(bad, kColumns)), row + 1, kNone);
  const Term first = Reduce(HloOpcode::kMinimum, places, kNone, {kRows, kColumns});
  return Select(first == kNone, 0, first);
}

// The other triangle keeps what it held.
Terms LapackCholesky(Term a, bool lower) {
  if (lower) a = Transposed(a);
  const Term factor = matrices::UpperFactor(a);
  const Term both = Select(IndexAlong(a, kRows) <= IndexAlong(a, kColumns), factor, a);
  return {lower ? Transposed(both) : both, FirstOnDiagonal(~(Real(factor) > 0))};
}

// For each matrix, the row from `first` on whose entry in `column` is largest. As in BLAS, the first of equals wins,
// a NaN wins only if it comes first, and the size of a complex number is the sum of those of its parts.
Term PivotRow(Term column, Term first) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Term row = IndexAlong(column, kRows);
  Term size = IsComplex(column.type()) ? Abs(Real(column)) + Abs(Imag(column)) : Abs(column);
  size = Select(row < first, -1, Select(IsNan(size), Select(row == first, Like(size, kInfinity), -1), size));
  const Term largest = Reduce(HloOpcode::kMaximum, size, -kInfinity, {kRows, kColumns});
  const int64_t rows = column.dims()[kRows];
  return Reduce(HloOpcode::kMinimum, Select(size == Spread(largest, size), row, rows), rows, {kRows, kColumns});
}

// One row of each matrix. A sum over a mask needs no gather, so it vectorises across the batch.
Term RowAt(Term a, Term rows) {
  if (a.dims()[0] == 1) return SliceAt(a, kRows, Reshape(rows, {}), 1);
  if (IsComplex(a.type())) return MakeComplex(RowAt(Real(a), rows), RowAt(Imag(a), rows));
  const Term sum = Reduce(HloOpcode::kAdd, Select(IndexAlong(a, kRows) == Spread(rows, a), a, -0.0), -0.0, {kRows});
  return Reshape(sum, {a.dims()[0], 1, a.dims()[kColumns]});
}

// Repeats a row or a column along `dimension` of `model`.
Term Repeated(Term line, int64_t dimension, Term model) {
  return Broadcast(Unstack(line, dimension, 0), model.dims(), Complement(3, {dimension}));
}

// Swaps row k with the pivot's, and eliminates column k below it. A pivot of zero has only zeros below it, which stay.
Term Eliminate(Term a, Term k, Term column, Term pivot_rows) {
  const Term old_row = SliceAt(a, kRows, k, 1);
  const Term new_row = RowAt(a, pivot_rows);
  const Term pivot = SliceAt(new_row, kColumns, k, 1);
  const Term swapped_column = Select(IndexAlong(column, kRows) == Spread(pivot_rows, column),
                                     Spread(SliceAt(old_row, kColumns, k, 1), column), column);
  const Term factors = Repeated(swapped_column / Spread(Select(pivot == 0, 1, pivot), column), kColumns, a);

  const Term i = IndexAlong(a, kRows);
  const Term j = IndexAlong(a, kColumns);
  const Term top = Repeated(new_row, kRows, a);
  const Term swapped = Select(i == Spread(pivot_rows, a), Repeated(old_row, kRows, a), a);
  const Term below = Select(j > k, swapped - factors * top, Select(j == k, factors, swapped));
  return Select(i > k, below, Select(i == k, top, a));
}

// The factors in one matrix, the row that each step swapped in, counted from 1, and `info`.
Terms Lu(Term matrices) {
  const int64_t batch = matrices.dims()[0];
  const int64_t steps = std::min(matrices.dims()[kRows], matrices.dims()[kColumns]);
  const Term no_pivots = formula::Filled(matrices.emitter(), S32, {batch, steps}, 0);
  Terms results = formula::Repeat(steps, {matrices, no_pivots}, [&](Term k, Terms& state) {
    const Term column = SliceAt(state[0], kColumns, k, 1);
    const Term pivot_rows = PivotRow(column, k);
    state[0] = Eliminate(state[0], k, column, pivot_rows);
    state[1] = UpdateAt(state[1], 1, k, Reshape(pivot_rows + 1, {batch, 1}));
  });
  results.push_back(FirstOnDiagonal(results[0] == 0));
  return results;
}

HloInstruction* LapackSolve(const HloInstruction& call, const MatrixProblem& problem, Emitter& e) {
  const TransposeMode mode = problem.conjugate   ? TransposeMode::kAdjoint
                             : problem.transpose ? TransposeMode::kTranspose
                                                 : TransposeMode::kNoTranspose;
  return e.Make(HloOpcode::kTriangularSolve, call.shape(), call.operands(),
                Attributes()
                    .SetInt(Attr::kLeftSide, problem.left_side)
                    .SetInt(Attr::kLower, problem.lower)
                    .SetInt(Attr::kUnitDiagonal, problem.unit_diagonal)
                    .SetInt(Attr::kTransposeA, mode));
}

HloInstruction* ShapedAs(const HloInstruction& call, Terms results) {
  for (int64_t i = 0; i < results.size(); ++i)
    results[i] = Reshape(results[i], call.shape().tuple_shapes(i).dimensions());
  return FromResults(results);
}

absl::StatusOr<HloInstruction*> ExpandedLapackCall(const HloInstruction& call, Emitter& e) {
  const MatrixProblem problem = *ReadLapackCall(call);
  if (problem.routine == kernels::MatrixRoutine::kTriangularSolve) return LapackSolve(call, problem, e);
  const Term a = AsMatrices({e, call.operand(0)});
  return ShapedAs(call, problem.routine == kernels::MatrixRoutine::kLu ? Lu(a) : LapackCholesky(a, problem.lower));
}

}  // namespace

bool IsLapackCallOnSmallMatrices(const HloInstruction& call) {
  const std::optional<MatrixProblem> problem = ReadLapackCall(call);
  if (!problem || Product(call.operand(0)->dims().last(2)) > kMaxInTriangle) return false;
  const int64_t elements = problem->rows * problem->columns;
  if (problem->routine == kernels::MatrixRoutine::kLu) return elements <= kMaxInLu;
  return (problem->routine == kernels::MatrixRoutine::kCholesky ||
          problem->routine == kernels::MatrixRoutine::kTriangularSolve) &&
         elements <= (problem->batch > 1 ? kMaxInBatchedResult : kMaxInSingleResult);
}

Pass ExpandSmallLapackCalls() {
  return Expansion("expand-small-lapack-calls", IsLapackCallOnSmallMatrices, ExpandedLapackCall);
}

}  // namespace xla
