// What may be assumed about the computation of a reduction.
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
// What a prefix-scan starts from.
Literal StartOfScan(const HloInstruction& scan);

// kGt or kLt, if this reduces values and their positions along one dimension to the first greatest or least value, with
// NaN winning. Partial results can then be combined in any grouping, if the one with the lower position goes first.
std::optional<ComparisonDirection> FindsFirstExtreme(const HloInstruction& reduction);

// Whether the elements may be shared among lanes, whose partial results are merged afterwards.
bool CanReorder(const HloInstruction& reduction);

}  // namespace xla
