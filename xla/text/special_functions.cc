#include "xla/text/special_functions.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "xla/ir/float_format.h"

namespace xla::text {
namespace {

// The functions of `long double` in this file only supply the values to which series are fitted.
using Real = long double;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kPi = std::numbers::pi;

// B2, B4, ..., B24.
constexpr Real kBernoulli[] = {1.0L / 6,       -1.0L / 30,       1.0L / 42,       -1.0L / 30,
                               5.0L / 66,      -691.0L / 2730,   7.0L / 6,        -3617.0L / 510,
                               43867.0L / 798, -174611.0L / 330, 854513.0L / 138, -236364091.0L / 2730};

// From here on, a few terms of the asymptotic series of lgamma and digamma reach the precision of f64.
constexpr double kAsymptoticFrom = 8;

Term Floor(Term x) { return formula::Apply(HloOpcode::kFloor, {x}); }
Term Round(Term x) { return formula::Apply(HloOpcode::kRoundNearestEven, {x}); }
Term IsWhole(Term x) { return x == Floor(x); }
Term IsEven(Term x) { return IsWhole(x * 0.5); }

Term InSingleOrDouble(Term (*function)(Term), Term x) {
  return Convert(function(Convert(x, x.type() == F64 ? F64 : F32)), x.type());
}

// erfc(a) = exp(-a²) r (1 + (1 - r) g(a)), where r = 1 / (1 + 2a), and g is small and smooth in 1 / (a + kCentre).
Term WideErfc(Term x) {
  constexpr double kCentre = 4;
  constexpr Real kLog2e = std::numbers::log2e_v<Real>;
  const double zero_from = x.type() == F32 ? 11 : 28;
  const Term a = Min(Abs(x), zero_from), twice = a + a;
  const auto g = [](Real u) {
    const Real a = kCentre * u / (1 - u);
    return (std::erfc(a) * std::exp(a * a) * (1 + 2 * a) - 1) * (1 + 2 * a) / (2 * a);
  };
  const Term r = 1 / (twice + 1);
  const Term excess =
      Fma(twice * r, Approximate(g, 0, zero_from / (zero_from + kCentre), a / (a + kCentre)), Fma(-twice, r, 1) - r);
  // The exponential would magnify the roundings of its argument, so what they lost is put back.
  const double log2e = x.type() == F32 ? static_cast<float>(kLog2e) : static_cast<double>(kLog2e);
  const Term square = a * a, exponent = square * -log2e;
  const Term lost = Fma(Fma(square, -log2e, -exponent), std::numbers::ln2,
                        Fma(square, static_cast<double>((log2e - kLog2e) / kLog2e), Fma(-a, a, square)));
  const Term power = formula::Apply(HloOpcode::kExp2, {exponent});
  const Term tail = Fma(power, r, power * (r * Fma(excess, lost, excess + lost)));
  return Select(x < 0, 2 - tail, tail);
}

// erf_inv(x) / x, where w = -log(1 - x²). Newton's method converges on log(erfc), which is concave.
Real ErfInvRatio(Real w) {
  constexpr int kSteps = 8;
  const Real x = std::sqrt(-std::expm1(-w));
  const Real wanted = -w - std::log1p(x);
  Real y = std::sqrt(w);
  for (int step = 0; step < kSteps; ++step) {
    const Real tail = std::erfc(y);
    y += (std::log(tail) - wanted) * tail * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi_v<Real>);
  }
  return y / x;
}

// The ratio is nearly linear in w in the middle, and in the root of w in the tails.
Term WideErfInv(Term x) {
  constexpr double kTailFrom = 2.5;
  const double last_root = x.type() == F32 ? 4 : 6.01;  // For the last number below 1.
  const Term w = -Log(Fma(-x, x, 1));
  const Term middle = Approximate(ErfInvRatio, 0, kTailFrom * kTailFrom, w);
  const Term tail = Approximate([](Real root) { return ErfInvRatio(root * root); }, kTailFrom, last_root, Sqrt(w));
  return x * Select(Abs(x) == 1, kInfinity, Select(w < kTailFrom * kTailFrom, middle, tail));
}

// exp(-a) I1(a): the power series, or the asymptotic one where its smallest term is far below the precision.
Real ScaledBesselI1(Real a) {
  constexpr int kAsymptoticTerms = 30;
  constexpr int kPowerTerms = 70;
  const bool is_large = a > kAsymptoticTerms;
  Real term = is_large ? 1 / std::sqrt(2 * std::numbers::pi_v<Real> * a) : a / 2 * std::exp(-a);
  Real sum = 0;
  for (int k = 1; k <= (is_large ? kAsymptoticTerms : kPowerTerms); ++k) {
    sum += term;
    term *= is_large ? ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * a) : a * a / (4 * k * (k + 1));
  }
  return sum;
}

