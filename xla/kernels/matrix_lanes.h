// Matrices whose elements are vectors, with one matrix of a batch in each lane. An algorithm on them reads like scalar
// code, except that lanes cannot branch apart: where they would, each selects its own result.
//
// For small_matrices_ukernel.cc alone. V is a vector of real numbers, and a number S is a V or a Complex<V>.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

template <typename V>
struct Complex {
  V re, im;
};

template <typename S>
constexpr bool kIsComplex = false;
template <typename V>
constexpr bool kIsComplex<Complex<V>> = true;
template <typename S>
constexpr int kParts = kIsComplex<S> ? 2 : 1;

template <typename S>
XLA_INLINE auto RealPart(S x) {
  if constexpr (kIsComplex<S>) {
    return x.re;
  } else {
    return x;
  }
}

template <typename S>
using Real = decltype(RealPart(S()));
template <typename S>
using Lane = hn::TFromV<Real<S>>;
template <typename S>
using Mask = hn::Mask<hn::DFromV<Real<S>>>;

// Also for counts and positions, which are small enough to be exact.
template <typename S>
XLA_INLINE Real<S> Splat(auto value) {
  return hn::Set(kTag<Lane<S>>, static_cast<Lane<S>>(value));
}

template <typename S>
XLA_INLINE bool Any(Mask<S> mask) {
  return !hn::AllFalse(kTag<Lane<S>>, mask);
}

template <typename S>
XLA_INLINE S FromReal(Real<S> x) {
  if constexpr (kIsComplex<S>) {
    return {x, Splat<S>(0)};
  } else {
    return x;
  }
}

template <typename S>
XLA_INLINE S Number(int value) {
  return FromReal<S>(Splat<S>(value));
}

template <typename S>
XLA_INLINE Real<S> ImaginaryPart(S x) {
  if constexpr (kIsComplex<S>) {
    return x.im;
  } else {
    return Splat<S>(0);
  }
}

template <typename S>
XLA_INLINE S Conjugate(S x) {
  if constexpr (kIsComplex<S>) x.im = hn::Neg(x.im);
  return x;
}

// Applies `function` to the real parts, and then to the imaginary ones.
template <typename S, typename... Others>
XLA_INLINE S ByParts(auto function, S x, Others... others) {
  if constexpr (kIsComplex<S>) {
    return {function(x.re, others.re...), function(x.im, others.im...)};
  } else {
    return function(x, others...);
  }
}

template <typename S>
XLA_INLINE S Select(Mask<S> mask, S yes, S no) {
  return ByParts([&](auto a, auto b) { return hn::IfThenElse(mask, a, b); }, yes, no);
}

template <typename S>
XLA_INLINE S Difference(S x, S y) {
  return ByParts([](auto a, auto b) { return a - b; }, x, y);
}

template <typename S>
XLA_INLINE S TimesReal(S x, Real<S> factor) {
  return ByParts([&](auto part) { return part * factor; }, x);
}

template <typename S>
XLA_INLINE S OverReal(S x, Real<S> divisor) {
  return ByParts([&](auto part) { return part / divisor; }, x);
}

template <typename S>
XLA_INLINE S Times(S a, S b) {
  if constexpr (kIsComplex<S>) {
    return {hn::NegMulAdd(a.im, b.im, a.re * b.re), hn::MulAdd(a.im, b.re, a.re * b.im)};
  } else {
    return a * b;
  }
}

