// Long reductions in pairwise order, and the independent parts of a variadic one each by itself.
#include <algorithm>
#include <numeric>

#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

// The rounding error of terms that are combined in a row grows with their number.
constexpr int64_t kMaxTermsInRow = 128;
constexpr int64_t kMaxNarrowTermsInRow = 4;

bool Rounds(std::optional<HloOpcode> plain, PrimitiveType type) {
  return (plain == kAdd || plain == kMultiply) && IsFloat(ComponentType(type));
}

// By array: the operation that reduces it alone, if that is needed for accuracy or leaves nothing else to do.
std::vector<std::optional<HloOpcode>> SeparateReducers(const HloInstruction& x) {
  std::vector<std::optional<HloOpcode>> plain;
  for (int64_t i = 0; i < ArrayCount(x); ++i) plain.push_back(PlainReducer(*x.callee(), i));
  if (std::ranges::count(plain, std::optional<HloOpcode>()) == 0) return plain;
  for (int64_t i = 0; i < ArrayCount(x); ++i) {
    if (!Rounds(plain[i], x.operand(i)->type())) plain[i].reset();
  }
  return plain;
}

bool IsSeparable(const HloInstruction& x) {
  return IsReduction(x) && x.shape().IsTuple() &&
         std::ranges::any_of(SeparateReducers(x), &std::optional<HloOpcode>::has_value);
}

absl::StatusOr<HloInstruction*> Separate(const HloInstruction& x, Emitter& e) {
  HloInstruction* together = e.Copy(x, x.operands());
  Instructions results;
  for (const std::optional<HloOpcode> plain : SeparateReducers(x)) {
    const int64_t i = std::ssize(results);
    results.push_back(!plain
                          ? e.Element(together, i)
                          : e.Make(x.opcode(), x.shape().tuple_shapes(i), {x.operand(i), x.operand(ArrayCount(x) + i)},
                                   x.attributes(), {MakeBinaryComputation(e.module(), *plain, x.operand(i)->type())}));
  }
  return e.Tuple(results);
}

// `count` windows along one dimension, `stride` apart, each of `size` elements that are `dilation` apart.
struct Windows {
  int64_t count = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
};

Windows WindowsAlong(const HloInstruction& x, int64_t dimension) {
  const int64_t extent = x.operand(0)->dims()[dimension];
  if (x.Is(kReduce)) return Contains(x.ints(Attr::kDimensions), dimension) ? Windows{1, extent} : Windows{extent};
  return {x.shape().Leaves()[0].dimensions(dimension), x.ints(Attr::kWindowSizes)[dimension],
          x.ints(Attr::kWindowStrides)[dimension], x.ints(Attr::kWindowDilations)[dimension]};
}

Terms Strided(Terms arrays, int64_t dimension, int64_t first, int64_t count, int64_t stride) {
  Ints starts(arrays[0].rank(), 0);
  Ints limits = ToInts(arrays[0].dims());
  Ints strides(starts.size(), 1);
  starts[dimension] = first;
  limits[dimension] = first + (count - 1) * stride + 1;
  strides[dimension] = stride;
  for (Term& array : arrays) array = array.With(MakeSlice(array.emitter(), array.get(), starts, limits, strides));
  return arrays;
}

Terms Combine(const HloComputation& reducer, Terms earlier, const Terms& later) {
  earlier.insert(earlier.end(), later.begin(), later.end());
  return MapElements(reducer, earlier);
}

// Each window's total. Neighbours are combined first, and overlapping windows share those pairs. The terms keep their
// order, and no initial value enters.
Terms ReducePairwise(const HloComputation& reducer, const Terms& arrays, int64_t dimension, Windows windows) {
  const auto [count, size, stride, dilation] = windows;
  const auto term = [&](int64_t i) { return Strided(arrays, dimension, i * dilation, count, stride); };
  if (size == 1) return term(0);
  const int64_t step = count == 1 ? 2 * dilation : std::gcd(stride, 2 * dilation);
  const Windows halves = {count, size / 2, count == 1 ? 1 : stride / step, 2 * dilation / step};
  const int64_t length = (count - 1) * halves.stride + (halves.size - 1) * halves.dilation + 1;
  const Terms pairs =
      Combine(reducer, Strided(arrays, dimension, 0, length, step), Strided(arrays, dimension, dilation, length, step));
  const Terms totals = ReducePairwise(reducer, pairs, dimension, halves);
  return size % 2 == 0 ? totals : Combine(reducer, totals, term(size - 1));
}

