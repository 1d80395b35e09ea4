// The inverse functions and sqrt follow Kahan, "Branch cuts for complex elementary functions". Where a formula
// selects a short form for moderate numbers, generated code skips the general one unless it is needed.
#include "xla/passes/types/complex_math.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace xla::formula {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLn2 = std::numbers::ln2;
// Squares of f64 numbers between these two neither overflow nor underflow.
constexpr double kHuge = 0x1p500;
constexpr double kTiny = 0x1p-500;
constexpr double kExpOverflows = 709;  // Just under the logarithm of the largest f64.

Term Log1p(Term x) { return Apply(HloOpcode::kLog1p, {x}); }
Term Atan2(Term y, Term x) { return Apply(HloOpcode::kAtan2, {y, x}); }
Term IsInfinite(Term x) { return Abs(x) == kInfinity; }

Term CopySign(Term magnitude, Term sign) {
  const Term size = Abs(magnitude.get() ? magnitude : Like(sign, magnitude));
  return Select(Bitcast(sign, SignedType(BitWidth(sign.type()))) < 0, -size, size);
}

Parts Select(Term condition, Parts a, Parts b) {
  return {Select(condition, a.re, b.re), Select(condition, a.im, b.im)};
}
Parts Constant(Parts model, double re) { return {Like(model.re, re), Like(model.re, 0)}; }
Parts Scaled(Parts z, Term factor) { return {z.re * factor, z.im * factor}; }
Parts TimesI(Parts z) { return {-z.im, z.re}; }
Parts OverI(Parts z) { return {z.im, -z.re}; }
Parts Swapped(Parts z) { return {z.im, z.re}; }
Parts Add(Parts a, Parts b) { return {a.re + b.re, a.im + b.im}; }
Parts Multiply(Parts a, Parts b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
Term Larger(Parts z) { return Max(Abs(z.re), Abs(z.im)); }
Term Smaller(Parts z) { return Min(Abs(z.re), Abs(z.im)); }
Term IsZero(Parts z) { return (z.re == 0) & (z.im == 0); }
Term IsInfinite(Parts z) { return IsInfinite(z.re) | IsInfinite(z.im); }
Term IsFinite(Parts z) { return IsFinite(z.re) & IsFinite(z.im); }
Term Angle(Parts z) { return Atan2(z.im, z.re); }
// A zero factor wins over an infinite or NaN one.
Term TimesOrZero(Term x, Term factor) { return Select(factor == 0, factor, x * factor); }

// The square of the smaller part's ratio to the larger.
Term SquaredRatio(Parts z) {
  const Term ratio = Select(IsZero(z), 0, Smaller(z) / Larger(z));
  return ratio * ratio;
}

double Largest(Term x) {
  return x.type() == F32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

// Smith's method, for b other than 0, and parts that do not overflow when they are added.
Parts DivideModerate(Parts a, Parts b) {
  const Term turn = Abs(b.re) < Abs(b.im);
  a = Select(turn, OverI(a), a);
  b = Select(turn, OverI(b), b);
  const Term ratio = b.im / b.re;
  const Term divisor = b.re + b.im * ratio;
  return {(a.re + a.im * ratio) / divisor, (a.im - a.re * ratio) / divisor};
}

Parts DivideAny(Parts a, Parts b) {
  const auto direction = [](Parts z) {
    return Parts{CopySign(Convert(IsInfinite(z.re), z.re.type()), z.re),
                 CopySign(Convert(IsInfinite(z.im), z.im.type()), z.im)};
  };
  const Term infinite = IsInfinite(a) & IsFinite(b);
  const Term vanishes = IsFinite(a) & IsInfinite(b);
  const Parts by_zero = Scaled(a, CopySign(kInfinity, b.re));
  const Term is_by_zero = IsZero(b);
  a = Select(infinite, direction(a), a);
  b = Select(vanishes, direction(b), b);
  const Term halve_a = Larger(a) > Largest(a.re) / 2;
  const Term halve_b = Larger(b) > Largest(a.re) / 2;
  const Parts quotient = DivideModerate(Select(halve_a, Scaled(a, 0.5), a), Select(halve_b, Scaled(b, 0.5), b));
  const Term undo = Select(halve_a ^ halve_b, Select(halve_a, Like(a.re, 2), 0.5), 1);
  const Term factor = Select(infinite, kInfinity, Select(vanishes, 0, undo));
  return Select(is_by_zero, by_zero, Scaled(quotient, factor));
}

Parts Divide(Parts a, Parts b) {
  const Term size = Abs(b.re) + Abs(b.im);
  const Term is_moderate = (size > 0) & (Abs(a.re) + Abs(a.im) + size < Largest(size) / 2);
  return Select(is_moderate, DivideModerate(a, b), DivideAny(a, b));
}

Term SquaredMagnitude(Parts z) { return z.re * z.re + z.im * z.im; }

// Whether a squared magnitude is far from overflow and underflow.
Term IsModerate(Term square) {
  const double limit = square.type() == F32 ? 0x1p100 : kHuge * kHuge;
  return (square > 1 / limit) & (square < limit);
}

// An even power of two that makes a large magnitude moderate, as its inverse does a small one.
double Shrinking(Term x) { return x.type() == F32 ? 0x1p-90 : 0x1p-600; }

Parts Sqrt(Parts z) {
  const Term square = SquaredMagnitude(z);
  const Term is_moderate = IsModerate(square);
  const auto factor = [&](double if_large) {
    return Select(is_moderate, 1, Select(square > 1, if_large, Like(square, 1 / if_large)));
  };
  const Parts scaled = Scaled(z, factor(Shrinking(square)));
  const Term root = Sqrt((Abs(scaled.re) + Sqrt(SquaredMagnitude(scaled))) * 0.5);
  const Term major = Select(IsInfinite(z.re), kInfinity, root * factor(1 / std::sqrt(Shrinking(square))));
  const Term minor = Select(major == 0, 0, Abs(z.im) / (major + major));
  const Parts sizes = Select(z.re < 0, Parts{minor, major}, Parts{major, minor});
  return Select(IsInfinite(z.im), {Like(z.re, kInfinity), z.im}, {sizes.re, CopySign(sizes.im, z.im)});
}

// From here on, parts are f64.

Parts Exp(Parts z) {
  // The result may be finite although its magnitude is not.
  const Term large = z.re > kExpOverflows;
  const Term size = Exp(Select(large, z.re * 0.5, z.re));
  const Term again = Select(large, size, 1);
  const Parts result = {size * Cos(z.im) * again, TimesOrZero(again, TimesOrZero(size, Sin(z.im)))};
  return Select(IsInfinite(z.re) & ~IsFinite(z.im), {size, Select(z.re < 0, 0, result.im)}, result);
}

Parts Expm1(Parts z) {
  const Parts exp = Exp(z);
  const Term half_sine = Sin(z.im * 0.5);
  const Term small = Apply(HloOpcode::kExpm1, {z.re}) * Cos(z.im) - 2 * half_sine * half_sine;
  return {Select(Abs(z.re) < 1, small, exp.re - 1), exp.im};
}

Term LogMagnitude(Parts z) {
  const Term x = Larger(z);
  const Term y = Smaller(z);
  // Near the unit circle, x^2 + y^2 - 1 needs the squares' rounding errors.
  const Term xx = x * x;
  const Term yy = y * y;
  const Term excess = ((xx - 1) + yy) + (Fma(x, x, -xx) + Fma(y, y, -yy));
  const Term near_one = (x > 0.7) & (x < 1.4);
  const Term result = Select(near_one, 0, Log(x)) + 0.5 * Log1p(Select(near_one, excess, SquaredRatio(z)));
  return Select(IsInfinite(z), kInfinity, result);
}

Parts Log(Parts z) { return {LogMagnitude(z), Angle(z)}; }

Parts Log1p(Parts z) {
  const Parts log = Log(Parts{z.re + 1, z.im});
  const Term small = 0.5 * Log1p(Fma(z.im, z.im, Fma(z.re, z.re, 2 * z.re)));
  return {Select(Larger(z) < 0.5, small, log.re), log.im};
}

Parts Polar(Term size, Term angle) { return {size * Cos(angle), TimesOrZero(size, Sin(angle))}; }

Parts Power(Parts base, Parts exponent) {
  const Parts log = Log(base);
  // A zero part of the exponent wins over an infinite logarithm.
  const auto times_size = [&](Term part) { return Select((part == 0) & IsInfinite(log.re), 0, part * log.re); };
  const Parts product = {times_size(exponent.re) - exponent.im * log.im,
                         exponent.re * log.im + times_size(exponent.im)};
  // The real power does not magnify the logarithm's rounding error, but either factor alone may be out of range.
  const Term direct = Apply(HloOpcode::kPower, {Magnitude(base), exponent.re}) * Exp(-exponent.im * log.im);
  const Term size = Select((direct > kTiny) & (direct < kHuge), direct, Exp(product.re));
  const Term vanishes = (IsZero(base) & (exponent.re > 0)) | ((size == 0) & ~IsFinite(product.im));
  const Parts result = Select(vanishes, Constant(base, 0), Polar(size, product.im));
  return Select(IsZero(exponent) | ((base.re == 1) & (base.im == 0)), Constant(base, 1), result);
}

struct Hyperbolas {
  Term sinh;
  Term cosh;
};

Hyperbolas HyperbolasOf(Term x) { return {Apply(HloOpcode::kSinh, {x}), Apply(HloOpcode::kCosh, {x})}; }

// sinh(z), or else cosh(z).
Parts Hyperbolic(Parts z, bool odd) {
  const Term large = Abs(z.re) > kExpOverflows;
  const auto [sinh, cosh] = HyperbolasOf(Select(large, z.re * 0.5, z.re));
  const Term again = Select(large, 2 * cosh, 1);
  const Term a = odd ? sinh : cosh;
  const Term b = odd ? cosh : sinh;
  const Term sine = Sin(z.im);
  const Term no_angle = ~IsFinite(z.im);
  const Term re = Select(no_angle & ((a == 0) | IsInfinite(z.re)), a, a * Cos(z.im) * again);
  const Term im = Select(sine == 0, Select(IsNan(b), sine, CopySign(1, b) * sine), b * sine * again);
  return {re, Select(no_angle & (b == 0), b, im)};
}

Parts Sinh(Parts z) { return Hyperbolic(z, /*odd=*/true); }
Parts Cosh(Parts z) { return Hyperbolic(z, /*odd=*/false); }

Parts Tanh(Parts z) {
  constexpr double kSaturates = 22;  // Beyond it, a real tanh rounds to 1.
  const Term sine = Sin(z.im);
  const Term cosine = Cos(z.im);
  const auto [sinh, cosh] = HyperbolasOf(z.re);
  const Term divisor = cosine * cosine + sinh * sinh;
  const Term im = Select(IsInfinite(z.re) & ~IsFinite(z.im), 0, sine * cosine / divisor);
  const Term re =
      Select((Abs(z.re) > kSaturates) & (IsFinite(z.im) | IsInfinite(z.re)), CopySign(1, z.re), sinh * cosh / divisor);
  return {Select(z.re == 0, z.re, re), Select(z.im == 0, z.im, im)};
}

Parts Logistic(Parts z) {
  const Term negative = z.re < 0;
  const Parts exp = Exp(Select(negative, z, Scaled(z, -1)));
  return Divide(Select(negative, exp, Constant(z, 1)), {exp.re + 1, exp.im});
}

// asin(z) is {sine, height} and acos(z) is {cosine, -height}.
struct Arcs {
  Term sine;
  Term cosine;
  Term height;
};

Arcs ArcsOf(Parts z) {
  const Parts below = Sqrt(Parts{1 - z.re, -z.im});
  const Parts above = Sqrt(Parts{1 + z.re, z.im});
  const Term large = (Larger(z) > kHuge) | IsInfinite(z);
  const Term height = Apply(HloOpcode::kAsinh, {below.re * above.im - below.im * above.re});
  const Term sine = Atan2(z.re, Select(large, Abs(z.im), below.re * above.re - below.im * above.im));
  const Term cosine = Select(large, Atan2(Abs(z.im), z.re), 2 * Atan2(below.re, above.re));
  return {Select(z.re == 0, z.re, sine), Select(z.re == 0, std::numbers::pi / 2, cosine),
          CopySign(Select(large, LogMagnitude(z) + kLn2, height), z.im)};
}

Parts Asin(Parts z) {
  const Arcs arcs = ArcsOf(z);
  return {arcs.sine, arcs.height};
}

Parts Atanh(Parts z) {
  const Term x = Abs(z.re);
  const Term y = Abs(z.im);
  const Term large = (Larger(z) > kHuge) | IsInfinite(z);
  const Term size = Magnitude(Scaled(z, 0.5));
  Term re = 0.25 * Log1p(4 * x / ((1 - x) * (1 - x) + y * y));
  re = Select((x == 1) & (y < kTiny), 0.5 * (kLn2 - Log(y)), re);
  re = Select(IsInfinite(z) | (x == 0), 0, Select(large, x / size * 0.25 / size, re));
  const Term im = Select(large & ~IsNan(y), std::numbers::pi / 2, 0.5 * Atan2(2 * y, (1 - x) * (1 + x) - y * y));
  return {CopySign(re, z.re), CopySign(im, z.im)};
}

std::optional<Parts> Function(HloOpcode opcode, Parts z, Parts w) {
  switch (opcode) {
    case HloOpcode::kAcos: {
      const Arcs arcs = ArcsOf(z);
      return Parts{arcs.cosine, -arcs.height};
    }
    case HloOpcode::kAcosh: {
      const Arcs arcs = ArcsOf(z);
      return Parts{Abs(arcs.height), CopySign(arcs.cosine, z.im)};
    }
    case HloOpcode::kAsin:
      return Asin(z);
    case HloOpcode::kAsinh:
      return Swapped(Asin(Swapped(z)));
    case HloOpcode::kAtan2:
      return OverI(Log(Divide(Add(w, TimesI(z)), Sqrt(Add(Multiply(z, z), Multiply(w, w))))));
    case HloOpcode::kAtanh:
      return Atanh(z);
    case HloOpcode::kCbrt:
      return Polar(Apply(HloOpcode::kCbrt, {Magnitude(z)}), Angle(z) / 3);
    case HloOpcode::kCos:
      return Cosh(TimesI(z));
    case HloOpcode::kCosh:
      return Cosh(z);
    case HloOpcode::kExp:
      return Exp(z);
    case HloOpcode::kExp2:
      return Exp(Scaled(z, kLn2));
    case HloOpcode::kExpm1:
      return Expm1(z);
    case HloOpcode::kLog:
      return Log(z);
    case HloOpcode::kLog1p:
      return Log1p(z);
    case HloOpcode::kLog2:
      return Scaled(Log(z), std::numbers::log2e);
    case HloOpcode::kLogistic:
      return Logistic(z);
    case HloOpcode::kPower:
      return Power(z, w);
    case HloOpcode::kRsqrt:
      return Divide(Constant(z, 1), Sqrt(z));
    case HloOpcode::kSign: {
      const Term size = Magnitude(z);
      return Select(IsZero(z), z, {z.re / size, z.im / size});
    }
    case HloOpcode::kSin:
      return OverI(Sinh(TimesI(z)));
    case HloOpcode::kSinh:
      return Sinh(z);
    case HloOpcode::kTan:
      return OverI(Tanh(TimesI(z)));
    case HloOpcode::kTanh:
      return Tanh(z);
    default:
      return std::nullopt;
  }
}

Parts Extreme(ComparisonDirection direction, Parts a, Parts b) {
  return Select(IsNan(a.re) | CompareParts(direction, a, b), a, b);
}

Parts Convert(Parts z, PrimitiveType type) { return {Convert(z.re, type), Convert(z.im, type)}; }

}  // namespace

Term Magnitude(Parts z) {
  const double shrink = Shrinking(z.re);
  const Term square = SquaredMagnitude(z);
  const Term scale = Select(square > 1, shrink, Like(square, 1 / shrink));
  const Term extreme = Select(IsInfinite(z), kInfinity, Sqrt(SquaredMagnitude(Scaled(z, scale))) / scale);
  return Select(IsModerate(square), Sqrt(square), extreme);
}

Term CompareParts(ComparisonDirection direction, Parts a, Parts b) {
  return Select(a.re == b.re, Compare(direction, a.im, b.im), Compare(direction, a.re, b.re));
}

std::optional<Parts> ApplyToParts(HloOpcode opcode, absl::Span<const Parts> operands) {
  const Parts z = operands.front();
  const Parts w = operands.back();
  switch (opcode) {
    case HloOpcode::kAdd:
      return Add(z, w);
    case HloOpcode::kSubtract:
      return Parts{z.re - w.re, z.im - w.im};
    case HloOpcode::kNegate:
      return Parts{-z.re, -z.im};
    case HloOpcode::kMultiply:
      return Multiply(z, w);
    case HloOpcode::kFma:
      return Add(Multiply(z, operands[1]), w);
    case HloOpcode::kDivide:
      return Divide(z, w);
    case HloOpcode::kSqrt:
      return Sqrt(z);
    case HloOpcode::kMaximum:
      return Extreme(ComparisonDirection::kGe, z, w);
    case HloOpcode::kMinimum:
      return Extreme(ComparisonDirection::kLe, z, w);
    case HloOpcode::kClamp:
      return Extreme(ComparisonDirection::kLe, Extreme(ComparisonDirection::kGe, z, operands[1]), w);
    default:
      // A formula adds up the errors of several real functions, which f32 has no digits to spare for.
      const std::optional<Parts> result = Function(opcode, Convert(z, F64), Convert(w, F64));
      return result ? std::optional(Convert(*result, z.re.type())) : std::nullopt;
  }
}

}  // namespace xla::formula
