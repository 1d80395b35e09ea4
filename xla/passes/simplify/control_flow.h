// The part of Simplify that changes a `while` or a `conditional` together with its callees.
#pragma once

#include <vector>

#include "xla/passes/rewriter.h"

namespace xla {

// Each takes an instruction in flat form that is not in the emitter's computation yet, whose callees are simplified,
// and of whose results only the `used` ones are read. It returns null, having changed nothing; or a `tuple` instruction
// of the results, having made the callees ready for another walk.
HloInstruction* SimplifyLoop(const HloInstruction& loop, const std::vector<bool>& used, Emitter& e);
HloInstruction* SimplifyConditional(const HloInstruction& conditional, const std::vector<bool>& used, Emitter& e);

}  // namespace xla
