// Moves each routine's arrays into the lanes and back, and reduces its variants to one by changing the views.
#include "xla/kernels/small_matrices_ukernel.h"

#include <utility>

#include "xla/kernels/matrix_factors.h"
#include "xla/kernels/matrix_lanes.h"
#include "xla/kernels/matrix_spectra.h"

namespace xla::kernels {
namespace {

template <typename S>
[[gnu::noinline]] void ConjugateAll(Matrix<S> a) {
  if constexpr (kIsComplex<S>) ForEachElement(a, [](S& x) { x = Conjugate(x); });
}

template <typename S, typename T>
void Cholesky(const MatrixProblem& problem, Group<T>& group) {
  const Matrix<S> a = group.template Load<S>(0, problem.rows, problem.rows);
  Real<S> info = FactorCholesky(a.Transposed(!problem.lower), group.template Take<S>(a.rows));
  group.Store(1, a);
  group.StoreIntegers(2, &info);
}

template <typename S, typename T>
void Lu(const MatrixProblem& problem, Group<T>& group) {
  const Matrix<S> a = group.template Load<S>(0, problem.rows, problem.columns);
  const int64_t steps = HWY_MIN(a.rows, a.columns);
  auto* pivots = group.template Take<Real<S>>(steps);
  Real<S> info = FactorLu(a, pivots);
  group.Store(1, a);
  group.StoreIntegers(2, pivots, steps);
  group.StoreIntegers(3, &info);
}

// Views of a solve's matrices in which it is a x = b, with a lower triangle.
template <typename S>
XLA_INLINE std::pair<Matrix<S>, Matrix<S>> AsLower(const MatrixProblem& problem, Matrix<S> a, Matrix<S> b) {
  // x a = b is transpose(a) transpose(x) = transpose(b).
  const bool transposes = problem.transpose == problem.left_side;
  a = a.Transposed(transposes);
  b = b.Transposed(!problem.left_side);
  // An upper triangle is a lower one read backwards.
  if (problem.lower == transposes) return {a.UpsideDown().Transposed().UpsideDown().Transposed(), b.UpsideDown()};
  return {a, b};
}

template <typename S, typename T>
void TriangularSolve(const MatrixProblem& problem, Group<T>& group) {
  const int64_t n = problem.left_side ? problem.rows : problem.columns;
  const Matrix<S> triangle = group.template Load<S>(0, n, n),
                  x = group.template Load<S>(1, problem.rows, problem.columns);
  if (problem.conjugate) ConjugateAll(triangle);
  const auto [a, b] = AsLower(problem, triangle, x);
  SolveLower(a, b, problem.unit_diagonal);
  group.Store(2, x);
}

template <typename S, typename T>
void Qr(const MatrixProblem& problem, Group<T>& group) {
  const Matrix<S> a = group.template Load<S>(0, problem.rows, problem.columns);
  const int64_t steps = HWY_MIN(a.rows, a.columns);
  S* taus = group.template Take<S>(steps);
  for (int64_t k = 0; k < steps; ++k) taus[k] = ReduceFirstColumn(a.From(k, k));
  group.Store(1, a);
  group.Store(2, AsRow(taus, steps));
}

template <typename S, typename T>
void QFromReflectors(const MatrixProblem& problem, Group<T>& group) {
  const Matrix<S> a = group.template Load<S>(0, problem.rows, problem.columns);
  const Matrix<S> q = group.template Take<S>(a.rows, a.columns);
  FormQ(q, a, group.template Load<S>(1, 1, problem.reflectors).data, problem.reflectors);
  group.Store(2, q);
}

template <typename S, typename T>
void Eigh(const MatrixProblem& problem, Group<T>& group) {
  const int64_t n = problem.rows;
  const bool has_vectors = problem.vectors != MatrixProblem::kNone;
  const Matrix<S> a = group.template Load<S>(0, n, n), z = group.template Take<S>(has_vectors ? n : 0, n);
  auto* values = group.template Take<Real<S>>(n);
  if (!problem.lower) ConjugateAll(a);
  Real<S> info = Eigendecompose(a.Transposed(!problem.lower), values, z, group);
  group.Store(1, AsRow(values, n));
  group.StoreIntegers(2, &info);
  if (has_vectors) group.Store(3, z);
}

template <typename S, typename T>
void Svd(const MatrixProblem& problem, Group<T>& group) {
  const Matrix<S> a = group.template Load<S>(0, problem.rows, problem.columns);
  const int64_t count = HWY_MIN(a.rows, a.columns);
  const bool has_vectors = problem.vectors != MatrixProblem::kNone, is_full = problem.vectors == MatrixProblem::kFull;
  const Matrix<S> u = group.template Take<S>(has_vectors ? a.rows : 0, is_full ? a.rows : count);
  const Matrix<S> adjoint = group.template Take<S>(is_full ? a.columns : count, has_vectors ? a.columns : 0);
  const Matrix<S> w = adjoint.Transposed();
  auto* values = group.template Take<Real<S>>(count);
  const bool is_wide = a.rows < a.columns;
  Real<S> info = DecomposeSingular(a.Transposed(is_wide), values, is_wide ? w : u, is_wide ? u : w, group);
  group.Store(1, AsRow(values, count));
  group.StoreIntegers(2, &info);
  if (!has_vectors) return;
  group.Store(3, u);
  group.Store(4, adjoint);
}

template <typename S, typename T>
void RunOn(const MatrixProblem& problem, Group<T>& group) {
  // In the order of MatrixRoutine.
  static constexpr void (*kRoutines[])(const MatrixProblem&, Group<T>&) = {
      Cholesky<S>, Lu<S>, TriangularSolve<S>, Qr<S>, QFromReflectors<S>, Eigh<S>, Svd<S>};
  kRoutines[static_cast<int>(problem.routine)](problem, group);
}

template <typename T>
void Run(const MatrixProblem& problem, void* const* buffers, int64_t first, void* work) {
  Group<T> group(buffers, first, problem.batch, work);
  problem.is_complex ? RunOn<Complex<Vector<T>>>(problem, group) : RunOn<Vector<T>>(problem, group);
}

template <typename T>
void FactorOne(const MatrixProblem& problem, void* const* buffers, T* work) {
  constexpr auto d = kTag<T>;
  const int64_t rows = problem.rows, columns = problem.columns, pitch = hwy::RoundUpTo(columns, kLanes<T>);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kLanes<T>)
      hn::Store(hn::LoadN(d, static_cast<const T*>(buffers[0]) + i * columns + j, columns - j), d,
                work + i * pitch + j);
  }
  auto *pivots = static_cast<int32_t*>(buffers[2]), &info = *static_cast<int32_t*>(buffers[3]) = 0;
  for (int64_t k = 0; k < HWY_MIN(rows, columns); ++k) {
    T *const top = work + k * pitch, *const end = work + rows * pitch, *chosen = top;
    T largest = hwy::ScalarAbs(top[k]);
    for (T* row = top + pitch; row != end; row += pitch) {
      if (const T size = hwy::ScalarAbs(row[k]); size > largest) largest = size, chosen = row;
    }
    pivots[k] = static_cast<int32_t>((chosen - work) / pitch + 1);
    if (largest == 0 && info == 0) info = static_cast<int32_t>(k + 1);
    for (int64_t j = 0; j < pitch && chosen != top; j += kLanes<T>) {
      const Vector<T> old = hn::Load(d, top + j);
      hn::Store(hn::Load(d, chosen + j), d, top + j);
      hn::Store(old, d, chosen + j);
    }
    const int64_t first = k / kLanes<T> * kLanes<T>;
    const auto is_before = hn::FirstN(d, k - first), is_done = hn::FirstN(d, k - first + 1);
    const T pivot = largest == 0 ? 1 : top[k];
    for (T* row = top + pitch; row != end; row += pitch) {
      const Vector<T> factor = hn::Set(d, row[k] / pivot);
      const auto reduced = [&](int64_t j) { return hn::NegMulAdd(factor, hn::Load(d, top + j), hn::Load(d, row + j)); };
      hn::Store(hn::IfThenElse(is_done, hn::IfThenElse(is_before, hn::Load(d, row + first), factor), reduced(first)), d,
                row + first);
      for (int64_t j = first + kLanes<T>; j < pitch; j += kLanes<T>) hn::Store(reduced(j), d, row + j);
    }
  }
  for (int64_t i = 0; i < rows; ++i)
    __builtin_memcpy(static_cast<T*>(buffers[1]) + i * columns, work + i * pitch, columns * sizeof(T));
}

