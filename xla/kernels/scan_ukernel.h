// The innermost loops of scans.
#pragma once

#include <cstdint>

namespace xla::kernels {

enum class ScanOperation : uint8_t { kAdd, kMultiply, kMaximum, kMinimum };

// Of the lines of ScanLoops::across: the last one stays in the first-level cache.
inline constexpr int64_t kMaxScanWidth = 2048;

template <typename T>
struct ScanLoops {
  struct {
    // Along each of `rows` dense rows.
    void (*forward)(const T* input, T* output, int64_t rows, int64_t length, T initial);
    void (*backward)(const T* input, T* output, int64_t rows, int64_t length, T initial);
    // From line to line, for `length` lines of `width` elements that are `step` apart.
    void (*across)(const T* input, T* output, int64_t length, int64_t step, int64_t width, T initial);
  } by_operation[4];
};

}  // namespace xla::kernels
