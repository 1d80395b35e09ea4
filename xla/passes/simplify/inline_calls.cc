#include "xla/passes/simplify/inline_calls.h"

#include <memory>
#include <utility>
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

bool HasSource(const Origin* origin) { return origin && !origin->source_file.empty(); }

// JAX shares the body of a function such as jnp.sort among its calls, so only a call has the user's line.
void InheritSource(HloInstruction& copy, const Origin* call) {
  if (!HasSource(call) || !copy.origin() || HasSource(copy.origin().get())) return;
  auto origin = std::make_shared<Origin>(*copy.origin());
  origin->source_file = call->source_file;
  origin->source_line = call->source_line;
  copy.set_origin(std::move(origin));
}

// Inlines nested calls from the outside in, so that each instruction is copied once however deep it lies.
HloInstruction* InlineNested(const HloInstruction& call, Emitter& e) {
  struct Frame {
    const HloComputation* callee;
    const Origin* source;  // Of the innermost call that has one.
    Instructions arguments;
    Instructions copies = {};
  };
  std::vector<Frame> stack = {{call.callee(), call.origin().get(), {call.operands().begin(), call.operands().end()}}};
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
    const Instructions operands = next->OperandsIn(frame.copies);
    if (IsCall(*next)) {
      stack.push_back(
          {next->callee(), HasSource(next->origin().get()) ? next->origin().get() : frame.source, operands});
    } else if (next->Is(HloOpcode::kParameter)) {
      frame.copies.push_back(frame.arguments[next->integer(Attr::kIndex)]);
    } else {
      frame.copies.push_back(e.Copy(*next, operands));
      InheritSource(*frame.copies.back(), frame.source);
    }
  }
}

absl::StatusOr<bool> InlineModule(HloModule& module) {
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

Pass InlineCalls() { return {"inline-calls", InlineModule}; }

}  // namespace xla
