#include "xla/text/hlo_values.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "xla/ir/limits.h"
#include "xla/ir/participants.h"
#include "xla/ir/shape_inference.h"
#include "xla/text/conventions.h"
#include "xla/text/elements.h"
#include "xla/text/hlo_devices.h"

namespace xla::text {
namespace {

// After a signature, a brace may open the computation's body instead.
bool AtLayout(Scanner& in) {
  const size_t start = in.Offset();
  if (!in.Take('{')) return false;
  const char next = in.Peek();
  in.Rewind(start);
  return absl::ascii_isdigit(next) || next == '}' || next == ':';
}

Shape ReadUncheckedShape(Scanner& in, bool before_literal) {
  if (in.Peek() == '(') {
    std::vector<Shape> elements;
    in.Nested([&] { in.List('(', ')', [&] { elements.push_back(ReadUncheckedShape(in, false)); }); });
    return Shape(std::move(elements));
  }
  const size_t start = in.Offset();
  const std::string_view name = in.Word("a shape");
  const std::optional<PrimitiveType> type = TypeNamed(name);
  if (!type) {
    in.FailAt(start, InvalidArgument("unknown element type ", Quote(name)));
    return {};
  }
  absl::InlinedVector<int64_t, 8> sizes;
  in.List('[', ']', [&] {
    if (in.Peek() == '?' || in.Peek() == '<') in.FailAt(in.Offset(), DynamicShapeRefusal());
    sizes.push_back(in.Integer());
  });
  const Shape shape(*type, sizes);
  in.FailAt(start, ValidateShape(shape));
  return (!before_literal || in.Rest().starts_with('{')) && AtLayout(in) ? ReadLayout(in, shape) : shape;
}

// "3x3".
Ints ReadSizes(Scanner& in) {
  Ints sizes;
  do sizes.push_back(in.Integer());
  while (in.Take('x'));
  return sizes;
}

void ReadPadding(Scanner& in, bool with_interior, Attributes& attributes) {
  Ints low;
  Ints high;
  Ints interior;
  do {
    low.push_back(in.Integer());
    in.Expect('_');
    high.push_back(in.Integer());
    if (with_interior) interior.push_back(in.Rest().starts_with('_') && in.Take('_') ? in.Integer() : 0);
  } while (in.Rest().starts_with('x') && in.Take('x'));
  attributes.SetInts(Attr::kPadLow, low).SetInts(Attr::kPadHigh, high).SetInts(Attr::kPadInterior, interior);
}

void ReadWindow(Scanner& in, HloOpcode opcode, Attributes& attributes) {
  in.Expect('{');
  while (in.ok() && !in.Take('}')) {
    const size_t start = in.Offset();
    const std::string_view name = in.Word("a part of the window");
    in.Expect('=');
    const auto* field = std::ranges::find(kWindowFields, name, &WindowField::name);
    if (name == "pad") {
      ReadPadding(in, /*with_interior=*/false, attributes);
    } else if (field != std::end(kWindowFields)) {
      attributes.SetInts(field->key, ReadSizes(in));
    } else {
      in.FailAt(start, InvalidArgument("a window has no part called ", Quote(name)));
    }
  }
  const size_t rank = attributes.ints(Attr::kWindowSizes).size();
  const auto fill = [&](Attr key, int64_t value) {
    if (attributes.ints(key).empty()) attributes.SetInts(key, Ints(rank, value));
  };
  for (const WindowField& field : kWindowFields) fill(field.key, field.default_value);
  fill(Attr::kPadLow, 0);
  fill(Attr::kPadHigh, 0);
  if (opcode == HloOpcode::kConvolution) return;
  if (Contains(attributes.ints(Attr::kWindowReversals), 1)) in.Fail("only a convolution's window can be reversed");
  attributes.SetInts(Attr::kWindowReversals, {});
}

void ReadSlice(Scanner& in, Attributes& attributes) {
  SliceRanges ranges;
  in.List('{', '}', [&] {
    in.Expect('[');
    ranges.Read(in);
    in.Expect(']');
  });
  attributes.SetInts(Attr::kSliceStarts, ranges.starts)
      .SetInts(Attr::kSliceLimits, ranges.limits)
      .SetInts(Attr::kSliceStrides, ranges.strides);
}

void ReadDimLabels(Scanner& in, Attributes& attributes) {
  for (const auto& [before, key, labels] : kDimLabelParts) {
    in.Expect(before);
    const size_t start = in.Offset();
    const std::string_view word = in.Rest().substr(0, in.Rest().find_first_not_of(labels));
    Ints roles;
    for (char label : word) roles.push_back(static_cast<int64_t>(labels.find(label)));
    if (roles.size() < 2 || !IsPermutation(roles)) {
      return in.Fail("dim_labels needs each of ", Quote(labels.substr(0, 2)), " and of the spatial digits once");
    }
    attributes.SetInts(key, InversePermutation(roles));
    in.Rewind(start + word.size());
  }
}

int64_t ReadWord(Scanner& in, const AttributeSyntax& syntax) {
  if (const std::optional<int64_t> value = syntax.ValueOf(in.PeekWord())) {
    in.Word(syntax.name);
    return *value;
  }
  std::string choices;
  for (const AttributeWord& word : syntax.words) absl::StrAppend(&choices, choices.empty() ? "" : ", ", word.text);
  in.FailExpecting(absl::StrCat("a value of ", syntax.name, " (", choices, ")"));
  return 0;
}

}  // namespace

std::string_view ReadName(Scanner& in, std::string_view what) {
  in.Take('%');
  return in.Word(what);
}

std::string ReadString(Scanner& in) {
  const size_t start = in.Offset();
  std::string text;
  std::string error;
  if (!absl::CUnescape(in.RawString(), &text, &error)) in.FailAt(start, InvalidArgument("bad string: ", Quote(error)));
  return text;
}

void SkipValue(Scanner& in) {
  if (in.Peek() == '"') {
    in.RawString();
  } else if (AtShape(in)) {
    ReadShape(in);
  } else if (in.Peek() == '{') {
    in.Group();
  } else {
    ReadName(in, "a value");
  }
}

bool AtShape(Scanner& in) {
  const size_t length = in.PeekWord().size();
  return in.Rest().substr(length).starts_with(length == 0 ? '(' : '[');
}

Shape ReadShape(Scanner& in, bool before_literal) {
  const size_t start = in.Offset();
  Shape shape = ReadUncheckedShape(in, before_literal);
  if (shape.IsTuple()) in.FailAt(start, ValidateShape(shape));
  return shape;
}

Literal ReadLiteral(Scanner& in, const Shape& shape) {
  if (shape.IsToken()) in.Fail("a token cannot be a constant; use after-all()");
  const size_t start = in.Offset();
  if (in.Take('{') && in.Take("...")) in.Fail("the elements of this constant were left out when it was printed");
  in.Rewind(start);
  if (!shape.IsTuple()) return ReadArray(in, shape, '{', '}');
  std::vector<Literal> elements;
  in.Expect('(');
  for (const Shape& element : shape.tuple_shapes()) {
    if (!elements.empty()) in.Expect(',');
    elements.push_back(ReadLiteral(in, element));
  }
  in.Expect(')');
  return Literal::Tuple(std::move(elements));
}

void ReadAttribute(Scanner& in, const AttributeSyntax& syntax, HloOpcode opcode, Attributes& attributes) {
  switch (syntax.form) {
    case AttributeForm::kInteger:
      attributes.SetInt(syntax.key, in.Integer());
      break;
    case AttributeForm::kSingleton:
      in.Expect('{');
      attributes.SetInt(syntax.key, in.Integer());
      if (!in.Take('}')) in.FailExpecting("exactly one dimension");
      break;
    case AttributeForm::kList:
      if (syntax.key == Attr::kGroups) {
        attributes = WithGroups(ReadGroups(in), attributes);
      } else {
        attributes.SetInts(syntax.key, in.Integers('{', '}'));
      }
      break;
    case AttributeForm::kNumber:
      if (const Literal number = ReadLiteral(in, Shape(F64, {})); in.ok()) {
        attributes.SetNumber(syntax.key, number.GetDouble(0));
      }
      break;
    case AttributeForm::kWord:
      attributes.SetInt(syntax.key, ReadWord(in, syntax));
      break;
    case AttributeForm::kString:
      attributes.SetString(syntax.key, in.Peek() == '{' ? std::string(in.Group()) : ReadString(in));
      break;
    case AttributeForm::kSlice:
      return ReadSlice(in, attributes);
    case AttributeForm::kPadding:
      return ReadPadding(in, /*with_interior=*/true, attributes);
    case AttributeForm::kWindow:
      return ReadWindow(in, opcode, attributes);
    case AttributeForm::kDimLabels:
      return ReadDimLabels(in, attributes);
    case AttributeForm::kLayouts: {
      std::vector<Shape> shapes;
      in.List('{', '}', [&] { shapes.push_back(ReadShape(in)); });
      attributes.SetInts(syntax.key, OperandLayouts(Shape(std::move(shapes)).Leaves()));
      break;
    }
    default:
      SkipValue(in);
  }
}

Ints ReadInputPath(Scanner& in) {
  in.Expect('(');
  const int64_t number = in.Integer();
  in.Expect(',');
  Ints path = Joined({number}, in.Integers('{', '}'));
  if (in.Take(',') && !in.TakeWord("may-alias")) in.ExpectWord("must-alias");
  in.Expect(')');
  return path;
}

std::vector<AliasText> ReadAliases(Scanner& in) {
  std::vector<AliasText> aliases;
  in.List('{', '}', [&] {
    AliasText& alias = aliases.emplace_back(AliasText{in.Offset(), in.Integers('{', '}'), {}});
    in.Expect(':');
    alias.input = ReadInputPath(in);
  });
  return aliases;
}

}  // namespace xla::text
