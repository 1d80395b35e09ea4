#include "xla/passes/sharding/decompose.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "xla/analysis/reducers.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/passes/expand/windows.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

constexpr int64_t kMaxJoinedArrays = 8;  // Each costs a select of the whole shard.
constexpr int kMaxFoldedInstructions = 64;
constexpr int64_t kMaxFoldedElements = 64;

// The value, if a few operations make it from constants.
std::optional<Literal> Folded(const HloInstruction& x, int& budget) {
  if (x.Is(kReshard) && --budget >= 0) return Folded(*x.operand(0), budget);
  if (--budget < 0 || !x.shape().IsArray() || x.shape().elements() > kMaxFoldedElements ||
      !(x.Is(kConstant) || x.IsElementwise() || HasTrait(x.opcode(), kMovesData))) {
    return std::nullopt;
  }
  std::vector<Literal> operands;
  for (const HloInstruction* operand : x.operands()) {
    std::optional<Literal> value = Folded(*operand, budget);
    if (!value) return std::nullopt;
    operands.push_back(*std::move(value));
  }
  absl::StatusOr<Literal> value = EvaluateInstruction(x, operands);
  return value.ok() ? std::optional(*std::move(value)) : std::nullopt;
}

std::optional<Ints> FoldedIntegers(InstructionSpan arrays) {
  Ints integers;
  int budget = kMaxFoldedInstructions;
  for (const HloInstruction* array : arrays) {
    const std::optional<Literal> value = Folded(*array, budget);
    if (!value) return std::nullopt;
    for (int64_t i = 0; i < array->shape().elements(); ++i) integers.push_back(value->GetInteger(i));
  }
  return integers;
}

Term CutAs(Term x, const Sharding& sharding) {
  return x.With(x.emitter().Make(kReshard, x.get()->shape(), {x.get()}, WithShardings({sharding, sharding})));
}

// Makes two dimensions of one: the pieces, and the positions in each.
Term InPieces(Term x, int64_t dimension, int64_t pieces) {
  Ints dims = ToInts(x.dims());
  dims[dimension] /= pieces;
  dims.insert(dims.begin() + dimension, pieces);
  return Reshape(x, dims);
}

