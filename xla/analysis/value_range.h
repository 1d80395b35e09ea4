// Bounds on the elements of integer and pred arrays.
#pragma once

#include "absl/types/span.h"
#include "xla/analysis/match.h"

namespace xla {

struct ValueRange {
  WideInt low = 0;
  WideInt high = 0;  // Inclusive.

  static ValueRange OfType(PrimitiveType type);
  bool Holds(const ValueRange& other) const { return low <= other.low && other.high <= high; }
  bool operator==(const ValueRange&) const = default;
};

inline bool HasValueRange(PrimitiveType type) { return type == PRED || IsInteger(type); }

// The range of an instruction whose type has one, from those of earlier instructions, by id.
ValueRange InferRange(const HloInstruction& instruction, absl::Span<const ValueRange> known);

}  // namespace xla
