#include "xla/text/chebyshev.h"

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "xla/ir/float_format.h"

namespace xla::text {

Term Approximate(absl::FunctionRef<long double(long double)> function, double low, double high, Term x) {
  // About twice the terms that f64 needs for any of our functions, so interpolation is as good as truncation.
  constexpr int kNodes = 64;
  // Rounded first, so that the series is fitted to the very map that the program applies.
  const auto rounded = [&](double value) { return x.type() == F32 ? static_cast<float>(value) : value; };
  const double scale = rounded(2 / (high - low));
  const double shift = rounded((low + high) / (low - high));

  std::array<long double, kNodes> coefficients = {};
  for (int node = 0; node < kNodes; ++node) {
    const long double t = std::cos(std::numbers::pi_v<long double> * (node + 0.5L) / kNodes);
    const long double weight = function((t - shift) / scale) * 2 / kNodes;
    long double previous = t;
    long double polynomial = 1;
    for (long double& coefficient : coefficients) {
      coefficient += weight * polynomial;
      previous = std::exchange(polynomial, 2 * t * polynomial - previous);
    }
  }
  coefficients[0] /= 2;
  const long double negligible = std::ldexp(std::abs(coefficients[0]), -FormatOf(x.type()).mantissa_bits - 3);
  int degree = kNodes - 1;
  while (degree > 2 && std::abs(coefficients[degree]) < negligible) --degree;

  // Clenshaw's recurrence. The largest coefficient comes in last, which hides the others' rounding.
  const auto coefficient = [&](int k) { return static_cast<double>(coefficients[k]); };
  const Term t = Fma(x, scale, shift);
  const Term twice = t + t;
  Term later = Like(t, coefficient(degree));
  Term next = Fma(twice, later, coefficient(degree - 1));
  for (int k = degree - 2; k >= 1; --k) later = std::exchange(next, Fma(twice, next, coefficient(k) - later));
  return Fma(t, next, -later) + coefficient(0);
}

}  // namespace xla::text
