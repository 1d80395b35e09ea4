// Recursion in this file follows the nesting of tuples and the depth of calls, which the verifier limits.
#include "xla/passes/sharding/partition.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/ir/verifier.h"
#include "xla/passes/sharding/decompose.h"
#include "xla/passes/sharding/local_operation.h"
#include "xla/passes/sharding/shards.h"
#include "xla/passes/simplify/inline_calls.h"

namespace xla {
namespace {

using enum HloOpcode;
using Shardings = absl::Span<const Sharding>;

// A loop's body is written again when it shows that its state should be cut otherwise. Nested loops multiply that.
constexpr int kMaxRewritesOfBody = 2;
constexpr int kMaxRewrittenLoop = 3;
// Each use of a shared callee gets its own version, so a short program could ask for exponentially many.
constexpr int64_t kMaxVisitsOfEachInstruction = 100;
constexpr int64_t kSpareVisits = 1'000'000;

// A value of the source, as one partition has it.
struct Value {
  bool is_tuple() const { return forms.empty(); }
  const Sharding& sharding() const { return forms[0].sharding; }

  std::vector<Shard> forms;  // Of an array or token: as it was made, and then as its users have asked for it.
  std::vector<Value*> elements = {};
};
using Values = std::vector<Value*>;

void AppendLeaves(Value* value, Values& leaves) {
  if (!value->is_tuple()) leaves.push_back(value);
  for (Value* element : value->elements) AppendLeaves(element, leaves);
}

Values LeavesOf(Value* value) {
  Values leaves;
  AppendLeaves(value, leaves);
  return leaves;
}

std::vector<Sharding> HowCut(Value* value) {
  std::vector<Sharding> shardings;
  for (const Value* leaf : LeavesOf(value)) shardings.push_back(leaf->sharding());
  return shardings;
}

bool IsWhole(const Sharding& sharding) { return std::ranges::all_of(sharding.dims, &Split::is_whole); }

Shape ShapeOfShard(const Shape& whole, Shardings shardings) { return ShardShape(whole, shardings); }

// Writes one computation.
class Partitioner {
 public:
  Partitioner(HloModule& module, const std::string& name, int64_t& visits_left, int loops)
      : e_(module, *module.AddComputation(name)), visits_left_(visits_left), loops_(loops) {}

  Value* AddParameter(const Shape& whole, Shardings shardings) {
    return FromShards(e_.computation().AddParameter(ShapeOfShard(whole, shardings)), whole, shardings);
  }

  // `wanted`, which may be null, is for the root.
  absl::StatusOr<Value*> Inline(const HloComputation& source, const Values& arguments,
                                const Sharding* wanted = nullptr) {
    visits_left_ -= source.size();
    if (visits_left_ < 0)
      return absl::ResourceExhaustedError("the program shares its loops and branches too widely to be partitioned");
    ASSIGN_OR_RETURN(std::vector<std::optional<Sharding>> wishes, WishesIn(source));
    if (wanted) wishes[source.root()->id()] = *wanted;
    Values values;
    for (const HloInstruction* op : source.instructions()) {
      const Values operands = op->OperandsIn(values);
      const std::optional<Sharding>& wish = wishes[op->id()];
      e_.set_origin(op->origin());
      ASSIGN_OR_RETURN(values.emplace_back(), op->Is(kParameter) ? arguments[op->integer(Attr::kIndex)]
                                                                 : Visit(*op, operands, wish ? &*wish : nullptr));
    }
    return values[source.root()->id()];
  }

  HloComputation* Finish(Value* result, Shardings shardings) {
    e_.computation().set_root(ToShards(result, shardings));
    e_.computation().RemoveDeadInstructions();
    return &e_.computation();
  }

 private:
  // By id, what the first reshard of each instruction's arrays asks for.
  absl::StatusOr<std::vector<std::optional<Sharding>>> WishesIn(const HloComputation& source) const {
    std::vector<std::optional<Sharding>> wishes(source.size());
    for (const HloInstruction* x : source.instructions()) {
      if (!x->Is(kReshard) || !x->shape().IsArray() || !x->shape().Compatible(x->operand(0)->shape())) continue;
      const HloInstruction* maker = x->operand(0)->Is(kGetTupleElement) ? x->operand(0)->operand(0) : x->operand(0);
      const absl::StatusOr<std::vector<Sharding>> shardings = ShardingsOf(*x, e_.module().grid().partitions);
      RETURN_IF_ERROR(Blame(*x, shardings.status()));
      if (!wishes[maker->id()]) wishes[maker->id()] = {shardings->front().dims};
    }
    return wishes;
  }

