// Both operations find their result a row at a time, from the rows above it. The rows not yet found are zero, so every
// step can multiply by the whole result, and shapes stay the same from step to step.
#include <limits>

#include "xla/emit/make.h"
#include "xla/passes/expand/expansions.h"
#include "xla/passes/expand/matrices.h"

namespace xla {
namespace matrices {
namespace {

using formula::Repeat;
using formula::Term;
using formula::Terms;

// Enough rows for a matrix product to run near its peak. The work inside a block grows with it, at a lower speed.
constexpr int64_t kMaxRowsInBlock = 48;

// Blocks of one size that cover the rows, with as few to spare as can be. Spare rows come last, so no real row depends
// on what they hold.
struct Blocks {
  explicit Blocks(int64_t rows)
      : count(CeilDiv(rows, kMaxRowsInBlock)), size(CeilDiv(rows, count)), spare(count * size - rows) {}
  int64_t count;
  int64_t size;
  int64_t spare;
};

Term Reversed(Term x, IntSpan dimensions) {
  return x.With(x.emitter().Make(HloOpcode::kReverse, x.get()->shape(), {x.get()},
                                 Attributes().SetInts(Attr::kDimensions, dimensions)));
}

// Sums of the rows of `rows`, with weights that run along `dimension` of `weights`.
Term Combine(Term weights, int64_t dimension, Term rows) {
  const Shape shape(rows.type(), {rows.dims()[0], weights.dims()[kRows + kColumns - dimension], rows.dims()[kColumns]});
  return rows.With(rows.emitter().Make(HloOpcode::kDot, shape, {weights.get(), rows.get()},
                                       Attributes()
                                           .SetInts(Attr::kLhsBatchDims, {0})
                                           .SetInts(Attr::kRhsBatchDims, {0})
                                           .SetInts(Attr::kLhsContractingDims, {dimension})
                                           .SetInts(Attr::kRhsContractingDims, {kRows})));
}

// Divides the parts of a complex number alone, which is quicker than a complex division.
Term DivideByReal(Term x, Term divisor) {
  return IsComplex(x.type()) ? MakeComplex(Real(x) / divisor, Imag(x) / divisor) : x / divisor;
}

// Rows of the upper factor, from row `first` on, given those of the matrix less the part that earlier blocks explain.
Term FactorBlock(Term rest, Term first) {
  return Repeat(rest.dims()[kRows], {Like(rest, 0), rest, first}, [](Term i, Terms& state) {
    Term& factor = state[0];
    const Term diagonal = state[2] + i;
    const Term row =
        SliceAt(state[1], kRows, i, 1) - Combine(Conjugate(SliceAt(factor, kColumns, diagonal, 1)), kRows, factor);
    const Term pivot = Spread(Sqrt(Real(SliceAt(row, kColumns, diagonal, 1))), row);
    const Term column = IndexAlong(row, kColumns);
    const Term on_diagonal = Select(column == diagonal, Convert(pivot, row.type()), 0);
    factor = UpdateAt(factor, kRows, i, Select(column > diagonal, DivideByReal(row, pivot), on_diagonal));
  })[0];
}

Term Cholesky(const HloInstruction& cholesky, Term a) {
  const bool lower = cholesky.integer(Attr::kLower);
  const int64_t n = a.dims()[kRows];
  Term factor = UpperFactor(lower ? Transposed(a) : a);
  // A pivot that is NaN spoils every later one, so the last tells whether the factorisation failed.
  const Term definite = Real(Slice(Slice(factor, kRows, n - 1, n), kColumns, n - 1, n)) >= 0;
  factor = Select(Spread(definite, factor), factor, std::numeric_limits<double>::quiet_NaN());
  return lower ? Transposed(factor) : factor;
}

// The x with a x = b, row by row, from the lower triangle of `a`.
Term SolveBlock(Term a, Term b, bool unit_diagonal) {
  return Repeat(b.dims()[kRows], {Like(b, 0), a, b}, [&](Term i, Terms& state) {
    const Term weights = SliceAt(state[1], kRows, i, 1);
    const Term known = Select(IndexAlong(weights, kColumns) < i, weights, 0);
    Term row = SliceAt(state[2], kRows, i, 1) - Combine(known, kColumns, state[0]);
    if (!unit_diagonal) row = row / Spread(SliceAt(weights, kColumns, i, 1), row);
    state[0] = UpdateAt(state[0], kRows, i, row);
  })[0];
}

Term SolveLower(Term a, Term b, bool unit_diagonal) {
  const int64_t n = a.dims()[kRows];
  const Blocks blocks(n);
  a = Pad(Pad(a, 0, kRows, 0, blocks.spare), 0, kColumns, 0, blocks.spare);
  b = Pad(b, 0, kRows, 0, blocks.spare);
  const Term x = Repeat(blocks.count, {Like(b, 0), a, b}, [&](Term block, Terms& state) {
    const Term first = block * blocks.size;
    const Term weights = SliceAt(state[1], kRows, first, blocks.size);
    Term rest = SliceAt(state[2], kRows, first, blocks.size);
    if (blocks.count > 1)
      rest = rest - Combine(Select(IndexAlong(weights, kColumns) < first, weights, 0), kColumns, state[0]);
    const Term square = SliceAt(weights, kColumns, first, blocks.size);
    state[0] = UpdateAt(state[0], kRows, first, SolveBlock(square, rest, unit_diagonal));
  })[0];
  return Slice(x, kRows, 0, n);
}

Term TriangularSolve(const HloInstruction& solve, Term a, Term b) {
  const auto mode = solve.as<TransposeMode>(Attr::kTransposeA);
  const bool left = solve.integer(Attr::kLeftSide);
  const bool unit_diagonal = solve.integer(Attr::kUnitDiagonal);
  // x a = b is transpose(a) transpose(x) = transpose(b).
  const bool transposes = (mode != TransposeMode::kNoTranspose) == left;
  if (mode == TransposeMode::kAdjoint) a = Conjugate(a);
  if (transposes) a = Transposed(a);
  if (!left) b = Transposed(b);
  // An upper triangle is a lower one read backwards.
  const Term x =
      (solve.integer(Attr::kLower) != 0) != transposes
          ? SolveLower(a, b, unit_diagonal)
          : Reversed(SolveLower(Reversed(a, {kRows, kColumns}), Reversed(b, {kRows}), unit_diagonal), {kRows});
  return left ? x : Transposed(x);
}

bool IsLinearAlgebra(const HloInstruction& x) {
  return x.Is(HloOpcode::kCholesky) || x.Is(HloOpcode::kTriangularSolve);
}

absl::StatusOr<HloInstruction*> ExpandedLinearAlgebra(const HloInstruction& x, Emitter& e) {
  if (x.shape().elements() == 0) return x.operands().back();
  const Term a = AsMatrices({e, x.operand(0)});
  const Term result =
      x.Is(HloOpcode::kCholesky) ? Cholesky(x, a) : TriangularSolve(x, a, AsMatrices({e, x.operand(1)}));
  return Convert(Reshape(result, x.dims()), x.type()).get();
}

}  // namespace

Term AsMatrices(Term x) {
  const IntSpan dims = x.dims();
  const size_t batch = dims.size() - 2;
  return Reshape(Convert(x, WorkingType(x.type())), {Product(dims.first(batch)), dims[batch], dims[batch + 1]});
}

Term Transposed(Term x) { return x.With(MakeTranspose(x.emitter(), x.get(), {0, kColumns, kRows})); }

Term IndexAlong(Term x, int64_t dimension) { return formula::Iota(x.emitter(), S32, x.dims(), dimension); }

Term Spread(Term numbers, Term model) { return Broadcast(Flatten(numbers), model.dims(), {0}); }

Term UpperFactor(Term a) {
  const int64_t n = a.dims()[kRows];
  const Blocks blocks(n);
  a = Pad(Pad(a, 0, kRows, 0, blocks.spare), 0, kColumns, 0, blocks.spare);
  const Term factor = Repeat(blocks.count, {Like(a, 0), a}, [&](Term block, Terms& state) {
    const Term first = block * blocks.size;
    Term rest = SliceAt(state[1], kRows, first, blocks.size);
    if (blocks.count > 1)
      rest = rest - Combine(Conjugate(SliceAt(state[0], kColumns, first, blocks.size)), kRows, state[0]);
    state[0] = UpdateAt(state[0], kRows, first, FactorBlock(rest, first));
  })[0];
  return Slice(Slice(factor, kRows, 0, n), kColumns, 0, n);
}

}  // namespace matrices

Pass ExpandLinearAlgebra() {
  return Expansion("expand-linear-algebra", matrices::IsLinearAlgebra, matrices::ExpandedLinearAlgebra);
}

}  // namespace xla
