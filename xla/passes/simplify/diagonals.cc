#include "xla/passes/simplify/diagonals.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/dimensions.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;

constexpr int64_t kMinColumns = 16;
constexpr int kMaxStepsToDot = 6;

// Two dimensions of an array. One column is taken for each row, and the result lacks the dimension of the columns.
struct Plane {
  int64_t rows, columns;

  Plane Before(const HloInstruction& transpose) const {
    return {transpose.ints(Attr::kDimensions)[rows], transpose.ints(Attr::kDimensions)[columns]};
  }
  int64_t rows_in_result() const { return rows - (columns < rows); }
};

// `x` has the dimensions that `order` names. Transposes it into the order of their names.
HloInstruction* Sorted(Emitter& e, HloInstruction* x, const Ints& order) {
  Ints permutation = Sequence(std::ssize(order));
  std::ranges::sort(permutation, {}, [&](int64_t i) { return order[i]; });
  return MakeTranspose(e, x, permutation);
}

// The side of a dot that has a dimension of its result as a free one, and its place there. The side is -1 for a batch.
std::pair<int, int64_t> FreeSource(const HloInstruction& dot, int64_t dim) {
  const std::vector<Ints> factors = FactorsOf(dot)->operands;
  const int64_t left = PositionOf(factors[0], dim), right = PositionOf(factors[1], dim);
  return {left < 0 ? 1 : right < 0 ? 0 : -1, std::max(left, right)};
}

// The dimensions along which `flags` is an identity matrix.
std::optional<Plane> PlaneOfIdentity(const HloInstruction& flags) {
  const HloInstruction& test = flags.Is(kBroadcast) ? *flags.operand(0) : flags;
  if (!test.Is(kCompare) || test.as<ComparisonDirection>(Attr::kDirection) != ComparisonDirection::kEq)
    return std::nullopt;
  Ints dims;
  for (const HloInstruction* side : test.operands()) {
    if (!side->Is(kIota) || !IsInteger(side->type()) || BitWidth(side->type()) < 32) return std::nullopt;
    const int64_t dim = side->integer(Attr::kDimension);
    dims.push_back(flags.Is(kBroadcast) ? flags.ints(Attr::kDimensions)[dim] : dim);
    if (test.dims()[dim] != flags.dims()[dims[0]]) return std::nullopt;
  }
  return dims[0] != dims[1] ? std::optional(Plane{dims[0], dims[1]}) : std::nullopt;
}

class DiagonalRewriter {
 public:
  explicit DiagonalRewriter(const HloComputation& computation) {
    const std::vector<Instructions> users = computation.Users();
    for (const HloInstruction* x : computation.instructions()) {
      if (users[x->id()].size() == 1 && x != computation.root()) has_one_user_.insert(x);
    }
  }

  HloInstruction* operator()(const HloInstruction& x, Emitter& e) {
    return x.Is(kGather) ? OfGather(x, e) : x.Is(kReduce) ? OfMaskedSum(x, e) : nullptr;
  }

 private:
  HloInstruction* OfGather(const HloInstruction& gather, Emitter& e) {
    const IntSpan batch = gather.ints(Attr::kOperandBatchingDims), collapsed = gather.ints(Attr::kCollapsedDims);
    if (batch.size() != 1 || collapsed.size() != 1 || gather.ints(Attr::kIndexMap) != collapsed) return nullptr;
    HloInstruction* x = gather.operand(0);
    const Plane plane = {batch[0], collapsed[0]};
    const Ints others = Complement(x->shape().rank(), {plane.rows, plane.columns});
    if (gather.operand(1)->shape().elements() != x->dims()[plane.rows] ||
        Pick(gather.ints(Attr::kSliceSizes), others) != Pick(x->dims(), others) || !Repays(*x, plane))
      return nullptr;
    const IntSpan windows = gather.ints(Attr::kWindowDims);
    const int64_t place = FactorsOf(gather)->operands[0][plane.rows];
    Ints order = ToInts(windows);
    order.insert(order.begin() + plane.rows_in_result(), place);
    return MakeReshape(e, Sorted(e, Taken(x, plane, Flatten(Term(e, gather.operand(1)))), order), gather.dims());
  }

