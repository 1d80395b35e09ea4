#include <cmath>

#include "xla/codegen/math_functions.h"
#include "xla/codegen/math_steps.h"

namespace xla::math {
namespace {

// The remainder of a by b, given their rounded `ratio`, which must be at most 2^mantissa_bits.
Value ShortRemainder(Value a, Value b, Value ratio) {
  const Value whole = Round(ratio, Rounding::kTowardZero);
  // The ratio may have rounded up to an integer. The sign shows that even if the difference is flushed.
  const Value is_too_large = IsTopBitSet(Bits(MulAdd(-whole, b, a)));
  const Value quotient = Select(is_too_large, whole - 1.0, whole);
  return Select(a < b, a, MulAdd(-quotient, b, a));
}

// Long division: each step divides by b times a power of two, and takes almost a mantissa's bits off the exponent.
Values LongRemainder(const Values& operands) {
  const Value b = operands[1];
  const double field = std::ldexp(1.0, b.mantissa_bits());
  const Value normal = Select(b < 1.0, b * field, b);
  const Value scale = FromBits((Bits(normal) & (field - 1)) | Bits(b.Constant(2 / field)));
  return RepeatWhileAny({operands[0]}, [&](Values& state) {
    Value& rest = state[0];
    const Value divisor = AtLeast(FromBits(Bits(rest) & Bits(b.Constant(kInfinity))) * scale, b);
    rest = ShortRemainder(rest, divisor, rest / divisor);
    return b <= rest;
  });
}

}  // namespace

Value Remainder(Value x, Value y) {
  if (!x.has_fma()) return CallLibrary(HloOpcode::kRemainder, {x, y});
  const Value a = Abs(x);
  const Value b = Abs(y);
  const Value ratio = a / b;
  const Value usual = ShortRemainder(a, b, ratio);
  const auto rare = [&] { return CallOutlined("long_remainder", {a, b}, LongRemainder); };
  return WithSignOf(x, SelectRarely(std::ldexp(1.0, x.mantissa_bits()) < ratio, rare, {usual})[0]);
}

// Refines r = a^(-1/3), which takes no division.
Value Cbrt(Value x) {
  // Nearer to 1, so that nothing below overflows or is subnormal.
  const double shrink = x.Choose(0x1p-18, 0x1p-36);
  const Value size = Abs(x);
  const Value is_small = size < 1.0;
  const Value a = size * Select(is_small, x.Constant(std::pow(shrink, -3)), std::pow(shrink, 3));

  // A float's bits are close to its logarithm, so dividing their upper half by -3 gives r within 4%.
  const int dropped = x.Choose(12, 32);
  const double shifter = std::ldexp(1.0, x.mantissa_bits());
  const double one = std::ldexp(x.exponent_bias() - 0.05, x.mantissa_bits() - dropped);
  const Value logarithm = FromBits((Bits(a) >> dropped) | Bits(x.Constant(shifter)));
  Value r = FromBits(Bits(MulAdd(logarithm, -1.0 / 3, (shifter + one) * 4 / 3)) << dropped);

  // With h = 1 - a r^3, the exact value is r (1 - h)^(-1/3).
  const auto shortfall = [&] {
    const Value square = r * r;
    return MulAdd(-(a * r), square, 1.0);
  };
  const Value h = shortfall();
  const Value series = Polynomial(h, {1.0 / 3, 2.0 / 9, 14.0 / 81});
  r = MulAdd(r * h, series, r);
  if (x.is_f64()) {
    const Value last = shortfall();
    r = MulAdd(r * (1.0 / 3), last, r);
  }

  // Newton's step on the root itself is accurate enough to make that of a perfect cube exact.
  const Value square = r * r;
  const Value root = a * square;
  const Wide cube = ExactProduct(root * root, root);
  const Value excess = cube.high - a + cube.low;
  const Value refined = MulAdd(excess, square * (-1.0 / 3), root);
  const Value result = refined * Select(is_small, x.Constant(shrink), 1 / shrink);
  const Value twice = x + x;
  return Select(twice == x, twice, WithSignOf(x, result));
}

Value Maximum(Value a, Value b) {
  if (HasFloatFields(a)) return Select(IsEitherNan(a, b), kNan, MaximumNumber(a, b));
  // AtLeast misses a NaN in b, and a +0 in b beside a -0. The sum mends both, off the path through a.
  // Against a plain zero, LLVM splits a long vector's minimum into a comparison and a mask.
  const Value zero = Opaque(b.Constant(0));
  const Value zero_or_nan = AtMost(AtLeast(b, -0.0), zero);
  return AtLeast(a, b) + zero_or_nan;
}

// The two orders differ only for zeros and NaNs, where the union of their bits is right.
Value Minimum(Value a, Value b) {
  const Value one_way = Bits(AtMost(a, b));
  return FromBits(one_way | Bits(AtMost(b, a)));
}

}  // namespace xla::math
