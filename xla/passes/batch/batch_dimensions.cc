#include "xla/passes/batch/batch_dimensions.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/dimensions.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/base/interruption.h"

namespace xla {
namespace {

using enum HloOpcode;

BatchDimensions::Value ValueOf(const HloInstruction& x, int64_t element = -1) {
  if (x.Is(kGetTupleElement)) return {x.operand(0), x.integer(Attr::kIndex)};
  if (x.Is(kTuple)) return ValueOf(*x.operand(element));
  return {&x, x.shape().IsTuple() ? element : -1};
}

IntSpan DimsOf(BatchDimensions::Value value) {
  return value.second < 0 ? value.first->dims() : value.first->shape().tuple_shapes(value.second).dimensions();
}

// A matrix routine's results differ in rank, so it has no Factors of its own. But all start with its batch.
std::optional<Factors> FactorsOfLeadingDims(const HloInstruction& x) {
  if (!x.Is(kMatrixRoutine)) return FactorsOf(x);
  Factors factors = {.operands = {}, .result = Sequence(x.operand(0)->shape().rank() - 2)};
  for (const HloInstruction* operand : x.operands())
    factors.operands.emplace_back(factors.result).resize(operand->shape().rank(), kNoFactor);
  return factors;
}

// Whether a value of the condition and one of the body are made alike from the state.
bool IsSameFormula(const HloInstruction& in_condition, const HloInstruction& in_body) {
  using Pair = std::pair<const HloInstruction*, const HloInstruction*>;
  absl::flat_hash_set<Pair> seen;
  for (std::vector<Pair> pending = {{&in_condition, &in_body}}; !pending.empty();) {
    const auto [a, b] = pending.back();
    pending.pop_back();
    if (!seen.emplace(a, b).second) continue;
    if (a->opcode() != b->opcode() || a->shape() != b->shape() || a->attributes() != b->attributes() ||
        a->callees() != b->callees() || a->operand_count() != b->operand_count() || a->Is(kUninitialized)) {
      return false;
    }
    for (int64_t i = 0; i < a->operand_count(); ++i) pending.emplace_back(a->operand(i), b->operand(i));
  }
  return true;
}

}  // namespace

std::optional<MaskedLoop> AsMaskedLoop(const HloInstruction& loop) {
  const HloInstruction& test = *loop.callee(0)->root();
  if (!test.Is(kReduce) || PlainReducer(*test.callee()) != kOr || SplatInteger(*test.operand(1)) != 0)
    return std::nullopt;
  const HloInstruction* same = nullptr;
  for (int64_t slot = 0; slot < loop.operand(0)->operand_count(); ++slot) {
    if (IsInvariant(loop, slot)) continue;
    const HloInstruction& next = *loop.callee(1)->root()->operand(slot);
    if (!next.Is(kSelect) || SlotRead(*next.operand(2)) != slot) return std::nullopt;
    const HloInstruction* mask = next.operand(0);
    while (mask != same && (mask->Is(kBroadcast) || mask->Is(kReshape))) mask = mask->operand(0);
    if (mask != same && !IsSameFormula(*test.operand(0), *mask)) return std::nullopt;
    same = mask;
  }
  return same ? std::optional(MaskedLoop{test.operand(0), same}) : std::nullopt;
}

BatchDimensions::BatchDimensions(const HloComputation& computation) : needs_(computation.size()) {
  for (const HloInstruction* x : computation.instructions()) {
    StopIfInterrupted();
    Add(*x, 1, needs_[x->id()]);
  }
  for (int number = 0; number < std::ssize(classes_); ++number) classes_[number].parent = Find(number);
}

std::vector<Batch> BatchDimensions::Heaviest(size_t count, double min_elements) const {
  std::vector<Batch> batches;
  for (int number = 0; number < std::ssize(classes_); ++number) {
    const auto [parent, members, elements] = classes_[number];
    if (parent == number && members > 1 && elements >= min_elements) batches.push_back({number, members});
  }
  std::ranges::stable_sort(batches, std::greater(), [&](Batch batch) { return classes_[batch.number].elements; });
  batches.resize(std::min(count, batches.size()));
  return batches;
}

int64_t BatchDimensions::DimensionOf(const HloInstruction& x, int64_t element, Batch batch) const {
  const Value value = ValueOf(x, element);
  const auto found = first_numbers_.find(value);
  for (int64_t d = 0; found != first_numbers_.end() && d < std::ssize(DimsOf(value)); ++d) {
    if (classes_[found->second + d].parent == batch.number) return d;
  }
  return -1;
}

bool BatchDimensions::Mixes(const HloInstruction& x, Batch batch) const {
  const Needs& needs = needs_[x.id()];
  const auto has_it_twice = [&](std::pair<int, int> array) {
    return std::ranges::count(classes_.begin() + array.first, classes_.begin() + array.second, batch.number,
                              &Class::parent) > 1;
  };
  return needs.is_whole || std::ranges::any_of(needs.arrays, has_it_twice) ||
         std::ranges::any_of(needs.mixed, [&](int number) { return classes_[number].parent == batch.number; });
}

void BatchDimensions::Add(const HloInstruction& x, double repeats, Needs& needs) {
  const auto is_array = [](const HloInstruction* y) { return y->shape().IsArray(); };
  needs.is_whole |= x.HasSideEffect();
  if (IsControlFlow(x)) return AddCallees(x, repeats, needs);
  if (x.Is(kParameter) || x.Is(kTuple) || x.Is(kGetTupleElement)) return;
  if (x.operands().empty() && is_array(&x)) return void(FirstNumber(ValueOf(x), needs));
  if (x.Is(kCustomCall) || x.operands().empty() || !std::ranges::all_of(x.operands(), is_array)) {
    needs.is_whole = true;
    return;
  }
  const std::optional<Factors> factors = FactorsOfLeadingDims(x);
  absl::InlinedVector<int, 2> results;
  for (int64_t i = 0; i < (is_array(&x) ? 1 : std::ssize(x.shape().tuple_shapes())); ++i)
    results.push_back(FirstNumber(ValueOf(x, i), needs));
  Ints independent = x.Is(kBroadcast) ? factors->result : Ints();
  for (int64_t i = 0; i < x.operand_count(); ++i) {
    const int first = FirstNumber(ValueOf(*x.operand(i)), needs);
    for (int d = 0; d < x.operand(i)->shape().rank(); ++d) {
      const int64_t place = factors ? PositionOf(factors->result, factors->operands[i][d]) : -1;
      if (place < 0) {
        needs.mixed.push_back(first + d);
        continue;
      }
      if (!Contains(independent, place)) independent.push_back(place);
      for (const int result : results) Union(result + static_cast<int>(place), first + d);
    }
  }
  // What an update or a view leaves alone is no work.
  const HloInstruction& worked_on = IsUpdate(x)                       ? UpdateValues(x, 0)
                                    : IsReduction(x) || !is_array(&x) ? *x.operand(0)
                                                                      : x;
  const double elements =
      x.Is(kBroadcast) || x.Is(kReshape) ? 0 : repeats * static_cast<double>(worked_on.shape().elements());
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    for (int d = 0; d < std::ssize(DimsOf(ValueOf(x, i))); ++d) {
      if (!Contains(independent, d)) needs.mixed.push_back(results[i] + d);
      if (Contains(independent, d) && i == 0) classes_[Find(results[0] + d)].elements += elements;
    }
  }
}

