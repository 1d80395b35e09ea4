
#include "xla/analysis/match.h"
#include "xla/passes/callee_editing.h"
#include "xla/passes/simplify/control_flow.h"

namespace xla {
namespace {

// An index that is out of range takes the last branch.
std::optional<int64_t> KnownBranch(const HloInstruction& conditional) {
  const int64_t last = std::ssize(conditional.callees()) - 1;
  if (last == 0) return 0;
  const std::optional<WideInt> index = SplatInteger(*conditional.operand(0));
  if (!index) return std::nullopt;
  if (conditional.operand(0)->type() == PRED) return *index != 0 ? 0 : 1;
  return *index < 0 || *index > last ? last : static_cast<int64_t>(*index);
}

// The caller's value that every branch gives as result `i`, or null.
HloInstruction* PassedThrough(const HloInstruction& conditional, int64_t i) {
  HloInstruction* common = nullptr;
  for (int64_t b = 0; b < std::ssize(conditional.callees()); ++b) {
    const int64_t slot = SlotRead(*conditional.callee(b)->root()->operand(i));
    HloInstruction* value = slot < 0 ? nullptr : conditional.operand(1 + b)->operand(slot);
    if (!value || (common && value != common)) return nullptr;
    common = value;
  }
  return common;
}

bool HasNeedlessOperand(const HloInstruction& conditional) {
  for (int64_t b = 0; b < std::ssize(conditional.callees()); ++b) {
    const std::vector<bool> read = SlotsRead(*conditional.callee(b));
    for (int64_t slot = 0; slot < std::ssize(read); ++slot) {
      if (!read[slot] || IsRemadeInside(*conditional.operand(1 + b)->operand(slot))) return true;
    }
  }
  return false;
}

// Keeps the `kept` results of a branch and the operands that they need. Returns its new operand.
HloInstruction* TrimBranch(HloComputation& branch, const HloInstruction& operand, IntSpan kept, Emitter& e) {
  Instructions results;
  for (const int64_t i : kept) results.push_back(branch.root()->operand(i));
  SetResults(e.module(), branch, results);
  const std::vector<bool> read = SlotsRead(branch);
  Handover handover;
  for (int64_t slot = 0; slot < std::ssize(read); ++slot) {
    if (!read[slot]) continue;
    if (IsRemadeInside(*operand.operand(slot))) {
      handover.Remake(slot, operand.operand(slot));
    } else {
      handover.Redirect(slot, handover.Pass(operand.operand(slot)));
    }
  }
  handover.Apply(e.module(), branch);
  return e.Tuple(handover.values());
}

}  // namespace

HloInstruction* SimplifyConditional(const HloInstruction& conditional, const std::vector<bool>& used, Emitter& e) {
  if (const std::optional<int64_t> branch = KnownBranch(conditional)) {
    return e.Inline(*conditional.callee(*branch), {conditional.operand(1 + *branch)});
  }
  Instructions results;
  Ints kept;
  std::vector<Shape> shapes;
  for (int64_t i = 0; i < std::ssize(used); ++i) {
    // An unused result only needs something in its place.
    results.push_back(used[i] ? PassedThrough(conditional, i) : conditional.operand(0));
    if (results.back()) continue;
    kept.push_back(i);
    shapes.push_back(conditional.shape().tuple_shapes(i));
  }
  if (kept.size() == used.size() && !HasNeedlessOperand(conditional)) return nullptr;

  Instructions operands = {conditional.operand(0)};
  for (int64_t b = 0; b < std::ssize(conditional.callees()); ++b) {
    operands.push_back(TrimBranch(*conditional.callee(b), *conditional.operand(1 + b), kept, e));
  }
  HloInstruction* trimmed = e.Make(HloOpcode::kConditional, Shape(shapes), operands, {}, conditional.callees());
  for (int64_t i = 0; i < std::ssize(kept); ++i) results[kept[i]] = e.Element(trimmed, i);
  return e.Tuple(results);
}

}  // namespace xla
