// Fourier transforms of one line at a time, which threads can share.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "xla/kernels/context.h"
#include "xla/kernels/fft_lanes.h"
#include "xla/kernels/fft_method.h"

namespace xla::kernels {

// The four-step method sees the line as a matrix. It transforms the columns, multiplies them by twiddles, writes them
// as rows, and transforms the columns again. So memory is passed twice, however long the line is.
template <typename T>
class LongFft {
 public:
  // `method.first` is not 0.
  LongFft(const Machine& machine, int64_t length, const FftMethod& method);
  // To be called once, before Transform.
  absl::Status Prepare(const Context& context);

  // The arrays must not overlap.
  absl::Status Transform(const Context& context, bool inverse, T scale, const T* input, T* output) const;

 private:
  absl::Status FourSteps(const Context& context, bool inverse, T scale, const T* input, T* output) const;
  // Multiplies by `factors` or their conjugates, and fills the output with zeros up to `size` numbers.
  void Multiply(const Context& context, const T* input, const std::vector<std::complex<T>>& factors, bool conjugate,
                int64_t size, T* output) const;

  int64_t length_, padded_;
  LaneFft<T> first_, second_;
  // The twiddle of a column is the product of its group's and its lane's, which takes a fraction of the memory.
  std::vector<std::complex<T>> by_group_;
  std::vector<T> by_lane_;
  std::vector<std::complex<T>> chirp_, chirp_spectrum_;
};

}  // namespace xla::kernels
