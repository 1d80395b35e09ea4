// Algebra that holds for every value, NaN, infinity, signed zero and wrapping included. In normal form a constant is
// the second operand of whatever allows it.
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include "xla/emit/make.h"
#include "xla/ir/float_format.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

using enum HloOpcode;

bool IsValue(const HloInstruction& x, int value) { return SplatInteger(x) == value || SplatFloat(x) == value; }

bool IsFloatZero(const HloInstruction& x, bool negative) {
  const std::optional<double> value = SplatFloat(x);
  return value && *value == 0 && std::signbit(*value) == negative;
}

bool IsAllOnes(const HloInstruction& x) {
  return HasValueRange(x.type()) && SplatInteger(x) == (IsSigned(x.type()) ? -1 : ValueRange::OfType(x.type()).high);
}

// Other types are legalised into chains of conversions, which must not be joined again.
bool IsMachineType(PrimitiveType type) {
  return type == PRED || type == F32 || type == F64 || (IsInteger(type) && BitWidth(type) >= 8);
}

HloInstruction* WithInteger(Emitter& e, HloOpcode opcode, HloInstruction* x, WideInt value) {
  return MakeElementwise(e, opcode, {x, MakeInteger(e, x->shape(), value)});
}

HloInstruction* PutConstantSecond(const HloInstruction& binary, Simplifier& s) {
  if (!SplatValue(*binary.operand(0)) || SplatValue(*binary.operand(1))) return nullptr;
  Attributes attributes = binary.attributes();
  if (binary.Is(kCompare))
    attributes.SetInt(Attr::kDirection, Mirrored(binary.as<ComparisonDirection>(Attr::kDirection)));
  return s.Make(binary.opcode(), binary.shape(), {binary.operand(1), binary.operand(0)}, attributes);
}

// Of integers.
HloInstruction* DropZeroOperand(const HloInstruction& binary, Simplifier&) {
  return SplatInteger(*binary.operand(1)) == 0 ? binary.operand(0) : nullptr;
}

// -0.0 + 0.0 is 0.0, so only adding -0.0 and subtracting 0.0 change nothing.
HloInstruction* DropFloatZero(const HloInstruction& sum, Simplifier&) {
  return IsFloatZero(*sum.operand(1), /*negative=*/sum.Is(kAdd)) ? sum.operand(0) : nullptr;
}

// Not for complex numbers, where it would multiply an infinite part by zero.
HloInstruction* DropFactorOfOne(const HloInstruction& binary, Simplifier&) {
  return IsValue(*binary.operand(1), 1) ? binary.operand(0) : nullptr;
}

// a + -b = a - b, and a - -b = a + b.
HloInstruction* AbsorbNegation(const HloInstruction& sum, Simplifier& s) {
  if (!sum.operand(1)->Is(kNegate) || !IsMachineType(sum.type())) return nullptr;
  return MakeElementwise(s, sum.Is(kAdd) ? kSubtract : kAdd, {sum.operand(0), sum.operand(1)->operand(0)});
}

HloInstruction* AddInsteadOfSubtractingInteger(const HloInstruction& subtract, Simplifier& s) {
  const std::optional<WideInt> value = SplatInteger(*subtract.operand(1));
  return value && IsInteger(subtract.type()) ? WithInteger(s, kAdd, subtract.operand(0), -*value) : nullptr;
}

// (x + a) + b = x + (a + b), and (a - x) + b = (a + b) - x. Floats would round differently.
HloInstruction* CombineAddedIntegers(const HloInstruction& add, Simplifier& s) {
  const HloInstruction& inner = *add.operand(0);
  const std::optional<WideInt> b = SplatInteger(*add.operand(1));
  if (!b || !IsInteger(add.type()) || !(inner.Is(kAdd) || inner.Is(kSubtract))) return nullptr;
  const std::optional<WideInt> a = SplatInteger(*inner.operand(inner.Is(kAdd) ? 1 : 0));
  if (!a) return nullptr;
  if (inner.Is(kAdd)) return WithInteger(s, kAdd, inner.operand(0), *a + *b);
  return MakeElementwise(s, kSubtract, {MakeInteger(s, add.shape(), *a + *b), inner.operand(1)});
}

