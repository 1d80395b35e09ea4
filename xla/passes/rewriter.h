// The way passes change a computation: one walk that writes its next version.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "xla/emit/emitter.h"

namespace xla {

// Returns what replaces the instruction, or null to keep it. It sees the new version of each operand. It may change
// the instruction in place, but may not make it an operand of anything. id() is still the old position.
using RewriteRule = absl::FunctionRef<HloInstruction*(HloInstruction& instruction, Emitter& emitter)>;

// Applies `rule` to each instruction of the emitter's computation in order, and then removes dead instructions.
// Returns whether anything was replaced or removed.
bool Rewrite(Emitter& emitter, RewriteRule rule);
bool Rewrite(HloModule& module, HloComputation& computation, RewriteRule rule);
// The same for each computation that the module has at the start, callees first.
bool Rewrite(HloModule& module, RewriteRule rule);

// For rules that choose otherwise where their code runs again and again.
absl::flat_hash_set<const HloComputation*> LoopBodies(const HloModule& module);

}  // namespace xla
