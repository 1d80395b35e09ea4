// Makes the instructions that one operation of the input stands for.
#pragma once

#include <memory>
#include <utility>

#include "xla/emit/formula.h"
#include "xla/ir/module.h"
#include "xla/text/scanner.h"

namespace xla::text {

// Every instruction is checked and gets its shape as it is made. An error goes to the scanner; after that the methods
// still give instructions, but their shapes mean nothing.
class Maker {
 public:
  Maker(Scanner& in, HloComputation& computation, std::shared_ptr<const Origin> origin)
      : in_(in), computation_(computation), origin_(std::move(origin)), checker_(in, computation) {
    checker_.set_origin(origin_);
  }

  bool ok() const { return in_.ok(); }
  HloComputation& computation() const { return computation_; }
  // Fails at the origin. Gives a stand-in for what could not be made.
  HloInstruction* Fail(const absl::Status& status) const;
  // For another computation that the same operation needs.
  Maker In(HloComputation& computation) const { return {in_, computation, origin_}; }

  // `declared` supplies what InferShape cannot work out, and the layout of a custom call.
  HloInstruction* MakeAs(const Shape& declared, HloOpcode opcode, InstructionSpan operands, Attributes attributes = {},
                         absl::Span<HloComputation* const> callees = {}) const;
  HloInstruction* Make(HloOpcode opcode, InstructionSpan operands, Attributes attributes = {},
                       absl::Span<HloComputation* const> callees = {}) const;

  // For formulas, while this maker lives and is `ok`.
  formula::Term AsTerm(HloInstruction* x) const { return {checker_, x}; }

  HloInstruction* Parameter(const Shape& shape) const;
  Instructions Parameters(absl::Span<const Shape* const> shapes) const;
  HloInstruction* Constant(Literal literal) const;
  HloInstruction* Element(HloInstruction* tuple, int64_t index) const;
  Instructions Elements(HloInstruction* tuple, size_t first, size_t count) const;
  // The value itself if there is one, and otherwise a tuple.
  HloInstruction* Pack(InstructionSpan values) const;
  Instructions Unpack(HloInstruction* packed, int64_t count) const;
  HloInstruction* Compare(ComparisonDirection direction, HloInstruction* a, HloInstruction* b) const;
  HloInstruction* Slice(HloInstruction* x, IntSpan starts, IntSpan limits, IntSpan strides) const;

  // These give `x` if they would change nothing.
  HloInstruction* Convert(HloInstruction* x, PrimitiveType type) const;
  HloInstruction* Reshape(HloInstruction* x, IntSpan sizes) const;
  // As StableHLO's broadcast_in_dim: `dimensions` may be in any order, and those of size 1 may grow.
  HloInstruction* Broadcast(HloInstruction* x, IntSpan sizes, IntSpan dimensions = {}) const;

 private:
  class Checker : public Emitter {
   public:
    Checker(Scanner& in, HloComputation& computation) : Emitter(computation), in_(in) {}
    HloInstruction* Add(std::unique_ptr<HloInstruction> instruction) override;

   private:
    Scanner& in_;
  };

  Scanner& in_;
  HloComputation& computation_;
  std::shared_ptr<const Origin> origin_;
  mutable Checker checker_;
};

}  // namespace xla::text
