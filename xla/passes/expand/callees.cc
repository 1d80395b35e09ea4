#include <algorithm>
#include <vector>

#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using formula::Positions;
using formula::Term;
using formula::Terms;

Terms OperandRange(const HloInstruction& x, Emitter& e, int64_t first, int64_t count) {
  return formula::ToTerms(e, x.operands().subspan(first, count));
}

Term IntegerList(Emitter& e, IntSpan values) {
  Literal list(Shape(S64, {static_cast<int64_t>(values.size())}));
  std::ranges::copy(values, list.mutable_data<int64_t>().begin());
  return {e, MakeConstant(e, list)};
}

// Combines each element of `updates`, in row-major order, into the element of `targets` at the row-major position that
// `places` gives for it.
Terms CombineInOrder(const HloComputation& combiner, const Terms& targets, const Terms& updates, Term places) {
  Terms state;
  for (const Term& target : targets) state.push_back(Flatten(target));
  for (const Term& update : updates) state.push_back(Flatten(update));
  state.push_back(Flatten(places));
  const size_t count = targets.size();
  state = Repeat(places.elements(), state, [&](Term i, Terms& arrays) {
    const auto element = [&](size_t k, Term position) { return Reshape(SliceAt(arrays[k], 0, position, 1), {}); };
    const Term place = element(2 * count, i);
    Instructions scalars;
    for (size_t k = 0; k < 2 * count; ++k) scalars.push_back(element(k, k < count ? place : i).get());
    const Terms results = Results(i.With(i.emitter().Inline(combiner, scalars)));
    for (size_t k = 0; k < count; ++k) arrays[k] = UpdateAt(arrays[k], 0, place, Flatten(results[k]));
  });
  state.resize(count);
  for (size_t k = 0; k < count; ++k) state[k] = Reshape(state[k], targets[k].dims());
  return state;
}

// Reduces `arrays` to their dimensions `kept`, with the callee and the initial values of `x`.
Terms ReduceInLoop(const HloInstruction& x, const Terms& arrays, IntSpan kept) {
  Emitter& e = arrays[0].emitter();
  const Ints dims = Pick(arrays[0].dims(), kept);
  Terms totals = OperandRange(x, e, x.operand_count() / 2, x.operand_count() / 2);
  for (Term& total : totals) total = Broadcast(total, dims);
  return CombineInOrder(*x.callee(), totals, arrays, Broadcast(Positions(e, S64, dims), arrays[0].dims(), kept));
}

// The windows are laid out side by side. They have no padding by now.
Terms ReduceWindowInLoop(const HloInstruction& x, Emitter& e) {
  Terms arrays = OperandRange(x, e, 0, x.operand_count() / 2);
  const int64_t rank = arrays[0].rank();
  const Ints dims = Joined(x.shape().Leaves()[0].dimensions(), x.ints(Attr::kWindowSizes));
  Term sources = formula::Filled(e, S64, dims, 0);
  for (int64_t i = 0; i < rank; ++i) {
    sources = sources * arrays[0].dims()[i] + formula::Iota(e, S64, dims, i) * x.ints(Attr::kWindowStrides)[i] +
              formula::Iota(e, S64, dims, rank + i) * x.ints(Attr::kWindowDilations)[i];
  }
  for (Term& array : arrays)
    array = Product(dims) == 0 ? Reshape(Slice(Flatten(array), 0, 0, 0), dims) : Take(Flatten(array), 0, sources);
  return ReduceInLoop(x, arrays, Sequence(rank));
}

// For each element of the updates, whether its whole window lies inside the operand.
Term WindowsInside(const HloInstruction& scatter, Term indices, IntSpan window, IntSpan update_dims) {
  const int64_t vector_dim = scatter.integer(Attr::kIndexVectorDim);
  if (vector_dim == indices.rank()) indices = Reshape(indices, Joined(indices.dims(), {1}));
  indices = Convert(indices, S64);
  Ints last_starts;
  for (const int64_t i : scatter.ints(Attr::kIndexMap))
    last_starts.push_back(scatter.operand(0)->dims()[i] - window[i]);
  const Term last = Broadcast(IntegerList(indices.emitter(), last_starts), indices.dims(), {vector_dim});
  return Broadcast(Reduce(HloOpcode::kAnd, (indices >= 0) & (indices <= last), 1, {vector_dim}), update_dims,
                   Complement(static_cast<int64_t>(update_dims.size()), scatter.ints(Attr::kWindowDims)));
}

