// Reads MLIR text, pretty or generic, into a tree that is the same for both.
#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "xla/text/mlir_values.h"

namespace xla::text::mlir {

// Values are numbered from 0 in the order of their definitions.
using ValueId = int;
using Types = absl::InlinedVector<const Shape*, 2>;

struct Operation;

struct ArgumentLabel {
  std::string_view name;  // "%arg0".
  size_t location = 0;    // The offset of its "loc(...)", or 0.
};

// Has one block.
struct Region {
  ValueId first_argument = 0;
  Types argument_types;
  std::vector<ArgumentLabel> argument_labels;
  std::vector<Operation> operations;
  std::vector<ValueId> captures;  // What it uses from outside, at any depth. Sorted.
};

struct Operation {
  std::string_view name;         // With its dialect.
  std::string_view result_name;  // "%3", or empty.
  size_t offset = 0;
  int line = 0;
  int column = 0;
  size_t location = 0;  // The offset of its "loc(...)", or 0.

  absl::InlinedVector<ValueId, 4> operands;
  ValueId first_result = 0;
  Types result_types;
  // Under their generic names. Three have only a pretty form: "ranges" of a slice, "format" of a reduce_precision, and
  // "applies" of a reduce that has no region.
  AttributeList attributes;
  std::vector<Region> regions;
  // Of a pretty function: the offset of each argument's or result's attributes, or 0.
  std::vector<size_t> argument_attributes;
  std::vector<size_t> result_attributes;
};

struct Program {
  std::deque<Shape> types;
  std::vector<Operation> operations;
  int value_count = 0;
  Aliases aliases;
};

// Resolves the names of values, and checks the types that the text gives for operands. The result refers to the text.
void ReadProgram(Scanner& in, Program& program);

}  // namespace xla::text::mlir
