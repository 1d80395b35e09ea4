// The innermost loops of scans.
#pragma once

#include <cstdint>

namespace xla::kernels {

enum class ScanOperation : uint8_t { kAdd, kMultiply, kMaximum, kMinimum };

// The running totals of so many columns stay in the first-level cache.
inline constexpr int64_t kMaxScanWidth = 2048;
// A chunk is a multiple of so many lines, which make whole vectors however short they are.
inline constexpr int64_t kChunkLines = 64;
// A chunk's lines have at most so many elements. Longer ones are shared among threads in strips.
inline constexpr int64_t kMaxChunkWidth = 128;

// Scans the first `width` columns of `count` dense arrays [length, inner]. It touches no other elements, so `width` is
// either `inner` or at least a cache line.
template <typename T>
struct ScanBlock {
  const T* input;
  T* output;
  int64_t count, length, inner, width;
  bool reverse;
  T initial;
  const T* carry = nullptr;  // If not null, each column starts from its entry in this, as `advance` leaves it.
};

template <typename T>
struct ScanLoops {
  struct {
    void (*scan)(const ScanBlock<T>& block);
    // Reduces the columns of a chunk [length, inner], in some order. Returns false if a float total is so large or
    // small that it may have overflowed or underflowed where a running total would not.
    bool (*reduce)(const T* input, int64_t length, int64_t inner, T* totals);
    // Combines totals into a carry, which is `inner` running totals and then what rounding has lost of each.
    void (*advance)(const T* carry, const T* totals, int64_t inner, T* next_carry);
  } by_operation[4];
};

}  // namespace xla::kernels
