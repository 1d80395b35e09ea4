#include "xla/text/mlir_values.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "xla/ir/limits.h"
#include "xla/ir/shape_inference.h"
#include "xla/text/conventions.h"
#include "xla/text/elements.h"

namespace xla::text::mlir {
namespace {

// The longest list of integers that any operation takes: a padding.
constexpr int64_t kMaxIntegers = int64_t{2} * kMaxRank;

Shape ReadTensorType(Scanner& in) {
  in.Expect('<');
  Ints sizes;
  while (absl::ascii_isdigit(in.Peek())) {
    sizes.push_back(in.Integer());
    in.Expect('x');
  }
  if (in.Peek() == '?' || in.Peek() == '*') in.FailAt(in.Offset(), DynamicShapeRefusal());
  const PrimitiveType type = ReadElementType(in);
  if (in.Peek() == ',') in.FailAt(in.Offset(), Unimplemented("tensors with an encoding are not supported"));
  in.Expect('>');
  return {type, sizes};
}

// Above 15 for other characters.
constexpr std::array<uint8_t, 256> kHexDigits = [] {
  std::array<uint8_t, 256> digits;
  digits.fill(0xff);
  for (int i = 0; i < 16; ++i) digits["0123456789abcdef"[i]] = digits["0123456789ABCDEF"[i]] = i;
  return digits;
}();

// Writes a byte for each pair in `hex`, and returns whether all were digits.
bool DecodeHex(std::string_view hex, uint8_t* bytes) {
  uint8_t seen = 0;
  for (size_t i = 0; i < hex.size() / 2; ++i) {
    const uint8_t high = kHexDigits[static_cast<uint8_t>(hex[2 * i])];
    const uint8_t low = kHexDigits[static_cast<uint8_t>(hex[2 * i + 1])];
    seen |= high | low;
    bytes[i] = high << 4 | low;
  }
  return seen < 16;
}

// The little-endian bytes of all elements, or of one. Older versions of MLIR pack eight booleans into a byte.
Literal ReadHexElements(Scanner& in, const Shape& shape) {
  const size_t start = in.Offset();
  std::string_view hex = in.RawString();
  const bool well_formed = hex.starts_with("0x") && hex.size() % 2 == 0;
  hex.remove_prefix(well_formed ? 2 : 0);
  const PrimitiveType type = shape.element_type();
  const int64_t count = std::ssize(hex) / 2;
  const bool is_whole = count == shape.bytes();
  const bool is_packed = !is_whole && type == PRED && count == CeilDiv(shape.elements(), 8);
  if (!well_formed || !(is_whole || is_packed || count == ByteWidth(type))) {
    in.FailAt(start,
              InvalidArgument("expected \"0x\" and the ", shape.bytes(), " bytes of a constant of shape ", shape));
    return {};
  }
  Literal literal(is_whole || is_packed ? shape : shape.WithDimensions({}));
  const absl::Span<uint8_t> bytes = literal.mutable_data<uint8_t>();
  if (!DecodeHex(hex, bytes.data())) in.FailAt(start, InvalidArgument("the constant has an invalid hexadecimal digit"));
  if (is_packed) {
    for (int64_t i = std::ssize(bytes) - 1; i >= 0; --i) bytes[i] = bytes[i / 8] >> (i % 8) & 1;
  } else if (BitWidth(type) < 8) {
    for (uint8_t& byte : bytes) byte = type == PRED ? byte != 0 : byte & ((1 << BitWidth(type)) - 1);
  }
  return literal;
}

int64_t ReadIntegerOrBoolean(Scanner& in) {
  if (in.TakeWord("true")) return 1;
  return in.TakeWord("false") ? 0 : in.Integer();
}

void AppendNestedIntegers(Scanner& in, Ints& values) {
  if (in.Peek() != '[') return values.push_back(ReadIntegerOrBoolean(in));
  in.Nested([&] { in.List('[', ']', [&] { AppendNestedIntegers(in, values); }); });
}

std::string Unescaped(std::string_view raw) {
  std::string text;
  for (size_t escape = raw.find('\\'); escape != std::string_view::npos; escape = raw.find('\\')) {
    text += raw.substr(0, escape);
    const std::string_view code = raw.substr(escape + 1, 2);
    uint8_t byte = 0;
    const bool is_hex = code.size() == 2 && DecodeHex(code, &byte);
    if (!code.empty())
      text += is_hex ? static_cast<char>(byte) : code[0] == 'n' ? '\n' : code[0] == 't' ? '\t' : code[0];
    raw.remove_prefix(std::min(raw.size(), escape + (is_hex ? 3 : 2)));
  }
  return text += raw;
}

}  // namespace

PrimitiveType ReadElementType(Scanner& in) {
  const size_t start = in.Offset();
  if (in.Take("!quant")) in.FailAt(start, Unimplemented("quantised types are not supported"));
  const std::string_view word = in.Word("an element type");
  if (word == "i1") return PRED;
  if (word == "index") return S64;
  if (word == "complex") {
    const bool is_single = in.Take("<f32>");
    if (!is_single && !in.Take("<f64>")) in.Fail("the parts of a complex number must be f32 or f64");
    return is_single ? C64 : C128;
  }
  std::string name = absl::AsciiStrToLower(word);
  if (name.starts_with("ui") || name.starts_with("si")) name.erase(1, 1);
  if (name.starts_with('i')) name[0] = 's';
  const std::optional<PrimitiveType> type = TypeNamed(name);
  if (type && (IsInteger(*type) || IsFloat(*type))) return *type;
  in.FailAt(start, InvalidArgument("unknown element type ", Quote(word)));
  return PRED;
}

Shape ReadType(Scanner& in) {
  const size_t start = in.Offset();
  Shape shape;
  if (in.TakeWord("tensor")) {
    shape = ReadTensorType(in);
  } else if (in.TakeWord("tuple")) {
    std::vector<Shape> elements;
    in.Nested([&] { in.List('<', '>', [&] { elements.push_back(ReadType(in)); }); });
    shape = Shape(std::move(elements));
  } else if (in.Take("!stablehlo.token")) {
    shape = Shape::Token();
  } else {
    in.FailExpecting("a tensor, tuple or token type");
  }
  in.FailAt(start, ValidateShape(shape));
  return in.ok() ? shape : Shape();
}

std::string_view ReadSymbol(Scanner& in) {
  in.Take('@');
  return in.Peek() == '"' ? in.RawString() : in.Word("a name");
}

std::string ReadString(Scanner& in) { return Unescaped(in.RawString()); }

Dense ReadDense(Scanner& in) {
  if (in.PeekWord() == "dense_resource") in.Fail("the elements of this constant were left out or kept in a resource");
  in.ExpectWord("dense");
  const size_t elements = in.Offset();
  in.Group();
  in.Expect(':');
  Dense dense{.shape = ReadType(in), .literal = {}};
  const size_t end = in.Offset();
  in.Rewind(elements);
  if (!dense.shape.IsArray()) in.Fail("a constant must be a tensor");
  in.Expect('<');
  if (in.Peek() == '"') {
    dense.literal = ReadHexElements(in, dense.shape);
  } else if (in.Peek() == '>' && dense.shape.elements() == 0) {
    dense.literal = Literal(dense.shape);
  } else {
    dense.literal = ReadArray(in, in.Peek() == '[' ? dense.shape : dense.shape.WithDimensions({}), '[', ']');
  }
  in.Expect('>');
  in.Rewind(end);
  return dense;
}

Ints ReadIntegers(Scanner& in) {
  Ints values;
  const size_t start = in.Offset();
  if (in.Peek() == '[') {
    AppendNestedIntegers(in, values);
  } else if (in.TakeWord("array")) {
    in.Expect('<');
    in.Word("an integer type");
    if (!in.Take('>')) in.List(':', '>', [&] { values.push_back(ReadIntegerOrBoolean(in)); });
  } else if (in.PeekWord() != "dense") {
    in.FailExpecting("a list of integers");
  } else if (const auto [shape, literal] = ReadDense(in); in.ok()) {
    if (!IsInteger(shape.element_type()) && shape.element_type() != PRED) {
      in.FailAt(start, InvalidArgument("expected integers, but found a constant of shape ", shape));
    }
    for (int64_t i = 0; in.ok() && i < std::min(shape.elements(), kMaxIntegers + 1); ++i) {
      values.push_back(literal.GetInteger(literal.shape().rank() == 0 ? 0 : i));
    }
  }
  if (values.size() > kMaxIntegers) in.FailAt(start, InvalidArgument("the list has too many dimensions"));
  return in.ok() ? values : Ints();
}

void SkipAttributeValue(Scanner& in) {
  while (!in.AtEnd()) {
    switch (in.Peek()) {
      case ',':
      case ')':
      case ']':
      case '}':
      case '>':
        return;
      case '(':
      case '[':
      case '{':
      case '<':
        in.Group();
        break;
      case '"':
        in.RawString();
        break;
      default:
        if (!in.Take("->")) in.Rewind(in.Offset() + std::max<size_t>(in.PeekWord().size(), 1));
    }
  }
}

void ReadDictionary(Scanner& in, char open, char close, AttributeList& attributes) {
  in.List(open, close, [&] {
    const std::string_view name = ReadSymbol(in);
    const bool has_value = in.Take('=');
    if (has_value && open == '{' &&
        (in.Take("#stablehlo.gather") || in.Take("#stablehlo.scatter") ||
         (in.Rest().starts_with("#stablehlo.dot<") && in.Take("#stablehlo.dot")))) {
      return ReadDictionary(in, '<', '>', attributes);
    }
    attributes.push_back({name, in.Offset()});
    if (has_value) SkipAttributeValue(in);
  });
}

bool AttributeReader::Seek(std::string_view name) const {
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  if (found == attributes_.end()) return false;
  in_.Rewind(found->offset);
  return found->was_sought = true;
}

void AttributeReader::RefuseUnknown(std::string_view operation) const {
  // These change no result.
  constexpr std::string_view kHints[] = {"known_expanding_dimensions",
                                         "known_nonexpanding_dimensions",
                                         "layout",
                                         "xla_shape",
                                         "result_layout",
                                         "source_layout"};
  for (const auto& [name, offset, was_sought] : attributes_) {
    if (was_sought || name.starts_with('_') || name.find('.') != name.npos || std::ranges::count(kHints, name) > 0)
      continue;
    in_.FailAt(offset, InvalidArgument(operation, " has no attribute ", Quote(name), ", or has it twice"));
  }
}

Scanner& AttributeReader::At(std::string_view name) const {
  if (!Seek(name)) in_.FailAt(owner_offset_, InvalidArgument("expected the attribute '", name, "'"));
  return in_;
}

int64_t AttributeReader::Integer(std::string_view name) const { return ReadIntegerOrBoolean(At(name)); }

int64_t AttributeReader::Integer(std::string_view name, int64_t default_value) const {
  return Seek(name) ? ReadIntegerOrBoolean(in_) : default_value;
}

Ints AttributeReader::Integers(std::string_view name, const Ints& default_value) const {
  return Seek(name) ? ReadIntegers(in_) : default_value;
}

int64_t AttributeReader::Choice(std::string_view name, absl::Span<const std::string_view> words) const {
  if (At(name).Take('#')) {
    in_.Word("a dialect");
    in_.Expect('<');
    in_.Word("the name of an enumeration");
  }
  const auto* found = std::ranges::find(words, in_.PeekWord());
  if (found != words.end()) return found - words.begin();
  in_.FailExpecting(absl::StrCat("a value of ", name, " (", absl::StrJoin(words, ", "), ")"));
  return 0;
}

std::vector<std::string_view> AttributeReader::Symbols(std::string_view name) const {
  std::vector<std::string_view> symbols;
  if (Seek(name)) in_.List('[', ']', [&] { symbols.push_back(ReadSymbol(in_)); });
  return symbols;
}

AttributeList AttributeReader::Dictionary(std::string_view name) const {
  AttributeList entries;
  if (Seek(name)) ReadDictionary(in_, '{', '}', entries);
  return entries;
}

// A name wraps a location, a call site starts with the callee's, and a fused location has a first part. So the way to
// the innermost line always leads through the first thing in the brackets.
void ReadLocation(Scanner& in, size_t offset, const Aliases& aliases, Origin& origin) {
  in.Rewind(offset);
  for (int step = 0; step < kMaxNesting; ++step) {
    if (in.Take('#')) {
      const auto alias = aliases.find(in.PeekWord());
      if (alias == aliases.end()) return;
      in.Rewind(alias->second);
    } else if (in.TakeWord("loc") || in.TakeWord("callsite")) {
      in.Take('(');
    } else if (in.TakeWord("fused")) {
      if (in.Peek() == '<') in.Group();
      in.Take('[');
    } else if (in.Peek() == '"') {
      const std::string_view name = in.RawString().substr(0, kMaxSharedName);
      if (in.Take(':')) {
        origin.source_file = Unescaped(name);
        origin.source_line = static_cast<int>(in.Integer());
        return;
      }
      // JAX puts the kind of operation, "add:", around its name.
      if (origin.op_name.empty() && !name.ends_with(':')) origin.op_name = Unescaped(name);
      if (!in.Take('(')) return;
    } else {
      return;
    }
  }
}

}  // namespace xla::text::mlir