// Windows that lie side by side are the rows of a reshaped array, which a reduce is quicker at.
Term ReduceTiles(HloComputation* reducer, Term array, int64_t dimension, Windows windows) {
  Ints dims = ToInts(array.dims());
  dims[dimension] = windows.size;
  dims.insert(dims.begin() + dimension, windows.count);
  const Term rows = Reshape(Slice(array, dimension, 0, windows.count * windows.size), dims);
  HloInstruction* identity = MakeConstant(array.emitter(), IdentityOf(*PlainReducer(*reducer), array.type()));
  return array.With(MakeReduce(array.emitter(), {rows.get(), identity}, {dimension + 1}, reducer));
}

bool OnlyChooses(const HloComputation& reducer) {
  return std::ranges::all_of(reducer.instructions(), [](const HloInstruction* x) {
    return x->callees().empty() && (!x->IsElementwise() || !IsFloat(ComponentType(x->type())) || x->Is(kSelect) ||
                                    x->Is(kMaximum) || x->Is(kMinimum) || x->Is(kAbs));
  });
}

// Backends take care of a plain reduce, and of the scans, which are the windows that still have padding.
bool IsLong(const HloInstruction& x) {
  if (!IsReduction(x) || x.HasSideEffect() || x.shape().Leaves()[0].elements() == 0) return false;
  const std::optional<HloOpcode> plain = PlainReducer(*x.callee());
  const bool is_plain = plain && (plain == kAdd || !IsComplex(x.type()));  // Others become variadic once split.
  if (x.Is(kReduce) && (is_plain || OnlyChooses(*x.callee()))) return false;
  if (!std::ranges::all_of(Joined(x.ints(Attr::kPadLow), x.ints(Attr::kPadHigh)), std::logical_not())) return false;
  const bool rounds_narrowly =
      !is_plain && !OnlyChooses(*x.callee()) && std::ranges::any_of(x.operands(), IsNarrowFloat, &HloInstruction::type);
  const Ints sizes =
      x.Is(kReduce) ? Pick(x.operand(0)->dims(), x.ints(Attr::kDimensions)) : ToInts(x.ints(Attr::kWindowSizes));
  return Product(sizes) > (rounds_narrowly ? kMaxNarrowTermsInRow : kMaxTermsInRow);
}

absl::StatusOr<HloInstruction*> ExpandPairwise(const HloInstruction& x, Emitter& e) {
  Terms arrays = formula::ToTerms(e, x.operands().first(ArrayCount(x)));
  Terms inits = formula::ToTerms(e, x.operands().last(ArrayCount(x)));
  HloComputation* reducer = x.callee();
  const std::optional<HloOpcode> plain = PlainReducer(*reducer);
  if (plain && IsNarrowFloat(x.type())) {
    arrays = {Convert(arrays[0], F32)};
    inits = {Convert(inits[0], F32)};
    reducer = MakeBinaryComputation(e.module(), *plain, F32);
  }
  for (int64_t dimension = arrays[0].rank() - 1; dimension >= 0; --dimension) {
    const Windows windows = WindowsAlong(x, dimension);
    const bool are_tiles = windows.dilation == 1 && (windows.count == 1 || windows.stride == windows.size);
    arrays = plain && are_tiles && windows.size > 1 && (!IsComplex(x.type()) || plain == kAdd)
                 ? Terms{ReduceTiles(reducer, arrays[0], dimension, windows)}
                 : ReducePairwise(*reducer, arrays, dimension, windows);
  }
  const std::vector<Shape> shapes = x.shape().Leaves();
  for (Term& init : inits) init = Broadcast(init, arrays[0].dims());
  Terms results = Combine(*reducer, inits, arrays);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = Convert(Reshape(results[i], shapes[i].dimensions()), shapes[i].element_type());
  return FromResults(results);
}

}  // namespace

Pass SeparateReductions() { return Expansion("separate-reductions", IsSeparable, Separate); }
Pass ExpandLongReductions() { return Expansion("expand-long-reductions", IsLong, ExpandPairwise); }

}  // namespace xla
