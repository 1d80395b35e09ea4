#include "xla/analysis/loop_analysis.h"

#include <limits>

namespace xla {
namespace {

const HloInstruction& Initial(const HloInstruction& loop, int64_t slot) { return *loop.operand(0)->operand(slot); }
const HloInstruction& Next(const HloInstruction& loop, int64_t slot) { return *loop.callee(1)->root()->operand(slot); }

// `value` is in the condition or the body.
std::optional<WideInt> ConstantIn(const HloInstruction& loop, const HloInstruction& value) {
  const int64_t slot = SlotRead(value);
  return SplatInteger(slot >= 0 && IsInvariant(loop, slot) ? Initial(loop, slot) : value);
}

// Adding an unsigned number with its top bit set is the way to count down.
WideInt AsSigned(WideInt value, PrimitiveType type) {
  const int unused = 128 - BitWidth(type);
  return (value << unused) >> unused;
}

std::optional<InductionVariable> CounterAt(const HloInstruction& loop, int64_t slot) {
  if (slot < 0) return std::nullopt;
  const HloInstruction& next = Next(loop, slot);
  const bool adds = next.Is(HloOpcode::kAdd);
  if (!(adds || next.Is(HloOpcode::kSubtract)) || !IsInteger(next.type()) || !next.dims().empty()) return std::nullopt;
  const int own = adds && SlotRead(*next.operand(1)) == slot ? 1 : 0;
  const std::optional<WideInt> first = SplatInteger(Initial(loop, slot));
  const std::optional<WideInt> step = ConstantIn(loop, *next.operand(1 - own));
  if (SlotRead(*next.operand(own)) != slot || !first || !step) return std::nullopt;
  return InductionVariable{*first, AsSigned(adds ? *step : -*step, next.type())};
}

// The condition as "counter `direction` bound".
struct ExitTest {
  int64_t slot;
  InductionVariable counter;
  ComparisonDirection direction;
  const HloInstruction* bound;
};

std::optional<ExitTest> ExitTestOf(const HloInstruction& loop) {
  const HloInstruction& test = *loop.callee(0)->root();
  if (!test.Is(HloOpcode::kCompare)) return std::nullopt;
  const auto direction = test.as<ComparisonDirection>(Attr::kDirection);
  for (const int side : {0, 1}) {
    const int64_t slot = SlotRead(*test.operand(side));
    if (const std::optional<InductionVariable> counter = CounterAt(loop, slot)) {
      return ExitTest{slot, *counter, side == 0 ? direction : Mirrored(direction), test.operand(1 - side)};
    }
  }
  return std::nullopt;
}

// The first t at which `step * t direction distance` is false, in unbounded integers.
std::optional<WideInt> StepsToExit(ComparisonDirection direction, WideInt step, WideInt distance) {
  if (direction == ComparisonDirection::kGt || direction == ComparisonDirection::kGe) {
    return StepsToExit(Mirrored(direction), -step, -distance);
  }
  if (direction == ComparisonDirection::kLe) return StepsToExit(ComparisonDirection::kLt, step, distance + 1);
  if (direction == ComparisonDirection::kLt) {
    if (distance <= 0) return 0;
    return step > 0 ? std::optional((distance + step - 1) / step) : std::nullopt;
  }
  if ((distance == 0) == (direction == ComparisonDirection::kNe)) return 0;
  if (step == 0) return std::nullopt;
  if (direction == ComparisonDirection::kEq) return 1;
  return distance % step == 0 && distance / step > 0 ? std::optional(distance / step) : std::nullopt;
}

// The values after 0 to `steps` steps, unless they wrap.
std::optional<ValueRange> Swept(const InductionVariable& counter, WideInt steps, PrimitiveType type) {
  const WideInt last = counter.first + counter.step * steps;
  const ValueRange range = {std::min(counter.first, last), std::max(counter.first, last)};
  return ValueRange::OfType(type).Holds(range) ? std::optional(range) : std::nullopt;
}

std::optional<InductionVariable> ProgressionWithin(const HloInstruction& loop, const HloInstruction& value, int depth) {
  if (const std::optional<WideInt> constant = ConstantIn(loop, value)) {
    return InductionVariable{AsSigned(*constant, value.type()), 0};
  }
  if (SlotRead(value) >= 0) return CounterAt(loop, SlotRead(value));
  if (depth == 0 || !(value.Is(HloOpcode::kAdd) || value.Is(HloOpcode::kSubtract))) return std::nullopt;
  const std::optional<InductionVariable> a = ProgressionWithin(loop, *value.operand(0), depth - 1);
  const std::optional<InductionVariable> b = ProgressionWithin(loop, *value.operand(1), depth - 1);
  if (!a || !b) return std::nullopt;
  const int sign = value.Is(HloOpcode::kAdd) ? 1 : -1;
  return InductionVariable{a->first + sign * b->first, a->step + sign * b->step};
}

}  // namespace

bool IsInvariant(const HloInstruction& loop, int64_t slot) { return SlotRead(Next(loop, slot)) == slot; }

std::optional<int64_t> TripCount(const HloInstruction& loop) {
  if (ConstantIn(loop, *loop.callee(0)->root()) == 0) return 0;
  const std::optional<ExitTest> test = ExitTestOf(loop);
  const std::optional<WideInt> bound = test ? ConstantIn(loop, *test->bound) : std::nullopt;
  if (!test || !bound) return std::nullopt;
  const std::optional<WideInt> trips = StepsToExit(test->direction, test->counter.step, *bound - test->counter.first);
  if (!trips || *trips > std::numeric_limits<int64_t>::max()) return std::nullopt;
  if (!Swept(test->counter, *trips, test->bound->type())) return std::nullopt;
  return static_cast<int64_t>(*trips);
}

std::optional<InductionVariable> InductionVariableOf(const HloInstruction& loop, const HloInstruction& value) {
  constexpr int kMaxSum = 3;  // A reversed scan's index, n - i - 1, has two levels.
  return ProgressionWithin(loop, value, kMaxSum);
}

std::optional<LayerWalk> LayerWalkOf(const HloInstruction& loop, const HloInstruction& access, int64_t trips) {
  const IntSpan dims = access.operand(0)->dims();
  const IntSpan window = access.Is(HloOpcode::kDynamicSlice) ? access.dims() : access.operand(1)->dims();
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    Ints layer = ToInts(dims);
    layer[d] = 1;
    if (dims[d] == 1 || window != IntSpan(layer)) continue;
    const HloInstruction& start = *access.operands().last(dims.size())[d];
    const std::optional<InductionVariable> index = InductionVariableOf(loop, start);
    if (!index || (index->step != 1 && index->step != -1)) return std::nullopt;
    const std::optional<ValueRange> visited = Swept(*index, trips - 1, start.type());
    if (!visited || !ValueRange{0, dims[d] - 1}.Holds(*visited)) return std::nullopt;
    return LayerWalk{d, static_cast<int64_t>(index->first), index->step < 0};
  }
  return std::nullopt;
}

SlotRanges CounterRanges(const HloInstruction& loop) {
  const std::optional<ExitTest> test = ExitTestOf(loop);
  if (!test) return {};
  SlotRanges ranges(loop.operand(0)->operand_count());
  if (const std::optional<int64_t> trips = TripCount(loop)) {
    // With one trip the counter would turn into a constant, and the count would be lost.
    if (*trips < 2) return {};
    for (int64_t slot = 0; slot < std::ssize(ranges); ++slot) {
      const std::optional<InductionVariable> counter = CounterAt(loop, slot);
      if (counter) ranges[slot] = Swept(*counter, *trips - 1, Next(loop, slot).type());
    }
  } else if (test->direction == ComparisonDirection::kLt && test->counter.step == 1) {
    // Whatever the bound is, the counter meets it before it wraps.
    const WideInt below_most = ValueRange::OfType(test->bound->type()).high - 1;
    if (test->counter.first < below_most) ranges[test->slot] = ValueRange{test->counter.first, below_most};
  }
  return ranges;
}

}  // namespace xla
