#include "xla/passes/simplify/repeated_rows.h"

#include <algorithm>
#include <utility>

#include "xla/analysis/match.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;

// In multiply-adds. Moving an element of a partial result and adding it takes about as long as the first.
constexpr double kCostOfPart = 12;
constexpr double kMinSaving = 1 << 17;
constexpr int kMaxDepth = 6;

// Rows lie along the last dimension.
int64_t LastDim(const HloInstruction& x) { return x.shape().rank() - 1; }
int64_t Rows(const HloInstruction& x) { return Product(x.dims().first(LastDim(x))); }
Ints WithLast(IntSpan dims, int64_t last) { return Joined(dims.first(dims.size() - 1), {last}); }

bool IsEvenAlongRows(const HloInstruction& x) {
  return x.Is(kBroadcast) && !Contains(x.ints(Attr::kDimensions), LastDim(x));
}

// The array of whose rows `x` is made, or null. A select may replace some of them by a fill, as `jnp.take` does.
HloInstruction* SourceOfRows(const HloInstruction& x) {
  if (x.Is(kSelect)) return IsEvenAlongRows(*x.operand(0)) && SplatValue(*x.operand(2)) ? x.operand(1) : nullptr;
  if (!x.Is(kGather) && !x.Is(kBroadcast) && !x.Is(kReshape)) return nullptr;
  HloInstruction* source = x.operand(0);
  const int64_t last = LastDim(*source);
  if (last < 0 || source->dims().back() != x.dims().back() || x.dims().back() < 2) return nullptr;
  if (x.Is(kBroadcast) && x.ints(Attr::kDimensions).back() != LastDim(x)) return nullptr;
  if (x.Is(kGather) && (x.ints(Attr::kSliceSizes).back() != x.dims().back() ||
                        Contains(x.ints(Attr::kIndexMap), last) || !Contains(x.ints(Attr::kWindowDims), LastDim(x))))
    return nullptr;
  return source;
}

// Of `x` and the arrays that its rows come from, the one with the fewest.
HloInstruction* FewestRows(HloInstruction* x, int depth = kMaxDepth) {
  HloInstruction* source = depth > 0 ? SourceOfRows(*x) : nullptr;
  if (source) source = FewestRows(source, depth - 1);
  return source && Rows(*source) < Rows(*x) ? source : x;
}

// For each column of the matrix.
double Saving(HloInstruction* x) {
  return static_cast<double>(Rows(*x) - Rows(*FewestRows(x))) * static_cast<double>(x->dims().back());
}

bool RepaysOwnPart(HloInstruction* x) { return Saving(x) > kCostOfPart * static_cast<double>(Rows(*x)); }

class RowProduct {
 public:
  RowProduct(const HloInstruction& dot, Emitter& e)
      : dot_(dot), e_(e), summed_(dot.ints(Attr::kRhsContractingDims)[0]), columns_(dot.dims().back()) {}

  // Pieces that repeat no rows stay together.
  HloInstruction* OfPieces(InstructionSpan pieces) {
    Term sum;
    int64_t first = 0;
    for (size_t begin = 0, end = 1; begin < pieces.size(); begin = end++) {
      while (end < pieces.size() && !RepaysOwnPart(pieces[begin]) && !RepaysOwnPart(pieces[end])) ++end;
      HloInstruction* x = MakeConcatenate(e_, pieces.subspan(begin, end - begin), LastDim(dot_));
      const int64_t depth = x->dims().back();
      const Term part(e_, Through(x, RepaysOwnPart(x) ? FewestRows(x) : x,
                                  MakeSliceInDim(e_, dot_.operand(1), summed_, first, first + depth)));
      sum = sum.get() ? sum + part : part;
      first += depth;
    }
    return sum.get();
  }

 private:
  HloInstruction* Dot(HloInstruction* x, HloInstruction* matrix) {
    Attributes attributes = dot_.attributes();
    attributes.SetInts(Attr::kLhsContractingDims, {LastDim(*x)});
    return e_.Make(kDot, Shape(dot_.type(), WithLast(x->dims(), columns_)), {x, matrix}, std::move(attributes));
  }

  // Multiplies `source`, and does to the result what makes `x` of it.
  HloInstruction* Through(HloInstruction* x, const HloInstruction* source, HloInstruction* matrix) {
    if (x == source) return Dot(x, matrix);
    HloInstruction* product = Through(SourceOfRows(*x), source, matrix);
    const Ints dims = WithLast(x->dims(), columns_);
    if (x->Is(kReshape)) return MakeReshape(e_, product, dims);
    if (x->Is(kBroadcast)) return MakeBroadcast(e_, product, dims, x->ints(Attr::kDimensions));
    if (x->Is(kSelect)) {
      const HloInstruction& flags = *x->operand(0);
      HloInstruction* fill = Dot(MakeSplat(e_, *SplatValue(*x->operand(2)), {x->dims().back()}), matrix);
      return MakeElementwise(e_, kSelect,
                             {MakeBroadcast(e_, flags.operand(0), dims, flags.ints(Attr::kDimensions)), product,
                              MakeBroadcast(e_, fill, dims, {LastDim(*x)})});
    }
    Attributes attributes = x->attributes();
    attributes.SetInts(Attr::kSliceSizes, WithLast(x->ints(Attr::kSliceSizes), columns_));
    return e_.Make(kGather, Shape(dot_.type(), dims), {product, x->operand(1)}, std::move(attributes));
  }

  const HloInstruction& dot_;
  Emitter& e_;
  int64_t summed_;  // The matrix's dimension.
  int64_t columns_;
};

HloInstruction* MultiplyOnce(HloInstruction& dot, Emitter& e) {
  // A narrower type would round each part.
  if (!dot.Is(kDot) || (dot.type() != F32 && dot.type() != F64)) return nullptr;
  HloInstruction *rows = dot.operand(0), *matrix = dot.operand(1);
  const IntSpan summed = dot.ints(Attr::kLhsContractingDims);
  if (!dot.ints(Attr::kLhsBatchDims).empty() || summed.size() != 1 || summed[0] != LastDim(*rows) ||
      matrix->shape().rank() != 2 || rows->type() != dot.type() || matrix->type() != dot.type())
    return nullptr;
  const bool is_joined = rows->Is(kConcatenate) && rows->integer(Attr::kDimension) == LastDim(*rows);
  const Instructions pieces =
      is_joined ? Instructions(rows->operands().begin(), rows->operands().end()) : Instructions{rows};
  double saving = 0;
  for (HloInstruction* piece : pieces) saving += RepaysOwnPart(piece) ? Saving(piece) : 0;
  if (saving * static_cast<double>(dot.dims().back()) < kMinSaving) return nullptr;
  return RowProduct(dot, e).OfPieces(pieces);
}

}  // namespace

Pass MultiplyRepeatedRowsOnce() {
  return {"multiply-repeated-rows-once", [](HloModule& module) { return Rewrite(module, MultiplyOnce); }};
}

}  // namespace xla
