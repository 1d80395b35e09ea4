#include "xla/passes/rewriter.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace xla {
namespace {

// A product's terms or a padded array may never be stored, so they get more room than limits.h gives. Beyond this the
// arithmetic on their indices could overflow.
constexpr double kMostIntermediateBytes = 0x1p56;

// A rule has no way to fail, so the driver catches this.
void ThrowIfTooLarge(const HloInstruction& instruction) {
  double bytes = ByteWidth(instruction.type());
  for (int64_t size : instruction.dims()) bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  if (bytes <= kMostIntermediateBytes) return;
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

bool Rewrite(Emitter& emitter, RewriteRule rule) {
  HloComputation& computation = emitter.computation();
  const int root = computation.root()->id();
  // Keeping an instruction changes its id, so operands are looked up first.
  std::vector<int> operand_ids;
  for (const HloInstruction* instruction : computation.instructions()) {
    for (const HloInstruction* operand : instruction->operands()) operand_ids.push_back(operand->id());
  }
  Instructions versions;
  versions.reserve(computation.size());
  auto next_operand = operand_ids.begin();
  bool changed = false;
  for (std::unique_ptr<HloInstruction>& instruction : computation.TakeInstructions()) {
    for (int64_t i = 0; i < instruction->operand_count(); ++i) instruction->set_operand(i, versions[*next_operand++]);
    emitter.set_origin(instruction->origin());
    HloInstruction* version = rule(*instruction, emitter);
    if (version) {
      changed = true;
    } else {
      const int position = computation.size();
      version = emitter.Add(std::move(instruction));
      changed = changed || version->id() != position || computation.size() != position + 1;
    }
    versions.push_back(version);
  }
  computation.set_root(versions[root]);
  return computation.RemoveDeadInstructions() || changed;
}

bool Rewrite(HloModule& module, HloComputation& computation, RewriteRule rule) {
  Emitter emitter(module, computation);
  return Rewrite(emitter, rule);
}

bool Rewrite(HloModule& module, RewriteRule rule) {
  const std::vector<HloComputation*> computations(module.computations().begin(), module.computations().end());
  bool changed = false;
  for (HloComputation* computation : computations) changed = Rewrite(module, *computation, rule) || changed;
  module.RemoveDeadComputations();
  return changed;
}

}  // namespace xla
