#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using formula::Term;
using formula::Terms;

constexpr int64_t kNowhere = -1;  // The position of padding.

// For each window, the element of `positions` at which the operand's value is selected.
Term SelectedPositions(const HloInstruction& x, Term positions) {
  Emitter& e = positions.emitter();
  const PrimitiveType type = x.operand(0)->type();
  const PrimitiveType index = positions.type();
  // Like any reducer of a window, it meets the elements in row-major order.
  HloComputation* reducer = MakeScalarCallee(e.module(), "select", {type, index, type, index}, [&](const Terms& p) {
    const Term keep = (p[3] < 0) | ((p[1] >= 0) & MapElements(*x.callee(0), {p[0], p[2]})[0]);
    return Terms{Select(keep, p[0], p[2]), Select(keep, p[1], p[3])};
  });
  const IntSpan dims = x.operand(1)->dims();
  const Instructions operands = {x.operand(0), positions.get(), formula::Filled(e, type, {}, 0).get(),
                                 formula::Filled(e, index, {}, kNowhere).get()};
  const Shape shape(std::vector<Shape>{Shape(type, dims), Shape(index, dims)});
  return {e, e.Element(e.Make(HloOpcode::kReduceWindow, shape, operands, x.attributes(), {reducer}), 1)};
}

// Whether each window stays within its own stride.
bool WindowsAreApart(const HloInstruction& x) {
  for (int64_t i = 0; i < x.shape().rank(); ++i) {
    const int64_t extent = (x.ints(Attr::kWindowSizes)[i] - 1) * x.ints(Attr::kWindowDilations)[i] + 1;
    if (extent > x.ints(Attr::kWindowStrides)[i] || x.ints(Attr::kBaseDilations)[i] != 1) return false;
    if (x.ints(Attr::kWindowStrides)[i] > x.dims()[i] || x.ints(Attr::kPadLow)[i] >= extent) return false;
  }
  return true;
}

// Gives each element of the operand the value of the window in whose stride it lies.
Term SpreadOverStrides(const HloInstruction& x, Term per_window, Term elsewhere) {
  Emitter& e = per_window.emitter();
  Ints split;
  Ints kept;
  Ints merged;
  Ints low;
  Ints high;
  for (int64_t i = 0; i < per_window.rank(); ++i) {
    const int64_t stride = x.ints(Attr::kWindowStrides)[i];
    kept.push_back(static_cast<int64_t>(split.size()));
    split.push_back(per_window.dims()[i]);
    if (stride > 1) split.push_back(stride);
    merged.push_back(per_window.dims()[i] * stride);
    low.push_back(-x.ints(Attr::kPadLow)[i]);
    high.push_back(x.dims()[i] - merged[i] - low[i]);
  }
  const Term spread = Reshape(Broadcast(per_window, split, kept), merged);
  return {e, MakePad(e, spread.get(), elsewhere.Typed(e, spread.type()).get(), low, high, Ints(low.size(), 0))};
}

bool IsSelectAndScatter(const HloInstruction& x) { return x.Is(HloOpcode::kSelectAndScatter); }

absl::StatusOr<HloInstruction*> ExpandedSelectAndScatter(const HloInstruction& x, Emitter& e) {
  const Term source(e, x.operand(1));
  const Term init(e, x.operand(2));
  if (source.elements() == 0 || x.shape().elements() == 0) return Broadcast(init, x.dims()).get();
  const Term positions = formula::Positions(e, formula::IndexType(x.shape().elements()), x.dims());
  const Term selected = SelectedPositions(x, positions);
  if (WindowsAreApart(x)) {
    const Term combined = MapElements(*x.callee(1), {Broadcast(init, source.dims()), source})[0];
    return Select(SpreadOverStrides(x, selected, kNowhere) == positions, SpreadOverStrides(x, combined, init), init)
        .get();
  }
  const Term flat = Broadcast(init, {x.shape().elements()});
  HloInstruction* scatter = e.Make(HloOpcode::kScatter, flat.get()->shape(), {flat.get(), selected.get(), source.get()},
                                   Attributes()
                                       .SetInts(Attr::kCollapsedDims, {0})
                                       .SetInts(Attr::kIndexMap, {0})
                                       .SetInt(Attr::kIndexVectorDim, selected.rank()),
                                   {x.callee(1)});
  return MakeReshape(e, scatter, x.dims());
}

}  // namespace

Pass ExpandSelectAndScatter() {
  return Expansion("expand-select-and-scatter", IsSelectAndScatter, ExpandedSelectAndScatter);
}

}  // namespace xla
