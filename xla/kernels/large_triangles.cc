// A contraction can only add to its result. So rows are negated as they are found, and restored at the end.
#include "xla/kernels/large_triangles.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/kernels/contraction.h"
#include "xla/kernels/small_matrices_ukernel.h"

namespace xla::kernels {
namespace {

constexpr int64_t kMinPanelColumns = 64;
constexpr int64_t kMaxPanelColumns = 256;
constexpr double kCyclesPerMultiplyAdd = 0.1;

// To solve for so many numbers, with triangles of so many rows.
double CyclesToSolve(int64_t numbers, int64_t rows) {
  return kCyclesPerMultiplyAdd * static_cast<double>(numbers) * static_cast<double>(rows + 32) / 2;
}

template <typename T>
struct View {
  T* data;
  int64_t row_stride, column_stride = 1;

  View At(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  View Transposed() const { return {data, column_stride, row_stride}; }
  T* Row(int64_t row) const { return At(row, 0).data; }
};

// c += a b.
template <typename T>
absl::Status AddProduct(const Context& context, View<T> a, View<T> b, View<T> c, int64_t rows, int64_t depth,
                        int64_t columns) {
  constexpr Element kType = std::is_same_v<T, float> ? Element::kF32 : Element::kF64;
  const Axes axes = {
      {rows, a.row_stride, 0, c.row_stride}, {columns, 0, 1, 1}, {depth, a.column_stride, b.row_stride, 0}};
  return Contract(context, {.a = kType, .b = kType, .c = kType, .accumulates = true}, Simplified(axes), a.data, b.data,
                  c.data);
}

// `to` may be `from`.
template <typename T>
void CopyNegated(const Context& context, View<T> from, View<T> to, int64_t rows, int64_t columns) {
  const auto negate = TableFor<MatrixLoops<T>>(*context.machine).negate;
  for (int64_t i = 0; i < rows; ++i) negate(from.Row(i), to.Row(i), columns);
}

// Turns b into minus the x with a x = b.
template <typename T>
absl::Status SolveNegated(const Context& context, View<T> a, bool lower, bool unit_diagonal, View<T> b, int64_t rows,
                          int64_t columns) {
  if (rows <= kMaxSubstitutedRows) {
    // An upper triangle is a lower one read backwards.
    const int64_t start = lower ? 0 : rows - 1, step = lower ? 1 : -1;
    TableFor<MatrixLoops<T>>(*context.machine)
        .substitute({a.At(start, start).data, step * a.row_stride, step * a.column_stride, unit_diagonal, b.Row(start),
                     step * b.row_stride, rows, columns});
    return absl::OkStatus();
  }
  const int64_t known = RoundUp(rows / 2, kMaxSubstitutedRows), rest = rows - known;
  const int64_t first = lower ? 0 : rest, second = lower ? known : 0;
  RETURN_IF_ERROR(SolveNegated(context, a.At(first, first), lower, unit_diagonal, b.At(first, 0), known, columns));
  RETURN_IF_ERROR(AddProduct(context, a.At(second, first), b.At(first, 0), b.At(second, 0), rest, known, columns));
  return SolveNegated(context, a.At(second, second), lower, unit_diagonal, b.At(second, 0), rest, columns);
}

// Each panel of columns is a job. `x` may be `b`.
template <typename T>
absl::Status Solve(const Context& context, View<T> a, bool lower, bool unit_diagonal, View<T> b, View<T> x,
                   int64_t rows, int64_t columns) {
  const int64_t width = std::clamp(RoundUp(rows / 8, kMinPanelColumns), kMinPanelColumns, kMaxPanelColumns);
  const double cycles = CyclesToSolve(rows * columns, rows);
  return context.TryEachJob(CeilDiv(columns, width), cycles, [&](const Context& share, int64_t begin, int64_t end) {
    for (int64_t first = begin * width; first < end * width; first += width) {
      const int64_t count = std::min(width, columns - first);
      const View<T> panel = x.At(0, first);
      for (int64_t i = 0; x.data != b.data && i < rows; ++i)
        std::memcpy(panel.Row(i), b.At(i, first).data, count * sizeof(T));
      RETURN_IF_ERROR(SolveNegated(share, a, lower, unit_diagonal, panel, rows, count));
      CopyNegated(context, panel, panel, rows, count);
    }
    return absl::OkStatus();
  });
}

// Gives 0, or the first pivot that is not positive, counted from 1.
template <typename T>
int64_t FactorSmall(View<T> u, int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    T* row = u.Row(i);
    if (!(row[i] > 0)) return i + 1;
    const T pivot = row[i] = std::sqrt(row[i]);
    for (int64_t j = i + 1; j < size; ++j) row[j] /= pivot;
    for (int64_t k = i + 1; k < size; ++k) {
      for (int64_t j = k; j < size; ++j) u.Row(k)[j] -= row[k] * row[j];
    }
  }
  return 0;
}

// A block of rows at a time, less what the rows above it explain. What lies below the diagonal is left undefined.
template <typename T>
absl::StatusOr<int64_t> Factor(const Context& context, View<T> u, int64_t size) {
  if (size <= kMaxSubstitutedRows) return FactorSmall(u, size);
  const int64_t block = std::min(RoundUp(size / 8, kMaxSubstitutedRows), kMaxPanelColumns);
  Scratch scratch(size * block * sizeof(T));
  RETURN_IF_ERROR(scratch.status());
  const View<T> negated = {scratch.Take<T>(size * block), block};
  for (int64_t k = 0; k < size; k += block) {
    const int64_t rows = std::min(block, size - k);
    CopyNegated(context, u.At(0, k), negated, k, rows);
    if (k > 0) RETURN_IF_ERROR(AddProduct(context, negated.Transposed(), u.At(0, k), u.At(k, k), rows, k, size - k));
    ASSIGN_OR_RETURN(const int64_t failed, Factor(context, u.At(k, k), rows));
    if (failed > 0) return k + failed;
    const View<T> rest = u.At(k, k + rows);
    if (k + rows < size)
      RETURN_IF_ERROR(Solve(context, u.At(k, k).Transposed(), /*lower=*/true, /*unit_diagonal=*/false, rest, rest, rows,
                            size - k - rows));
  }
  return 0;
}

template <typename T>
absl::Status RunOnOne(const Context& context, const MatrixProblem& problem, void* const* buffers, int64_t member) {
  const int64_t n = problem.rows;
  const auto matrix = [&](int buffer, int64_t columns) {
    return View<T>{static_cast<T*>(buffers[buffer]) + member * n * columns, columns};
  };
  const View<T> a = matrix(0, n);
  if (problem.routine == MatrixRoutine::kTriangularSolve) {
    return Solve(context, problem.transpose ? a.Transposed() : a, problem.lower != problem.transpose,
                 problem.unit_diagonal, matrix(1, problem.columns), matrix(2, problem.columns), n, problem.columns);
  }
  const View<T> u = matrix(1, n);
  std::memcpy(u.data, a.data, n * n * sizeof(T));
  ASSIGN_OR_RETURN(static_cast<int32_t*>(buffers[2])[member], Factor(context, u, n));
  // As LAPACK does, it leaves the other triangle alone. Only the blocks on the diagonal have touched that.
  for (int64_t i = 0; i < n; ++i) {
    const int64_t count = std::min(i, kMaxPanelColumns);
    std::memcpy(u.Row(i) + i - count, a.Row(i) + i - count, count * sizeof(T));
  }
  return absl::OkStatus();
}

}  // namespace

bool CanRunInBlocks(const MatrixProblem& problem) {
  if (problem.is_complex) return false;
  return problem.routine == MatrixRoutine::kCholesky
             ? !problem.lower
             : problem.routine == MatrixRoutine::kTriangularSolve && problem.left_side;
}

absl::Status RunInBlocks(const Context& context, const MatrixProblem& problem, void* const* buffers) {
  const double cycles = CyclesToSolve(problem.batch * problem.rows * problem.columns, problem.rows);
  return context.TryEachJob(problem.batch, cycles, [&](const Context& share, int64_t begin, int64_t end) {
    for (int64_t member = begin; member < end; ++member)
      RETURN_IF_ERROR((problem.is_double ? RunOnOne<double> : RunOnOne<float>)(share, problem, buffers, member));
    return absl::OkStatus();
  });
}

}  // namespace xla::kernels
