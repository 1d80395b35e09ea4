// Rules for reduce, reduce-window and dot.
#include <algorithm>

#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

// With nothing left to reduce, each element is still combined with the initial value: 0 + -0.0 is not -0.0.
HloInstruction* DropReducedUnitDims(const HloInstruction& reduce, Simplifier& s) {
  const IntSpan from = reduce.operand(0)->dims();
  const IntSpan reduced = reduce.ints(Attr::kDimensions);
  if (!reduced.empty() && !Contains(Pick(from, reduced), 1)) return nullptr;
  Ints dims;
  Ints still_reduced;
  for (int64_t d = 0; d < std::ssize(from); ++d) {
    if (Contains(reduced, d)) {
      if (from[d] == 1) continue;
      still_reduced.push_back(std::ssize(dims));
    }
    dims.push_back(from[d]);
  }
  if (still_reduced.empty() && !IsScalarCallee(*reduce.callee())) return nullptr;
  const int64_t count = reduce.operand_count() / 2;
  Instructions operands(reduce.operands().begin(), reduce.operands().end());
  for (int64_t i = 0; i < count; ++i) operands[i] = MakeReshape(s, operands[i], dims);
  if (!still_reduced.empty()) return MakeReduce(s, operands, still_reduced, reduce.callee());
  std::rotate(operands.begin(), operands.begin() + count, operands.end());
  for (int64_t i = 0; i < count; ++i) operands[i] = MakeBroadcast(s, operands[i], dims);
  return FromResults(MapElements(*reduce.callee(), formula::ToTerms(s, operands)));
}

// reduce(transpose(a)) is a transpose of reduce(a), which reads along memory.
HloInstruction* ReduceBeforeTransposing(const HloInstruction& reduce, Simplifier& s) {
  const HloInstruction& transpose = *reduce.operand(0);
  if (!transpose.Is(HloOpcode::kTranspose) || !PlainReducer(*reduce.callee())) return nullptr;
  const IntSpan permutation = transpose.ints(Attr::kDimensions);
  Ints reduced = Pick(permutation, reduce.ints(Attr::kDimensions));
  std::ranges::sort(reduced);
  const Ints kept = Complement(std::ssize(permutation), reduced);
  Ints order;
  for (const int64_t d : permutation) {
    if (!Contains(reduced, d)) order.push_back(PositionOf(kept, d));
  }
  return MakeTranspose(s, MakeReduce(s, {transpose.operand(0), reduce.operand(1)}, reduced, reduce.callee()), order);
}

// A sum over windows of an array with zeros between its elements, as in the gradient of an average pool. A window of
// whole periods covers equally many elements wherever it lies, so it can step over them in a copy that repeats each.
HloInstruction* SkipHolesInWindows(const HloInstruction& sum, Simplifier& s) {
  const HloInstruction& pad = *sum.operand(0);
  if (!pad.Is(HloOpcode::kPad) || sum.operand_count() != 2 || PlainReducer(*sum.callee()) != HloOpcode::kAdd ||
      pad.operand(1) != sum.operand(1) || SplatFloat(*sum.operand(1)) != 0.0) {
    return nullptr;
  }
  Ints low = ToInts(pad.ints(Attr::kPadLow)), high = ToInts(pad.ints(Attr::kPadHigh));
  Ints holes = ToInts(pad.ints(Attr::kPadInterior));
  Ints sizes = ToInts(sum.ints(Attr::kWindowSizes)), dilations = ToInts(sum.ints(Attr::kWindowDilations));
  Ints spread, places, repeated;
  for (int64_t d = 0; d < pad.shape().rank(); ++d) {
    if (sum.ints(Attr::kPadLow)[d] != 0 || sum.ints(Attr::kPadHigh)[d] != 0 || sum.ints(Attr::kBaseDilations)[d] != 1)
      return nullptr;
    const int64_t period = dilations[d] == 1 && sizes[d] % (holes[d] + 1) == 0 ? holes[d] + 1 : 1;
    places.push_back(std::ssize(spread));
    spread.push_back(pad.operand(0)->dims()[d]);
    repeated.push_back(spread.back() * period);
    if (period == 1) continue;
    spread.push_back(period);
    low[d] -= holes[d];
    high[d] -= holes[d];
    holes[d] = 0;
    sizes[d] /= period;
    dilations[d] = period;
  }
  if (spread.size() == places.size()) return nullptr;
  HloInstruction* x = MakeReshape(s, MakeBroadcast(s, pad.operand(0), spread, places), repeated);
  x = MakePad(s, x, pad.operand(1), low, high, holes);
  if (Product(sizes) == 1 && x->dims() == sum.dims())
    return MakeElementwise(s, HloOpcode::kAdd, {x, MakeBroadcast(s, sum.operand(1), sum.dims())});
  Attributes window = sum.attributes();
  window.SetInts(Attr::kWindowSizes, sizes).SetInts(Attr::kWindowDilations, dilations);
  return s.Make(HloOpcode::kReduceWindow, sum.shape(), {x, sum.operand(1)}, std::move(window), sum.callees());
}

