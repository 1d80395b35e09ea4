#include "xla/text/hlo_parser.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "xla/ir/participants.h"
#include "xla/ir/shape_inference.h"
#include "xla/ir/verifier.h"
#include "xla/text/conventions.h"
#include "xla/text/dependency_order.h"
#include "xla/text/hlo_devices.h"
#include "xla/text/hlo_values.h"
#include "xla/text/precision.h"
#include "xla/text/special_functions.h"

namespace xla::text {
namespace {

// Any instruction may have these, and they change no result.
constexpr std::string_view kAnnotations[] = {"frontend_attributes", "backend_config", "origin", "statistics"};

// A use of a name, which may come before its definition.
struct Reference {
  size_t offset = 0;
  std::string_view name;
};

// An instruction as it was read. It is made once its operands and callees are.
struct InstructionText {
  size_t offset = 0;
  std::shared_ptr<Origin> origin;
  HloOpcode opcode = HloOpcode::kTuple;
  std::optional<Shape> shape;
  Attributes attributes;
  absl::InlinedVector<int, 4> needs;  // The operands and then the control predecessors, by their place in the text.
  size_t operand_count = 0;
  std::vector<Reference> callees;
  std::vector<AliasText> aliases;
  std::optional<DotAlgorithm> algorithm;
  ResultAccuracy accuracy;
  size_t sharding = 0;  // Its offset, if there is one.
  bool is_tiled = false;
  std::string_view compared_type;
};

// A shape that the text states a second time, in front of an operand.
struct RepeatedShape {
  size_t offset;
  int user;
  size_t operand;
  Shape shape;
};

struct ComputationText {
  Reference self;
  std::optional<ProgramShape> signature;
  std::deque<InstructionText> instructions;
  std::vector<RepeatedShape> repeated_shapes;
  std::optional<int> root;
  std::vector<int> callees;
  HloComputation* made = nullptr;
};

// What a custom call stands for, if operations of ours can say it; otherwise null.
HloInstruction* WithoutCustomCall(const Maker& maker, std::string_view target, InstructionSpan operands,
                                  const Shape& result) {
  const std::vector<Shape>& parts = result.tuple_shapes();
  HloInstruction* plain = nullptr;
  if (IsPlacementHint(target)) {
    plain = maker.Make(HloOpcode::kCopy, operands);
  } else if (target == "TopK" && parts.size() == 2 && parts[0].rank() > 0) {  // In XLA's optimised dumps.
    plain = maker.Make(HloOpcode::kTopK, operands,
                       Attributes().SetInt(Attr::kK, parts[0].dimensions().back()).SetInt(Attr::kLargest, true));
  } else {
    plain = ExpandSpecialCustomCall(maker, target, operands, result);
  }
  if (!plain) return nullptr;
  if (!plain->shape().Compatible(result)) {
    return maker.Fail(InvalidArgument("the custom call ", Quote(target), " cannot give the declared shape"));
  }
  plain->set_shape(result);
  return plain;
}

class HloParser {
 public:
  explicit HloParser(std::string_view text) : in_(text, kHloWordMarks) {}

  absl::StatusOr<std::unique_ptr<HloModule>> Parse() && {
    ReadHeader();
    do {
      if (!ReadDebugTable()) ReadComputation();
    } while (!in_.AtEnd() || (in_.ok() && computations_.empty()));
    if (in_.ok()) MakeComputations();
    if (in_.ok()) FinishEntry();
    if (in_.ok()) InferGrid(*module_, /*replicas=*/!states_replicas_, /*partitions=*/!states_partitions_);
    RETURN_IF_ERROR(in_.status());
    return std::move(module_);
  }

 private:
  struct ForwardUse {
    Reference use;
    int user;
    size_t position;
  };
  struct SourceLine {
    int64_t file = 0;
    int64_t line = 0;
  };

  template <typename... Parts>
  void FailAt(size_t offset, const Parts&... parts) {
    in_.FailAt(offset, InvalidArgument(parts...));
  }

