// Recursion in this file follows the nesting of tuples and the depth of calls, which the verifier limits.
#include "xla/passes/sharding/partition.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "xla/analysis/dimensions.h"
#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/ir/participants.h"
#include "xla/ir/verifier.h"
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

// The partitions that differ in `along`, and agree in `apart`. Where several hold the same, the kth holders go
// together, which keeps a group within one shard of an enclosing per-shard region.
Attributes GroupsAlong(const Split& along, const Split& apart) {
  const Split both = Combined(apart, along);
  const int64_t holders = std::ssize(both.piece_of) / both.pieces;
  std::vector<Ints> groups(apart.pieces * holders, Ints(along.pieces));
  Ints seen(both.pieces);
  for (int64_t partition = 0; partition < std::ssize(both.piece_of); ++partition) {
    const int64_t piece = both.piece_of[partition];
    groups[piece / along.pieces * holders + seen[piece]++][piece % along.pieces] = partition;
  }
  return WithGroups(groups).SetInt(Attr::kChannelId, 1).SetInt(Attr::kUseGlobalDeviceIds, true);
}

// A value of the source, as one partition has it.
struct Value {
  struct Form {
    Sharding sharding;  // Without summands.
    HloInstruction* shard;
  };

  bool is_tuple() const { return forms.empty(); }
  const Sharding& sharding() const { return forms[0].sharding; }

  std::vector<Form> forms;  // Of an array or token: as it was made, and then as its users have asked for it.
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
  struct Place {
    int loops = 0;
    bool is_per_shard = false;
  };

  Partitioner(HloModule& module, const std::string& name, int64_t& visits_left, Place place)
      : e_(module, *module.AddComputation(name)), visits_left_(visits_left), place_(place) {}

  Value* AddParameter(const Shape& whole, Shardings shardings) {
    return FromShards(e_.computation().AddParameter(ShapeOfShard(whole, shardings)), shardings);
  }

  absl::StatusOr<Value*> Inline(const HloComputation& source, const Values& arguments) {
    visits_left_ -= source.size();
    if (visits_left_ < 0)
      return absl::ResourceExhaustedError("the program shares its loops and branches too widely to be partitioned");
    Values values;
    for (const HloInstruction* op : source.instructions()) {
      const Values operands = op->OperandsIn(values);
      e_.set_origin(op->origin());
      ASSIGN_OR_RETURN(values.emplace_back(),
                       op->Is(kParameter) ? arguments[op->integer(Attr::kIndex)] : Visit(*op, operands));
    }
    return values[source.root()->id()];
  }

  HloComputation* Finish(Value* result, Shardings shardings) {
    e_.computation().set_root(ToShards(result, shardings));
    e_.computation().RemoveDeadInstructions();
    return &e_.computation();
  }

 private:
  // The two below take a sharding for each leaf from the front of `shardings`.
  Value* TakeFromShards(HloInstruction* shard, Shardings& shardings) {
    Value& value = values_.emplace_back();
    if (shard->shape().IsTuple()) {
      for (int64_t i = 0; i < std::ssize(shard->shape().tuple_shapes()); ++i)
        value.elements.push_back(TakeFromShards(e_.Element(shard, i), shardings));
      return &value;
    }
    const Sharding& sharding = std::exchange(shardings, shardings.subspan(1))[0];
    value.forms.push_back({{sharding.dims}, AllReduce(shard, kAdd, sharding.summands, sharding.Tiles())});
    return &value;
  }

  HloInstruction* TakeToShards(Value* value, Shardings& shardings) {
    if (value->is_tuple()) {
      Instructions elements;
      for (Value* element : value->elements) elements.push_back(TakeToShards(element, shardings));
      return e_.Tuple(elements);
    }
    const Sharding& sharding = std::exchange(shardings, shardings.subspan(1))[0];
    HloInstruction* shard = Reshard(*value, {sharding.dims});
    if (sharding.summands.is_whole()) return shard;
    HloInstruction* is_first = MakeCompare(e_, ComparisonDirection::kEq, OwnEntry(sharding.summands.piece_of), Zero());
    HloInstruction* zeros = MakeSplat(e_, Literal(Shape(shard->type(), {})), shard->dims());
    return MakeElementwise(e_, kSelect, {MakeBroadcast(e_, is_first, shard->dims()), shard, zeros});
  }

