#include "xla/text/stablehlo_regions.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/text/conventions.h"

namespace xla::text {
namespace {

using mlir::Operation;
using mlir::Region;

// For a composite that one of our opcodes replaces, the CHLO operation's name; otherwise empty.
std::string_view OwnComposite(const mlir::AttributeReader& attributes) {
  std::string_view name = mlir::ReadSymbol(attributes.At("name"));
  if (absl::ConsumePrefix(&name, "ferrule.")) return name;  // The JAX plugin hides functions from jaxlib in these.
  return absl::ConsumePrefix(&name, "chlo.") && HasOwnOpcode(name) ? name : "";
}

bool IsConstantOrSplat(const HloInstruction& value) {
  return (value.Is(HloOpcode::kBroadcast) ? *value.operand(0) : value).Is(HloOpcode::kConstant);
}

HloInstruction* MakeAgain(const HloInstruction& value, const Maker& maker) {
  if (value.Is(HloOpcode::kConstant)) return maker.Constant(value.literal());
  return maker.MakeAs(value.shape(), value.opcode(), {maker.Constant(value.operand(0)->literal())}, value.attributes());
}

Instructions Concatenated(absl::Span<const InstructionSpan> lists) {
  Instructions all;
  for (InstructionSpan list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Instructions ParametersLike(const Maker& maker, InstructionSpan values) {
  Instructions parameters;
  for (const HloInstruction* value : values) parameters.push_back(maker.Parameter(value->shape().WithDefaultLayout()));
  return parameters;
}

// `packed` has `own` results, and then one for each capture.
HloInstruction* WithoutCaptures(const Maker& maker, HloInstruction* packed, size_t own, size_t captures) {
  return captures == 0 ? packed : maker.Pack(maker.Elements(packed, 0, own));
}

bool HasRegions(const Operation& op, const Maker& maker, size_t count) {
  if (op.regions.size() != count) maker.Fail(InvalidArgument(op.name, " needs ", count, " regions"));
  return maker.ok();
}

}  // namespace

Instructions Promoted(const Maker& maker, InstructionSpan values, const Region& region) {
  Instructions promoted(values.begin(), values.end());
  for (size_t i = 0; i < std::min(values.size(), region.argument_types.size()); ++i) {
    const PrimitiveType from = values[i]->type();
    const PrimitiveType to = region.argument_types[i]->element_type();
    const bool same_kind = KindOf(from) == KindOf(to) || (IsInteger(from) && IsInteger(to));
    if (same_kind && BitWidth(from) <= BitWidth(to)) promoted[i] = maker.Convert(values[i], to);
  }
  return promoted;
}

std::vector<std::string_view> CalleesOf(const Operation& op, const mlir::AttributeReader& attributes) {
  if (op.name == "func.call") return {mlir::ReadSymbol(attributes.At("callee"))};
  if (op.name == "stablehlo.custom_call") return attributes.Symbols("called_computations");
  if (op.name == "stablehlo.composite" && OwnComposite(attributes).empty()) {
    return {mlir::ReadSymbol(attributes.At("decomposition"))};
  }
  return {};
}

RegionMaker::RegionMaker(Scanner& in, const mlir::Program& program, const Meshes& meshes, HloModule& module)
    : in_(in), program_(program), meshes_(meshes), module_(module), values_(program.value_count) {}

HloComputation* RegionMaker::MakeFunction(std::string_view name, const Operation& function) {
  HloComputation* computation = module_.AddComputation(std::string(name));
  const Maker maker = MakerFor(function, *computation);
  const Region& region = function.regions[0];
  computation->set_root(maker.Pack(MakeBody(region, maker.Parameters(region.argument_types), maker)));
  return functions_[name] = computation;
}

Maker RegionMaker::MakerFor(const Operation& op, HloComputation& computation) {
  auto origin = std::make_shared<Origin>();
  origin->name = op.result_name;
  origin->line = op.line;
  origin->column = op.column;
  if (op.location != 0) mlir::ReadLocation(in_, op.location, program_.aliases, *origin);
  return {in_, computation, std::move(origin)};
}

RegionMaker::Captures RegionMaker::PassedCaptures(absl::Span<const Region> regions) const {
  Captures passed;
  for (const Region& region : regions) {
    std::ranges::copy_if(region.captures, std::back_inserter(passed),
                         [&](mlir::ValueId id) { return !IsConstantOrSplat(*values_[id]); });
  }
  std::ranges::sort(passed);
  passed.erase(std::unique(passed.begin(), passed.end()), passed.end());
  return passed;
}

Instructions RegionMaker::ValuesOf(absl::Span<const mlir::ValueId> ids) const {
  Instructions values;
  values.reserve(ids.size());
  for (mlir::ValueId id : ids) values.push_back(values_[id]);
  return values;
}

HloComputation* RegionMaker::MakeComputation(std::string_view name, const Maker& outer, const Region& region,
                                             const Captures& passed, Results results,
                                             absl::FunctionRef<Inputs(const Maker&)> make_inputs) {
  HloComputation* computation = module_.AddComputation(std::string(name));
  const Maker maker = outer.In(*computation);
  const Inputs inputs = make_inputs(maker);
  const Instructions outside = ValuesOf(region.captures);
  for (mlir::ValueId id : region.captures) {
    const auto found = std::ranges::lower_bound(passed, id);
    const bool is_passed = found != passed.end() && *found == id;
    values_[id] = is_passed ? inputs.captures[found - passed.begin()] : MakeAgain(*values_[id], maker);
  }
  Instructions returned = MakeBody(region, inputs.arguments, maker);
  for (size_t i = 0; i < outside.size(); ++i) values_[region.captures[i]] = outside[i];
  if (results != Results::kOwn) returned = Concatenated({returned, inputs.captures});
  computation->set_root(results == Results::kTupleOfOwnAndCaptures ? maker.Make(HloOpcode::kTuple, returned)
                                                                   : maker.Pack(returned));
  return computation;
}

Instructions RegionMaker::MakeBody(const Region& region, InstructionSpan arguments, const Maker& maker) {
  const auto fits = [](const Shape* type, const HloInstruction* value) { return type->Compatible(value->shape()); };
  if (!std::ranges::equal(region.argument_types, arguments, fits)) {
    maker.Fail(InvalidArgument("the arguments of a region do not have the types of the values that it is given"));
  } else if (region.operations.empty() || !region.operations.back().name.ends_with(".return")) {
    maker.Fail(InvalidArgument("a region must end with a return"));
  }
  if (!in_.ok()) return {};
  std::ranges::copy(arguments, values_.begin() + region.first_argument);
  for (size_t i = 0; in_.ok() && i + 1 < region.operations.size(); ++i) {
    MakeOperation(region.operations[i], maker.computation());
  }
  return in_.ok() ? ValuesOf(region.operations.back().operands) : Instructions();
}

void RegionMaker::MakeOperation(const Operation& op, HloComputation& computation) {
  const Maker maker = MakerFor(op, computation);
  const mlir::AttributeReader attributes(in_, op.attributes, op.offset);
  OperationSite site{maker, attributes, ValuesOf(op.operands), {}};
  if (op.result_types.size() == 1) {
    site.result = *op.result_types[0];
  } else {
    std::vector<Shape> results;
    for (const Shape* type : op.result_types) results.push_back(*type);
    site.result = Shape(std::move(results));
  }
  HloInstruction* packed = Dispatch(op, site);
  // Front ends put attributes of their own on calls.
  if (op.name.starts_with("stablehlo.") && op.name != "stablehlo.custom_call" && op.name != "stablehlo.composite")
    attributes.RefuseUnknown(op.name);
  if (!in_.ok()) return;
  if (!packed->shape().Compatible(site.result)) {
    maker.Fail(InvalidArgument(op.name, " gives the shape ", Quote(packed->shape().ToString()), ", but its type says ",
                               Quote(site.result.ToString())));
  } else if (op.result_types.size() == 1) {
    values_[op.first_result] = packed;
  } else {
    // A tuple here was made only to hand over several results.
    const bool is_wrapper = packed->Is(HloOpcode::kTuple);
    for (int i = 0; i < op.result_types.size(); ++i) {
      values_[op.first_result + i] = is_wrapper ? packed->operand(i) : maker.Element(packed, i);
    }
  }
  if (in_.ok()) ApplyShardings(op, site);
}

HloInstruction* RegionMaker::Dispatch(const Operation& op, const OperationSite& site) {
  const Maker& maker = site.maker;
  std::string_view name = op.name;
  if (name.ends_with(".return"))
    return maker.Fail(InvalidArgument("a return must be the last operation of its region"));
  if (absl::ConsumePrefix(&name, "stablehlo.")) {
    if (name == "composite" || name == "custom_call") return MakeCall(op, site);
    if (name == "while") return MakeWhile(op, site);
    if (name == "if" || name == "case") return MakeConditional(op, site);
    if (name == "reduce") {
      return MakeReduction(op, site, HloOpcode::kReduce,
                           Attributes().SetInts(Attr::kDimensions, site.attributes.Integers("dimensions")));
    }
    if (name == "reduce_window") return MakeReduction(op, site, HloOpcode::kReduceWindow, ReadWindow(site));
    if (name == "scatter") return MakeScatter(op, site);
    if (name == "select_and_scatter") return MakeSelectAndScatter(op, site);
    if (name == "sort") return MakeSortOrMap(op, site, HloOpcode::kSort);
    if (name == "map") return MakeSortOrMap(op, site, HloOpcode::kMap);
    if (name == "all_gather") return MakeCollective(op, site, HloOpcode::kAllGather);
    if (name == "all_reduce") return MakeCollective(op, site, HloOpcode::kAllReduce);
    if (name == "all_to_all") return MakeCollective(op, site, HloOpcode::kAllToAll);
    if (name == "collective_broadcast") return MakeCollective(op, site, HloOpcode::kCollectiveBroadcast);
    if (name == "collective_permute") return MakeCollective(op, site, HloOpcode::kCollectivePermute);
    if (name == "reduce_scatter") return MakeCollective(op, site, HloOpcode::kReduceScatter);
    return MakeStableHlo(name, site);
  }
  if (name == "func.call") return MakeCall(op, site);
  if (name == "arith.constant" || name == "sdy.constant") return MakeStableHlo("constant", site);
  if (absl::ConsumePrefix(&name, "chlo.")) return MakeChlo(name, site);
  if (name == "sdy.sharding_constraint" || name == "sdy.reshard") return MakeReshard(site);
  if (name == "sdy.manual_computation" && meshes_.has_shards()) return MakePerShard(op, site);
  if (name == "sdy.propagation_barrier") return maker.Pack(site.operands);
  if (name == "sdy.sharding_group") return maker.Pack({});
  if (name == "sdy.manual_computation" || name == "sdy.named_computation") {
    return HasRegions(op, maker, 1) ? maker.Pack(MakeBody(op.regions[0], site.operands, maker)) : nullptr;
  }
  return maker.Fail(UnknownOperation(op.name));
}

HloInstruction* RegionMaker::MakeCall(const Operation& op, const OperationSite& site) {
  std::vector<HloComputation*> callees;
  for (std::string_view name : CalleesOf(op, site.attributes)) {
    if (!in_.ok()) return nullptr;
    callees.push_back(functions_.at(name));
  }
  if (op.name == "stablehlo.custom_call") return MakePlacedCustomCall(site, callees);
  if (!callees.empty()) return site.maker.Make(HloOpcode::kCall, site.operands, {}, callees);
  const mlir::AttributeList entries = site.attributes.Dictionary("composite_attributes");
  const mlir::AttributeReader attributes(in_, entries, op.offset);
  return MakeChlo(OwnComposite(site.attributes), {site.maker, attributes, site.operands, site.result});
}

HloInstruction* RegionMaker::MakeWhile(const Operation& op, const OperationSite& site) {
  const Maker& maker = site.maker;
  if (!HasRegions(op, maker, 2)) return nullptr;
  const Captures captures = PassedCaptures(op.regions);
  const size_t own = site.operands.size();
  HloInstruction* state = maker.Make(HloOpcode::kTuple, Concatenated({site.operands, ValuesOf(captures)}));
  const auto unpack = [&](const Maker& inner) {
    HloInstruction* parameter = inner.Parameter(state->shape());
    return Inputs{inner.Elements(parameter, 0, own), inner.Elements(parameter, own, captures.size())};
  };
  HloComputation* condition = MakeComputation("condition", maker, op.regions[0], captures, Results::kOwn, unpack);
  HloComputation* body =
      MakeComputation("body", maker, op.regions[1], captures, Results::kTupleOfOwnAndCaptures, unpack);
  HloInstruction* loop = maker.Make(HloOpcode::kWhile, {state}, {}, {condition, body});
  return captures.empty() && own != 1 ? loop : maker.Pack(maker.Elements(loop, 0, own));
}

HloInstruction* RegionMaker::MakeConditional(const Operation& op, const OperationSite& site) {
  if (!site.HasArrays(1)) return nullptr;
  if ((site.operands[0]->type() == PRED) != (op.name == "stablehlo.if")) {
    return site.maker.Fail(InvalidArgument("an if needs a tensor<i1>, and a case a tensor<i32>"));
  }
  Instructions operands = site.operands;
  std::vector<HloComputation*> branches;
  for (const Region& region : op.regions) {
    if (!in_.ok()) return nullptr;
    const Captures captures = PassedCaptures({&region, 1});
    operands.push_back(site.maker.Pack(ValuesOf(captures)));
    branches.push_back(MakeComputation("branch", site.maker, region, captures, Results::kOwn, [&](const Maker& inner) {
      return Inputs{{}, inner.Unpack(ParametersLike(inner, {operands.back()})[0], std::ssize(captures))};
    }));
  }
  return site.maker.Make(HloOpcode::kConditional, operands, {}, branches);
}

Instructions RegionMaker::SpreadCaptures(const Captures& captures, const OperationSite& site, IntSpan sizes) const {
  Instructions arrays = ValuesOf(captures);
  for (HloInstruction*& value : arrays) {
    const bool is_scalar = value->shape().IsArray() && value->dims().empty();
    value = is_scalar ? site.maker.Broadcast(value, sizes)
                      : site.maker.Fail(Unimplemented("the region may use only scalars and constants from outside"));
  }
  return arrays;
}

// The captures join both halves of the parameters, and the results.
HloComputation* RegionMaker::MakeCombiner(const Region& region, const Captures& captures, const Maker& maker) {
  const Instructions outside = ValuesOf(captures);
  return MakeComputation("combine", maker, region, captures, Results::kOwnAndCaptures, [&](const Maker& inner) {
    const absl::Span<const Shape* const> types = region.argument_types;
    const Instructions firsts = inner.Parameters(types.first(types.size() / 2));
    const Instructions inside = ParametersLike(inner, outside);
    const Instructions seconds = inner.Parameters(types.subspan(types.size() / 2));
    ParametersLike(inner, outside);
    return Inputs{Concatenated({firsts, seconds}), inside};
  });
}

HloComputation* RegionMaker::MakeAppliedCombiner(const OperationSite& site) {
  const std::string_view name = absl::StripPrefix(site.attributes.At("applies").PeekWord(), "stablehlo.");
  HloComputation* computation = module_.AddComputation(std::string(name));
  const Maker maker = site.maker.In(*computation);
  const Instructions parameters = ParametersLike(maker, {site.operands.back(), site.operands.back()});
  const std::optional<HloOpcode> opcode = ElementwiseOpcode(name);
  computation->set_root(opcode ? maker.Make(*opcode, parameters) : maker.Fail(UnknownOperation(name)));
  return computation;
}

HloInstruction* RegionMaker::MakeReduction(const Operation& op, const OperationSite& site, HloOpcode opcode,
                                           Attributes attributes) {
  const Maker& maker = site.maker;
  const size_t count = std::max<size_t>(site.operands.size() / 2, 1);
  if (!site.HasArrays(2 * count)) return nullptr;
  if (site.attributes.Seek("applies")) {
    return maker.Make(opcode, site.operands, std::move(attributes), {MakeAppliedCombiner(site)});
  }
  if (!HasRegions(op, maker, 1)) return nullptr;
  const Region& region = op.regions[0];
  const Captures captures = PassedCaptures(op.regions);
  const Instructions operands =
      Concatenated({Promoted(maker, InstructionSpan(site.operands).first(count), region),
                    SpreadCaptures(captures, site, site.operands[0]->dims()),
                    Promoted(maker, InstructionSpan(site.operands).last(count), region), ValuesOf(captures)});
  HloInstruction* packed = maker.Make(opcode, operands, std::move(attributes), {MakeCombiner(region, captures, maker)});
  return WithoutCaptures(maker, packed, count, captures.size());
}

HloInstruction* RegionMaker::MakeScatter(const Operation& op, const OperationSite& site) {
  const Maker& maker = site.maker;
  const size_t count = std::max<size_t>(site.operands.size() / 2, 1);
  if (!site.HasArrays(2 * count + 1) || !HasRegions(op, maker, 1)) return nullptr;
  const Region& region = op.regions[0];
  const Captures captures = PassedCaptures(op.regions);
  const InstructionSpan given = site.operands;
  const Instructions operands =
      Concatenated({Promoted(maker, given.first(count), region), SpreadCaptures(captures, site, given.front()->dims()),
                    given.subspan(count, 1), Promoted(maker, given.last(count), region),
                    SpreadCaptures(captures, site, given.back()->dims())});
  HloComputation* combiner = MakeCombiner(region, captures, maker);
  return WithoutCaptures(maker, maker.Make(HloOpcode::kScatter, operands, ReadScatter(site), {combiner}), count,
                         captures.size());
}

HloInstruction* RegionMaker::MakeSelectAndScatter(const Operation& op, const OperationSite& site) {
  const Maker& maker = site.maker;
  if (!site.HasArrays(3) || !HasRegions(op, maker, 2)) return nullptr;
  if (!PassedCaptures(op.regions).empty()) {
    return maker.Fail(Unimplemented("the regions of a select_and_scatter may use only constants from outside"));
  }
  // HLO has one type for all three operands. Where the scatter's is wider, the select narrows its arguments again.
  Instructions operands;
  for (HloInstruction* operand : site.operands) operands.push_back(Promoted(maker, {operand}, op.regions[1])[0]);
  HloComputation* select = MakeComputation("select", maker, op.regions[0], {}, Results::kOwn, [&](const Maker& inner) {
    Instructions arguments = ParametersLike(inner, {operands[2], operands[2]});
    for (HloInstruction*& argument : arguments) argument = inner.Convert(argument, site.operands[0]->type());
    return Inputs{arguments, {}};
  });
  HloComputation* scatter = MakeCombiner(op.regions[1], {}, maker);
  return maker.Make(HloOpcode::kSelectAndScatter, operands, ReadWindow(site), {select, scatter});
}

HloInstruction* RegionMaker::MakeSortOrMap(const Operation& op, const OperationSite& site, HloOpcode opcode) {
  const Maker& maker = site.maker;
  if (!site.HasArrays(std::max<size_t>(site.operands.size(), 1)) || !HasRegions(op, maker, 1)) return nullptr;
  const bool is_sort = opcode == HloOpcode::kSort;
  const Captures captures = PassedCaptures(op.regions);
  const Instructions operands = Concatenated({site.operands, SpreadCaptures(captures, site, site.operands[0]->dims())});
  HloComputation* callee = MakeComputation(is_sort ? "compare" : "map", maker, op.regions[0], captures, Results::kOwn,
                                           [&](const Maker& inner) {
                                             Inputs inputs{inner.Parameters(op.regions[0].argument_types), {}};
                                             for (const HloInstruction* value : ValuesOf(captures)) {
                                               inputs.captures.push_back(inner.Parameter(value->shape()));
                                               if (is_sort) inner.Parameter(value->shape());
                                             }
                                             return inputs;
                                           });
  if (!is_sort) site.attributes.Seek("dimensions");  // They are always all of them.
  if (!is_sort) return maker.Make(opcode, operands, {}, {callee});
  const int64_t dimension = site.attributes.Integer("dimension", -1);
  const Attributes attributes =
      Attributes()
          .SetInt(Attr::kDimension, dimension + (dimension < 0 ? operands[0]->shape().rank() : 0))
          .SetInt(Attr::kIsStable, site.attributes.Integer("is_stable", false));
  return WithoutCaptures(maker, maker.Make(opcode, operands, attributes, {callee}), site.operands.size(),
                         captures.size());
}

}  // namespace xla::text
