#include "xla/backends/cpu/passes/double_buffer.h"

#include <algorithm>
#include <vector>

#include "xla/fusion/fusion_groups.h"
#include "xla/backends/cpu/schedule/kernel.h"
#include "xla/analysis/match.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;

constexpr int64_t kMinTrips = 4;
constexpr int64_t kMinBytes = 16 << 10;  // Less is copied within the first-level cache.
constexpr int kMaxInstructions = 64;      // What is not a kernel of its own is compiled again for each copy.

bool IsCopiedBack(const HloComputation& body, int64_t slot, VectorUnit unit) {
  const HloInstruction& next = *body.root()->operand(slot);
  if (next.shape().bytes() < kMinBytes || !next.Is(kGetTupleElement)) return false;
  if (SlotRead(next) >= 0) return SlotRead(next) != slot;
  const HloInstruction& fusion = *next.operand(0);
  const auto read = std::ranges::find(fusion.operands(), slot, [](const HloInstruction* x) { return SlotRead(*x); });
  if (!fusion.Is(kFusion) || read == fusion.operands().end()) return false;
  const Kernel kernel(fusion, unit);
  const auto output = static_cast<int>(next.integer(Attr::kIndex));
  return kernel.UpdatedOperand(output) < 0 &&
         !kernel.CanOverwrite(output, static_cast<int>(read - fusion.operands().begin()));
}

bool IsWorthAlternating(const HloInstruction& loop, VectorUnit unit) {
  const IntSpan trips = loop.ints(Attr::kIntegerConfig);
  if (!loop.Is(kWhile) || trips.empty() || trips[0] < kMinTrips) return false;
  if (loop.HasSideEffect() || loop.integer(Attr::kIndependentTrips)) return false;
  const HloComputation& body = *loop.callee(1);
  return body.size() <= kMaxInstructions &&
         std::ranges::none_of(body.instructions(), [](const HloInstruction* x) { return IsControlFlow(*x); }) &&
         std::ranges::any_of(Sequence(body.root()->operand_count()),
                             [&](int64_t slot) { return IsCopiedBack(body, slot, unit); });
}

// `state` is a parameter or a `tuple` instruction. Gives the latter.
HloInstruction* MakeTrip(Emitter& e, const HloComputation& body, HloInstruction* state) {
  Instructions copies;
  for (const HloInstruction* x : body.instructions()) {
    const Instructions operands = x->OperandsIn(copies);
    const bool is_known = SlotRead(*x) >= 0 && state->Is(kTuple);
    copies.push_back(x->Is(kParameter) ? state : is_known ? state->operand(SlotRead(*x)) : e.Copy(*x, operands));
  }
  return copies[body.root()->id()];
}

void Alternate(HloInstruction& loop, Emitter& e) {
  const HloComputation& body = *loop.callee(1);
  const int64_t trips = loop.ints(Attr::kIntegerConfig)[0];
  // The condition then sees the state after the last trip, whichever others it misses.
  if (trips % 2 == 1) loop.set_operand(0, MakeTrip(e, body, loop.operand(0)));
  Emitter twice(e.module(), *e.module().AddComputation(body.name()));
  HloInstruction* state = twice.computation().AddParameter(body.parameter(0)->shape());
  twice.computation().set_root(MakeTrip(twice, body, MakeTrip(twice, body, state)));
  twice.computation().RemoveDeadInstructions();
  loop.set_callee(1, &twice.computation());
  loop.mutable_attributes().SetInts(Attr::kIntegerConfig, {trips / 2});
}

}  // namespace

Pass DoubleBuffer(VectorUnit unit) {
  return {"double-buffer", [unit](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              if (std::ranges::none_of(computation->instructions(), [](auto* x) { return x->Is(kWhile); })) continue;
              Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (!IsWorthAlternating(x, unit)) return nullptr;
                Alternate(x, e);
                changed = true;
                return nullptr;
              });
            }
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla::cpu