  // The sum stays, since it adds the initial value, and turns -0 into 0 as the zeros did.
  HloInstruction* OfMaskedSum(const HloInstruction& reduce, Emitter& e) {
    const HloInstruction& masked = *reduce.operand(0);
    if (reduce.operand_count() != 2 || !masked.Is(kSelect) || !has_one_user_.contains(&masked) ||
        PlainReducer(*reduce.callee()) != kAdd)
      return nullptr;
    const Literal zero = Literal::FromInteger(reduce.type(), 0);
    const auto is_zero = [&](const HloInstruction* x) { return SplatValue(*x) && *SplatValue(*x) == zero; };
    std::optional<Plane> plane = PlaneOfIdentity(*masked.operand(0));
    if (!plane || !is_zero(masked.operand(2)) || !is_zero(reduce.operand(1))) return nullptr;
    const IntSpan summed = reduce.ints(Attr::kDimensions);
    if (!Contains(summed, plane->columns)) std::swap(plane->rows, plane->columns);
    if (!Contains(summed, plane->columns) || !Repays(*masked.operand(1), *plane)) return nullptr;
    Ints dims = ToInts(masked.dims());
    dims[plane->columns] = 1;
    const Term positions = formula::Iota(e, formula::IndexType(dims[plane->rows]), {dims[plane->rows]}, 0);
    return e.Copy(reduce, {MakeReshape(e, Taken(masked.operand(1), *plane, positions), dims), reduce.operand(1)});
  }

  bool Repays(const HloInstruction& x, Plane plane) const {
    return x.shape().elements() > 0 && x.dims()[plane.columns] >= kMinColumns && ReachesDot(x, plane, kMaxStepsToDot);
  }

  bool ReachesDot(const HloInstruction& x, Plane plane, int depth) const {
    if (depth == 0 || !has_one_user_.contains(&x) || x.dims().empty()) return false;
    if (x.Is(kDot)) return FreeSource(x, plane.rows).first + FreeSource(x, plane.columns).first == 1;
    if (x.Is(kTranspose)) return ReachesDot(*x.operand(0), plane.Before(x), depth - 1);
    return x.IsElementwise() &&
           std::ranges::any_of(x.operands(), [&](auto* y) { return ReachesDot(*y, plane, depth - 1); });
  }

  HloInstruction* Taken(HloInstruction* x, Plane plane, Term columns, int depth = kMaxStepsToDot) const {
    Emitter& e = columns.emitter();
    if (x->dims().empty()) return x;
    const Ints kept = Complement(x->shape().rank(), {plane.columns});
    const Shape shape(x->type(), Pick(x->dims(), kept));
    if (!ReachesDot(*x, plane, depth)) {
      Ints sizes = ToInts(x->dims());
      sizes[plane.rows] = sizes[plane.columns] = 1;
      Attributes attributes;
      attributes.SetInts(Attr::kWindowDims, Complement(shape.rank(), {plane.rows_in_result()}))
          .SetInts(Attr::kSliceSizes, sizes);
      attributes.SetInts(Attr::kCollapsedDims, {plane.columns}).SetInts(Attr::kIndexMap, {plane.columns});
      attributes.SetInts(Attr::kOperandBatchingDims, {plane.rows}).SetInts(Attr::kIndicesBatchingDims, {0});
      return e.Make(kGather, shape, {x, columns.get()}, attributes.SetInt(Attr::kIndexVectorDim, 1));
    }
    if (x->Is(kDot)) return OfDot(*x, plane, columns);
    if (x->Is(kTranspose)) {
      const Plane source = plane.Before(*x);
      return Sorted(
          e, Taken(x->operand(0), source, columns, depth - 1),
          Pick(InversePermutation(x->ints(Attr::kDimensions)), Complement(x->shape().rank(), {source.columns})));
    }
    Instructions operands;
    for (HloInstruction* operand : x->operands()) operands.push_back(Taken(operand, plane, columns, depth - 1));
    return e.Make(x->opcode(), shape, operands, x->attributes());
  }

  // The rows, and the columns that they take, become one more batch dimension.
  static HloInstruction* OfDot(const HloInstruction& dot, Plane plane, Term columns) {
    Emitter& e = columns.emitter();
    Instructions operands = {dot.operand(0), dot.operand(1)};
    Attributes attributes = dot.attributes();
    for (const int64_t dim : {plane.rows, plane.columns}) {
      const auto [side, place] = FreeSource(dot, dim);
      const Attr batch = side == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims;
      attributes.SetInts(batch, Joined(dot.ints(batch), {place}));
      if (dim == plane.columns) operands[side] = Take(Term(e, operands[side]), place, columns).get();
    }
    const Ints first = Joined(Sequence(std::ssize(dot.ints(Attr::kLhsBatchDims))), {plane.rows});
    const Ints order = Joined(first, Complement(dot.shape().rank(), Joined(first, {plane.columns})));
    return Sorted(e, e.Make(kDot, Shape(dot.type(), Pick(dot.dims(), order)), operands, std::move(attributes)), order);
  }

  absl::flat_hash_set<const HloInstruction*> has_one_user_;
};

}  // namespace

Pass ComputeOnlyDiagonals() {
  return {"compute-only-diagonals", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              if (std::ranges::none_of(computation->instructions(), [](auto* x) { return x->Is(kDot); })) continue;
              DiagonalRewriter rewriter(*computation);
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) { return rewriter(x, e); });
            }
            return changed;
          }};
}

}  // namespace xla
