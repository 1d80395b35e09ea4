#include "xla/backends/cpu/passes/contraction_operands.h"

#include <algorithm>
#include <utility>

#include "xla/analysis/match.h"
#include "xla/emit/make.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using formula::Term;

// How many operations an operand is read through, which keeps the pass linear.
constexpr int kMaxViewDepth = 8;

// The strides that give the same elements the dimensions `to`, if any do.
std::optional<Ints> ReshapedStrides(IntSpan from, IntSpan strides, IntSpan to) {
  Ints result(to.size());
  int64_t next = std::ssize(from) - 1;
  int64_t left = 1, stride = 0;  // The evenly spaced elements that are not yet given out.
  for (int64_t d = std::ssize(to) - 1; d >= 0; --d) {
    for (; left % to[d] != 0; left *= from[next--]) {
      if (left == 1) stride = strides[next];
      if (from[next] > 1 && strides[next] != stride * left) return std::nullopt;
    }
    result[d] = stride;
    stride *= to[d];
    left /= to[d];
  }
  return result;
}

bool IsRearrangement(const HloInstruction& x) {
  return x.Is(kBroadcast) || x.Is(kTranspose) || x.Is(kReverse) || x.Is(kSlice);
}

// Turns the strides and the offset of its operand into its own.
void Rearrange(const HloInstruction& x, Ints& strides, int64_t& offset) {
  const IntSpan dimensions = x.ints(Attr::kDimensions);
  if (x.Is(kBroadcast)) {
    const Ints before = std::exchange(strides, Ints(x.dims().size()));
    for (size_t i = 0; i < before.size(); ++i) strides[dimensions[i]] = before[i];
  } else if (x.Is(kTranspose)) {
    strides = Pick(strides, dimensions);
  } else if (x.Is(kReverse)) {
    for (int64_t dim : dimensions) {
      offset += (x.dims()[dim] - 1) * strides[dim];
      strides[dim] = -strides[dim];
    }
  } else {
    for (size_t i = 0; i < strides.size(); ++i) {
      offset += x.ints(Attr::kSliceStarts)[i] * strides[i];
      if (x.dims()[i] > 1) strides[i] *= x.ints(Attr::kSliceStrides)[i];
    }
  }
}

bool IsByte(PrimitiveType type) { return type == S8 || type == U8 || type == PRED; }

bool IsZeroBits(const HloInstruction& x) { return x.Is(kConstant) && x.literal().GetBits(0) == 0; }

class SourceFinder {
 public:
  SourceFinder(Emitter& e, const InstructionSet& overwritten) : e_(e), overwritten_(overwritten) {}

  Source Find(HloInstruction* x, bool narrows, int depth = kMaxViewDepth) {
    if (depth == 0 || IsScrambling(*x)) return Whole(x);
    if (narrows && NarrowOperandOf(*x)) return FindNarrow(*x, depth - 1);
    if (narrows && x->Is(kPad) && IsZeroBits(*x->operand(1))) return PadNarrow(x);
    if (!IsRearrangement(*x) && !x->Is(kReshape) && !x->Is(kDynamicSlice)) return Whole(x);
    Source source = Find(x->operand(0), narrows, depth - 1);
    if (IsRearrangement(*x)) {
      Rearrange(*x, source.strides, source.offset);
    } else if (x->Is(kDynamicSlice)) {
      if (MayBeOverwritten(*source.array)) return Whole(x);
      Shift(*x, source);
    } else if (std::optional<Ints> strides = ReshapedStrides(x->operand(0)->dims(), source.strides, x->dims())) {
      source.strides = *std::move(strides);
    } else {
      return Whole(x);
    }
    return source;
  }

 private:
  static Source Whole(HloInstruction* x) { return {x, x->shape().strides()}; }

  // What is computed may be stored for this reader alone, and then its part is the cheaper to store.
  bool MayBeOverwritten(const HloInstruction& array) const {
    return overwritten_.contains(&array) || !(array.Is(kParameter) || array.Is(kConstant) || SlotRead(array) >= 0);
  }

  void Shift(const HloInstruction& slice, Source& source) {
    for (int64_t d = 0; d < slice.shape().rank(); ++d) {
      const int64_t last = slice.operand(0)->dims()[d] - slice.dims()[d];
      if (last == 0) continue;
      Term start(e_, slice.operand(d + 1));
      start = start.type() == U64 ? Convert(Min(start, last), S64) : Min(Max(Convert(start, S64), 0), last);
      source.shift = source.shift.get() ? source.shift + start * source.strides[d] : start * source.strides[d];
    }
  }

