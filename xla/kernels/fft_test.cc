#include "xla/kernels/fft.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

using Signal = std::vector<std::complex<double>>;

// By the definition, along each axis in turn.
Signal Spectrum(Signal signal, IntSpan lengths) {
  int64_t inner = Product(lengths);
  for (const int64_t length : lengths) {
    inner /= length;
    Signal roots, next(signal.size());
    for (int64_t k = 0; k < length; ++k) roots.push_back(std::polar(1.0, -2 * std::numbers::pi * k / length));
    for (int64_t at = 0; at < signal.size(); ++at) {
      const int64_t j = at / inner % length;
      for (int64_t k = 0; k < length; ++k) next[at] += signal[at + (k - j) * inner] * roots[j * k % length];
    }
    signal = next;
  }
  return signal;
}

template <typename T>
void Check(bool real, int64_t batch, const Ints& lengths) {
  Dice dice;
  Signal signal(batch * Product(lengths));
  std::vector<T> samples, spectrum;
  for (std::complex<double>& x : signal) {
    x.real(samples.emplace_back(dice.Real()));
    if (!real) x.imag(samples.emplace_back(dice.Real()));
  }
  const Signal exact = Spectrum(signal, lengths);
  for (int64_t i = 0; i < exact.size(); ++i) {
    if (real && i % lengths.back() > lengths.back() / 2) continue;
    spectrum.insert(spectrum.end(), {static_cast<T>(exact[i].real()), static_cast<T>(exact[i].imag())});
  }
  for (const bool inverse : {false, true}) {
    const std::vector<T>&from = inverse ? spectrum : samples, &to = inverse ? samples : spectrum;
    const double tolerance = (sizeof(T) == 4 ? 2e-6 : 2e-14) * (inverse ? 1 : std::sqrt(Product(lengths)));
    Guarded<T> input(from.size());
    std::ranges::copy(from, input.begin());
    std::vector<T> on_one_thread;
    for (const Context& context : TestContexts()) {
      Guarded<T> output(to.size());
      ASSERT_TRUE(Fft(context, inverse, real, batch, lengths, input.data(), output.data()).ok());
      for (int64_t i = 0; i < to.size(); ++i) {
        ASSERT_NEAR(output[i], to[i], tolerance) << Describe(context) << ", inverse " << inverse << ", real " << real;
      }
      if (context.thread_pool) {
        EXPECT_TRUE(output.Copy() == on_one_thread);
      }
      on_one_thread = output.Copy();
    }
  }
}

void CheckEveryKind(int64_t batch, const Ints& lengths) {
  SCOPED_TRACE(testing::PrintToString(lengths));
  for (const bool real : {false, true}) {
    Check<float>(real, batch, lengths);
    Check<double>(real, batch, lengths);
  }
}

TEST(Fft, EveryShortLength) {
  for (int64_t length = 1; length <= 48; ++length) CheckEveryKind(length % 3 ? 1 : 19, {length});
}

TEST(Fft, LongerLengths) {
  for (const int64_t length : {74, 127, 210, 256, 272, 331, 512}) CheckEveryKind(1, {length});
  CheckEveryKind(17, {74});
}

TEST(Fft, SeveralDimensions) {
  CheckEveryKind(2, {6, 5});
  CheckEveryKind(1, {37, 20});
  CheckEveryKind(1, {256, 2});
  CheckEveryKind(3, {3, 1, 8});
  CheckEveryKind(2, {12, 10, 16});
}

TEST(Fft, AnInverseRealTransformIgnoresWhatSymmetryRulesOut) {
  const float spectrum[] = {4, NAN, 0, 0, 8, NAN};
  std::vector<float> signal(4);
  ASSERT_TRUE(Fft({}, true, true, 1, {4}, spectrum, signal.data()).ok());
  EXPECT_EQ(signal, (std::vector<float>{3, -1, 3, -1}));
}

}  // namespace
}  // namespace xla::kernels
