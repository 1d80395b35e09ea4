#include "xla/passes/memory/pieces_in_place.h"

#include <algorithm>
#include <utility>

#include "xla/analysis/index_maps.h"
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
  const int64_t minor = loops::PiecewiseDim(pad);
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

Pass WritePiecesInPlace(std::function<bool(const HloInstruction&, InstructionSpan)> wanted) {
  return {"write-pieces-in-place", [wanted = std::move(wanted)](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              const std::vector<Instructions> users = computation->Users();
              std::vector<bool> is_wanted;
              for (const HloInstruction* x : computation->instructions())
                is_wanted.push_back(loops::PiecewiseDim(*x) >= 0 && wanted(*x, users[x->id()]));
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (x.Is(HloOpcode::kWhile)) x.set_operand(0, OwnTuple(e, x.operand(0)));
                if (!is_wanted[x.id()]) return nullptr;
                if (x.Is(HloOpcode::kConcatenate))
                  return ConcatenateInPlace(e, x.shape(), x.operands(), x.integer(Attr::kDimension));
                return PadInPlace(x, e);
              });
            }
            return changed;
          }};
}

}  // namespace xla
