// Modules and functions: what is called, in which order it is made, and what the entry's attributes say.
#include "xla/text/stablehlo_reader.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/ir/participants.h"
#include "xla/text/conventions.h"
#include "xla/text/dependency_order.h"
#include "xla/text/stablehlo_regions.h"

namespace xla::text {
namespace {

using mlir::AttributeReader;
using mlir::Operation;

struct Function {
  const Operation* op;
  std::string_view name;
  std::vector<int> callees;
};

class ModuleReader {
 public:
  explicit ModuleReader(std::string_view text) : in_(text, mlir::kWordMarks) {}

  absl::StatusOr<std::unique_ptr<HloModule>> Read() && {
    mlir::ReadProgram(in_, program_);
    RETURN_IF_ERROR(in_.status());
    FindFunctions(OpenModule());
    const int entry = FindEntry();
    RETURN_IF_ERROR(in_.status());
    MakeFunctions(entry);
    RETURN_IF_ERROR(in_.status());
    ApplyEntryAttributes(*functions_[entry].op);
    RETURN_IF_ERROR(in_.status());
    module_->RemoveDeadComputations();
    InferGrid(*module_, /*replicas=*/!states_replicas_, /*partitions=*/!states_partitions_);
    return std::move(module_);
  }

 private:
  AttributeReader AttributesOf(const Operation& op) { return {in_, op.attributes, op.offset}; }

  // Gives the operations at the top, which need not have a module around them.
  const std::vector<Operation>& OpenModule() {
    const std::vector<Operation>& top = program_.operations;
    if (top.size() != 1 || top[0].name != "builtin.module" || top[0].regions.size() != 1) {
      module_ = std::make_unique<HloModule>("module");
      return top;
    }
    const AttributeReader attributes = AttributesOf(top[0]);
    module_ = std::make_unique<HloModule>(std::string(attributes.Seek("sym_name") ? mlir::ReadSymbol(in_) : "module"));
    const DeviceGrid grid = {attributes.Integer("mhlo.num_replicas", 1), attributes.Integer("mhlo.num_partitions", 1)};
    states_replicas_ = attributes.Seek("mhlo.num_replicas");
    states_partitions_ = attributes.Seek("mhlo.num_partitions");
    in_.FailAt(top[0].offset, ValidateGrid(grid));
    if (in_.ok()) module_->set_grid(grid);
    meshes_.set_partitions(module_->grid().partitions);
    return top[0].regions[0].operations;
  }

  void FindFunctions(const std::vector<Operation>& operations) {
    for (const Operation& op : operations) {
      if (op.name == "sdy.mesh" && op.result_types.empty()) {
        const std::string_view name = mlir::ReadSymbol(AttributesOf(op).At("sym_name"));
        meshes_.Define(name, AttributesOf(op).At("mesh"));
        continue;
      }
      if (op.name != "func.func" || op.regions.size() != 1 || !op.result_types.empty()) {
        return in_.FailAt(op.offset, InvalidArgument("expected a function, but found ", Quote(op.name)));
      }
      const std::string_view name = mlir::ReadSymbol(AttributesOf(op).At("sym_name"));
      if (!op.regions[0].captures.empty()) {
        return in_.FailAt(op.offset, InvalidArgument("function ", Quote(name), " uses a value from outside"));
      }
      if (!numbers_.emplace(name, functions_.size()).second) {
        return in_.FailAt(op.offset, InvalidArgument("function ", Quote(name), " is defined twice"));
      }
      functions_.push_back({&op, name, {}});
    }
    for (Function& function : functions_) FindCallees(function.op->regions[0], function.callees);
  }

  void FindCallees(const mlir::Region& region, std::vector<int>& callees) {
    for (const Operation& op : region.operations) {
      for (const mlir::Region& inner : op.regions) FindCallees(inner, callees);
      for (std::string_view name : CalleesOf(op, AttributesOf(op))) {
        const auto found = numbers_.find(name);
        if (found == numbers_.end())
          return in_.FailAt(op.offset, InvalidArgument("no function is called ", Quote(name)));
        callees.push_back(found->second);
      }
    }
  }

