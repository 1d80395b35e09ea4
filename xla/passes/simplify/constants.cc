// Computes operations on constants with the evaluator, where that is quick and makes no large literal.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "xla/emit/make.h"
#include "xla/evaluator/evaluator.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

// A broadcast or an iota is free in a kernel, so it is turned into data only if that takes a few vectors.
constexpr int64_t kMaxNewElements = 64;
// Tens of microseconds in the evaluator: less than it takes to compile any kernel.
constexpr int64_t kMaxWork = 4096;

bool IsKnown(const HloInstruction* value) {
  if (value->Is(HloOpcode::kConstant)) return value->shape().IsArray();
  const bool is_generated =
      value->Is(HloOpcode::kIota) || (value->Is(HloOpcode::kBroadcast) && value->operand(0)->Is(HloOpcode::kConstant));
  return is_generated && value->shape().elements() <= kMaxNewElements;
}

absl::StatusOr<Literal> ValueOf(const HloInstruction& known) {
  if (known.Is(HloOpcode::kConstant)) return known.literal();
  if (known.Is(HloOpcode::kIota)) return EvaluateInstruction(known, {});
  return EvaluateInstruction(known, {known.operand(0)->literal()});
}

// A bound on the evaluator's steps, or nothing if the instruction is not worth folding.
std::optional<int64_t> Work(const HloInstruction& instruction) {
  int64_t written = instruction.shape().elements();
  for (const Shape& element : instruction.shape().tuple_shapes()) written += element.elements();
  int64_t read = 0;
  for (const HloInstruction* operand : instruction.operands()) read += operand->shape().elements();
  if (written == 0 || written > std::min(std::max(read, kMaxNewElements), kMaxWork)) return std::nullopt;
  if (instruction.IsElementwise() || HasTrait(instruction.opcode(), kMovesData)) return written;
  if (read > kMaxWork) return std::nullopt;
  int64_t work = instruction.Is(HloOpcode::kReduce) ? read : read * written;
  for (const int64_t size : instruction.ints(Attr::kWindowSizes))
    work = std::min(work, kMaxWork + 1) * std::min(size, kMaxWork + 1);
  for (const HloComputation* callee : instruction.callees()) work = std::min(work, kMaxWork + 1) * callee->size();
  return work <= kMaxWork ? std::optional(work) : std::nullopt;
}

HloInstruction* NormalizeConstant(const HloInstruction& constant, Emitter& e) {
  if (constant.shape().IsTuple()) return MakeConstants(e, constant.literal());
  if (constant.dims().empty() || !constant.literal().IsSplat()) return nullptr;
  return MakeSplat(e, constant.literal().FirstElement(), constant.dims());
}

}  // namespace

HloInstruction* FoldConstants(const HloInstruction& instruction, Simplifier& s) {
  if (instruction.Is(HloOpcode::kConstant)) return NormalizeConstant(instruction, s);
  if (instruction.Is(HloOpcode::kGetDimensionSize)) {
    return MakeInteger(s, instruction.shape(), instruction.operand(0)->dims()[instruction.integer(Attr::kDimension)]);
  }
  if (instruction.operands().empty() || !std::ranges::all_of(instruction.operands(), IsKnown) ||
      instruction.Is(HloOpcode::kBroadcast) || instruction.Is(HloOpcode::kTuple) || !IsPlainFunction(instruction)) {
    return nullptr;
  }
  if (instruction.operand_count() == 1 && HasTrait(instruction.opcode(), kMovesData)) {
    const HloInstruction& source = *instruction.operand(0);
    if (!source.Is(HloOpcode::kConstant) || source.dims().empty()) return nullptr;  // The shape rules need no data.
    if (instruction.Is(HloOpcode::kReshape))
      return MakeConstant(s, source.literal().Reinterpreted(instruction.shape()));
  }
  const std::optional<int64_t> work = Work(instruction);
  if (!work) return nullptr;
  if (*work > kMaxNewElements) {  // Smaller folds take time in proportion to the program's length.
    if (*work > s.folding().work_left) return nullptr;
    s.folding().work_left -= *work;
  }

  // What the evaluator refuses is left for the backend to compute or refuse.
  std::vector<Literal> operands;
  for (const HloInstruction* operand : instruction.operands()) {
    absl::StatusOr<Literal> value = ValueOf(*operand);
    if (!value.ok()) return nullptr;
    operands.push_back(*std::move(value));
  }
  EvaluationOptions options;
  options.flush_subnormals = s.folding().flush_subnormals;
  const absl::StatusOr<Literal> result = EvaluateInstruction(instruction, operands, options);
  return result.ok() ? MakeConstants(s, *result) : nullptr;
}

}  // namespace xla
