#include "xla/ir/shape_rules.h"

#include <bitset>

#include "absl/strings/str_join.h"
#include "xla/ir/limits.h"

namespace xla::shape_rules {

std::string Braced(IntSpan values) { return absl::StrCat("{", absl::StrJoin(values, ","), "}"); }

absl::Status CheckDimensions(std::string_view what, IntSpan dimensions, int64_t rank) {
  REQUIRE(rank <= kMaxRank, "a rank of ", rank, " is too large; the limit is ", kMaxRank);
  std::bitset<kMaxRank> seen;
  for (int64_t dimension : dimensions) {
    REQUIRE(dimension >= 0 && dimension < rank, what, ": dimension ", dimension, " is out of range for rank ", rank);
    REQUIRE(!seen[dimension], what, ": dimension ", dimension, " is repeated");
    seen[dimension] = true;
  }
  return absl::OkStatus();
}

absl::Status CheckLength(std::string_view what, IntSpan values, int64_t length) {
  REQUIRE(values.size() == length, what, ": expected ", length, " dimensions, but got ", values.size());
  return absl::OkStatus();
}

absl::Status CheckShape(std::string_view what, const Shape& shape, const Shape& expected) {
  REQUIRE(shape.Compatible(expected), what, " has shape ", shape, ", but must have ", expected);
  return absl::OkStatus();
}

absl::Status CheckSignature(std::string_view role, const HloComputation& callee, absl::Span<const Shape> parameters,
                            const Shape& result) {
  REQUIRE(callee.parameters().size() == parameters.size(), role, " '", callee.name(), "' has ",
          callee.parameters().size(), " parameters, but must have ", parameters.size());
  for (int64_t i = 0; i < parameters.size(); ++i) {
    REQUIRE(callee.parameter(i)->shape().Compatible(parameters[i]), "parameter ", i, " of ", role, " '", callee.name(),
            "' has shape ", callee.parameter(i)->shape(), ", but is given ", parameters[i]);
  }
  REQUIRE(callee.root()->shape().Compatible(result), "the result of ", role, " '", callee.name(), "' has shape ",
          callee.root()->shape(), ", but must have ", result);
  return absl::OkStatus();
}

absl::Status CheckSameDimensions(InstructionSpan arrays) {
  for (const HloInstruction* array : arrays) {
    REQUIRE(array->dims() == arrays[0]->dims(), "operands of shapes ", arrays[0]->shape(), " and ", array->shape(),
            " differ in their dimensions");
  }
  return absl::OkStatus();
}

absl::Status CheckReducer(const HloComputation& callee, InstructionSpan arrays) {
  std::vector<Shape> parameters;
  parameters.reserve(2 * arrays.size());
  for (size_t i = 0; i < 2 * arrays.size(); ++i) parameters.emplace_back(arrays[i % arrays.size()]->type(), IntSpan());
  return CheckSignature("the computation", callee, parameters, OneForEach(arrays, {}));
}

Shape OneForEach(InstructionSpan arrays, IntSpan dimensions) {
  if (arrays.size() == 1) return {arrays[0]->type(), dimensions};
  std::vector<Shape> shapes;
  for (const HloInstruction* array : arrays) shapes.emplace_back(array->type(), dimensions);
  return Shape(std::move(shapes));
}

absl::StatusOr<int64_t> PaddedSize(int64_t size, int64_t low, int64_t high, int64_t interior) {
  for (int64_t amount : {low, high, interior}) {
    REQUIRE(amount >= -kMaxArrayBytes && amount <= kMaxArrayBytes, "a padding or dilation of ", amount,
            " is too large");
  }
  REQUIRE(size <= 1 || interior <= kMaxArrayBytes / size, "a dimension of size ", size, " with gaps of ", interior,
          " is too large");
  return low + high + (size == 0 ? 0 : size + (size - 1) * interior);
}

absl::Status CheckGroups(const HloInstruction& op) {
  int64_t left = std::ssize(op.ints(Attr::kGroups));
  for (const int64_t size : op.ints(Attr::kGroupSizes)) {
    REQUIRE(size > 0 && size <= left, "a group is empty, or lacks its members");
    REQUIRE(size == 2 || !op.Is(HloOpcode::kCollectivePermute), "expected pairs of a source and a target");
    left -= size;
  }
  REQUIRE(left == 0, "the sizes of the groups do not add up");
  REQUIRE(!op.integer(Attr::kUseGlobalDeviceIds) || op.integer(Attr::kChannelId) > 0,
          "use_global_device_ids needs a channel_id");
  return absl::OkStatus();
}

}  // namespace xla::shape_rules