  int FindEntry() {
    if (const auto main = numbers_.find("main"); main != numbers_.end()) return main->second;
    std::vector<int> candidates;
    for (int i = 0; i < functions_.size(); ++i) {
      const bool is_private =
          AttributesOf(*functions_[i].op).Seek("sym_visibility") && mlir::ReadSymbol(in_) == "private";
      if (!is_private) candidates.push_back(i);
    }
    if (candidates.size() == 1) return candidates[0];
    in_.FailAt(0, InvalidArgument("expected an entry: a function called main, or exactly one public function"));
    return 0;
  }

  // Only those that the entry reaches.
  void MakeFunctions(int entry) {
    const DependencyOrder order = SortByDependencies(static_cast<int>(functions_.size()),
                                                     [&](int i) { return absl::MakeConstSpan(functions_[i].callees); });
    if (order.on_cycle) {
      const Function& function = functions_[*order.on_cycle];
      return in_.FailAt(function.op->offset,
                        InvalidArgument("function ", Quote(function.name), " calls itself; recursion is not allowed"));
    }
    std::vector<bool> is_reached(functions_.size());
    is_reached[entry] = true;
    for (auto i = order.nodes.rbegin(); i != order.nodes.rend(); ++i) {
      for (int callee : functions_[*i].callees) is_reached[callee] = is_reached[callee] || is_reached[*i];
    }
    RegionMaker maker(in_, program_, meshes_, *module_);
    for (int i : order.nodes) {
      if (!is_reached[i] || !in_.ok()) continue;
      HloComputation* computation = maker.MakeFunction(functions_[i].name, *functions_[i].op);
      if (in_.ok()) CheckResultType(*functions_[i].op, *computation);
      if (i == entry) module_->set_entry_computation(computation);
    }
  }

  void CheckResultType(const Operation& op, const HloComputation& computation) {
    if (AttributesOf(op).At("function_type").Peek() == '(') in_.Group();
    std::vector<Shape> results;
    const auto read = [&] { results.push_back(mlir::ReadType(in_)); };
    if (in_.Take("->") && in_.Peek() != '(') {
      read();
    } else if (in_.Peek() == '(') {
      in_.List('(', ')', [&] {
        read();
        if (in_.Peek() == '{') in_.Group();
      });
    }
    if (!computation.root()->shape().Compatible(results.size() == 1 ? results[0] : Shape(results))) {
      in_.FailAt(op.offset, InvalidArgument("the function returns ", Quote(computation.root()->shape().ToString()),
                                            ", which differs from its type"));
    }
  }

  // The attributes of `count` arguments or results: at `offsets` in the pretty form, and under `name` in the generic.
  std::vector<mlir::AttributeList> ReadDictionaries(const Operation& op, std::string_view name,
                                                    const std::vector<size_t>& offsets, size_t count) {
    std::vector<mlir::AttributeList> lists;
    if (AttributesOf(op).Seek(name))
      in_.List('[', ']', [&] { mlir::ReadDictionary(in_, '{', '}', lists.emplace_back()); });
    for (size_t offset : offsets) {
      mlir::AttributeList& list = lists.emplace_back();
      in_.Rewind(offset);
      if (offset != 0) mlir::ReadDictionary(in_, '{', '}', list);
    }
    lists.resize(count);
    return lists;
  }

  // The mode is "default", "auto", or a layout as HLO writes it.
  Shape WithLayoutMode(const Shape& shape, const AttributeReader& attributes) {
    if (!shape.IsArray() || !attributes.Seek("mhlo.layout_mode") || !in_.Take('"') || in_.Peek() != '{') return shape;
    return ReadLayout(in_, shape);
  }

  // The shape of `x` in the layout with which its transposes move nothing.
  static Shape AsItLies(const HloInstruction& x) {
    if (x.Is(HloOpcode::kReshard)) return AsItLies(*x.operand(0));
    if (!x.Is(HloOpcode::kTranspose)) return x.Is(HloOpcode::kParameter) ? x.shape() : x.shape().WithDefaultLayout();
    const Shape source = AsItLies(*x.operand(0));
    return x.shape().WithLayout(Pick(InversePermutation(x.ints(Attr::kDimensions)), source.minor_to_major()));
  }

