#include "xla/analysis/reducers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

namespace xla {
namespace {

// Whether `array` holds each element's position along `dim`.
bool CountsAlong(const HloInstruction* array, int64_t dim) {
  const int64_t count = array->dims()[dim];
  while (dim >= 0 && array->Is(HloOpcode::kBroadcast)) {
    dim = PositionOf(array->ints(Attr::kDimensions), dim);
    array = array->operand(0);
  }
  return array->Is(HloOpcode::kIota) && IsInteger(array->type()) && array->integer(Attr::kDimension) == dim &&
         array->dims()[dim] == count && ((count - 1) >> (BitWidth(array->type()) - 1)) == 0;
}

bool Compare(ComparisonDirection direction, double a, double b) {
  const std::array<bool, 6> answers = {a == b, a != b, a >= b, a > b, a <= b, a < b};
  return answers[static_cast<int>(direction)];
}

// Runs a reducer of (value, position, value, position) that does nothing but compare like with like and choose.
std::optional<std::pair<double, double>> Choose(const HloComputation& reducer, const std::array<double, 4>& arguments) {
  std::vector<double> values(reducer.size());
  const auto role = [](const HloInstruction* x) {
    return x->Is(HloOpcode::kParameter) ? x->integer(Attr::kIndex) % 2 : -1;
  };
  for (const HloInstruction* instruction : reducer.instructions()) {
    const auto operand = [&](int i) { return values[instruction->operand(i)->id()]; };
    const bool is_logic = instruction->type() == PRED;
    double& value = values[instruction->id()];
    if (instruction->Is(HloOpcode::kParameter)) {
      value = arguments[instruction->integer(Attr::kIndex)];
    } else if (instruction->Is(HloOpcode::kCompare) && !instruction->integer(Attr::kTotalOrder) &&
               role(instruction->operand(0)) >= 0 && role(instruction->operand(0)) == role(instruction->operand(1))) {
      value = Compare(instruction->as<ComparisonDirection>(Attr::kDirection), operand(0), operand(1));
    } else if (instruction->Is(HloOpcode::kSelect)) {
      value = operand(0) != 0 ? operand(1) : operand(2);
    } else if (is_logic && instruction->Is(HloOpcode::kAnd)) {
      value = operand(0) != 0 && operand(1) != 0;
    } else if (is_logic && instruction->Is(HloOpcode::kOr)) {
      value = operand(0) != 0 || operand(1) != 0;
    } else if (instruction->Is(HloOpcode::kTuple) && instruction == reducer.root()) {
      return std::pair(operand(0), operand(1));
    } else {
      break;
    }
  }
  return std::nullopt;
}

// Such a reducer sees only how its arguments are ordered, so trying every order is a proof.
bool ChoosesFirstExtreme(const HloComputation& reducer, ComparisonDirection better) {
  std::vector<double> samples = {2, 3};
  if (IsFloat(reducer.parameter(0)->type())) samples.push_back(std::numeric_limits<double>::quiet_NaN());
  for (double a : samples) {
    for (double b : samples) {
      for (const auto& [i, j] : {std::pair(4.0, 5.0), {5.0, 4.0}, {4.0, 4.0}}) {
        const bool first = Compare(better, a, b) || std::isnan(a) || (a == b && i < j);
        const double value = first ? a : b;
        const auto chosen = Choose(reducer, {a, i, b, j});
        if (!chosen || chosen->second != (first ? i : j)) return false;
        if (std::isnan(value) ? !std::isnan(chosen->first) : chosen->first != value) return false;
      }
    }
  }
  return true;
}

}  // namespace

Literal StartOfScan(const HloInstruction& scan) {
  const auto combiner = scan.as<HloOpcode>(Attr::kCombiner);
  return combiner == HloOpcode::kAdd ? Literal(Shape(scan.type(), {})) : IdentityOf(combiner, scan.type());
}

std::optional<ComparisonDirection> FindsFirstExtreme(const HloInstruction& reduction) {
  const IntSpan dims = reduction.ints(Attr::kDimensions);
  if (!reduction.Is(HloOpcode::kReduce) || reduction.operand_count() != 4 || dims.size() != 1 ||
      !CountsAlong(reduction.operand(1), dims[0]))
    return std::nullopt;
  for (ComparisonDirection better : {ComparisonDirection::kGt, ComparisonDirection::kLt}) {
    if (ChoosesFirstExtreme(*reduction.callee(), better)) return better;
  }
  return std::nullopt;
}

bool CanReorder(const HloInstruction& reduction) {
  return PlainReducer(*reduction.callee()) || FindsFirstExtreme(reduction);
}

std::optional<HloOpcode> PlainReducer(const HloComputation& reducer) {
  return reducer.root()->shape().IsTuple() ? std::nullopt : PlainReducer(reducer, 0);
}

std::optional<HloOpcode> PlainReducer(const HloComputation& reducer, int64_t i) {
  const HloInstruction& result = reducer.root()->Is(HloOpcode::kTuple) ? *reducer.root()->operand(i) : *reducer.root();
  const int64_t count = std::ssize(reducer.parameters()) / 2;
  if (reducer.HasSideEffect() || !HasTrait(result.opcode(), kCommutative) || result.Is(HloOpcode::kMulhi) || i >= count)
    return std::nullopt;
  const std::array own = {reducer.parameter(i), reducer.parameter(count + i)};
  return std::ranges::is_permutation(result.operands(), own) ? std::optional(result.opcode()) : std::nullopt;
}

Literal IdentityOf(HloOpcode opcode, PrimitiveType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (opcode == HloOpcode::kMultiply) return Literal::FromInteger(type, 1);
  if (IsFloat(type)) {
    return Literal::FromDouble(type, opcode == HloOpcode::kMaximum   ? -kInfinity
                                     : opcode == HloOpcode::kMinimum ? kInfinity
                                                                     : -0.0);
  }
  const auto lowest = static_cast<int64_t>(IsSigned(type) ? uint64_t{1} << (BitWidth(type) - 1) : 0);
  if (opcode == HloOpcode::kMaximum) return Literal::FromInteger(type, lowest);
  if (opcode == HloOpcode::kMinimum) return Literal::FromInteger(type, ~lowest);
  return Literal::FromInteger(type, opcode == HloOpcode::kAnd ? -1 : 0);
}

}  // namespace xla
