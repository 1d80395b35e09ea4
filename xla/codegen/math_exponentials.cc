#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "xla/codegen/math_coefficients.h"
#include "xla/codegen/math_functions.h"
#include "xla/codegen/math_steps.h"

namespace xla::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

// ln 2 in two parts. The first is so short that its product with any exponent is exact.
double Ln2High(Value x) { return x.Choose(0x1.62e4p-1, 0x1.62e42fefa38p-1); }
double Ln2Low(Value x) { return x.Choose(0x1.7f7d1cf79abc9p-20, 0x1.ef35793c7673p-45); }

Value Clamp(Value x, double limit) { return AtMost(AtLeast(x, -limit), limit); }

// x - n * ln(2) * scale, where `scale` is a power of two.
Value MinusMultipleOfLn2(Value x, Value n, double scale = 1) {
  return MulAdd(n, -scale * Ln2Low(x), MulAdd(n, -scale * Ln2High(x), x));
}

// The same in one step, for functions that flatten out faster than n times the constant's error grows.
Value MinusSmallMultipleOfLn2(Value x, Value n, double scale = 1) {
  return x.has_fma() ? MulAdd(n, -scale * ln2, x) : MinusMultipleOfLn2(x, n, scale);
}

// ---- Exponentials ----

// Beyond these, exp and exp2 are 0 or infinite, while both halves of the exponent are still normal.
double ExpLimit(Value x) { return x.Choose(128.0, 1024.0); }
double Exp2Limit(Value x) { return x.Choose(192.0, 1536.0); }

// (1 + r p) 2^n, where n has an offset of twice the bias. Scaling in two halves lets the last product overflow, or
// round to a subnormal, by itself.
Value ScaleExponential(Value r, Value p, const Integer& n) {
  if (HasFloatFields(r)) return Scaled(MulAdd(r, p, 1.0), n.value);
  const Value half = n.bits >> 1;
  const Value first = PowerOfTwo(half);
  const Value second = PowerOfTwo(n.bits - half);
  return MulAdd(r * first, p, first) * second;
}

Value ExpOfParts(Value r, const Integer& n) { return ScaleExponential(r, Polynomial(r, kExpF32, kExpF64), n); }

Value ReducedExpm1(Value r) {
  const Value p = Polynomial(r, kExpm1F32, kExpm1F64);
  return MulAdd(r * r, p, r);
}

// For x = n ln 2 + r, sinh(x) = sinh(n ln 2) cosh(r) + cosh(n ln 2) sinh(r), and cosh(x) has the first factors swapped.
// Works on half of the result, because 2^(n - 1) overflows a little before the result does.
Value SinhOrCosh(Value size, bool is_sinh) {
  size = AtMost(size, size.Choose(89.5, 710.5));
  const Integer n = Nearest(size, log2e, size.exponent_bias() - 2);
  const Value r = MinusMultipleOfLn2(size, n.value);
  const Value z = r * r;
  const Value sinh = MulAdd(r * z, Polynomial(z, kSinhF32, kSinhF64), r);
  const Value cosh_less_one = z * Polynomial(z, kCoshF32, kCoshF64);
  const Value growing = PowerOfTwo(n.bits);
  // 2^(-n - 2). An exponent that is too small borrows from the sign.
  const Value quarter = Bits(size.Constant(0.25));
  const Value decaying = AtLeast(FromBits(quarter + quarter - Bits(growing)), 0.0);
  const Value sum = growing + decaying;
  const Value difference = growing - decaying;
  const Value lead = is_sinh ? difference : sum;
  const Value half = lead + MulAdd(is_sinh ? sum : difference, sinh, lead * cosh_less_one);
  return half + half;
}

// ---- Logarithms ----

struct Factored {
  Value mantissa;  // From sqrt(1/2) to sqrt(2).
  Value exponent;
  Value biased;  // Holds the biased exponent in the exponent field.
};

