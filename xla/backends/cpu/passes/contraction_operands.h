// Finds where a contraction can read its operands as they already lie in memory: through views, and before they are
// widened.
#pragma once

#include <array>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "xla/emit/formula.h"

namespace xla::cpu {

using InstructionSet = absl::flat_hash_set<const HloInstruction*>;

// Where the elements of an operand lie in the memory of `array`.
struct Source {
  HloInstruction* array;
  Ints strides;
  int64_t offset = 0;
  formula::Term shift = {};  // An s64 that adds to the offset, or none.
  ElementFormat format = ElementFormat::kPlain;
};

struct Sources {
  std::array<Source, 2> of;
  PrimitiveType sum_type;  // Converting such sums gives what sums of the operands' own type would.
};

// For sums of `depth` products of two arrays of one type. No part is read at a place that is known only at run time
// from an array that is `overwritten`: keeping the array until then could cost a whole copy.
Sources SourcesOf(Emitter& e, std::array<HloInstruction*, 2> operands, int64_t depth, bool may_stay_narrow,
                  const InstructionSet& overwritten);

// The array that `x` is an exact widening of, if the kernel can widen it itself; or else null.
const HloInstruction* NarrowOperandOf(const HloInstruction& x);

}  // namespace xla::cpu
