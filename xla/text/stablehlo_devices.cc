// The operations that are about several devices: StableHLO's collectives, and Shardy's.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "xla/ir/attribute_syntax.h"
#include "xla/ir/participants.h"
#include "xla/text/stablehlo_regions.h"

namespace xla::text {
namespace {

using enum HloOpcode;

// A matrix with a row for each group, which -1 may pad.
std::vector<Ints> ReadListedGroups(Scanner& in) {
  const size_t start = in.Offset();
  const auto [shape, literal] = mlir::ReadDense(in);
  if (shape.rank() != 2 || !IsSigned(shape.element_type()) || shape.elements() > 2 * kMaxGridSize)
    in.FailAt(start, InvalidArgument("expected a matrix of the ids of devices"));
  std::vector<Ints> groups;
  for (int64_t i = 0; in.ok() && i < shape.elements(); ++i) {
    if (i % shape.dimensions(1) == 0) groups.emplace_back();
    if (const int64_t id = literal.GetInteger(literal.shape().rank() == 0 ? 0 : i); id != -1)
      groups.back().push_back(id);
  }
  return groups;
}

Attributes ReadParticipants(const OperationSite& site, HloOpcode opcode, const Meshes& meshes) {
  Scanner& in = site.attributes.At(opcode == kCollectivePermute ? "source_target_pairs" : "replica_groups");
  Attributes attributes = WithGroups(in.Peek() == '#' ? meshes.ReadGroups(in) : ReadListedGroups(in));
  if (site.attributes.Seek("channel_handle")) {
    const size_t start = in.Offset();
    mlir::AttributeList fields;
    in.Expect("#stablehlo.channel_handle");
    mlir::ReadDictionary(in, '<', '>', fields);
    attributes.SetInt(Attr::kChannelId, mlir::AttributeReader(in, fields, start).Integer("handle"));
  }
  attributes.SetInt(Attr::kUseGlobalDeviceIds, site.attributes.Seek("use_global_device_ids"));
  return attributes;
}

// HLO joins the pieces along the dimension that it split, so they are moved from there.
HloInstruction* AllToAll(const OperationSite& site, HloInstruction* x, Attributes attributes) {
  const Maker& maker = site.maker;
  const int64_t split = site.attributes.Integer("split_dimension");
  const int64_t joined = site.attributes.Integer("concat_dimension");
  const int64_t count = site.attributes.Integer("split_count");
  const int64_t rank = x->shape().rank();
  const IntSpan sizes = attributes.ints(Attr::kGroupSizes);
  if (split < 0 || split >= rank || joined < 0 || joined >= rank || count < 1 || count > kMaxGridSize ||
      x->dims()[split] % count != 0 || (!sizes.empty() && sizes[0] != count)) {
    return maker.Fail(InvalidArgument("the dimensions and split_count do not fit the groups and ", x->shape()));
  }
  x = maker.Make(kAllToAll, {x}, attributes.SetInt(Attr::kDimension, split));
  if (split == joined || !maker.ok()) return x;
  Ints dims = ToInts(x->dims());
  dims[split] /= count;
  Ints pieces = dims;
  pieces.insert(pieces.begin() + split, count);
  Ints order = Complement(rank + 1, {split});
  order.insert(order.begin() + joined, split);
  x = maker.Make(kTranspose, {maker.Reshape(x, pieces)}, Attributes().SetInts(Attr::kDimensions, order));
  if (__builtin_mul_overflow(dims[joined], count, &dims[joined])) dims[joined] = -1;
  return maker.Reshape(x, dims);
}

HloInstruction* Zeros(const Maker& maker, const Shape& shape) {
  if (shape.IsToken()) return maker.Make(kAfterAll, {});
  if (shape.IsArray()) return maker.Broadcast(maker.Constant(Literal(shape.WithDimensions({}))), shape.dimensions());
  Instructions elements;
  for (const Shape& element : shape.tuple_shapes()) elements.push_back(Zeros(maker, element));
  return maker.Make(kTuple, elements);
}

HloInstruction* BroadcastLeaves(const Maker& maker, HloInstruction* value, const Attributes& attributes) {
  if (!value->shape().IsTuple())
    return value->shape().IsToken() ? value : maker.Make(kCollectiveBroadcast, {value}, attributes);
  Instructions elements;
  for (int64_t i = 0; i < std::ssize(value->shape().tuple_shapes()); ++i)
    elements.push_back(BroadcastLeaves(maker, maker.Element(value, i), attributes));
  return maker.Make(kTuple, elements);
}

// It changes no value, so it may leave a dimension whole that has fewer elements than pieces.
HloInstruction* Resharded(const Maker& maker, HloInstruction* x, const Sharding& wanted) {
  Sharding sharding = {wanted.dims};
  for (size_t i = 0; i < sharding.dims.size(); ++i) {
    if (x->dims()[i] < sharding.dims[i].pieces) sharding.dims[i] = {};
  }
  if (std::ranges::all_of(sharding.dims, &Split::is_whole)) return x;
  return maker.MakeAs(x->shape(), kReshard, {x}, WithShardings({sharding, sharding}));
}

}  // namespace

HloInstruction* RegionMaker::MakeCollective(const mlir::Operation& op, const OperationSite& site, HloOpcode opcode) {
  const Maker& maker = site.maker;
  const std::vector<Shape> declared = site.result.Leaves();
  if (!site.HasArrays(std::max<size_t>(declared.size(), 1))) return nullptr;
  if (declared.empty()) return maker.Fail(InvalidArgument("expected a result"));
  Attributes attributes = ReadParticipants(site, opcode, meshes_);
  if (opcode == kAllGather || opcode == kReduceScatter) {
    attributes.SetInt(Attr::kDimension,
                      site.attributes.Integer(opcode == kAllGather ? "all_gather_dim" : "scatter_dimension"));
  }
  std::vector<HloComputation*> reducer;
  if (opcode == kAllReduce || opcode == kReduceScatter) {
    if (op.regions.size() != 1 || !PassedCaptures(op.regions).empty())
      return maker.Fail(InvalidArgument(op.name, " needs a region that uses only constants from outside"));
    reducer = {MakeCombiner(op.regions[0], {}, maker)};
  }
  Instructions results;
  for (size_t i = 0; maker.ok() && i < declared.size(); ++i) {
    HloInstruction* x = site.operands[i];
    if (!reducer.empty()) x = Promoted(maker, {x}, op.regions[0])[0];
    results.push_back(opcode == kAllToAll ? AllToAll(site, x, attributes)
                                          : maker.MakeAs(declared[i], opcode, {x}, attributes, reducer));
  }
  return maker.Pack(results);
}

HloInstruction* RegionMaker::MakePerShard(const mlir::Operation& op, const OperationSite& site) {
  if (op.regions.size() != 1 || !op.regions[0].captures.empty())
    return site.maker.Fail(InvalidArgument(op.name, " needs a region that uses nothing from outside"));
  const AxisNames axes = Meshes::ReadAxisNames(site.attributes.At("manual_axes"));
  std::vector<Shape> results;
  for (const Shape* type : op.result_types) results.push_back(*type);
  std::vector<Sharding> shardings;
  meshes_.ReadShardings(site.attributes.At("in_shardings"), TupleOfShapes(site.operands).tuple_shapes(), shardings,
                        &axes);
  meshes_.ReadShardings(site.attributes.At("out_shardings"), results, shardings, &axes);
  HloComputation* body =
      MakeComputation("per_shard", site.maker, op.regions[0], {}, Results::kOwn,
                      [&](const Maker& inner) { return Inputs{inner.Parameters(op.regions[0].argument_types), {}}; });
  return site.maker.MakeAs(site.result, kPerShard, site.operands, WithShardings(shardings), {body});
}

HloInstruction* RegionMaker::MakeReshard(const OperationSite& site) const {
  HloInstruction* x = site.maker.Pack(site.operands);
  if (!meshes_.has_shards() || !x->shape().IsArray() || !site.attributes.Seek("sharding")) return x;
  std::vector<Sharding> wanted;
  meshes_.ReadSharding(site.attributes.At("sharding"), x->shape(), wanted);
  return Resharded(site.maker, x, wanted[0]);
}

// Propagation notes on each operation how its results are cut. A constant or an iota is free to cut in any way.
void RegionMaker::ApplyShardings(const mlir::Operation& op, const OperationSite& site) {
  if (!meshes_.has_shards() || op.result_types.empty() || !site.attributes.Seek("sdy.sharding") ||
      std::ranges::any_of(op.result_types, [](const Shape* type) { return !type->IsArray(); })) {
    return;
  }
  std::vector<Sharding> shardings;
  meshes_.ReadShardings(site.attributes.At("sdy.sharding"), site.result.Leaves(), shardings, nullptr);
  for (size_t i = 0; in_.ok() && i < shardings.size(); ++i) {
    HloInstruction*& value = values_[op.first_result + i];
    if (!value->Is(kConstant) && !value->Is(kIota)) value = Resharded(site.maker, value, shardings[i]);
  }
}

// A call that is placed on one partition, as JAX's callbacks are, runs there alone and sends the others its results.
HloInstruction* RegionMaker::MakePlacedCustomCall(const OperationSite& site,
                                                  absl::Span<HloComputation* const> callees) {
  const std::optional<int64_t> partition =
      meshes_.has_shards() && site.attributes.Seek("sdy.sharding") ? meshes_.ReadOnlyPartition(in_) : std::nullopt;
  if (!partition || mlir::ReadSymbol(site.attributes.At("call_target_name")) == kPartitionedCallback)
    return MakeCustomCall(site, callees);
  const Maker& maker = site.maker;
  // All partitions must take part in gathering the operands.
  HloInstruction* operands = maker.Make(kTuple, site.operands);
  const std::vector<Sharding> whole = Sharding::AllWhole(TupleOfShapes({operands, operands}));
  operands = maker.MakeAs(operands->shape(), kReshard, {operands}, WithShardings(whole));

  const Maker here = maker.In(*module_.AddComputation("here"));
  HloInstruction* parameter = here.Parameter(operands->shape());
  const OperationSite inside = {here, site.attributes, here.Elements(parameter, 0, site.operands.size()), site.result};
  here.computation().set_root(MakeCustomCall(inside, callees));

  const Maker elsewhere = maker.In(*module_.AddComputation("elsewhere"));
  elsewhere.Parameter(Shape());
  elsewhere.computation().set_root(Zeros(elsewhere, site.result));

  HloInstruction* is_here = maker.Compare(ComparisonDirection::kEq, maker.Make(kPartitionId, {}),
                                          maker.Constant(Literal::FromInteger(U32, *partition)));
  HloInstruction* result = maker.Make(kConditional, {is_here, operands, maker.Make(kTuple, {})}, {},
                                      {&here.computation(), &elsewhere.computation()});
  const Ints group = Joined({*partition}, Complement(meshes_.partitions(), {*partition}));
  return BroadcastLeaves(maker, result, WithGroups({group}).SetInt(Attr::kChannelId, 1));
}

void MarkShardedEntry(HloModule& module, absl::Span<const Sharding> shardings) {
  HloComputation* program = module.entry_computation();
  HloComputation* entry = module.AddComputation("sharded");
  for (const HloInstruction* parameter : program->parameters()) entry->AddParameter(parameter->shape());
  entry->Add(kShardedEntry, program->root()->shape(), entry->parameters(), WithShardings(shardings), {program});
  module.set_entry_computation(entry);
}

}  // namespace xla::text
