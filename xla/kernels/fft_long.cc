#include "xla/kernels/fft_long.h"

#include <algorithm>

#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/kernels/fft_roots.h"

namespace xla::kernels {
namespace {

constexpr double kCyclesPerRoot = 6;

}  // namespace

template <typename T>
LongFft<T>::LongFft(const Machine& machine, int64_t length, const FftMethod& method)
    : length_(length),
      padded_(method.padded),
      first_(machine, method.first),
      second_(machine, method.padded / method.first) {}

template <typename T>
absl::Status LongFft<T>::Prepare(const Context& context) {
  const int64_t lanes = first_.loops().lanes, rows = first_.length(), columns = second_.length();
  const Roots roots(padded_);
  by_lane_.resize(rows * 2 * lanes);
  for (int64_t k = 0; k < rows; ++k) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const std::complex<double> root = roots[k * LineInLane(lane, lanes)];
      by_lane_[2 * k * lanes + lane] = static_cast<T>(root.real());
      by_lane_[(2 * k + 1) * lanes + lane] = static_cast<T>(root.imag());
    }
  }
  by_group_.resize(CeilDiv(columns, lanes) * rows);
  context.ForEachRange(CeilDiv(columns, lanes), kCyclesPerRoot * by_group_.size(), [&](int64_t group, int64_t end) {
    for (; group < end; ++group) {
      const int64_t column = std::min(group * lanes, columns - lanes);
      for (int64_t k = 0; k < rows; ++k) by_group_[group * rows + k] = static_cast<std::complex<T>>(roots[k * column]);
    }
  });
  if (padded_ == length_) return absl::OkStatus();

  Scratch scratch(padded_ * sizeof(std::complex<T>));
  RETURN_IF_ERROR(scratch.status());
  std::complex<T>* signal = scratch.Take<std::complex<T>>(padded_);
  const Roots chirp_roots(2 * length_);
  chirp_.resize(length_);
  context.ForEachRange(length_, kCyclesPerRoot * length_, [&](int64_t begin, int64_t end) {
    WriteChirp(chirp_roots, length_, begin, end, chirp_.data());
    for (int64_t k = begin; k < end; ++k) signal[k] = signal[k ? padded_ - k : 0] = std::conj(chirp_[k]);
  });
  std::fill(signal + length_, signal + padded_ - length_ + 1, 0);
  chirp_spectrum_.resize(padded_);
  return FourSteps(context, false, T{1} / padded_, reinterpret_cast<T*>(signal),
                   reinterpret_cast<T*>(chirp_spectrum_.data()));
}

template <typename T>
absl::Status LongFft<T>::FourSteps(const Context& context, bool inverse, T scale, const T* input, T* output) const {
  const FftLoops<T>& loops = first_.loops();
  const int64_t rows = first_.length(), columns = second_.length();
  RETURN_IF_ERROR(first_.ForEachStrip(context, 1, columns, true, [&](const Strip<T>& strip) {
    loops.read_columns(input + 2 * strip.first, strip.lines, 2 * columns, rows, strip.groups);
    const LineGroups<T> groups = first_.Transform(inverse, strip.groups);
    loops.twiddle(groups, rows, Parts(by_group_) + 2 * (strip.first / loops.lanes) * rows, by_lane_.data(), inverse);
    loops.write_rows(groups, strip.lines, 2 * rows, 2 * rows, 1, 1, output + 2 * strip.first * rows);
  }));
  return second_.TransformColumns(context, inverse, 1, rows, scale, output, output);
}

template <typename T>
void LongFft<T>::Multiply(const Context& context, const T* input, const std::vector<std::complex<T>>& factors,
                          bool conjugate, int64_t size, T* output) const {
  context.ForEachRange(size, size * sizeof(T) / 4.0, [&](int64_t begin, int64_t end) {
    const int64_t zeros = std::clamp(std::ssize(factors), begin, end);
    if (zeros > begin) {
      first_.loops().multiply_line(input + 2 * begin, Parts(factors) + 2 * begin, zeros - begin, conjugate,
                                   output + 2 * begin);
    }
    std::fill(output + 2 * zeros, output + 2 * end, 0);
  });
}

template <typename T>
absl::Status LongFft<T>::Transform(const Context& context, bool inverse, T scale, const T* input, T* output) const {
  if (padded_ == length_) return FourSteps(context, inverse, scale, input, output);
  Scratch scratch(4 * padded_ * sizeof(T));
  RETURN_IF_ERROR(scratch.status());
  T *signal = scratch.Take<T>(2 * padded_), *spectrum = scratch.Take<T>(2 * padded_);
  Multiply(context, input, chirp_, inverse, padded_, signal);
  RETURN_IF_ERROR(FourSteps(context, false, 1, signal, spectrum));
  Multiply(context, spectrum, chirp_spectrum_, inverse, padded_, spectrum);
  RETURN_IF_ERROR(FourSteps(context, true, scale, spectrum, signal));
  Multiply(context, signal, chirp_, inverse, length_, output);
  return absl::OkStatus();
}

template class LongFft<float>;
template class LongFft<double>;

}  // namespace xla::kernels
