// Cumulative sums, products, maxima and minima along one axis.
#pragma once

#include <cstdint>

#include "xla/kernels/context.h"
#include "xla/kernels/scan_ukernel.h"

namespace xla::kernels {

// Scans the middle axis of [outer, length, inner] arrays. Each result combines `initial`, its own element and those
// before it (after it, if `reverse`). `initial` may be combined any number of times. Integers wrap; maxima and minima
// propagate NaN and put -0 below +0. T is float, double, int32_t or int64_t. The arrays must not overlap.
// A float sum is compensated, so its error does not grow with the length.
template <typename T>
void Scan(const Context& context, ScanOperation operation, bool reverse, int64_t outer, int64_t length, int64_t inner,
          T initial, const T* input, T* output);

}  // namespace xla::kernels
