// The factorisations that take a fixed number of steps, and triangular solves. All work in place.
#pragma once

#include <cstdint>

#include "xla/kernels/matrix_lanes.h"

namespace xla::kernels {
namespace {

// A true division for real numbers, so that equal rows cancel exactly.
template <typename S>
[[gnu::noinline]] void Divide(Line<S> x, int64_t count, S divisor) {
  if constexpr (kIsComplex<S>) {
    Real<S> scale = Scale(LargerPart(divisor)).apply;
    divisor = TimesReal(divisor, scale);
    S inverse = OverReal(Conjugate(divisor), PlusSquare(Splat<S>(0), divisor));
    for (int64_t i = 0; i < count; ++i) x[i] = TimesReal(Times(x[i], inverse), scale);
  } else {
    for (int64_t i = 0; i < count; ++i) x[i] = x[i] / divisor;
  }
}

// LAPACK's `info` is the first step that fails, counted from 1, or else 0.
template <typename V>
XLA_INLINE void NoteFailure(V& info, Mask<V> fails, int64_t step) {
  info = Select(hn::And(fails, info == Splat<V>(0)), Splat<V>(step + 1), info);
}

// Replaces the lower triangle by the L with a = L adjoint(L). `spare` has room for a row.
template <typename S>
Real<S> FactorCholesky(Matrix<S> a, S* spare) {
  using V = Real<S>;
  V info = Splat<S>(0);
  for (int64_t k = 0; k < a.rows; ++k) {
    for (int64_t j = 0; kIsComplex<S> && j < k; ++j) spare[j] = Conjugate(a(k, j));
    SubtractProduct(a.Column(k).From(k), a.From(k, 0).FirstColumns(k), kIsComplex<S> ? Line<S>{spare} : a.Row(k));
    NoteFailure(info, hn::Not(RealPart(a(k, k)) > Splat<S>(0)), k);
    V root = hn::Sqrt(RealPart(a(k, k)));
    a(k, k) = FromReal<S>(root);
    for (int64_t i = k + 1; i < a.rows; ++i) a(i, k) = OverReal(a(i, k), root);
  }
  return info;
}

// Crout's order, with partial pivoting. As in BLAS, the first of equal pivots wins, and a NaN only if it comes first.
template <typename S>
Real<S> FactorLu(Matrix<S> a, Real<S>* pivots) {
  using V = Real<S>;
  V info = Splat<S>(0);
  for (int64_t k = 0; k < HWY_MIN(a.rows, a.columns); ++k) {
    SubtractProduct(a.Column(k).From(k), a.From(k, 0).FirstColumns(k), a.Column(k));
    V largest = SumOfAbsoluteParts(a(k, k)), row = Splat<S>(k);
    for (int64_t i = k + 1; i < a.rows; ++i) {
      V size = SumOfAbsoluteParts(a(i, k));
      row = Select(size > largest, Splat<S>(i), row);
      largest = Select(size > largest, size, largest);
    }
    pivots[k] = row + Splat<S>(1);
    SwapRows(a, k, row);
    Mask<S> is_singular = largest == Splat<S>(0);
    NoteFailure(info, is_singular, k);
    Divide(a.Column(k).From(k + 1), a.rows - k - 1, Select(is_singular, Number<S>(1), a(k, k)));
    SubtractProduct(a.Row(k).From(k + 1), a.Transposed().From(k + 1, 0).FirstColumns(k), a.Row(k));
  }
  return info;
}

// Replaces b by the x with a x = b, from the lower triangle of `a`.
template <typename S>
void SolveLower(Matrix<S> a, Matrix<S> b, bool unit_diagonal) {
  // With few columns, the running sums are those of several rows. Each element still adds up in the same order.
  const int64_t block = 2 * b.columns < kSums<S> ? kSums<S> : a.rows;
  for (int64_t first = 0; first < a.rows; first += block) {
    const int64_t last = HWY_MIN(first + block, a.rows);
    for (int64_t j = 0; first > 0 && j < b.columns; ++j)
      SubtractProduct(b.Column(j).From(first), {&a(first, 0), last - first, first, a.down, a.across}, b.Column(j));
    for (int64_t i = first; i < last; ++i) {
      SubtractProduct(b.Row(i), b.From(first, 0).Transposed().FirstColumns(i - first), a.Row(i).From(first));
      if (!unit_diagonal) Divide(b.Row(i), b.columns, a(i, i));
    }
  }
}

// Finds the Householder reflector H = I - tau v adjoint(v) for which adjoint(H) x is real and zero after its first
// element, with LAPACK's signs. That element replaces x[0], and v the rest of x; v[0] is 1. Returns tau.
template <typename S>
[[gnu::noinline]] S MakeReflector(Line<S> x, int64_t count) {
  using V = Real<S>;
  V zero = Splat<S>(0), largest = LargerPart(x[0]);
  Mask<S> is_done = ImaginaryPart(x[0]) == zero;
  for (int64_t i = 1; i < count; ++i) {
    largest = hn::Max(largest, LargerPart(x[i]));
    is_done = hn::And(is_done, SumOfAbsoluteParts(x[i]) == zero);
  }
  if (!Any<S>(hn::Not(is_done))) return Number<S>(0);
  Scale scale(largest);
  V squares = zero;
  for (int64_t i = count - 1; i >= 0; --i) squares = PlusSquare(squares, TimesReal(x[i], scale.apply));
  S head = TimesReal(x[0], scale.apply);
  V image = hn::CopySign(hn::Sqrt(squares), hn::Neg(RealPart(head)));
  S divisor = Difference(head, FromReal<S>(image));
  S inverse = OverReal(kIsComplex<S> ? Conjugate(divisor) : Number<S>(1),
                       kIsComplex<S> ? PlusSquare(zero, divisor) : RealPart(divisor));
  for (int64_t i = 1; i < count; ++i) x[i] = Select(is_done, x[i], Times(TimesReal(x[i], scale.apply), inverse));
  x[0] = Select(is_done, x[0], FromReal<S>(image * scale.undo));
  return Select(is_done, Number<S>(0), OverReal(divisor, hn::Neg(image)));
}

// a = (I - tau v adjoint(v)) a
template <typename S>
[[gnu::noinline]] void Reflect(const Matrix<S>& matrix, Line<S> v, S tau) {
  const Matrix<S> a = matrix;
  Mask<S> is_identity = SumOfAbsoluteParts(tau) == Splat<S>(0);  // Which must not turn an infinity into NaN.
  InBlocks<kSums<S>>(a.columns, [&]<int kColumns>(int64_t first) {
    S sums[kColumns];
    XLA_UNROLL for (int j = 0; j < kColumns; ++j) sums[j] = a(0, first + j);
    for (int64_t i = 1; i < a.rows; ++i) {
      S factor = Conjugate(v[i]);
      XLA_UNROLL for (int j = 0; j < kColumns; ++j) sums[j] = PlusProduct(sums[j], a(i, first + j), factor);
    }
    XLA_UNROLL for (int j = 0; j < kColumns; ++j) {
      sums[j] = Select(is_identity, Number<S>(0), Times(sums[j], tau));
      a(0, first + j) = Difference(a(0, first + j), sums[j]);
    }
    for (int64_t i = 1; i < a.rows; ++i) {
      S factor = v[i];
      XLA_UNROLL for (int j = 0; j < kColumns; ++j) a(i, first + j) = MinusProduct(a(i, first + j), sums[j], factor);
    }
  });
}

// One step of a QR factorisation: leaves a reflector in the first column, and applies it to the others. Returns tau.
template <typename S>
S ReduceFirstColumn(Matrix<S> a) {
  S tau = MakeReflector(a.Column(0), a.rows);
  Reflect(a.From(0, 1), a.Column(0), Conjugate(tau));
  return tau;
}

// Sets q to the first columns of the product of `count` reflectors. Reflector k starts at row k + `shift` of column k.
template <typename S>
[[gnu::noinline]] void FormQ(Matrix<S> q, Matrix<S> reflectors, const S* taus, int64_t count, int64_t shift = 0) {
  ForEachElement(q, [](S& x) { x = Number<S>(0); });
  for (int64_t i = 0; i < q.columns; ++i) q(i, i) = Number<S>(1);
  for (int64_t k = count - 1; k >= 0; --k)
    Reflect(q.From(k + shift, k + shift), reflectors.Column(k).From(k + shift), taus[k]);
}

}  // namespace
}  // namespace xla::kernels
