// Dense linear algebra on as many matrices at once as a vector has lanes.
#pragma once

#include <cstdint>

#include "xla/kernels/matrix_problem.h"

namespace xla::kernels {

template <typename T>
struct MatrixLoops {
  int lanes;
  // Works on the matrices from `first` on, up to `lanes` of them. `work` is aligned, and has WorkVectors.
  void (*run)(const MatrixProblem& problem, void* const* buffers, int64_t first, void* work);
};

}  // namespace xla::kernels