// sum + a b
template <typename S>
XLA_INLINE S PlusProduct(S sum, S a, S b) {
  if constexpr (kIsComplex<S>) {
    return {hn::NegMulAdd(a.im, b.im, hn::MulAdd(a.re, b.re, sum.re)),
            hn::MulAdd(a.im, b.re, hn::MulAdd(a.re, b.im, sum.im))};
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

// sum - a b
template <typename S>
XLA_INLINE S MinusProduct(S sum, S a, S b) {
  if constexpr (kIsComplex<S>) {
    return {hn::MulAdd(a.im, b.im, hn::NegMulAdd(a.re, b.re, sum.re)),
            hn::NegMulAdd(a.im, b.re, hn::NegMulAdd(a.re, b.im, sum.im))};
  } else {
    return hn::NegMulAdd(a, b, sum);
  }
}

// sum + |x|^2
template <typename S>
XLA_INLINE Real<S> PlusSquare(Real<S> sum, S x) {
  if constexpr (kIsComplex<S>) sum = hn::MulAdd(x.im, x.im, sum);
  return hn::MulAdd(RealPart(x), RealPart(x), sum);
}

// What BLAS compares pivots by. It is NaN if either part is.
template <typename S>
XLA_INLINE Real<S> SumOfAbsoluteParts(S x) {
  return kIsComplex<S> ? hn::Abs(RealPart(x)) + hn::Abs(ImaginaryPart(x)) : hn::Abs(RealPart(x));
}

template <typename S>
XLA_INLINE Real<S> LargerPart(S x) {
  return kIsComplex<S> ? hn::Max(hn::Abs(RealPart(x)), hn::Abs(ImaginaryPart(x))) : hn::Abs(RealPart(x));
}

// The normal power of two that brings `size` nearest to [1, 2), and its inverse. Scaling by them is exact, and keeps
// squares in range.
template <typename V>
struct Scale {
  XLA_INLINE explicit Scale(V size) {
    using Limits = std::numeric_limits<Lane<V>>;
    constexpr Lane<V> kLeast = Limits::min(), kExponentBits = Limits::infinity();
    constexpr hn::RebindToUnsigned<hn::DFromV<V>> bits;
    undo = hn::And(hn::Clamp(size, Splat<V>(kLeast), Splat<V>(1 / kLeast)), Splat<V>(kExponentBits));
    auto one = hn::BitCast(bits, Splat<V>(1));
    apply = hn::BitCast(kTag<Lane<V>>, one + one - hn::BitCast(bits, undo));
  }

  V apply, undo;
};

// Views, which own nothing.
template <typename S>
struct Line {
  XLA_INLINE S& operator[](int64_t i) const { return data[i * step]; }
  XLA_INLINE Line From(int64_t i) const { return {data + i * step, step}; }

  S* data;
  int64_t step = 1;
};

template <typename S>
struct Matrix {
  XLA_INLINE S& operator()(int64_t i, int64_t j) const { return data[i * down + j * across]; }
  XLA_INLINE Line<S> Row(int64_t i) const { return {data + i * down, across}; }
  XLA_INLINE Line<S> Column(int64_t j) const { return {data + j * across, down}; }
  XLA_INLINE Matrix From(int64_t i, int64_t j) const { return {&(*this)(i, j), rows - i, columns - j, down, across}; }
  XLA_INLINE Matrix FirstColumns(int64_t count) const { return {data, rows, count, down, across}; }
  XLA_INLINE Matrix Transposed(bool really = true) const {
    return really ? Matrix{data, columns, rows, across, down} : *this;
  }
  XLA_INLINE Matrix UpsideDown() const { return {data + (rows - 1) * down, rows, columns, -down, across}; }

  S* data;
  int64_t rows, columns, down, across;
};

template <typename S>
XLA_INLINE Matrix<S> AsRow(S* data, int64_t count) {
  return {data, 1, count, count, 1};
}

template <typename S>
XLA_INLINE void ForEachElement(Matrix<S> a, auto change) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) change(a(i, j));
  }
}

// Enough running sums to hide the latency of a multiply-add.
template <typename S>
constexpr int kSums = 8 / kParts<S>;

// Calls step<kSize>(first) on blocks that cover [first, count): those of kSize that fit, and then smaller ones.
template <int kSize>
XLA_INLINE void InBlocks(int64_t count, auto step, int64_t first = 0) {
  for (; first + kSize <= count; first += kSize) step.template operator()<kSize>(first);
  if constexpr (kSize > 1) InBlocks<kSize / 2>(count, step, first);
}

// y -= a x
template <typename S>
[[gnu::noinline]] void SubtractProduct(Line<S> y, const Matrix<S>& matrix, Line<S> x) {
  const Matrix<S> a = matrix;
  if (a.columns == 0) return;
  InBlocks<kSums<S>>(a.rows, [&]<int kRows>(int64_t first) {
    S sums[kRows];
    XLA_UNROLL for (int i = 0; i < kRows; ++i) sums[i] = y[first + i];
    for (int64_t k = 0; k < a.columns; ++k) {
      S factor = x[k];
      XLA_UNROLL for (int i = 0; i < kRows; ++i) sums[i] = MinusProduct(sums[i], a(first + i, k), factor);
    }
    XLA_UNROLL for (int i = 0; i < kRows; ++i) y[first + i] = sums[i];
  });
}

