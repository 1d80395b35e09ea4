#include "xla/text/mlir_syntax.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "xla/ir/limits.h"
#include "xla/text/conventions.h"

namespace xla::text::mlir {
namespace {

// A keyword of an operation's pretty form, and the attribute that it stands for.
struct Keyword {
  std::string_view operation;  // Without the dialect; empty for any.
  std::string_view pretty;
  std::string_view generic;
};

// The first match counts.
constexpr Keyword kKeywords[] = {
    {"transpose", "dims", "permutation"},
    {"reverse", "dims", "dimensions"},
    {"", "dims", "broadcast_dimensions"},
    {"iota", "dim", "iota_dimension"},
    {"dynamic_iota", "dim", "iota_dimension"},
    {"", "dim", "dimension"},
    {"broadcast", "sizes", "broadcast_sizes"},
    {"", "sizes", "slice_sizes"},
    {"", "low", "edge_padding_low"},
    {"", "high", "edge_padding_high"},
    {"", "interior", "interior_padding"},
    {"fft", "type", "fft_type"},
    {"fft", "length", "fft_length"},
    {"rng", "distribution", "rng_distribution"},
    {"rng_bit_generator", "algorithm", "rng_algorithm"},
    {"", "precision", "precision_config"},
    {"", "batching_dims", "lhs_batching_dimensions"},
    {"", "contracting_dims", "lhs_contracting_dimensions"},
    {"", "dim_numbers", "dimension_numbers"},
    {"", "stride", "window_strides"},
    {"", "pad", "padding"},
    {"", "lhs_dilate", "lhs_dilation"},
    {"", "rhs_dilate", "rhs_dilation"},
    {"", "reverse", "window_reversal"},
};

std::string_view WithoutDialect(std::string_view name) { return name.substr(name.find('.') + 1); }

std::string_view GenericName(const Operation& op, std::string_view keyword) {
  for (const auto& [operation, pretty, generic] : kKeywords) {
    if (pretty == keyword && (operation.empty() || operation == WithoutDialect(op.name))) return generic;
  }
  return keyword;
}

class SyntaxReader {
 public:
  SyntaxReader(Scanner& in, Program& program) : in_(in), program_(program) {}

  void Read() {
    Region top;
    region_ = &top;
    while (!in_.AtEnd()) {
      if (in_.Take('#')) {
        ReadAlias();
      } else if (in_.Rest().starts_with("{-#")) {
        in_.Group();  // Resources. A constant that needs one is refused.
      } else {
        ReadOperation(program_.operations.emplace_back());
      }
    }
    program_.value_count = static_cast<int>(value_types_.size());
  }

 private:
  struct Name {
    size_t offset;
    std::string_view text;
    int64_t count = 1;
  };
  struct Definition {
    ValueId first;
    int64_t count;
  };
  struct Argument {
    Name name;
    const Shape* type;
    size_t location = 0;
  };

  void ReadAlias() {
    const std::string_view name = in_.Word("the name of an alias");
    in_.Expect('=');
    program_.aliases[name] = in_.Offset();
    in_.Take('#');
    in_.Word("an attribute");
    in_.Group();
  }

  // Most types are repeats, so each spelling is read only once.
  const Shape* ReadSharedType() {
    const size_t start = in_.Offset();
    const std::string_view rest = in_.Rest();
    const bool is_plain = rest.starts_with("tensor<");
    const std::string_view spelling = rest.substr(0, is_plain ? rest.find('>') : 0);
    if (const auto known = known_types_.find(spelling); known != known_types_.end()) {
      in_.Rewind(start + spelling.size());
      in_.Expect(IsComplex(known->second->element_type()) ? ">>" : ">");
      return known->second;
    }
    const Shape* type = &program_.types.emplace_back(ReadType(in_));
    if (is_plain && in_.ok()) known_types_[spelling] = type;
    return type;
  }

  // "(a, b)", or "a" alone. Types in brackets may have attributes.
  Types ReadTypeGroup(std::vector<size_t>* attributes = nullptr) {
    if (in_.Peek() != '(') return {ReadSharedType()};
    Types types;
    in_.List('(', ')', [&] {
      types.push_back(ReadSharedType());
      if (attributes) attributes->push_back(SkipDictionary());
    });
    return types;
  }

  size_t SkipDictionary() {
    if (in_.Peek() != '{') return 0;
    const size_t start = in_.Offset();
    in_.Group();
    return start;
  }

  size_t SkipLocation() {
    const size_t start = in_.Offset();
    if (!in_.TakeWord("loc")) return 0;
    in_.Group();
    return start;
  }

  Name ReadValueName() {
    const size_t start = in_.Offset();
    const std::string_view rest = in_.Rest();
    in_.Expect('%');
    const size_t length = in_.Word("the name of a value").size();
    return {start, rest.substr(0, length + 1)};
  }

