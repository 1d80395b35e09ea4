#include "xla/backends/cuda/passes/reduction_rewriters.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/backends/cuda/passes/layouts.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

// What one block reduces well: 1024 threads with 16 elements of a row each, or 32 with 128 of a column.
constexpr int64_t kMaxRow = 16384;
constexpr int64_t kMaxColumn = 4096;
// How many separate rows the block takes on as well.
constexpr int64_t kMaxRowsInOneStep = 8;

// A reduce, taken apart.
struct Reduction {
  explicit Reduction(const HloInstruction& reduce)
      : arrays(reduce.operands().begin(), reduce.operands().begin() + reduce.operand_count() / 2),
        inits(reduce.operands().begin() + reduce.operand_count() / 2, reduce.operands().end()),
        reduced(ToInts(reduce.ints(Attr::kDimensions))),
        results(reduce.shape().Leaves()),
        reducer(reduce.callee()),
        counts_positions(FindsFirstExtreme(reduce).has_value()) {
    std::ranges::sort(reduced);
  }

  const Shape& shape() const { return arrays[0]->shape(); }
  Ints Kept() const { return Complement(shape().rank(), reduced); }

  Instructions arrays;
  Instructions inits;
  Ints reduced;  // In order.
  std::vector<Shape> results;
  HloComputation* reducer;
  bool counts_positions;  // Whether the second array is an iota, which kernels must still see to work in parallel.
};

Instructions Emit(Emitter& e, const Reduction& reduction) {
  Instructions operands = reduction.arrays;
  if (reduction.counts_positions && reduction.reduced.size() == 1 && !operands[1]->Is(kIota))
    operands[1] = MakeIota(e, operands[1]->shape(), reduction.reduced[0]);
  operands.insert(operands.end(), reduction.inits.begin(), reduction.inits.end());
  HloInstruction* reduce = MakeReduce(e, operands, reduction.reduced, reduction.reducer);
  if (reduction.results.size() == 1) {
    reduce->set_shape(reduction.results[0]);
    return {reduce};
  }
  reduce->set_shape(Shape(reduction.results));
  Instructions results;
  for (int64_t i = 0; i < std::ssize(reduction.results); ++i) results.push_back(e.Element(reduce, i));
  return results;
}

// The dimensions `kept` of `shape`, which are in order, lying in memory as before.
Shape OnlyDimensions(const Shape& shape, IntSpan kept) {
  Ints layout;
  for (const int64_t dim : shape.minor_to_major()) {
    if (Contains(kept, dim)) layout.push_back(PositionOf(kept, dim));
  }
  return shape.WithDimensions(Pick(shape.dimensions(), kept)).WithLayout(layout);
}

Ints LongDimensions(const Shape& shape) {
  Ints dims = Sequence(shape.rank());
  std::erase_if(dims, [&](int64_t dim) { return shape.dimensions(dim) == 1; });
  return dims;
}

// Where `dims` are among `order`, in order. Those that are not there are left out.
Ints PlacesIn(IntSpan order, IntSpan dims) {
  Ints places;
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    if (Contains(dims, order[i])) places.push_back(i);
  }
  return places;
}

bool IsRowMajor(const Reduction& reduction) {
  return std::ranges::all_of(reduction.arrays, &Shape::has_default_layout, &HloInstruction::shape);
}

bool StartsFromIdentity(const Reduction& reduction) {
  const std::optional<HloOpcode> operation = PlainReducer(*reduction.reducer);
  const Literal* init = SplatValue(*reduction.inits[0]);
  return operation && init && *init == IdentityOf(*operation, reduction.shape().element_type());
}

// Each rule gives the results, in memory as the reduce's would be, or nothing if it does not apply.
using Rule = Instructions (*)(Emitter& e, Reduction reduction);

