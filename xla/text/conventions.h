// What both readers do alike with what they have read.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "xla/ir/module.h"
#include "xla/text/scanner.h"

namespace xla::text {

// A name from a table is copied to every instruction that refers to it, so it is cut to the length of a long path.
inline constexpr size_t kMaxSharedName = 1024;

// Why there is no operation called `name`. Knows those that are left out on purpose, in either language's spelling.
absl::Status UnknownOperation(std::string_view name);
absl::Status DynamicShapeRefusal();
// A compare's type of comparison, such as "UNSIGNED", may not ask for another order than its operands have.
absl::Status CheckComparedType(std::string_view comparison, PrimitiveType operands);

// Reads "{1,0}". Tilings, memory spaces and the like may follow a colon; they concern other hardware.
Shape ReadLayout(Scanner& in, const Shape& shape);

struct SliceRanges {
  // Adds a dimension: "start:limit" or "start:limit:stride".
  void Read(Scanner& in);

  Ints starts;
  Ints limits;
  Ints strides;
};

// Whether the custom call only says where a value should live. On one device it is the identity.
bool IsPlacementHint(std::string_view custom_call_target);

// The value of Attr::kOperandLayouts for operand leaves that have the layouts of `leaves`.
Ints OperandLayouts(absl::Span<const Shape> leaves);

// Gives `instruction`'s value the layouts of `shape`, in place if that means the same, or else through a copy.
HloInstruction* WithLayouts(HloComputation& computation, HloInstruction* instruction, const Shape& shape);

// A path to a part of a result, and one to a part of the inputs, which starts with the input's number.
struct AliasText {
  size_t offset;
  Ints result;
  Ints input;
};
// Pairs the leaves at and under the paths.
std::vector<InputOutputAlias> ResolveAliases(Scanner& in, const std::vector<AliasText>& aliases, const Shape& result,
                                             InstructionSpan inputs);

// Lets each leaf at or under the given paths to parameters alias a result of its shape, where one is still free.
void AliasDonors(HloModule& module, const std::vector<Ints>& donors);

}  // namespace xla::text