Terms Both(Terms first, const Terms& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Decomposer {
 public:
  Decomposer(Emitter& e, const HloInstruction& op, absl::Span<const Sharding> have, const Sharding* wanted)
      : e_(e), op_(op), have_(have), wanted_(wanted) {}

  Terms Run() {
    switch (op_.opcode()) {
      case kConcatenate:
        return Concatenate();
      case kDynamicUpdateSlice:
        return UpdateSlice();
      case kScatter:
        return ScatterOneWindow();
      case kReduce:
        return FirstExtreme();
      case kReduceWindow:
        return Scan();
      case kTopK:
        return TopK();
      default:
        return {};
    }
  }

 private:
  Terms Operands() {
    for (const HloInstruction* operand : op_.operands()) e_.computation().AddParameter(operand->shape());
    return formula::ToTerms(e_, e_.computation().parameters());
  }

  // Into how many equal pieces the first operand is cut along the dimension, if several.
  std::optional<int64_t> EqualPieces(int64_t dimension) const {
    const int64_t pieces = have_[0].dims[dimension].pieces;
    if (pieces == 1 || op_.operand(0)->dims()[dimension] % pieces != 0 || op_.operand(0)->shape().elements() == 0)
      return std::nullopt;
    return pieces;
  }

  // As the first operand is cut, but for one dimension.
  Term Gathered(Term x, int64_t dimension) const {
    Sharding sharding = have_[0];
    sharding.dims[dimension] = {};
    return x.With(e_.Element(CutAs(x.With(e_.Tuple({x.get()})), sharding).get(), 0));
  }

  // Pads `part` to the result's shape, which a partition can do for its own shard. Gives that, and where the part is.
  std::pair<Term, Term> Placed(Term part, IntSpan starts, const Sharding& sharding) {
    Ints high = ToInts(op_.dims());
    Term is_inside = CutAs(formula::Filled(e_, PRED, op_.dims(), 1), sharding);
    for (int64_t d = 0; d < part.rank(); ++d) {
      high[d] -= starts[d] + part.dims()[d];
      const Term position = CutAs(formula::Iota(e_, formula::IndexType(op_.dims()[d]), op_.dims(), d), sharding);
      if (starts[d] > 0) is_inside = is_inside & (position >= starts[d]);
      if (high[d] > 0) is_inside = is_inside & (position < starts[d] + part.dims()[d]);
    }
    HloInstruction* any = MakeConstant(e_, Literal(Shape(part.type(), {})));
    return {CutAs(part.With(MakePad(e_, part.get(), any, starts, high, Ints(high.size()))), sharding), is_inside};
  }

  Terms Concatenate() {
    const int64_t dimension = op_.integer(Attr::kDimension);
    const auto size = [](const HloInstruction* x) { return x->shape().elements(); };
    const Sharding& sharding =
        wanted_ ? *wanted_ : have_[std::ranges::max_element(op_.operands(), {}, size) - op_.operands().begin()];
    if (sharding.dims[dimension].is_whole() || op_.operand_count() > kMaxJoinedArrays) return {};
    Term result;
    Ints starts(op_.dims().size());
    for (const Term part : Operands()) {
      const auto [placed, is_inside] = Placed(part, starts, sharding);
      result = result.get() ? Select(is_inside, placed, result) : placed;
      starts[dimension] += part.dims()[dimension];
    }
    return {result};
  }

  // Whether a block of the result lies inside it, and takes only part of one of these dimensions that is cut.
  bool CrossesCut(IntSpan starts, IntSpan sizes, IntSpan dimensions) const {
    for (size_t d = 0; d < starts.size(); ++d) {
      if (starts[d] < 0 || starts[d] > op_.dims()[d] - sizes[d]) return false;
    }
    return std::ranges::any_of(dimensions,
                               [&](int64_t d) { return !have_[0].dims[d].is_whole() && sizes[d] < op_.dims()[d]; });
  }

  Terms UpdateSlice() {
    const std::optional<Ints> starts = FoldedIntegers(op_.operands().subspan(2));
    if (!starts || !CrossesCut(*starts, op_.operand(1)->dims(), Sequence(op_.shape().rank()))) return {};
    const Terms operands = Operands();
    const auto [placed, is_inside] = Placed(operands[1], *starts, have_[0]);
    return {Select(is_inside, placed, operands[0])};
  }

  // As JAX writes x.at[1:-1].set(y).
  Terms ScatterOneWindow() {
    const IntSpan mapped = op_.ints(Attr::kIndexMap);
    if (op_.operand_count() != 3 || !op_.ints(Attr::kOperandBatchingDims).empty() || mapped.empty() ||
        op_.operand(1)->shape().elements() != std::ssize(mapped) || !ActsOnSingleElements(*op_.callee())) {
      return {};
    }
    const std::optional<Ints> index = FoldedIntegers({op_.operand(1)});
    if (!index) return {};
    const Ints kept = Complement(op_.shape().rank(), op_.ints(Attr::kCollapsedDims));
    Ints starts(op_.shape().rank()), sizes(op_.shape().rank(), 1);
    for (size_t i = 0; i < mapped.size(); ++i) starts[mapped[i]] = (*index)[i];
    for (size_t i = 0; i < kept.size(); ++i) sizes[kept[i]] = op_.operand(2)->dims()[op_.ints(Attr::kWindowDims)[i]];
    if (!CrossesCut(starts, sizes, kept)) return {};
    const Terms operands = Operands();
    const auto [placed, is_inside] = Placed(Reshape(operands[2], sizes), starts, have_[0]);
    return {Select(is_inside, MapElements(*op_.callee(), {operands[0], placed})[0], operands[0])};
  }

  // The best of each piece, and then the best of those.
  Terms FirstExtreme() {
    if (!FindsFirstExtreme(op_) || BitWidth(op_.operand(1)->type()) < 32) return {};
    const int64_t dimension = op_.ints(Attr::kDimensions)[0];
    const std::optional<int64_t> pieces = EqualPieces(dimension);
    if (!pieces) return {};
    const Terms operands = Operands();
    const auto reduce = [&](Term values, Term positions, int64_t along) {
      return Results(values.With(
          MakeReduce(e_, ToInstructions(Terms{values, positions, operands[2], operands[3]}), {along}, op_.callee())));
    };
    const Term values = InPieces(operands[0], dimension, *pieces);
    const PrimitiveType type = operands[1].type();
    const Terms best = reduce(values, formula::Iota(e_, type, values.dims(), dimension + 1), dimension + 1);
    return reduce(best[0], best[1] + formula::Iota(e_, type, best[1].dims(), dimension) * values.dims()[dimension + 1],
                  dimension);
  }

  Terms Cumulative(const Terms& arrays, const Terms& initial, int64_t dimension, bool forward) {
    const Ints ones(arrays[0].rank(), 1);
    Ints sizes = ones, padding(ones.size());
    sizes[dimension] = arrays[0].dims()[dimension];
    padding[dimension] = sizes[dimension] - 1;
    Attributes window;
    window.SetInts(Attr::kWindowSizes, sizes).SetInts(forward ? Attr::kPadLow : Attr::kPadHigh, padding);
    window.SetInts(forward ? Attr::kPadHigh : Attr::kPadLow, Ints(ones.size()));
    for (const Attr key : {Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations})
      window.SetInts(key, ones);
    const Shape shape = op_.shape().IsTuple() ? TupleOfShapes(ToInstructions(arrays)) : arrays[0].get()->shape();
    return Results(
        Term(e_, e_.Make(kReduceWindow, shape, ToInstructions(Both(arrays, initial)), window, op_.callees())));
  }

  // Each piece scans by itself, and then takes in the total of those before it.
  Terms Scan() {
    const std::optional<int64_t> along = op_.operand(0)->dims().empty() ? std::nullopt : CumulativeDimension(op_);
    const std::optional<int64_t> pieces = along ? EqualPieces(*along) : std::nullopt;
    if (!pieces || !ActsOnSingleElements(*op_.callee())) return {};
    const int64_t dimension = *along;
    const bool forward = op_.ints(Attr::kPadLow)[dimension] > 0;
    Terms arrays = Operands(), neutral, totals;
    const Terms initial(arrays.begin() + std::ssize(arrays) / 2, arrays.end());
    arrays.resize(initial.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      arrays[i] = InPieces(arrays[i], dimension, *pieces);
      neutral.push_back(Neutral(*op_.callee(), initial[i]));
    }
    const Terms own = Cumulative(arrays, neutral, dimension + 1, forward);
    const IntSpan dims = own[0].dims();
    for (size_t i = 0; i < own.size(); ++i) {
      const Term total = Gathered(Unstack(own[i], dimension + 1, forward ? dims[dimension + 1] - 1 : 0), dimension);
      totals.push_back(Pad(total, neutral[i], dimension, forward ? 1 : -1, forward ? -1 : 1));
    }
    Terms others = Cumulative(totals, initial, dimension, forward);
    for (Term& total : others)
      total = Broadcast(CutAs(total, have_[0]), dims, Complement(std::ssize(dims), {dimension + 1}));
    Terms results = MapElements(*op_.callee(), forward ? Both(others, own) : Both(own, others));
    for (Term& result : results) result = Reshape(result, op_.operand(0)->dims());
    return results;
  }

  // The best k of each piece, and then the best of those. They stay in order, so ties go to the first.
  Terms TopK() {
    const int64_t last = op_.operand(0)->shape().rank() - 1, k = op_.integer(Attr::kK);
    const std::optional<int64_t> pieces = EqualPieces(last);
    if (!pieces || k == 0 || k * *pieces >= op_.operand(0)->dims()[last]) return {};
    const auto best_of = [&](Term x) {
      Ints dims = ToInts(x.dims());
      dims.back() = k;
      std::vector<Shape> shapes;
      for (const Shape& result : op_.shape().tuple_shapes()) shapes.emplace_back(result.element_type(), dims);
      return Results(x.With(e_.Make(kTopK, Shape(std::move(shapes)), {x.get()}, op_.attributes())));
    };
    const Term values = InPieces(Operands()[0], last, *pieces);
    Terms candidates = best_of(values);
    candidates[1] =
        candidates[1] + formula::Iota(e_, candidates[1].type(), candidates[1].dims(), last) * values.dims().back();
    for (Term& x : candidates) x = Gathered(Reshape(x, Joined(values.dims().first(last), {k * *pieces})), last);
    Terms best = best_of(candidates[0]);
    Attributes lookup;
    lookup.SetInts(Attr::kOperandBatchingDims, Sequence(last)).SetInts(Attr::kIndicesBatchingDims, Sequence(last));
    lookup.SetInts(Attr::kCollapsedDims, {last}).SetInts(Attr::kIndexMap, {last});
    lookup.SetInt(Attr::kIndexVectorDim, last + 1).SetInts(Attr::kSliceSizes, Ints(last + 1, 1));
    best[1] = best[1].With(e_.Make(kGather, best[1].get()->shape(), {candidates[1].get(), best[1].get()}, lookup));
    return best;
  }

  Emitter& e_;
  const HloInstruction& op_;
  const absl::Span<const Sharding> have_;
  const Sharding* const wanted_;
};

}  // namespace