template <typename T>
void SolveOne(const MatrixProblem& problem, void* const* buffers) {
  constexpr hn::CappedTag<T, 1> one;
  const int64_t n = problem.left_side ? problem.rows : problem.columns;
  __builtin_memcpy(buffers[2], buffers[1], problem.rows * problem.columns * sizeof(T));
  const auto [a, b] = AsLower<T>(problem, {static_cast<T*>(buffers[0]), n, n, n, 1},
                                 {static_cast<T*>(buffers[2]), problem.rows, problem.columns, problem.columns, 1});
  for (int64_t j = 0; j < b.columns; ++j) {
    for (int64_t i = 0; i < n; ++i) {
      auto sum = hn::Set(one, b(i, j));
      for (int64_t k = 0; k < i; ++k) sum = hn::NegMulAdd(hn::Set(one, a(i, k)), hn::Set(one, b(k, j)), sum);
      b(i, j) = problem.unit_diagonal ? hn::GetLane(sum) : hn::GetLane(sum) / a(i, i);
    }
  }
}

// kCount vectors of each row, from `b` on. `scales` has minus the inverses of the diagonal.
template <int kCount, typename D, typename T>
XLA_INLINE void SubstituteColumns(D d, const Substitution<T>& system, const T* scales, T* b) {
  const auto at = [&](int64_t row, int k) XLA_INLINE_LAMBDA { return b + row * system.b_stride + k * hn::Lanes(d); };
  for (int64_t i = 0; i < system.rows; ++i) {
    hn::Vec<D> sums[kCount];
    Unrolled<kCount>([&](auto k) XLA_INLINE_LAMBDA { sums[k] = hn::LoadU(d, at(i, k)); });
    for (int64_t j = 0; j < i; ++j) {
      const auto weight = hn::Set(d, system.a[i * system.row_stride + j * system.column_stride]);
      Unrolled<kCount>([&](auto k)
                           XLA_INLINE_LAMBDA { sums[k] = hn::MulAdd(weight, hn::LoadU(d, at(j, k)), sums[k]); });
    }
    Unrolled<kCount>([&](auto k) XLA_INLINE_LAMBDA { hn::StoreU(sums[k] * hn::Set(d, scales[i]), d, at(i, k)); });
  }
}

