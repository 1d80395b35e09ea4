#include "xla/passes/simplify/simplifier.h"

#include <array>
#include <utility>

#include "absl/hash/hash.h"
#include "xla/emit/make.h"

namespace xla {
namespace {

// Rules call one another through Add. Real programs nest them under ten deep, but a slice can sink through any number
// of concatenations.
constexpr int kMaxRules = 24;

absl::Span<Rule* const> RulesFor(HloOpcode opcode) {
  static const auto& table = *[] {
    auto* rules = new std::array<std::vector<Rule*>, 256>;
    for (const auto family :
         {ArithmeticRules(), FloorDivisionRules(), ShapeRules(), IndexingRules(), ReductionRules()}) {
      for (const OpcodeRule& rule : family) (*rules)[static_cast<uint8_t>(rule.opcode)].push_back(rule.apply);
    }
    return rules;
  }();
  return table[static_cast<uint8_t>(opcode)];
}

// A tuple stands for one hand-over, and an uninitialized array for one buffer. A barrier is there to keep equal values
// apart.
bool CanBeShared(const HloInstruction& instruction) {
  return !instruction.Is(HloOpcode::kParameter) && !instruction.Is(HloOpcode::kTuple) &&
         !instruction.Is(HloOpcode::kUninitialized) && !instruction.Is(HloOpcode::kOptimizationBarrier) &&
         !IsControlFlow(instruction) && !instruction.HasSideEffect();
}

}  // namespace

size_t Simplifier::SameValueHash::operator()(const HloInstruction* instruction) const {
  const bool commutes = HasTrait(instruction->opcode(), kCommutative);
  size_t operands = 0;
  for (const HloInstruction* operand : instruction->operands()) {
    operands = commutes ? operands + absl::HashOf(operand->id()) : absl::HashOf(operands, operand->id());
  }
  return absl::HashOf(instruction->opcode(), instruction->shape(), operands, instruction->attributes().Hash());
}

bool Simplifier::SameValue::operator()(const HloInstruction* a, const HloInstruction* b) const {
  if (a->opcode() != b->opcode()) return false;
  const bool commuted =
      HasTrait(a->opcode(), kCommutative) && a->operand(0) == b->operand(1) && a->operand(1) == b->operand(0);
  return (commuted || a->operands() == b->operands()) && a->shape() == b->shape() && a->callees() == b->callees() &&
         a->attributes() == b->attributes();
}

Simplifier::Simplifier(HloModule& module, HloComputation& computation, FoldingState& folding,
                       const SlotRanges& counters)
    : Emitter(module, computation), folding_(folding), counters_(counters) {
  values_.reserve(computation.size());
  ranges_.reserve(computation.size());
  users_.reserve(computation.size());
}

HloInstruction* Simplifier::Add(std::unique_ptr<HloInstruction> instruction) {
  const int users = std::exchange(expected_users_, kManyUsers);
  ++depth_;
  set_origin(instruction->origin());
  HloInstruction* result = ApplyRules(*instruction);
  if (!result) result = Append(std::move(instruction));
  if (--depth_ == 0) users_[result->id()] += users;
  return result;
}

HloInstruction* Simplifier::ApplyRules(const HloInstruction& instruction) {
  for (Rule* rule : {RemoveEmptyArrays, SimplifyElementwise, FoldConstants}) {
    if (HloInstruction* result = rule(instruction, *this)) return result;
  }
  // The rules above give the form that backends rely on, and nest no deeper than an array's rank.
  if (depth_ > kMaxRules) {
    was_cut_short_ = true;
    return nullptr;
  }
  for (Rule* rule : RulesFor(instruction.opcode())) {
    if (HloInstruction* result = rule(instruction, *this)) return result;
  }
  return nullptr;
}

HloInstruction* Simplifier::Append(std::unique_ptr<HloInstruction> instruction) {
  ValueRange range;
  if (HasValueRange(instruction->type())) {
    range = NewRange(*instruction);
    if (range.low == range.high && instruction->IsElementwise()) {
      return MakeInteger(*this, instruction->shape(), range.low);
    }
  }
  if (CanBeShared(*instruction)) {
    const auto [place, is_new] = values_.insert(instruction.get());
    if (!is_new) return *place;
  }
  ranges_.push_back(range);
  users_.push_back(0);
  return Emitter::Add(std::move(instruction));
}

ValueRange Simplifier::NewRange(const HloInstruction& instruction) const {
  const int64_t slot = SlotRead(instruction);
  if (slot >= 0 && slot < std::ssize(counters_)) {
    if (const std::optional<ValueRange>& counter = counters_[slot]) return *counter;
  }
  return InferRange(instruction, ranges_);
}

HloInstruction* MakeInteger(Emitter& e, const Shape& shape, WideInt value) {
  return MakeSplat(e, Literal::FromInteger(shape.element_type(), static_cast<int64_t>(value)), shape.dimensions());
}

}  // namespace xla