template <typename S>
XLA_INLINE void SwapWhere(Mask<S> mask, Line<S> x, Line<S> y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    S old_x = x[i], old_y = y[i];
    x[i] = Select(mask, old_y, old_x);
    y[i] = Select(mask, old_x, old_y);
  }
}

// Swaps row k with row `other`, which is not above it.
template <typename S>
[[gnu::noinline]] void SwapRows(Matrix<S> a, int64_t k, Real<S> other) {
  for (int64_t i = k + 1; i < a.rows; ++i) {
    if (Mask<S> here = other == Splat<S>(i); Any<S>(here)) SwapWhere(here, a.Row(k), a.Row(i), a.columns);
  }
}

// The matrices of a batch that are in the lanes, and their working memory. Lanes beyond the batch repeat its last
// matrix, so they store the same results again and never hold an iteration up.
template <typename T>
class Group {
 public:
  using V = Vector<T>;

  Group(void* const* buffers, int64_t first, int64_t batch, void* work)
      : buffers_(buffers), work_(static_cast<V*>(work)) {
    for (int lane = 0; lane < kLanes<T>; ++lane) members_[lane] = HWY_MIN(first + lane, batch - 1);
  }

  template <typename S>
  S* Take(int64_t count) {
    S* piece = reinterpret_cast<S*>(work_);
    work_ += count * kParts<S>;
    return piece;
  }

  // A spare element after each row keeps a column from falling into a few sets of the cache.
  template <typename S>
  Matrix<S> Take(int64_t rows, int64_t columns) {
    const int64_t pitch = columns + (columns % HWY_MAX(kLanes<T>, 8) == 0);
    return {Take<S>(rows * pitch), rows, columns, pitch, 1};
  }

  template <typename S>
  Matrix<S> Load(int buffer, int64_t rows, int64_t columns) {
    const Matrix<S> a = Take<S>(rows, columns);
    Move<true>(buffer, a);
    return a;
  }

  // Of a matrix as Take made it.
  template <typename S>
  void Store(int buffer, const Matrix<S>& a) const {
    Move<false>(buffer, a);
  }

  [[gnu::noinline]] void StoreIntegers(int buffer, const V* numbers, int64_t count = 1) const {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      int32_t* integers = static_cast<int32_t*>(buffers_[buffer]) + members_[lane] * count;
      for (int64_t i = 0; i < count; ++i) integers[i] = static_cast<int32_t>(LanesOf(numbers + i)[lane]);
    }
  }

 private:
  using Scalar [[gnu::may_alias]] = T;
  static const Scalar* LanesOf(const V* vector) { return reinterpret_cast<const Scalar*>(vector); }

  template <bool kLoads, typename S>
  XLA_INLINE void Move(int buffer, const Matrix<S>& a) const {
    const int64_t runs = a.down == a.columns ? 1 : a.rows;
    MoveRuns<kLoads>(static_cast<T*>(buffers_[buffer]), reinterpret_cast<V*>(a.data), runs,
                     (runs == 1 ? a.rows : 1) * a.columns * kParts<S>, a.down * kParts<S>);
  }

  // Each member has `runs` runs of `length` numbers in `array`. Their vectors start `pitch` apart.
  template <bool kLoads>
  [[gnu::noinline]] void MoveRuns(T* array, V* vectors, int64_t runs, int64_t length, int64_t pitch) const {
    T* members[kLanes<T>];
    XLA_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) members[lane] = array + members_[lane] * runs * length;
    if (length < kLanes<T>) {
      for (int64_t i = 0; i < length; ++i) {
        auto* lanes = reinterpret_cast<Scalar*>(vectors + i);
        XLA_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) {
          kLoads ? lanes[lane] = members[lane][i] : members[lane][i] = lanes[lane];
        }
      }
      return;
    }
    for (int64_t run = 0; run < runs; ++run, vectors += pitch) {
      for (int64_t next = 0; next < length; next += kLanes<T>) {
        const int64_t first = HWY_MIN(next, length - kLanes<T>), offset = run * length + first;
        V square[kLanes<T>];
        XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
          square[i] = kLoads ? hn::LoadU(kTag<T>, members[i] + offset) : vectors[first + i];
        }
        Transpose(square);
        XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
          kLoads ? void(vectors[first + i] = square[i]) : hn::StoreU(square[i], kTag<T>, members[i] + offset);
        }
      }
    }
  }

  void* const* buffers_;
  V* work_;
  int64_t members_[kLanes<T>];
};

}  // namespace
}  // namespace xla::kernels
