// Dense linear algebra on as many matrices at once as a vector has lanes.
#pragma once

#include <cstdint>

#include "xla/kernels/matrix_problem.h"

namespace xla::kernels {

inline constexpr int64_t kMaxSubstitutedRows = 16;

// The system a x = b of one lower triangle. Strides are in elements, and the rows of b are contiguous.
template <typename T>
struct Substitution {
  const T* a;
  int64_t row_stride, column_stride;
  bool unit_diagonal;
  T* b;
  int64_t b_stride, rows, columns;
};

template <typename T>
struct MatrixLoops {
  int lanes;
  // Works on the matrices from `first` on, up to `lanes` of them. `work` is aligned, and has WorkVectors.
  void (*run)(const MatrixProblem& problem, void* const* buffers, int64_t first, void* work);
  // For one real matrix: an LU factorisation with vectors along its rows, or a solve of a few columns where they lie.
  // Both round as `run` does. `work` is aligned, and has whole vectors for each row.
  void (*factor_one)(const MatrixProblem& problem, void* const* buffers, T* work);
  void (*solve_one)(const MatrixProblem& problem, void* const* buffers);
  // These two serve one large matrix, with vectors along its rows. The first turns b into minus x.
  void (*substitute)(const Substitution<T>& system);
  void (*negate)(const T* from, T* to, int64_t count);
};

}  // namespace xla::kernels
