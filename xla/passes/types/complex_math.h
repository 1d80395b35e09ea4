// Elementwise operations on complex numbers, as formulas in their real and imaginary parts.
#pragma once

#include <optional>

#include "xla/emit/formula.h"

namespace xla::formula {

struct Parts {
  Term re;
  Term im;
};

// For an arithmetic or math opcode whose operands and result are complex. Branch cuts, signed zeros and infinities
// follow C's annex G, except in products and powers. Gives nothing for an opcode that has no complex form.
std::optional<Parts> ApplyToParts(HloOpcode opcode, absl::Span<const Parts> operands);

// Does not overflow or underflow unless the result does.
Term Magnitude(Parts z);
// Orders by real part, and then by imaginary part.
Term CompareParts(ComparisonDirection direction, Parts a, Parts b);

}  // namespace xla::formula