  Reference ReadReference(std::string_view what) { return {in_.Offset(), ReadName(in_, what)}; }

  // Takes `keyword` unless it is the name of what is being defined.
  bool TakeKeyword(std::string_view keyword) {
    const size_t start = in_.Offset();
    if (in_.TakeWord(keyword) && in_.Peek() != '=' && in_.Peek() != '{') return true;
    in_.Rewind(start);
    return false;
  }

  // "(x: f32[], f32[2]) -> f32[]".
  ProgramShape ReadSignature() {
    ProgramShape signature;
    in_.List('(', ')', [&] {
      if (!AtShape(in_)) {
        ReadName(in_, "a parameter");
        in_.Expect(':');
      }
      signature.parameters.push_back(ReadShape(in_));
    });
    in_.Expect("->");
    signature.result = ReadShape(in_);
    return signature;
  }

  void ReadHeader() {
    const bool has_header = in_.TakeWord("HloModule");
    module_ = std::make_unique<HloModule>(std::string(has_header ? ReadName(in_, "the module's name") : "module"));
    while (has_header && in_.Take(',')) {
      const Reference key = ReadReference("an attribute of the module");
      in_.Expect('=');
      if (key.name == "input_output_alias") {
        aliases_ = ReadAliases(in_);
      } else if (key.name == "buffer_donor") {
        in_.List('{', '}', [&] { donors_.push_back(ReadInputPath(in_)); });
      } else if (key.name == "entry_computation_layout") {
        entry_layout_offset_ = key.offset;
        in_.Expect('{');
        entry_layout_ = ReadSignature();
        in_.Expect('}');
      } else if (key.name == "replica_count" || key.name == "num_partitions") {
        DeviceGrid grid = module_->grid();
        (key.name == "replica_count" ? grid.replicas : grid.partitions) = in_.Integer();
        (key.name == "replica_count" ? states_replicas_ : states_partitions_) = true;
        in_.FailAt(key.offset, ValidateGrid(grid));
        module_->set_grid(grid);
      } else {
        SkipValue(in_);
      }
    }
  }

  // "{a=1 b=2}". `read_value` gets the key.
  void ReadFields(absl::FunctionRef<void(std::string_view)> read_value) {
    in_.Expect('{');
    while (in_.ok() && !in_.Take('}')) {
      const std::string_view key = in_.Word("a field or '}'");
      in_.Expect('=');
      read_value(key);
      in_.Take(',');
    }
  }

  // Newer dumps list their source locations first, and refer to them by number.
  bool ReadDebugTable() {
    const std::string_view table = in_.PeekWord();
    const bool has_strings = table == "FileNames" || table == "FunctionNames";
    if (!(has_strings || table == "FileLocations" || table == "StackFrames") || !TakeKeyword(table)) return false;
    while (absl::ascii_isdigit(in_.Peek())) {
      const int64_t id = in_.Integer();
      if (has_strings) {
        const std::string name = ReadString(in_);
        if (table == "FileNames") file_names_[id] = name;
        continue;
      }
      ReadFields([&](std::string_view key) {
        const int64_t value = in_.Integer();
        if (key == "file_name_id") locations_[id].file = value;
        if (key == "line") locations_[id].line = value;
        if (key == "file_location_id") frames_[id] = locations_[value];
      });
    }
    return true;
  }

  void ReadMetadata(Origin& origin) {
    ReadFields([&](std::string_view key) {
      if (key == "op_name") {
        origin.op_name = ReadString(in_);
      } else if (key == "source_file") {
        origin.source_file = ReadString(in_);
      } else if (key == "source_line") {
        origin.source_line = static_cast<int>(in_.Integer());
      } else if (key != "stack_frame_id") {
        SkipValue(in_);
      } else if (const auto frame = frames_.find(in_.Integer()); frame != frames_.end()) {
        origin.source_file = file_names_[frame->second.file].substr(0, kMaxSharedName);
        origin.source_line = static_cast<int>(frame->second.line);
      }
    });
  }

