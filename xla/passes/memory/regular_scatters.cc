#include "xla/passes/memory/regular_scatters.h"

#include <algorithm>
#include <optional>

#include "xla/analysis/match.h"
#include "xla/analysis/value_range.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using formula::Term;

constexpr int64_t kMinStridedElements = 32;
constexpr int kMaxIndexOperations = 8;

// `x` has a dimension for each of `places`, in any order, and some of size 1, for which the place is -1.
Term Spread(Term x, IntSpan places, IntSpan dims) {
  Ints sizes, kept, order;
  for (int64_t d = 0; d < x.rank(); ++d) {
    if (places[d] < 0) continue;
    sizes.push_back(x.dims()[d]);
    kept.push_back(places[d]);
  }
  Ints sorted = kept;
  std::ranges::sort(sorted);
  for (const int64_t place : sorted) order.push_back(PositionOf(kept, place));
  return Broadcast(x.With(MakeTranspose(x.emitter(), Reshape(x, sizes).get(), order)), dims, sorted);
}

HloInstruction* AsSelect(HloInstruction& scatter, Emitter& e) {
  if (!scatter.Is(HloOpcode::kScatter) || scatter.shape().IsTuple() || !SplatValue(*scatter.operand(0)) ||
      !IsScalarCallee(*scatter.callee())) {
    return nullptr;
  }
  const Term indices(e, scatter.operand(1)), updates(e, scatter.operand(2));
  const IntSpan dims = scatter.dims(), index_map = scatter.ints(Attr::kIndexMap);
  const IntSpan batch = scatter.ints(Attr::kOperandBatchingDims), window_dims = scatter.ints(Attr::kWindowDims);
  const Ints window = WindowOfScatter(scatter);
  if (index_map.empty() || indices.elements() != Product(Pick(dims, batch)) * std::ssize(index_map)) return nullptr;
  for (const int64_t d : Complement(std::ssize(dims), batch)) {
    if (window[d] != (Contains(index_map, d) ? 1 : dims[d])) return nullptr;
  }

  // Which of the array's dimensions each one of the indices and of the updates stands for.
  const int64_t vector_dim = scatter.integer(Attr::kIndexVectorDim);
  Ints index_places(indices.rank(), -1), update_places;
  for (size_t i = 0; i < batch.size(); ++i) index_places[scatter.ints(Attr::kIndicesBatchingDims)[i]] = batch[i];
  const Ints in_window = Complement(std::ssize(dims), Joined(batch, scatter.ints(Attr::kCollapsedDims)));
  for (int64_t d = 0, of_window = 0, of_indices = 0; d < updates.rank(); ++d) {
    if (Contains(window_dims, d)) {
      const int64_t place = in_window[of_window++];
      update_places.push_back(Contains(index_map, place) ? -1 : place);
    } else {
      of_indices += of_indices == vector_dim;
      update_places.push_back(index_places[of_indices++]);
    }
  }

  Term is_hit;
  for (int64_t i = 0; i < std::ssize(index_map); ++i) {
    const int64_t size = dims[index_map[i]];
    Term index = index_map.size() == 1 ? indices : Slice(indices, vector_dim, i, i + 1);
    // An index that is out of range, also once it has wrapped, meets no position.
    if (BitWidth(index.type()) < 32 || formula::IndexType(size) == S64)
      index = Convert(index, formula::IndexType(size));
    const Term is_here = Spread(index, index_places, dims) == formula::Iota(e, index.type(), dims, index_map[i]);
    is_hit = i == 0 ? is_here : is_hit & is_here;
  }
  const Term fill(e, scatter.operand(0));
  const Term old = Broadcast(fill.With(MakeConstant(e, *SplatValue(*fill.get()))), updates.dims());
  return Select(is_hit, Spread(MapElements(*scatter.callee(), {old, updates})[0], update_places, dims), fill).get();
}

// An integer array whose elements are `first + step * i` at position i along `dim`. If they are all equal, `dim` is -1.
struct Progression {
  WideInt first = 0, step = 0;
  int64_t dim = -1;
};

std::optional<Progression> ProgressionOf(const HloInstruction& x, int depth = kMaxIndexOperations);

std::optional<Progression> BeforeWrapping(const HloInstruction& x, int depth) {
  using enum HloOpcode;
  if (const std::optional<WideInt> value = SplatInteger(x)) return Progression{*value};
  if (x.Is(kIota)) return Progression{0, 1, x.integer(Attr::kDimension)};
  const int64_t count = x.shape().elements();
  if (x.Is(kConstant) && count > 1 && Contains(x.dims(), count)) {
    const WideInt first = IntegerAt(x.literal(), 0), step = IntegerAt(x.literal(), 1) - first;
    for (int64_t i = 2; i < count; ++i) {
      if (IntegerAt(x.literal(), i) != first + i * step) return std::nullopt;
    }
    return Progression{first, step, PositionOf(x.dims(), count)};
  }
  const bool is_binary = x.Is(kAdd) || x.Is(kMultiply);
  if (!is_binary && !x.Is(kBroadcast) && !x.Is(kReshape) && !x.Is(kConvert)) return std::nullopt;
  const std::optional<Progression> a = ProgressionOf(*x.operand(0), depth - 1);
  if (!a || x.Is(kConvert) || (!is_binary && a->dim < 0)) return a;
  if (x.Is(kBroadcast)) return Progression{a->first, a->step, x.ints(Attr::kDimensions)[a->dim]};
  if (x.Is(kReshape)) {
    const IntSpan from = x.operand(0)->dims();
    for (int64_t d = 0; d < x.shape().rank(); ++d) {
      if (x.dims()[d] == from[a->dim] && Product(x.dims().first(d)) == Product(from.first(a->dim)))
        return Progression{a->first, a->step, d};
    }
    return std::nullopt;
  }
  const std::optional<Progression> b = ProgressionOf(*x.operand(1), depth - 1);
  if (!b || (a->dim >= 0 && b->dim >= 0)) return std::nullopt;
  const int64_t dim = std::max(a->dim, b->dim);
  return x.Is(kAdd) ? Progression{a->first + b->first, a->step + b->step, dim}
                    : Progression{a->first * b->first, a->step * b->first + b->step * a->first, dim};
}

