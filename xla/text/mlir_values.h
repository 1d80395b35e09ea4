// Reads the small values of MLIR text: types, attributes and locations.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/text/scanner.h"

namespace xla::text::mlir {

inline constexpr std::string_view kWordMarks = "$.-";

PrimitiveType ReadElementType(Scanner& in);
// A tensor, tuple or token. Valid, unless `in` fails.
Shape ReadType(Scanner& in);
// "@name" or "@"name"", or the string or word alone.
std::string_view ReadSymbol(Scanner& in);
std::string ReadString(Scanner& in);

// "dense<...> : tensor<...>". Where one value stands for all elements, `literal` is a scalar.
struct Dense {
  Shape shape;
  Literal literal;
};
Dense ReadDense(Scanner& in);
// "[1, 2]", "[[1, 2], [3, 4]]", "array<i64: 1, 2>" or a dense attribute, flattened. Booleans count as 0 and 1.
Ints ReadIntegers(Scanner& in);

// An attribute's value stays in the text until an operation asks for it, knowing its type.
struct Attribute {
  std::string_view name;
  size_t offset;
  mutable bool was_sought = false;
};
using AttributeList = std::vector<Attribute>;

// Reads "{a = 1, b}", with any brackets. The fields of a struct of dimension numbers become attributes themselves.
void ReadDictionary(Scanner& in, char open, char close, AttributeList& attributes);
// Up to the comma or bracket that ends the value.
void SkipAttributeValue(Scanner& in);

// Typed access to a list of attributes. One that is missing and has no default is an error at `owner_offset`.
class AttributeReader {
 public:
  AttributeReader(Scanner& in, const AttributeList& attributes, size_t owner_offset)
      : in_(in), attributes_(attributes), owner_offset_(owner_offset) {}

  // Puts the scanner at the value, if there is one.
  bool Seek(std::string_view name) const;
  Scanner& At(std::string_view name) const;

  // Or a boolean.
  int64_t Integer(std::string_view name) const;
  int64_t Integer(std::string_view name, int64_t default_value) const;
  Ints Integers(std::string_view name) const { return ReadIntegers(At(name)); }
  Ints Integers(std::string_view name, const Ints& default_value) const;
  // "LT" or "#stablehlo<comparison_direction LT>". Gives the position among `words`.
  int64_t Choice(std::string_view name, absl::Span<const std::string_view> words) const;
  std::vector<std::string_view> Symbols(std::string_view name) const;  // Empty if missing.
  AttributeList Dictionary(std::string_view name) const;               // Empty if missing.

  // Fails at an attribute that nothing has asked for, unless it has a dialect's prefix and so may be dropped.
  void RefuseUnknown(std::string_view operation) const;

 private:
  Scanner& in_;
  const AttributeList& attributes_;
  size_t owner_offset_;
};

// Where the text defines each "#name".
using Aliases = absl::flat_hash_map<std::string_view, size_t>;

// Takes the front end's name for an operation, and its innermost source line, from the location at `offset`.
void ReadLocation(Scanner& in, size_t offset, const Aliases& aliases, Origin& origin);

}  // namespace xla::text::mlir