  void ReadComputation() {
    const int index = static_cast<int>(computations_.size());
    ComputationText& computation = computations_.emplace_back();
    if (const size_t start = in_.Offset(); TakeKeyword("ENTRY")) {
      if (entry_) FailAt(start, "the module already has an ENTRY computation");
      entry_ = index;
    }
    computation.self = ReadReference("a computation");
    if (!computation_names_.emplace(computation.self.name, index).second) {
      FailAt(computation.self.offset, "computation ", Quote(computation.self.name), " is defined twice");
    }
    if (in_.Peek() == '(') computation.signature = ReadSignature();
    in_.Expect('{');
    instruction_names_.clear();
    int last = 0;
    do last = ReadDefinition(computation);
    while (in_.ok() && !in_.Take('}'));
    if (!computation.root) computation.root = last;
    while (in_.Take(',')) {
      in_.Word("an attribute of the computation");
      in_.Expect('=');
      SkipValue(in_);
    }
    for (const auto& [use, user, position] : std::exchange(forward_uses_, {})) {
      const auto found = instruction_names_.find(use.name);
      if (found == instruction_names_.end()) return FailAt(use.offset, "no instruction is called ", Quote(use.name));
      computation.instructions[user].needs[position] = found->second;
    }
  }

  // "ROOT name = ...". Gives the instruction's place.
  int ReadDefinition(ComputationText& computation) {
    const int index = static_cast<int>(computation.instructions.size());
    if (const size_t start = in_.Offset(); TakeKeyword("ROOT")) {
      if (computation.root) FailAt(start, "the computation already has a ROOT");
      computation.root = index;
    }
    const Reference self = ReadReference("an instruction");
    if (!instruction_names_.emplace(self.name, index).second) {
      FailAt(self.offset, "instruction ", Quote(self.name), " is defined twice");
    }
    in_.Expect('=');
    ReadInstruction(computation, self, /*is_operand=*/false);
    return index;
  }

  InstructionText& NewInstruction(ComputationText& computation, Reference self) {
    in_.CountOperation();
    InstructionText& op = computation.instructions.emplace_back();
    op.offset = self.offset;
    op.origin = std::make_shared<Origin>();
    op.origin->name = self.name;
    in_.Locate(self.offset, *op.origin);
    return op;
  }

  void ReadInstruction(ComputationText& computation, Reference self, bool is_operand) {
    const int index = static_cast<int>(computation.instructions.size());
    InstructionText& op = NewInstruction(computation, self);
    if (AtShape(in_)) {
      const std::string_view rest = in_.Rest();
      op.shape = ReadShape(in_);
      op.is_tiled = absl::StrContains(rest.substr(0, rest.size() - in_.Rest().size()), "T(");
    }
    const Reference operation = ReadReference("an operation");
    const std::optional<HloOpcode> opcode = OpcodeCalled(operation.name);
    if (!opcode) return in_.FailAt(operation.offset, UnknownOperation(operation.name));
    op.opcode = *opcode;
    if (op.opcode == HloOpcode::kParameter || op.opcode == HloOpcode::kConstant) {
      if (!op.shape) return FailAt(operation.offset, "expected a shape before ", Quote(operation.name));
      in_.Expect('(');
      if (op.opcode == HloOpcode::kParameter) {
        op.attributes.SetInt(Attr::kIndex, in_.Integer());
      } else {
        op.attributes.SetLiteral(ReadLiteral(in_, *op.shape));
      }
      in_.Expect(')');
    } else {
      in_.List('(', ')', [&] { ReadOperand(computation, index); });
    }
    op.operand_count = op.needs.size();
    ReadAttributes(op, index, is_operand);
  }

  std::optional<HloOpcode> OpcodeCalled(std::string_view name) {
    const auto [entry, is_new] = opcodes_.try_emplace(name);
    if (is_new) entry->second = OpcodeNamed(name);
    return entry->second;
  }

