#include "xla/passes/expand/tridiagonal.h"

#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/passes/expand/expansions.h"
#include "xla/passes/expand/jax_calls.h"

namespace xla {
namespace {

using formula::Term;
using formula::Terms;

// An equation: three coefficients from the column at hand on, each [batch], and the right-hand sides, [batch, count].
constexpr int kRightSides = 3, kEquationParts = 4;

Term EquationAt(Term all, Term row) { return Unstack(SliceAt(all, 0, row, 1), 0, 0); }
Term WithEquationAt(Term all, Term row, Term part) {
  return UpdateAt(all, 0, row, Reshape(part, Joined({1}, part.dims())));
}
Term ForEachSide(Term coefficient, Term model) { return Broadcast(coefficient, model.dims(), {0}); }

// Gaussian elimination with partial pivoting. Gives the equations of the upper triangle, which has three diagonals.
Terms EliminateLowerDiagonal(const Terms& system) {
  const int64_t rows = system[0].dims()[0];
  // The equations from the second on, with one of zeros after them; the one at hand; and the results.
  Terms state;
  for (const Term part : system) state.push_back(Pad(part, 0, 0, -1, 1));
  const auto first_of = [](Term part) { return Unstack(part, 0, 0); };
  state.insert(state.end(),
               {first_of(system[1]), first_of(system[2]), Like(first_of(system[1]), 0), first_of(system[kRightSides])});
  for (const Term part : system) state.push_back(Like(part, 0));
  state = formula::Repeat(rows, state, [](Term row, Terms& slots) {
    const absl::Span<Term> current(&slots[kEquationParts], kEquationParts), triangle(current.end(), kEquationParts);
    const Term swaps = Abs(EquationAt(slots[0], row)) > Abs(current[0]);
    Terms pivot, other;
    for (int i = 0; i < kEquationParts; ++i) {
      const Term next = EquationAt(slots[i], row);
      pivot.push_back(Select(ForEachSide(swaps, next), next, current[i]));
      other.push_back(Select(ForEachSide(swaps, next), current[i], next));
      triangle[i] = WithEquationAt(triangle[i], row, pivot[i]);
    }
    const auto reduced = [&](int i) { return other[i] - ForEachSide(other[0] / pivot[0], pivot[i]) * pivot[i]; };
    current[0] = reduced(1);
    current[1] = reduced(2);
    current[kRightSides] = reduced(kRightSides);
  });
  return {state.end() - kEquationParts, state.end()};
}

Term SubstituteBackwards(const Terms& triangle) {
  enum { kSolution = kEquationParts, kNext, kAfterNext };
  const int64_t rows = triangle[0].dims()[0];
  const Term zeros = Like(Unstack(triangle[kRightSides], 0, 0), 0);
  Terms state = triangle;
  state.insert(state.end(), {Like(triangle[kRightSides], 0), zeros, zeros});
  return formula::Repeat(rows, state, [&](Term step, Terms& slots) {
    const Term row = (rows - 1) - step, sides = EquationAt(slots[kRightSides], row);
    const auto coefficient = [&](int i) { return ForEachSide(EquationAt(slots[i], row), sides); };
    const Term x = (sides - coefficient(2) * slots[kAfterNext] - coefficient(1) * slots[kNext]) / coefficient(0);
    slots[kSolution] = WithEquationAt(slots[kSolution], row, x);
    slots[kAfterNext] = slots[kNext];
    slots[kNext] = x;
  })[kSolution];
}

absl::StatusOr<HloInstruction*> ExpandedTridiagonalSolve(const HloInstruction& call, Emitter& e) {
  const int64_t rows = call.operand(0)->dims().back(), batch = call.operand(0)->shape().elements() / rows;
  const auto swap_first_two = [&](Term x) {
    Ints order = Sequence(x.rank());
    std::swap(order[0], order[1]);
    return x.With(MakeTranspose(e, x.get(), order));
  };
  // With the rows outermost, each step works on whole vectors of systems.
  Terms system = formula::ToTerms(e, call.operands());
  for (int i = 0; i < kEquationParts; ++i)
    system[i] = swap_first_two(
        Reshape(system[i], i < kRightSides ? Ints{batch, rows} : Ints{batch, rows, system[i].dims().back()}));
  system[2] = Pad(Slice(system[2], 0, 0, rows - 1), 0, 0, 0, 1);  // Its last element lies outside the matrix.
  const Terms triangle = EliminateLowerDiagonal(system);

  // LAPACK leaves the triangle in the diagonals, and gives the first pivot that is zero, counted from 1.
  const Term outermost = Select(formula::Iota(e, S32, {rows, batch}, 0) == 0, system[0], Pad(triangle[2], 0, 0, 1, -1));
  Terms results = {outermost, triangle[0], triangle[1], SubstituteBackwards(triangle)};
  for (int i = 0; i < kEquationParts; ++i) results[i] = Reshape(swap_first_two(results[i]), call.operand(i)->dims());
  const Term places = Select(triangle[0] == 0, formula::Iota(e, S32, {rows, batch}, 0), rows);
  const Term first = Reduce(HloOpcode::kMinimum, places, rows, {0});
  results.push_back(Reshape(Select(first == rows, 0, first + 1), call.shape().tuple_shapes().back().dimensions()));
  return FromResults(results);
}

}  // namespace

Pass ExpandTridiagonalSolves() {
  return Expansion("expand-tridiagonal-solves", IsTridiagonalSolve, ExpandedTridiagonalSolve);
}

}  // namespace xla