// x - x and x ^ x. For a float, x - x may be NaN.
HloInstruction* CancelInteger(const HloInstruction& binary, Simplifier& s) {
  const bool cancels = binary.operand(0) == binary.operand(1) && HasValueRange(binary.type());
  return cancels ? MakeInteger(s, binary.shape(), 0) : nullptr;
}

HloInstruction* DropRepeatedOperand(const HloInstruction& binary, Simplifier&) {
  return binary.operand(0) == binary.operand(1) ? binary.operand(0) : nullptr;
}

HloInstruction* DecideByMask(const HloInstruction& logic, Simplifier&) {
  const bool ones = IsAllOnes(*logic.operand(1));
  if (!ones && SplatInteger(*logic.operand(1)) != 0) return nullptr;
  return logic.operand(ones == logic.Is(kAnd) ? 0 : 1);
}

// A float without a sign has NaN for its negation.
HloInstruction* CancelInvolution(const HloInstruction& outer, Simplifier&) {
  if (IsFloat(outer.type()) && !HasSignBit(outer.type())) return nullptr;
  return outer.operand(0)->Is(outer.opcode()) ? outer.operand(0)->operand(0) : nullptr;
}

// An even function ignores its operand's sign. So softplus(x) and softplus(-x) share their exponential and logarithm.
HloInstruction* DropSignOfOperand(const HloInstruction& even, Simplifier& s) {
  const HloInstruction& x = *even.operand(0);
  const bool sets_sign = (x.Is(kNegate) || x.Is(kAbs)) && IsFloat(x.operand(0)->type()) && HasSignBit(x.type());
  return sets_sign ? s.Copy(even, {x.operand(0)}) : nullptr;
}

// Only for a power of two whose reciprocal is a normal number too: then both round the same exact value.
HloInstruction* MultiplyByExactReciprocal(const HloInstruction& divide, Simplifier& s) {
  const std::optional<double> divisor = SplatFloat(*divide.operand(1));
  int exponent = 0;
  if (!divisor || std::abs(std::frexp(*divisor, &exponent)) != 0.5) return nullptr;
  if (BitWidth(divide.type()) < 16 || std::abs(exponent - 1) >= FormatOf(divide.type()).bias) return nullptr;
  return MakeElementwise(s, kMultiply, {divide.operand(0), MakeSplat(s, divide.shape(), 1 / *divisor)});
}

// Division rounds towards zero and a shift rounds down, so the dividend must not be negative.
HloInstruction* DivideByShifting(const HloInstruction& division, Simplifier& s) {
  HloInstruction* x = division.operand(0);
  const std::optional<WideInt> divisor = SplatInteger(*division.operand(1));
  if (!divisor || *divisor <= 0 || !IsInteger(x->type()) || s.RangeOf(*x).low < 0) return nullptr;
  const auto bits = static_cast<uint64_t>(*divisor);
  if (!std::has_single_bit(bits)) return nullptr;
  return division.Is(kDivide) ? WithInteger(s, kShiftRightLogical, x, std::countr_zero(bits))
                              : WithInteger(s, kAnd, x, *divisor - 1);
}

HloInstruction* DecideExtremeByRange(const HloInstruction& extreme, Simplifier& s) {
  if (!HasValueRange(extreme.type())) return nullptr;
  for (const int lesser : {0, 1}) {
    if (s.RangeOf(*extreme.operand(lesser)).high <= s.RangeOf(*extreme.operand(1 - lesser)).low) {
      return extreme.operand(extreme.Is(kMinimum) ? lesser : 1 - lesser);
    }
  }
  return nullptr;
}

HloInstruction* DropLooseClamp(const HloInstruction& clamp, Simplifier& s) {
  if (!HasValueRange(clamp.type())) return nullptr;
  const ValueRange allowed = {s.RangeOf(*clamp.operand(0)).high, s.RangeOf(*clamp.operand(2)).low};
  return allowed.Holds(s.RangeOf(*clamp.operand(1))) ? clamp.operand(1) : nullptr;
}