  // "x", "f32[2] %x", "x#1" for an element of a tuple, or a whole instruction: "f32[] constant(1)".
  void ReadOperand(ComputationText& computation, int user) {
    InstructionText& op = computation.instructions[user];
    const size_t start = in_.Offset();
    std::optional<Shape> shape;
    if (AtShape(in_)) shape = ReadShape(in_);
    const Reference use = ReadReference("an operand");
    if (in_.Peek() == '(') {
      in_.Rewind(start);
      op.needs.push_back(static_cast<int>(computation.instructions.size()));
      return in_.Nested([&] { ReadInstruction(computation, {start, use.name}, /*is_operand=*/true); });
    }
    if (shape) computation.repeated_shapes.push_back({start, user, op.needs.size(), *std::move(shape)});
    Ints path;
    while (in_.Rest().starts_with('#') && in_.Take('#')) path.push_back(in_.Integer());
    for (; !path.empty(); path.pop_back()) {
      const int element = static_cast<int>(computation.instructions.size());
      computation.instructions[std::exchange(user, element)].needs.push_back(element);
      InstructionText& read = NewInstruction(computation, use);
      read.opcode = HloOpcode::kGetTupleElement;
      read.operand_count = 1;
      read.attributes.SetInt(Attr::kIndex, path.back());
    }
    Need(computation.instructions[user], user, use);
  }

  void Need(InstructionText& op, int user, Reference use) {
    const auto found = instruction_names_.find(use.name);
    if (found == instruction_names_.end()) forward_uses_.push_back({use, user, op.needs.size()});
    op.needs.push_back(found == instruction_names_.end() ? 0 : found->second);
  }

  // Takes ", name=". After an instruction that is an operand, a comma may lead to the next operand instead.
  std::optional<Reference> TakeAttributeName(bool is_operand) {
    const size_t start = in_.Offset();
    if (!in_.Take(',')) return std::nullopt;
    const Reference key = {in_.Offset(), in_.PeekWord()};
    in_.Rewind(key.offset + key.name.size());
    if (in_.Take('=')) return key;
    if (!is_operand) in_.FailExpecting(key.name.empty() ? "an attribute" : "'='");
    in_.Rewind(start);
    return std::nullopt;
  }

  void ReadAttributes(InstructionText& op, int index, bool is_operand) {
    const absl::Span<const AttributeSyntax> rows = SyntaxOf(op.opcode);
    const bool is_product = op.opcode == HloOpcode::kDot || op.opcode == HloOpcode::kConvolution;
    uint32_t seen = 0;
    while (const std::optional<Reference> key = TakeAttributeName(is_operand)) {
      if (const auto* row = std::ranges::find(rows, key->name, &AttributeSyntax::name); row != rows.end()) {
        const uint32_t bit = 1U << (row - rows.begin());
        if (seen & bit) FailAt(key->offset, "the attribute ", Quote(key->name), " is given twice");
        seen |= bit;
        if (key->name == "type") op.compared_type = in_.PeekWord();
        ReadOwnAttribute(op, *row);
      } else if (key->name == "metadata") {
        ReadMetadata(*op.origin);
      } else if (key->name == "control-predecessors") {
        in_.List('{', '}', [&] { Need(op, index, ReadReference("an instruction")); });
      } else if (key->name == "sharding") {
        op.sharding = in_.Offset();
        SkipValue(in_);
      } else if (key->name == "result_accuracy") {
        ReadAccuracy(op.accuracy);
      } else if (is_product && key->name == "operand_precision") {
        ReadOperandPrecisions(in_);
      } else if (is_product && key->name == "algorithm") {
        const std::string_view name = in_.Word("an algorithm");
        op.algorithm = DotAlgorithm::Named(name);
        if (!op.algorithm && name != "unset") FailAt(key->offset, "unknown algorithm ", Quote(name));
      } else if (std::ranges::count(kAnnotations, key->name) > 0) {
        SkipValue(in_);
      } else {
        FailAt(key->offset, OpcodeName(op.opcode), " has no attribute ", Quote(key->name));
      }
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      if (seen >> i & 1) continue;
      if (rows[i].presence == Presence::kRequired) {
        FailAt(op.offset, "expected the attribute '", rows[i].name, "' on ", OpcodeName(op.opcode));
      } else if (rows[i].form != AttributeForm::kCallee && rows[i].default_value != 0) {
        op.attributes.SetInt(rows[i].key, rows[i].default_value);
      }
    }
  }

