// The rules of RewriteLibraryCalls. Each returns what replaces the instruction, or null to leave it.
#pragma once

#include <string_view>
#include <vector>

#include "xla/passes/rewriter.h"

namespace xla::cpu {

HloInstruction* MakeLibraryCall(Emitter& e, std::string_view target, Shape shape, InstructionSpan operands,
                                IntSpan config, absl::Span<HloComputation* const> callees = {});

// These two give the result transposed by `permutation`.
HloInstruction* RewriteDot(Emitter& e, const HloInstruction& dot, IntSpan permutation, bool is_in_loop);
HloInstruction* RewriteConvolution(Emitter& e, const HloInstruction& convolution, IntSpan permutation);

// The results that are not `used` come back with any values.
HloInstruction* RewriteSort(Emitter& e, const HloInstruction& sort, const std::vector<bool>& used);
HloInstruction* RewriteTopK(Emitter& e, const HloInstruction& topk);

}  // namespace xla::cpu