// x = mantissa * 2^exponent for a positive normal x. The mantissa is in range whatever x is.
Factored FactorNormal(Value x) {
  const double field = std::ldexp(1.0, x.mantissa_bits());
  const Value least = Bits(x.Constant(std::numbers::sqrt2 / 2));
  const Value to_one = Bits(x.Constant(1)) - least;
  const Value biased = Bits(x) + to_one;
  const Value mantissa = FromBits((biased & (field - 1)) + least);
  const Value exponent = FromBits((biased >> x.mantissa_bits()) | Bits(x.Constant(field)));
  return {mantissa, exponent - (field + x.exponent_bias()), biased};
}

// log(x) where that is not finite, and `usual` elsewhere.
Value LogOfSpecial(Value x, Value usual) {
  const Value of_positive = Select(x < kInfinity, usual, x);
  const Value of_any_but_zero = Select(x < 0.0, kNan, of_positive);
  return Select(x == 0.0, -kInfinity, of_any_but_zero);
}

// For any x. Where the logarithm is not finite, it is the exponent, or else the mantissa is NaN.
Factored Factor(Value x) {
  if (HasFloatFields(x)) {
    const Value mantissa = Mantissa(x), exponent = Exponent(x);
    const Value is_large = std::numbers::sqrt2 <= mantissa;
    return {Select(is_large, mantissa * 0.5, mantissa), Select(is_large, exponent + 1.0, exponent), {}};
  }
  const Value subnormal = x < std::ldexp(1.0, 1 - x.exponent_bias());
  Factored factors = FactorNormal(Select(subnormal, x * std::ldexp(1.0, x.mantissa_bits()), x));
  const Value scaled_by = Select(subnormal, x.Constant(x.mantissa_bits()), 0.0);
  factors.exponent = LogOfSpecial(x, factors.exponent - scaled_by);
  return factors;
}

// log(1 + f) = 2 atanh(s) for s = f / (2 + f). As 2s = f - s f, the rounding of s hardly shows.
Value ReducedLog1p(Value f) {
  const Value s = f / (f + 2.0);
  const Value z = s * s;
  const Value p = Polynomial(z, kLogF32, kLogF64);
  return MulAdd(s, MulAdd(z, p, -f), f);
}

// log(1 + x), for a finite x above -1. Where `doubles` is true, it is log(2 + 2x).
Value FiniteLog1p(Value x, std::optional<Value> doubles = std::nullopt) {
  const Value sum = x + 1.0;
  Factored factors = FactorNormal(sum);
  if (doubles) factors.exponent = factors.exponent + Select(*doubles, x.Constant(1), 0.0);
  // What the sum lost goes back into the mantissa. Inverting an exponent field gives 2^(1 - exponent).
  const Value lost = (x - (sum - 1.0)) * 0.5;
  const Value scale = FromBits(~factors.biased & Bits(x.Constant(kInfinity)));
  const Value f = MulAdd(lost, scale, factors.mantissa - 1.0);
  return MulAdd(factors.exponent, ln2, ReducedLog1p(f));
}

// asinh(x) or acosh(x) as log(1 + excess). That squares x, so a large x takes log(2x), which rounds to the same.
Value InverseHyperbolic(Value x, Value excess) {
  const Value is_large = 0x1p60 < x;
  return Select(x < kInfinity, FiniteLog1p(Select(is_large, x, excess), is_large), x);
}

// ---- Powers ----

Wide WideProduct(const Wide& a, const Wide& b) {
  const Wide product = ExactProduct(a.high, b.high);
  return {product.high, MulAdd(a.high, b.low, MulAdd(a.low, b.high, product.low))};
}

// log(x) to about 63 bits: a power multiplies its relative error by up to 745.
Wide WideLog(Value x) {
  const Factored factors = Factor(x);
  const Value f = factors.mantissa - 1.0;
  const Wide divisor = ExactSum(f.Constant(2), f);
  const Value reciprocal = 1.0 / divisor.high;
  const Value quotient = f * reciprocal;
  const Wide product = ExactProduct(quotient, divisor.high);
  const Value remainder = f - product.high - product.low;
  const Wide s = {quotient, MulAdd(-quotient, divisor.low, remainder) * reciprocal};

  const Wide z = WideProduct(s, s);
  const Wide cube = WideProduct(z, s);
  Wide series = ExactSum(f.Constant(2.0 / 3), z.high * Polynomial(z.high, kWideLogF64));
  constexpr double kRestOfTwoThirds = 0x1.5555555555555p-55;
  series.low = series.low + MulAdd(z.low, kWideLogF64[0], kRestOfTwoThirds);
  const Wide tail = WideProduct(cube, series);

  const Value whole = factors.exponent * Ln2High(x);
  const Wide head = ExactSum(whole, s.high + s.high);
  const Wide sum = ExactSum(head.high, tail.high);
  const Value low = MulAdd(s.low, 2.0, head.low + sum.low + tail.low);
  return {sum.high, MulAdd(factors.exponent, Ln2Low(x), low)};
}

