// The rules of RewriteLibraryCalls. Each returns what replaces the instruction, or null to leave it.
#pragma once

#include <vector>

#include "xla/machine/machine.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {

// These two give the result transposed by `permutation`.
HloInstruction* RewriteDot(Emitter& e, const HloInstruction& dot, IntSpan permutation, const Machine& machine,
                           bool is_in_loop);
HloInstruction* RewriteConvolution(Emitter& e, const HloInstruction& convolution, IntSpan permutation);

// The results that are not `used` come back with any values.
HloInstruction* RewriteSort(Emitter& e, const HloInstruction& sort, std::vector<bool> used);
HloInstruction* RewriteNarrowTopK(Emitter& e, const HloInstruction& topk);
// For a matrix-routine: leaves out eigenvectors and singular vectors that are not used.
HloInstruction* DropUnusedVectors(Emitter& e, const HloInstruction& routine, const std::vector<bool>& used);

}  // namespace xla::cpu