HloInstruction* CompareIntegerWithItself(const HloInstruction& compare, Simplifier& s) {
  if (compare.operand(0) != compare.operand(1) || !HasValueRange(compare.operand(0)->type())) return nullptr;
  using enum ComparisonDirection;
  const auto direction = compare.as<ComparisonDirection>(Attr::kDirection);
  return MakeInteger(s, compare.shape(), direction == kEq || direction == kLe || direction == kGe);
}

// p != 0 is p, and p == 0 is not p, whether or not p is converted first.
HloInstruction* ComparePredicate(const HloInstruction& compare, Simplifier& s) {
  HloInstruction* x = compare.operand(0);
  if (x->Is(kConvert) && x->type() != PRED) x = x->operand(0);
  if (x->type() != PRED || SplatInteger(*compare.operand(1)) != 0) return nullptr;
  const auto direction = compare.as<ComparisonDirection>(Attr::kDirection);
  if (direction == ComparisonDirection::kNe) return x;
  return direction == ComparisonDirection::kEq ? MakeElementwise(s, kNot, {x}) : nullptr;
}

HloInstruction* DecideSelect(const HloInstruction& select, Simplifier& s) {
  const HloInstruction& predicate = *select.operand(0);
  if (select.operand(1) == select.operand(2)) return select.operand(1);
  if (const std::optional<WideInt> value = SplatInteger(predicate)) return select.operand(*value != 0 ? 1 : 2);
  if (!predicate.Is(kNot)) return nullptr;
  return s.Copy(select, {predicate.operand(0), select.operand(2), select.operand(1)});
}

// Whether a conversion changes no value, and leaves it of a kind that later conversions treat alike.
bool KeepsValue(const HloInstruction& convert, const Simplifier& s) {
  const PrimitiveType from = convert.operand(0)->type();
  const PrimitiveType to = convert.type();
  if (IsFloat(from)) return (to == F32 || to == F64) && BitWidth(from) < BitWidth(to);
  return HasValueRange(from) && IsInteger(to) && ValueRange::OfType(to).Holds(s.RangeOf(*convert.operand(0)));
}

HloInstruction* ComposeConvert(const HloInstruction& convert, Simplifier& s) {
  HloInstruction* x = convert.operand(0);
  if (x->type() == convert.type()) return x;
  if (x->Is(kIota) && IsInteger(x->type()) && IsInteger(convert.type()) && IsMachineType(convert.type())) {
    const int64_t dimension = x->integer(Attr::kDimension);
    const ValueRange indices = {0, x->dims()[dimension] - 1};
    if (ValueRange::OfType(x->type()).Holds(indices) && ValueRange::OfType(convert.type()).Holds(indices)) {
      return MakeIota(s, convert.shape(), dimension);
    }
  }
  if (!x->Is(kConvert) || !KeepsValue(*x, s)) return nullptr;
  HloInstruction* source = x->operand(0);
  if (source->type() == convert.type()) return source;
  return IsMachineType(source->type()) && IsMachineType(convert.type()) ? MakeConvert(s, source, convert.type())
                                                                        : nullptr;
}

HloInstruction* ComposeBitcastConvert(const HloInstruction& cast, Simplifier& s) {
  HloInstruction* x = cast.operand(0);
  if (x->type() == cast.type()) return x;
  return x->Is(kBitcastConvert) && x->IsElementwise() && cast.IsElementwise() ? s.Copy(cast, {x->operand(0)}) : nullptr;
}

HloInstruction* TakePartOfComplex(const HloInstruction& part, Simplifier&) {
  return part.operand(0)->Is(kComplex) ? part.operand(0)->operand(part.Is(kReal) ? 0 : 1) : nullptr;
}