// The function starts as a / 2 and ends as 1 / sqrt(2πa). The series are fitted with those trends taken out.
Term WideBesselI1e(Term x) {
  constexpr double kLargeFrom = 8;
  const Term a = Abs(x);
  const auto near = [](Real root) {
    const Real a = root * root - 1;
    return ScaledBesselI1(a) / a * (1 + a) * root;
  };
  const auto far = [](Real inverse) { return ScaledBesselI1(1 / inverse) / std::sqrt(inverse); };
  const Term root = Sqrt(a + 1);
  const Term small = Approximate(near, 1, std::sqrt(kLargeFrom + 1), root) * (x / Fma(a, root, root));
  const Term large = Approximate(far, 0, 1 / kLargeFrom, 1 / a) / Sqrt(a);
  return Select(a <= kLargeFrom, small, Select(x < 0, -large, large));
}

// `function` of z in [1/2, kAsymptoticFrom]. The variable (z - 2) / (z + 2) keeps the poles at z <= 0 far away, and
// its roundings small.
Term ApproximateBetweenPoleAndTail(absl::FunctionRef<Real(Real)> function, Term z) {
  const auto variable = [](auto z) { return (z - 2) / (z + 2); };
  return Approximate([&](Real u) { return function(2 * (1 + u) / (1 - u)); }, variable(0.5), variable(kAsymptoticFrom),
                     variable(z));
}

// x (high + low) / divisor, with little more than one rounding.
Term TimesQuotient(Term x, Term high, Term low, Term divisor) {
  const Term inverse = 1 / divisor, quotient = high * inverse;
  return Fma(x, quotient, x * ((Fma(-quotient, divisor, high) + low) * inverse));
}

// The sum of B(2k) / divisor(2k) / z^(2k - 2) for k from 1, at z >= kAsymptoticFrom.
Term BernoulliSeries(Term inverse, absl::FunctionRef<int(int)> divisor) {
  const int terms = inverse.type() == F32 ? 3 : 9;
  const auto coefficient = [&](int k) { return static_cast<double>(kBernoulli[k - 1] / divisor(2 * k)); };
  const Term square = inverse * inverse;
  Term sum = Like(inverse, coefficient(terms));
  for (int k = terms - 1; k >= 1; --k) sum = Fma(sum, square, coefficient(k));
  return sum;
}

