#pragma once

#include <memory>

#include "xla/ir/module.h"

namespace xla {

// Appends instructions to a computation.
class Emitter {
 public:
  Emitter(HloModule& module, HloComputation& computation) : module_(&module), computation_(computation) {}
  // For instructions that call nothing.
  explicit Emitter(HloComputation& computation) : computation_(computation) {}
  virtual ~Emitter() = default;

  HloModule& module() const { return *module_; }
  HloComputation& computation() const { return computation_; }
  // Given to each new instruction.
  void set_origin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }

  // Everything is made through here, so a subclass can simplify or share instructions as they are made.
  virtual HloInstruction* Add(std::unique_ptr<HloInstruction> instruction);
  HloInstruction* Make(HloOpcode opcode, Shape shape, InstructionSpan operands = {}, Attributes attributes = {},
                       absl::Span<HloComputation* const> callees = {});
  // The same operation, with its origin, on other operands.
  HloInstruction* Copy(const HloInstruction& model, InstructionSpan operands);
  // Copies in the body of `callee`, and returns its root.
  HloInstruction* Inline(const HloComputation& callee, InstructionSpan arguments);

  HloInstruction* Tuple(InstructionSpan elements);
  // Looks through a tuple instruction.
  HloInstruction* Element(HloInstruction* tuple, int64_t index);

 private:
  HloModule* module_ = nullptr;
  HloComputation& computation_;
  std::shared_ptr<const Origin> origin_;
};

}  // namespace xla
