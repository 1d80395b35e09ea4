// Bits are handled as signed integers, which every vector instruction set can compare and convert.
#include "xla/passes/types/narrow_types.h"

#include <cmath>
#include <limits>

#include "xla/ir/float_format.h"

namespace xla::formula {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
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

double Largest(PrimitiveType type) { return DecodeNarrowFloat(type, LargestBits(FormatOf(type))); }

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

// f32 has the same exponents, so only low bits go.
Term RoundToBfloat16(Term x) {
  const Term bits = BitsOf(x);
  const Term rounded = Select(IsNan(x), bits | kQuietBit, bits + 0x7fff + ((bits >> 16) & 1));
  return Bitcast(rounded & 0xffff0000, F32);
}

Term RoundToPowerOfTwo(Term x, PrimitiveType type) {
  constexpr int64_t kUnit = int64_t{1} << 52;  // Of f64's exponent.
  x = Convert(x, F64);
  const Term power = Max(Bitcast((BitsOf(x) + kUnit / 2) & -kUnit, F64), DecodeNarrowFloat(type, 0));
  return Convert(Select((x > 0) & (power <= Largest(type)), power, kNan), F32);
}

// `x` is f32 or f64.
Term RoundFloat(Term x, PrimitiveType type) {
  const FloatFormat format = FormatOf(type);
  if (format.specials == FloatFormat::kUnsignedExponent) return RoundToPowerOfTwo(x, type);
  if (type == BF16 && x.type() == F32) return RoundToBfloat16(x);
  const FloatFormat source = FormatOf(x.type());
  const auto exponent_field = [&](int64_t exponent) { return (exponent + source.bias) << source.mantissa_bits; };
  const double largest = Largest(type);
  // The hardware rounds a sum with `anchor`, a power of two whose last place is that of the result.
  const Term exponent = Min(Max(BitsOf(x) & exponent_field(source.bias + 1), exponent_field(1 - format.bias)),
                            exponent_field(std::ilogb(largest) + 1));
  const Term anchor =
      Bitcast(exponent + (int64_t{source.mantissa_bits - format.mantissa_bits} << source.mantissa_bits), x.type());
  Term size = (Abs(x) + anchor) - anchor;
  Term sign = BitsOf(x) & (uint64_t{1} << SignPosition(source));
  if (format.specials == FloatFormat::kNone) {
    // A NaN becomes the zero of the other sign, as in ml_dtypes.
    sign = Select(IsNan(x), sign ^ (uint64_t{1} << SignPosition(source)), sign);
    size = Select(IsNan(x), 0, Min(size, largest));
  } else {
    size = Select(size > largest, format.specials == FloatFormat::kIeee ? kInfinity : kNan, size);
  }
  if (format.specials == FloatFormat::kNanIsMinusZero) {
    sign = Select(IsNan(size), uint64_t{1} << SignPosition(source), Select(size == 0, 0, sign));
  }
  return Convert(Bitcast(BitsOf(size) | sign, x.type()), F32);
}

// A float that rounds to `type` as the integer or pred `x` does.
Term IntegerAsFloat(Term x, PrimitiveType type) {
  if (BitWidth(x.type()) <= 16 || Largest(type) < 0x1p23) return Convert(x, F32);
  if (BitWidth(x.type()) == 32) return Convert(x, F64);
  // The 11 bits that f64 may lack only matter in whether any is set, so they fold into the next one.
  constexpr int64_t kLowBits = 0x7ff;
  const Term plain = Convert(x, F64);
  return Select(Abs(plain) < 0x1p53, plain, Convert((x | ((x & kLowBits) + kLowBits)) & ~kLowBits, F64));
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

Term Decode(Term bits, PrimitiveType type) { return IsFloat(type) ? DecodeFloat(bits, type) : WrapInteger(bits, type); }

Term Encode(Term wide, PrimitiveType type) {
  return Convert(IsFloat(type) ? EncodeFloat(wide, type) : LowBits(wide, type), StoredType(type));
}

Term RoundTo(Term x, PrimitiveType type) {
  if (IsFloat(type)) return RoundFloat(IsFloat(x.type()) ? x : IntegerAsFloat(x, type), type);
  if (!IsFloat(x.type())) return WrapInteger(x, type);
  const int count = 1 << BitWidth(type);
  const int lowest = IsSigned(type) ? -count / 2 : 0;
  return Min(Max(Convert(x, WideType(type)), lowest), lowest + count - 1);
}

}  // namespace xla::formula