Terms ScatterInLoop(const HloInstruction& scatter, Emitter& e) {
  const int64_t count = scatter.operand_count() / 2;
  Terms targets = OperandRange(scatter, e, 0, count);
  const Term indices(e, scatter.operand(count));
  Terms updates = OperandRange(scatter, e, count + 1, count);
  const Term model = targets[0];
  if (model.elements() == 0 || updates[0].elements() == 0) return targets;

  // The gather with the same dimension numbers finds each update's place.
  Ints window(model.rank(), 1);
  const Ints spanned =
      Complement(model.rank(), Joined(scatter.ints(Attr::kCollapsedDims), scatter.ints(Attr::kOperandBatchingDims)));
  for (size_t i = 0; i < spanned.size(); ++i)
    window[spanned[i]] = updates[0].dims()[scatter.ints(Attr::kWindowDims)[i]];
  Attributes attributes = scatter.attributes();
  attributes.SetInts(Attr::kSliceSizes, window).SetInt(Attr::kUniqueIndices, false);
  const Term places(e, e.Make(HloOpcode::kGather, Shape(S64, updates[0].dims()),
                              {Positions(e, S64, model.dims()).get(), indices.get()}, attributes));
  // What is dropped goes to a spare element at the end.
  const Term inside = WindowsInside(scatter, indices, window, places.dims());
  for (Term& target : targets) target = Pad(Flatten(target), 0, 0, 0, 1);
  // Whole windows go one after the other, so that of two that overlap the last one wins.
  const IntSpan window_dims = scatter.ints(Attr::kWindowDims);
  const Ints order = Joined(Complement(places.rank(), window_dims), window_dims);
  const auto ordered = [&](Term x) { return x.With(MakeTranspose(e, x.get(), order)); };
  std::ranges::transform(updates, updates.begin(), ordered);
  targets = CombineInOrder(*scatter.callee(), targets, updates, ordered(Select(inside, places, model.elements())));
  for (Term& target : targets) target = Reshape(Slice(target, 0, 0, model.elements()), model.dims());
  return targets;
}

// A bitonic network, in the form where every exchange moves the lesser element down, so that the length need not be a
// power of two. Each stage pairs the positions that differ by one mask. First positions break ties.
Terms SortInLoop(const HloInstruction& sort, Emitter& e) {
  Terms state = formula::ToTerms(e, sort.operands());
  const size_t count = state.size();
  const int64_t dimension = sort.integer(Attr::kDimension);
  const IntSpan dims = state[0].dims();
  const int64_t n = dims[dimension];
  if (Product(dims) == 0) return state;
  Ints masks;
  for (int64_t run = 1; run < n; run *= 2) {
    masks.push_back(2 * run - 1);
    for (int64_t gap = run / 2; gap > 0; gap /= 2) masks.push_back(gap);
  }
  state.push_back(formula::Iota(e, S64, dims, dimension));
  state.push_back(IntegerList(e, masks));
  state = Repeat(static_cast<int64_t>(masks.size()), state, [&](Term stage, Terms& arrays) {
    const Term position = formula::Iota(stage.emitter(), S64, {n}, 0);
    Term partner = position ^ Reshape(SliceAt(arrays.back(), 0, stage, 1), {});
    partner = Select(partner < n, partner, position);
    Terms theirs;
    for (size_t k = 0; k <= count; ++k) theirs.push_back(Take(arrays[k], dimension, partner));
    const auto less = [&](const Terms& a, const Terms& b) {
      Terms pairs;
      for (size_t k = 0; k < count; ++k) pairs.insert(pairs.end(), {a[k], b[k]});
      return MapElements(*sort.callee(), pairs)[0];
    };
    const Term ours_less = less(arrays, theirs);
    const Term ours_first = Select(ours_less ^ less(theirs, arrays), ours_less, arrays[count] < theirs[count]);
    const Term exchange = ours_first ^ Broadcast(position < partner, dims, {dimension});
    for (size_t k = 0; k <= count; ++k) arrays[k] = Select(exchange, theirs[k], arrays[k]);
  });
  state.resize(count);
  return state;
}

bool HasComplicatedCallee(const HloInstruction& x) {
  return (x.Is(HloOpcode::kReduce) || x.Is(HloOpcode::kReduceWindow) || x.Is(HloOpcode::kScatter) ||
          x.Is(HloOpcode::kSort)) &&
         !IsScalarCallee(*x.callee());
}

absl::StatusOr<HloInstruction*> ExpandCaller(const HloInstruction& x, Emitter& e) {
  const HloComputation& callee = *x.callee();
  if (ActsOnSingleElements(callee)) {
    std::vector<PrimitiveType> types;
    for (const HloInstruction* parameter : callee.parameters()) types.push_back(parameter->type());
    HloComputation* scalar = MakeScalarCallee(e.module(), callee.name(), types,
                                              [&](const Terms& parameters) { return MapElements(callee, parameters); });
    return e.Make(x.opcode(), x.shape(), x.operands(), x.attributes(), {scalar});
  }
  if (x.Is(HloOpcode::kSort)) return FromResults(SortInLoop(x, e));
  if (x.Is(HloOpcode::kScatter)) return FromResults(ScatterInLoop(x, e));
  if (x.Is(HloOpcode::kReduceWindow)) return FromResults(ReduceWindowInLoop(x, e));
  const Terms arrays = OperandRange(x, e, 0, x.operand_count() / 2);
  return FromResults(ReduceInLoop(x, arrays, Complement(arrays[0].rank(), x.ints(Attr::kDimensions))));
}

bool IsMap(const HloInstruction& x) { return x.Is(HloOpcode::kMap); }

absl::StatusOr<HloInstruction*> ExpandOneMap(const HloInstruction& map, Emitter& e) {
  return FromResults(MapElements(*map.callee(), formula::ToTerms(e, map.operands())));
}

}  // namespace

Pass ExpandMap() { return Expansion("expand-map", IsMap, ExpandOneMap); }
Pass ExpandCallees() { return Expansion("expand-callees", HasComplicatedCallee, ExpandCaller); }

}  // namespace xla
