// Holds each math function to the error that docs/operations.md states, against long double (64 bits or more).
// FERRULE_MATH_SAMPLES sets how many random inputs each one gets.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "absl/strings/str_format.h"
#include "gtest/gtest.h"
#include "xla/codegen/elementwise_kernel.h"
#include "xla/testing/literal_matchers.h"

namespace xla {
namespace {

using enum HloOpcode;
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kLanes = 16;

struct Function {
  HloOpcode opcode;
  Exact (*exact)(Exact x, Exact y);
  double ulps_f32;
  double ulps_f64;
};

#define UNARY(expression) [](Exact x, Exact) { return expression; }
constexpr Function kFunctions[] = {
    {kExp, UNARY(expl(x)), 2.5, 1.5},
    {kExp2, UNARY(exp2l(x)), 1.5, 1.5},
    {kExpm1, UNARY(expm1l(x)), 2, 2.5},
    {kLog, UNARY(logl(x)), 1.5, 2},
    {kLog2, UNARY(log2l(x)), 2, 2},
    {kLog1p, UNARY(log1pl(x)), 2, 2},
    {kTanh, UNARY(tanhl(x)), 3.5, 3.5},
    {kLogistic, UNARY(1 / (1 + expl(-x))), 3, 3},
    {kErf, UNARY(erfl(x)), 3.5, 3.5},
    {kSin, UNARY(sinl(x)), 2, 3},
    {kCos, UNARY(cosl(x)), 2, 3},
    {kPower, powl, 1.5, 2},
    {kSqrt, UNARY(sqrtl(x)), 0.501, 0.501},
    {kRsqrt, UNARY(1 / sqrtl(x)), 1.5, 1.5},
    {kTan, UNARY(tanl(x)), 3.5, 3.5},
    {kAsin, UNARY(asinl(x)), 2.5, 2.5},
    {kAcos, UNARY(acosl(x)), 1.5, 1.5},
    {kAtan2, atan2l, 3, 3},
    {kSinh, UNARY(sinhl(x)), 2.5, 2.5},
    {kCosh, UNARY(coshl(x)), 2.5, 2},
    {kAsinh, UNARY(asinhl(x)), 2.5, 3},
    {kAcosh, UNARY(acoshl(x)), 2.5, 3},
    {kAtanh, UNARY(atanhl(x)), 2.5, 3},
    {kCbrt, UNARY(cbrtl(x)), 1, 1},
    {kRemainder, fmodl, 0, 0},
};
#undef UNARY

struct Format {
  PrimitiveType type;
  int digits;
  int least_exponent;  // Of a subnormal.
  int end_exponent;    // Of the first power of two that overflows.

  double LeastNormal() const { return std::ldexp(1.0, least_exponent + digits - 1); }
  double Round(Exact x) const { return type == F32 ? static_cast<float>(x) : static_cast<double>(x); }
  Exact Ulp(Exact x) const { return ldexpl(1, ilogbl(fmaxl(fabsl(x), LeastNormal())) + 1 - digits); }
};
constexpr Format kFormats[] = {{F32, 24, -149, 128}, {F64, 53, -1074, 1024}};

// Where functions change their method, overflow, underflow or have a special value.
std::vector<double> Landmarks(const Format& format) {
  std::vector<double> sizes = {0, 0.5, 1, 2, 3, 4, 6, 20, 40, 0x1p-54, 0x1p18, 0x1p36, 0x1p60, kInfinity, std::nan("")};
  for (int e : {format.least_exponent, format.least_exponent + format.digits - 1, format.digits, format.end_exponent}) {
    sizes.insert(sizes.end(), {std::fabs(e), std::fabs(e) * std::numbers::ln2, format.Round(ldexpl(1, e) * 0.999999)});
  }
  sizes.insert(sizes.end(), {std::numbers::sqrt2, std::numbers::ln2 / 2, std::numbers::pi / 2,
                             format.Round(ldexpl(1 - ldexpl(1, -format.digits), format.end_exponent))});
  // The last result of sinh and cosh, and the number that is closest to a multiple of pi/2.
  sizes.insert(sizes.end(), {(format.end_exponent + 1) * std::numbers::ln2,
                             format.type == F32 ? 0x1.f37c8ap95 : 0x1.6ac5b262ca1ffp849});
  std::vector<double> landmarks;
  for (double size : sizes) {
    const double x = format.Round(size);
    const Exact step = std::isfinite(x) ? format.Ulp(x) : 0;
    for (Exact near : {x - step, Exact{x}, x + step}) {
      landmarks.insert(landmarks.end(), {format.Round(near), -format.Round(near)});
    }
  }
  return landmarks;
}

class Sampler {
 public:
  explicit Sampler(const Format& format) : format_(format) {}

  double Any() {
    switch (random_() % 6) {
      case 0:
        return Signed(exp2l(Between(format_.least_exponent, format_.end_exponent)));
      case 1:
        return Signed(exp2l(Between(-12, 12)));
      case 2:
        return Signed(Between(0, 1));
      case 3:
        return Signed(Between(0, 4));
      case 4:
        return Signed(1 + Signed(exp2l(Between(-format_.digits, 0))));
      default:  // Where a sine or a cosine cancels.
        return Signed(floorl(exp2l(Between(0, random_() % 2 ? 19 : 37))) * std::numbers::pi_v<Exact> / 2);
    }
  }