constexpr Attr kBatchDims[] = {Attr::kLhsBatchDims, Attr::kRhsBatchDims};
constexpr Attr kContractingDims[] = {Attr::kLhsContractingDims, Attr::kRhsContractingDims};

Ints FreeDims(const HloInstruction& dot, int side) {
  return Complement(dot.operand(side)->shape().rank(),
                    Joined(dot.ints(kBatchDims[side]), dot.ints(kContractingDims[side])));
}

// dot(transpose(a), b) is dot(a, b) on other dimensions, if the free ones keep their order.
HloInstruction* AbsorbTransposedOperand(const HloInstruction& dot, Simplifier& s) {
  for (const int side : {0, 1}) {
    const HloInstruction& transpose = *dot.operand(side);
    if (!transpose.Is(HloOpcode::kTranspose)) continue;
    const IntSpan permutation = transpose.ints(Attr::kDimensions);
    if (!std::ranges::is_sorted(Pick(permutation, FreeDims(dot, side)))) continue;
    Instructions operands = {dot.operand(0), dot.operand(1)};
    operands[side] = transpose.operand(0);
    Attributes attributes = dot.attributes();
    for (const Attr list : {kBatchDims[side], kContractingDims[side]}) {
      attributes.SetInts(list, Pick(permutation, dot.ints(list)));
    }
    return s.Make(HloOpcode::kDot, dot.shape(), operands, attributes);
  }
  return nullptr;
}

// transpose(dot(a, b)) is dot(b, a), if it only exchanges the free dimensions of a with those of b.
HloInstruction* AbsorbTransposedResult(const HloInstruction& transpose, Simplifier& s) {
  const HloInstruction& dot = *transpose.operand(0);
  if (!dot.Is(HloOpcode::kDot) || !s.HasOneUser(dot)) return nullptr;
  Ints exchange = Sequence(dot.shape().rank());
  const auto free = exchange.begin() + std::ssize(dot.ints(Attr::kLhsBatchDims));
  std::rotate(free, free + std::ssize(FreeDims(dot, 0)), exchange.end());
  if (transpose.ints(Attr::kDimensions) != IntSpan(exchange)) return nullptr;
  Attributes attributes;
  for (const int side : {0, 1}) {
    attributes.SetInts(kBatchDims[side], dot.ints(kBatchDims[1 - side]));
    attributes.SetInts(kContractingDims[side], dot.ints(kContractingDims[1 - side]));
  }
  s.set_origin(dot.origin());
  return s.Make(HloOpcode::kDot, transpose.shape(), {dot.operand(1), dot.operand(0)}, attributes);
}

constexpr OpcodeRule kReductionRules[] = {
    {HloOpcode::kDot, AbsorbTransposedOperand},      {HloOpcode::kReduce, DropReducedUnitDims},
    {HloOpcode::kReduce, ReduceBeforeTransposing},   {HloOpcode::kReduceWindow, SkipHolesInWindows},
    {HloOpcode::kTranspose, AbsorbTransposedResult},
};

}  // namespace

absl::Span<const OpcodeRule> ReductionRules() { return kReductionRules; }

}  // namespace xla