Instructions RemoveDegenerateDims(Emitter& e, Reduction reduction) {
  const Ints kept = LongDimensions(reduction.shape());
  if (std::ssize(kept) == reduction.shape().rank()) return {};
  reduction.reduced = PlacesIn(kept, reduction.reduced);
  for (HloInstruction*& array : reduction.arrays) array = MakeBitcast(e, array, OnlyDimensions(array->shape(), kept));
  for (Shape& result : reduction.results) result = OnlyDimensions(result, LongDimensions(result));
  if (reduction.reduced.empty() && StartsFromIdentity(reduction))
    return {MakeRelayout(e, reduction.arrays[0], reduction.results[0])};
  return Emit(e, reduction);
}

Instructions NormalizeLayout(Emitter& e, Reduction reduction) {
  const Shape first = reduction.shape();
  if (IsRowMajor(reduction)) return {};
  const Ints order = MajorToMinor(first);
  const Ints reduced = PlacesIn(order, reduction.reduced);
  if (!std::ranges::is_sorted(Pick(order, reduced)) && !PlainReducer(*reduction.reducer)) return {};
  const Ints kept = reduction.Kept();
  Ints result_order;
  for (const int64_t place : PlacesIn(order, kept)) result_order.push_back(PositionOf(kept, order[place]));
  for (HloInstruction*& array : reduction.arrays) {
    array = MakeBitcast(e, MakeRelayout(e, array, first), Shape(array->type(), Pick(first.dimensions(), order)));
  }
  for (Shape& result : reduction.results) result = TransposedInPlace(result, result_order);
  reduction.reduced = reduced;
  return Emit(e, reduction);
}

Instructions GroupDimensions(Emitter& e, Reduction reduction) {
  Ints dims;
  Ints reduced;
  for (int64_t dim = 0; dim < reduction.shape().rank(); ++dim) {
    const bool is_reduced = Contains(reduction.reduced, dim);
    if (is_reduced && Contains(reduction.reduced, dim - 1)) {
      dims.back() *= reduction.shape().dimensions(dim);
      continue;
    }
    if (is_reduced) reduced.push_back(std::ssize(dims));
    dims.push_back(reduction.shape().dimensions(dim));
  }
  if (reduced.size() == reduction.reduced.size() || !IsRowMajor(reduction)) return {};
  for (HloInstruction*& array : reduction.arrays) array = MakeBitcast(e, array, Shape(array->type(), dims));
  reduction.reduced = reduced;
  return Emit(e, reduction);
}

// Such a reducer is associative whatever the positions are, and taking in a pair again changes nothing.
bool ChoosesFirstExtreme(const Reduction& reduction) {
  if (reduction.arrays.size() != 2) return false;
  HloInstruction positions(kIota, Shape(reduction.arrays[1]->type(), {1}), {});
  return FindsFirstExtreme(HloInstruction(kReduce, Shape(),
                                          {reduction.arrays[0], &positions, reduction.inits[0], reduction.inits[1]},
                                          Attributes().SetInts(Attr::kDimensions, {0}), {reduction.reducer}))
      .has_value();
}

int64_t CeilSqrt(int64_t n) {
  auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(n)));
  while (root * root < n) ++root;
  return root;
}

Instructions SplitIntoTree(Emitter& e, Reduction reduction);

Instructions EmitTree(Emitter& e, const Reduction& reduction) {
  const Instructions results = SplitIntoTree(e, reduction);
  return results.empty() ? Emit(e, reduction) : results;
}

