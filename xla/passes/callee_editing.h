// Changes what the callees of control flow in flat form (see flatten_tuples.h) take and give.
#pragma once

#include <vector>

#include "xla/ir/module.h"

namespace xla {

// By slot of the callee's parameter, whether the callee reads it.
std::vector<bool> SlotsRead(const HloComputation& callee);

// Whether a callee had better make the value itself than be handed it: a constant, an iota or a broadcast.
bool IsRemadeInside(const HloInstruction& value);

// The operand that a caller passes to a callee, built up value by value.
class Handover {
 public:
  // Adds a slot, and returns it.
  int64_t Pass(HloInstruction* value);
  // These two say what the callee is to see where it read `old_slot`. Remake is for a value that IsRemadeInside.
  void Redirect(int64_t old_slot, int64_t new_slot);
  void Remake(int64_t old_slot, HloInstruction* value);

  InstructionSpan values() const { return values_; }
  // Gives `callee` the new parameter. Each slot that it reads must have been redirected or remade. `other_reads` may
  // name further instructions, by id, that become reads of a new slot; the rest of its entries are -1.
  void Apply(HloModule& module, HloComputation& callee, IntSpan other_reads = {}) const;

 private:
  struct Source {
    int64_t slot = -1;
    const HloInstruction* remade = nullptr;  // If it is a broadcast, `slot` holds its operand, unless that is constant.
  };
  void SetSource(int64_t old_slot, Source source);

  Instructions values_;
  std::vector<Source> sources_;
};

// Makes a tuple of `results` the root of `callee`.
void SetResults(HloModule& module, HloComputation& callee, InstructionSpan results);

}  // namespace xla
