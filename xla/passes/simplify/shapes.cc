// Rules for operations that rearrange whole arrays. In normal form a broadcast's operand has no dimension of size 1,
// and its dimensions keep their order; a broadcast adds elements unless it is of a scalar; and broadcasts, and reshapes
// that only add dimensions of size 1, come after elementwise operations.
#include <algorithm>

#include "xla/emit/make.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

bool IsBroadcast(const HloInstruction* x) { return x->Is(HloOpcode::kBroadcast); }
bool IsBroadcastScalar(const HloInstruction* x) { return IsBroadcast(x) && x->operand(0)->dims().empty(); }

// The positions of the dimensions whose size is not 1.
Ints LongDims(IntSpan dims) {
  Ints positions;
  for (int64_t i = 0; i < std::ssize(dims); ++i) {
    if (dims[i] != 1) positions.push_back(i);
  }
  return positions;
}

HloInstruction* InOtherDimensions(const HloInstruction& model, IntSpan dims, InstructionSpan operands, Emitter& e) {
  return e.Make(model.opcode(), Shape(model.type(), dims), operands, model.attributes());
}

// select(p[], a, b) and clamp(low[], x, high[]).
HloInstruction* BroadcastScalarOperands(const HloInstruction& instruction, Emitter& e) {
  const auto fits = [&](const HloInstruction* x) { return x->dims().size() == instruction.dims().size(); };
  if (std::ranges::all_of(instruction.operands(), fits)) return nullptr;
  Instructions operands;
  for (HloInstruction* x : instruction.operands()) {
    operands.push_back(fits(x) ? x : MakeBroadcast(e, x, instruction.dims()));
  }
  return e.Copy(instruction, operands);
}

// f(broadcast(a), broadcast(b)) = broadcast(f(a, b)), over the dimensions in which a or b varies.
HloInstruction* ComputeBeforeBroadcast(const HloInstruction& instruction, Emitter& e) {
  if (!std::ranges::all_of(instruction.operands(), IsBroadcast)) return nullptr;
  Ints varying;
  for (int64_t d = 0; d < instruction.shape().rank(); ++d) {
    const auto varies = [d](const HloInstruction* x) { return Contains(x->ints(Attr::kDimensions), d); };
    if (std::ranges::any_of(instruction.operands(), varies)) varying.push_back(d);
  }
  const Ints dims = Pick(instruction.dims(), varying);
  if (std::ssize(dims) == instruction.shape().rank()) return nullptr;
  Instructions operands;
  for (const HloInstruction* x : instruction.operands()) {
    Ints positions;
    for (const int64_t d : x->ints(Attr::kDimensions)) positions.push_back(PositionOf(varying, d));
    operands.push_back(MakeBroadcast(e, x->operand(0), dims, positions));
  }
  return MakeBroadcast(e, InOtherDimensions(instruction, dims, operands, e), instruction.dims(), varying);
}

// f(reshape(a), broadcast(scalar)) = reshape(f(a, broadcast(scalar))), as after a reduction that keeps its dimensions.
HloInstruction* ComputeBeforeAddingUnitDims(const HloInstruction& instruction, Emitter& e) {
  if (!Contains(instruction.dims(), 1)) return nullptr;
  const Ints dims = Pick(instruction.dims(), LongDims(instruction.dims()));
  const auto can_move = [&](const HloInstruction* x) {
    return IsBroadcastScalar(x) || (x->Is(HloOpcode::kReshape) && x->operand(0)->dims() == IntSpan(dims));
  };
  if (!std::ranges::all_of(instruction.operands(), can_move)) return nullptr;
  Instructions operands;
  for (HloInstruction* x : instruction.operands()) operands.push_back(MakeReshape(e, x, dims));
  return MakeReshape(e, InOtherDimensions(instruction, dims, operands, e), instruction.dims());
}

HloInstruction* DropCopy(const HloInstruction& copy, Simplifier&) { return copy.operand(0); }

HloInstruction* LookThroughTuple(const HloInstruction& element, Simplifier&) {
  const HloInstruction& tuple = *element.operand(0);
  return tuple.Is(HloOpcode::kTuple) ? tuple.operand(element.integer(Attr::kIndex)) : nullptr;
}

HloInstruction* DropUnitIota(const HloInstruction& iota, Simplifier& s) {
  if (iota.dims()[iota.integer(Attr::kDimension)] != 1) return nullptr;
  return MakeSplat(s, iota.shape(), 0);
}