// Recursion ends soon: each step has fewer reduced dimensions, or the root of the length.
Instructions SplitIntoTree(Emitter& e, Reduction reduction) {
  const std::optional<HloOpcode> operation = PlainReducer(*reduction.reducer);
  if (reduction.reduced.empty() || !IsRowMajor(reduction) || (!operation && !ChoosesFirstExtreme(reduction))) return {};
  Ints dims = ToInts(reduction.shape().dimensions());
  const int64_t dim = reduction.reduced.back();
  const int64_t length = dims[dim];
  const bool is_row = dim + 1 == std::ssize(dims);
  const bool is_long = length > (is_row ? kMaxRow : kMaxColumn);
  const Ints leading(reduction.reduced.begin(), reduction.reduced.end() - 1);
  const bool has_many_rows = Product(Pick(dims, leading)) > kMaxRowsInOneStep;
  if (!is_long && !has_many_rows) return {};

  Reduction first = reduction;
  if (operation) first.inits = {MakeConstant(e, IdentityOf(*operation, reduction.shape().element_type()))};
  // Without commuting, each step must take adjacent elements.
  if (has_many_rows || (!operation && !leading.empty())) {
    first.reduced = {dim};
    reduction.reduced = leading;
  } else {
    const int64_t minor = CeilSqrt(length);
    const int64_t major = length % minor == 0 ? length / minor : minor;
    const Ints none(dims.size());
    Ints high = none;
    high[dim] = major * minor - length;
    dims[dim] = minor;
    dims.insert(dims.begin() + dim, major);
    for (size_t i = 0; i < first.arrays.size(); ++i) {
      HloInstruction* padded = MakePad(e, first.arrays[i], first.inits[i], none, high, none);
      first.arrays[i] = MakeBitcast(e, padded, Shape(padded->type(), dims));
    }
    first.reduced = Joined(leading, {is_row || !operation ? dim + 1 : dim});
    first.counts_positions = false;
    reduction.reduced = {dim - std::ssize(leading)};
  }
  for (Shape& result : first.results) result = result.WithDimensions(Pick(dims, first.Kept()));
  reduction.arrays = EmitTree(e, first);
  reduction.counts_positions = false;
  return EmitTree(e, reduction);
}

// Fusion joins a reduce with its producers and siblings only if their dimensions agree. A kernel for those finds the
// rows and columns by itself.
bool StandsAlone(const HloInstruction& reduce, const std::vector<Instructions>& users) {
  return std::ranges::all_of(reduce.operands().first(reduce.operand_count() / 2), [&](const HloInstruction* array) {
    const auto may_share_loops = [&](const HloInstruction* user) {
      return user != &reduce && IsComputedByLoops(*user);
    };
    return array->Is(kIota) ||
           (!IsComputedByLoops(*array) && std::ranges::none_of(users[array->id()], may_share_loops));
  });
}

bool ApplyIn(HloModule& module, HloComputation& computation, Rule rule, bool only_alone) {
  if (std::ranges::count(computation.instructions(), kReduce, &HloInstruction::opcode) == 0) return false;
  const std::vector<Instructions> users = computation.Users();
  std::vector<bool> is_wanted;
  for (const HloInstruction* x : computation.instructions()) {
    is_wanted.push_back(x->Is(kReduce) && x->operand(0)->shape().elements() > 0 &&
                        (!only_alone || StandsAlone(*x, users)));
  }
  return Rewrite(module, computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    if (x.Is(kGetTupleElement) && x.operand(0)->Is(kTuple)) return x.operand(0)->operand(x.integer(Attr::kIndex));
    Instructions results = is_wanted[x.id()] ? rule(e, Reduction(x)) : Instructions();
    if (results.empty()) return nullptr;
    const std::vector<Shape> shapes = x.shape().Leaves();
    for (size_t i = 0; i < results.size(); ++i) results[i] = MakeBitcast(e, results[i], shapes[i]);
    return x.shape().IsTuple() ? e.Tuple(results) : results[0];
  });
}

Pass OnReductions(std::string name, Rule rule, bool only_alone = true) {
  return {std::move(name), [=](HloModule& module) -> absl::StatusOr<bool> {
            bool changed = false;
            for (HloComputation* computation : ArrayComputations(module))
              changed = ApplyIn(module, *computation, rule, only_alone) || changed;
            return changed;
          }};
}

}  // namespace

Pass ReductionDegenerateDimRemover() { return OnReductions("reduction-degenerate-dim-remover", RemoveDegenerateDims); }
Pass ReductionLayoutNormalizer() { return OnReductions("reduction-layout-normalizer", NormalizeLayout); }
Pass ReductionDimensionGrouper() { return OnReductions("reduction-dimension-grouper", GroupDimensions); }
Pass GpuTreeReductionRewriter() {
  return OnReductions("gpu-tree-reduction-rewriter", SplitIntoTree, /*only_alone=*/false);
}

}  // namespace xla::gpu