  static ElementFormat FormatOfNarrow(const HloInstruction& wide) {
    const PrimitiveType type = NarrowOperandOf(wide)->type();
    return type == F16                          ? ElementFormat::kF16
           : type == BF16 || !wide.Is(kConvert) ? ElementFormat::kBf16
                                                : ElementFormat::kPlain;
  }

  Source FindNarrow(const HloInstruction& wide, int depth) {
    auto* narrow = const_cast<HloInstruction*>(NarrowOperandOf(wide));
    if (IsNarrowFloat(narrow->type()) && narrow->Is(kBitcastConvert)) narrow = narrow->operand(0);
    Source source = Find(narrow, false, depth);
    source.format = FormatOfNarrow(wide);
    return source;
  }

  // Of floats, only bf16 has instructions that repay widening each element once for every tap.
  Source PadNarrow(HloInstruction* pad) {
    const HloInstruction& wide = *pad->operand(0);
    Term narrow(e_, const_cast<HloInstruction*>(NarrowOperandOf(wide)));
    if (!narrow.get() || (IsFloat(wide.type()) && FormatOfNarrow(wide) != ElementFormat::kBf16)) return Whole(pad);
    if (narrow.type() == BF16) narrow = Bitcast(narrow, U16);
    Source source = Whole(e_.Make(kPad, pad->shape().WithType(narrow.type()),
                                  {narrow.get(), MakeSplat(e_, Shape(narrow.type(), {}), 0)}, pad->attributes()));
    source.format = FormatOfNarrow(wide);
    return source;
  }

  Emitter& e_;
  const InstructionSet& overwritten_;
};

}  // namespace

const HloInstruction* NarrowOperandOf(const HloInstruction& x) {
  if (x.type() == F32 && x.Is(kBitcastConvert) && x.operand(0)->Is(kShiftLeft)) {  // How a bf16 is decoded.
    const HloInstruction &shift = *x.operand(0), &bits = *shift.operand(0);
    const bool is_bf16 = bits.Is(kConvert) && bits.operand(0)->type() == U16 && SplatInteger(*shift.operand(1)) == 16;
    return is_bf16 ? bits.operand(0) : nullptr;
  }
  if (!x.Is(kConvert)) return nullptr;
  const HloInstruction& from = *x.operand(0);
  if (IsInteger(x.type()))
    return BitWidth(x.type()) > BitWidth(from.type()) && (IsByte(from.type()) || from.type() == S16) ? &from : nullptr;
  if (x.type() != F32 || !(IsByte(from.type()) || IsNarrowFloat(from.type()))) return nullptr;
  // A byte comes through a narrow float unchanged.
  const HloInstruction* first = IsNarrowFloat(from.type()) && from.Is(kConvert) ? from.operand(0) : nullptr;
  const bool is_byte = first && first->Is(kConvert) && first->type() == F32 && IsByte(first->operand(0)->type());
  return is_byte ? first->operand(0) : &from;
}

Sources SourcesOf(Emitter& e, std::array<HloInstruction*, 2> operands, int64_t depth, bool may_stay_narrow,
                  const InstructionSet& overwritten) {
  SourceFinder finder(e, overwritten);
  const PrimitiveType type = operands[0]->type();
  const auto find = [&](bool narrows) {
    return std::array{finder.Find(operands[0], narrows), finder.Find(operands[1], narrows)};
  };
  if (IsFloat(type)) return {find(may_stay_narrow), type};

  if (may_stay_narrow) {
    const std::array sources = find(true);
    const PrimitiveType a = sources[0].array->type(), b = sources[1].array->type();
    // Narrower sums wrap alike. Wider ones must fit.
    const bool fits =
        BitWidth(type) <= 32 || (IsByte(a) && IsByte(b) && depth < (a == PRED && b == PRED ? 1U << 31 : 1 << 15));
    if ((IsByte(a) || a == S16) && (IsByte(b) || b == S16) && fits) return {sources, S32};
  }
  const PrimitiveType sum_type = BitWidth(type) < 32 ? S32 : type;
  for (HloInstruction*& operand : operands) operand = MakeConvert(e, operand, sum_type);
  return {find(false), sum_type};
}

}  // namespace xla::cpu