// Each form rounds at most 3.5 times, and overflows or underflows on the way only where the result does.
HloInstruction* ExpandConstantPower(const HloInstruction& power, Simplifier& s) {
  const std::optional<double> exponent = SplatFloat(*power.operand(1));
  if (!exponent || IsNarrowFloat(power.type())) return nullptr;
  HloInstruction* x = power.operand(0);
  const auto number = [&](double value) { return MakeSplat(s, power.shape(), value); };
  const auto times = [&](HloInstruction* a, HloInstruction* b) { return MakeElementwise(s, kMultiply, {a, b}); };
  const auto over = [&](double a, HloInstruction* b) { return MakeElementwise(s, kDivide, {number(a), b}); };
  const auto square = [&](HloInstruction* a) { return times(a, a); };
  const auto abs = [&](HloInstruction* a) { return MakeElementwise(s, kAbs, {a}); };
  // Unlike a square root, x^0.5 is 0 at -0 and infinity at -infinity.
  const auto root = [&] {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    HloInstruction* is_lowest = MakeCompare(s, ComparisonDirection::kEq, x, number(-kInfinity));
    return MakeElementwise(s, kSelect, {is_lowest, number(kInfinity), abs(MakeElementwise(s, kSqrt, {x}))});
  };
  if (*exponent == 0) return number(1);
  if (*exponent == 1) return x;
  if (*exponent == 2) return square(x);
  if (*exponent == 3) return times(square(x), x);
  if (*exponent == 4) return square(square(x));
  if (*exponent == -1) return over(1, x);
  if (*exponent == -2) return square(over(1, x));
  if (*exponent == 0.5) return root();
  if (*exponent == -0.5) return over(1, root());
  if (*exponent != 1.5 && *exponent != -1.5) return nullptr;
  if (*exponent == -1.5 && !s.folding().flush_subnormals) {
    // Adding 0 turns -0 into 0. This form cannot be flushed: 1/x would lose the NaN of a huge negative x.
    HloInstruction* reciprocal = over(1, MakeElementwise(s, kAdd, {x, number(0)}));
    return times(reciprocal, MakeElementwise(s, kSqrt, {reciprocal}));
  }
  HloInstruction* magnitude = abs(x);
  if (*exponent == 1.5) return times(magnitude, root());
  // With the factor, the divisor is a normal number wherever the result is.
  HloInstruction* scaled = times(magnitude, number(4));
  return over(4, times(scaled, root()));
}

constexpr OpcodeRule kArithmeticRules[] = {
    {kAbs, DropSignOfOperand},
    {kAdd, PutConstantSecond},
    {kAdd, DropZeroOperand},
    {kAdd, DropFloatZero},
    {kAdd, AbsorbNegation},
    {kAdd, CombineAddedIntegers},
    {kAnd, PutConstantSecond},
    {kAnd, DropRepeatedOperand},
    {kAnd, DecideByMask},
    {kBitcastConvert, ComposeBitcastConvert},
    {kClamp, DropLooseClamp},
    {kCompare, PutConstantSecond},
    {kCompare, CompareIntegerWithItself},
    {kCompare, ComparePredicate},
    {kConvert, ComposeConvert},
    {kCos, DropSignOfOperand},
    {kDivide, DropFactorOfOne},
    {kDivide, MultiplyByExactReciprocal},
    {kDivide, DivideByShifting},
    {kImag, TakePartOfComplex},
    {kMaximum, PutConstantSecond},
    {kMaximum, DropRepeatedOperand},
    {kMaximum, DecideExtremeByRange},
    {kMinimum, PutConstantSecond},
    {kMinimum, DropRepeatedOperand},
    {kMinimum, DecideExtremeByRange},
    {kMultiply, PutConstantSecond},
    {kMultiply, DropFactorOfOne},
    {kNegate, CancelInvolution},
    {kNot, CancelInvolution},
    {kOr, PutConstantSecond},
    {kOr, DropRepeatedOperand},
    {kOr, DecideByMask},
    {kPower, ExpandConstantPower},
    {kReal, TakePartOfComplex},
    {kRemainder, DivideByShifting},
    {kSelect, DecideSelect},
    {kShiftLeft, DropZeroOperand},
    {kShiftRightArithmetic, DropZeroOperand},
    {kShiftRightLogical, DropZeroOperand},
    {kSubtract, DropFloatZero},
    {kSubtract, AbsorbNegation},
    {kSubtract, CancelInteger},
    {kSubtract, AddInsteadOfSubtractingInteger},
    {kXor, PutConstantSecond},
    {kXor, DropZeroOperand},
    {kXor, CancelInteger},
};

}  // namespace

absl::Span<const OpcodeRule> ArithmeticRules() { return kArithmeticRules; }

}  // namespace xla