// Recurses as deep as control flow nests, which the verifier limits.
void BatchDimensions::AddCallees(const HloInstruction& control_flow, double repeats, Needs& needs) {
  const bool is_loop = control_flow.Is(kWhile);
  if (control_flow.integer(Attr::kIndependentTrips)) {
    needs.is_whole = true;
    return;
  }
  if (is_loop) repeats *= static_cast<double>(TripCount(control_flow).value_or(kTypicalTrips));
  // A block may stop when its own members have, so the test for any of them mixes nothing.
  const std::optional<MaskedLoop> masked = is_loop ? AsMaskedLoop(control_flow) : std::nullopt;
  if (masked) UnionAll(ValueOf(*masked->active), ValueOf(*masked->mask), needs);
  for (int64_t i = 0; i < std::ssize(control_flow.callees()); ++i) {
    const HloComputation& callee = *control_flow.callee(i);
    const HloInstruction& passed = *control_flow.operand(is_loop ? 0 : i + 1);
    for (int64_t slot = 0; slot < passed.operand_count(); ++slot) {
      UnionAll({callee.parameter(0), slot}, ValueOf(passed, slot), needs);
      if (is_loop) UnionAll({callee.parameter(0), slot}, {&control_flow, slot}, needs);
    }
    for (const HloInstruction* x : callee.instructions()) {
      if (!masked || x != control_flow.callee(0)->root()) Add(*x, repeats, needs);
    }
    for (int64_t slot = 0; callee.root()->Is(kTuple) && slot < callee.root()->operand_count(); ++slot)
      UnionAll({&control_flow, slot}, ValueOf(*callee.root(), slot), needs);
  }
}

int BatchDimensions::FirstNumber(Value value, Needs& needs) {
  const IntSpan dims = DimsOf(value);
  if (dims.empty()) return 0;
  const auto [place, is_new] = first_numbers_.try_emplace(value, classes_.size());
  for (const int64_t extent : is_new ? dims : IntSpan())
    classes_.push_back({static_cast<int>(classes_.size()), std::max<int64_t>(extent, 1)});
  if (dims.size() > 1) needs.arrays.emplace_back(place->second, place->second + std::ssize(dims));
  return place->second;
}

int BatchDimensions::Find(int number) {
  while (classes_[number].parent != number) number = classes_[number].parent = classes_[classes_[number].parent].parent;
  return number;
}

void BatchDimensions::Union(int a, int b) {
  Class &joint = classes_[Find(b)], &other = classes_[Find(a)];
  if (&joint == &other) return;
  joint.members = std::gcd(joint.members, other.members);
  joint.elements += other.elements;
  other.parent = joint.parent;
}

void BatchDimensions::UnionAll(Value a, Value b, Needs& needs) {
  const int first_of_a = FirstNumber(a, needs), first_of_b = FirstNumber(b, needs);
  for (int d = 0; d < std::ssize(DimsOf(a)); ++d) Union(first_of_a + d, first_of_b + d);
}

}  // namespace xla