// Only those that do not go down, and that fit their type and 32 bits.
std::optional<Progression> ProgressionOf(const HloInstruction& x, int depth) {
  std::optional<Progression> found = depth > 0 && IsInteger(x.type()) ? BeforeWrapping(x, depth) : std::nullopt;
  if (!found || found->step < 0) return std::nullopt;
  const int64_t steps = found->dim < 0 ? 0 : x.dims()[found->dim] - 1;
  if (steps == 0 || found->step == 0) found = {found->first};
  const ValueRange range = {found->first, found->first + steps * found->step};
  return ValueRange::OfType(x.type()).Holds(range) && ValueRange::OfType(S32).Holds(range) ? found : std::nullopt;
}

HloInstruction* AsUpdateSlice(HloInstruction& scatter, Emitter& e) {
  if (!scatter.Is(HloOpcode::kScatter) || scatter.shape().IsTuple() || !IsScalarCallee(*scatter.callee()) ||
      !scatter.ints(Attr::kOperandBatchingDims).empty() ||
      scatter.operand(2)->shape().elements() < kMinStridedElements) {
    return nullptr;
  }
  HloInstruction *array = scatter.operand(0), *indices = scatter.operand(1);
  const Term updates(e, scatter.operand(2));
  const IntSpan index_map = scatter.ints(Attr::kIndexMap), window_dims = scatter.ints(Attr::kWindowDims);
  const int64_t rank = array->shape().rank(), vector_dim = scatter.integer(Attr::kIndexVectorDim);
  const bool is_stack = indices->Is(HloOpcode::kConcatenate) && indices->integer(Attr::kDimension) == vector_dim;
  const InstructionSpan components = is_stack ? indices->operands() : InstructionSpan(&indices, 1);
  const auto is_one = [&](auto* x) { return vector_dim == x->shape().rank() || x->dims()[vector_dim] == 1; };
  if (!std::ranges::all_of(components, is_one)) return nullptr;

  // Which of the array's dimensions each one of the updates stands for.
  Ints places(updates.rank(), -1), starts(rank), strides(rank, 1), sizes = WindowOfScatter(scatter);
  if (sizes.back() >= kMinStridedElements) return nullptr;  // Such rows are vectors already, and are combined in place.
  const Ints spanned = Complement(rank, scatter.ints(Attr::kCollapsedDims));
  for (size_t i = 0; i < spanned.size(); ++i) places[window_dims[i]] = sizes[spanned[i]] > 1 ? spanned[i] : -1;
  const Ints indexed_dims = Complement(updates.rank(), window_dims);
  for (size_t i = 0; i < index_map.size(); ++i) {
    const std::optional<Progression> index = ProgressionOf(*components[i]);
    if (!index) return nullptr;
    const int64_t d = index_map[i];
    starts[d] = static_cast<int64_t>(index->first);
    if (index->dim < 0) continue;
    const int64_t own = indexed_dims[index->dim - (index->dim > vector_dim)];
    if (sizes[d] > 1 || places[own] >= 0) return nullptr;
    places[own] = d;
    sizes[d] = updates.dims()[own];
    strides[d] = static_cast<int64_t>(index->step);
  }
  if (Product(sizes) != updates.elements()) return nullptr;  // Several go to one place.
  Ints limits(rank);
  for (int64_t d = 0; d < rank; ++d) {
    limits[d] = starts[d] + (sizes[d] - 1) * strides[d] + 1;
    if (starts[d] < 0 || limits[d] > array->dims()[d]) return nullptr;
  }
  const Term old(e, MakeSlice(e, array, starts, limits, strides));
  HloInstruction* values = MapElements(*scatter.callee(), {old, Spread(updates, places, sizes)})[0].get();
  Attributes where;
  where.SetInts(Attr::kSliceStarts, starts).SetInts(Attr::kSliceLimits, limits).SetInts(Attr::kSliceStrides, strides);
  return e.Make(HloOpcode::kUpdateSlice, scatter.shape(), {array, values}, std::move(where));
}

bool RewriteScatters(HloModule& module, HloInstruction* (*rewrite)(HloInstruction&, Emitter&)) {
  bool changed = false;
  for (HloComputation* computation : ControlFlowComputations(module)) changed |= Rewrite(module, *computation, rewrite);
  if (changed) module.RemoveDeadComputations();
  return changed;
}

}  // namespace

Pass OneHotScattersToSelects() {
  return {"one-hot-scatters-to-selects", [](HloModule& module) { return RewriteScatters(module, AsSelect); }};
}

Pass StridedScattersToUpdates() {
  return {"strided-scatters-to-updates", [](HloModule& module) { return RewriteScatters(module, AsUpdateSlice); }};
}

}  // namespace xla
