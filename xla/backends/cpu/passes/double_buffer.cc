#include "xla/backends/cpu/passes/double_buffer.h"

#include <algorithm>

#include "xla/analysis/match.h"
#include "xla/backends/cpu/schedule/kernel.h"
#include "xla/fusion/fusion_groups.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;

constexpr int64_t kMinTrips = 4;
constexpr int kMaxInstructions = 64;  // What is not a kernel of its own is compiled again for each copy.

bool IsCopiedBack(const HloComputation& body, int64_t slot, const Machine& machine) {
  const HloInstruction& next = *body.root()->operand(slot);
  if (next.shape().bytes() < machine.level1_bytes / 2 || !next.Is(kGetTupleElement)) return false;
  if (SlotRead(next) >= 0) return SlotRead(next) != slot;
  const HloInstruction& fusion = *next.operand(0);
  const auto read = std::ranges::find(fusion.operands(), slot, [](const HloInstruction* x) { return SlotRead(*x); });
  if (!fusion.Is(kFusion) || read == fusion.operands().end()) return false;
  const Kernel kernel(fusion, machine, Site());
  const auto output = static_cast<int>(next.integer(Attr::kIndex));
  return kernel.UpdatedOperand(output) < 0 &&
         !kernel.CanOverwrite(output, static_cast<int>(read - fusion.operands().begin()));
}

bool IsWorthAlternating(const HloInstruction& loop, const Machine& machine) {
  if (loop.integer(Attr::kTripCount) < kMinTrips) return false;
  if (loop.callee(0)->HasSideEffect() || loop.integer(Attr::kIndependentTrips)) return false;
  const HloComputation& body = *loop.callee(1);
  return body.size() <= kMaxInstructions &&
         std::ranges::none_of(body.instructions(),
                              [](const HloInstruction* x) {
                                return IsControlFlow(*x) || (x->HasSideEffect() && !x->Is(kCommunicate));
                              }) &&
         std::ranges::any_of(Sequence(body.root()->operand_count()),
                             [&](int64_t slot) { return IsCopiedBack(body, slot, machine); });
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
  const int64_t trips = loop.integer(Attr::kTripCount);
  // The condition then sees the state after the last trip, whichever others it misses.
  if (trips % 2 == 1) loop.set_operand(0, MakeTrip(e, body, loop.operand(0)));
  Emitter twice(e.module(), *e.module().AddComputation(body.name()));
  HloInstruction* state = twice.computation().AddParameter(body.parameter(0)->shape());
  twice.computation().set_root(MakeTrip(twice, body, MakeTrip(twice, body, state)));
  twice.computation().RemoveDeadInstructions();
  loop.set_callee(1, &twice.computation());
  loop.mutable_attributes().SetInt(Attr::kTripCount, trips / 2);
}

}  // namespace

Pass DoubleBuffer(const Machine& machine) {
  return {"double-buffer", [machine](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              if (std::ranges::none_of(computation->instructions(), [](auto* x) { return x->Is(kWhile); })) continue;
              Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (!IsWorthAlternating(x, machine)) return nullptr;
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
