// Bits are handled as signed integers, which every vector instruction set can compare and convert.
#include "xla/passes/types/narrow_types.h"

#include <cmath>
#include <limits>

#include "xla/ir/float_format.h"

namespace xla::formula {
namespace {

constexpr double kNarrowInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Of f32.
constexpr int kMantissaBits = 23;
constexpr int kBias = 127;
constexpr int64_t kSignBit = int64_t{1} << 31;
constexpr int64_t kInfinityBits = 0x7f800000;
constexpr int64_t kQuietBit = 0x00400000;

constexpr int64_t kExponentOnlyNan = 0xff;

Term BitsOf(Term x) { return Bitcast(x, SignedType(BitWidth(x.type()))); }
int SignPosition(const FloatFormat& format) { return format.exponent_bits + format.mantissa_bits; }
double SmallestNormal(const FloatFormat& format) { return std::ldexp(1.0, 1 - format.bias); }
double SmallestSubnormal(const FloatFormat& format) {
  return std::ldexp(SmallestNormal(format), -format.mantissa_bits);
}

// The bits of the largest finite value.
int64_t LargestBits(const FloatFormat& format) {
  const int64_t all_ones = (int64_t{1} << SignPosition(format)) - 1;
  if (format.specials == FloatFormat::kIeee) return all_ones - (int64_t{1} << format.mantissa_bits);
  return all_ones -
         (format.specials == FloatFormat::kNanIsAllOnes || format.specials == FloatFormat::kUnsignedExponent);
}

double LargestFinite(PrimitiveType type) { return DecodeNarrowFloat(type, LargestBits(FormatOf(type))); }

Term DecodeFloat(Term stored, PrimitiveType type) {
  const FloatFormat format = FormatOf(type);
  const int shift = kMantissaBits - format.mantissa_bits;
  const Term bits = Convert(stored, S32);
  if (type == BF16) return Bitcast(bits << shift, F32);
  if (format.specials == FloatFormat::kUnsignedExponent) {
    // The same bit makes the one subnormal, and the NaN.
    return Bitcast(Select((bits == 0) | (bits == kExponentOnlyNan), (bits << shift) | kQuietBit, bits << shift), F32);
  }
  const int64_t sign_bit = int64_t{1} << SignPosition(format);
  const Term magnitude = bits & (sign_bit - 1);
  const Term aligned = magnitude << shift;
  Term wide = Select(magnitude < int64_t{1} << format.mantissa_bits,
                     BitsOf(Convert(magnitude, F32) * SmallestSubnormal(format)),
                     aligned + ((kBias - format.bias) << kMantissaBits));
  if (format.specials == FloatFormat::kNanIsMinusZero) {
    wide = Select(bits == sign_bit, kInfinityBits | kQuietBit, wide);
  } else if (format.specials != FloatFormat::kNone) {
    wide = Select(magnitude > LargestBits(format), aligned | kInfinityBits, wide);
  }
  return Bitcast(wide | ((bits & sign_bit) << (31 - SignPosition(format))), F32);
}

Term EncodeFloat(Term wide, PrimitiveType type) {
  const FloatFormat format = FormatOf(type);
  const int shift = kMantissaBits - format.mantissa_bits;
  const Term bits = BitsOf(wide);
  if (format.bias == kBias) return bits >> shift;
  const int64_t sign_bit = int64_t{1} << SignPosition(format);
  const Term magnitude = bits & (kSignBit - 1);
  // In a sum with this power of two, the last place is worth one subnormal step.
  const Term anchor = Like(wide, std::ldexp(SmallestSubnormal(format), kMantissaBits));
  const Term size = Bitcast(magnitude, F32);
  Term narrow = Select(size < SmallestNormal(format), BitsOf(size + anchor) & (sign_bit - 1),
                       (magnitude >> shift) - ((kBias - format.bias) << format.mantissa_bits));
  if (format.specials == FloatFormat::kIeee) {
    narrow = Select(magnitude >= kInfinityBits, (magnitude >> shift) & (sign_bit - 1), narrow);
  } else if (format.specials == FloatFormat::kNanIsAllOnes) {
    narrow = Min(narrow, sign_bit - 1);
  } else if (format.specials == FloatFormat::kNanIsMinusZero) {
    narrow = Select(magnitude >= kInfinityBits, sign_bit, narrow);
  }
  return narrow | ((bits >> (31 - SignPosition(format))) & sign_bit);
}

// Clears the `count` lowest bits, and sets the next one if any of them was set. A later rounding to at least two bits
// fewer then gives what it would have given at first.
Term RoundToOdd(Term bits, int count) {
  const int64_t low = (int64_t{1} << count) - 1;
  return (bits | ((bits & low) + low)) & ~low;
}

// An f64 that rounds to any narrow type as `x`, of any core type, does.
Term AsDouble(Term x) {
  const Term plain = Convert(x, F64);
  if (x.type() != S64 && x.type() != U64) return plain;
  return Select(Abs(plain) < 0x1p53, plain, Convert(RoundToOdd(x, 11), F64));
}

Term RoundToPowerOfTwo(Term x, PrimitiveType type) {
  constexpr int64_t kUnit = int64_t{1} << 52;  // Of f64's exponent.
  x = AsDouble(x);
  const Term power = Max(Bitcast((BitsOf(x) + kUnit / 2) & -kUnit, F64), DecodeNarrowFloat(type, 0));
  return Convert(Select((x > 0) & (power <= LargestFinite(type)), power, kNan), F32);
}

// An f32 that rounds to `type` as `x` does.
Term AsSingle(Term x, PrimitiveType type) {
  if (x.type() == F32 || BitWidth(x.type()) <= 16 || (IsInteger(x.type()) && LargestFinite(type) < 0x1p23))
    return Convert(x, F32);
  // So few bits are left that even a subnormal f32 holds them.
  const int dropped = FormatOf(F64).mantissa_bits - FormatOf(type).mantissa_bits - 2;
  return Convert(Bitcast(RoundToOdd(BitsOf(AsDouble(x)), dropped), F64), F32);
}

// For an f32, and a type with fewer exponents.
Term RoundFloat(Term x, PrimitiveType type) {
  const FloatFormat format = FormatOf(type);
  const auto exponent_field = [](int64_t exponent) { return (exponent + kBias) << kMantissaBits; };
  const double largest = LargestFinite(type);
  // The hardware rounds a sum with `anchor`, a power of two whose last place is that of the result.
  const Term exponent =
      Min(Max(BitsOf(x) & kInfinityBits, exponent_field(1 - format.bias)), exponent_field(std::ilogb(largest) + 1));
  const Term anchor = Bitcast(exponent + (int64_t{kMantissaBits - format.mantissa_bits} << kMantissaBits), F32);
  Term size = (Abs(x) + anchor) - anchor;
  Term sign = BitsOf(x) & kSignBit;
  if (format.specials == FloatFormat::kNone) {
    // A NaN becomes the zero of the other sign, as in ml_dtypes.
    sign = Select(IsNan(x), sign ^ kSignBit, sign);
    size = Select(IsNan(x), 0, Min(size, largest));
  } else {
    size = Select(size > largest, format.specials == FloatFormat::kIeee ? kNarrowInfinity : kNan, size);
  }
  if (!HasSignBit(type)) return Select(IsNan(size) | (x < 0), kNan, size);
  if (format.specials == FloatFormat::kNanIsMinusZero) sign = Select(IsNan(size), kSignBit, Select(size == 0, 0, sign));
  return Bitcast(BitsOf(size) | sign, F32);
}

Term LowBits(Term x, PrimitiveType type) { return x & ((1 << BitWidth(type)) - 1); }

Term WrapInteger(Term x, PrimitiveType type) {
  x = Convert(x, WideType(type));
  if (!IsSigned(type)) return LowBits(x, type);
  const int sign_bit = 1 << (BitWidth(type) - 1);
  return (LowBits(x, type) ^ sign_bit) - sign_bit;
}

}  // namespace

bool IsNarrow(PrimitiveType type) { return IsNarrowFloat(type) || (IsInteger(type) && BitWidth(type) < 8); }
PrimitiveType StoredType(PrimitiveType type) { return IsNarrow(type) ? UnsignedType(8 * ByteWidth(type)) : type; }
PrimitiveType WideType(PrimitiveType type) {
  return !IsNarrow(type) ? type : IsFloat(type) ? F32 : IsSigned(type) ? S8 : U8;
}

bool IsInHardware(PrimitiveType type, F16Conversions f16) { return type == F16 && f16 == F16Conversions::kInHardware; }

Term Decode(Term bits, PrimitiveType type, F16Conversions f16) {
  if (IsInHardware(type, f16)) return Convert(Bitcast(bits, F16), F32);
  return IsFloat(type) ? DecodeFloat(bits, type) : WrapInteger(bits, type);
}

Term Encode(Term wide, PrimitiveType type, F16Conversions f16) {
  const HloInstruction& source = *wide.get();
  if (source.Is(HloOpcode::kConvert) && source.operand(0)->type() == type)
    return Bitcast(wide.With(source.operand(0)), U16);
  if (IsInHardware(type, f16)) return Bitcast(Convert(wide, F16), U16);
  return Convert(IsFloat(type) ? EncodeFloat(wide, type) : LowBits(wide, type), StoredType(type));
}

Term RoundTo(Term x, PrimitiveType type, F16Conversions f16) {
  if (type == F8E8M0FNU) return RoundToPowerOfTwo(x, type);
  if (type == BF16 || IsInHardware(type, f16)) return Convert(Convert(AsSingle(x, type), type), F32);
  // A tiny negative f64 would be a zero as an f32.
  if (IsFloat(type) && !HasSignBit(type) && x.type() == F64) x = Select(x < 0, kNan, x);
  if (IsFloat(type)) return RoundFloat(AsSingle(x, type), type);
  if (!IsFloat(x.type())) return WrapInteger(x, type);
  const int count = 1 << BitWidth(type);
  const int lowest = IsSigned(type) ? -count / 2 : 0;
  return Min(Max(Convert(x, WideType(type)), lowest), lowest + count - 1);
}

}  // namespace xla::formula
