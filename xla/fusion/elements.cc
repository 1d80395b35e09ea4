#include "xla/fusion/elements.h"

#include <algorithm>
#include <limits>

namespace xla::loops {
namespace {

Value EmitOperation(Builder& b, const HloInstruction& instruction, const Values& operands) {
  switch (instruction.opcode()) {
    case HloOpcode::kConstant:
      return b.Constant({instruction.type()}, instruction.literal().GetBits(0));
    case HloOpcode::kCompare:
      return b.Compare(instruction.as<ComparisonDirection>(Attr::kDirection), operands[0], operands[1],
                       instruction.integer(Attr::kTotalOrder));
    case HloOpcode::kConvert:
      return b.Convert(operands[0], instruction.type());
    default:
      if (const int64_t accuracy = instruction.integer(Attr::kAccuracy))
        return b.Pure({OpKind::kElementwise, b.type(operands[0]), operands, {accuracy}, instruction.opcode()});
      return instruction.IsElementwise() ? b.Elementwise(instruction.opcode(), instruction.type(), operands)
                                         : operands[0];
  }
}

int64_t Largest(PrimitiveType type) {
  return std::numeric_limits<int64_t>::max() >> std::max(63 - BitWidth(type) + IsSigned(type), 0);
}

}  // namespace

Values Apply(Builder& builder, const HloComputation& computation, const Values& arguments) {
  std::vector<Value> values(computation.size());
  for (const HloInstruction* instruction : computation.instructions()) {
    Values operands;
    for (const HloInstruction* operand : instruction->operands()) operands.push_back(values[operand->id()]);
    if (instruction == computation.root() && instruction->Is(HloOpcode::kTuple)) return operands;
    values[instruction->id()] = instruction->Is(HloOpcode::kParameter) ? arguments[instruction->integer(Attr::kIndex)]
                                                                       : EmitOperation(builder, *instruction, operands);
  }
  return {values[computation.root()->id()]};
}

Value ElementEmitter::Emit(const HloInstruction& instruction, const Point& at) {
  if (const auto found = values_.find(std::pair(&instruction, at)); found != values_.end()) return found->second;
  const Value value = Compute(instruction, at);
  return values_[{&instruction, at}] = value;
}

void ElementEmitter::Forget() {
  values_.clear();
  starts_.clear();
}

Value ElementEmitter::Read(int64_t parameter, PrimitiveType type, const Point& at) {
  const Array& array = parameters_[parameter];
  return b_.Load(array.buffer, type, array.Offset(b_.pool(), at));
}

Value ElementEmitter::Compute(const HloInstruction& instruction, const Point& at) {
  switch (instruction.opcode()) {
    case HloOpcode::kParameter:
      return Read(instruction.integer(Attr::kIndex), instruction.type(), at);
    case HloOpcode::kIota:
      return Iota(instruction, at);
    case HloOpcode::kConcatenate:
      return Concatenate(instruction, at);
    case HloOpcode::kReduce:
    case HloOpcode::kReduceWindow:
      return results_.at(&instruction)[0];
    case HloOpcode::kGetTupleElement:
      return results_.at(instruction.operand(0))[instruction.integer(Attr::kIndex)];
    default:
      break;
  }
  if (IsView(instruction)) {
    const Point source =
        SourcePoint(b_.pool(), instruction, at, [this](const auto&... where) { return Start(where...); });
    const Value value = Emit(*instruction.operand(0), source);
    return instruction.Is(HloOpcode::kPad) ? Pad(instruction, at, value) : value;
  }
  Values operands;
  for (const HloInstruction* operand : instruction.operands()) {
    operands.push_back(operand->dims().empty() ? Emit(*operand, {}) : Emit(*operand, at));
  }
  return EmitOperation(b_, instruction, operands);
}

Value ElementEmitter::Iota(const HloInstruction& iota, const Point& at) {
  const int64_t dim = iota.integer(Attr::kDimension);
  const PrimitiveType counter = iota.dims()[dim] > Largest(S32) ? S64 : IsUnsigned(iota.type()) ? U32 : S32;
  return b_.Convert(Number(at[dim], counter), iota.type());
}

Value ElementEmitter::Pad(const HloInstruction& pad, const Point& at, Value inside) {
  IndexPool& pool = b_.pool();
  Value is_inside = kNoValue;
  const auto require_at_most = [&](size_t dim, Index index, int64_t limit) {
    const Range range = pool[index].range;
    if (range.min >= 0 && range.max <= limit) return;
    NoteChoice(pad, index, static_cast<int64_t>(dim));
    // A negative index is a huge unsigned one.
    const PrimitiveType type = std::max({-range.min, range.max, limit}) > Largest(S32) ? U64 : U32;
    const Value holds = b_.Compare(ComparisonDirection::kLe, Number(index, type), b_.Constant({type}, limit));
    is_inside = is_inside == kNoValue ? holds : b_.Binary(HloOpcode::kAnd, is_inside, holds);
  };
  for (size_t i = 0; i < at.size(); ++i) {
    const int64_t size = pad.operand(0)->dims()[i];
    const int64_t step = size == 1 ? 1 : pad.ints(Attr::kPadInterior)[i] + 1;
    const Index shifted = pool.Affine(at[i], 1, -pad.ints(Attr::kPadLow)[i]);
    require_at_most(i, shifted, (size - 1) * step);
    require_at_most(i, pool.Mod(shifted, step), 0);
  }
  return is_inside == kNoValue ? inside : b_.Select(is_inside, inside, Emit(*pad.operand(1), {}));
}

// Computes every piece that the index can reach, and keeps the last that starts at or before it.
Value ElementEmitter::Concatenate(const HloInstruction& concatenate, const Point& at) {
  const int64_t dim = concatenate.integer(Attr::kDimension);
  const Range range = b_.pool()[at[dim]].range;
  const PrimitiveType type = concatenate.dims()[dim] > Largest(S32) ? S64 : S32;
  const std::vector<Point> points = PiecePoints(b_.pool(), concatenate, at);
  Value chosen = kNoValue;
  for (int64_t i = 0, end = 0; i < concatenate.operand_count() && end <= range.max; ++i) {
    const int64_t start = end;
    end += concatenate.operand(i)->dims()[dim];
    if (end <= range.min) continue;
    const Value piece = Emit(*concatenate.operand(i), points[i]);
    if (chosen == kNoValue) {
      chosen = piece;
    } else {
      NoteChoice(concatenate, at[dim], dim);
      const Value has_begun = b_.Compare(ComparisonDirection::kGe, Number(at[dim], type), b_.Constant({type}, start));
      chosen = b_.Select(has_begun, piece, chosen);
    }
  }
  return chosen;
}

Index ElementEmitter::Start(const HloInstruction& indices, const Point& at, int64_t highest) {
  if (highest <= 0) return Index::kZero;
  Value start = Emit(indices, at);
  const PrimitiveType type = indices.type();
  if (b_.op(start).kind == OpKind::kConstant) {
    const int64_t known = Literal::FromInteger(type, b_.op(start).numbers[0]).GetInteger(0);
    return b_.pool().Constant(known < 0 && type == U64 ? highest : std::clamp<int64_t>(known, 0, highest));
  }
  auto [place, is_new] = starts_.try_emplace({start, at, highest});
  if (!is_new) return place->second;
  if (IsSigned(type)) start = b_.Binary(HloOpcode::kMaximum, start, b_.Constant({type}, 0));
  if (highest < Largest(type) || type == U64)
    start = b_.Binary(HloOpcode::kMinimum, start, b_.Constant({type}, highest));
  return place->second = b_.Bind({0, highest}, start, 1, at);
}

Point ElementEmitter::Destination(const HloInstruction& update, const Point& at, Values& in_bounds) {
  return DestinationPoint(
      b_.pool(), update, at, [&](const HloInstruction& indices, const Point& where, int64_t highest) {
        if (!update.Is(HloOpcode::kScatter)) return Start(indices, where, highest);
        const Value start = b_.Convert(Emit(indices, where), U64);
        in_bounds.push_back(b_.Compare(ComparisonDirection::kLe, start, b_.Constant({U64}, highest)));
        return b_.Bind({0, highest}, start, 1, where);
      });
}

}  // namespace xla::loops