Value PowF64(Value x, Value y) {
  const Wide logarithm = WideLog(x);
  const Wide product = ExactProduct(y, logarithm.high);
  const Value rest = MulAdd(y, logarithm.low, product.low);
  const Value low = Select(Abs(product.high) < ExpLimit(x), rest, 0.0);
  const Value high = Clamp(product.high, ExpLimit(x));
  const Integer n = Nearest(high, log2e, 2 * x.exponent_bias());
  return ExpOfParts(MinusMultipleOfLn2(high, n.value) + low, n);
}

// Only y log2(x) needs more bits than a float has.
Value PowF32(Value x, Value y) {
  const Factored factors = Factor(x);
  const Value f = ToF64(factors.mantissa - 1.0);
  const Value s = f / (f + 2.0);
  std::vector<double> series = {2 * log2e, 2 * log2e / 3};
  for (double coefficient : kWideLogF32) series.push_back(coefficient * log2e);
  const Value p = Polynomial(s * s, series);
  const Value logarithm = MulAdd(s, p, ToF64(factors.exponent));
  const Value product = Clamp(ToF64(y) * logarithm, Exp2Limit(x));
  const Value whole = Nearest(product, 1, 0).value;
  const Value r = ToF32(product - whole);
  const Integer n = Nearest(ToF32(whole), 1, 2 * x.exponent_bias());
  return ScaleExponential(r, Polynomial(r, kExp2F32), n);
}

}  // namespace

Value Exp(Value x) {
  x = Clamp(x, ExpLimit(x));
  const Integer n = Nearest(x, log2e, 2 * x.exponent_bias());
  return ExpOfParts(MinusMultipleOfLn2(x, n.value), n);
}

Value Exp2(Value x) {
  x = Clamp(x, Exp2Limit(x));
  const Integer n = Nearest(x, 1, 2 * x.exponent_bias());
  const Value r = x - n.value;
  return ScaleExponential(r, Polynomial(r, kExp2F32, kExp2F64), n);
}

Value Expm1(Value x) {
  // Works on half of the result, because 2^n overflows a little before the result does.
  const Value clamped = AtMost(AtLeast(x, -40.0), x.Choose(89.0, 710.0));
  const Integer n = Nearest(clamped, log2e, x.exponent_bias() - 1);
  const Value reduced = ReducedExpm1(MinusMultipleOfLn2(clamped, n.value));
  const Value scale = PowerOfTwo(n.bits);
  const Value half = MulAdd(reduced, scale, scale - 0.5);
  const Value result = half + half;
  return Select(Abs(x) < 0x1p-54, x, result);
}

// With b = r coth(r), exp(2r) = (b + r) / (b - r). So the division that tanh and logistic need anyway also halves the
// length of their polynomial.
Value Tanh(Value x) {
  const Value size = AtMost(Abs(x), 20.0);
  const Integer n = Nearest(size, 2 * log2e, x.exponent_bias() - 1);
  const Value r = MinusSmallMultipleOfLn2(size, n.value, 0.5);
  const Value z = r * r;
  const Value p = Polynomial(z, kCothF32, kCothF64);
  const Value b = MulAdd(z, p, 1.0);
  const Value sum = b + r;
  const Value scale = PowerOfTwo(n.bits) - 0.5;  // (2^n - 1) / 2
  const Value numerator = MulAdd(scale, sum, r);
  return WithSignOf(x, numerator / MulAdd(scale, sum, b));
}

