// The steps that several math functions share.
#pragma once

#include <limits>

#include "absl/types/span.h"
#include "xla/codegen/math_builder.h"

namespace xla::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Coefficients = absl::Span<const double>;  // The constant term comes first.
Value Polynomial(Value x, Coefficients c);
Value Polynomial(Value x, Coefficients for_f32, Coefficients for_f64);

// Gives the sign of x to a magnitude whose own sign bit is clear.
Value WithSignOf(Value x, Value magnitude);

// An integer n, as a float, and with an offset added in the low bits of `bits`.
struct Integer {
  Value value;
  Value bits;
};
// To x * scale, which must be far below 2^mantissa_bits.
Integer Nearest(Value x, double scale, int offset);
Value PowerOfTwo(Value biased_exponent);

// A number as the sum of two floats.
struct Wide {
  Value high;
  Value low;
};
// Exact if a is a multiple of b's last place.
Wide ExactSum(Value a, Value b);
// Without FMA, the product of the two lower halves may round.
Wide ExactProduct(Value a, Value b);

}  // namespace xla::math