HloInstruction* NormalizeBroadcast(const HloInstruction& broadcast, Simplifier& s) {
  HloInstruction* x = broadcast.operand(0);
  const IntSpan mapped = broadcast.ints(Attr::kDimensions);
  if (x->dims().empty()) return broadcast.dims().empty() ? x : nullptr;
  if (Contains(x->dims(), 1)) {
    const Ints kept = LongDims(x->dims());
    return MakeBroadcast(s, MakeReshape(s, x, Pick(x->dims(), kept)), broadcast.dims(), Pick(mapped, kept));
  }
  if (!std::ranges::is_sorted(mapped)) {
    Ints order = Sequence(std::ssize(mapped));
    std::ranges::sort(order, {}, [&](int64_t i) { return mapped[i]; });
    return MakeBroadcast(s, MakeTranspose(s, x, order), broadcast.dims(), Pick(mapped, order));
  }
  return x->shape().elements() == broadcast.shape().elements() ? MakeReshape(s, x, broadcast.dims()) : nullptr;
}

// A broadcast or an iota, with each of its dimensions d moved to `places[d]` of `shape`.
HloInstruction* Regenerate(const HloInstruction& x, const Shape& shape, IntSpan places, Emitter& e) {
  if (x.Is(HloOpcode::kIota)) return MakeIota(e, shape, places[x.integer(Attr::kDimension)]);
  if (!IsBroadcast(&x)) return nullptr;
  return MakeBroadcast(e, x.operand(0), shape.dimensions(), Pick(places, x.ints(Attr::kDimensions)));
}

HloInstruction* ComposeBroadcast(const HloInstruction& broadcast, Simplifier& s) {
  return Regenerate(*broadcast.operand(0), broadcast.shape(), broadcast.ints(Attr::kDimensions), s);
}

HloInstruction* ComposeReshape(const HloInstruction& reshape, Simplifier& s) {
  HloInstruction* x = reshape.operand(0);
  if (x->dims() == reshape.dims()) return x;
  if (x->dims().empty()) return MakeBroadcast(s, x, reshape.dims());
  return x->Is(HloOpcode::kReshape) ? MakeReshape(s, x->operand(0), reshape.dims()) : nullptr;
}

// The dimensions of `to` that hold just what the dimensions `chosen` of `from` hold, if a reshape does not mix those
// with others. A boundary between dimensions is named by the product of the sizes before it.
std::optional<Ints> DimsAfterReshape(IntSpan from, IntSpan chosen, IntSpan to) {
  Ints switches;  // The boundaries at which chosen and other dimensions meet.
  int64_t before = 1;
  for (int64_t d = 0; d < std::ssize(from); before *= from[d++]) {
    if (from[d] != 1 && Contains(chosen, d) != (switches.size() % 2 == 1)) switches.push_back(before);
  }
  Ints result;
  size_t passed = 0;
  before = 1;
  for (int64_t d = 0; d < std::ssize(to); before *= to[d++]) {
    if (to[d] == 1) continue;
    if (passed < switches.size() && switches[passed] == before) ++passed;
    if (passed % 2 == 1) result.push_back(d);
  }
  return passed == switches.size() ? std::optional(result) : std::nullopt;
}

HloInstruction* ReshapeGenerated(const HloInstruction& reshape, Simplifier& s) {
  const HloInstruction& x = *reshape.operand(0);
  if (x.Is(HloOpcode::kIota)) {
    const std::optional<Ints> dims = DimsAfterReshape(x.dims(), {x.integer(Attr::kDimension)}, reshape.dims());
    return dims && dims->size() == 1 ? MakeIota(s, reshape.shape(), dims->front()) : nullptr;
  }
  if (!IsBroadcast(&x) || Contains(x.operand(0)->dims(), 1) || !std::ranges::is_sorted(x.ints(Attr::kDimensions))) {
    return nullptr;
  }
  const std::optional<Ints> dims = DimsAfterReshape(x.dims(), x.ints(Attr::kDimensions), reshape.dims());
  if (!dims) return nullptr;
  return MakeBroadcast(s, MakeReshape(s, x.operand(0), Pick(reshape.dims(), *dims)), reshape.dims(), *dims);
}

HloInstruction* ComposeTranspose(const HloInstruction& transpose, Simplifier& s) {
  HloInstruction* x = transpose.operand(0);
  const IntSpan permutation = transpose.ints(Attr::kDimensions);
  if (x->Is(HloOpcode::kTranspose)) {
    return MakeTranspose(s, x->operand(0), Pick(x->ints(Attr::kDimensions), permutation));
  }
  if (std::ranges::is_sorted(Pick(permutation, LongDims(transpose.dims())))) return MakeReshape(s, x, transpose.dims());
  return Regenerate(*x, transpose.shape(), InversePermutation(permutation), s);
}

