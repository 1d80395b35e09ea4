// Reducers that are a single operation.
#pragma once

#include <optional>

#include "xla/ir/module.h"

namespace xla {

// The opcode, if the computation is one commutative and associative operation on its two parameters.
std::optional<HloOpcode> PlainReducer(const HloComputation& reducer);
// The same for the `i`th array of a reducer that may have several.
std::optional<HloOpcode> PlainReducer(const HloComputation& reducer, int64_t i);
// The scalar that such an operation leaves every value unchanged with. A float type needs infinities for a
// maximum or minimum, and a zero for a sum.
Literal IdentityOf(HloOpcode opcode, PrimitiveType type);

}  // namespace xla
