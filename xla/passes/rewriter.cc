#include "xla/passes/rewriter.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace xla {

bool Rewrite(Emitter& emitter, RewriteRule rule) {
  HloComputation& computation = emitter.computation();
  const int root = computation.root()->id();
  // Keeping an instruction changes its id, so operands are looked up first.
  std::vector<int> operand_ids;
  for (const HloInstruction* instruction : computation.instructions()) {
    for (const HloInstruction* operand : instruction->operands()) operand_ids.push_back(operand->id());
  }
  Instructions versions;
  versions.reserve(computation.size());
  auto next_operand = operand_ids.begin();
  bool changed = false;
  for (std::unique_ptr<HloInstruction>& instruction : computation.TakeInstructions()) {
    for (int64_t i = 0; i < instruction->operand_count(); ++i) instruction->set_operand(i, versions[*next_operand++]);
    emitter.set_origin(instruction->origin());
    HloInstruction* version = rule(*instruction, emitter);
    if (version) {
      changed = true;
    } else {
      const int position = computation.size();
      version = emitter.Add(std::move(instruction));
      changed = changed || version->id() != position || computation.size() != position + 1;
    }
    versions.push_back(version);
  }
  computation.set_root(versions[root]);
  return computation.RemoveDeadInstructions() || changed;
}

bool Rewrite(HloModule& module, HloComputation& computation, RewriteRule rule) {
  Emitter emitter(module, computation);
  return Rewrite(emitter, rule);
}

bool Rewrite(HloModule& module, RewriteRule rule) {
  const std::vector<HloComputation*> computations(module.computations().begin(), module.computations().end());
  bool changed = false;
  for (HloComputation* computation : computations) changed = Rewrite(module, *computation, rule) || changed;
  module.RemoveDeadComputations();
  return changed;
}

absl::flat_hash_set<const HloComputation*> LoopBodies(const HloModule& module) {
  absl::flat_hash_set<const HloComputation*> bodies;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) {
      if (x->Is(HloOpcode::kWhile)) bodies.insert(x->callee(1));
    }
  }
  return bodies;
}

}  // namespace xla