  Value* NewValue(Shard shard) { return &values_.emplace_back(Value{{std::move(shard)}}); }

  // The two below take a sharding for each leaf from the front of `shardings`.
  Value* TakeFromShards(HloInstruction* shard, const Shape& whole, Shardings& shardings) {
    if (whole.IsTuple()) {
      Value& value = values_.emplace_back();
      for (int64_t i = 0; i < std::ssize(whole.tuple_shapes()); ++i)
        value.elements.push_back(TakeFromShards(e_.Element(shard, i), whole.tuple_shapes(i), shardings));
      return &value;
    }
    const Sharding& sharding = std::exchange(shardings, shardings.subspan(1))[0];
    return NewValue(e_.Reduce({shard, ToInts(whole.dimensions()), {sharding.dims}}, kAdd, sharding.summands));
  }

  HloInstruction* TakeToShards(Value* value, Shardings& shardings) {
    if (value->is_tuple()) {
      Instructions elements;
      for (Value* element : value->elements) elements.push_back(TakeToShards(element, shardings));
      return e_.Tuple(elements);
    }
    const Sharding& sharding = std::exchange(shardings, shardings.subspan(1))[0];
    HloInstruction* shard = Reshard(*value, {sharding.dims}).data;
    if (sharding.summands.is_whole()) return shard;
    return e_.OnFirstOnly(shard, sharding.summands, MakeConstant(e_, Literal(Shape(shard->type(), {}))));
  }

  Value* FromShards(HloInstruction* shard, const Shape& whole, Shardings shardings) {
    return TakeFromShards(shard, whole, shardings);
  }
  HloInstruction* ToShards(Value* value, Shardings shardings) { return TakeToShards(value, shardings); }
  Value* FromWhole(HloInstruction* whole) {
    return FromShards(whole, whole->shape(), Sharding::AllWhole(whole->shape()));
  }

  Shard Reshard(Value& value, const Sharding& wanted) {
    if (const auto same = std::ranges::find(value.forms, wanted, &Shard::sharding); same != value.forms.end())
      return *same;
    const auto local =
        std::ranges::find_if(value.forms, [&](const Shard& x) { return ShardEmitter::IsLocal(x, wanted); });
    return value.forms.emplace_back(e_.Reshard(local != value.forms.end() ? *local : value.forms[0], wanted));
  }

  absl::StatusOr<Value*> Visit(const HloInstruction& op, const Values& operands, const Sharding* wanted) {
    switch (op.opcode()) {
      case kTuple:
        return &values_.emplace_back(Value{{}, operands});
      case kGetTupleElement:
        return operands[0]->elements[op.integer(Attr::kIndex)];
      case kCopy:
        return operands[0];
      case kOptimizationBarrier: {
        const std::vector<Sharding> shardings = HowCut(operands[0]);
        HloInstruction* shard = ToShards(operands[0], shardings);
        return FromShards(e_.Make(op.opcode(), shard->shape(), {shard}), op.shape(), shardings);
      }
      case kWhile:
        return While(op, operands[0]);
      case kConditional:
        return Conditional(op, operands);
      case kPerShard:
      case kReshard:
        return Marker(op, operands);
      default:
        return Operation(op, operands, wanted);
    }
  }

  [[gnu::noinline]] absl::StatusOr<Value*> Operation(const HloInstruction& op, const Values& operands,
                                                     const Sharding* wanted) {
    if (HasTrait(op.opcode(), kTakesTuples)) return OnWholeArrays(op, operands);
    std::vector<Sharding> have;
    for (const Value* operand : operands) have.push_back(operand->sharding());
    HloComputation parts("parts");
    Emitter whole(e_.module(), parts);
    whole.set_origin(op.origin());
    if (Decompose(whole, op, have, wanted)) return Inline(parts, operands, wanted);
    const auto operand = [&](int64_t i, const Sharding& sharding) { return Reshard(*operands[i], sharding); };
    const std::optional<std::vector<Shard>> results = EmitOnShards(e_, op, have, wanted, operand);
    if (!results) return OnWholeArrays(op, operands);
    Values elements;
    for (const Shard& result : *results) elements.push_back(NewValue(result));
    return op.shape().IsTuple() ? &values_.emplace_back(Value{{}, elements}) : elements[0];
  }

