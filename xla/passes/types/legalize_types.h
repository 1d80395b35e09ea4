// The passes that leave only the core types.
#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Each complex array becomes two real ones.
Pass SplitComplex();
// Floats narrower than f32 and integers narrower than a byte are stored as unsigned integers, and computed in f32, s8
// or u8.
Pass WidenNarrowTypes();

// Leaves only core types, and may leave nested tuples. It follows ExpandOperations. Where memory is seen from outside
// (the entry's parameters and result, feeds, custom calls), each leaf stays one leaf with the same bytes.
inline PassList LegalizeTypes() { return {SplitComplex(), WidenNarrowTypes()}; }

}  // namespace xla
