// How HLO text spells the attributes of each operation. The parser and the printer both follow this table.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "xla/ir/module.h"

namespace xla {

enum class AttributeForm : uint8_t {
  kInteger,    // 3
  kSingleton,  // {3}, held as an integer
  kList,       // {1,2}
  kNumber,     // 0.001
  kWord,       // one of `words`
  kString,     // "text", or {text}
  kCallee,     // name
  kBranches,   // {name, name}
  kSlice,      // {[0:4], [1:8:2]}
  kPadding,    // 0_1x2_2_1
  kWindow,     // {size=3x3 stride=2x2 pad=1_1x1_1}
  kDimLabels,  // b01f_01io->b01f
  kAliases,    // {{0}: (1, {})}
  kLayouts,    // {f32[2,3]{0,1}}
  kIgnored,    // anything; it changes no result
};

enum class Presence : uint8_t {
  kRequired,
  kOptional,  // Printed unless it has its default value.
  kSynonym,   // Read, but printed under another name.
};

struct AttributeWord {
  std::string_view text;
  int64_t value;
};

struct AttributeSyntax {
  std::string_view name;
  AttributeForm form;
  Attr key = {};  // Unused by the forms that set several attributes, or none.
  Presence presence = Presence::kRequired;
  int64_t default_value = 0;  // For kCallee, the position among the callees.
  absl::Span<const AttributeWord> words = {};

  std::string_view WordFor(int64_t value) const;  // Empty if there is none.
  std::optional<int64_t> ValueOf(std::string_view word) const;
};

absl::Span<const AttributeSyntax> SyntaxOf(HloOpcode opcode);

// The parts of a window other than its padding: "size=3x3".
struct WindowField {
  std::string_view name;
  Attr key;
  int64_t default_value;
};
inline constexpr WindowField kWindowFields[] = {{"size", Attr::kWindowSizes, 1},
                                                {"stride", Attr::kWindowStrides, 1},
                                                {"lhs_dilate", Attr::kBaseDilations, 1},
                                                {"rhs_dilate", Attr::kWindowDilations, 1},
                                                {"rhs_reversal", Attr::kWindowReversals, 0}};

// The three parts of dim_labels. Each has two letters, and then a digit for each spatial dimension. XLA stops
// at ten of them; the other labels let every rank be printed, and so be saved.
struct DimLabels {
  std::string_view before;
  Attr key;
  std::string_view labels;
};
#define XLA_SPATIAL_LABELS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZacdeghjklmnpqrstuvwxyz!$*@"
inline constexpr DimLabels kDimLabelParts[] = {{"", Attr::kInputDims, "bf" XLA_SPATIAL_LABELS},
                                               {"_", Attr::kKernelDims, "oi" XLA_SPATIAL_LABELS},
                                               {"->", Attr::kOutputDims, "bf" XLA_SPATIAL_LABELS}};
#undef XLA_SPATIAL_LABELS

// Text names a leaf of a shape by its path through the tuples. These are in the order of Shape::Leaves, so sorted.
std::vector<Ints> LeafPaths(const Shape& shape);

// A tuple of the shapes of `values`, whose leaves are numbered as aliases count them.
Shape TupleOfShapes(InstructionSpan values);

// In the form of Attr::kOutputAliases.
Ints FlattenAliases(absl::Span<const InputOutputAlias> aliases);

}  // namespace xla
