#include "xla/ir/printer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/ir/float_format.h"

namespace xla {
namespace {

using absl::StrAppend;
using absl::StrCat;

// The fewest digits that read back as `value`.
template <typename Float>
std::string Shortest(Float value) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

std::string FloatText(const Literal& literal, int64_t i) {
  const PrimitiveType type = literal.shape().element_type();
  const double value = literal.GetDouble(i);
  if (!std::isnan(value)) return type == F64 ? Shortest(value) : Shortest(static_cast<float>(value));
  const FloatFormat format = FormatOf(type);
  const bool has_sign = format.specials == FloatFormat::kIeee || format.specials == FloatFormat::kNanIsAllOnes;
  std::string text = has_sign && literal.GetBits(i) >> (BitWidth(type) - 1) ? "-nan" : "nan";
  if (format.specials != FloatFormat::kIeee) return text;
  const uint64_t quiet = uint64_t{1} << (format.mantissa_bits - 1);
  const uint64_t payload = literal.GetBits(i) & (2 * quiet - 1);
  return payload == quiet ? text : StrCat(text, "(0x", absl::Hex(payload), ")");
}

std::string ElementText(const Literal& literal, int64_t i) {
  const PrimitiveType type = literal.shape().element_type();
  if (type == PRED) return literal.GetBits(i) ? "true" : "false";
  if (IsInteger(type)) return IsSigned(type) ? StrCat(literal.GetInteger(i)) : StrCat(literal.GetBits(i));
  if (IsFloat(type)) return FloatText(literal, i);
  const Literal parts = literal.Reinterpreted(Shape(ComponentType(type), {2 * literal.shape().elements()}));
  return StrCat("(", FloatText(parts, 2 * i), ", ", FloatText(parts, 2 * i + 1), ")");
}

void AppendArray(std::string& out, const Literal& literal, IntSpan sizes, int64_t& next) {
  if (sizes.empty()) return StrAppend(&out, ElementText(literal, next++));
  out += '{';
  for (int64_t i = 0; i < sizes[0]; ++i) {
    if (i > 0) out += ", ";
    AppendArray(out, literal, sizes.subspan(1), next);
  }
  out += '}';
}

void AppendValue(std::string& out, const Literal& literal) {
  const Shape& shape = literal.shape();
  if (shape.IsTuple()) {
    StrAppend(
        &out, "(",
        absl::StrJoin(literal.tuple_elements(), ", ", [](std::string* to, const Literal& e) { AppendValue(*to, e); }),
        ")");
  } else if (shape.elements() == 0) {
    out += "{}";
  } else {
    int64_t next = 0;
    AppendArray(out, literal, shape.dimensions(), next);
  }
}

std::string Quoted(std::string_view text) { return StrCat("\"", absl::CEscape(text), "\""); }
std::string Braced(IntSpan values) { return StrCat("{", absl::StrJoin(values, ","), "}"); }

// Lists may be too short in a module that does not verify.
int64_t At(IntSpan values, size_t i) { return i < values.size() ? values[i] : 0; }

std::string SliceText(const HloInstruction& op) {
  std::vector<std::string> ranges;
  for (size_t i = 0; i < op.ints(Attr::kSliceStarts).size(); ++i) {
    const int64_t stride = At(op.ints(Attr::kSliceStrides), i);
    ranges.push_back(StrCat("[", op.ints(Attr::kSliceStarts)[i], ":", At(op.ints(Attr::kSliceLimits), i),
                            stride == 1 ? "" : StrCat(":", stride), "]"));
  }
  return StrCat("{", absl::StrJoin(ranges, ", "), "}");
}

bool AllAre(IntSpan values, int64_t value) { return std::ranges::count(values, value) == values.size(); }

std::string PaddingText(const HloInstruction& op) {
  const IntSpan interior = op.ints(Attr::kPadInterior);
  std::string text;
  for (size_t i = 0; i < op.ints(Attr::kPadLow).size(); ++i) {
    StrAppend(&text, i > 0 ? "x" : "", op.ints(Attr::kPadLow)[i], "_", At(op.ints(Attr::kPadHigh), i));
    if (!AllAre(interior, 0)) StrAppend(&text, "_", At(interior, i));
  }
  return text;
}

std::string WindowText(const HloInstruction& op) {
  if (op.ints(Attr::kWindowSizes).empty()) return "";
  std::vector<std::string> fields;
  for (const auto& [name, key, default_value] : kWindowFields) {
    if (key == Attr::kWindowSizes || !AllAre(op.ints(key), default_value)) {
      fields.push_back(StrCat(name, "=", absl::StrJoin(op.ints(key), "x")));
    }
    if (key == Attr::kWindowStrides && !(AllAre(op.ints(Attr::kPadLow), 0) && AllAre(op.ints(Attr::kPadHigh), 0))) {
      fields.push_back(StrCat("pad=", PaddingText(op)));
    }
  }
  return StrCat("{", absl::StrJoin(fields, " "), "}");
}

std::string DimLabelsText(const HloInstruction& op) {
  std::string text;
  if (op.ints(Attr::kInputDims).empty()) return text;
  for (const auto& [before, key, labels] : kDimLabelParts) {
    text += before;
    for (int64_t dimension = 0; dimension < op.ints(key).size(); ++dimension) {
      const size_t role = PositionOf(op.ints(key), dimension);
      text += role < labels.size() ? labels[role] : '?';
    }
  }
  return text;
}

// `pairs` holds a leaf of `result` and then a leaf of `inputs`, for each alias.
std::string AliasesText(IntSpan pairs, const Shape& result, InstructionSpan inputs) {
  if (pairs.empty()) return "";
  const std::vector<Ints> results = LeafPaths(result);
  const std::vector<Ints> sources = LeafPaths(TupleOfShapes(inputs));
  std::vector<std::string> aliases;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (static_cast<size_t>(pairs[i]) >= results.size() || static_cast<size_t>(pairs[i + 1]) >= sources.size()) {
      aliases.emplace_back("?");
      continue;
    }
    const IntSpan source = sources[pairs[i + 1]];
    aliases.push_back(StrCat(Braced(results[pairs[i]]), ": (", source[0], ", ", Braced(source.subspan(1)), ")"));
  }
  return StrCat("{", absl::StrJoin(aliases, ", "), "}");
}

std::string LayoutsText(const HloInstruction& op) {
  IntSpan layouts = op.ints(Attr::kOperandLayouts);
  if (layouts.empty()) return "";
  std::vector<Shape> leaves = TupleOfShapes(op.operands()).Leaves();
  for (Shape& leaf : leaves) {
    leaf = leaf.WithLayout(layouts.subspan(0, leaf.rank()));
    layouts.remove_prefix(std::min<size_t>(leaf.rank(), layouts.size()));
  }
  return StrCat("{", absl::StrJoin(leaves, ", "), "}");
}

std::string GroupsText(const HloInstruction& op) {
  IntSpan members = op.ints(Attr::kGroups);
  std::vector<std::string> groups;
  for (const size_t size : op.ints(Attr::kGroupSizes)) {
    groups.push_back(Braced(members.subspan(0, size)));
    members.remove_prefix(std::min(size, members.size()));
  }
  return StrCat("{", absl::StrJoin(groups, ","), "}");
}

std::string MetadataText(const Origin& origin) {
  std::vector<std::string> fields;
  if (!origin.op_name.empty()) fields.push_back(StrCat("op_name=", Quoted(origin.op_name)));
  if (!origin.source_file.empty()) fields.push_back(StrCat("source_file=", Quoted(origin.source_file)));
  if (origin.source_line != 0) fields.push_back(StrCat("source_line=", origin.source_line));
  return fields.empty() ? "" : StrCat(", metadata={", absl::StrJoin(fields, " "), "}");
}

std::string Identifier(std::string_view wanted) {
  std::string name(wanted);
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  return name.empty() || !(absl::ascii_isalpha(name[0]) || name[0] == '_') ? "_" + name : name;
}

class UniqueNames {
 public:
  std::string Take(std::string_view wanted) {
    const std::string stem = Identifier(wanted);
    std::string name = stem;
    while (!last_suffix_.try_emplace(name, 0).second) name = StrCat(stem, ".", ++last_suffix_[stem]);
    return name;
  }