  void Define(const Name& name, absl::Span<const Shape* const> types) {
    if (!names_.emplace(name.text, Definition{static_cast<ValueId>(value_types_.size()), name.count}).second) {
      in_.FailAt(name.offset, InvalidArgument(Quote(name.text), " is defined twice"));
    }
    defined_.push_back(name.text);
    value_types_.insert(value_types_.end(), types.begin(), types.end());
  }

  ValueId ReadUse() {
    const Name name = ReadValueName();
    const int64_t index = in_.Rest().starts_with('#') && in_.Take('#') ? in_.Integer() : 0;
    const auto found = names_.find(name.text);
    if (found == names_.end() || index < 0 || index >= found->second.count) {
      in_.FailAt(name.offset, InvalidArgument("no value is called ", Quote(name.text),
                                              found == names_.end() ? "" : absl::StrCat(" #", index)));
      return 0;
    }
    const ValueId id = found->second.first + static_cast<ValueId>(index);
    if (id < region_->first_argument) region_->captures.push_back(id);
    return id;
  }

  // "(%a: type {attributes} loc(...), ...)".
  std::vector<Argument> ReadArguments(std::vector<size_t>* attributes = nullptr) {
    std::vector<Argument> arguments;
    in_.List('(', ')', [&] {
      const Name name = ReadValueName();
      in_.Expect(':');
      arguments.push_back({name, ReadSharedType()});
      if (attributes) attributes->push_back(SkipDictionary());
      arguments.back().location = SkipLocation();
    });
    return arguments;
  }

  void ReadRegion(Operation& owner, std::vector<Argument> arguments = {}) {
    Region& region = owner.regions.emplace_back();
    Region* const outer = std::exchange(region_, &region);
    const size_t outer_names = defined_.size();
    in_.Expect('{');
    if (arguments.empty() && in_.Take('^')) {
      in_.Word("the name of a block");
      if (in_.Peek() == '(') arguments = ReadArguments();
      in_.Expect(':');
    }
    region.first_argument = static_cast<ValueId>(value_types_.size());
    for (const auto& [name, type, location] : arguments) {
      Define(name, {type});
      region.argument_types.push_back(type);
      region.argument_labels.push_back({name.text, location});
    }
    in_.NestedRegion([&] {
      while (in_.ok() && !in_.Take('}')) ReadOperation(region.operations.emplace_back());
    });
    for (; defined_.size() > outer_names; defined_.pop_back()) names_.erase(defined_.back());
    std::ranges::sort(region.captures);
    region.captures.erase(std::unique(region.captures.begin(), region.captures.end()), region.captures.end());
    for (ValueId id : region.captures) {
      if (id < outer->first_argument) outer->captures.push_back(id);
    }
    region_ = outer;
  }

  void ReadOperation(Operation& op) {
    op.offset = in_.Offset();
    in_.CountOperation();
    in_.Locate(op.offset, place_);
    op.line = place_.line;
    op.column = place_.column;
    if (in_.Peek() == '^') return in_.Fail("a region may have only one block");
    absl::InlinedVector<Name, 1> results;
    int64_t result_count = 0;
    if (in_.Peek() == '%') {
      do {
        Name& name = results.emplace_back(ReadValueName());
        if (in_.Take(':')) name.count = in_.Integer();
        if (name.count < 1 || name.count > kMaxTupleElements) return in_.Fail("the number of results is out of range");
        result_count += name.count;
      } while (in_.Take(','));
      in_.Expect('=');
      op.result_name = results[0].text;
    }
    if (in_.Peek() == '"') {
      ReadGeneric(op);
    } else {
      ReadPretty(op, result_count);
    }
    op.location = SkipLocation();
    op.first_result = static_cast<ValueId>(value_types_.size());
    if (results.empty()) {
      value_types_.insert(value_types_.end(), op.result_types.begin(), op.result_types.end());
    } else if (result_count != op.result_types.size()) {
      return in_.FailAt(op.offset, InvalidArgument("the operation has ", op.result_types.size(), " results, but ",
                                                   result_count, " are named"));
    }
    for (const Name& name : results) {
      Define(name, absl::MakeConstSpan(op.result_types).subspan(value_types_.size() - op.first_result, name.count));
    }
  }

  void ReadGeneric(Operation& op) {
    op.name = in_.RawString();
    in_.List('(', ')', [&] { op.operands.push_back(ReadUse()); });
    if (in_.Take('<')) {
      ReadDictionary(in_, '{', '}', op.attributes);
      in_.Expect('>');
    }
    if (in_.Peek() == '(') in_.List('(', ')', [&] { ReadRegion(op); });
    if (in_.Peek() == '{') ReadDictionary(in_, '{', '}', op.attributes);
    in_.Expect(':');
    CheckOperandTypes(op, ReadTypeGroup());
    in_.Expect("->");
    op.result_types = ReadTypeGroup();
  }

