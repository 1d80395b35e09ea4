// Formulas for the floats narrower than f32 and the integers narrower than a byte. A value of such a type has two
// forms: its bits, as it is stored, and the same value in a wide type that the core computes in.
#pragma once

#include "xla/emit/formula.h"
#include "xla/passes/types/legalize_types.h"

namespace xla::formula {

bool IsNarrow(PrimitiveType type);
// Any other type is its own.
PrimitiveType StoredType(PrimitiveType type);  // u8 or u16.
PrimitiveType WideType(PrimitiveType type);    // f32, s8 or u8.

bool IsInHardware(PrimitiveType type, F16Conversions f16);
// These two are exact, and undo each other even for a NaN's payload, except that the hardware makes a NaN quiet. They
// never compute with an f32 subnormal.
Term Decode(Term bits, PrimitiveType type, F16Conversions f16 = F16Conversions::kByFormula);
Term Encode(Term wide, PrimitiveType type, F16Conversions f16 = F16Conversions::kByFormula);

// Converts `x`, of any core type, to `type`, and gives the wide form. A float rounds once.
Term RoundTo(Term x, PrimitiveType type, F16Conversions f16 = F16Conversions::kByFormula);

}  // namespace xla::formula