  Value* FromShards(HloInstruction* shard, Shardings shardings) { return TakeFromShards(shard, shardings); }
  HloInstruction* ToShards(Value* value, Shardings shardings) { return TakeToShards(value, shardings); }
  Value* FromWhole(HloInstruction* whole) { return FromShards(whole, Sharding::AllWhole(whole->shape())); }

  HloInstruction* Zero() { return MakeConstant(e_, Literal(Shape(S64, {}))); }

  HloInstruction* OwnEntry(IntSpan by_partition) {
    Literal table(Shape(S64, {std::ssize(by_partition)}));
    std::ranges::copy(by_partition, table.mutable_data<int64_t>().begin());
    if (!partition_) partition_ = e_.Make(kPartitionId, Shape(U32, {}));
    return MakeReshape(e_, MakeDynamicSlice(e_, MakeConstant(e_, std::move(table)), {partition_}, {1}), {});
  }

  HloInstruction* AllReduce(HloInstruction* x, HloOpcode opcode, const Split& along, const Split& apart) {
    if (along.is_whole()) return x;
    return e_.Make(kAllReduce, x->shape(), {x}, GroupsAlong(along, apart),
                   {MakeBinaryComputation(e_.module(), opcode, x->type())});
  }

  // Gathers the dimensions that are cut otherwise, and then slices.
  HloInstruction* Reshard(Value& value, const Sharding& wanted) {
    const auto find = [&](const Sharding& sharding) -> HloInstruction* {
      const auto form = std::ranges::find(value.forms, sharding, &Value::Form::sharding);
      return form == value.forms.end() ? nullptr : form->shard;
    };
    if (HloInstruction* known = find(wanted)) return known;
    auto [sharding, shard] = value.forms[0];
    Ints sizes = ToInts(shard->dims());
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sharding.dims[i].is_whole() || sharding.dims[i] == wanted.dims[i]) continue;
      const Split along = std::exchange(sharding.dims[i], {});
      sizes[i] *= along.pieces;
      if (HloInstruction* known = find(sharding)) {
        shard = known;
        continue;
      }
      shard = e_.Make(kAllGather, Shape(shard->type(), sizes), {shard},
                      GroupsAlong(along, sharding.Tiles()).SetInt(Attr::kDimension, i));
      value.forms.push_back({sharding, shard});
    }
    if (sharding == wanted) return shard;
    Instructions starts(sizes.size(), Zero());
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sharding.dims[i] == wanted.dims[i]) continue;
      sizes[i] /= wanted.dims[i].pieces;
      Ints offsets = wanted.dims[i].piece_of;
      for (int64_t& offset : offsets) offset *= sizes[i];
      starts[i] = OwnEntry(offsets);
    }
    return value.forms.emplace_back(Value::Form{wanted, MakeDynamicSlice(e_, shard, starts, sizes)}).shard;
  }

  absl::StatusOr<Value*> Visit(const HloInstruction& op, const Values& operands) {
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
        return FromShards(e_.Make(op.opcode(), shard->shape(), {shard}), shardings);
      }
      case kWhile:
        return While(op, operands[0]);
      case kConditional:
        return Conditional(op, operands);
      case kPerShard:
      case kReshard:
        return Marker(op, operands);
      default:
        break;
    }
    if (const std::optional<Factors> factors = FactorsOf(op)) return OnShards(op, *factors, operands);
    return OnWholeArrays(op, operands);
  }

  [[gnu::noinline]] Value* OnWholeArrays(const HloInstruction& op, const Values& operands) {
    Instructions wholes;
    for (int64_t i = 0; i < op.operand_count(); ++i)
      wholes.push_back(ToShards(operands[i], Sharding::AllWhole(op.operand(i)->shape())));
    HloInstruction* result = e_.Copy(op, wholes);
    if (op.Is(kRng) && !place_.is_per_shard)  // Each partition draws its own.
      result = e_.Make(kCollectiveBroadcast, op.shape(), {result}, Attributes().SetInt(Attr::kChannelId, 1));
    return FromWhole(result);
  }

  // A factor is cut as the largest operand has it, if that goes with the others. Those of the result choose first,
  // because they need no all-reduce.
  static std::map<int64_t, Split> ChooseSplits(const HloInstruction& op, const Factors& factors, const Values& operands,
                                               IntSpan result_dims) {
    Ints order = Sequence(op.operand_count());
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return op.operand(i)->shape().elements(); });
    std::map<int64_t, Split> chosen;
    Split used;
    for (const bool in_result : {true, false}) {
      for (const int64_t i : order) {
        for (size_t d = 0; d < factors.operands[i].size(); ++d) {
          const int64_t factor = factors.operands[i][d];
          const Split& split = operands[i]->sharding().dims[d];
          if (split.is_whole() || factor == kNoFactor || chosen.contains(factor)) continue;
          const int64_t place = PositionOf(factors.result, factor);
          if ((place >= 0) != in_result || (in_result && result_dims[place] % split.pieces != 0)) continue;
          if (Split both = Combined(used, split); IsEven(both)) {
            used = std::move(both);
            chosen[factor] = split;
          }
        }
      }
    }
    return chosen;
  }

  [[gnu::noinline]] Value* OnShards(const HloInstruction& op, const Factors& factors, const Values& operands) {
    const std::vector<Shape> results = op.shape().Leaves();
    std::map<int64_t, Split> splits = ChooseSplits(op, factors, operands, results[0].dimensions());
    const auto sharding_of = [&](IntSpan dims) {
      Sharding sharding;
      for (const int64_t factor : dims) sharding.dims.push_back(splits[factor]);
      return sharding;
    };
    Instructions shards;
    for (size_t i = 0; i < operands.size(); ++i)
      shards.push_back(Reshard(*operands[i], sharding_of(factors.operands[i])));
    const std::vector<Sharding> shardings(results.size(), sharding_of(factors.result));
    Split partial;
    for (const auto& [factor, split] : splits) {
      if (!Contains(factors.result, factor)) partial = Combined(partial, split);
    }
    Shape shape = ShapeOfShard(op.shape(), shardings);
    std::vector<HloComputation*> callees(op.callees().begin(), op.callees().end());
    // As on one device, a narrow float is rounded only in the total.
    const bool widens = !partial.is_whole() && IsNarrowFloat(op.type());
    if (widens) {
      shape = shape.WithType(F32);
      for (HloInstruction*& shard : shards) {
        if (shard->type() == op.type()) shard = MakeConvert(e_, shard, F32);
      }
      for (HloComputation*& callee : callees)
        callee = MakeBinaryComputation(e_.module(), factors.joins_partial_results, F32);
    }
    HloInstruction* result = e_.Make(op.opcode(), std::move(shape), shards,
                                     AttributesForShard(op, ShapeOfShard(results[0], shardings).dimensions()), callees);
    result = AllReduce(result, factors.joins_partial_results, partial, shardings[0].Tiles());
    return FromShards(widens ? MakeConvert(e_, result, op.type()) : result, shardings);
  }

  absl::StatusOr<Value*> Marker(const HloInstruction& op, const Values& operands) {
    const absl::StatusOr<std::vector<Sharding>> all = ShardingsOf(op, e_.module().grid().partitions);
    RETURN_IF_ERROR(Blame(op, all.status()));
    Shardings shardings = *all;
    Instructions shards;
    for (Value* operand : operands) shards.push_back(TakeToShards(operand, shardings));
    const Shape result = ShapeOfShard(op.shape(), shardings);
    if (op.Is(kReshard) && shards[0]->shape().Compatible(result)) return FromShards(shards[0], shardings);
    if (op.callees().size() != 1 || !op.callee()->root()->shape().Compatible(result) ||
        !TupleOfShapes(op.callee()->parameters()).Compatible(TupleOfShapes(shards))) {
      return InvalidArgument(op.Where(), ": the region does not take and give the shapes of shards");
    }
    Values arguments;
    for (HloInstruction* shard : shards) arguments.push_back(FromWhole(shard));
    const bool was_per_shard = std::exchange(place_.is_per_shard, true);
    ASSIGN_OR_RETURN(Value * own, Inline(*op.callee(), arguments));
    place_.is_per_shard = was_per_shard;
    return FromShards(ToShards(own, Sharding::AllWhole(result)), shardings);
  }

  // A callee with one parameter, which is written but for its root.
  struct OpenCallee {
    std::unique_ptr<Partitioner> partitioner;
    Value* parameter;
    Value* result;
  };

  absl::StatusOr<OpenCallee> Open(const HloComputation& callee, Shardings shardings, bool is_loop) {
    auto inner = std::make_unique<Partitioner>(e_.module(), callee.name(), visits_left_,
                                               Place{place_.loops + is_loop, place_.is_per_shard});
    Value* parameter = inner->AddParameter(callee.parameter(0)->shape(), shardings);
    ASSIGN_OR_RETURN(Value * result, inner->Inline(callee, {parameter}));
    return OpenCallee{std::move(inner), parameter, result};
  }

  // State that starts whole takes the sharding that the body gives it. What the body only reads, and gathers, is
  // gathered once before the loop. Returns whether anything changed.
  static bool LearnFromBody(const OpenCallee& body, std::vector<Sharding>& state) {
    const Values before = LeavesOf(body.parameter);
    const Values after = LeavesOf(body.result);
    bool changed = false;
    for (size_t i = 0; i < state.size(); ++i) {
      Sharding better = IsWhole(state[i]) ? after[i]->sharding() : state[i];
      for (const Value::Form& form : before[i]->forms) {
        if (before[i] == after[i] && form.shard->Is(kAllGather)) better = form.sharding;
      }
      changed = std::exchange(state[i], better) != better || changed;
    }
    return changed;
  }

  absl::StatusOr<Value*> While(const HloInstruction& op, Value* initial) {
    std::vector<Sharding> state = HowCut(initial);
    ASSIGN_OR_RETURN(OpenCallee body, Open(*op.callee(1), state, /*is_loop=*/true));
    for (int i = 0; i < kMaxRewritesOfBody && place_.loops < kMaxRewrittenLoop && LearnFromBody(body, state); ++i) {
      ASSIGN_OR_RETURN(body, Open(*op.callee(1), state, /*is_loop=*/true));
    }
    ASSIGN_OR_RETURN(const OpenCallee condition, Open(*op.callee(0), state, /*is_loop=*/true));
    HloInstruction* shards = ToShards(initial, state);
    return FromShards(e_.Make(kWhile, shards->shape(), {shards}, {},
                              {condition.partitioner->Finish(condition.result, {Sharding::Whole(0)}),
                               body.partitioner->Finish(body.result, state)}),
                      state);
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
    return FromShards(e_.Make(kConditional, ShapeOfShard(op.shape(), results), shards, {}, callees), results);
  }

  Emitter e_;
  int64_t& visits_left_;
  Place place_;
  std::deque<Value> values_;
  HloInstruction* partition_ = nullptr;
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
  const HloInstruction& call = *module.entry_computation()->root();
  if (module.grid().replicas > 1) return Unimplemented("a program with shardings must have one replica");
  if (call.operands() != module.entry_computation()->parameters())
    return InvalidArgument(call.Where(), ": a sharded-entry must pass the parameters to its callee");
  ASSIGN_OR_RETURN(std::vector<Sharding> all, ShardingsOf(call, module.grid().partitions));

  int64_t visits_left = kSpareVisits;
  for (const HloComputation* computation : module.computations())
    visits_left += kMaxVisitsOfEachInstruction * computation->size();
  Partitioner entry(module, call.callee()->name(), visits_left, {});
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
