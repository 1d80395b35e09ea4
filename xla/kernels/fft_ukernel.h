// The innermost loops of Fourier transforms. They work on groups of lines, one line in each lane, so that butterflies
// need no shuffles and a line's result does not depend on the lines beside it.
#pragma once

#include <cstdint>

namespace xla::kernels {

// A larger prime factor costs more than Bluestein's convolution does.
inline constexpr int64_t kMaxRadix = 127;

// In a group, each element is a vector of real parts and then a vector of imaginary parts. Group g holds the lines from
// g * lanes on, except that the last one is moved back to end with the lines. Too few lines for one are repeated.
template <typename T>
struct LineGroups {
  T* data;  // Aligned to a vector.
  int64_t count;
  int64_t step;  // Ts from one group to the next, which leaves room for one more element than a line has.
};

// Within a group, the even lanes hold the first half of the lines.
[[gnu::always_inline]] constexpr int64_t LineInLane(int64_t lane, int64_t lanes) {
  return lane % 2 * lanes / 2 + lane / 2;
}

// One pass of Cooley and Tukey's decimation in time. It joins `radix` transforms of `span` elements.
template <typename T>
struct FftPass {
  int64_t radix;  // 1, 2, 4, 8 or an odd prime.
  int64_t span;
  const T* roots;     // [radix, 2]: exp(-2 pi i j / radix).
  const T* twiddles;  // [span, radix - 1, 2], for j from 1 on: exp(-2 pi i q j / (radix * span)).
};

template <typename T>
struct FftPasses {
  int64_t length;
  const FftPass<T>*begin, *end;
  const int32_t* starts;  // The element at which each butterfly of the first pass starts to read.
};

// Complex numbers outside groups are pairs of Ts.
template <typename T>
struct FftLoops {
  int64_t lanes;
  // Between `rows` runs of `count` Ts, `step` apart, and groups, in which they fill every `spread`th vector.
  void (*read_rows)(const T* from, int64_t rows, int64_t step, int64_t count, int64_t spread, LineGroups<T> to);
  void (*write_rows)(LineGroups<T> from, int64_t rows, int64_t step, int64_t count, int64_t spread, T scale, T* to);
  // Between `length` runs of `columns` complex numbers, `step` Ts apart, and groups. The columns must fill one.
  void (*read_columns)(const T* from, int64_t columns, int64_t step, int64_t length, LineGroups<T> to);
  void (*write_columns)(LineGroups<T> from, int64_t columns, int64_t step, int64_t length, T scale, T* to);

  // Into other memory, and without scaling. May write the spare element of `from`.
  void (*transform)(const FftPasses<T>& passes, bool inverse, LineGroups<T> from, LineGroups<T> to);
  // Element k of `to` is element k of `from` times factors[k], or its conjugate.
  void (*multiply)(LineGroups<T> from, const T* factors, int64_t count, bool conjugate, LineGroups<T> to);
  // Multiplies element k of group g by by_group[g * length + k] and by element k of `by_lane`, or their conjugates.
  void (*twiddle)(LineGroups<T> groups, int64_t length, const T* by_group, const T* by_lane, bool conjugate);
  // A real signal of 2 * half points can be read as `half` complex ones. This turns their transform into the first
  // half + 1 elements of the signal's own, or back. factors[k] is -i exp(-pi i k / half), up to half / 2.
  void (*untangle)(LineGroups<T> groups, int64_t half, const T* factors, bool inverse);

  // The same for one line outside groups. The arrays may be the same.
  void (*multiply_line)(const T* from, const T* factors, int64_t count, bool conjugate, T* to);
  // Elements k and half - k, for k in [begin, end).
  void (*untangle_line)(const T* from, int64_t half, const T* factors, bool inverse, int64_t begin, int64_t end, T* to);
};

}  // namespace xla::kernels
