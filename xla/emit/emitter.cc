#include "xla/emit/emitter.h"

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace xla {
namespace {

// A product's terms or a padded array may never be stored, so they get more room than limits.h gives. Beyond this the
// arithmetic on their indices could overflow.
constexpr double kMaxIntermediateBytes = 0x1p56;

// A rule has no way to fail, so the driver catches this.
void ThrowIfTooLarge(const HloInstruction& instruction) {
  double bytes = ByteWidth(instruction.type());
  for (int64_t size : instruction.dims()) bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  if (bytes <= kMaxIntermediateBytes) return;
  throw std::length_error(absl::StrCat(instruction.Where(), ": it needs an intermediate array ", instruction.shape(),
                                       " of more than 2^56 bytes"));
}

}  // namespace

HloInstruction* Emitter::Add(std::unique_ptr<HloInstruction> instruction) {
  return computation_.Add(std::move(instruction));
}

HloInstruction* Emitter::Make(HloOpcode opcode, Shape shape, InstructionSpan operands, Attributes attributes,
                              absl::Span<HloComputation* const> callees) {
  auto instruction =
      std::make_unique<HloInstruction>(opcode, std::move(shape), operands, std::move(attributes), callees);
  instruction->set_origin(origin_);
  ThrowIfTooLarge(*instruction);
  return Add(std::move(instruction));
}

HloInstruction* Emitter::Copy(const HloInstruction& model, InstructionSpan operands) {
  auto copy =
      std::make_unique<HloInstruction>(model.opcode(), model.shape(), operands, model.attributes(), model.callees());
  copy->set_origin(model.origin() ? model.origin() : origin_);
  return Add(std::move(copy));
}

HloInstruction* Emitter::Inline(const HloComputation& callee, InstructionSpan arguments) {
  Instructions copies(callee.size());
  for (const HloInstruction* instruction : callee.instructions()) {
    const Instructions operands = instruction->OperandsIn(copies);
    copies[instruction->id()] = instruction->Is(HloOpcode::kParameter) ? arguments[instruction->integer(Attr::kIndex)]
                                                                       : Copy(*instruction, operands);
  }
  return copies[callee.root()->id()];
}

HloInstruction* Emitter::Tuple(InstructionSpan elements) {
  std::vector<Shape> shapes;
  for (const HloInstruction* element : elements) shapes.push_back(element->shape());
  return Make(HloOpcode::kTuple, Shape(std::move(shapes)), elements);
}

HloInstruction* Emitter::Element(HloInstruction* tuple, int64_t index) {
  if (tuple->Is(HloOpcode::kTuple)) return tuple->operand(index);
  return Make(HloOpcode::kGetTupleElement, tuple->shape().tuple_shapes(index), {tuple},
              Attributes().SetInt(Attr::kIndex, index));
}

}  // namespace xla
