#include "xla/analysis/value_range.h"

#include <algorithm>
#include <optional>

#include "xla/analysis/reducers.h"

namespace xla {
namespace {

ValueRange Union(ValueRange a, ValueRange b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
ValueRange Max(ValueRange a, ValueRange b) { return {std::max(a.low, b.low), std::max(a.high, b.high)}; }
ValueRange Min(ValueRange a, ValueRange b) { return {std::min(a.low, b.low), std::min(a.high, b.high)}; }

std::optional<ValueRange> OfLiteral(const Literal& literal) {
  constexpr int64_t kMaxScan = 256;  // A constant is looked at again on every walk.
  const int64_t count = literal.shape().elements();
  if (count == 0 || count > kMaxScan) return std::nullopt;
  ValueRange range = {IntegerAt(literal, 0), IntegerAt(literal, 0)};
  for (int64_t i = 1; i < count; ++i) range = Union(range, {IntegerAt(literal, i), IntegerAt(literal, i)});
  return range;
}

std::optional<ValueRange> OfProduct(ValueRange a, ValueRange b) {
  const ValueRange safe = ValueRange::OfType(S64);
  if (!safe.Holds(a) || !safe.Holds(b)) return std::nullopt;
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return ValueRange{low, high};
}

ValueRange OfComparison(ComparisonDirection direction, ValueRange a, ValueRange b) {
  const bool may_be_less = a.low < b.high;
  const bool may_be_greater = a.high > b.low;
  const bool may_be_equal = a.low <= b.high && b.low <= a.high;
  const auto outcomes = [](bool may_be_true, bool may_be_false) { return ValueRange{!may_be_false, may_be_true}; };
  switch (direction) {
    case ComparisonDirection::kEq:
      return outcomes(may_be_equal, may_be_less || may_be_greater);
    case ComparisonDirection::kNe:
      return outcomes(may_be_less || may_be_greater, may_be_equal);
    case ComparisonDirection::kGe:
      return outcomes(may_be_greater || may_be_equal, may_be_less);
    case ComparisonDirection::kGt:
      return outcomes(may_be_greater, may_be_less || may_be_equal);
    case ComparisonDirection::kLe:
      return outcomes(may_be_less || may_be_equal, may_be_greater);
    case ComparisonDirection::kLt:
      return outcomes(may_be_less, may_be_greater || may_be_equal);
  }
  return {0, 1};
}

// As if nothing wrapped.
std::optional<ValueRange> OfBinary(const HloInstruction& instruction, ValueRange a, ValueRange b) {
  switch (instruction.opcode()) {
    case HloOpcode::kAdd:
      return ValueRange{a.low + b.low, a.high + b.high};
    case HloOpcode::kSubtract:
      return ValueRange{a.low - b.high, a.high - b.low};
    case HloOpcode::kMultiply:
      return OfProduct(a, b);
    case HloOpcode::kMaximum:
      return Max(a, b);
    case HloOpcode::kMinimum:
      return Min(a, b);
    case HloOpcode::kPad:
      return Union(a, b);
    case HloOpcode::kCompare:
      return OfComparison(instruction.as<ComparisonDirection>(Attr::kDirection), a, b);
    case HloOpcode::kAnd:
      if (a.low < 0 && b.low < 0) return std::nullopt;
      return ValueRange{0, a.low < 0 ? b.high : b.low < 0 ? a.high : std::min(a.high, b.high)};
    case HloOpcode::kDivide:
      if (a.low < 0 || b.low <= 0) return std::nullopt;
      return ValueRange{a.low / b.high, a.high / b.low};
    case HloOpcode::kRemainder:
      if (b.low <= 0) return std::nullopt;
      return ValueRange{a.low < 0 ? 1 - b.high : 0, b.high - 1};
    case HloOpcode::kShiftRightArithmetic:
    case HloOpcode::kShiftRightLogical: {
      // An arithmetic shift copies the top bit of an unsigned number too.
      const int bits = BitWidth(instruction.type());
      const bool fills = instruction.Is(HloOpcode::kShiftRightArithmetic) && a.high >> (bits - 1) != 0;
      if (fills || a.low < 0 || b.low < 0 || b.high >= bits) return std::nullopt;
      return ValueRange{a.low >> b.high, a.high >> b.low};
    }
    default:
      return std::nullopt;
  }
}

// Of one result of an operation that only picks among elements or their positions.
std::optional<ValueRange> OfPicked(const HloInstruction& x, int64_t index, absl::Span<const ValueRange> known) {
  const auto operand = [&](int64_t i) { return known[x.operand(i)->id()]; };
  if (x.Is(HloOpcode::kSort)) return operand(index);
  if (x.Is(HloOpcode::kTopK))
    return index == 0 ? operand(0) : ValueRange{0, std::max<int64_t>(x.operand(0)->dims().back() - 1, 0)};
  if (!x.Is(HloOpcode::kReduce)) return std::nullopt;
  const std::optional<HloOpcode> plain = PlainReducer(*x.callee(), index);
  if (plain != HloOpcode::kMaximum && plain != HloOpcode::kMinimum && !FindsFirstExtreme(x)) return std::nullopt;
  return Union(operand(index), operand(x.operand_count() / 2 + index));
}

// Of select(x < 0, x + n, x), with which negative indices and remainders are brought into range.
std::optional<ValueRange> OfWrapped(const HloInstruction& select, absl::Span<const ValueRange> known) {
  const HloInstruction &test = *select.operand(0), &sum = *select.operand(1), *x = select.operand(2);
  if (!test.Is(HloOpcode::kCompare) || test.as<ComparisonDirection>(Attr::kDirection) != ComparisonDirection::kLt ||
      test.operand(0) != x || SplatInteger(*test.operand(1)) != 0 || !sum.Is(HloOpcode::kAdd) || sum.operand(0) != x)
    return std::nullopt;
  const ValueRange all = known[x->id()], added = known[sum.operand(1)->id()];
  return Union({std::min<WideInt>(all.low, -1) + added.low, added.high - 1}, {0, std::max<WideInt>(all.high, 0)});
}

std::optional<ValueRange> Unwrapped(const HloInstruction& instruction, absl::Span<const ValueRange> known) {
  if (instruction.Is(HloOpcode::kGetTupleElement))
    return OfPicked(*instruction.operand(0), instruction.integer(Attr::kIndex), known);
  for (const HloInstruction* operand : instruction.operands()) {
    if (!HasValueRange(operand->type())) return std::nullopt;
  }
  const auto operand = [&](int64_t i) { return known[instruction.operand(i)->id()]; };
  switch (instruction.opcode()) {
    case HloOpcode::kConstant:
      return OfLiteral(instruction.literal());
    case HloOpcode::kIota:
      if (instruction.shape().elements() == 0) return std::nullopt;
      return ValueRange{0, instruction.dims()[instruction.integer(Attr::kDimension)] - 1};
    case HloOpcode::kBroadcast:
    case HloOpcode::kConvert:
    case HloOpcode::kDynamicSlice:
    case HloOpcode::kGather:
    case HloOpcode::kReshape:
    case HloOpcode::kReverse:
    case HloOpcode::kSlice:
    case HloOpcode::kTranspose:
      return operand(0);
    case HloOpcode::kConcatenate: {
      ValueRange range = operand(0);
      for (int64_t i = 1; i < instruction.operand_count(); ++i) range = Union(range, operand(i));
      return range;
    }
    case HloOpcode::kReduce:
    case HloOpcode::kSort:
      return OfPicked(instruction, 0, known);
    case HloOpcode::kAbs:
      return ValueRange{0, std::max(-operand(0).low, operand(0).high)};
    case HloOpcode::kNegate:
      return ValueRange{-operand(0).high, -operand(0).low};
    case HloOpcode::kSelect:
      return OfWrapped(instruction, known).value_or(Union(operand(1), operand(2)));
    case HloOpcode::kClamp:
      return Min(Max(operand(1), operand(0)), operand(2));
    default:
      return instruction.operand_count() == 2 ? OfBinary(instruction, operand(0), operand(1)) : std::nullopt;
  }
}

}  // namespace

ValueRange ValueRange::OfType(PrimitiveType type) {
  const WideInt count = WideInt{1} << BitWidth(type);
  return IsSigned(type) ? ValueRange{-count / 2, count / 2 - 1} : ValueRange{0, count - 1};
}

ValueRange InferRange(const HloInstruction& instruction, absl::Span<const ValueRange> known) {
  const ValueRange whole = ValueRange::OfType(instruction.type());
  const std::optional<ValueRange> range = Unwrapped(instruction, known);
  return range && whole.Holds(*range) ? *range : whole;
}

}  // namespace xla