  void CheckOperandTypes(const Operation& op, const Types& types) {
    if (types.size() != op.operands.size()) {
      in_.FailAt(op.offset, InvalidArgument(op.operands.size(), " operands are given ", types.size(), " types"));
    }
    for (size_t i = 0; in_.ok() && i < types.size(); ++i) {
      const Shape* actual = value_types_[op.operands[i]];
      if (actual == types[i] || *actual == *types[i]) continue;
      in_.FailAt(op.offset, InvalidArgument("operand ", i, " has the type ", Quote(actual->ToString()),
                                            ", but is said to have ", Quote(types[i]->ToString())));
    }
  }

  void ReadPretty(Operation& op, int64_t result_count) {
    op.name = in_.Word("an operation");
    if (op.name == "module") op.name = "builtin.module";
    if (op.name == "call") op.name = "func.call";
    if (op.name == "return") op.name = "func.return";
    const std::string_view name = WithoutDialect(op.name);
    if (name == "module") return ReadModule(op);
    if (name == "func") return ReadFunction(op);
    if (name == "while") return ReadWhile(op);
    if (name == "reduce") return ReadReduce(op, result_count);
    if (name == "constant") return ReadConstant(op);
    if (name == "mesh") return ReadMesh(op);
    if (name == op.name) return in_.FailAt(op.offset, UnknownOperation(op.name));
    if (name == "return" && in_.Peek() != '%') return;
    if (name == "optimization_barrier" && in_.Take("()")) return;
    while (in_.ok() && in_.Peek() != ':') ReadClause(op);
    ReadTypes(op, result_count);
  }

  // Operands stand in round brackets too, but no region follows them.
  bool AtRegionArguments() {
    const size_t start = in_.Offset();
    in_.Group();
    const bool has_region = in_.Peek() == '{';
    in_.Rewind(start);
    return has_region;
  }

  // One part of the pretty form that most operations share: operands, then "keyword = value" or bare values.
  void ReadClause(Operation& op) {
    const std::string_view name = WithoutDialect(op.name);
    const size_t start = in_.Offset();
    switch (in_.Peek()) {
      case ',':
      case ')':
        return in_.Rewind(start + 1);
      case '(':
        if (name.ends_with("_computation") && AtRegionArguments()) return ReadRegion(op, ReadArguments());
        return in_.Rewind(start + 1);
      case '%':
        return op.operands.push_back(ReadUse());
      case '{':
        return ReadDictionary(in_, '{', '}', op.attributes);
      case '<':
        op.attributes.push_back({"sharding", start});
        in_.Group();
        return;
      case '[':
        op.attributes.push_back(name == "slice" ? Attribute{"ranges", start} : Attribute{"index", start + 1});
        in_.Group();
        return;
      case '@':
      case '"':
        op.attributes.push_back({name == "call" ? "callee" : name == "composite" ? "name" : "call_target_name", start});
        ReadSymbol(in_);
        return;
      default:
        break;
    }
    const std::string_view word = in_.Word("an operand, an attribute or ':'");
    if (in_.Take('=')) return ReadKeywordValue(op, word);
    if (name != "compare") return in_.FailAt(start, InvalidArgument("expected ':', but found ", Quote(word)));
    op.attributes.push_back({op.operands.empty() ? "comparison_direction" : "compare_type", start});
  }

  void ReadKeywordValue(Operation& op, std::string_view keyword) {
    if (keyword == "window") {
      const size_t first = op.attributes.size();
      ReadDictionary(in_, '{', '}', op.attributes);
      for (Attribute& field : absl::MakeSpan(op.attributes).subspan(first)) field.name = GenericName(op, field.name);
      return;
    }
    op.attributes.push_back({GenericName(op, keyword), in_.Offset()});
    if (in_.Peek() == '"' || !in_.PeekWord().empty()) {
      ReadSymbol(in_);
      return;
    }
    in_.Group();
    if (!in_.TakeWord("x")) return;
    if (keyword == "batching_dims") op.attributes.push_back({"rhs_batching_dimensions", in_.Offset()});
    if (keyword == "contracting_dims") op.attributes.push_back({"rhs_contracting_dimensions", in_.Offset()});
    in_.Group();
    if (in_.Take("->")) in_.Group();
  }

