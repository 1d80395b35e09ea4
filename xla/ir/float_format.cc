#include "xla/ir/float_format.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace xla {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

uint32_t EncodeExponentOnly(double value) {
  constexpr uint32_t kNanBits = 0xff;
  if (!(value > 0) || std::isinf(value)) return kNanBits;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::clamp(exponent + 126 + (fraction >= 0.75), 0, static_cast<int>(kNanBits));
}

}  // namespace

FloatFormat FormatOf(PrimitiveType type) {
  switch (type) {
    case F4E2M1FN:
      return {2, 1, 1, FloatFormat::kNone};
    case F6E2M3FN:
      return {2, 3, 1, FloatFormat::kNone};
    case F6E3M2FN:
      return {3, 2, 3, FloatFormat::kNone};
    case F8E3M4:
      return {3, 4, 3, FloatFormat::kIeee};
    case F8E4M3:
      return {4, 3, 7, FloatFormat::kIeee};
    case F8E4M3FN:
      return {4, 3, 7, FloatFormat::kNanIsAllOnes};
    case F8E4M3FNUZ:
      return {4, 3, 8, FloatFormat::kNanIsMinusZero};
    case F8E4M3B11FNUZ:
      return {4, 3, 11, FloatFormat::kNanIsMinusZero};
    case F8E5M2:
      return {5, 2, 15, FloatFormat::kIeee};
    case F8E5M2FNUZ:
      return {5, 2, 16, FloatFormat::kNanIsMinusZero};
    case F8E5M3FNU:
      return {5, 3, 15, FloatFormat::kNanIsAllOnes};
    case F8E8M0FNU:
      return {8, 0, 127, FloatFormat::kUnsignedExponent};
    case F16:
      return {5, 10, 15, FloatFormat::kIeee};
    case BF16:
      return {8, 7, 127, FloatFormat::kIeee};
    case F32:
      return {8, 23, 127, FloatFormat::kIeee};
    default:
      return {11, 52, 1023, FloatFormat::kIeee};
  }
}

bool HasSignBit(PrimitiveType type) {
  return FormatOf(type).exponent_bits + FormatOf(type).mantissa_bits < BitWidth(type);
}

double DecodeNarrowFloat(PrimitiveType type, uint32_t bits) {
  const auto [exponent_bits, mantissa_bits, bias, specials] = FormatOf(type);
  if (specials == FloatFormat::kUnsignedExponent)
    return bits == 0xff ? kNan : std::ldexp(1.0, static_cast<int>(bits) - bias);
  const uint32_t sign_bit = 1U << (exponent_bits + mantissa_bits);
  const uint32_t magnitude = bits & (sign_bit - 1);
  const uint32_t mantissa = magnitude & ((1U << mantissa_bits) - 1);
  const int exponent = static_cast<int>(magnitude >> mantissa_bits);
  double value =
      std::ldexp(mantissa + (exponent ? 1U << mantissa_bits : 0), std::max(exponent, 1) - bias - mantissa_bits);
  if (specials == FloatFormat::kIeee && exponent == (1 << exponent_bits) - 1) {
    value = mantissa ? kNan : std::numeric_limits<double>::infinity();
  } else if ((specials == FloatFormat::kNanIsAllOnes && magnitude == sign_bit - 1) ||
             (specials == FloatFormat::kNanIsMinusZero && bits == sign_bit)) {
    value = kNan;
  }
  return bits & sign_bit ? -value : value;
}

uint32_t EncodeNarrowFloat(PrimitiveType type, double value) {
  const auto [exponent_bits, mantissa_bits, bias, specials] = FormatOf(type);
  if (specials == FloatFormat::kUnsignedExponent) return EncodeExponentOnly(value);
  const uint32_t sign_bit = 1U << (exponent_bits + mantissa_bits);
  if (!HasSignBit(type)) value = value < 0 ? kNan : std::abs(value);
  const uint32_t sign = std::signbit(value) ? sign_bit : 0;
  const uint32_t infinity = sign_bit - (1U << mantissa_bits);
  if (std::isnan(value)) {
    if (specials == FloatFormat::kIeee) return sign | infinity | 1U << (mantissa_bits - 1);
    if (specials == FloatFormat::kNanIsAllOnes) return sign | (sign_bit - 1);
    return specials == FloatFormat::kNone ? sign ^ sign_bit : sign_bit;
  }
  uint32_t magnitude = sign_bit;
  if (std::isfinite(value)) {
    const int exponent = std::max(value == 0 ? -bias : std::ilogb(value), 1 - bias);
    // A mantissa that rounds up to the next power of two carries into the exponent.
    const auto mantissa = static_cast<uint32_t>(std::nearbyint(std::ldexp(std::abs(value), mantissa_bits - exponent)));
    magnitude = (static_cast<uint32_t>(exponent + bias - 1) << mantissa_bits) + mantissa;
  }
  if (specials == FloatFormat::kNanIsMinusZero)
    return magnitude >= sign_bit ? sign_bit : magnitude ? sign | magnitude : 0;
  return sign | std::min(magnitude, specials == FloatFormat::kIeee ? infinity : sign_bit - 1);
}

}  // namespace xla
