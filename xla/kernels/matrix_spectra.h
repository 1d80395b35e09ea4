// Eigenvalues of Hermitian matrices, and singular values. Reflectors reduce a matrix to two real diagonals, and
// implicit QR sweeps then drive the outer one to zero (Golub and Van Loan, "Matrix Computations", 8.3 and 8.6).
//
// Each lane sweeps its own block with its own shift, and is rotated by the identity elsewhere. So it takes just the
// steps that it would take alone, and other lanes can change only the sign of a zero in its vectors.
#pragma once

#include <cstdint>
#include <limits>

#include "xla/kernels/matrix_factors.h"
#include "xla/kernels/matrix_lanes.h"

namespace xla::kernels {
namespace {

constexpr int64_t kMaxSweepsPerValue = 30;  // As in LAPACK. About two are usual.

template <typename V>
struct Thresholds {
  static constexpr bool kSingle = sizeof(Lane<V>) == 4;
  static constexpr Lane<V> kRoundoff = std::numeric_limits<Lane<V>>::epsilon() / 2;
  // Singular values that are closer than this, relative to their sum, differ by less than the error of a shift, so
  // sweeps would never part them. LAPACK's least tolerance is the same.
  static constexpr Lane<V> kUnresolved = 5 * kRoundoff;
  // A matrix is scaled to this size: as high as leaves room for sums of squares, to keep its small elements.
  static constexpr Lane<V> kSize = kSingle ? 0x1p48 : 0x1p496;
  // The root of kSize times the least normal number. The bulge that a sweep chases past a smaller element underflows.
  static constexpr Lane<V> kNegligible = kSingle ? 0x1p-39 : 0x1p-263;
  // Beyond this ratio of a block's diagonal to its size, a shift would cost the small singular values their digits.
  static constexpr Lane<V> kGraded = kSingle ? 0x1p-12 : 0x1p-26;
};

// Diagonals, with e[i] between d[i] and d[i + 1]. They are those of the given matrix times `scale`.
template <typename V>
struct Band {
  V* d;
  V* e;
  int64_t size;
  V scale;
  Mask<V> is_finite;  // The other lanes work on zeros.
};

template <typename S>
[[gnu::noinline]] void Normalize(Matrix<S> a, Band<Real<S>>& band) {
  using V = Real<S>;
  V largest = Splat<S>(0);
  Mask<S> is_finite = largest == largest;
  ForEachElement(a, [&](S& x) {
    largest = hn::Max(largest, LargerPart(x));
    is_finite = hn::And(is_finite, hn::And(hn::IsFinite(RealPart(x)), hn::IsFinite(ImaginaryPart(x))));
  });
  V scale = Scale(largest / Splat<S>(Thresholds<V>::kSize)).apply;
  ForEachElement(a, [&](S& x) { x = Select(is_finite, TimesReal(x, scale), Number<S>(0)); });
  band.scale = scale;
  band.is_finite = is_finite;
}

// Takes (f, g) to (r, 0).
template <typename V>
struct Rotation {
  XLA_INLINE Rotation(V f, V g, Mask<V> is_active) {
    V size = hn::Max(hn::Abs(f), hn::Abs(g));
    Scale scale(size);
    f = f * scale.apply;
    g = g * scale.apply;
    V norm = hn::Sqrt(hn::MulAdd(f, f, g * g));
    Mask<V> turns = hn::And(is_active, size > Splat<V>(0));
    c = Select(turns, f / norm, Splat<V>(1));
    s = hn::IfThenElseZero(turns, g / norm);
    r = norm * scale.undo;
  }

  XLA_INLINE void Apply(V& x, V& y) const {
    V old_x = x, old_y = y;
    x = hn::MulAdd(c, old_x, s * old_y);
    y = hn::NegMulAdd(s, old_x, c * old_y);
  }

  // To columns i and i + 1.
  template <typename S>
  XLA_INLINE void Apply(Matrix<S> z, int64_t i) const {
    S* x = &z(0, i);
    HWY_UNROLL(2) for (int64_t row = 0; row < z.rows; ++row, x += z.down) {
      if constexpr (kIsComplex<S>) {
        Apply(x->re, x[z.across].re);
        Apply(x->im, x[z.across].im);
      } else {
        Apply(*x, x[z.across]);
      }
    }
  }

  V c, s, r;
};

// In each lane, the last run of e that has nothing negligible, which is from `first` to before `last`.
template <typename V>
struct Block {
  XLA_INLINE Mask<V> Has(int64_t i) const { return hn::And(first <= Splat<V>(i), Splat<V>(i) < last); }