  // Mostly one whose power is finite and not zero, since large exponents magnify the error of the logarithm.
  double ExponentFor(double base) {
    if (random_() % 8 == 0 || std::fabs(base) == 1) return Any();
    const Exact exponent = Between(format_.least_exponent - 2, format_.end_exponent + 1) / log2l(std::fabs(base));
    return format_.Round(base < 0 ? roundl(exponent) : exponent);
  }

  // Mostly one whose quotient is close to an integer.
  double DivisorFor(double dividend) {
    return random_() % 4 == 0 ? Any() : Signed(dividend / floorl(exp2l(Between(0, format_.digits + 4))));
  }

 private:
  Exact Between(Exact low, Exact high) { return low + (high - low) * ldexpl(random_(), -64); }
  double Signed(Exact size) { return format_.Round(random_() % 2 ? size : -size); }

  const Format& format_;
  std::mt19937_64 random_{1};
};

std::vector<Literal> Inputs(HloOpcode opcode, const Format& format) {
  const char* samples = std::getenv("FERRULE_MATH_SAMPLES");
  const std::vector<double> landmarks = Landmarks(format);
  const int64_t n = landmarks.size();
  const int64_t fixed = OperandCount(opcode) == 2 ? n * n : n;
  const int64_t count = (fixed + (samples ? std::stoll(samples) : 30'000)) / kLanes * kLanes;
  std::vector<Literal> inputs(OperandCount(opcode), Literal(Shape(format.type, {count})));
  Sampler sampler(format);
  for (int64_t i = 0; i < count; ++i) {
    const double x = i < fixed ? landmarks[i % n] : sampler.Any();
    inputs[0].SetDouble(i, x);
    if (inputs.size() == 1) continue;
    inputs[1].SetDouble(i, i < fixed              ? landmarks[i / n]
                           : opcode == kPower     ? sampler.ExponentFor(x)
                           : opcode == kRemainder ? sampler.DivisorFor(x)
                                                  : sampler.Any());
  }
  return inputs;
}

// Infinite if the sign, a NaN, or an exact zero or infinity is wrong.
double ErrorInUlps(double actual, Exact exact, const Format& format) {
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) && std::isnan(actual) ? 0 : kInfinity;
  if (std::signbit(actual) != std::signbit(exact)) return kInfinity;
  if (exact == 0 || std::isinf(exact)) return actual == exact ? 0 : kInfinity;
  const Exact end = ldexpl(1, format.end_exponent);
  const Exact size = fminl(fabsl(exact), end);
  return static_cast<double>(fabsl(fminl(std::fabs(actual), end) - size) / format.Ulp(size));
}

// With subnormals flushed, such an input may count as zero, and such a result may be zero.
bool IsRightOnceFlushed(const Function& function, double x, double y, double actual, const Format& format) {
  const auto flush = [&](double v) { return std::fabs(v) < format.LeastNormal() ? std::copysign(0.0, v) : v; };
  const double ulps = format.type == F32 ? function.ulps_f32 : function.ulps_f64;
  return std::ranges::any_of(std::array{function.exact(flush(x), flush(y)), function.exact(x, y)}, [&](Exact exact) {
    const bool may_vanish = fabsl(exact) < format.LeastNormal() + ulps * format.Ulp(0);
    return (may_vanish && actual == 0) || ErrorInUlps(actual, exact, format) <= ulps;
  });
}

class MathFunction : public testing::TestWithParam<Function> {};

TEST_P(MathFunction, KeepsItsErrorBound) {
  const Function& function = GetParam();
  for (const Format& format : kFormats) {
    const std::vector<Literal> inputs = Inputs(function.opcode, format);
    const auto x = [&](int64_t i) { return inputs.front().GetDouble(i); };
    const auto y = [&](int64_t i) { return inputs.back().GetDouble(i); };
    std::vector<Exact> exact(inputs[0].shape().dimensions()[0]);
    for (int64_t i = 0; i < exact.size(); ++i) exact[i] = function.exact(x(i), y(i));

    for (std::string_view instruction_set : HostInstructionSets()) {
      const std::string name =
          absl::StrFormat("%s %s %s", OpcodeName(function.opcode), TypeName(format.type), instruction_set);
      SCOPED_TRACE(name);
      ElementwiseKernel kernel{
          CpuMachine(instruction_set).value(), {function.opcode, format.type, format.type}, kLanes};
      const Literal result = kernel.Run(inputs);
      const Literal flushed = kernel.Run(inputs, /*flush_subnormals=*/true);
      double worst = 0;
      int64_t at = 0;
      for (int64_t i = 0; i < exact.size(); ++i) {
        const double error = ErrorInUlps(result.GetDouble(i), exact[i], format);
        if (error > worst) std::tie(worst, at) = std::pair(error, i);
        if (flushed.GetBits(i) == result.GetBits(i)) continue;
        if (!IsRightOnceFlushed(function, x(i), y(i), flushed.GetDouble(i), format)) {
          ADD_FAILURE() << absl::StrFormat("flushed: %a at %a, %a", flushed.GetDouble(i), x(i), y(i));
          break;
        }
      }
      absl::PrintF("%s: %.2f ULPs\n", name, worst);
      EXPECT_LE(worst, format.type == F32 ? function.ulps_f32 : function.ulps_f64)
          << absl::StrFormat("%a, not %a, at %a, %a", result.GetDouble(at), format.Round(exact[at]), x(at), y(at));
      kernel.lanes = 1;
      EXPECT_TRUE(Equal(result, kernel.Run(inputs))) << "scalar code differs from vector code";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, MathFunction, testing::ValuesIn(kFunctions), [](const auto& info) {
  std::string name(OpcodeName(info.param.opcode));
  std::ranges::replace(name, '-', '_');
  return name;
});

// Users compare these with ==.
TEST(MathFunctions, FamiliarValuesAreExact) {
  const struct {
    HloOpcode opcode;
    double x, y, result;
  } cases[] = {
      {kExp, 0, 0, 1},        {kExp2, -20, 0, 0x1p-20}, {kExpm1, -50, 0, -1},  {kLog2, 0x1p-140, 0, -140},
      {kTanh, 30, 0, 1},      {kTanh, -30, 0, -1},      {kLogistic, 0, 0, .5}, {kLogistic, 50, 0, 1},
      {kErf, 7, 0, 1},        {kErf, -7, 0, -1},        {kCos, 0, 0, 1},       {kSin, std::numbers::pi / 2, 0, 1},
      {kPower, 2, 10, 1024},  {kPower, -2, -3, -0.125}, {kPower, 3, 2, 9},     {kPower, 10, 3, 1000},
      {kPower, 7, 1, 7},      {kPower, 9, 0.5, 3},      {kRsqrt, 4, 0, 0.5},   {kCbrt, 27, 0, 3},
      {kCbrt, -1000, 0, -10}, {kCosh, 0, 0, 1},         {kAcos, 1, 0, 0},      {kAcosh, 1, 0, 0}};
  for (const auto& [opcode, x, y, result] : cases) {
    for (PrimitiveType type : {F32, F64}) {
      std::vector<Literal> inputs = {Literal::FromDouble(type, x), Literal::FromDouble(type, y)};
      inputs.resize(OperandCount(opcode));
      for (Literal& input : inputs) input = input.Reinterpreted(Shape(type, {1}));
      for (std::string_view instruction_set : HostInstructionSets()) {
        const ElementwiseKernel kernel{CpuMachine(instruction_set).value(), {opcode, type, type}};
        EXPECT_EQ(kernel.Run(inputs).GetDouble(0), result)
            << OpcodeName(opcode) << " of " << TypeName(type) << " " << x << " on " << instruction_set;
      }
    }
  }
}

TEST(MathFunctions, RootsOfCubesAreExact) {
  for (const auto& [type, count] : {std::pair(F32, 256), {F64, 200'000}}) {
    Literal roots(Shape(type, {count}));
    Literal cubes = roots;
    for (int64_t i = 0; i < count; ++i) {
      roots.SetDouble(i, static_cast<double>(i));
      cubes.SetDouble(i, static_cast<double>(i * i * i));
    }
    for (std::string_view instruction_set : HostInstructionSets()) {
      const ElementwiseKernel kernel{CpuMachine(instruction_set).value(), {kCbrt, type, type}, kLanes};
      EXPECT_TRUE(Equal(roots, kernel.Run({cubes}))) << instruction_set;
    }
  }
}

// AVX-512 has instructions of its own for whole registers, which three lanes do not get.
TEST(MathFunctions, GiveTheSameBitsForAnyNumberOfLanes) {
  for (const Format& format : kFormats) {
    for (const HloOpcode opcode : {kExp, kExp2, kLog, kLog2, kPower, kTanh, kLogistic}) {
      const std::vector<Literal> inputs = Inputs(opcode, format);
      const auto run = [&](int lanes) {
        return ElementwiseKernel{HostMachine(), {opcode, format.type, format.type}, lanes}.Run(inputs);
      };
      EXPECT_TRUE(Equal(run(3), run(kLanes))) << OpcodeName(opcode);
    }
  }
}

// The interpreter has no code for a constant operand, and must give the same bits.
TEST(MathFunctions, AtanIsAtan2) {
  for (const Format& format : kFormats) {
    std::vector<Literal> inputs = Inputs(kAtan2, format);
    for (int64_t i = 0; i < inputs[1].shape().elements(); ++i) inputs[1].SetDouble(i, 1);
    ElementwiseKernel kernel{HostMachine(), {kAtan2, format.type, format.type}, kLanes};
    const Literal general = kernel.Run(inputs);
    kernel.constant = Literal::FromDouble(format.type, 1);
    EXPECT_TRUE(Equal(general, kernel.Run(inputs)));
  }
}

}  // namespace
}  // namespace xla
