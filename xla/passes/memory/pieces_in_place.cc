#include "xla/passes/memory/pieces_in_place.h"

#include <algorithm>

#include "xla/analysis/match.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

HloInstruction* WriteAt(Emitter& e, HloInstruction* array, HloInstruction* piece, IntSpan starts) {
  Instructions operands = {array, piece};
  for (int64_t start : starts) operands.push_back(MakeConstant(e, Literal::FromInteger(S64, start)));
  return e.Make(HloOpcode::kDynamicUpdateSlice, array->shape(), operands);
}

HloInstruction* ConcatenateInPlace(Emitter& e, const Shape& shape, InstructionSpan pieces, int64_t dim) {
  HloInstruction* array = e.Make(HloOpcode::kUninitialized, shape);
  Ints starts(shape.rank());
  for (HloInstruction* piece : pieces) {
    if (piece->dims()[dim] > 0) array = WriteAt(e, array, piece, starts);
    starts[dim] += piece->dims()[dim];
  }
  return array;
}

HloInstruction* PadInPlace(const HloInstruction& pad, Emitter& e) {
  HloInstruction* x = pad.operand(0);
  const IntSpan low = pad.ints(Attr::kPadLow);
  const IntSpan high = pad.ints(Attr::kPadHigh);
  int64_t minor = pad.shape().rank() - 1;
  while (minor >= 0 && pad.dims()[minor] == 1) --minor;
  if (minor < 0 || x->dims()[minor] == 1 || (low[minor] <= 0 && high[minor] <= 0) ||
      pad.ints(Attr::kPadInterior)[minor] > 0)
    return nullptr;
  // The other dimensions, and any cropping, stay with the pad.
  Ints other_low = ToInts(low);
  Ints other_high = ToInts(high);
  other_low[minor] = std::min<int64_t>(low[minor], 0);
  other_high[minor] = std::min<int64_t>(high[minor], 0);
  if (x->dims()[minor] + other_low[minor] + other_high[minor] <= 0) return MakeBroadcast(e, pad.operand(1), pad.dims());
  HloInstruction* middle = MakePad(e, x, pad.operand(1), other_low, other_high, pad.ints(Attr::kPadInterior));
  const auto edge = [&](int64_t size) {
    Ints dims = ToInts(pad.dims());
    dims[minor] = std::max<int64_t>(size, 0);
    return MakeBroadcast(e, pad.operand(1), dims);
  };
  return ConcatenateInPlace(e, pad.shape(), {edge(low[minor]), middle, edge(high[minor])}, minor);
}

// A copy of a tuple instruction for one user.
HloInstruction* OwnTuple(Emitter& e, HloInstruction* value) {
  return value->Is(HloOpcode::kTuple) ? e.Copy(*value, value->operands()) : value;
}

}  // namespace

Pass WritePiecesInPlace(bool (*only)(const HloInstruction&)) {
  return {"write-pieces-in-place", [only](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (x.Is(HloOpcode::kWhile)) x.set_operand(0, OwnTuple(e, x.operand(0)));
                if (only && !only(x)) return nullptr;
                if (x.Is(HloOpcode::kConcatenate))
                  return ConcatenateInPlace(e, x.shape(), x.operands(), x.integer(Attr::kDimension));
                return x.Is(HloOpcode::kPad) ? PadInPlace(x, e) : nullptr;
              });
            }
            return changed;
          }};
}

}  // namespace xla