HloInstruction* ComposeReverse(const HloInstruction& reverse, Simplifier& s) {
  HloInstruction* x = reverse.operand(0);
  const bool twice = x->Is(HloOpcode::kReverse);
  Ints dims;
  for (const int64_t d : LongDims(x->dims())) {
    if (IsBroadcast(x) && !Contains(x->ints(Attr::kDimensions), d)) continue;
    if (Contains(reverse.ints(Attr::kDimensions), d) != (twice && Contains(x->ints(Attr::kDimensions), d))) {
      dims.push_back(d);
    }
  }
  if (twice) x = x->operand(0);
  if (dims.empty()) return x;
  if (!twice && dims.size() == reverse.ints(Attr::kDimensions).size()) return nullptr;
  return s.Make(HloOpcode::kReverse, reverse.shape(), {x}, Attributes().SetInts(Attr::kDimensions, dims));
}

HloInstruction* DropTrivialConcatenate(const HloInstruction& concatenate, Simplifier& s) {
  HloInstruction* first = concatenate.operand(0);
  if (concatenate.operand_count() == 1) return first;
  const auto is_like_first = [&](const HloInstruction* x) {
    return IsBroadcastScalar(x) && x->operand(0) == first->operand(0);
  };
  if (!std::ranges::all_of(concatenate.operands(), is_like_first)) return nullptr;
  return MakeBroadcast(s, first->operand(0), concatenate.dims());
}

// Otherwise the inner one would be stored and then copied. The bound keeps a long chain linear.
HloInstruction* FlattenConcatenate(const HloInstruction& concatenate, Simplifier& s) {
  constexpr int64_t kMaxPieces = 64;
  const int64_t dim = concatenate.integer(Attr::kDimension);
  int64_t count = concatenate.operand_count();
  Instructions pieces;
  for (HloInstruction* x : concatenate.operands()) {
    if (x->Is(HloOpcode::kConcatenate) && x->integer(Attr::kDimension) == dim && s.HasOneUser(*x) &&
        count + x->operand_count() <= kMaxPieces) {
      pieces.insert(pieces.end(), x->operands().begin(), x->operands().end());
      count += x->operand_count() - 1;
    } else {
      pieces.push_back(x);
    }
  }
  return InstructionSpan(pieces) == concatenate.operands() ? nullptr : MakeConcatenate(s, pieces, dim);
}

// A pad that adds nothing is a slice, and one that adds more of the same is a broadcast.
HloInstruction* DropTrivialPad(const HloInstruction& pad, Simplifier& s) {
  HloInstruction* x = pad.operand(0);
  if (IsBroadcastScalar(x) && x->operand(0) == pad.operand(1)) return MakeBroadcast(s, pad.operand(1), pad.dims());
  Ints starts;
  Ints limits;
  for (int64_t d = 0; d < pad.shape().rank(); ++d) {
    const int64_t low = pad.ints(Attr::kPadLow)[d];
    const int64_t high = pad.ints(Attr::kPadHigh)[d];
    if (low > 0 || high > 0 || (pad.ints(Attr::kPadInterior)[d] > 0 && x->dims()[d] > 1)) return nullptr;
    starts.push_back(-low);
    limits.push_back(x->dims()[d] + high);
  }
  return MakeSlice(s, x, starts, limits, Ints(starts.size(), 1));
}

constexpr OpcodeRule kShapeRules[] = {
    {HloOpcode::kBroadcast, NormalizeBroadcast},
    {HloOpcode::kBroadcast, ComposeBroadcast},
    {HloOpcode::kConcatenate, DropTrivialConcatenate},
    {HloOpcode::kConcatenate, FlattenConcatenate},
    {HloOpcode::kCopy, DropCopy},
    {HloOpcode::kGetTupleElement, LookThroughTuple},
    {HloOpcode::kIota, DropUnitIota},
    {HloOpcode::kPad, DropTrivialPad},
    {HloOpcode::kReshape, ComposeReshape},
    {HloOpcode::kReshape, ReshapeGenerated},
    {HloOpcode::kReverse, ComposeReverse},
    {HloOpcode::kTranspose, ComposeTranspose},
};

}  // namespace

HloInstruction* SimplifyElementwise(const HloInstruction& instruction, Simplifier& s) {
  if (!instruction.IsElementwise() || instruction.dims().empty()) return nullptr;
  if (HloInstruction* result = BroadcastScalarOperands(instruction, s)) return result;
  if (HloInstruction* result = ComputeBeforeBroadcast(instruction, s)) return result;
  return ComputeBeforeAddingUnitDims(instruction, s);
}

absl::Span<const OpcodeRule> ShapeRules() { return kShapeRules; }

}  // namespace xla
