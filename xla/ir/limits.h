// What a verified module stays within, so that code may recurse over it and multiply its sizes without checks.
#pragma once

#include <cstdint>

namespace xla {

// As in NumPy.
inline constexpr int kMaxRank = 64;
// More than a process can address, and far from overflow. It bounds an array with its empty dimensions left out, and
// every padding, stride and dilation of a window.
inline constexpr int64_t kMaxArrayBytes = int64_t{1} << 48;
// Of tuples in a shape, and of expressions in text.
inline constexpr int kMaxNesting = 64;
// In one shape, at all levels. A few instructions that each pair a tuple with itself would otherwise fill the memory.
inline constexpr int64_t kMaxTupleElements = int64_t{1} << 18;
// The longest chain of computations that call each other, the entry included.
inline constexpr int kMaxCallDepth = 1024;

}  // namespace xla