  // "{mode=highest}" or "{tolerance={atol=0,rtol=1e-07,ulps=1}}".
  void ReadAccuracy(ResultAccuracy& accuracy) {
    ReadFields([&](std::string_view key) {
      if (key == "mode") {
        accuracy.mode = in_.TakeWord("default") ? ResultAccuracy::kDefault : ResultAccuracy::kHighest;
        if (accuracy.mode == ResultAccuracy::kHighest) in_.ExpectWord("highest");
      } else if (key == "tolerance") {
        accuracy.mode = ResultAccuracy::kTolerance;
        in_.Nested([&] { ReadAccuracy(accuracy); });
      } else {
        ReadTolerance(in_, key, accuracy);
      }
    });
  }

  void ReadOwnAttribute(InstructionText& op, const AttributeSyntax& syntax) {
    if (syntax.form == AttributeForm::kCallee) {
      op.callees.resize(std::max<size_t>(op.callees.size(), syntax.default_value + 1), Reference{op.offset, ""});
      op.callees[syntax.default_value] = ReadReference("the name of a computation");
    } else if (syntax.form == AttributeForm::kBranches) {
      in_.List('{', '}', [&] { op.callees.push_back(ReadReference("the name of a computation")); });
    } else if (syntax.form == AttributeForm::kAliases) {
      op.aliases = ReadAliases(in_);
    } else {
      ReadAttribute(in_, syntax, op.opcode, op.attributes);
    }
  }

  void MakeComputations() {
    for (ComputationText& computation : computations_) {
      for (const InstructionText& op : computation.instructions) {
        for (const auto& [offset, name] : op.callees) {
          const auto found = computation_names_.find(name);
          if (found == computation_names_.end()) return FailAt(offset, "no computation is called ", Quote(name));
          computation.callees.push_back(found->second);
        }
      }
    }
    const DependencyOrder order = SortByDependencies(
        static_cast<int>(computations_.size()), [&](int i) { return absl::MakeConstSpan(computations_[i].callees); });
    if (order.on_cycle) {
      const Reference& self = computations_[*order.on_cycle].self;
      return FailAt(self.offset, "computation ", Quote(self.name), " calls itself; recursion is not allowed");
    }
    for (int i : order.nodes) {
      if (in_.ok()) MakeComputation(computations_[i]);
    }
  }

  void MakeComputation(ComputationText& text) {
    const int count = static_cast<int>(text.instructions.size());
    const DependencyOrder order =
        SortByDependencies(count, [&](int i) { return absl::MakeConstSpan(text.instructions[i].needs); });
    if (order.on_cycle) {
      const InstructionText& op = text.instructions[*order.on_cycle];
      return FailAt(op.offset, "instruction ", Quote(op.origin->name), " depends on itself, through a cycle");
    }
    CheckParameterNumbers(text);
    text.made = module_->AddComputation(std::string(text.self.name));
    Instructions made(count);
    for (int i : order.nodes) {
      if (!in_.ok()) return;
      made[i] = MakeInstruction(text.instructions[i], text, made);
    }
    if (!in_.ok()) return;
    text.made->set_root(made[*text.root]);
    for (const auto& [offset, user, position, shape] : text.repeated_shapes) {
      const HloInstruction* operand = made[text.instructions[user].needs[position]];
      if (!shape.Compatible(operand->shape())) {
        FailAt(offset, "operand ", Quote(operand->name()), " has shape ", Quote(operand->shape().ToString()));
      }
    }
    if (text.signature) CheckSignature(text.self.offset, *text.signature, *text.made);
    text.instructions.clear();
  }