  V first, last;
  V above, between, below;  // The corner at its end: d[last - 1], e[last - 1] and d[last].
  int64_t begin, end;       // Of all the lanes' blocks.
};

// Zeroes what is negligible in e before `end`, and finds the blocks. A lane that has converged has last = 0.
template <typename V>
XLA_INLINE Block<V> Deflate(const Band<V>& band, int64_t end, auto is_negligible) {
  V zero = Splat<V>(0);
  Block<V> block = {zero, zero, zero, zero, zero, 0, 0};
  Mask<V> is_open = zero != zero;
  for (int64_t i = 0; i < end; ++i) {
    V above = band.d[i], between = band.e[i], below = band.d[i + 1];
    Mask<V> is_coupled = hn::AndNot(is_negligible(hn::Abs(above), hn::Abs(between), hn::Abs(below)),
                                    hn::Abs(between) > Splat<V>(Thresholds<V>::kNegligible));
    band.e[i] = hn::IfThenElseZero(is_coupled, between);
    block.first = Select(hn::AndNot(is_open, is_coupled), Splat<V>(i), block.first);
    block.last = Select(is_coupled, Splat<V>(i + 1), block.last);
    block.above = Select(is_coupled, above, block.above);
    block.between = Select(is_coupled, between, block.between);
    block.below = Select(is_coupled, below, block.below);
    is_open = is_coupled;
  }
  constexpr auto d = kTag<Lane<V>>;
  block.begin = static_cast<int64_t>(hn::ReduceMin(d, Select(block.last > zero, block.first, Splat<V>(end))));
  block.end = static_cast<int64_t>(hn::ReduceMax(d, block.last));
  return block;
}

// Returns LAPACK's `info`, which is positive where the sweeps did not converge.
template <typename V>
XLA_INLINE V Iterate(const Band<V>& band, auto is_negligible, auto sweep) {
  for (int64_t sweeps = 0, end = band.size - 1;; ++sweeps) {
    Block<V> block = Deflate(band, end, is_negligible);
    end = block.end;
    if (end == 0 || sweeps == kMaxSweepsPerValue * band.size) return block.last;
    sweep(block);
  }
}

// With Wilkinson's shift.
template <typename S, typename V>
XLA_INLINE void SweepTridiagonal(V* d, V* e, const Block<V>& block, Matrix<S> z) {
  V half_gap = (block.above - block.below) * Splat<V>(0.5), square = block.between * block.between;
  V root = hn::CopySign(hn::Sqrt(hn::MulAdd(half_gap, half_gap, square)), half_gap);
  V shift = block.below - square / (half_gap + root);
  V c = Splat<V>(1), s = c, lead = c;
  for (int64_t i = block.begin; i < block.end; ++i) {
    Mask<V> is_active = block.Has(i), starts = block.first == Splat<V>(i);
    V coupling = Select(starts, e[i], c * e[i]);
    Rotation<V> rotation(Select(starts, d[i] - shift, lead), Select(starts, e[i], s * e[i]), is_active);
    c = rotation.c;
    s = rotation.s;
    if (i > 0) e[i - 1] = Select(hn::AndNot(starts, is_active), rotation.r, e[i - 1]);
    V mixed = hn::MulAdd(d[i + 1] - d[i], s, (coupling + coupling) * c);
    lead = hn::MulSub(c, mixed, coupling);
    d[i] = Select(is_active, hn::MulAdd(s, mixed, d[i]), d[i]);
    d[i + 1] = Select(is_active, hn::NegMulAdd(s, mixed, d[i + 1]), d[i + 1]);
    e[i] = Select(is_active, lead, e[i]);
    rotation.Apply(z, i);
  }
}

// The shift is the smaller singular value of the corner. A graded or singular block takes Demmel and Kahan's sweep
// instead, which has no shift and no subtraction, and which moves a zero on the diagonal to the end.
template <typename S, typename V>
XLA_INLINE void SweepBidiagonal(V* d, V* e, const Block<V>& block, Matrix<S> u, Matrix<S> w) {
  V least = hn::Abs(block.below), most = least;
  for (int64_t i = block.begin; i < block.end; ++i) {
    least = Select(block.Has(i), hn::Min(least, hn::Abs(d[i])), least);
    most = Select(block.Has(i), hn::Max(most, hn::Max(hn::Abs(d[i]), hn::Abs(e[i]))), most);
  }
  Mask<V> is_shifted = least > most * Splat<V>(Thresholds<V>::kGraded);
  V above = hn::Abs(block.above), below = hn::Abs(block.below), square = block.between * block.between;
  V sum = above + below, gap = above - below;
  V shift = (above + above) * below / (hn::Sqrt(hn::MulAdd(sum, sum, square)) + hn::Sqrt(hn::MulAdd(gap, gap, square)));

  // The next rotation from the right takes (f, g) to (r, 0), and `weight` times r goes above the diagonal.
  V f = Splat<V>(0), g = f, weight = f;
  for (int64_t i = block.begin; i < block.end; ++i) {
    Mask<V> is_active = block.Has(i), starts = block.first == Splat<V>(i);
    V top = d[i], between = e[i], bulge = Splat<V>(0), bottom = d[i + 1];
    if (Any<V>(starts)) {
      V shifted = (hn::Abs(top) - shift) * (hn::CopySign(Splat<V>(1), top) + shift / top);
      f = Select(starts, Select(is_shifted, shifted, top), f);
      g = Select(starts, between, g);
    }
    Rotation<V> right(f, g, is_active);
    if (i > 0) e[i - 1] = Select(hn::AndNot(starts, is_active), weight * right.r, e[i - 1]);
    right.Apply(top, between);
    right.Apply(bulge, bottom);
    between = hn::IfThenElseZero(is_shifted, between);
    V unturned = bottom;
    Rotation<V> left(top, bulge, is_active);
    left.Apply(between, bottom);
    d[i] = Select(is_active, left.r, d[i]);
    e[i] = Select(is_active, between, e[i]);
    d[i + 1] = Select(is_active, bottom, d[i + 1]);
    if (i + 1 < block.end) {
      f = Select(is_shifted, between, unturned);
      g = Select(is_shifted, left.s * e[i + 1], e[i + 1]);
      weight = Select(is_shifted, Splat<V>(1), left.s);
      e[i + 1] = Select(is_active, left.c * e[i + 1], e[i + 1]);
    }
    right.Apply(w, i);
    left.Apply(u, i);
  }
}

// Sorts the values, and the columns of `u` and `w` with them, and undoes Normalize. All is NaN where the matrix was
// not finite.
template <typename S, typename V>
[[gnu::noinline]] void Finish(const Band<V>& band, bool descending, Matrix<S> u, Matrix<S> w) {
  constexpr Lane<V> kNan = std::numeric_limits<Lane<V>>::quiet_NaN();
  // Adding +0 gives every zero one sign.
  V addend = Select(band.is_finite, Splat<V>(0), Splat<V>(kNan));
  for (int64_t k = 0; k < band.size; ++k) {
    V best = band.d[k], place = Splat<V>(k);
    for (int64_t i = k + 1; i < band.size; ++i) {
      Mask<V> is_better = descending ? band.d[i] > best : band.d[i] < best;
      place = Select(is_better, Splat<V>(i), place);
      best = Select(is_better, band.d[i], best);
    }
    for (int64_t i = k + 1; i < band.size; ++i) band.d[i] = Select(place == Splat<V>(i), band.d[k], band.d[i]);
    band.d[k] = best / band.scale + addend;
    if (u.rows > 0) SwapRows(u.Transposed(), k, place);
    if (w.rows > 0) SwapRows(w.Transposed(), k, place);
  }
  const auto add = [&](S& x) { x = ByParts([&](V part) { return part + addend; }, x); };
  ForEachElement(u, add);
  ForEachElement(w, add);
}

// a = adjoint(H) a H, for a Hermitian matrix that is stored whole. `p` has room for a column.
template <typename S>
void ReflectBothSides(Matrix<S> a, Line<S> v, S tau, S* p) {
  for (int64_t i = 0; i < a.rows; ++i) p[i] = Number<S>(0);
  SubtractProduct({p}, a, v);
  S overlap = Number<S>(0);
  for (int64_t i = 0; i < a.rows; ++i) {
    p[i] = Times(p[i], tau);
    overlap = PlusProduct(overlap, Conjugate(p[i]), v[i]);
  }
  overlap = TimesReal(Times(overlap, tau), Splat<S>(0.5));
  for (int64_t i = 0; i < a.rows; ++i) p[i] = MinusProduct(p[i], overlap, v[i]);
  for (int64_t j = 0; j < a.rows; ++j) {
    S p_j = Conjugate(p[j]), v_j = Conjugate(v[j]);
    for (int64_t i = j; i < a.rows; ++i) {
      S sum = PlusProduct(PlusProduct(a(i, j), v[i], p_j), p[i], v_j);
      a(i, j) = sum;
      a(j, i) = Conjugate(sum);
    }
    if (kIsComplex<S>) a(j, j) = FromReal<S>(RealPart(a(j, j)));
  }
}

// Of the matrix whose lower triangle is in `a`. The values go to `d`, ascending, and the vectors to the columns of `z`,
// unless it has no rows. Returns `info`.
template <typename S, typename V>
V Eigendecompose(Matrix<S> a, V* d, Matrix<S> z, Group<Lane<S>>& group) {
  const int64_t n = a.rows;
  for (int64_t j = 0; j < n; ++j) {
    a(j, j) = FromReal<S>(RealPart(a(j, j)));
    for (int64_t i = j + 1; i < n; ++i) a(j, i) = Conjugate(a(i, j));
  }
  Band<V> band = {.d = d, .e = group.template Take<V>(n), .size = n};
  S *taus = group.template Take<S>(n), *spare = group.template Take<S>(n);
  Normalize(a, band);
  for (int64_t k = 0; k + 1 < n; ++k) {
    const Line<S> v = a.Column(k).From(k + 1);
    taus[k] = MakeReflector(v, n - k - 1);
    band.e[k] = RealPart(v[0]);
    v[0] = Number<S>(1);
    ReflectBothSides(a.From(k + 1, k + 1), v, taus[k], spare);
  }
  for (int64_t k = 0; k < n; ++k) d[k] = RealPart(a(k, k));
  if (z.rows > 0) FormQ(z, a, taus, n - 1, 1);

  // A graded matrix keeps its small values if the sweeps start at its large end.
  if (Mask<V> grows = hn::Abs(d[0]) < hn::Abs(d[n - 1]); Any<V>(grows)) {
    SwapWhere<V>(grows, {d}, {d + n - 1, -1}, n / 2);
    SwapWhere<V>(grows, {band.e}, {band.e + n - 2, -1}, (n - 1) / 2);
    for (int64_t i = 0; i < z.rows; ++i) SwapWhere<S>(grows, z.Row(i), {&z(i, n - 1), -z.across}, n / 2);
  }
  V info = Iterate(
      band,
      [](V above, V between, V below) {
        return between * between <= above * below * Splat<V>(Thresholds<V>::kRoundoff * Thresholds<V>::kRoundoff);
      },
      [&](const Block<V>& block) { SweepTridiagonal(d, band.e, block, z); });
  Finish(band, false, z, {});
  return info;
}

// Finds a = u diag(d) transpose(w), with d descending, for an `a` that is not wider than it is tall. `u` and `w` may
// have no rows. Returns `info`.
template <typename S, typename V>
V DecomposeSingular(Matrix<S> a, V* d, Matrix<S> u, Matrix<S> w, Group<Lane<S>>& group) {
  const int64_t n = a.columns;
  Band<V> band = {.d = d, .e = group.template Take<V>(n), .size = n};
  S *left_taus = group.template Take<S>(n), *right_taus = group.template Take<S>(n);
  Normalize(a, band);
  for (int64_t k = 0; k < n; ++k) {
    left_taus[k] = ReduceFirstColumn(a.From(k, k));
    d[k] = RealPart(a(k, k));
    if (k + 1 == n) break;
    right_taus[k] = ReduceFirstColumn(a.From(k, k + 1).Transposed());
    band.e[k] = RealPart(a(k, k + 1));
  }
  if (u.rows > 0) {
    FormQ(u, a, left_taus, n);
    FormQ(w, a.Transposed(), right_taus, n - 1, 1);
  }
  V info = Iterate(
      band,
      [](V above, V between, V below) { return between <= (above + below) * Splat<V>(Thresholds<V>::kUnresolved); },
      [&](const Block<V>& block) { SweepBidiagonal(d, band.e, block, u, w); });
  for (int64_t k = 0; k < n; ++k) {
    V sign = Select(d[k] < Splat<V>(0), Splat<V>(-1), Splat<V>(1));
    for (int64_t i = 0; i < w.rows; ++i) w(i, k) = TimesReal(w(i, k), sign);
    d[k] = hn::Abs(d[k]);
  }
  Finish(band, true, u, w);
  // What gesdd says of a NaN: that its fourth argument is wrong.
  return Select(band.is_finite, info, Splat<V>(-4));
}

}  // namespace
}  // namespace xla::kernels
