// What the files of shape inference share.
#pragma once

#include <string>
#include <string_view>

#include "xla/base/status.h"
#include "xla/ir/module.h"

// The parts of the message are evaluated only on failure.
#define REQUIRE(condition, ...)                   \
  do {                                            \
    if (!(condition)) [[unlikely]]                \
      return ::xla::InvalidArgument(__VA_ARGS__); \
  } while (false)

namespace xla::shape_rules {

using Result = absl::StatusOr<Shape>;

// "{1,2}".
std::string Braced(IntSpan values);
// That `dimensions` are distinct and below `rank`.
absl::Status CheckDimensions(std::string_view what, IntSpan dimensions, int64_t rank);
absl::Status CheckLength(std::string_view what, IntSpan values, int64_t length);
absl::Status CheckShape(std::string_view what, const Shape& shape, const Shape& expected);
absl::Status CheckSignature(std::string_view role, const HloComputation& callee, absl::Span<const Shape> parameters,
                            const Shape& result);
// That `arrays` have equal dimensions.
absl::Status CheckSameDimensions(InstructionSpan arrays);
// That `callee` combines two scalars of each of the types of `arrays` into one.
absl::Status CheckReducer(const HloComputation& callee, InstructionSpan arrays);
// An array with `dimensions` for each of `arrays`, of its type; a tuple if there are several.
Shape OneForEach(InstructionSpan arrays, IntSpan dimensions);
// The size of a dimension with `interior` elements put between neighbours, and `low` and `high` at the ends. It may be
// negative.
absl::StatusOr<int64_t> PaddedSize(int64_t size, int64_t low, int64_t high, int64_t interior);

absl::Status CheckGroups(const HloInstruction& op);

// shape_rules_indexing.cc
Result Broadcast(const HloInstruction& op);
Result Concatenate(const HloInstruction& op);
Result DynamicSlice(const HloInstruction& op);
Result DynamicUpdateSlice(const HloInstruction& op);
Result Gather(const HloInstruction& op);
Result Pad(const HloInstruction& op);
Result Scatter(const HloInstruction& op);
Result Slice(const HloInstruction& op);

// shape_rules_numeric.cc
Result BatchNorm(const HloInstruction& op);
Result Cholesky(const HloInstruction& op);
Result Convolution(const HloInstruction& op);
Result Dot(const HloInstruction& op);
Result Fft(const HloInstruction& op, const Shape& operand);
Result Reduce(const HloInstruction& op);
Result ReduceWindow(const HloInstruction& op);
Result SelectAndScatter(const HloInstruction& op);
Result TriangularSolve(const HloInstruction& op);

// shape_rules_internal.cc
Result Communicate(const HloInstruction& op);
Result Contract(const HloInstruction& op);
Result PackedFft(const HloInstruction& op);
Result PrefixScan(const HloInstruction& op);
Result UpdateSlice(const HloInstruction& op);
Result CsrProduct(const HloInstruction& op);
Result RoutineOnMatrices(const HloInstruction& op);
Result SortByKeys(const HloInstruction& op);

}  // namespace xla::shape_rules