  void CheckParameterNumbers(const ComputationText& text) {
    std::vector<bool> taken(std::ranges::count(text.instructions, HloOpcode::kParameter, &InstructionText::opcode));
    for (const InstructionText& op : text.instructions) {
      if (op.opcode != HloOpcode::kParameter) continue;
      const int64_t number = op.attributes.integer(Attr::kIndex);
      if (static_cast<size_t>(number) >= taken.size() || taken[number]) {
        return FailAt(op.offset, Quote(op.origin->name), " cannot be parameter ", number,
                      ": the parameters must have the numbers 0 to ", taken.size() - 1, ", each once");
      }
      taken[number] = true;
    }
  }

  // For the two custom calls that surround the body of a shard_map.
  HloInstruction* CrossShardBoundary(const Maker& maker, const InstructionText& call, const ComputationText& owner,
                                     InstructionSpan operands) {
    const bool enters = call.attributes.string(Attr::kTarget) == kToShardsTarget;
    const std::vector<Shape> shapes = call.shape->Leaves();
    if (shapes.size() != operands.size()) return maker.Fail(InvalidArgument("expected a result for each operand"));
    in_.Rewind(call.sharding);
    if (call.shape->IsTuple()) in_.Take('{');
    Instructions results;
    for (size_t i = 0; in_.ok() && i < operands.size(); ++i) {
      const size_t sharding = enters ? owner.instructions[call.needs[i]].sharding : call.sharding;
      if (sharding == 0) return maker.Fail(InvalidArgument("the whole array must have a sharding"));
      if (enters) in_.Rewind(sharding);
      results.push_back((enters ? TakeShard : JoinShards)(in_, maker, operands[i], shapes[i], module_->grid()));
      in_.Take(',');
    }
    return call.shape->IsTuple() ? maker.Make(HloOpcode::kTuple, results) : maker.Pack(results);
  }

  HloInstruction* MakeInstruction(InstructionText& text, const ComputationText& owner, const Instructions& made) {
    HloComputation& computation = *owner.made;
    const Maker maker(in_, computation, text.origin);
    absl::InlinedVector<HloInstruction*, 8> operands;
    for (size_t i = 0; i < text.operand_count; ++i) operands.push_back(made[text.needs[i]]);
    std::vector<HloComputation*> callees;
    for (const Reference& callee : text.callees) callees.push_back(computations_[computation_names_[callee.name]].made);
    if (text.opcode == HloOpcode::kCustomCall) {
      if (!text.shape) FailAt(text.offset, "a custom-call needs a shape");
      const std::string_view target = text.attributes.string(Attr::kTarget);
      if (text.shape && (target == kToShardsTarget || target == kFromShardsTarget))
        return CrossShardBoundary(maker, text, owner, operands);
      if (HloInstruction* plain = WithoutCustomCall(maker, target, operands, text.shape.value_or(Shape())))
        return plain;
    }
    if (text.opcode == HloOpcode::kCompare && !operands.empty()) {
      in_.FailAt(text.offset, CheckComparedType(text.compared_type, operands[0]->type()));
      if (!IsFloat(operands[0]->type())) text.attributes.SetInt(Attr::kTotalOrder, false);
    }
    if (text.opcode == HloOpcode::kBitcast && !operands.empty() &&
        (text.is_tiled || owner.instructions[text.needs[0]].is_tiled)) {
      maker.Fail(Unimplemented("a bitcast of a tiled layout is not supported; use the program before optimisation"));
    }
    const bool infer = !text.shape;
    HloInstruction* op = computation.Add(text.opcode, infer ? Shape() : *std::move(text.shape), operands,
                                         std::move(text.attributes), callees);
    op->set_origin(std::move(text.origin));
    if (infer) {
      absl::StatusOr<Shape> shape = InferShape(*op);
      in_.FailWith(Blame(*op, shape.status()));
      if (shape.ok()) op->set_shape(shape->WithDefaultLayout());
    }
    in_.CountInstruction(*op);
    if (!text.aliases.empty()) in_.FailWith(Blame(*op, InferShape(*op).status()));  // Bounds the operands' leaves.
    if (!text.aliases.empty() && in_.ok()) {
      op->mutable_attributes().SetInts(Attr::kOutputAliases,
                                       FlattenAliases(ResolveAliases(in_, text.aliases, op->shape(), operands)));
    }
    if (!text.algorithm && text.accuracy.mode == ResultAccuracy::kDefault) return op;
    // It must be sound before it is made again, and what replaces it may have any layout.
    const absl::StatusOr<Shape> inferred = InferShape(*op);
    in_.FailWith(Blame(*op, inferred.status()));
    if (!in_.ok()) return op;
    HloInstruction* precise =
        text.algorithm ? WithAlgorithm(maker, op, *text.algorithm) : WithAccuracy(maker, op, text.accuracy);
    if (precise->shape().Compatible(op->shape())) precise->set_shape(op->shape());
    return precise;
  }

