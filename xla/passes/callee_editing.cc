#include "xla/passes/callee_editing.h"

#include <algorithm>

#include "xla/analysis/match.h"
#include "xla/passes/rewriter.h"

namespace xla {

std::vector<bool> SlotsRead(const HloComputation& callee) {
  std::vector<bool> read(callee.parameter(0)->shape().tuple_shapes().size());
  for (const HloInstruction* instruction : callee.instructions()) {
    if (SlotRead(*instruction) >= 0) read[SlotRead(*instruction)] = true;
  }
  return read;
}

bool IsRemadeInside(const HloInstruction& value) {
  return value.Is(HloOpcode::kConstant) || value.Is(HloOpcode::kIota) || value.Is(HloOpcode::kBroadcast);
}

int64_t Handover::Pass(HloInstruction* value) {
  values_.push_back(value);
  return std::ssize(values_) - 1;
}

void Handover::Redirect(int64_t old_slot, int64_t new_slot) { SetSource(old_slot, {.slot = new_slot}); }

void Handover::Remake(int64_t old_slot, HloInstruction* value) {
  const bool needs_operand = value->Is(HloOpcode::kBroadcast) && !value->operand(0)->Is(HloOpcode::kConstant);
  SetSource(old_slot, {.slot = needs_operand ? Pass(value->operand(0)) : -1, .remade = value});
}

void Handover::SetSource(int64_t old_slot, Source source) {
  sources_.resize(std::max<size_t>(sources_.size(), old_slot + 1));
  sources_[old_slot] = source;
}

void Handover::Apply(HloModule& module, HloComputation& callee, IntSpan other_reads) const {
  std::vector<Shape> shapes;
  for (const HloInstruction* value : values_) shapes.push_back(value->shape());
  HloInstruction* parameter = nullptr;
  Rewrite(module, callee, [&](HloInstruction& instruction, Emitter& e) -> HloInstruction* {
    if (!parameter) parameter = e.Make(HloOpcode::kParameter, Shape(shapes));
    if (instruction.Is(HloOpcode::kParameter)) return parameter;
    if (!other_reads.empty() && other_reads[instruction.id()] >= 0) {
      return e.Element(parameter, other_reads[instruction.id()]);
    }
    if (SlotRead(instruction) < 0) return nullptr;
    const auto [slot, remade] = sources_[SlotRead(instruction)];
    if (!remade) return e.Element(parameter, slot);
    if (remade->operands().empty()) return e.Copy(*remade, {});
    return e.Copy(*remade, {slot >= 0 ? e.Element(parameter, slot) : e.Copy(*remade->operand(0), {})});
  });
}

void SetResults(HloModule& module, HloComputation& callee, InstructionSpan results) {
  Emitter e(module, callee);
  e.set_origin(callee.root()->origin());
  callee.set_root(e.Tuple(results));
  callee.RemoveDeadInstructions();
}

}  // namespace xla