 private:
  absl::flat_hash_map<std::string, int> last_suffix_ = {{"ROOT", 0}, {"ENTRY", 0}};
};

class Printer {
 public:
  std::string Print(const HloModule& module) && {
    StrAppend(&out_, "HloModule ", Identifier(module.name()));
    if (const HloComputation* entry = module.entry_computation(); entry && entry->size() > 0) {
      const Ints pairs = FlattenAliases(module.aliases());
      AppendAttribute("input_output_alias", AliasesText(pairs, entry->root()->shape(), entry->parameters()));
    }
    if (module.grid().replicas != 1) AppendAttribute("replica_count", StrCat(module.grid().replicas));
    if (module.grid().partitions != 1) AppendAttribute("num_partitions", StrCat(module.grid().partitions));
    out_ += '\n';
    for (const HloComputation* computation : module.computations()) {
      out_ += computation == module.entry_computation() ? "\nENTRY " : "\n";
      AppendComputation(*computation);
    }
    return std::move(out_);
  }

  std::string Print(const HloComputation& computation) && {
    AppendComputation(computation);
    return std::move(out_);
  }

 private:
  std::string NameOf(const HloComputation* computation) {
    std::string& name = computation_names_[computation];
    if (name.empty()) name = computation ? unique_computation_names_.Take(computation->name()) : "?";
    return name;
  }

