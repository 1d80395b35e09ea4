#include "xla/loop_ir/elementwise_loop.h"

#include "xla/loop_ir/builder.h"

namespace xla::loops {

ElementwiseOp ElementwiseOp::Of(const Function& function, const Op& op) {
  ElementwiseOp operation = {op.opcode, op.type.element, function.ops[op.operands.back()].type.element};
  if (op.opcode == HloOpcode::kCompare) {
    operation.direction = static_cast<ComparisonDirection>(op.numbers[0]);
    operation.total_order = op.numbers[1];
  } else if (!op.numbers.empty()) {
    operation.accuracy = static_cast<Accuracy>(op.numbers[0]);
  }
  return operation;
}

std::vector<PrimitiveType> ElementwiseOp::OperandTypes() const {
  std::vector<PrimitiveType> types(OperandCount(opcode), operand_type);
  if (opcode == HloOpcode::kSelect) types[0] = PRED;
  return types;
}

uint64_t ElementwiseOp::Key() const {
  const auto at = [](auto field, int byte) { return static_cast<uint64_t>(field) << 8 * byte; };
  return at(opcode, 0) | at(result_type, 1) | at(operand_type, 2) | at(direction, 3) |
         at(total_order && IsFloat(operand_type), 4) | at(accuracy, 5);
}

Function ElementwiseLoop(const ElementwiseOp& op, int lanes, std::optional<uint64_t> constant_bits) {
  Builder b;
  const std::vector<PrimitiveType> types = op.OperandTypes();
  Values buffers(types.size() + 1);
  for (Value& buffer : buffers) buffer = b.AddBuffer();
  const Index lane = b.BeginLanes(lanes, lanes);
  const auto bound = [&](int64_t which) { return b.Pure({OpKind::kTaskBound, {S64}, {}, {which}}); };
  b.For(bound(0), bound(1), lanes, {}, [&](Value first, const Values&) {
    const Index at = b.pool().Add(b.Bind({0, int64_t{1} << 48}, first), lane);
    Op operation = {.kind = OpKind::kElementwise, .type = {op.result_type, lanes}, .opcode = op.opcode};
    for (size_t i = 0; i < types.size(); ++i) operation.operands.push_back(b.Load(buffers[i], types[i], at));
    if (constant_bits) operation.operands.back() = b.Constant({types.back(), lanes}, *constant_bits);
    operation.numbers = {static_cast<int64_t>(op.accuracy)};
    if (op.opcode == HloOpcode::kCompare) operation.numbers = {static_cast<int64_t>(op.direction), op.total_order};
    b.Store(buffers.back(), at, b.Pure(std::move(operation)));
    return Values();
  });
  return b.Finish();
}

}  // namespace xla::loops
