#include "xla/evaluator/scalar_function.h"

#include <utility>

namespace xla::evaluator {
namespace {

// Flattening copies a callee for each call, which this keeps from growing exponentially.
constexpr int kMaxFlattenedCallDepth = 3;

}  // namespace

ScalarFunction::ScalarFunction(const HloComputation& computation, Evaluator evaluator)
    : computation_(&computation), evaluator_(evaluator), results_(computation.root()->shape().Leaves().size()) {
  std::vector<Ints> arguments(computation.parameters().size());
  for (Ints& argument : arguments) argument = NewSlot();
  if (std::optional<Ints> results = Flatten(computation, arguments, 0)) {
    result_slots_ = *std::move(results);
    computation_ = nullptr;
  }
}

ScalarFunction::ScalarFunction(PrimitiveType type)
    : steps_{{ScalarOperation(HloOpcode::kAdd, type), {0, 1, 0}, 2}}, slots_(3), result_slots_{2}, results_(1) {}

Ints ScalarFunction::NewSlot(Element value) {
  slots_.push_back(value);
  return {static_cast<int64_t>(slots_.size()) - 1};
}

std::optional<Ints> ScalarFunction::Flatten(const HloComputation& computation, const std::vector<Ints>& arguments,
                                            int depth) {
  std::vector<Ints> values(computation.size());
  for (const HloInstruction* instruction : computation.instructions()) {
    if (!instruction->shape().IsTuple() && instruction->shape().elements() != 1) return std::nullopt;
    std::vector<Ints> operands = instruction->OperandsIn(values);
    Ints& value = values[instruction->id()];
    switch (instruction->opcode()) {
      case HloOpcode::kParameter:
        value = arguments[instruction->integer(Attr::kIndex)];
        break;
      case HloOpcode::kConstant:
        if (instruction->shape().IsTuple()) return std::nullopt;
        value = NewSlot(Reader(instruction->literal())[0]);
        break;
      case HloOpcode::kBroadcast:
      case HloOpcode::kCopy:
      case HloOpcode::kReshape:
        value = operands[0];
        break;
      case HloOpcode::kTuple:
        for (const Ints& operand : operands) {
          if (operand.size() != 1) return std::nullopt;
          value.push_back(operand[0]);
        }
        break;
      case HloOpcode::kGetTupleElement:
        value = {operands[0][instruction->integer(Attr::kIndex)]};
        break;
      case HloOpcode::kCall:
      case HloOpcode::kFusion: {
        if (depth == kMaxFlattenedCallDepth) return std::nullopt;
        std::optional<Ints> results = Flatten(*instruction->callee(), operands, depth + 1);
        if (!results) return std::nullopt;
        value = *std::move(results);
        break;
      }
      default:
        if (!instruction->IsElementwise()) return std::nullopt;
        operands.resize(3, Ints{0});
        value = NewSlot();
        steps_.push_back({ScalarOperation(*instruction), {operands[0][0], operands[1][0], operands[2][0]}, value[0]});
    }
  }
  return values[computation.root()->id()];
}

void ScalarFunction::Call() {
  if (computation_) return CallEvaluator();
  for (const auto& [operation, operands, result] : steps_) {
    slots_[result] = operation(slots_[operands[0]], slots_[operands[1]], slots_[operands[2]]);
  }
  for (size_t i = 0; i < results_.size(); ++i) results_[i] = slots_[result_slots_[i]];
}

void ScalarFunction::CallEvaluator() {
  if (!status_.ok()) return;
  std::vector<Literal> arguments;
  for (const HloInstruction* parameter : computation_->parameters()) {
    const Element argument = slots_[arguments.size()];
    Writer(arguments.emplace_back(parameter->shape())).Set(0, argument);
  }
  const absl::StatusOr<Literal> result = (*evaluator_)(*computation_, std::move(arguments));
  status_ = result.status();
  for (size_t i = 0; result.ok() && i < results_.size(); ++i) {
    results_[i] = Reader(result->shape().IsTuple() ? result->tuple_elements()[i] : *result)[0];
  }
}

}  // namespace xla::evaluator