  void AppendComputation(const HloComputation& computation) {
    StrAppend(&out_, NameOf(&computation), " {\n");
    UniqueNames unique;
    absl::flat_hash_map<const HloInstruction*, std::string> names;
    for (const HloInstruction* op : computation.instructions()) names[op] = unique.Take(op->name());
    for (const HloInstruction* op : computation.instructions()) {
      StrAppend(&out_, op == computation.root() ? "  ROOT " : "  ", names[op], " = ", op->shape(), " ",
                OpcodeName(op->opcode()), "(");
      if (op->Is(HloOpcode::kParameter)) StrAppend(&out_, op->integer(Attr::kIndex));
      if (op->Is(HloOpcode::kConstant)) AppendValue(out_, op->literal());
      for (int64_t i = 0; i < op->operand_count(); ++i) {
        StrAppend(&out_, i > 0 ? ", " : "", names.try_emplace(op->operand(i), "?").first->second);
      }
      out_ += ')';
      for (const AttributeSyntax& syntax : SyntaxOf(op->opcode())) {
        if (syntax.presence != Presence::kSynonym) AppendAttribute(syntax.name, ValueText(*op, syntax));
      }
      constexpr std::string_view kAccuracies[] = {"", "{mode=highest}", "{tolerance={atol=0,rtol=0,ulps=1}}"};
      AppendAttribute("result_accuracy", kAccuracies[op->integer(Attr::kAccuracy)]);
      StrAppend(&out_, op->origin() ? MetadataText(*op->origin()) : "", "\n");
    }
    out_ += "}\n";
  }

  void AppendAttribute(std::string_view name, std::string_view value) {
    if (!value.empty()) StrAppend(&out_, ", ", name, "=", value);
  }

  // Empty if the attribute is to be left out.
  std::string ValueText(const HloInstruction& op, const AttributeSyntax& syntax) {
    const bool required = syntax.presence == Presence::kRequired;
    const int64_t integer = op.integer(syntax.key);
    const bool on_pred = op.Is(HloOpcode::kConditional) && op.operand_count() > 0 && op.operand(0)->type() == PRED;
    switch (syntax.form) {
      case AttributeForm::kInteger:
        return required || integer != syntax.default_value ? StrCat(integer) : "";
      case AttributeForm::kSingleton:
        return required || integer != syntax.default_value ? Braced({integer}) : "";
      case AttributeForm::kList:
        if (syntax.key == Attr::kGroups) return GroupsText(op);
        return required || !op.ints(syntax.key).empty() ? Braced(op.ints(syntax.key)) : "";
      case AttributeForm::kNumber:
        return Shortest(op.attributes().number(syntax.key));
      case AttributeForm::kWord:
        return required || integer != syntax.default_value ? std::string(syntax.WordFor(integer)) : "";
      case AttributeForm::kString:
        return op.attributes().string(syntax.key).empty() ? "" : Quoted(op.attributes().string(syntax.key));
      case AttributeForm::kCallee:
        return (required || on_pred) && syntax.default_value < op.callees().size()
                   ? NameOf(op.callee(syntax.default_value))
                   : "";
      case AttributeForm::kBranches: {
        if (on_pred || op.callees().empty()) return "";
        const auto name = [&](std::string* to, const HloComputation* callee) { *to += NameOf(callee); };
        return StrCat("{", absl::StrJoin(op.callees(), ", ", name), "}");
      }
      case AttributeForm::kSlice:
        return SliceText(op);
      case AttributeForm::kPadding:
        return PaddingText(op);
      case AttributeForm::kWindow:
        return WindowText(op);
      case AttributeForm::kDimLabels:
        return DimLabelsText(op);
      case AttributeForm::kAliases:
        return AliasesText(op.ints(syntax.key), op.shape(), op.operands());
      case AttributeForm::kLayouts:
        return LayoutsText(op);
      case AttributeForm::kIgnored:
        break;
    }
    return "";
  }

  std::string out_;
  UniqueNames unique_computation_names_;
  absl::flat_hash_map<const HloComputation*, std::string> computation_names_;
};

}  // namespace

std::string ToString(const HloModule& module) { return Printer().Print(module); }
std::string ToString(const HloComputation& computation) { return Printer().Print(computation); }

std::string ToString(const Literal& literal) {
  std::string text = StrCat(literal.shape(), " ");
  AppendValue(text, literal);
  return text;
}

}  // namespace xla
