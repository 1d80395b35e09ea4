#include "xla/kernels/fft_ukernel.h"

#include "xla/kernels/simd.h"

namespace xla::kernels {
namespace {

// V is a vector or a scalar. Both round alike, so a line's result does not depend on the lines beside it.
template <typename V>
struct Complex {
  V real, imag;
  XLA_INLINE Complex operator+(Complex other) const { return {real + other.real, imag + other.imag}; }
  XLA_INLINE Complex operator-(Complex other) const { return {real - other.real, imag - other.imag}; }
  template <typename T>
  XLA_INLINE Complex operator*(T factor) const {
    return {real * factor, imag * factor};
  }
  XLA_INLINE Complex TimesI() const { return {-imag, real}; }
};

// kRadix is 0 for any odd radix.
template <int kRadix, typename V, typename T>
XLA_INLINE void Butterfly(const FftStep<T>& step, int64_t p, int64_t q) {
  const int64_t radix = kRadix ? kRadix : step.radix;
  auto load = [&](int64_t k) __attribute__((always_inline)) {
    const int64_t at = (k * step.count + p) * step.width + q;
    return Complex<V>{Load<V>(step.input.real + at), Load<V>(step.input.imag + at)};
  };
  auto store = [&](int64_t j, Complex<V> x) __attribute__((always_inline)) {
    if (j > 0 && p > 0) {
      const T* twiddle = step.twiddles + 2 * (p * (radix - 1) + j - 1);
      x = {x.real * twiddle[0] - x.imag * twiddle[1], x.real * twiddle[1] + x.imag * twiddle[0]};
    }
    const int64_t at = (p * radix + j) * step.width + q;
    Store(step.output.real + at, x.real);
    Store(step.output.imag + at, x.imag);
  };
  const Complex<V> first = load(0);
  if constexpr (kRadix == 2) {
    const Complex<V> second = load(1);
    store(0, first + second);
    store(1, first - second);
  } else if constexpr (kRadix == 4) {
    const Complex<V> x1 = load(1), x2 = load(2), x3 = load(3);
    const Complex<V> even = first + x2, odd = x1 + x3, even_gap = first - x2, odd_gap = (x1 - x3).TimesI();
    store(0, even + odd);
    store(1, even_gap - odd_gap);
    store(2, even - odd);
    store(3, even_gap + odd_gap);
  } else {
    // Inputs k and radix - k meet conjugate roots.
    constexpr int kMaxPairs = (kRadix ? kRadix : kMaxRadix) / 2;
    Complex<V> sums[kMaxPairs], gaps[kMaxPairs], total = first;
#pragma GCC unroll 2
    for (int64_t k = 1; k <= radix / 2; ++k) {
      sums[k - 1] = load(k) + load(radix - k);
      gaps[k - 1] = load(k) - load(radix - k);
      total = total + sums[k - 1];
    }
    store(0, total);
#pragma GCC unroll 2
    for (int64_t j = 1; j <= radix / 2; ++j) {
      Complex<V> cosines = first + sums[0] * step.roots[2 * j], sines = gaps[0] * step.roots[2 * j + 1];
      for (int64_t k = 2, root = j; k <= radix / 2; ++k) {
        root += root + j < radix ? j : j - radix;
        cosines = cosines + sums[k - 1] * step.roots[2 * root];
        sines = sines + gaps[k - 1] * step.roots[2 * root + 1];
      }
      store(j, cosines + sines.TimesI());
      store(radix - j, cosines - sines.TimesI());
    }
  }
}

template <int kRadix, typename T>
void StepOfRadix(const FftStep<T> step) {
  for (int64_t p = 0; p < step.count; ++p) {
    if (step.width < kLanes<T>) {
      for (int64_t q = 0; q < step.width; ++q) Butterfly<kRadix, T>(step, p, q);
      continue;
    }
    // The last vector may overlap the one before it.
    for (int64_t q = 0; q < step.width; q += kLanes<T>) {
      Butterfly<kRadix, Vector<T>>(step, p, Min(q, step.width - kLanes<T>));
    }
  }
}

template <typename T>
void Step(const FftStep<T>& step) {
  switch (step.radix) {
    case 2:
      return StepOfRadix<2>(step);
    case 3:
      return StepOfRadix<3>(step);
    case 4:
      return StepOfRadix<4>(step);
    case 5:
      return StepOfRadix<5>(step);
    default:
      return StepOfRadix<0>(step);
  }
}

template <typename T>
void Multiply(SplitComplex<T> data, const T* factors_real, const T* factors_imag, int64_t count) {
  ForEach<T>(count, [&]<typename V>(int64_t i, V) {
    const V a = Load<V>(data.real + i), b = Load<V>(data.imag + i);
    const V c = Load<V>(factors_real + i), d = Load<V>(factors_imag + i);
    Store(data.real + i, a * c - b * d);
    Store(data.imag + i, a * d + b * c);
  });
}

template <typename T>
void TransposeStrands(const T* from, int64_t rows, T* to) {
  for (int64_t next = 0; next < rows; next += kLanes<T>) {
    const int64_t row = Min(next, rows - kLanes<T>);
    for (int64_t strand = 0; strand < kStrands; strand += kLanes<T>) {
      Vector<T> square[kLanes<T>];
      XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) square[i] = Load<Vector<T>>(from + (row + i) * kStrands + strand);
      Transpose(square);
      XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) Store(to + (strand + i) * rows + row, square[i]);
    }
  }
}

template <int kPart>
constexpr int Unzipped(int lane) {
  return 2 * lane + kPart;
}

template <typename T, int kHalf>
constexpr int Zipped(int lane) {
  return lane % 2 * kLanes<T> + (kHalf * kLanes<T> + lane) / 2;
}

template <typename T>
void Split(const T* from, int64_t rows, int64_t count, int64_t step, SplitComplex<T> to) {
  for (; rows > 0; --rows, from += step, to.real += count, to.imag += count) {
    ForEach<T>(count, [&]<typename V>(int64_t i, V) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): V may be T.
      V a = Load<V>(from + 2 * i), b = Load<V>(from + 2 * i + sizeof(V) / sizeof(T));
      if constexpr (!std::is_same_v<V, T>) {
        const V real = Shuffle<Unzipped<0>>(a, b);
        b = Shuffle<Unzipped<1>>(a, b);
        a = real;
      }
      Store(to.real + i, a);
      Store(to.imag + i, b);
    });
  }
}

template <typename T>
void Join(SplitComplex<T> from, int64_t rows, int64_t count, int64_t step, T scale, T* to) {
  for (; rows > 0; --rows, to += step, from.real += count, from.imag += count) {
    ForEach<T>(count, [&]<typename V>(int64_t i, V) {
      V a = Load<V>(from.real + i) * scale, b = Load<V>(from.imag + i) * scale;
      if constexpr (!std::is_same_v<V, T>) {
        const V first = Shuffle<Zipped<T, 0>>(a, b);
        b = Shuffle<Zipped<T, 1>>(a, b);
        a = first;
      }
      Store(to + 2 * i, a);
      // NOLINTNEXTLINE(bugprone-sizeof-expression): V may be T.
      Store(to + 2 * i + sizeof(V) / sizeof(T), b);
    });
  }
}

template <typename T>
constexpr FftLoops<T> kLoops = {kLanes<T>, Step<T>, Multiply<T>, TransposeStrands<T>, Split<T>, Join<T>};

}  // namespace

XLA_DEFINE_TABLE(FftLoops<float>, kLoops<float>);
XLA_DEFINE_TABLE(FftLoops<double>, kLoops<double>);

}  // namespace xla::kernels
