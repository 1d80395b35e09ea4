// Sums of products over strided arrays: matrix products of any batching and transposition, and convolutions.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "xla/kernels/context.h"
#include "xla/kernels/contraction_types.h"

namespace xla::kernels {

using Axes = absl::InlinedVector<Axis, 6>;

// The same contraction with the fewest axes, the outermost first.
Axes Simplified(Axes axes);

// The columns of a register tile. A matrix that is stored as [columns / this, depth, this] needs no packing.
int64_t PanelColumns(const Machine& machine, int64_t element_bytes);

// Sets c[sum of i * axis.c] to the sum of a[sum of i * axis.a] * b[sum of i * axis.b], where each i runs over its
// axis. Different results must not share an element of c. Only summed axes may be empty, and only in a kPlusTimes.
// The axes must be Simplified. Where a large operand is zero outside a band, the zeros are not multiplied.
absl::Status Contract(const Context& context, Arithmetic arithmetic, const Axes& axes, const void* a, const void* b,
                      void* c);

// Whether Contract takes a context with a Part.
bool CanContractInParts(absl::Span<const Axis> axes);

// An axis of which the kernel leaves out both ends, as far as they do not matter.
struct MaskedAxis {
  Axis axis;
  // A flag for each position, that says whether its results are wanted. The others may be left as they are. Or else
  // null, and then zeros in a do not matter, which takes a b that is finite.
  const bool* is_wanted;
};

// The same with one more axis.
absl::Status ContractMasked(const Context& context, Arithmetic arithmetic, Axes axes, MaskedAxis masked, const void* a,
                            const void* b, void* c);

}  // namespace xla::kernels
