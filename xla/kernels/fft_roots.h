// Roots of unity.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace xla::kernels {

// exp(-2 pi i k / n), for k in [0, n). It is exact on the axes.
std::complex<double> Root(int64_t k, int64_t n);

// Many roots of one order. Each is the product of two from small tables, which costs a rounding and saves a sine.
class Roots {
 public:
  explicit Roots(int64_t n);

  std::complex<double> operator[](int64_t k) const {
    // The fine root is kept less 1, so that its own rounding does not count.
    const std::complex<double> a = coarse_[k >> shift_], b = fine_[k & ((int64_t{1} << shift_) - 1)];
    return {a.real() + (a.real() * b.real() - a.imag() * b.imag()),
            a.imag() + (a.real() * b.imag() + a.imag() * b.real())};
  }

 private:
  int shift_;
  std::vector<std::complex<double>> coarse_, fine_;
};

// Bluestein's identity jk = (j^2 + k^2 - (j - k)^2) / 2 makes a transform a convolution with the conjugate of this,
// between two products with it: exp(-pi i k^2 / length), for k in [begin, end). `roots` has the order 2 * length.
template <typename T>
void WriteChirp(const Roots& roots, int64_t length, int64_t begin, int64_t end, std::complex<T>* chirp) {
  auto square = static_cast<int64_t>(static_cast<__int128>(begin) * begin % (2 * length));
  for (int64_t k = begin; k < end; ++k) {
    chirp[k] = static_cast<std::complex<T>>(roots[square]);
    square += 2 * k + 1;
    if (square >= 2 * length) square -= 2 * length;
  }
}

}  // namespace xla::kernels
