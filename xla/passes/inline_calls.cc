#include "xla/passes/inline_calls.h"

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/base/status.h"
#include "xla/passes/copy_budget.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

bool IsCall(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kCall) || instruction.Is(HloOpcode::kFusion);
}

// Inlines nested calls from the outside in, so that each instruction is copied once however deep it lies.
HloInstruction* InlineNested(const HloInstruction& call, Emitter& e) {
  struct Frame {
    const HloComputation* callee;
    Instructions arguments;
    Instructions copies = {};
  };
  std::vector<Frame> stack = {{call.callee(), {call.operands().begin(), call.operands().end()}}};
  Instructions operands;
  while (true) {
    Frame& frame = stack.back();
    if (std::ssize(frame.copies) == frame.callee->size()) {
      HloInstruction* result = frame.copies[frame.callee->root()->id()];
      stack.pop_back();
      if (stack.empty()) return result;
      stack.back().copies.push_back(result);
      continue;
    }
    const HloInstruction* next = frame.callee->instructions()[frame.copies.size()];
    operands.clear();
    for (const HloInstruction* operand : next->operands()) operands.push_back(frame.copies[operand->id()]);
    if (IsCall(*next)) {
      stack.push_back({next->callee(), operands});
    } else {
      frame.copies.push_back(next->Is(HloOpcode::kParameter) ? frame.arguments[next->integer(Attr::kIndex)]
                                                             : e.Copy(*next, operands));
    }
  }
}

absl::StatusOr<bool> Run(HloModule& module) {
  // Later passes copy the callees of maps, reductions and loops too.
  RETURN_IF_ERROR(CheckCopyBudget(module, [](const HloInstruction&) { return true; }));
  absl::flat_hash_set<const HloComputation*> staying = {module.entry_computation()};
  std::vector<HloComputation*> callers;
  for (HloComputation* computation : module.computations()) {
    bool calls = false;
    for (const HloInstruction* instruction : computation->instructions()) {
      calls = calls || IsCall(*instruction);
      if (!IsCall(*instruction)) staying.insert(instruction->callees().begin(), instruction->callees().end());
    }
    if (calls) callers.push_back(computation);
  }
  std::erase_if(callers, [&](const HloComputation* caller) { return !staying.contains(caller); });
  for (HloComputation* caller : callers) {
    Rewrite(module, *caller, [](HloInstruction& instruction, Emitter& e) {
      return IsCall(instruction) ? InlineNested(instruction, e) : nullptr;
    });
  }
  module.RemoveDeadComputations();
  return !callers.empty();
}

}  // namespace

Pass InlineCalls() { return {"inline-calls", Run}; }

}  // namespace xla
