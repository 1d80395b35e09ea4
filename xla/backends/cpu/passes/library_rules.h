// The rules of RewriteLibraryCalls. Each returns what replaces the instruction, or null to leave it.
#pragma once

#include <vector>

#include "xla/machine/machine.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {

// The results that are not `used` come back with any values.
HloInstruction* RewriteSort(Emitter& e, const HloInstruction& sort, std::vector<bool> used);
HloInstruction* RewriteNarrowTopK(Emitter& e, const HloInstruction& topk);
// For a matrix-routine: leaves out eigenvectors and singular vectors that are not used.
HloInstruction* DropUnusedVectors(Emitter& e, const HloInstruction& routine, const std::vector<bool>& used);

}  // namespace xla::cpu
