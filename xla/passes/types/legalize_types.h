// The passes that leave only the core types.
#pragma once

#include "xla/passes/pass.h"

namespace xla {

enum class F16Conversions : bool { kByFormula, kInHardware };

// Each complex array becomes two real ones.
Pass SplitComplex();
// Floats narrower than f32 and integers narrower than a byte are stored as unsigned integers, and computed in f32, s8
// or u8. Roundings to bf16 stay converts, as do all conversions of f16 if the hardware has them.
Pass WidenNarrowTypes(F16Conversions f16);

// Leaves only core types, and may leave nested tuples. It follows ExpandOperations. Where memory is seen from outside
// (the entry's parameters and result, feeds, custom calls), each leaf stays one leaf with the same bytes.
inline PassList LegalizeTypes(F16Conversions f16 = F16Conversions::kByFormula) {
  return {SplitComplex(), WidenNarrowTypes(f16)};
}

}  // namespace xla
