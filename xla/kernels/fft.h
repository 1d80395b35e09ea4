// Fourier transforms of any length.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "xla/base/integers.h"
#include "xla/kernels/context.h"

namespace xla::kernels {

// Transforms each of `batch` dense arrays of dimensions `lengths`. A complex number is two Ts (float or double). An
// inverse transform divides by the number of points. If `real`, the signal is real and the spectrum's last dimension
// is cut to length / 2 + 1; an inverse transform then ignores the imaginary parts that symmetry would make zero.
template <typename T>
absl::Status Fft(const Context& context, bool inverse, bool real, int64_t batch, IntSpan lengths, const T* input,
                 T* output);

}  // namespace xla::kernels