  // ": (a, b) -> c", ": a, b -> c", or a list that ends with the types of the results.
  void ReadTypes(Operation& op, int64_t result_count) {
    in_.Expect(':');
    Types types = ReadTypeGroup();
    while (in_.Take(',')) types.push_back(ReadSharedType());
    if (in_.Take("->")) {
      CheckOperandTypes(op, types);
      op.result_types = ReadTypeGroup();
      return;
    }
    const std::string_view name = WithoutDialect(op.name);
    if (name == "return") CheckOperandTypes(op, types);
    if (result_count == 0 && name != "return" && name != "sharding_group") result_count = std::ssize(types);
    op.result_types.assign(types.end() - std::min(result_count, std::ssize(types)), types.end());
  }

  void ReadTrailingAttributes(Operation& op) {
    if (in_.TakeWord("attributes")) ReadDictionary(in_, '{', '}', op.attributes);
  }

  void ReadSymbolName(Operation& op) {
    op.attributes.push_back({"sym_name", in_.Offset()});
    ReadSymbol(in_);
  }

  void ReadModule(Operation& op) {
    if (in_.Peek() == '@') ReadSymbolName(op);
    ReadTrailingAttributes(op);
    ReadRegion(op);
  }

  void ReadMesh(Operation& op) {
    ReadSymbolName(op);
    in_.Expect('=');
    op.attributes.push_back({"mesh", in_.Offset()});
    in_.Group();
    SkipDictionary();
  }

  void ReadFunction(Operation& op) {
    if (in_.Peek() != '@') {
      op.attributes.push_back({"sym_visibility", in_.Offset()});
      in_.Word("the name of the function");
    }
    ReadSymbolName(op);
    std::vector<Argument> arguments = ReadArguments(&op.argument_attributes);
    op.attributes.push_back({"function_type", in_.Offset()});
    if (in_.Take("->")) ReadTypeGroup(&op.result_attributes);
    ReadTrailingAttributes(op);
    ReadRegion(op, std::move(arguments));
  }

  void ReadConstant(Operation& op) {
    SkipDictionary();
    op.attributes.push_back({"value", in_.Offset()});
    in_.Word("the value of the constant");
    in_.Group();
    in_.Expect(':');
    op.result_types.push_back(ReadSharedType());
  }

  // "(%i = %start, ...) : types cond {...} do {...}".
  void ReadWhile(Operation& op) {
    std::vector<Argument> arguments;
    in_.List('(', ')', [&] {
      arguments.push_back({ReadValueName(), nullptr});
      SkipLocation();
      in_.Expect('=');
      op.operands.push_back(ReadUse());
    });
    if (in_.Take(':')) {
      do op.result_types.push_back(ReadSharedType());
      while (in_.Take(','));
    }
    CheckOperandTypes(op, op.result_types);
    if (!in_.ok()) return;
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i].type = op.result_types[i];
    ReadTrailingAttributes(op);
    for (std::string_view keyword : {"cond", "do"}) {
      in_.ExpectWord(keyword);
      ReadRegion(op, arguments);
    }
  }

  // "(%x init: %a), ... across dimensions = [0] : type reducer(%a, %b) ... {...}", or "... applies OPERATION across
  // ...".
  void ReadReduce(Operation& op, int64_t result_count) {
    std::vector<ValueId> initial_values;
    do {
      in_.Expect('(');
      op.operands.push_back(ReadUse());
      in_.ExpectWord("init");
      in_.Expect(':');
      initial_values.push_back(ReadUse());
      in_.Expect(')');
    } while (in_.Take(','));
    op.operands.insert(op.operands.end(), initial_values.begin(), initial_values.end());
    const bool has_region = !in_.TakeWord("applies");
    if (!has_region) {
      op.attributes.push_back({"applies", in_.Offset()});
      in_.Word("an operation");
    }
    in_.ExpectWord("across");
    while (in_.ok() && in_.Peek() != ':') ReadClause(op);
    ReadTypes(op, result_count);
    if (!has_region) return;
    in_.ExpectWord("reducer");
    std::vector<Argument> arguments;
    std::vector<Argument> seconds;
    while (in_.Peek() == '(') {
      const std::vector<Argument> pair = ReadArguments();
      if (pair.size() != 2) return in_.Fail("the arguments of a reducer come in pairs");
      arguments.push_back(pair[0]);
      seconds.push_back(pair[1]);
    }
    arguments.insert(arguments.end(), seconds.begin(), seconds.end());
    ReadRegion(op, std::move(arguments));
  }

  Scanner& in_;
  Program& program_;
  Origin place_;
  Region* region_ = nullptr;  // The one being read.
  absl::flat_hash_map<std::string_view, const Shape*> known_types_;
  std::vector<const Shape*> value_types_;
  absl::flat_hash_map<std::string_view, Definition> names_;
  std::vector<std::string_view> defined_;  // The keys of names_, the innermost last.
};

}  // namespace

void ReadProgram(Scanner& in, Program& program) { SyntaxReader(in, program).Read(); }

}  // namespace xla::text::mlir
