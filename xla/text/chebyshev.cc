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

  // The series converges so fast that its powers of t hardly cancel, and Horner's rule takes half the operations.
  std::array<long double, kNodes> powers = {};
  std::array<long double, kNodes> previous = {0, 1};
  std::array<long double, kNodes> polynomial = {1};
  for (int k = 0; k <= degree; ++k) {
    for (int i = 0; i <= k; ++i) powers[i] += coefficients[k] * polynomial[i];
    for (int i = 0; i < kNodes; ++i) previous[i] = (i == 0 ? 0 : 2 * polynomial[i - 1]) - previous[i];
    std::swap(previous, polynomial);
  }

  // Two chains in t² halve the latency. The largest coefficient comes in last, which hides the others' rounding.
  const Term t = Fma(x, scale, shift);
  const Term square = t * t;
  const auto chain = [&](int first) {
    int k = degree - (degree - first) % 2;
    Term sum = Like(t, static_cast<double>(powers[k]));
    while ((k -= 2) >= first) sum = Fma(sum, square, static_cast<double>(powers[k]));
    return sum;
  };
  const Term odd = chain(1);
  return Fma(Fma(chain(2), t, odd), t, static_cast<double>(powers[0]));
}

}  // namespace xla::text
