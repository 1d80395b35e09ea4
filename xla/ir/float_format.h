// The bit formats of floats narrower than f32.
#pragma once

#include <cstdint>

#include "xla/ir/primitive_type.h"

namespace xla {

struct FloatFormat {
  enum Specials : uint8_t {
    kIeee,             // The top exponent holds infinity and the NaNs.
    kNanIsAllOnes,     // No infinity; overflow gives NaN.
    kNanIsMinusZero,   // No infinity and no -0; overflow gives NaN.
    kNone,             // No infinity and no NaN; overflow saturates.
    kUnsignedExponent  // Only an exponent: no sign and no zero, and all ones is NaN.
  };
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
};

// For any float type, f32 and f64 included.
FloatFormat FormatOf(PrimitiveType type);
// Without one, a negative number becomes NaN.
bool HasSignBit(PrimitiveType type);

// Exact.
double DecodeNarrowFloat(PrimitiveType type, uint32_t bits);
// Rounds once, to nearest even.
uint32_t EncodeNarrowFloat(PrimitiveType type, double value);

}  // namespace xla
