// Moves each routine's arrays into the lanes and back, and reduces its variants to one by changing the views.
#include "xla/kernels/small_matrices_ukernel.h"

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

template <typename S, typename T>
void TriangularSolve(const MatrixProblem& problem, Group<T>& group) {
  const int64_t n = problem.left_side ? problem.rows : problem.columns;
  // x a = b is transpose(a) transpose(x) = transpose(b).
  const bool transposes = problem.transpose == problem.left_side;
  Matrix<S> a = group.template Load<S>(0, n, n).Transposed(transposes);
  const Matrix<S> x = group.template Load<S>(1, problem.rows, problem.columns);
  Matrix<S> b = x.Transposed(!problem.left_side);
  if (problem.conjugate) ConjugateAll(a);
  // An upper triangle is a lower one read backwards.
  if (problem.lower == transposes) {
    a = a.UpsideDown().Transposed().UpsideDown().Transposed();
    b = b.UpsideDown();
  }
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

XLA_DEFINE_TABLE(MatrixLoops<float>, {kLanes<float>, Run<float>, Substitute<float>, Negate<float>});
XLA_DEFINE_TABLE(MatrixLoops<double>, {kLanes<double>, Run<double>, Substitute<double>, Negate<double>});

}  // namespace xla::kernels
