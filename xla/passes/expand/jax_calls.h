// The custom calls of JAX that a compiler can answer itself. Each reader declines a call whose shapes, layouts or
// attributes are not the usual ones, which is then for its handler to run or refuse.
#pragma once

#include <optional>

#include "xla/ir/module.h"
#include "xla/kernels/matrix_problem.h"

namespace xla {

// lapack_?potrf_ffi, getrf, trsm, geqrf, orgqr, syevd, gesdd and gesvd, and their complex forms. Their layouts say how
// LAPACK finds the matrices, so the problem is about the values as they are given. No array of the call is empty.
std::optional<kernels::MatrixProblem> ReadLapackCall(const HloInstruction& call);

// lapack_?gtsv_ffi of real numbers: three diagonals and the right-hand sides; then the same four, and `info`.
bool IsTridiagonalSolve(const HloInstruction& call);

// cpu_csr_sparse_dense_ffi, whose operands are those of kernels::SparseProblem.
bool IsSparseProduct(const HloInstruction& call);

}  // namespace xla
