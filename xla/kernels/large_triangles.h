// Cholesky factors and triangular solves of large real matrices, nearly all of whose work is matrix products.
#pragma once

#include "absl/status/status.h"
#include "xla/kernels/context.h"
#include "xla/kernels/matrix_problem.h"

namespace xla::kernels {

// Whether it is an upper factor, or a solve with the triangle on the left. The others are transposes of those.
bool CanRunInBlocks(const MatrixProblem& problem);

// As RunOnMatrices.
absl::Status RunInBlocks(const Context& context, const MatrixProblem& problem, void* const* buffers);

}  // namespace xla::kernels
