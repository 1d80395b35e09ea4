#include "xla/kernels/small_matrices.h"

#include <algorithm>

#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/kernels/large_triangles.h"
#include "xla/kernels/small_matrices_ukernel.h"

namespace xla::kernels {
namespace {

// The kernel takes as long for one matrix as for a vector's worth, and that time grows with the cube of the side.
// LAPACK's grows about with the square at these sizes. So the side at which they break even is in proportion to the
// number of matrices in a vector. These are the sides measured for one. BLAS solves well even at small sizes.
constexpr int64_t kMaxSide = 32;
constexpr int64_t kMaxSideOfSolution = 16;
constexpr int64_t kMaxSidesInPlace = 2;  // More right-hand sides repay copying the triangle.

// Idle lanes only take up the cache. Every machine with a multiply-add gives the same bits.
const Machine& NarrowestFor(const Context& context, int64_t batch_bytes) {
  const Machine& machine = *context.machine;
  for (const Machine& other : CpuMachines()) {
    if (other.has_fma == machine.has_fma && other.vector_bytes >= batch_bytes &&
        other.vector_bytes < machine.vector_bytes)
      return other;
  }
  return machine;
}

template <typename T>
absl::Status Run(const Context& context, const MatrixProblem& problem, void* const* buffers) {
  if (problem.batch == 1 && !problem.is_complex) {
    const auto& alone = TableFor<MatrixLoops<T>>(*context.machine);
    const int64_t sides = problem.left_side ? problem.columns : problem.rows;
    if (problem.routine == MatrixRoutine::kTriangularSolve && sides <= kMaxSidesInPlace)
      return alone.solve_one(problem, buffers), absl::OkStatus();
    if (problem.routine == MatrixRoutine::kLu) {
      const int64_t numbers = problem.rows * RoundUp(problem.columns, alone.lanes);
      Scratch scratch(numbers * sizeof(T));
      if (scratch.status().ok()) alone.factor_one(problem, buffers, scratch.Take<T>(numbers));
      return scratch.status();
    }
  }
  const auto& loops = TableFor<MatrixLoops<T>>(NarrowestFor(context, problem.batch * sizeof(T)));
  const int64_t groups = CeilDiv(problem.batch, loops.lanes), numbers = WorkVectors(problem) * loops.lanes;
  return context.TryEachRange(groups, groups * CyclesOfGroup(problem), [&](int64_t begin, int64_t end) -> absl::Status {
    Scratch scratch(numbers * sizeof(T));
    RETURN_IF_ERROR(scratch.status());
    T* work = scratch.Take<T>(numbers);
    for (int64_t group = begin; group < end; ++group) loops.run(problem, buffers, group * loops.lanes, work);
    return absl::OkStatus();
  });
}

}  // namespace

int64_t WorkVectors(const MatrixProblem& problem) {
  const auto matrix = [](int64_t rows, int64_t columns) { return rows * (columns + 1); };
  const int64_t m = problem.rows, n = problem.columns, least = std::min(m, n);
  int64_t numbers = matrix(m, n) + 4 * least;
  if (problem.routine == MatrixRoutine::kTriangularSolve) numbers += problem.left_side ? matrix(m, m) : matrix(n, n);
  if (problem.routine == MatrixRoutine::kFormQ) numbers += matrix(m, n);
  if (problem.vectors != MatrixProblem::kNone) {
    const bool is_full = problem.vectors == MatrixProblem::kFull;
    numbers += matrix(m, is_full ? m : least);
    if (problem.routine == MatrixRoutine::kSvd) numbers += matrix(is_full ? n : least, n);
  }
  return problem.is_complex ? 2 * numbers : numbers;
}

double CyclesOfGroup(const MatrixProblem& problem) {
  // For each element: its multiply-adds, in units of the depth, and the rest, which is moves and chains of rotations.
  struct Cost {
    double per_depth, rest;
  };
  // In the order of MatrixRoutine.
  constexpr Cost kCosts[] = {{0.15, 8}, {0.5, 12}, {0.5, 10}, {0.8, 10}, {0.8, 8}, {4, 100}, {8, 200}};
  const Cost cost = kCosts[static_cast<int>(problem.routine)];
  const int64_t depth = problem.routine != MatrixRoutine::kTriangularSolve ? std::min(problem.rows, problem.columns)
                        : problem.left_side                                ? problem.rows
                                                                           : problem.columns;
  const auto elements = static_cast<double>(std::max(problem.rows * problem.columns, depth * depth / 4));
  return elements * (cost.per_depth * static_cast<double>(depth) * (problem.is_complex ? 3 : 1) + cost.rest);
}

bool SuitsLanes(const MatrixProblem& problem, const Machine& machine) {
  const int64_t members = std::min<int64_t>(problem.batch, machine.vector_bytes / (problem.is_double ? 8 : 4));
  const auto fits = [&](int64_t elements, int64_t side) { return elements <= side * members * side * members; };
  if (WorkVectors(problem) > machine.level2_bytes / machine.vector_bytes) return false;
  const int64_t elements = problem.rows * problem.columns;
  if (problem.routine != MatrixRoutine::kTriangularSolve) return fits(elements, kMaxSide);
  // The triangle goes where its factorisation went, or it would be transposed between the two.
  const int64_t order = problem.left_side ? problem.rows : problem.columns;
  return fits(elements, kMaxSideOfSolution) && fits(order * order, kMaxSide);
}

absl::Status RunOnMatrices(const Context& context, const MatrixProblem& problem, void* const* buffers) {
  if (CanRunInBlocks(problem) && !SuitsLanes(problem, *context.machine)) return RunInBlocks(context, problem, buffers);
  return problem.is_double ? Run<double>(context, problem, buffers) : Run<float>(context, problem, buffers);
}

}  // namespace xla::kernels
