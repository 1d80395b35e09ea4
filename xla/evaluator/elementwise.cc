#include "xla/evaluator/elementwise.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <limits>
#include <numbers>

#include "xla/ir/float_format.h"
#include "xla/ir/libm.h"

namespace xla::evaluator {
namespace {

using enum HloOpcode;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

uint64_t IntegerPower(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

// 128 bits hold every signed and unsigned operand, so that nothing here overflows. The caller wraps the result.
uint64_t IntegerArithmetic(HloOpcode opcode, PrimitiveType type, Element left, Element right) {
  const int bits = BitWidth(type);
  const uint64_t x = ToInteger(type, left);
  const uint64_t y = ToInteger(type, right);
  const __int128 a = type == U64 ? __int128{x} : __int128{static_cast<int64_t>(x)};
  const __int128 b = type == U64 ? __int128{y} : __int128{static_cast<int64_t>(y)};
  const uint64_t pattern = FromInteger(type, x).bits;
  switch (opcode) {
    case kAbs:
      return a < 0 ? -x : x;
    case kAdd:
      return type == PRED ? x | y : x + y;
    case kAnd:
      return x & y;
    case kClz:
      return bits - std::bit_width(pattern);
    case kDivide:
      return b == 0 ? -1 : a / b;
    case kMaximum:
      return std::max(a, b);
    case kMinimum:
      return std::min(a, b);
    case kMulhi:
      return static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b) >> bits;
    case kMultiply:
      return x * y;
    case kNegate:
      return -x;
    case kNot:
      return ~x;
    case kOr:
      return x | y;
    case kPopulationCount:
      return std::popcount(pattern);
    case kPower:
      return b < 0 && a != 1 && a != -1 ? 0 : IntegerPower(x, y);
    case kRemainder:
      return b == 0 ? a : a % b;
    case kShiftLeft:
      return y < bits ? x << y : 0;
    case kShiftRightArithmetic:
      return static_cast<int64_t>(x << (64 - bits)) >> (64 - bits) >> std::min<uint64_t>(y, 63);
    case kShiftRightLogical:
      return y < bits ? pattern >> y : 0;
    case kSign:
      return (a > 0) - (a < 0);
    case kSubtract:
      return x - y;
    case kXor:
      return x ^ y;
    default:  // The verifier allows no other operation on integers.
      return x;
  }
}

// A double has more than twice the digits of any narrower float, so rounding its sum, product, quotient or root
// again gives the correctly rounded result. That does not hold for fma.
double RealArithmetic(HloOpcode opcode, PrimitiveType type, double a, double b, double c) {
  switch (opcode) {
    case kAbs:
      return std::abs(a);
    case kAdd:
      return a + b;
    case kCeil:
      return std::ceil(a);
    case kDivide:
      return a / b;
    case kFloor:
      return std::floor(a);
    case kFma:
      return type == F64 ? std::fma(a, b, c)
                         : std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
    case kImag:
      return 0;
    case kMaximum:
      return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
    case kMinimum:
      return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
    case kMultiply:
      return a * b;
    case kNegate:
      return -a;
    case kReal:
      return a;
    case kRoundNearestAfz:
      return std::round(a);
    case kRoundNearestEven:
      return std::nearbyint(a);
    case kSign:
      return std::isnan(a) ? a : std::copysign(a != 0 ? 1.0 : 0.0, a);
    case kSubtract:
      return a - b;
    default:
      return CallLibm(opcode, a, b);
  }
}

std::partial_ordering CompareComplex(Complex a, Complex b) {
  return a.real() == b.real() ? a.imag() <=> b.imag() : a.real() <=> b.real();
}

Complex ComplexExpm1(Complex z) {
  if (z.imag() == 0) return {std::expm1(z.real()), z.imag()};
  if (!(std::abs(z.real()) < 1)) return std::exp(z) - 1.0;
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex ComplexLog1p(Complex z) {
  if (!(std::abs(z) < 0.5)) return std::log(z + 1.0);
  return {std::log1p(z.real() * (2 + z.real()) + z.imag() * z.imag()) / 2, std::atan2(z.imag(), 1 + z.real())};
}

Complex ComplexPower(Complex base, Complex exponent) {
  if (exponent == 0.0 || base == 1.0) return 1;
  if (base == 0.0 && exponent.real() > 0) return 0;
  // A zero part of the exponent wins over an infinite logarithm.
  const auto times = [](double a, double b) { return a == 0 && std::isinf(b) ? 0 : a * b; };
  const Complex log = std::log(base);
  return std::exp(Complex(times(exponent.real(), log.real()) - times(exponent.imag(), log.imag()),
                          times(exponent.real(), log.imag()) + times(exponent.imag(), log.real())));
}

Complex ComplexArithmetic(HloOpcode opcode, Complex a, Complex b, Complex c) {
  constexpr Complex kI(0, 1);
  switch (opcode) {
    case kAbs:
      return std::abs(a);
    case kAcos:
      return std::acos(a);
    case kAcosh:
      return std::acosh(a);
    case kAdd:
      return a + b;
    case kAsin:
      return std::asin(a);
    case kAsinh:
      return std::asinh(a);
    case kAtan2:
      return -kI * std::log((b + kI * a) / std::sqrt(a * a + b * b));
    case kAtanh:
      return std::atanh(a);
    case kCbrt:
      return ComplexPower(a, 1.0 / 3);
    case kCos:
      return std::cos(a);
    case kCosh:
      return std::cosh(a);
    case kDivide:
      return a / b;
    case kExp:
      return std::exp(a);
    case kExp2:
      return std::exp(a * std::numbers::ln2);
    case kExpm1:
      return ComplexExpm1(a);
    case kFma:
      return Multiply(a, b) + c;
    case kImag:
      return a.imag();
    case kLog:
      return std::log(a);
    case kLog1p:
      return ComplexLog1p(a);
    case kLog2:
      return std::log(a) / std::numbers::ln2;
    case kLogistic:
      return 1.0 / (1.0 + std::exp(-a));
    case kMaximum:
      return std::isnan(a.real()) || CompareComplex(a, b) >= 0 ? a : b;
    case kMinimum:
      return std::isnan(a.real()) || CompareComplex(a, b) <= 0 ? a : b;
    case kMultiply:
      return Multiply(a, b);
    case kNegate:
      return -a;
    case kPower:
      return ComplexPower(a, b);
    case kReal:
      return a.real();
    case kRsqrt:
      return 1.0 / std::sqrt(a);
    case kSign:
      return a == 0.0 ? a : a / std::abs(a);
    case kSin:
      return std::sin(a);
    case kSinh:
      return std::sinh(a);
    case kSqrt:
      return std::sqrt(a);
    case kSubtract:
      return a - b;
    case kTan:
      return std::tan(a);
    case kTanh:
      return std::tanh(a);
    default:
      return {kNan, kNan};
  }
}

// Rounds the mantissa to nearest even, and then sends what the narrower exponent cannot hold to infinity or zero.
Element ReducePrecision(PrimitiveType type, Element element, int64_t exponent_bits, int64_t mantissa_bits) {
  const FloatFormat format = FormatOf(type);
  if (format.specials != FloatFormat::kIeee) {
    // Such a type reaches further than an IEEE type with as many bits, and keeps that range unless it loses bits.
    if (exponent_bits >= format.exponent_bits) exponent_bits = FormatOf(F32).exponent_bits;
    return Convert(F32, type, ReducePrecision(F32, Convert(type, F32, element), exponent_bits, mantissa_bits));
  }
  const uint64_t sign = uint64_t{1} << (BitWidth(type) - 1);
  const uint64_t infinity = sign - (uint64_t{1} << format.mantissa_bits);
  uint64_t magnitude = element.bits & (sign - 1);
  if (magnitude > infinity) return element;
  if (mantissa_bits < format.mantissa_bits) {
    const uint64_t unit = uint64_t{1} << (format.mantissa_bits - mantissa_bits);
    magnitude = (magnitude + unit / 2 - (magnitude & unit ? 0 : 1)) & -unit;
  }
  if (exponent_bits < format.exponent_bits) {
    const int64_t exponent = static_cast<int64_t>(magnitude >> format.mantissa_bits) - format.bias;
    const int64_t bias = (int64_t{1} << (exponent_bits - 1)) - 1;
    if (exponent > bias) magnitude = infinity;
    if (exponent <= -bias) magnitude = 0;
  }
  return {(element.bits & sign) | magnitude};
}

}  // namespace

ScalarOperation::ScalarOperation(HloOpcode opcode, PrimitiveType type)
    : opcode_(opcode), result_type_(type), type_(type), kind_(KindOf(type)) {}

ScalarOperation::ScalarOperation(const HloInstruction& instruction)
    : ScalarOperation(instruction.opcode(), instruction.operands().back()->type()) {
  result_type_ = instruction.type();
  direction_ = instruction.as<ComparisonDirection>(Attr::kDirection);
  total_order_ = instruction.integer(Attr::kTotalOrder);
  is_extended_ = instruction.as<Accuracy>(Attr::kAccuracy) != Accuracy::kDefault;
  exponent_bits_ = instruction.integer(Attr::kExponentBits);
  mantissa_bits_ = instruction.integer(Attr::kMantissaBits);
}

Element ScalarOperation::operator()(Element a, Element b, Element c) const {
  switch (opcode_) {
    case kBitcastConvert:
      return result_type_ == PRED ? Element{a.bits != 0} : a;
    case kClamp:
      return Arithmetic(kMinimum, Arithmetic(kMaximum, a, b, {}), c, {});
    case kCompare:
      return Compare(a, b);
    case kComplex:
      return result_type_ == C64 ? Element{a.bits | b.bits << 32} : Element{a.bits, b.bits};
    case kConvert:
      return Convert(type_, result_type_, a);
    case kIsFinite:
      return {std::isfinite(ToReal(type_, a))};
    case kReducePrecision:
      return ReducePrecision(type_, a, exponent_bits_, mantissa_bits_);
    case kSelect:
      return a.bits != 0 ? b : c;
    default:
      return Arithmetic(opcode_, a, b, c);
  }
}

Element ScalarOperation::Compare(Element a, Element b) const {
  std::partial_ordering order = std::partial_ordering::unordered;
  if (kind_ == TypeKind::kComplex) {
    order = CompareComplex(ToComplex(type_, a), ToComplex(type_, b));
  } else if (kind_ == TypeKind::kFloat && !total_order_) {
    order = ToReal(type_, a) <=> ToReal(type_, b);
  } else {
    order = OrderKey(type_, a) <=> OrderKey(type_, b);
  }
  switch (direction_) {
    case ComparisonDirection::kEq:
      return {order == 0};
    case ComparisonDirection::kNe:
      return {order != 0};
    case ComparisonDirection::kGe:
      return {order >= 0};
    case ComparisonDirection::kGt:
      return {order > 0};
    case ComparisonDirection::kLe:
      return {order <= 0};
    case ComparisonDirection::kLt:
      break;
  }
  return {order < 0};
}

Element ScalarOperation::Arithmetic(HloOpcode opcode, Element a, Element b, Element c) const {
  if (kind_ == TypeKind::kComplex) {
    const Complex result = ComplexArithmetic(opcode, ToComplex(type_, a), ToComplex(type_, b), ToComplex(type_, c));
    return result_type_ == type_ ? FromComplex(type_, result) : FromReal(result_type_, result.real());
  }
  if (kind_ != TypeKind::kFloat) {
    if (opcode == kFma) return Arithmetic(kAdd, Arithmetic(kMultiply, a, b, {}), c, {});
    return FromInteger(type_, IntegerArithmetic(opcode, type_, a, b));
  }
  // These two change one bit, and so keep a NaN's payload and never flush.
  if ((opcode == kNegate || opcode == kAbs) && FormatOf(type_).specials == FloatFormat::kIeee) {
    const uint64_t sign = uint64_t{1} << (BitWidth(type_) - 1);
    return {opcode == kNegate ? a.bits ^ sign : a.bits & ~sign};
  }
  if (is_extended_) return FromReal(type_, static_cast<double>(CallLibm<long double>(opcode, ToReal(type_, a), 0)));
  const double result =
      RealArithmetic(opcode, type_, ToReal(type_, a), ToReal(type_, b), opcode == kFma ? ToReal(type_, c) : 0);
  // A narrow float's operation is f32's and then a rounding, so it flushes where that would.
  return FromReal(type_, type_ == F64 ? result : static_cast<float>(result));
}

}  // namespace xla::evaluator
