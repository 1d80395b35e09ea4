#include "xla/passes/simplify/simplify.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "xla/passes/rewriter.h"
#include "xla/passes/simplify/control_flow.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

// A loop settles in about five rounds, and each level of nesting adds one or two.
constexpr int kMaxRounds = 24;
// A few milliseconds in the evaluator.
constexpr int64_t kFoldingBudget = int64_t{1} << 17;

struct SameFormulaHash {
  size_t operator()(const HloComputation* computation) const {
    size_t hash = 0;
    for (const HloInstruction* x : computation->instructions()) {
      hash = absl::HashOf(hash, x->opcode(), x->shape(), x->attributes().Hash());
      for (const HloInstruction* operand : x->operands()) hash = absl::HashOf(hash, operand->id());
    }
    return hash;
  }
};

struct SameFormula {
  bool operator()(const HloComputation* a, const HloComputation* b) const {
    const auto same = [](const HloInstruction* x, const HloInstruction* y) {
      return x->opcode() == y->opcode() && x->shape() == y->shape() && x->attributes() == y->attributes() &&
             x->callees() == y->callees() &&
             std::ranges::equal(x->operands(), y->operands(), {}, &HloInstruction::id, &HloInstruction::id);
    };
    return a == b ||
           (a->root()->id() == b->root()->id() && std::ranges::equal(a->instructions(), b->instructions(), same));
  }
};

// What must be read off a computation before a walk takes it apart. By id.
struct Usage {
  explicit Usage(const HloComputation& computation) : users(computation.size()) {
    for (const HloInstruction* x : computation.instructions()) {
      if (IsControlFlow(*x)) results[x->id()].resize(x->shape().tuple_shapes().size());
      for (const HloInstruction* operand : x->operands()) {
        ++users[operand->id()];
        if (IsControlFlow(*operand)) results[operand->id()][x->integer(Attr::kIndex)] = true;
      }
    }
  }

  std::vector<int> users;
  absl::flat_hash_map<int, std::vector<bool>> results;  // Which of a while's or a conditional's are read.
};

// Each round walks the computations, callees first, that may have something left to gain.
class ModuleSimplifier {
 public:
  ModuleSimplifier(HloModule& module, bool flush_subnormals)
      : module_(module), folding_{.flush_subnormals = flush_subnormals, .work_left = kFoldingBudget} {}

  bool Run() {
    bool changed = false;
    // Changing control flow leaves callees unsimplified, so the last round does not.
    for (int round = 1; round <= kMaxRounds && Round(/*changes_control_flow=*/round < kMaxRounds); ++round) {
      changed = true;
    }
    return changed;
  }

 private:
  bool Round(bool changes_control_flow) {
    UpdateCounters();
    formulas_.clear();
    absl::flat_hash_set<const HloComputation*> changed;
    for (HloComputation* computation : module_.computations()) {
      const auto has_changed_callee = [&](const HloInstruction* x) {
        return std::ranges::any_of(x->callees(), [&](const auto* callee) { return changed.contains(callee); });
      };
      if (settled_.contains(computation) && std::ranges::none_of(computation->instructions(), has_changed_callee)) {
        continue;
      }
      if (Walk(*computation, changes_control_flow)) changed.insert(computation);
    }
    if (changed.empty()) return false;
    module_.RemoveDeadComputations();  // No computation is ever added, so a stale address matches nothing.
    return true;
  }

  void UpdateCounters() {
    for (const HloComputation* computation : module_.computations()) {
      for (const HloInstruction* x : computation->instructions()) {
        if (!x->Is(HloOpcode::kWhile)) continue;
        SlotRanges ranges = CounterRanges(*x);
        SlotRanges& known = counters_[x->callee(1)];
        if (ranges != known) settled_.erase(x->callee(1));
        known = std::move(ranges);
      }
    }
  }

  bool Walk(HloComputation& computation, bool changes_control_flow) {
    bool changed = computation.RemoveDeadInstructions();
    Usage usage(computation);
    Simplifier simplifier(module_, computation, folding_, counters_[&computation]);
    const auto rule = [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
      if (!IsControlFlow(x)) {
        changed = ShareEqualCallees(x) || changed;
        simplifier.ExpectUsers(usage.users[x.id()]);
        return nullptr;
      }
      if (!changes_control_flow) return nullptr;
      const std::vector<bool>& used = usage.results[x.id()];
      HloInstruction* results = x.Is(HloOpcode::kWhile) ? SimplifyLoop(x, used, e) : SimplifyConditional(x, used, e);
      if (results) {
        for (const HloComputation* callee : x.callees()) settled_.erase(callee);
      }
      return results;
    };
    changed = Rewrite(simplifier, rule) || changed;
    // Following endless rules a little further on every round would only multiply their cost.
    if (changed && !simplifier.was_cut_short()) {
      settled_.erase(&computation);
    } else {
      settled_.insert(&computation);
    }
    return changed;
  }

  bool ShareEqualCallees(HloInstruction& instruction) {
    bool changed = false;
    for (int64_t i = 0; i < std::ssize(instruction.callees()); ++i) {
      HloComputation* first = *formulas_.insert(instruction.callee(i)).first;
      changed = changed || first != instruction.callee(i);
      instruction.set_callee(i, first);
    }
    return changed;
  }

  HloModule& module_;
  FoldingState folding_;
  absl::flat_hash_set<const HloComputation*> settled_;
  absl::flat_hash_map<const HloComputation*, SlotRanges> counters_;  // By loop body.
  absl::flat_hash_set<HloComputation*, SameFormulaHash, SameFormula> formulas_;
};

}  // namespace

Pass Simplify(bool flush_subnormals) {
  return {"simplify", [flush_subnormals](HloModule& module) -> absl::StatusOr<bool> {
            module.RemoveDeadComputations();
            return ModuleSimplifier(module, flush_subnormals).Run();
          }};
}

}  // namespace xla