// Near 0, Γ(x) = Γ(x + 1) / x. Below that, |Γ(-a)| = π / (a |sin πa| Γ(a)).
Term WideLgamma(Term x) {
  const Term a = Abs(x);
  const Term is_near_zero = a < 0.5;
  const Term is_reflected = x <= -0.5;
  const Term z = Select(is_near_zero, x + 1, a);
  // With the zeros at 1 and 2 as factors, the error near them is relative.
  const Term less_one = Select(is_near_zero, x, a - 1);
  const auto without_zeros = [](Real z) { return std::log(std::tgamma(z)) / ((z - 1) * (z - 2)) * (z + 1); };
  const Term zeros = less_one * (less_one - 1);
  const Term small =
      TimesQuotient(ApproximateBetweenPoleAndTail(without_zeros, z), zeros, Fma(less_one, less_one - 1, -zeros), z + 1);
  const Term inverse = 1 / z;
  const Term rest =
      Fma(BernoulliSeries(inverse, [](int n) { return n * (n - 1); }), inverse, (std::log(2 * kPi) - 1) / 2);
  const Term core = Select(z < kAsymptoticFrom, small, Fma(z - 0.5, Log(z) - 1, rest));

  const Term fraction = Abs(a - Round(a));
  const Term sine = formula::Apply(HloOpcode::kSin, {fraction * kPi});
  const Term divisor = Select(is_reflected, a * sine * std::numbers::inv_pi, Select(is_near_zero, a, 1));
  const Term is_infinite = (a == kInfinity) | (is_reflected & (fraction == 0));
  return Select(is_infinite, kInfinity, Select(is_reflected, -core, core) - Log(divisor));
}

Real RealDigamma(Real z) {
  constexpr int kSteps = 16;
  Real sum = 0;
  for (int step = 0; step < kSteps; ++step) sum -= 1 / z++;
  Real power = 1;
  for (int k = 1; k <= std::ssize(kBernoulli); ++k) sum -= kBernoulli[k - 1] / (2 * k) * (power /= z * z);
  return sum + std::log(z) - 1 / (2 * z);
}

// Near 0, ψ(x) = ψ(x + 1) - 1 / x. Below that, ψ(x) = ψ(1 - x) - π / tan πx.
Term WideDigamma(Term x) {
  static constexpr Real kZero = 1.46163214496836234126265954232572L;
  const Term is_near_zero = Abs(x) < 0.5;
  const Term is_reflected = x <= -0.5;
  const Term z = Select(is_near_zero, x + 1, Select(is_reflected, 1 - x, x));
  const double zero_high = x.type() == F32 ? static_cast<float>(kZero) : static_cast<double>(kZero);
  const auto without_zero = [](Real z) { return RealDigamma(z) / (z - kZero) * z; };
  const Term small = TimesQuotient(ApproximateBetweenPoleAndTail(without_zero, z), z - zero_high,
                                   Like(z, static_cast<double>(zero_high - kZero)), z);
  const Term inverse = 1 / z;
  const Term large = Log(z) - Fma(BernoulliSeries(inverse, [](int n) { return n; }), inverse, 0.5) * inverse;
  const Term core = Select(z < kAsymptoticFrom, small, large);

  const Term fraction = x - Round(x);
  const Term cotangent = kPi / formula::Apply(HloOpcode::kTan, {fraction * kPi});
  const Term pole = Select(is_reflected, cotangent, Select(is_near_zero, 1 / x, 0));
  return Select(is_reflected & (fraction == 0), kNan, core - pole);
}

// The Euler-Maclaurin formula, for q > 0. Where s is too large for its series, the first terms dwarf the rest.
Term ZetaOfPositive(Term s, Term q) {
  constexpr int kDirectTerms = 9;
  const Term exponent = -s;
  const Term a = q + kDirectTerms;
  const Term inverse_square = 1 / (a * a);
  // Term k is B(2k) / (2k)! times s (s + 1) ... (s + 2k - 2) / a^(2k - 1), and they are summed from the last.
  const auto coefficient = [](int k) { return static_cast<double>(kBernoulli[k - 1] / std::tgamma(Real{1} + 2 * k)); };
  Term series = Like(s, coefficient(std::ssize(kBernoulli)));
  for (int k = std::ssize(kBernoulli) - 1; k >= 1; --k) {
    series = Fma(series, (s + (2 * k - 1)) * (s + 2 * k) * inverse_square, coefficient(k));
  }
  const Term less_one = s - 1;
  const Term power = formula::Apply(HloOpcode::kPower, {a, -less_one});
  Term sum = Select(power == 0, 0, power * (1 / less_one + Fma(series, s / a, 0.5) / a));
  for (int k = kDirectTerms - 1; k >= 0; --k) sum = sum + formula::Apply(HloOpcode::kPower, {q + k, exponent});
  return sum;
}