  Value* OnWholeArrays(const HloInstruction& op, const Values& operands) {
    const bool takes_shards = op.Is(kCustomCall) && op.attributes().string(Attr::kTarget) == kPartitionedCallback;
    Instructions inputs;
    for (int64_t i = 0; i < op.operand_count(); ++i)
      inputs.push_back(
          ToShards(operands[i], takes_shards ? HowCut(operands[i]) : Sharding::AllWhole(op.operand(i)->shape())));
    HloInstruction* result = e_.Copy(op, inputs);
    if (op.Is(kRng) && !e_.is_per_shard)  // Each partition draws its own.
      result = e_.Make(kCollectiveBroadcast, op.shape(), {result}, Attributes().SetInt(Attr::kChannelId, 1));
    return FromWhole(result);
  }

  // Shardy cuts less than it could where the pieces would differ in size, so an array that is cut further stays so.
  Value* Wish(Value& value, const Sharding& wanted) {
    if (std::ranges::equal(value.sharding().dims, wanted.dims, Refines)) return &value;
    Value* cut = NewValue(Reshard(value, {wanted.dims}));
    cut->forms.insert(cut->forms.end(), value.forms.begin(), value.forms.end());
    return cut;
  }

  absl::StatusOr<Value*> Marker(const HloInstruction& op, const Values& operands) {
    const absl::StatusOr<std::vector<Sharding>> all = ShardingsOf(op, e_.module().grid().partitions);
    RETURN_IF_ERROR(Blame(op, all.status()));
    if (op.Is(kReshard) && op.shape().IsArray() && op.shape().Compatible(op.operand(0)->shape()) &&
        all->front() == all->back())
      return Wish(*operands[0], all->front());
    Shardings shardings = *all;
    Instructions shards;
    for (Value* operand : operands) shards.push_back(TakeToShards(operand, shardings));
    const Shape result = ShapeOfShard(op.shape(), shardings);
    if (op.Is(kReshard) && op.shape().Compatible(op.operand(0)->shape()) && shards[0]->shape().Compatible(result))
      return FromShards(shards[0], op.shape(), shardings);
    if (op.callees().size() != 1 || !op.callee()->root()->shape().Compatible(result) ||
        !TupleOfShapes(op.callee()->parameters()).Compatible(TupleOfShapes(shards))) {
      return InvalidArgument(op.Where(), ": the region does not take and give the shapes of shards");
    }
    Values arguments;
    for (HloInstruction* shard : shards) arguments.push_back(FromWhole(shard));
    const bool was_per_shard = std::exchange(e_.is_per_shard, true);
    ASSIGN_OR_RETURN(Value * own, Inline(*op.callee(), arguments));
    e_.is_per_shard = was_per_shard;
    return FromShards(ToShards(own, Sharding::AllWhole(result)), op.shape(), shardings);
  }

  // A callee with one parameter, which is written but for its root.
  struct OpenCallee {
    std::unique_ptr<Partitioner> partitioner;
    Value* parameter;
    Value* result;
  };

  absl::StatusOr<OpenCallee> Open(const HloComputation& callee, Shardings shardings, bool is_loop) {
    auto inner = std::make_unique<Partitioner>(e_.module(), callee.name(), visits_left_, loops_ + is_loop);
    inner->e_.is_per_shard = e_.is_per_shard;
    Value* parameter = inner->AddParameter(callee.parameter(0)->shape(), shardings);
    ASSIGN_OR_RETURN(Value * result, inner->Inline(callee, {parameter}));
    return OpenCallee{std::move(inner), parameter, result};
  }

  // State takes the sharding that the body gives it. What the body only reads, and gathers, is
  // gathered once before the loop. Returns whether anything changed.
  static bool LearnFromBody(const OpenCallee& body, std::vector<Sharding>& state) {
    const Values before = LeavesOf(body.parameter);
    const Values after = LeavesOf(body.result);
    bool changed = false;
    for (size_t i = 0; i < state.size(); ++i) {
      Sharding better = IsWhole(after[i]->sharding()) ? state[i] : after[i]->sharding();
      for (const Shard& form : before[i]->forms) {
        if (before[i] == after[i] && form.sharding.Tiles().pieces < better.Tiles().pieces) better = form.sharding;
      }
      changed = std::exchange(state[i], better) != better || changed;
    }
    return changed;
  }

