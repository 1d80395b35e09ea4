#include "xla/kernels/fft_roots.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace xla::kernels {

std::complex<double> Root(int64_t k, int64_t n) {
  const int64_t quarter = (4 * k + n / 2) / n;
  const double angle = static_cast<double>(4 * k - quarter * n) / static_cast<double>(n) * (std::numbers::pi / 2);
  const double c = std::cos(angle), s = std::sin(angle);
  const std::complex<double> by_quarter[] = {{c, -s}, {-s, -c}, {-c, s}, {s, c}};
  return by_quarter[quarter % 4];
}

Roots::Roots(int64_t n) {
  constexpr int64_t kMaxDirect = 256;  // So few sines take some microseconds.
  shift_ = n <= kMaxDirect ? 0 : std::bit_width<uint64_t>(n) / 2;
  for (int64_t k = 0; k < n; k += int64_t{1} << shift_) coarse_.push_back(Root(k, n));
  for (int64_t k = 0; k < int64_t{1} << shift_; ++k) {
    const double half_angle = std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
    fine_.emplace_back(-2 * std::sin(half_angle) * std::sin(half_angle), -std::sin(2 * half_angle));
  }
}

}  // namespace xla::kernels
