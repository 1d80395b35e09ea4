#include "xla/kernels/fft_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

// Vectors of any width round alike, so a line's result does not depend on the lines beside it.
template <typename V>
struct Complex {
  V real, imag;
  XLA_INLINE Complex operator+(Complex other) const { return {real + other.real, imag + other.imag}; }
  XLA_INLINE Complex operator-(Complex other) const { return {real - other.real, imag - other.imag}; }
  XLA_INLINE Complex operator*(hn::TFromV<V> scalar) const {
    const V factor = hn::Set(hn::DFromV<V>(), scalar);
    return {real * factor, imag * factor};
  }
  XLA_INLINE Complex TimesI() const { return {hn::Neg(imag), real}; }
};

// kRadix is 0 for any odd radix.
template <int kRadix, typename D, typename T>
XLA_INLINE void Butterfly(D d, const FftStep<T>& step, int64_t p, int64_t q) {
  using V = hn::Vec<D>;
  const int64_t radix = kRadix ? kRadix : step.radix;
  auto load = [&](int64_t k) __attribute__((always_inline)) {
    const int64_t at = (k * step.count + p) * step.width + q;
    return Complex<V>{hn::LoadU(d, step.input.real + at), hn::LoadU(d, step.input.imag + at)};
  };
  auto store = [&](int64_t j, Complex<V> x) __attribute__((always_inline)) {
    if (j > 0 && p > 0) {
      const T* twiddle = step.twiddles + 2 * (p * (radix - 1) + j - 1);
      const Complex<V> by_real = x * twiddle[0], by_imag = x * twiddle[1];
      x = {by_real.real - by_imag.imag, by_imag.real + by_real.imag};
    }
    const int64_t at = (p * radix + j) * step.width + q;
    hn::StoreU(x.real, d, step.output.real + at);
    hn::StoreU(x.imag, d, step.output.imag + at);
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
      for (int64_t q = 0; q < step.width; ++q) Butterfly<kRadix>(hn::CappedTag<T, 1>(), step, p, q);
      continue;
    }
    // The last vector may overlap the one before it.
    for (int64_t q = 0; q < step.width; q += kLanes<T>) {
      Butterfly<kRadix>(kTag<T>, step, p, HWY_MIN(q, step.width - kLanes<T>));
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
  ForEach<T>(count, [&](auto d, int64_t i) {
    const auto a = hn::LoadU(d, data.real + i), b = hn::LoadU(d, data.imag + i);
    const auto real = hn::LoadU(d, factors_real + i), imag = hn::LoadU(d, factors_imag + i);
    hn::StoreU(a * real - b * imag, d, data.real + i);
    hn::StoreU(a * imag + b * real, d, data.imag + i);
  });
}

template <typename T>
void TransposeStrands(const T* from, int64_t rows, T* to) {
  constexpr auto d = kTag<T>;
  for (int64_t next = 0; next < rows; next += kLanes<T>) {
    const int64_t row = HWY_MIN(next, rows - kLanes<T>);
    for (int64_t strand = 0; strand < kStrands; strand += kLanes<T>) {
      Vector<T> square[kLanes<T>];
      XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) square[i] = hn::LoadU(d, from + (row + i) * kStrands + strand);
      Transpose(square);
      XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) hn::StoreU(square[i], d, to + (strand + i) * rows + row);
    }
  }
}

template <typename T>
void Split(const T* from, int64_t rows, int64_t count, int64_t step, SplitComplex<T> to) {
  for (; rows > 0; --rows, from += step, to.real += count, to.imag += count) {
    ForEach<T>(count, [&](auto d, int64_t i) {
      hn::Vec<decltype(d)> real, imag;
      hn::LoadInterleaved2(d, from + 2 * i, real, imag);
      hn::StoreU(real, d, to.real + i);
      hn::StoreU(imag, d, to.imag + i);
    });
  }
}

template <typename T>
void Join(SplitComplex<T> from, int64_t rows, int64_t count, int64_t step, T scale, T* to) {
  for (; rows > 0; --rows, to += step, from.real += count, from.imag += count) {
    ForEach<T>(count, [&](auto d, int64_t i) {
      const auto factor = hn::Set(d, scale);
      hn::StoreInterleaved2(hn::LoadU(d, from.real + i) * factor, hn::LoadU(d, from.imag + i) * factor, d, to + 2 * i);
    });
  }
}

template <typename T>
constexpr FftLoops<T> kLoops = {kLanes<T>, Step<T>, Multiply<T>, TransposeStrands<T>, Split<T>, Join<T>};

}  // namespace

XLA_DEFINE_TABLE(FftLoops<float>, kLoops<float>);
XLA_DEFINE_TABLE(FftLoops<double>, kLoops<double>);

}  // namespace xla::kernels
