// The innermost loops of sorts of plain integers.
#pragma once

#include <cstdint>

namespace xla::kernels {

// Rows up to this length can be sorted side by side, one in each lane.
inline constexpr int64_t kMaxShortRow = 128;
// The most vectors in a sorting network. Its work grows as n log^2 n, and it should stay in the level 1 cache.
inline constexpr int64_t kMaxNetworkVectors = 256;

// W is int32_t or int64_t.
template <typename W>
struct WordSortLoops {
  int64_t lanes;
  // Both take as long as if the length were rounded up to a power of two. The arrays may be the same.
  void (*sort_by_network)(const W* words, int64_t count, W* sorted);
  void (*sort_short_rows)(const W* words, int64_t rows, int64_t length, W* sorted);
  // Copies the words below `pivot` to the front of another array, and the rest to its back. Returns the first count.
  int64_t (*partition)(const W* words, int64_t count, W pivot, W* parts);
};

}  // namespace xla::kernels
