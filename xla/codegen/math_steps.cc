#include "xla/codegen/math_steps.h"

#include <cmath>

namespace xla::math {
namespace {

// c[first] + c[first + step] x + c[first + 2 step] x^2 + ...
Operand Horner(Value x, Coefficients c, int first = 0, int step = 1) {
  int i = first + (c.size() - 1 - first) / step * step;
  Operand sum = c[i];
  for (i -= step; i >= first; i -= step) sum = MulAdd(x, sum, c[i]);
  return sum;
}

Wide Halves(Value x) {
  const Value high = FromBits(Bits(x) & x.Choose(-0x1p12, -0x1p27));
  return {high, x - high};
}

}  // namespace

// A long polynomial runs as two chains in x^2, which halves its latency for one more product. The constant term goes
// in last, where it rounds only once.
Value Polynomial(Value x, Coefficients c) {
  constexpr int kMaxChain = 5;
  if (c.size() <= kMaxChain) return Horner(x, c).Like(x);
  const Value square = x * x;
  const Operand odd = Horner(square, c, 1, 2);
  const Operand even = Horner(square, c, 2, 2);
  return MulAdd(x, MulAdd(x, even, odd), c[0]);
}

Value Polynomial(Value x, Coefficients for_f32, Coefficients for_f64) {
  return Polynomial(x, x.Choose(for_f32, for_f64));
}

Value WithSignOf(Value x, Value magnitude) {
  const Value sign = SignBit(x);
  return FromBits(Bits(magnitude) | sign);
}

// Adding a number whose last place is 1 rounds to an integer, and needs no conversion.
Integer Nearest(Value x, double scale, int offset) {
  const double shifter = std::ldexp(1.5, x.mantissa_bits()) + offset;
  const Value shifted = scale == 1 ? x + shifter : MulAdd(x, scale, shifter);
  return {shifted - shifter, Bits(shifted)};
}

Value PowerOfTwo(Value biased_exponent) { return FromBits(biased_exponent << biased_exponent.mantissa_bits()); }

Wide ExactSum(Value a, Value b) {
  const Value sum = a + b;
  return {sum, (a - sum) + b};
}

Wide ExactProduct(Value a, Value b) {
  const Value product = a * b;
  if (a.has_fma()) return {product, MulAdd(a, b, -product)};
  const Wide x = Halves(a);
  const Wide y = Halves(b);
  Value error = x.high * y.high - product;
  error = MulAdd(x.high, y.low, error);
  error = MulAdd(x.low, y.high, error);
  return {product, MulAdd(x.low, y.low, error)};
}

}  // namespace xla::math
