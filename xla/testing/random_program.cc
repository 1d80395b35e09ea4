// Whole random programs: the mix of operations, control flow, results and aliases.
#include "xla/testing/random_program.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "xla/testing/random_scope.h"

namespace xla {
namespace random_programs {
namespace {

constexpr int kMaxControlDepth = 2;

void AddOperations(Scope& s, int64_t count);

// The values that pass into or out of a computation.
HloInstruction* Pack(Scope& s, const Values& values) {
  Instructions elements;
  for (const Value& value : values) elements.push_back(value.hlo);
  return s.Emit(kTuple, elements);
}

Values SomeValues(Scope& s, Need need) {
  Values values = {s.Subject(need)};
  for (int64_t more = s.dice.Between(0, 3); more > 0; --more) {
    values.push_back(s.dice.Percent(50) ? s.Subject(need) : s.Operand(values[0].type(), values[0].dims(), need));
  }
  return values;
}

Values Unpack(Scope& s, HloInstruction* tuple, Values values) {
  for (size_t i = 0; i < values.size(); ++i) {
    values[i].hlo = s.Element(tuple, i);
    s.Keep(values[i]);
  }
  return values;
}

// The next value of a loop's variable. It keeps the facts that the body took for granted.
Value NextState(Scope& body, const Values& state, size_t i) {
  const Value& old = state[i];
  const Need need = old.facts.whole ? Need::kWhole : Need::kExact;
  const Value& other = state[body.dice.Between(1, std::ssize(state) - 1)];
  if (body.dice.Percent(15)) return old;
  if (other.hlo->shape().Compatible(old.hlo->shape()) && body.dice.Percent(30)) return body.As(other, old.type(), need);
  if (old.elements() > 0 && old.rank() > 0 && body.dice.Percent(35)) {  // As a scan stacks its outputs.
    Ints row = ToInts(old.dims());
    row[0] = 1;
    Instructions operands = {old.hlo, body.Operand(old.type(), row, need).hlo, body.counter};
    operands.resize(2 + old.rank(), body.Splat(body.counter->type(), {}, 0).hlo);
    return {body.Emit(kDynamicUpdateSlice, operands), old.facts};
  }
  const Value next = body.Operand(old.type(), old.dims(), need);
  if (!IsSummable(old.type()) || (IsRoomy(old.type()) && !old.facts.whole) || body.dice.Percent(40)) return next;
  return body.As(body.Arithmetic(kAdd, old, next), old.type(), need);
}

void AddWhile(Scope& s) {
  using enum ComparisonDirection;
  const int64_t trips = s.dice.Between(0, s.depth() > 0 ? 3 : s.dice.budget() > 300 ? 5 : 20);
  const int64_t step = s.dice.OneOf({1, 1, 1, 1, 2, -1, -3});
  const int64_t first = step > 0 ? s.dice.OneOf({0, 0, 0, 1, -2}) : trips;
  const ComparisonDirection goes_on =
      step > 0 ? s.dice.OneOf({kLt, kLt, kLt, kLe, kNe}) : s.dice.OneOf({kGt, kGe, kNe});
  const PrimitiveType counter_type = s.dice.OneOf({S32, S32, S32, S64, S8});
  const Literal limit =
      Literal::FromInteger(counter_type, first + trips * step + (goes_on == kNe ? 0 : s.dice.Between(-1, 0)));
  Values state = SomeValues(s, s.dice.Percent(70) ? Need::kWhole : Need::kExact);
  for (Value& value : state) {
    value.facts = value.facts.whole && value.facts.bound <= kSmallBound ? Facts{kSmallBound, 0, true, false} : Facts{};
  }
  const bool known_limit = s.dice.Percent(60);
  state.insert(state.begin(), s.Splat(counter_type, {}, first));
  HloInstruction* initial = Pack(s, state);
  if (!known_limit) {  // A nested tuple.
    initial = s.Emit(kTuple, {initial, s.Input(limit)});
  }

  Scope condition(s, "condition");
  HloInstruction* tested = condition.Parameter(initial->shape());
  HloInstruction* count = Unpack(condition, known_limit ? tested : condition.Element(tested, 0), state)[0].hlo;
  HloInstruction* verdict =
      condition.Compare(goes_on, count, known_limit ? condition.Constant(limit) : condition.Element(tested, 1));
  if (s.dice.Percent(20)) {  // The state can end it sooner.
    AddReduce(condition);
    verdict = condition.Emit(kAnd, {verdict, condition.Operand(PRED, {}, Need::kExact).hlo});
  }

  Scope body(s, "body");
  HloInstruction* parameter = body.Parameter(initial->shape());
  const Values old = Unpack(body, known_limit ? parameter : body.Element(parameter, 0), state);
  body.counter = old[0].hlo;
  if (const Value& scanned = old.back(); scanned.rank() > 0 && scanned.elements() > 0 && s.dice.Percent(50)) {
    Instructions operands = {scanned.hlo, body.counter};  // As a scan reads its inputs.
    operands.resize(1 + scanned.rank(), body.Splat(counter_type, {}, 0).hlo);
    const IntSpan row = scanned.dims().subspan(1);
    HloInstruction* slice =
        body.Emit(kDynamicSlice, operands, Attributes().SetInts(Attr::kSliceSizes, Joined({1}, row)));
    body.Keep({body.Reshape(slice, row), scanned.facts});
  }
  AddOperations(body, s.dice.Between(0, 5));
  Values next = {body.Arithmetic(kAdd, old[0], body.Splat(counter_type, {}, step))};
  for (size_t i = 1; i < old.size(); ++i) next.push_back(NextState(body, old, i));
  HloInstruction* root = Pack(body, next);
  if (!known_limit) root = body.Emit(kTuple, {root, body.Element(parameter, 1)});

  HloInstruction* loop = s.Emit(kWhile, {initial}, {}, {condition.Finish(verdict), body.Finish(root)});
  Unpack(s, known_limit ? loop : s.Element(loop, 0), state);
}

// A long loop of small arrays that reads a row of its input and writes a row of its output on each trip.
void AddScan(Scope& s) {
  constexpr int64_t kMaxBudget = 300;  // The evaluator pays for every trip.
  if (s.depth() > 0 || s.dice.budget() > kMaxBudget) return AddWhile(s);
  const int64_t trips = s.dice.OneOf({17, 64, 150, 301});
  const bool is_backward = s.dice.Percent(30);
  Values state = {s.Splat(S32, {}, 0), s.Subject(Need::kExact)};
  state[1].facts = {};
  for (const Need need : {Need::kWhole, Need::kExact}) {
    const PrimitiveType type = s.dice.Type();
    state.push_back(s.Operand(type, Joined({trips}, s.dice.Percent(50) ? Ints{} : Ints{s.dice.Between(1, 9)}), need));
  }
  state[3].facts = {};
  HloInstruction* initial = Pack(s, state);

  Scope condition(s, "condition");
  HloInstruction* count = condition.Element(condition.Parameter(initial->shape()), 0);
  HloInstruction* verdict = condition.Compare(ComparisonDirection::kLt, count, condition.Splat(S32, {}, trips).hlo);

  Scope body(s, "body");
  HloInstruction* parameter = body.Parameter(initial->shape());
  Values next = state;
  for (size_t i = 0; i < next.size(); ++i) next[i].hlo = body.Element(parameter, i);
  body.counter = is_backward ? body.Arithmetic(kSubtract, body.Splat(S32, {}, trips - 1), next[0]).hlo : next[0].hlo;
  const auto with_starts = [&](Instructions operands) {
    operands.push_back(body.counter);
    if (operands[0]->shape().rank() > 1) operands.push_back(body.Splat(S32, {}, 0).hlo);
    return operands;
  };
  const IntSpan row = next[2].dims().subspan(1);
  HloInstruction* input =
      body.Emit(kDynamicSlice, with_starts({next[2].hlo}), Attributes().SetInts(Attr::kSliceSizes, Joined({1}, row)));
  body.Keep({body.Reshape(input, row), next[2].facts});
  AddOperations(body, s.dice.Between(0, 6));
  body.Keep(next[1]);
  AddOperations(body, s.dice.Between(0, 3));
  next[1] = body.Operand(next[1].type(), next[1].dims(), Need::kExact);
  AddOperations(body, s.dice.Between(0, 6));
  const Value output = body.Operand(next[3].type(), Joined({1}, next[3].dims().subspan(1)), Need::kExact);
  next[3].hlo = body.Emit(kDynamicUpdateSlice, with_starts({next[3].hlo, output.hlo}));
  next[0] = body.Arithmetic(kAdd, next[0], body.Splat(S32, {}, 1));
  Unpack(s, s.Emit(kWhile, {initial}, {}, {condition.Finish(verdict), body.Finish(Pack(body, next))}), state);
}

void AddConditional(Scope& s) {
  const bool by_pred = s.dice.Percent(50);
  const int64_t count = by_pred ? 2 : s.dice.Between(1, 4);
  Instructions operands = {by_pred ? s.Operand(PRED, {}, Need::kExact).hlo : s.Indices(S32, {}, count - 1)};
  std::vector<HloComputation*> branches;
  Values inputs, results;
  for (int64_t i = 0; i < count; ++i) {
    if (i == 0 || s.dice.Percent(30)) inputs = SomeValues(s, Need::kAnything);
    operands.push_back(Pack(s, inputs));
    Scope branch(s, "branch");
    Unpack(branch, branch.Parameter(operands.back()->shape()), inputs);
    AddOperations(branch, s.dice.Between(0, 3));
    Values outputs = i == 0 ? results = SomeValues(branch, Need::kAnything) : Values();
    for (size_t j = outputs.size(); j < results.size(); ++j) {
      outputs.push_back(branch.Operand(results[j].type(), results[j].dims(), Need::kAnything));
      results[j].facts = Either(results[j].facts, outputs[j].facts);
    }
    branches.push_back(branch.Finish(Pack(branch, outputs)));
  }
  Unpack(s, s.Emit(kConditional, operands, {}, branches), results);
}

// A call, a fusion or a map.
void AddCall(Scope& s) {
  const HloOpcode opcode = s.dice.OneOf({kCall, kFusion, kMap});
  Values inputs = {s.Subject(Need::kBounded, IsSummable)};
  inputs.push_back(s.Operand(inputs[0].type(), inputs[0].dims(), Need::kBounded));
  Scope callee(s, "callee");
  for (const Value& input : inputs) {
    callee.Keep({callee.Parameter(Shape(input.type(), opcode == kMap ? IntSpan() : input.dims())), input.facts});
  }
  Value result = callee.Arithmetic(s.dice.OneOf({kSubtract, kMultiply}), callee.kept()[0], callee.kept()[1]);
  callee.Keep(result);
  if (opcode == kCall) AddOperations(callee, s.dice.Between(1, 4));
  if (opcode == kFusion) s.dice.OneOf({AddArithmetic, AddRearrangement, AddResize, AddReduce})(callee);
  if (opcode != kMap && !callee.kept().empty()) result = callee.kept().back();
  s.Keep({s.Emit(opcode, {inputs[0].hlo, inputs[1].hlo}, {}, {callee.Finish(result.hlo)}), result.facts});
}

struct Family {
  void (*add)(Scope&);
  int weight;
  bool nests = false;
};

constexpr Family kFamilies[] = {
    {AddArithmetic, 18},
    {AddExactOperation, 12},
    {AddSmoothFunction, 4},
    {AddFunctionOfAnything, 2},
    {AddSelection, 6},
    {AddConversion, 5},
    {AddComplexPart, 1},
    {AddRearrangement, 12},
    {AddResize, 12},
    {AddDynamicSlice, 3},
    {AddDynamicUpdate, 4},
    {AddWorkOnTranspose, 2},
    {AddGather, 4},
    {AddLookUp, 2},
    {AddScatter, 4},
    {AddStridedScatter, 2},
    {AddWideStack, 1},
    {AddSegments, 1},
    {AddSparseChange, 4},
    {AddPieces, 5},
    {AddLargePieces, 1},
    {AddReducedStack, 1},
    {AddRecords, 3},
    {AddFields, 3},
    {AddEnsemble, 2},
    {AddReduce, 10},
    {AddSumOverHoles, 1},
    {AddColumnStatistics, 3},
    {AddPairwiseTerms, 3},
    {AddManyShortRows, 2},
    {AddAllPairs, 3},
    {AddVariadicReduce, 4},
    {AddRowPattern, 4},
    {AddSelectAndScatter, 1},
    {AddSort, 2},
    {AddTopK, 1},
    {AddDot, 7},
    {AddMatrixStack, 1},
    {AddProductChain, 2},
    {AddRepeatedRows, 2},
    {AddPartOfProduct, 4},
    {AddSiblings, 1},
    {AddConvolution, 2},
    {AddLargeConvolution, 3},
    {AddFft, 1},
    {AddLinearAlgebra, 2},
    {AddBatchNorm, 1},
    {AddRandomBits, 1},
    {AddIndexArithmetic, 4},
    {AddFloorDivision, 3},
    {AddWhile, 6, true},
    {AddScan, 3, true},
    {AddConditional, 2, true},
    {AddCall, 2, true},
};

// Half of the programs dwell on a few families, and so reach long chains of them that an even mix never would.
std::vector<int> ChooseWeights(Dice& dice) {
  std::vector<int> weights;
  for (const Family& family : kFamilies) weights.push_back(family.weight);
  for (int64_t favourites = dice.Percent(50) ? 0 : dice.Between(1, 4); favourites > 0; --favourites) {
    weights[dice.Weighted(weights)] += 100;
    weights[dice.Between(0, std::ssize(weights) - 1)] += 50;
  }
  return weights;
}

void AddOperations(Scope& s, int64_t count) {
  while (count > 0) {
    const Family& family = kFamilies[s.dice.Weighted(s.dice.family_weights)];
    if (family.nests && s.depth() >= kMaxControlDepth) continue;
    family.add(s);
    count -= family.nests ? 3 : 1;
  }
}

// Every value that would otherwise be dead, and a few that have other users or are repeated.
Instructions ChooseResults(const RandomProgram& program, const HloComputation& entry, Dice& dice) {
  Instructions results;
  std::vector<bool> live(entry.size());
  for (int id = entry.size() - 1; id >= 0; --id) {
    HloInstruction* hlo = entry.instructions()[id];
    if (program.tolerances.contains(hlo) && (!live[id] || dice.Percent(8))) {
      results.insert(results.end(), dice.Percent(5) ? 2 : 1, hlo);
      live[id] = true;
    }
    for (const HloInstruction* operand : hlo->operands()) live[operand->id()] = live[operand->id()] || live[id];
  }
  return results;
}

std::vector<InputOutputAlias> ChooseAliases(InstructionSpan results, InstructionSpan parameters, Dice& dice) {
  std::vector<InputOutputAlias> aliases;
  Ints free = dice.Shuffled(Sequence(parameters.size()));
  for (const int64_t result : dice.Subset(results.size(), dice.OneOf({0, 80}))) {
    const auto match = std::ranges::find_if(
        free, [&](int64_t i) { return parameters[i]->shape().Compatible(results[result]->shape()); });
    if (match == free.end()) continue;
    aliases.push_back({result, *match});
    free.erase(match);
  }
  return aliases;
}

RandomProgram Generate(uint64_t seed) {
  RandomProgram program{std::make_unique<HloModule>(absl::StrCat("seed_", seed))};
  Dice dice(seed);
  Scope s(program, dice);
  dice.family_weights = ChooseWeights(dice);
  AddOperations(s, dice.Between(1, dice.budget() > 10000 ? 8 : dice.Percent(90) ? 14 : 40));
  while (s.kept().empty()) AddOperations(s, 1);
  if (dice.Percent(50)) AddNearIdentity(s);
  HloComputation* entry = s.Finish(nullptr);
  program.results = ChooseResults(program, *entry, dice);
  s.Finish(program.results.size() == 1 ? program.results[0] : s.Emit(kTuple, program.results));
  program.module->set_entry_computation(entry);
  program.module->set_aliases(ChooseAliases(program.results, entry->parameters(), dice));
  program.module->RemoveDeadComputations();
  return program;
}

}  // namespace
}  // namespace random_programs

RandomProgram GenerateRandomProgram(uint64_t seed) { return random_programs::Generate(seed); }

}  // namespace xla
