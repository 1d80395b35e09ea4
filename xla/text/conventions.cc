#include "xla/text/conventions.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "xla/base/status.h"
#include "xla/ir/attribute_syntax.h"

namespace xla::text {
namespace {

// The leaves at and under `path`, given all LeafPaths.
Ints LeavesUnder(const std::vector<Ints>& paths, const Ints& path) {
  Ints leaves;
  for (auto leaf = std::ranges::lower_bound(paths, path);
       leaf != paths.end() && IntSpan(*leaf).subspan(0, path.size()) == path; ++leaf) {
    leaves.push_back(leaf - paths.begin());
  }
  return leaves;
}

}  // namespace

absl::Status UnknownOperation(std::string_view name) {
  const std::string bare = absl::StrReplaceAll(name.substr(name.find('.') + 1), {{"_", "-"}});
  for (std::string_view prefix :
       {"all-", "collective-", "cross-replica-", "ragged-all-", "reduce-scatter", "send", "recv"}) {
    if (bare.starts_with(prefix)) {
      return Unimplemented(Quote(name),
                           " communicates in a way that is not supported: only the six synchronous collectives are");
    }
  }
  if (bare.starts_with("uniform-")) return Unimplemented(Quote(name), ": quantised types are not supported");
  if (bare == "set-dimension-size" || bare == "dynamic-reshape") {
    return WithPrefix(DynamicShapeRefusal(), Quote(name), ": ");
  }
  return InvalidArgument("unknown operation ", Quote(name));
}

absl::Status DynamicShapeRefusal() {
  return Unimplemented("dynamic shapes are not supported; give every dimension a fixed size");
}

absl::Status CheckComparedType(std::string_view comparison, PrimitiveType operands) {
  const bool differs = comparison == "SIGNED" ? !IsSigned(operands) && operands != PRED
                                              : comparison == "UNSIGNED" && !IsUnsigned(operands) && operands != PRED;
  return differs ? InvalidArgument(TypeName(operands), " cannot be compared as ", comparison) : absl::OkStatus();
}

Shape ReadLayout(Scanner& in, const Shape& shape) {
  const size_t start = in.Offset();
  in.Expect('{');
  Ints order;
  while (absl::ascii_isdigit(in.Peek())) {
    order.push_back(in.Integer());
    if (!in.Take(',')) break;
  }
  if (in.Peek() == ':') {
    in.Rewind(start);
    in.Group();
  } else {
    in.Expect('}');
  }
  if (order.size() == shape.rank() && IsPermutation(order)) return shape.WithLayout(order);
  in.FailAt(start, InvalidArgument("the layout is not a permutation of the dimensions of ", shape));
  return shape;
}

void SliceRanges::Read(Scanner& in) {
  starts.push_back(in.Integer());
  in.Expect(':');
  limits.push_back(in.Integer());
  strides.push_back(in.Take(':') ? in.Integer() : 1);
}

bool IsPlacementHint(std::string_view target) {
  return target == "Sharding" || target == "SPMDFullToShardShape" || target == "SPMDShardToFullShape" ||
         target == "annotate_device_placement" || target == "LayoutConstraint" ||
         target == "xla.sdy.FuncResultSharding";
}

Ints OperandLayouts(absl::Span<const Shape> leaves) {
  Ints layouts;
  if (std::ranges::all_of(leaves, &Shape::has_default_layout)) return layouts;
  for (const Shape& leaf : leaves) std::ranges::copy(leaf.minor_to_major(), std::back_inserter(layouts));
  return layouts;
}

HloInstruction* WithLayouts(HloComputation& computation, HloInstruction* instruction, const Shape& shape) {
  if (instruction->shape() == shape) return instruction;
  if (instruction->Is(HloOpcode::kTuple)) {
    instruction->set_shape(shape);
    return instruction;
  }
  HloInstruction* copy = computation.Add(HloOpcode::kCopy, shape, {instruction});
  copy->set_origin(instruction->origin());
  return copy;
}

std::vector<InputOutputAlias> ResolveAliases(Scanner& in, const std::vector<AliasText>& aliases, const Shape& result,
                                             InstructionSpan inputs) {
  std::vector<InputOutputAlias> resolved;
  if (aliases.empty()) return resolved;
  const std::vector<Ints> result_paths = LeafPaths(result);
  const std::vector<Ints> input_paths = LeafPaths(TupleOfShapes(inputs));
  for (const AliasText& alias : aliases) {
    const Ints results = LeavesUnder(result_paths, alias.result);
    const Ints sources = LeavesUnder(input_paths, alias.input);
    if (results.empty() || results.size() != sources.size() || resolved.size() >= result_paths.size()) {
      in.FailAt(alias.offset,
                InvalidArgument("the alias does not pair a free part of the result with one of an input"));
      break;
    }
    for (size_t i = 0; i < results.size(); ++i) resolved.push_back({results[i], sources[i]});
  }
  return resolved;
}

void AliasDonors(HloModule& module, const std::vector<Ints>& donors) {
  if (donors.empty()) return;
  const std::vector<Ints> paths = LeafPaths(TupleOfShapes(module.entry_computation()->parameters()));
  Ints leaves;
  for (const Ints& path : donors) {
    if (leaves.size() < paths.size()) std::ranges::copy(LeavesUnder(paths, path), std::back_inserter(leaves));
  }
  ProgramShape program = module.entry_computation()->program_shape();
  const std::vector<Shape> results = program.result.Leaves();
  const std::vector<Shape> parameters = Shape(std::move(program.parameters)).Leaves();
  std::vector<InputOutputAlias> aliases = module.aliases();
  absl::flat_hash_set<int64_t> taken_results;
  absl::flat_hash_set<int64_t> taken_parameters;
  for (const auto [result, parameter] : aliases) {
    taken_results.insert(result);
    taken_parameters.insert(parameter);
  }
  absl::flat_hash_map<Shape, Ints> free_results;  // The first one last.
  for (int64_t leaf = std::ssize(results) - 1; leaf >= 0; --leaf) {
    if (results[leaf].IsArray() && !taken_results.contains(leaf)) free_results[results[leaf]].push_back(leaf);
  }
  for (int64_t donor : leaves) {
    Ints& candidates = free_results[parameters[donor]];
    if (candidates.empty() || !taken_parameters.insert(donor).second) continue;
    aliases.push_back({.result_leaf = candidates.back(), .parameter_leaf = donor});
    candidates.pop_back();
  }
  module.set_aliases(std::move(aliases));
}

}  // namespace xla::text
