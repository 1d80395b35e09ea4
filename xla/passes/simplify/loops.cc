#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/passes/callee_editing.h"
#include "xla/passes/simplify/control_flow.h"

namespace xla {
namespace {

using enum HloOpcode;

// Unrolled, the trips of a binary search or the rounds of a hash fuse into one pass over memory. The limits admit a
// search of 2^24 elements, and keep the kernel to about ten milliseconds of compilation.
constexpr int64_t kMaxUnrolledTrips = 32;
constexpr int64_t kMaxUnrolledOperations = 400;
// A hoisted value this small stays in the first-level cache, so it may be larger than what it is made from.
constexpr int64_t kSmallArray = 1024;

bool IsWorthUnrolling(const HloComputation& body, int64_t trips) {
  if (trips <= 1) return true;
  if (trips > kMaxUnrolledTrips) return false;
  int64_t operations = 0;
  for (const HloInstruction* x : body.instructions()) {
    if (x->IsElementwise() || x->Is(kGather) || x->Is(kSlice) || x->Is(kDynamicSlice)) {
      ++operations;
    } else if (!IsRemadeInside(*x) && !x->Is(kReshape) && !x->Is(kParameter) && !x->Is(kGetTupleElement) &&
               !x->Is(kTuple)) {
      return false;
    }
  }
  return operations * trips <= kMaxUnrolledOperations;
}

HloInstruction* Unroll(const HloInstruction& loop, int64_t trips, Emitter& e) {
  HloInstruction* state = loop.operand(0);
  for (int64_t trip = 0; trip < trips; ++trip) state = e.Inline(*loop.callee(1), {state});
  return state;
}

HloInstruction* FirstResults(HloInstruction* loop, int64_t count, Emitter& e) {
  Instructions results;
  for (int64_t slot = 0; slot < count; ++slot) results.push_back(e.Element(loop, slot));
  return e.Tuple(results);
}

// Makes the loop anew, once its callees have been changed to fit `initial`.
HloInstruction* MakeLoop(const HloInstruction& model, InstructionSpan initial, Emitter& e) {
  e.set_origin(model.origin());
  HloInstruction* state = e.Tuple(initial);
  return e.Make(kWhile, state->shape(), {state}, model.attributes(), model.callees());
}

// Makes the body hand on unchanged the slots at the end of its parameter that its root lacks.
void CompleteResults(HloModule& module, HloComputation& body) {
  Emitter inside(module, body);
  Instructions results(body.root()->operands().begin(), body.root()->operands().end());
  for (int64_t slot = std::ssize(results); slot < std::ssize(body.parameter(0)->shape().tuple_shapes()); ++slot) {
    results.push_back(inside.Element(body.parameter(0), slot));
  }
  SetResults(module, body, results);
}

// By slot, the first slot that always holds the same value: one that starts equal and is updated alike.
Ints EqualSlots(const HloInstruction& loop) {
  constexpr int64_t kOwnSlot = -1;
  absl::flat_hash_map<Ints, int64_t> first_with_history;
  Ints equal;
  for (int64_t slot = 0; slot < loop.operand(0)->operand_count(); ++slot) {
    const HloInstruction& next = *loop.callee(1)->root()->operand(slot);
    const auto name = [slot](const HloInstruction& x) -> int64_t { return SlotRead(x) == slot ? kOwnSlot : x.id(); };
    const int64_t start = loop.operand(0)->operand(slot)->id();
    Ints history = {start, name(next)};
    if ((next.IsElementwise() && next.attributes().entries().empty()) || next.Is(kDynamicUpdateSlice)) {
      history = {start, static_cast<int64_t>(next.opcode())};
      for (const HloInstruction* operand : next.operands()) history.push_back(name(*operand));
    }
    const int64_t first_with_same_next = first_with_history.try_emplace({start, next.id()}, slot).first->second;
    if (first_with_same_next != slot) {
      equal.push_back(equal[first_with_same_next]);
    } else {
      equal.push_back(first_with_history.try_emplace(history, slot).first->second);
    }
  }
  return equal;
}

// The slots that the condition, a side effect or a used result depends on. Of equal slots only the first is live.
std::vector<bool> LiveSlots(const HloInstruction& loop, const std::vector<bool>& used, IntSpan equal) {
  const HloComputation& body = *loop.callee(1);
  std::vector<bool> live(used.size());
  std::vector<bool> needed(body.size());
  std::vector<const HloInstruction*> pending;
  const auto need = [&](const HloInstruction* x) {
    if (!needed[x->id()]) pending.push_back(x);
    needed[x->id()] = true;
  };
  const auto keep = [&](int64_t slot) {
    live[equal[slot]] = true;
    need(body.root()->operand(equal[slot]));
  };
  const std::vector<bool> tested = SlotsRead(*loop.callee(0));
  for (int64_t slot = 0; slot < std::ssize(used); ++slot) {
    if (tested[slot] || (used[slot] && !IsInvariant(loop, equal[slot]))) keep(slot);
  }
  for (const HloInstruction* x : body.instructions()) {
    if (x->HasSideEffect()) need(x);
  }
  while (!pending.empty()) {
    const HloInstruction* x = pending.back();
    pending.pop_back();
    if (SlotRead(*x) >= 0) keep(SlotRead(*x));
    for (const HloInstruction* operand : x->operands()) need(operand);
  }
  return live;
}

// Drops dead and duplicate slots, remakes cheap invariant ones inside, and lets users of any invariant one skip the
// loop.
HloInstruction* TrimState(const HloInstruction& loop, const std::vector<bool>& used, Emitter& e) {
  const InstructionSpan initial = loop.operand(0)->operands();
  const int64_t count = std::ssize(initial);
  const Ints equal = EqualSlots(loop);
  const std::vector<bool> live = LiveSlots(loop, used, equal);
  std::vector<bool> invariant(count);
  std::vector<bool> remade(count);
  bool changes = false;
  for (int64_t slot = 0; slot < count; ++slot) {
    invariant[slot] = IsInvariant(loop, equal[slot]);
    remade[slot] = invariant[slot] && IsRemadeInside(*initial[slot]);
    changes = changes || !live[slot] || remade[slot] || (invariant[slot] && used[slot]);
  }
  if (!changes) return nullptr;

  HloComputation& body = *loop.callee(1);
  Handover handover;
  Ints new_slot(count, -1);
  Instructions next;
  for (int64_t slot = 0; slot < count; ++slot) {
    if (live[slot] && !remade[slot]) {
      new_slot[slot] = handover.Pass(initial[slot]);
      next.push_back(body.root()->operand(slot));
    }
    new_slot[slot] = new_slot[equal[slot]];
    handover.Redirect(slot, new_slot[slot]);
  }
  for (int64_t slot = 0; slot < count; ++slot) {
    if (live[equal[slot]] && remade[slot]) handover.Remake(slot, initial[slot]);
  }
  SetResults(e.module(), body, next);
  for (HloComputation* callee : loop.callees()) handover.Apply(e.module(), *callee);
  CompleteResults(e.module(), body);

  HloInstruction* trimmed = MakeLoop(loop, handover.values(), e);
  Instructions results(initial.begin(), initial.end());
  for (int64_t slot = 0; slot < count; ++slot) {
    if (used[slot] && !invariant[slot]) results[slot] = e.Element(trimmed, new_slot[slot]);
  }
  return e.Tuple(results);
}

struct Invariance {
  bool invariant = false;
  bool worth_keeping = false;  // As loop state: it takes work to make, and little more memory than its sources.
  int64_t source_elements = 0;
};

std::vector<Invariance> FindInvariants(const HloInstruction& loop) {
  std::vector<Invariance> facts(loop.callee(1)->size());
  for (const HloInstruction* x : loop.callee(1)->instructions()) {
    Invariance& fact = facts[x->id()];
    const int64_t elements = x->shape().elements();
    if (SlotRead(*x) >= 0 || x->Is(kConstant)) {
      fact = {.invariant = x->Is(kConstant) || IsInvariant(loop, SlotRead(*x)), .source_elements = elements};
      continue;
    }
    fact.invariant = !x->Is(kTuple) && IsPlainFunction(*x) &&
                     std::ranges::all_of(x->operands(), [&](const auto* y) { return facts[y->id()].invariant; });
    if (!fact.invariant) continue;
    WideInt sources = 0;
    for (const HloInstruction* operand : x->operands()) sources += facts[operand->id()].source_elements;
    const int64_t own = x->shape().IsTuple() ? x->shape().tuple_shapes(0).elements() : elements;
    fact.source_elements = static_cast<int64_t>(std::min<WideInt>(sources, own));
    if (x->Is(kReshape)) {
      fact.worth_keeping = facts[x->operand(0)->id()].worth_keeping;
    } else {
      fact.worth_keeping = x->shape().IsArray() && !IsRemadeInside(*x) &&
                           elements <= std::max(fact.source_elements + fact.source_elements / 2, kSmallArray);
    }
  }
  return facts;
}

// Computes invariant values once before the loop, and hands them in as new slots.
HloInstruction* HoistInvariants(const HloInstruction& loop, Emitter& e) {
  HloComputation& body = *loop.callee(1);
  const std::vector<Invariance> facts = FindInvariants(loop);
  std::vector<bool> inside(body.size());
  std::vector<bool> outside(body.size());
  for (int id = body.size() - 1; id >= 0; --id) {
    const HloInstruction& x = *body.instructions()[id];
    inside[id] = inside[id] || !facts[id].invariant;
    const bool hoisted = inside[id] && facts[id].worth_keeping;
    outside[id] = outside[id] || hoisted;
    if (SlotRead(x) >= 0) continue;
    for (const HloInstruction* operand : x.operands()) {
      if (outside[id]) outside[operand->id()] = true;
      if (inside[id] && !hoisted) inside[operand->id()] = true;
    }
  }
  if (std::ranges::count(outside, true) == 0) return nullptr;

  const InstructionSpan initial = loop.operand(0)->operands();
  Handover handover;
  for (int64_t slot = 0; slot < std::ssize(initial); ++slot) handover.Redirect(slot, handover.Pass(initial[slot]));
  Instructions copies(body.size());
  Ints new_slot(body.size(), -1);
  for (const HloInstruction* x : body.instructions()) {
    if (!outside[x->id()]) continue;
    const Instructions operands = x->OperandsIn(copies);
    copies[x->id()] = SlotRead(*x) >= 0 ? initial[SlotRead(*x)] : e.Copy(*x, operands);
    if (inside[x->id()] && facts[x->id()].worth_keeping) new_slot[x->id()] = handover.Pass(copies[x->id()]);
  }
  handover.Apply(e.module(), *loop.callee(0));
  handover.Apply(e.module(), body, new_slot);
  CompleteResults(e.module(), body);

  return FirstResults(MakeLoop(loop, handover.values(), e), std::ssize(initial), e);
}

// Whether `update` writes another whole layer of its array on each trip, and there are as many layers as trips.
bool FillsLayerByLayer(const HloInstruction& loop, const HloInstruction& update, int64_t trips) {
  const std::optional<LayerWalk> walk = LayerWalkOf(loop, update, trips);
  return walk && update.dims()[walk->dimension] == trips;
}

// The stacked output of a scan is overwritten and never read, so nothing has to be written into it first.
HloInstruction* DropOverwrittenInitialValues(const HloInstruction& loop, int64_t trips, Emitter& e) {
  const HloComputation& body = *loop.callee(1);
  Instructions initial(loop.operand(0)->operands().begin(), loop.operand(0)->operands().end());
  std::vector<int> uses(body.size());
  for (const HloInstruction* x : body.instructions()) {
    for (const HloInstruction* operand : x->operands()) ++uses[operand->id()];
  }
  const std::vector<bool> tested = SlotsRead(*loop.callee(0));
  for (int64_t slot = 0; slot < std::ssize(initial); ++slot) {
    const HloInstruction& next = *body.root()->operand(slot);
    if (next.Is(kDynamicUpdateSlice) && SlotRead(*next.operand(0)) == slot && uses[next.operand(0)->id()] == 1 &&
        uses[next.id()] == 1 && !tested[slot] && initial[slot]->Is(kBroadcast) &&
        FillsLayerByLayer(loop, next, trips)) {
      initial[slot] = e.Make(kUninitialized, next.shape());
    }
  }
  if (InstructionSpan(initial) == loop.operand(0)->operands()) return nullptr;
  return FirstResults(MakeLoop(loop, initial, e), std::ssize(initial), e);
}

}  // namespace

HloInstruction* SimplifyLoop(const HloInstruction& loop, const std::vector<bool>& used, Emitter& e) {
  const std::optional<int64_t> trips = TripCount(loop);
  if (trips && !loop.callee(0)->HasSideEffect() && IsWorthUnrolling(*loop.callee(1), *trips)) {
    return Unroll(loop, *trips, e);
  }
  if (HloInstruction* results = TrimState(loop, used, e)) return results;
  if (HloInstruction* results = HoistInvariants(loop, e)) return results;
  return trips ? DropOverwrittenInitialValues(loop, *trips, e) : nullptr;
}

}  // namespace xla