  absl::StatusOr<Value*> While(const HloInstruction& op, Value* initial) {
    std::vector<Sharding> state = HowCut(initial);
    ASSIGN_OR_RETURN(OpenCallee body, Open(*op.callee(1), state, /*is_loop=*/true));
    for (int i = 0; i < kMaxRewritesOfBody && loops_ < kMaxRewrittenLoop && LearnFromBody(body, state); ++i) {
      ASSIGN_OR_RETURN(body, Open(*op.callee(1), state, /*is_loop=*/true));
    }
    ASSIGN_OR_RETURN(const OpenCallee condition, Open(*op.callee(0), state, /*is_loop=*/true));
    HloInstruction* shards = ToShards(initial, state);
    return FromShards(e_.Make(kWhile, shards->shape(), {shards}, {},
                              {condition.partitioner->Finish(condition.result, {Sharding::Whole(0)}),
                               body.partitioner->Finish(body.result, state)}),
                      op.shape(), state);
  }

  // Each result is cut as the first branch that cuts it has it.
  absl::StatusOr<Value*> Conditional(const HloInstruction& op, const Values& operands) {
    Instructions shards;
    for (Value* operand : operands) shards.push_back(ToShards(operand, HowCut(operand)));
    std::vector<OpenCallee> branches;
    std::vector<Sharding> results = Sharding::AllWhole(op.shape());
    for (size_t i = 1; i < operands.size(); ++i) {
      ASSIGN_OR_RETURN(OpenCallee branch, Open(*op.callees()[i - 1], HowCut(operands[i]), /*is_loop=*/false));
      const Values leaves = LeavesOf(branch.result);
      for (size_t k = 0; k < leaves.size(); ++k) {
        if (IsWhole(results[k])) results[k] = leaves[k]->sharding();
      }
      branches.push_back(std::move(branch));
    }
    std::vector<HloComputation*> callees;
    for (const OpenCallee& branch : branches) callees.push_back(branch.partitioner->Finish(branch.result, results));
    return FromShards(e_.Make(kConditional, ShapeOfShard(op.shape(), results), shards, {}, callees), op.shape(),
                      results);
  }

  ShardEmitter e_;
  int64_t& visits_left_;
  const int loops_;  // Around this computation.
  std::deque<Value> values_;
};

// A donation is lost if the two sides are cut into different numbers of pieces.
void KeepAliasesThatFit(HloModule& module) {
  ProgramShape shape = module.entry_computation()->program_shape();
  const std::vector<Shape> results = shape.result.Leaves();
  const std::vector<Shape> parameters = Shape(std::move(shape.parameters)).Leaves();
  std::vector<InputOutputAlias> aliases = module.aliases();
  std::erase_if(aliases, [&](InputOutputAlias alias) {
    return results[alias.result_leaf].bytes() != parameters[alias.parameter_leaf].bytes();
  });
  module.set_aliases(std::move(aliases));
}

}  // namespace

absl::StatusOr<std::vector<Sharding>> Partition(HloModule& module) {
  if (!module.entry_computation()->root()->Is(kShardedEntry)) return std::vector<Sharding>();
  RETURN_IF_ERROR(InlineCalls().run(module).status());
  FoldSlicesOfPads(module);
  const HloInstruction& call = *module.entry_computation()->root();
  if (module.grid().replicas > 1) return Unimplemented("a program with shardings must have one replica");
  if (call.operands() != module.entry_computation()->parameters())
    return InvalidArgument(call.Where(), ": a sharded-entry must pass the parameters to its callee");
  ASSIGN_OR_RETURN(std::vector<Sharding> all, ShardingsOf(call, module.grid().partitions));

  int64_t visits_left = kSpareVisits;
  for (const HloComputation* computation : module.computations())
    visits_left += kMaxVisitsOfEachInstruction * computation->size();
  Partitioner entry(module, call.callee()->name(), visits_left, /*loops=*/0);
  Shardings shardings = all;
  Values arguments;
  for (const HloInstruction* parameter : call.operands()) {
    arguments.push_back(entry.AddParameter(parameter->shape(), shardings));
    shardings.remove_prefix(parameter->shape().Leaves().size());
  }
  ASSIGN_OR_RETURN(Value * result, entry.Inline(*call.callee(), arguments));
  module.set_entry_computation(entry.Finish(result, shardings));
  module.RemoveDeadComputations();
  KeepAliasesThatFit(module);
  return all;
}

}  // namespace xla
