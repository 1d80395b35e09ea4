// What the expansions of linear algebra share. Matrices are [batch, row, column].
#pragma once

#include <cstdint>

#include "xla/emit/formula.h"

namespace xla::matrices {

inline constexpr int64_t kRows = 1;
inline constexpr int64_t kColumns = 2;

// With one batch dimension, in the working type.
formula::Term AsMatrices(formula::Term x);
formula::Term Transposed(formula::Term x);
formula::Term IndexAlong(formula::Term x, int64_t dimension);
// One number for each matrix of the batch, in the shape of `model`.
formula::Term Spread(formula::Term numbers, formula::Term model);

// The U with a = adjoint(U) U, from the upper triangle of `a`. From the first pivot that is not positive, the diagonal
// is zero or NaN.
formula::Term UpperFactor(formula::Term a);

}  // namespace xla::matrices
