// The innermost loops of Fourier transforms.
#pragma once

#include <cstdint>

namespace xla::kernels {

// A larger prime factor costs more than Bluestein's convolution does.
inline constexpr int64_t kMaxRadix = 31;

// One line can fill vectors as this many interleaved strands, the most lanes that a vector has.
inline constexpr int64_t kStrands = 16;

// Complex numbers with their parts in separate arrays, so that vectors need no shuffles.
template <typename T>
struct SplitComplex {
  T* real;
  T* imag;
};

// One step of Stockham's forward transform, from [radix, count, width] to [count, radix, width]:
// output(p, j, q) = twiddle(p, j) * the sum over k of input(k, p, q) * root(j * k % radix).
template <typename T>
struct FftStep {
  int64_t radix;  // 2, 4 or odd.
  int64_t count, width;
  const T* roots;     // [radix, 2]: exp(-2 pi i j / radix).
  const T* twiddles;  // [count, radix - 1, 2], for j from 1 on: exp(-2 pi i p j / (radix * count)).
  SplitComplex<T> input, output;
};

template <typename T>
struct FftLoops {
  int64_t lanes;
  void (*step)(const FftStep<T>& step);
  // data[i] *= factors[i].
  void (*multiply)(SplitComplex<T> data, const T* factors_real, const T* factors_imag, int64_t count);
  // From [rows, kStrands] to [kStrands, rows], for at least kStrands rows.
  void (*transpose_strands)(const T* from, int64_t rows, T* to);
  // Between `rows` runs of `count` interleaved complex numbers, which start `step` Ts apart, and [rows, count].
  void (*split)(const T* from, int64_t rows, int64_t count, int64_t step, SplitComplex<T> to);
  void (*join)(SplitComplex<T> from, int64_t rows, int64_t count, int64_t step, T scale, T* to);
};

}  // namespace xla::kernels
