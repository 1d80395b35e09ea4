#include "xla/fusion/accumulators.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "xla/analysis/reducers.h"

namespace xla::loops {
namespace {

bool IsZero(const HloInstruction& scalar) {
  return scalar.Is(HloOpcode::kConstant) && scalar.literal().GetBits(0) == 0;
}

}  // namespace

Values Accumulators::ForEach(const Values& values,
                             absl::FunctionRef<Values(const HloInstruction&, int first, Values)> function) {
  Values results;
  int first = 0;
  for (const HloInstruction* reduction : nest_.reductions()) {
    const auto count = static_cast<int>(ArrayCount(*reduction));
    for (Value value : function(*reduction, first, Values(values.begin() + first, values.begin() + first + count))) {
      results.push_back(value);
    }
    first += count;
  }
  return results;
}

Values Accumulators::Initial(int lanes) {
  Values initial;
  for (const HloInstruction* reduction : nest_.reductions()) {
    const std::optional<HloOpcode> plain = PlainReducer(*reduction->callee());
    for (const HloInstruction* init : reduction->operands().last(ArrayCount(*reduction))) {
      // The initial value must count once. Repeating it does no harm in a search for the first extreme.
      const Value scalar = are_partial_ && plain
                               ? b_.Constant({init->type()}, IdentityOf(*plain, init->type()).GetBits(0))
                               : elements_.Emit(*init, {});
      initial.push_back(b_.Splat(scalar, lanes));
    }
  }
  return initial;
}

Values Accumulators::Add(const Values& running, const Point& coordinates) {
  return ForEach(running, [&](const HloInstruction& reduction, int, Values arguments) -> Values {
    const Point at = ReducedPoint(b_.pool(), reduction, coordinates);
    const HloInstruction& first = *reduction.operand(0);
    if (has_fma_ && IsFloat(first.type()) && first.Is(HloOpcode::kMultiply) &&
        PlainReducer(*reduction.callee()) == HloOpcode::kAdd) {
      return {
          b_.Elementwise(HloOpcode::kFma, first.type(),
                         {elements_.Emit(*first.operand(0), at), elements_.Emit(*first.operand(1), at), arguments[0]})};
    }
    for (const HloInstruction* array : reduction.operands().first(ArrayCount(reduction)))
      arguments.push_back(elements_.Emit(*array, at));
    const std::optional<ComparisonDirection> better = FindsFirstExtreme(reduction);
    if (!better || !IsZero(*reduction.operand(3))) return Apply(b_, *reduction.callee(), arguments);
    // Positions only grow, so a tie never wins.
    const Value no_better =
        b_.Compare(better == ComparisonDirection::kGt ? ComparisonDirection::kLe : ComparisonDirection::kGe,
                   arguments[2], arguments[0]);
    const Value stays =
        b_.Binary(HloOpcode::kOr, no_better, b_.Compare(ComparisonDirection::kNe, arguments[0], arguments[0]));
    return {b_.Select(stays, arguments[0], arguments[2]), b_.Select(stays, arguments[1], arguments[3])};
  });
}

Values Accumulators::Merge(const Values& a, const Values& b) {
  return ForEach(a, [&](const HloInstruction& reduction, int first, Values ours) {
    if (!FindsFirstExtreme(reduction)) {
      ours.insert(ours.end(), b.begin() + first, b.begin() + first + ArrayCount(reduction));
      return Apply(b_, *reduction.callee(), ours);
    }
    const Value in_order = b_.Compare(ComparisonDirection::kLe, ours[1], b[first + 1]);
    return Apply(b_, *reduction.callee(),
                 {b_.Select(in_order, ours[0], b[first]), b_.Select(in_order, ours[1], b[first + 1]),
                  b_.Select(in_order, b[first], ours[0]), b_.Select(in_order, b[first + 1], ours[1])});
  });
}

Values Accumulators::MergeLanes(Values running, int width) {
  int lanes = b_.type(running[0]).lanes;
  width = std::min(width, static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))));
  for (; width >= 1; lanes = width, width /= 2) {
    const Values neutral = Initial(lanes);
    Values merged;
    for (int first = 0; first < lanes; first += width) {
      Ints taken(width);
      for (int i = 0; i < width; ++i) taken[i] = std::min(first + i, lanes);
      Values part;
      for (size_t i = 0; i < running.size(); ++i) {
        part.push_back(b_.Shuffle(running[i], first + width > lanes ? neutral[i] : running[i], taken));
      }
      merged = first == 0 ? part : Merge(merged, part);
    }
    running = std::move(merged);
  }
  return running;
}

void Accumulators::Publish(const Values& running) {
  ForEach(running, [&](const HloInstruction& reduction, int, Values results) {
    if (are_partial_ && results.size() == 1) {
      results = Apply(b_, *reduction.callee(), {elements_.Emit(*reduction.operand(1), {}), results[0]});
    }
    elements_.SetResults(reduction, results);
    return results;
  });
}

}  // namespace xla::loops
