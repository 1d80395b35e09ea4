// Factorisations, triangular solves, eigenvalues and singular values of batches of small matrices.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "xla/kernels/context.h"
#include "xla/kernels/matrix_problem.h"

namespace xla::kernels {

// A matrix's results do not depend on the rest of the batch. Eigenvectors and singular vectors may have other signs
// than LAPACK's, and both they and their values are all NaN if the matrix is not finite.
absl::Status RunOnMatrices(const Context& context, const MatrixProblem& problem, void* const* buffers);

// Whether the matrices are small enough to gain from a lane each. Some others have large_triangles.h.
bool SuitsLanes(const MatrixProblem& problem, const Machine& machine);

// How many vectors one call of MatrixLoops::run works in, at most.
int64_t WorkVectors(const MatrixProblem& problem);
// An estimate for one such call.
double CyclesOfGroup(const MatrixProblem& problem);

}  // namespace xla::kernels
