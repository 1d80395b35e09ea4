#include "xla/passes/simplify/remove_barriers.h"

#include <algorithm>

#include "xla/passes/rewriter.h"

namespace xla {

namespace {

// Holding smaller arrays for longer costs less than storing them does.
constexpr int64_t kMinSharedBytes = 64 << 10;

bool IsBarrier(const HloInstruction* x) {
  return x->Is(HloOpcode::kOptimizationBarrier) || x->Is(HloOpcode::kAddDependency);
}

bool RemoveFrom(HloModule& module, HloComputation& computation) {
  if (std::ranges::none_of(computation.instructions(), IsBarrier)) return false;
  const std::vector<Instructions> users = computation.Users();
  std::vector<bool> is_removed;
  for (const HloInstruction* x : computation.instructions()) {
    const bool stays = x->Is(HloOpcode::kOptimizationBarrier) && x->shape().bytes() >= kMinSharedBytes &&
                       users[x->operand(0)->id()].size() > 1 && !x->operand(0)->Is(HloOpcode::kBroadcast);
    is_removed.push_back(IsBarrier(x) && !stays);
  }
  return Rewrite(module, computation,
                 [&](HloInstruction& x, Emitter&) { return is_removed[x.id()] ? x.operand(0) : nullptr; });
}

}  // namespace

Pass RemoveBarriers() {
  return {"remove-barriers", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : module.computations()) changed |= RemoveFrom(module, *computation);
            return changed;
          }};
}

}  // namespace xla