template <typename T>
void Substitute(const Substitution<T>& system) {
  constexpr int kVectors = 4;
  T scales[kMaxSubstitutedRows];
  for (int64_t i = 0; i < system.rows; ++i)
    scales[i] = system.unit_diagonal ? -1 : -1 / system.a[i * (system.row_stride + system.column_stride)];
  int64_t first = 0;
  const auto take_all = [&]<int kCount>(auto d) XLA_INLINE_LAMBDA {
    for (const int64_t step = kCount * hn::Lanes(d); first + step <= system.columns; first += step)
      SubstituteColumns<kCount>(d, system, scales, system.b + first);
  };
  take_all.template operator()<kVectors>(kTag<T>);
  take_all.template operator()<1>(kTag<T>);
  take_all.template operator()<1>(hn::CappedTag<T, 4>());
  take_all.template operator()<1>(hn::CappedTag<T, 1>());
}

template <typename T>
void Negate(const T* from, T* to, int64_t count) {
  ForEach<T>(count,
             [&](auto d, int64_t i) XLA_INLINE_LAMBDA { hn::StoreU(hn::Neg(hn::LoadU(d, from + i)), d, to + i); });
}

}  // namespace

XLA_DEFINE_TABLE(MatrixLoops<float>,
                 {kLanes<float>, Run<float>, FactorOne<float>, SolveOne<float>, Substitute<float>, Negate<float>});
XLA_DEFINE_TABLE(MatrixLoops<double>, {kLanes<double>, Run<double>, FactorOne<double>, SolveOne<double>,
                                       Substitute<double>, Negate<double>});

}  // namespace xla::kernels
