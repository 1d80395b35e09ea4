#include "xla/passes/memory/one_hot.h"

#include "xla/analysis/match.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using formula::Term;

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

}  // namespace

Pass OneHotScattersToSelects() {
  return {"one-hot-scatters-to-selects", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module))
              changed |= Rewrite(module, *computation, AsSelect);
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla
