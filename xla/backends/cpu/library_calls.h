// What the rewriters and the kernels agree on: the custom calls' targets, and the integers of their configs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "xla/ir/primitive_type.h"

namespace xla::cpu {

// (a, b) -> c. {type, then for each part of c: offset in a, in b, in c, number of axes, each kernels::Axis}.
inline constexpr std::string_view kContractTarget = "__cpu$contract";

// (arrays...) -> the sorted payloads. {rows, length, number of keys, then for each key: operand, bytes, KeyOrder,
// descending, then for each payload: operand or kPositions, bytes}. With no keys, the callee compares the operands.
inline constexpr std::string_view kSortTarget = "__cpu$sort";
inline constexpr int kPositions = -1;

// (keys) -> (values, positions). {rows, length, k, then one key as for a sort}.
inline constexpr std::string_view kTopKTarget = "__cpu$topk";

// (array) -> array. {type, ScanOperation, reverse, outer, length, inner, bits of the initial value}.
inline constexpr std::string_view kScanTarget = "__cpu$scan";

// (array) -> array. {type, inverse, real, batch, lengths...}.
inline constexpr std::string_view kFourierTarget = "__cpu$fft";

// (arrays and start indices...) -> array. {cycles, bytes of an element, then for each box to copy: its operand, where
// it starts there, where it starts in the result, number of axes, each MoveAxis}. A start is {offset, number of
// indices, then for each index: operand, type, highest value, stride}.
inline constexpr std::string_view kMoveTarget = "__cpu$move";

struct MoveAxis {
  int64_t size;
  int64_t from;  // This and the next are strides, in elements.
  int64_t to;

  bool IsDense() const { return to == 1 && (from == 0 || from == 1); }
};

// Whether the axes write one dense row again and again, with nothing between.
inline bool RepeatsRow(absl::Span<const MoveAxis> axes) {
  return axes.size() == 2 && axes[0].from == 0 && axes[0].to == axes[1].size && axes[1].from == 1 && axes[1].to == 1;
}

// A u64 `start` keeps its bits.
inline int64_t ClampedStart(int64_t start, PrimitiveType type, int64_t highest) {
  return start < 0 && type == U64 ? highest : std::clamp<int64_t>(start, 0, highest);
}

// (arrays and scalars...) -> array. {cycles, elements}. The callee makes one element.
inline constexpr std::string_view kMapTarget = "__cpu$map";

// In the configs below, an operation is the fields of an Arithmetic.

// (arrays and scalars...) -> array. {cycles, elements, operation, then for each operand: its bytes of an element if it
// is a scalar, or else the negative of that}.
inline constexpr std::string_view kArithmeticTarget = "__cpu$arithmetic";

// (rows, initial value) -> row. {cycles, rows, elements of a row, operation}.
inline constexpr std::string_view kFoldTarget = "__cpu$fold";

// (array, indices) -> windows, and (array, indices, windows) -> array. {cycles, bytes of an element, number of windows,
// type of the indices, how many a window has, for each of them: highest value and stride, number of a window's axes,
// each MoveAxis from the array to the window}. A scatter goes on with {bytes of the array, operation}, where a copy
// overwrites.
inline constexpr std::string_view kGatherTarget = "__cpu$gather";
inline constexpr std::string_view kScatterTarget = "__cpu$scatter";

// Whether the config starts with the cycles.
inline bool IsGenericTarget(std::string_view target) {
  return target == kMoveTarget || target == kMapTarget || target == kArithmeticTarget || target == kFoldTarget ||
         target == kGatherTarget || target == kScatterTarget;
}

}  // namespace xla::cpu
