// What a contraction computes: its loops, and its arithmetic.
#pragma once

#include <cstdint>

namespace xla::kernels {

// One loop of a contraction: its length, and how many elements a step moves in each array. The axes with c == 0 are
// summed over. Strides in a and b may be negative and may overlap, as those of a sliding window do.
struct Axis {
  int64_t size, a, b, c;
  bool operator==(const Axis&) const = default;
};

// Sums wrap, so kS32 and kS64 serve for unsigned integers too.
enum class Element : uint8_t { kF32, kF64, kS32, kS64, kBf16, kF16, kS16, kS8, kU8 };
inline constexpr int kElementCount = 9;
inline constexpr int64_t kElementBytes[kElementCount] = {4, 8, 4, 8, 2, 2, 2, 1, 1};

// What stands for the sum and for the product.
enum class Semiring : uint8_t { kPlusTimes, kMinPlus, kMaxPlus };

inline constexpr int64_t kMaxRepeatableDepth = 256;

// c has one of the first four types. a and b have the same, except in a kPlusTimes:
//   for kF32, each may be kBf16, kS8 or kU8, or kF16 if the machine converts it;
//   for kS32, both may be among kS16, kS8 and kU8.
// The other semirings take kF32 and kF64.
struct Arithmetic {
  Element a, b, c;
  Semiring semiring = Semiring::kPlusTimes;
  bool accumulates = false;  // Whether the sums are added to what c holds.
  // Whether a result may not depend on the extents of the other axes, or on the strides. For a depth of up to
  // kMaxRepeatableDepth, along one axis.
  bool is_repeatable = false;
};

}  // namespace xla::kernels