  // What has no sharding is whole on every partition.
  void ReadShardings(const Operation& op, const std::vector<mlir::AttributeList>& lists, absl::Span<const Shape> shapes,
                     std::vector<Sharding>& shardings) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const AttributeReader attributes(in_, lists[i], op.offset);
      if (attributes.Seek("sdy.sharding")) {
        meshes_.ReadSharding(in_, shapes[i], shardings);
      } else if (attributes.Seek("mhlo.sharding") && !in_.Take("\"{replicated}\"")) {
        in_.FailAt(in_.Offset(), Unimplemented("GSPMD's shardings are not supported; use Shardy's"));
      } else {
        for (const Shape& leaf : shapes[i].Leaves()) shardings.push_back(Sharding::Whole(leaf.rank()));
      }
    }
  }

  void ApplyEntryAttributes(const Operation& op) {
    HloComputation& entry = *module_->entry_computation();
    const bool has_one_result = op.regions[0].operations.back().operands.size() == 1;
    std::vector<Shape> results =
        has_one_result ? std::vector{entry.root()->shape()} : entry.root()->shape().tuple_shapes();
    const auto result_lists = ReadDictionaries(op, "res_attrs", op.result_attributes, results.size());
    const auto argument_lists = ReadDictionaries(op, "arg_attrs", op.argument_attributes, entry.parameters().size());
    std::vector<AliasText> aliases;
    std::vector<Ints> donors;
    for (int64_t i = 0; i < argument_lists.size(); ++i) {
      const auto& [name, location] = op.regions[0].argument_labels[i];
      Origin origin = {.name = std::string(name.substr(1)), .line = op.line, .column = op.column};
      if (location != 0) mlir::ReadLocation(in_, location, program_.aliases, origin);
      entry.parameter(i)->set_origin(std::make_shared<const Origin>(std::move(origin)));
      const AttributeReader attributes(in_, argument_lists[i], op.offset);
      entry.parameter(i)->set_shape(WithLayoutMode(entry.parameter(i)->shape(), attributes));
      if (attributes.Integer("jax.buffer_donor", false)) donors.push_back({i});
      if (!attributes.Seek("tf.aliasing_output")) continue;
      AliasText& alias = aliases.emplace_back(AliasText{in_.Offset(), {in_.Integer()}, {i}});
      if (has_one_result && alias.result[0] == 0) alias.result.clear();
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const AttributeReader attributes(in_, result_lists[i], op.offset);
      const HloInstruction& value = has_one_result ? *entry.root() : *entry.root()->operand(i);
      const bool is_free = aliases.empty() && attributes.Seek("mhlo.layout_mode") && in_.Take("\"auto\"");
      results[i] = is_free ? AsItLies(value) : WithLayoutMode(results[i].WithDefaultLayout(), attributes);
    }
    entry.set_root(WithLayouts(entry, entry.root(), has_one_result ? results[0] : Shape(results)));
    module_->set_aliases(ResolveAliases(in_, aliases, entry.root()->shape(), entry.parameters()));
    AliasDonors(*module_, donors);
    std::vector<std::string> kinds;
    for (const auto* lists : {&argument_lists, &result_lists}) {
      for (const mlir::AttributeList& list : *lists)
        kinds.push_back(AttributeReader(in_, list, op.offset).Seek("mhlo.memory_kind") ? mlir::ReadString(in_) : "");
    }
    module_->set_memory_kinds(std::move(kinds));
    if (meshes_.partitions() == 1) return;
    std::vector<Sharding> shardings;
    ReadShardings(op, argument_lists, entry.program_shape().parameters, shardings);
    ReadShardings(op, result_lists, results, shardings);
    if (meshes_.has_shards()) MarkShardedEntry(*module_, shardings);
  }

  Scanner in_;
  mlir::Program program_;
  Meshes meshes_;
  bool states_replicas_ = false;
  bool states_partitions_ = false;
  std::unique_ptr<HloModule> module_;
  std::vector<Function> functions_;
  absl::flat_hash_map<std::string_view, int> numbers_;
};

}  // namespace

bool IsMlir(std::string_view text) {
  Scanner in(text, mlir::kWordMarks);
  if (in.Peek() == '"' || in.Peek() == '#' || in.TakeWord("func.func") || in.TakeWord("sdy.mesh")) return true;
  return in.TakeWord("module") || in.TakeWord("builtin.module");
}

absl::StatusOr<std::unique_ptr<HloModule>> ParseStableHlo(std::string_view text) { return ModuleReader(text).Read(); }

}  // namespace xla::text
