// Sums of products over strided arrays: matrix products of any batching and transposition, and convolutions.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "xla/kernels/context.h"

namespace xla::kernels {

// One loop of a contraction: its length, and how many elements a step moves in each array. The axes with c == 0 are
// summed over. Strides in a and b may be negative and may overlap, as those of a sliding window do.
struct Axis {
  int64_t size, a, b, c;
  bool operator==(const Axis&) const = default;
};
using Axes = absl::InlinedVector<Axis, 6>;

// The same contraction with the fewest axes, the outermost first.
Axes Simplified(Axes axes);

// Sets c[sum of i * axis.c] to the sum of a[sum of i * axis.a] * b[sum of i * axis.b], where each i runs over its
// axis. Different results must not share an element of c. Only summed axes may be empty. Fastest on Simplified axes.
// T is float, double, uint32_t or uint64_t.
template <typename T>
absl::Status Contract(const Context& context, const Axes& axes, const T* a, const T* b, T* c);

}  // namespace xla::kernels
