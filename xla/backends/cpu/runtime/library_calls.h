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

}  // namespace xla::cpu