Value Logistic(Value x) {
  // Both sides of the quotient are scaled up by this, so that only the division makes a subnormal.
  constexpr int kHeadroom = 60;
  x = AtMost(AtLeast(x, x.Choose(-120.0, -748.0)), 40.0);
  const Integer n = Nearest(x, log2e, x.exponent_bias() + kHeadroom);
  const Value r = MinusMultipleOfLn2(x, n.value);
  std::vector<double> series = {2};  // Of r coth(r / 2).
  for (double coefficient : x.Choose<Coefficients>(kCothF32, kCothF64)) {
    series.push_back(std::ldexp(coefficient, 1 - 2 * static_cast<int>(series.size())));
  }
  const Value b = Polynomial(r * r, series);
  const Value scale = PowerOfTwo(n.bits);
  const Value numerator = (b + r) * scale;
  return numerator / MulAdd(b - r, std::ldexp(1.0, kHeadroom), numerator);
}

// erf(x) = -expm1(log(erfc(x))). One polynomial serves the whole range, as its error counts for ever less.
Value Erf(Value x) {
  const Value size = AtMost(Abs(x), x.Choose(4.0, 6.0));
  const Value p = Polynomial(size, kErfF32, kErfF64);
  // Rounded by itself, size * p could be flushed to zero while the result is still normal.
  const Value logarithm = x.has_fma() ? -MulAdd(size, p, size) : size * (-1.0 - p);
  const Integer n = Nearest(logarithm, log2e, x.exponent_bias());
  const Value reduced = ReducedExpm1(MinusSmallMultipleOfLn2(logarithm, n.value));
  const Value scale = PowerOfTwo(n.bits);
  const Value whole = 1.0 - scale;
  return WithSignOf(x, MulAdd(-scale, reduced, whole));
}

Value Log(Value x) {
  const Factored factors = Factor(x);
  return MulAdd(factors.exponent, ln2, ReducedLog1p(factors.mantissa - 1.0));
}

Value Log2(Value x) {
  const Factored factors = Factor(x);
  return MulAdd(ReducedLog1p(factors.mantissa - 1.0), log2e, factors.exponent);
}

Value Log1p(Value x) {
  const Value result = LogOfSpecial(x + 1.0, FiniteLog1p(x));
  return Select(Abs(x) < 0x1p-54, x, result);
}

Value Sinh(Value x) {
  const Value size = Abs(x);
  // Half of a tiny result may have been flushed.
  return WithSignOf(x, AtLeast(SinhOrCosh(size, /*is_sinh=*/true), size));
}

Value Cosh(Value x) { return SinhOrCosh(Abs(x), /*is_sinh=*/false); }

Value Asinh(Value x) {
  const Value size = Abs(x);
  const Value root = Sqrt(MulAdd(size, size, 1.0));
  const Value square = size * size;
  const Value result = InverseHyperbolic(size, size + square / (root + 1.0));
  return WithSignOf(x, Select(size < 0x1p-54, size, result));
}

Value Acosh(Value x) {
  const Value d = x - 1.0;
  const Value result = InverseHyperbolic(x, d + Sqrt(MulAdd(d, d, d + d)));
  return Select(x < 1.0, kNan, result);
}

Value Atanh(Value x) {
  const Value size = Abs(x);
  const Value twice = size + size;
  return WithSignOf(x, Log1p(twice / (1.0 - size)) * 0.5);
}

Value Pow(Value x, Value y) {
  const Value size = Abs(x);
  const Value general = x.is_f64() ? PowF64(size, y) : PowF32(size, y);
  const Value to_zero = y == 0.0;
  const Value magnitude = Select(to_zero | (size == 1.0), 1.0, general);
  const Value fractional = Round(y, Rounding::kNearestEven) != y;
  const Value half = y * 0.5;
  const Value not_even = Round(half, Rounding::kNearestEven) != half;
  const Value result = Select(not_even & ~fractional, CopySign(magnitude, x), magnitude);
  const Value negative = x < 0.0;
  return Select(negative & (-kInfinity < x) & fractional, kNan, result);
}

}  // namespace xla::math