bool Decompose(Emitter& e, const HloInstruction& op, absl::Span<const Sharding> have, const Sharding* wanted) {
  const Terms results = Decomposer(e, op, have, wanted).Run();
  if (results.empty()) return false;
  e.computation().set_root(op.shape().IsTuple() ? e.Tuple(ToInstructions(results)) : results[0].get());
  return true;
}

void FoldSlicesOfPads(HloModule& module) {
  Rewrite(module, [](HloInstruction& slice, Emitter& e) -> HloInstruction* {
    if (!slice.Is(kSlice)) return nullptr;
    const HloInstruction* source = slice.operand(0);
    while (source->Is(kReshard)) source = source->operand(0);
    const HloInstruction& pad = *source;
    if (!pad.Is(kPad) || std::ranges::count(slice.ints(Attr::kSliceStrides), 1) != slice.shape().rank()) return nullptr;
    Ints low = ToInts(pad.ints(Attr::kPadLow)), high = ToInts(pad.ints(Attr::kPadHigh));
    for (size_t d = 0; d < low.size(); ++d) {
      low[d] -= slice.ints(Attr::kSliceStarts)[d];
      high[d] -= pad.dims()[d] - slice.ints(Attr::kSliceLimits)[d];
    }
    return MakePad(e, pad.operand(0), pad.operand(1), low, high, pad.ints(Attr::kPadInterior));
  });
}

}  // namespace xla
