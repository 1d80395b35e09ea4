#include <numbers>

#include "xla/codegen/math_coefficients.h"
#include "xla/codegen/math_functions.h"
#include "xla/codegen/math_steps.h"

namespace xla::math {
namespace {

using std::numbers::pi;

// Up to here, the parts of pi/2 below leave an accurate remainder even beside a multiple of pi/2.
double LargestUsualAngle(Value x) { return x.is_f64() && x.has_fma() ? 0x1p36 : 0x1p18; }

// All the parts are positive, which keeps the sign of a zero.
constexpr double kHalfPiF32[] = {0x1.921fb4p0, 0x1.4442dp-24, 0x1.846988p-48};
constexpr double kHalfPiF64[] = {0x1.921fb54442d18p0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107};
// Of 33 bits each, so that their products are exact without an FMA.
constexpr double kHalfPiShort[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};

// x - n pi/2.
Value MinusQuadrants(Value x, Value n) {
  if (!x.has_fma() && !x.is_f64()) {
    const Value wide = ToF64(x);
    return ToF32(MinusQuadrants(wide, ToF64(n)));
  }
  for (double part : x.has_fma() ? x.Choose<Coefficients>(kHalfPiF32, kHalfPiF64) : Coefficients(kHalfPiShort)) {
    x = MulAdd(n, -part, x);
  }
  return x;
}

// Payne and Hanek's reduction: multiplies by 2/pi digit by digit, modulo 4. The products are summed in three parts of
// fixed point, of which the first two are exact, since up to 61 leading bits of the fraction can be zero.
Values ReduceLargeAngle(const Values& operands) {
  constexpr double kDigit = 0x1p-48;  // The worth of a digit, relative to the one before.
  constexpr double kShifters[] = {0x1.8p12, 0x1.8p-28};
  const Value x = operands[0];
  const double negligible = x.Choose(0x1p-108, 0x1p-166);
  const Value wide = ToF64(x);
  const Value zero = wide.Constant(0);
  const Value first = Select(Abs(wide) < kInfinity, wide * kDigit, 0.0);
  const Values sums = RepeatWhileAny({wide - wide, zero, zero, first, Counter(x)}, [&](Values& state) {
    Value& scaled = state[3];
    Value& position = state[4];
    const Wide product = ExactProduct(scaled, Lookup(kTwoOverPiDigits, position, wide));
    for (Value term : {product.high, product.low}) {
      term = MulAdd(Round(term * 0.25, Rounding::kNearestEven), -4.0, term);
      for (int i = 0; i < 2; ++i) {
        const Value part = term + kShifters[i] - kShifters[i];
        state[i] = state[i] + part;
        term = term - part;
      }
      state[2] = state[2] + term;
    }
    position = position + 1;
    scaled = scaled * kDigit;
    const Value matters = negligible < Abs(scaled);
    scaled = Select(matters, scaled, 0.0);
    return matters;
  });
  const Value n = Nearest(sums[0], 1, 0).value;
  const Wide fraction = ExactSum(sums[0] - n, sums[1]);
  const Value low = (fraction.low + sums[2]) * kHalfPiF64[0];
  const Value r = MulAdd(fraction.high, kHalfPiF64[0], MulAdd(fraction.high, kHalfPiF64[1], low));
  const auto narrow = [&](Value value) { return x.is_f64() ? value : ToF32(value); };
  return {narrow(r), Nearest(narrow(n), 1, 0).bits};
}

// x = r + n pi/2. Gives r, and bits that end in n.
Values ReduceAngle(Value x) {
  const Integer n = Nearest(x, 2 / pi, 0);
  const Value r = MinusQuadrants(x, n.value);
  const auto rare = [&] { return CallOutlined("reduce_large_angle", {x}, ReduceLargeAngle); };
  return SelectRarely(LargestUsualAngle(x) < Abs(x), rare, {r, n.bits});
}

// Moves a low bit to the place of the sign.
Value BitToTop(Value bits, int position) { return bits << (bits.Choose(31, 63) - position); }

// sin(x + quadrants pi/2).
Value ShiftedSin(Value x, int quadrants) {
  Values& parts = x.emitter->sines_and_cosines[x.ir];
  if (parts.empty()) {
    const Values reduced = ReduceAngle(x);
    const Value r = reduced[0];
    const Value z = r * r;
    const Value cube = MulAdd(r, z, 0.0);  // Never -0, so that sin(-0) is -0.
    parts = {MulAdd(cube, Polynomial(z, kSinF32, kSinF64), r), MulAdd(z, Polynomial(z, kCosF32, kCosF64), 1.0),
             reduced[1]};
  }
  const Value n = quadrants == 0 ? parts[2] : parts[2] + quadrants;
  const Value unsigned_result = Bits(Select(IsTopBitSet(BitToTop(n, 0)), parts[1], parts[0]));
  return FromBits(unsigned_result ^ SignBit(FromBits(BitToTop(n, 1))));
}

// Up to 1/2, `angle` is asin(|x|). Above, it is acos(|x|) / 2.
struct Arc {
  Value angle;
  Value is_large;
};

Arc ArcOf(Value x) {
  const Value size = Abs(x);
  const Value is_large = 0.5 < size;
  const Value square = size * size;
  const Value z = AtMost(MulAdd(size, -0.5, 0.5), square);
  const Value r = Select(is_large, Sqrt(z), size);
  const Value p = Polynomial(z, kAsinF32, kAsinF64);
  return {MulAdd(r * z, p, r), is_large};
}

}  // namespace

Value Sin(Value x) { return ShiftedSin(x, 0); }
Value Cos(Value x) { return ShiftedSin(x, 1); }

// With b = r cot(r), whose series is short, tan(r) = r / b and tan(r + pi/2) = b / -r.
Value Tan(Value x) {
  const Values reduced = ReduceAngle(x);
  const Value r = reduced[0];
  const Value z = r * r;
  const Value b = MulAdd(z, Polynomial(z, kCotF32, kCotF64), 1.0);
  const Value is_odd = IsTopBitSet(BitToTop(reduced[1], 0));
  const Value numerator = Select(is_odd, b, r);
  return numerator / Select(is_odd, -r, b);
}

Value Asin(Value x) {
  const auto [angle, is_large] = ArcOf(x);
  return WithSignOf(x, Select(is_large, MulAdd(angle, -2.0, pi / 2), angle));
}

Value Acos(Value x) {
  const auto [angle, is_large] = ArcOf(x);
  const Value base = Select(is_large, Select(x < 0.0, x.Constant(pi), 0.0), pi / 2);
  const Value factor = Select(is_large, x.Constant(2), -1.0);
  return MulAdd(WithSignOf(x, angle), factor, base);
}

Value Atan2(Value y, Value x) {
  const Value across = Abs(x);
  const Value up = Abs(y);
  const Value smaller = AtMost(up, across);
  const Value larger = AtLeast(across, up);
  Value r = smaller / larger;
  // 0 / 0 and infinity / infinity, which the constant of a plain atan rules out.
  if (!IsConstantOne(x)) r = Select(across == up, Select(up == 0.0, 0.0, x.Constant(1)), r);
  const Value z = r * r;
  const Value p = Polynomial(z, kAtanF32, kAtanF64);
  Value angle = MulAdd(r * z, p, r);
  angle = Select(across < up, pi / 2 - angle, angle);
  return WithSignOf(y, Select(IsTopBitSet(Bits(x)), pi - angle, angle));
}

}  // namespace xla::math
