#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/float_format.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"

namespace xla::text {
namespace {

using Real = long double;
using Points = std::vector<double>;

Literal Call(std::string_view function, const std::vector<Literal>& arguments) {
  const Shape& shape = arguments[0].shape();
  const std::string type = absl::StrCat("tensor<", shape.elements(), "x", TypeName(shape.element_type()), ">");
  const bool is_binary = arguments.size() == 2;
  const auto module = ParseOrDie(absl::StrCat("func.func @main(%a: ", type, is_binary ? ", %b: " + type : "", ") -> ",
                                              type, " { %r = chlo.", function,
                                              is_binary ? " %a, %b : " : " %a : ", type, " return %r : ", type, " }"));
  return Evaluate(*module->entry_computation(), arguments).value();
}

Literal ArrayOf(PrimitiveType type, const Points& points) {
  Literal array(Shape(type, {std::ssize(points)}));
  for (int64_t i = 0; i < points.size(); ++i) array.SetDouble(i, points[i]);
  return array;
}

// Evenly spread, or evenly in the logarithm, but on no round number.
Points Spread(double low, double high, bool logarithmic = false) {
  constexpr int kCount = 400;
  Points points;
  for (int i = 0; i < kCount; ++i) {
    const double part = (i + std::numbers::inv_pi) / kCount;
    points.push_back(logarithmic ? low * std::pow(high / low, part) : low + (high - low) * part);
  }
  return points;
}

// The error is relative to the exact value, or to `floor` where that is larger.
void ExpectAccurate(std::string_view function, absl::FunctionRef<Real(Real)> exact, const Points& points, double ulps,
                    double floor = 0, std::optional<double> order = {}) {
  for (PrimitiveType type : {F32, F64}) {
    const Literal x = ArrayOf(type, points);
    const Literal y = order ? Call(function, {ArrayOf(type, Points(points.size(), *order)), x}) : Call(function, {x});
    const double smallest = type == F32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
    for (int64_t i = 0; i < points.size(); ++i) {
      const Real wanted = exact(x.GetDouble(i));
      const Real size = std::max<Real>({std::abs(wanted), floor, smallest});
      const Real ulp = std::ldexp(Real{1}, std::ilogb(size) - FormatOf(type).mantissa_bits);
      ASSERT_LE(std::abs(y.GetDouble(i) - wanted) / ulp, ulps)
          << function << " " << TypeName(type) << " at " << x.GetDouble(i);
    }
  }
}

void ExpectValues(std::string_view function, const std::vector<std::string_view>& arguments, std::string_view wanted) {
  std::vector<Literal> literals;
  for (std::string_view argument : arguments) literals.push_back(LiteralOrDie(argument));
  EXPECT_TRUE(Equal(LiteralOrDie(wanted), Call(function, literals))) << function;
}

// The references use other methods than the code does: sums of the defining series, bisection and quadrature.
Real HurwitzZeta(Real s, Real q) {
  constexpr int kTerms = 300;
  const Real a = q + kTerms;
  const Real third = s * (s + 1) * (s + 2) / (a * a * a);
  Real sum =
      std::pow(a, -s) * (a / (s - 1) + 0.5L + s / a / 12 - third / 720 + third * (s + 3) * (s + 4) / (a * a) / 30240);
  for (int k = kTerms - 1; k >= 0; --k) sum += std::pow(q + k, -s);
  return sum;
}

Real Digamma(Real x) {
  constexpr int kTerms = 300;
  const Real a = x + kTerms;
  Real sum = std::log(a) - 1 / (2 * a) - (1 - (0.1L - 1 / (21 * a * a)) / (a * a)) / (12 * a * a);
  for (int k = kTerms - 1; k >= 0; --k) sum -= 1 / (x + k);
  return sum;
}

Real ErfInv(Real x) {
  Real low = 0;
  Real high = 7 * std::abs(x);
  for (int step = 0; step < 70; ++step) {
    const Real y = (low + high) / 2;
    ((y < 0.5 ? std::erf(y) < std::abs(x) : std::erfc(y) > 1 - std::abs(x)) ? low : high) = y;
  }
  return std::copysign(low, x);
}

// (x / π) times the integral of exp(|x| (cos t - 1)) sin²t from 0 to π, where the trapezoidal rule converges very fast.
Real BesselI1e(Real x) {
  constexpr int kSteps = 400;
  Real sum = 0;
  for (int i = 1; i < kSteps; ++i) {
    const Real half_sine = std::sin(std::numbers::pi_v<Real> * i / (2 * kSteps));
    const Real square = half_sine * half_sine;
    sum += std::exp(-2 * std::abs(x) * square) * 4 * square * (1 - square);
  }
  return x * sum / kSteps;
}

constexpr double kUlps = 4;

TEST(SpecialFunctions, Erfc) {
  for (const Points& points : {Spread(-6, 10), Spread(9, 28), Spread(1e-30, 1, true)}) {
    ExpectAccurate("erfc", [](Real x) { return std::erfc(x); }, points, kUlps);
  }
  ExpectValues("erfc", {"f32[4] {-inf, inf, 1e30, nan}"}, "f32[4] {2, 0, 0, nan}");
}

TEST(SpecialFunctions, ErfInv) {
  Points near_one = Spread(6e-8, 0.1, true);
  for (double& x : near_one) x = 1 - x;
  for (const Points& points : {Spread(-1, 1), Spread(1e-30, 1, true), near_one})
    ExpectAccurate("erf_inv", ErfInv, points, kUlps);
  Points last = Spread(1.2e-16, 1e-7, true);
  for (double& x : last) x = 1 - x;
  const Literal tail = Call("erf_inv", {ArrayOf(F64, last)});
  for (double& x : last) x = static_cast<double>(ErfInv(x));
  EXPECT_TRUE(Near(ArrayOf(F64, last), tail, ErrorSpec(0, 1e-15)));
  ExpectValues("erf_inv", {"bf16[5] {-1, -0, 1, 2, nan}"}, "bf16[5] {-inf, -0, inf, nan, nan}");
}

TEST(SpecialFunctions, BesselI1e) {
  for (const Points& points : {Spread(-12, 12), Spread(1e-20, 3000, true)})
    ExpectAccurate("bessel_i1e", BesselI1e, points, kUlps);
  ExpectValues("bessel_i1e", {"f32[4] {-inf, -0, inf, nan}"}, "f32[4] {-0, -0, 0, nan}");
}

TEST(SpecialFunctions, Lgamma) {
  const auto exact = [](Real x) { return std::lgamma(x); };
  for (const Points& points : {Spread(0, 12), Spread(1e-30, 1e30, true)})
    ExpectAccurate("lgamma", exact, points, kUlps);
  ExpectAccurate("lgamma", exact, Spread(-30, 0), kUlps, /*floor=*/4);
  ExpectValues("lgamma", {"f32[7] {0, -3, -1e38, -inf, inf, 2, nan}"}, "f32[7] {inf, inf, inf, inf, inf, 0, nan}");
}

TEST(SpecialFunctions, Digamma) {
  for (const Points& points : {Spread(0, 12), Spread(1e-30, 1e30, true)})
    ExpectAccurate("digamma", Digamma, points, kUlps);
  ExpectAccurate("digamma", Digamma, Spread(-30, 0), kUlps, /*floor=*/4);
  ExpectValues("digamma", {"f32[6] {0, -0, -3, -inf, inf, nan}"}, "f32[6] {-inf, inf, nan, nan, inf, nan}");
}

TEST(SpecialFunctions, ZetaAndPolygamma) {
  for (double s : {1.125, 2.0, 7.5}) {
    ExpectAccurate("zeta", [&](Real q) { return HurwitzZeta(s, q); }, Spread(1e-3, 1e4, true), kUlps, 0, s);
  }
  ExpectAccurate("zeta", [](Real q) { return HurwitzZeta(2, q); }, Spread(-30, 0), kUlps, 0, 2);
  ExpectAccurate("polygamma", [](Real x) { return -24 * HurwitzZeta(5, x); }, Spread(0, 20), kUlps, 0, 4);
  ExpectAccurate("polygamma", Digamma, Spread(2, 20), kUlps, 0, 0);
  ExpectValues("zeta", {"f32[7] {1, 0.5, 2, 3, 2.5, 1e30, 2}", "f32[7] {2, 2, -1, -1, -0.5, 1, inf}"},
               "f32[7] {inf, nan, inf, nan, nan, 1, 0}");
  ExpectValues("polygamma", {"f32[2] {-1, 0.5}", "f32[2] {2, 2}"}, "f32[2] {nan, nan}");
}

TEST(SpecialFunctions, NextAfter) {
  const Literal from = RandomLiteral(Shape(F32, {3000}), /*seed=*/1, RandomValues::kAnyBits);
  const Literal toward = RandomLiteral(Shape(F32, {3000}), /*seed=*/2, RandomValues::kAnyBits);
  Literal wanted(from.shape());
  for (int64_t i = 0; i < 3000; ++i)
    wanted.Set<float>({i}, std::nextafter(from.Get<float>({i}), toward.Get<float>({i})));
  EXPECT_TRUE(Equal(wanted, Call("next_after", {from, toward})));
  ExpectValues("next_after", {"f8e5m2fnuz[2] {-7.63e-6, 0}", "f8e5m2fnuz[2] {1, -1}"}, "f8e5m2fnuz[2] {0, -7.63e-6}");
}

}  // namespace
}  // namespace xla::text
