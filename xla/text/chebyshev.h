// Approximates a smooth function by elementwise arithmetic.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "xla/emit/formula.h"

namespace xla::text {

using formula::Term;

// `function` of x, an f32 or f64 term between `low` and `high`, as a series of Chebyshev polynomials with as many terms
// as the type's precision needs. The function must be smooth there, and vary by no more than a small factor.
Term Approximate(absl::FunctionRef<long double(long double)> function, double low, double high, Term x);

}  // namespace xla::text