// For q < 0, s must be whole. With f = q - floor(q), the negative terms add up to ±(ζ(s, 1 - f) - ζ(s, 1 - q)).
Term DoubleZeta(Term s, Term q) {
  const Term is_negative = q <= 0;
  const Term floor = Floor(q);
  const Term sign = Select(IsEven(s), 1, Like(s, -1));
  const Term positive_terms = ZetaOfPositive(s, Select(is_negative, q - floor, q));
  const Term all_terms = Fma(sign, ZetaOfPositive(s, floor + 1 - q), positive_terms) - sign * ZetaOfPositive(s, 1 - q);
  const Term at_pole = Select(IsEven(s), kInfinity, Like(s, kNan));
  const Term of_negative = Select(q == floor, at_pole, Select(IsWhole(s), all_terms, kNan));
  return Select(s == 1, kInfinity, Select(s < 1, kNan, Select(is_negative, of_negative, positive_terms)));
}

}  // namespace

Term BesselI1e(Term x) { return InSingleOrDouble(WideBesselI1e, x); }
Term Digamma(Term x) { return InSingleOrDouble(WideDigamma, x); }
Term Erfc(Term x) { return InSingleOrDouble(WideErfc, x); }
Term ErfInv(Term x) { return InSingleOrDouble(WideErfInv, x); }
Term Lgamma(Term x) { return InSingleOrDouble(WideLgamma, x); }
Term Zeta(Term s, Term q) { return Convert(DoubleZeta(Convert(s, F64), Convert(q, F64)), s.type()); }

// (-1)^(n + 1) n! ζ(n + 1, x).
Term Polygamma(Term n, Term x) {
  const Term order = Convert(n, F64);
  const Term point = Convert(x, F64);
  const Term magnitude = Round(Exp(WideLgamma(order + 1))) * DoubleZeta(order + 1, point);
  const Term value = Select(order == 0, WideDigamma(point), Select(IsEven(order), -magnitude, magnitude));
  return Convert(Select((order < 0) | (order != Floor(order)), kNan, value), x.type());
}

// Works on the bits, so that flushing subnormals changes nothing.
Term NextAfter(Term from, Term toward) {
  const PrimitiveType type = from.type();
  const FloatFormat::Specials specials = FormatOf(type).specials;
  const Term a = Bitcast(from, UnsignedType(BitWidth(type)));
  const Term b = Bitcast(toward, a.type());
  const uint64_t sign_bit = HasSignBit(type) ? uint64_t{1} << (BitWidth(type) - 1) : 0;
  const Term sign_mask = Like(a, sign_bit);
  const Term magnitude_mask = Like(a, ~sign_bit);
  const Term a_magnitude = a & magnitude_mask;
  const Term b_magnitude = b & magnitude_mask;
  const Term shrinks = (a_magnitude > b_magnitude) | ((a & sign_mask) != (b & sign_mask));
  Term next = Select(shrinks, a - 1, a + 1);
  if (sign_bit != 0) {
    next = Select(a_magnitude == 0, Select(b_magnitude == 0, b, (b & sign_mask) + 1), next);
  }
  if (specials == FloatFormat::kNanIsMinusZero) next = Select(next == sign_mask, 0, next);
  const Term stepped = Bitcast(Select(a == b, b, next), type);
  return Select(IsNan(from), from, Select(IsNan(toward), toward, stepped));
}

HloInstruction* ExpandSpecialCustomCall(const Maker& maker, std::string_view target, InstructionSpan operands,
                                        const Shape& result) {
  const auto function = target == "cpu_lgamma_ffi" ? Lgamma : target == "cpu_digamma_ffi" ? Digamma : nullptr;
  if (!function || !maker.ok() || operands.size() != 1 || !IsFloat(result.element_type()) ||
      !result.Compatible(operands[0]->shape())) {
    return nullptr;
  }
  return function(maker.AsTerm(operands[0])).get();
}

}  // namespace xla::text
