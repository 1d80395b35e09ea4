#include "xla/text/dictionary.h"

#include <algorithm>
#include <cstring>

#include "xla/text/elements.h"
#include "xla/text/mlir_values.h"

namespace xla {
namespace {

using text::Scanner;

// A splat names its size without spending text on it.
constexpr int64_t kMaxSplatBytes = int64_t{1} << 30;

// The type follows the value, if it is there at all.
Literal ReadNumber(Scanner& in) {
  const size_t start = in.Offset();
  const std::string_view number = in.Rest().substr(0, in.Rest().find_first_of(":,}"));
  const bool is_boolean = in.PeekWord() == "true" || in.PeekWord() == "false";
  in.Rewind(start + number.size());
  PrimitiveType type = is_boolean ? PRED : number.find('.') == std::string_view::npos ? S64 : F64;
  if (in.Take(':')) type = text::mlir::ReadElementType(in);
  const size_t end = in.Offset();
  in.Rewind(start);
  Literal literal(Shape(type, {}));
  text::ReadElement(in, literal, 0);
  if (in.Offset() != start + number.size()) in.FailExpecting("the end of a number");
  in.Rewind(end);
  return literal;
}

// After the word "array".
Literal ReadList(Scanner& in) {
  in.Expect('<');
  const PrimitiveType type = text::mlir::ReadElementType(in);
  if (in.Take('>')) return Literal(Shape(type, {0}));
  const std::string_view elements = in.Rest().substr(0, in.Rest().find('>'));
  return text::ReadArray(in, Shape(type, {std::ranges::count(elements, ',') + 1}), ':', '>');
}

Literal ReadFlattenedTensor(Scanner& in) {
  const auto [shape, literal] = text::mlir::ReadDense(in);
  if (!in.ok()) return {};
  const Shape flat = shape.WithDimensions({shape.elements()});
  if (literal.shape().elements() == flat.elements()) return literal.Reinterpreted(flat);
  if (flat.bytes() > kMaxSplatBytes) {
    in.Fail("an attribute of shape ", shape, " is too large");
    return {};
  }
  Literal filled(flat);
  const int64_t width = literal.shape().bytes();
  for (int64_t i = 0; i < flat.elements(); ++i) {
    std::memcpy(filled.mutable_untyped_data() + i * width, literal.untyped_data(), width);
  }
  return filled;
}

Dictionary ReadEntries(Scanner& in) {
  Dictionary entries;
  in.List('{', '}', [&] {
    DictionaryEntry& entry = entries.emplace_back();
    entry.name = in.Peek() == '"' ? text::mlir::ReadString(in) : std::string(in.Word("the name of an attribute"));
    in.Expect('=');
    if (in.Peek() == '{') {
      in.Nested([&] { entry.value = ReadEntries(in); });
    } else if (in.Peek() == '"') {
      entry.value = text::mlir::ReadString(in);
    } else if (in.TakeWord("array")) {
      entry.value = ReadList(in);
    } else if (in.PeekWord() == "dense") {
      entry.value = ReadFlattenedTensor(in);
    } else if (in.Peek() == '[') {
      in.Fail("the attribute ", entry.name, " is a list; make it an array of one element type");
    } else {
      entry.value = ReadNumber(in);
    }
  });
  std::ranges::stable_sort(entries, {}, &DictionaryEntry::name);
  return entries;
}

}  // namespace

absl::StatusOr<Dictionary> ParseDictionary(std::string_view text) {
  Scanner in(text, text::mlir::kWordMarks);
  if (in.AtEnd()) return Dictionary();
  Dictionary entries = ReadEntries(in);
  if (!in.AtEnd()) in.FailExpecting("the end of the dictionary");
  RETURN_IF_ERROR(WithPrefix(in.status(), "in its configuration: "));
  return entries;
}

}  // namespace xla