  void CheckSignature(size_t offset, const ProgramShape& signature, const HloComputation& computation) {
    const ProgramShape actual = computation.program_shape();
    if (!std::ranges::equal(signature.parameters, actual.parameters, &Shape::Compatible)) {
      FailAt(offset, "the signature's shapes differ from those of the parameters of ", Quote(computation.name()));
    } else if (!signature.result.Compatible(actual.result)) {
      FailAt(offset, "the signature's result shape differs from that of the root of ", Quote(computation.name()));
    }
  }

  void FinishEntry() {
    HloComputation& entry = *computations_[entry_.value_or(computations_.size() - 1)].made;
    module_->set_entry_computation(&entry);
    if (entry_layout_) CheckSignature(entry_layout_offset_, *entry_layout_, entry);
    if (entry_layout_ && in_.ok()) {
      // A shape written without a layout leaves the choice to the instruction.
      const auto has_layout = [](const Shape& shape) { return shape != shape.WithDefaultLayout(); };
      for (size_t i = 0; i < entry.parameters().size(); ++i) {
        if (has_layout(entry_layout_->parameters[i])) entry.parameters()[i]->set_shape(entry_layout_->parameters[i]);
      }
      if (has_layout(entry_layout_->result)) entry.set_root(WithLayouts(entry, entry.root(), entry_layout_->result));
    }
    module_->set_aliases(ResolveAliases(in_, aliases_, entry.root()->shape(), entry.parameters()));
    AliasDonors(*module_, donors_);
  }

  Scanner in_;
  std::unique_ptr<HloModule> module_;
  std::deque<ComputationText> computations_;
  absl::flat_hash_map<std::string_view, int> computation_names_;
  absl::flat_hash_map<std::string_view, std::optional<HloOpcode>> opcodes_;
  std::optional<int> entry_;

  // Of the computation being read.
  absl::flat_hash_map<std::string_view, int> instruction_names_;
  std::vector<ForwardUse> forward_uses_;

  // From the header.
  std::optional<ProgramShape> entry_layout_;
  size_t entry_layout_offset_ = 0;
  std::vector<AliasText> aliases_;
  std::vector<Ints> donors_;
  bool states_replicas_ = false;
  bool states_partitions_ = false;

  // From the debug tables, by number.
  absl::flat_hash_map<int64_t, std::string> file_names_;
  absl::flat_hash_map<int64_t, SourceLine> locations_;
  absl::flat_hash_map<int64_t, SourceLine> frames_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HloModule>> ParseHlo(std::string_view text) { return HloParser(text).Parse(); }

}  // namespace xla::text
