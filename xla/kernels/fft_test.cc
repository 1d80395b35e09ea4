#include "xla/kernels/fft.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <numbers>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

using Signal = std::vector<std::complex<double>>;

// By the definition if the length is prime, and otherwise from the transforms of every p-th element.
std::vector<std::complex<long double>> Transformed(const std::complex<double>* line, int64_t length, int64_t step,
                                                   const std::vector<std::complex<long double>>& roots) {
  if (length == 1) return {*line};
  int64_t p = 2;
  while (length % p) ++p;
  std::vector<std::complex<long double>> result(length);
  for (int64_t j = 0; j < p; ++j) {
    const auto part = Transformed(line + j * step, length / p, step * p, roots);
    const std::complex<long double>*parts = part.data(), *root = roots.data();
    const int64_t stride = std::ssize(roots) / length;
    for (int64_t k = 0; k < length; ++k) result[k] += parts[k % (length / p)] * root[j * k % length * stride];
  }
  return result;
}

Signal Spectrum(Signal signal, IntSpan lengths) {
  int64_t inner = Product(lengths);
  for (const int64_t length : lengths) {
    inner /= length;
    std::vector<std::complex<long double>> roots;
    for (int64_t k = 0; k < length; ++k)
      roots.push_back(std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / length));
    for (int64_t line = 0; line < signal.size() / length; ++line) {
      std::complex<double>* first = &signal[line / inner * length * inner + line % inner];
      const auto result = Transformed(first, length, inner, roots);
      for (int64_t k = 0; k < length; ++k) first[k * inner] = result[k];
    }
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
    Guarded<T> input(from.size());
    std::ranges::copy(from, input.begin());
    std::vector<T> on_one_thread;
    for (const Context& context : TestContexts()) {
      Guarded<T> output(to.size());
      ASSERT_TRUE(Fft(context, inverse, real, batch, lengths, input.data(), output.data()).ok());
      double errors = 0, squares = 0;
      for (const T *got = output.data(), *wanted = to.data(), *end = got + to.size(); got < end; ++got, ++wanted) {
        errors += (*got - *wanted) * (*got - *wanted);
        squares += *wanted * *wanted;
      }
      ASSERT_LE(std::sqrt(errors / squares), 4 * std::numeric_limits<T>::epsilon())
          << Describe(context) << ", inverse " << inverse << ", real " << real;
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

TEST(Fft, LongerLinesSideBySide) {
  for (const int64_t length : {61, 74, 127, 143, 210, 256, 262}) CheckEveryKind(17, {length});
}

TEST(Fft, OneLineInFourSteps) {
  for (const int64_t length : {256, 272, 1000, 17 * 19, 131 * 32, 1 << 14}) CheckEveryKind(1, {length});
  CheckEveryKind(2, {3 * 5 * 7 * 9 * 11});
}

TEST(Fft, OneLineAsAConvolution) {
  for (const int64_t length : {127, 331, 2 * 509}) CheckEveryKind(1, {length});
}

// The reference would take too long. An impulse at 1 has the roots of unity as its spectrum.
TEST(Fft, ThreadsShareALineOfPrimeLength) {
  constexpr int64_t kLength = 40009;
  std::vector<double> signal(2 * kLength), on_one_thread;
  signal[2] = 1;
  for (const Context& context : TestContexts()) {
    Guarded<double> spectrum(2 * kLength);
    ASSERT_TRUE(Fft(context, false, false, 1, {kLength}, signal.data(), spectrum.data()).ok());
    for (int64_t k = 0; k < kLength; ++k) {
      const std::complex<double> root = std::polar(1.0, -2 * std::numbers::pi * k / kLength);
      ASSERT_LT(std::abs(std::complex(spectrum[2 * k], spectrum[2 * k + 1]) - root), 1e-14) << Describe(context);
    }
    EXPECT_TRUE(!context.thread_pool || spectrum.Copy() == on_one_thread);
    on_one_thread = spectrum.Copy();
  }
}

TEST(Fft, ManyThreadsGiveTheSameBits) {
  Dice dice;
  for (const Ints& lengths : {Ints{150000}, {75001}, {2 * 40009}, {3, 40000}, {301, 502}, {20480, 6}}) {
    std::vector<float> input(2 * Product(lengths));
    for (float& x : input) x = dice.Real();
    for (const int kind : {0, 1, 2, 3}) {
      std::vector<float> alone(input.size()), shared(input.size());
      ASSERT_TRUE(Fft({}, kind % 2, kind / 2, 1, lengths, input.data(), alone.data()).ok());
      ASSERT_TRUE(Fft(ManyThreads(), kind % 2, kind / 2, 1, lengths, input.data(), shared.data()).ok());
      EXPECT_EQ(std::memcmp(alone.data(), shared.data(), 4 * input.size()), 0)
          << testing::PrintToString(lengths) << kind;
    }
  }
}

TEST(Fft, SeveralDimensions) {
  CheckEveryKind(2, {6, 5});
  CheckEveryKind(1, {37, 20});
  CheckEveryKind(1, {256, 2});
  CheckEveryKind(3, {3, 1, 8});
  CheckEveryKind(2, {12, 10, 16});
  CheckEveryKind(1, {131, 19});
  CheckEveryKind(1, {128, 150});
}

TEST(Fft, ColumnsTooLongForTheCache) { Check<double>(false, 1, {20480, 5}); }

TEST(Fft, ANanStaysInItsLine) {
  for (const int64_t length : {6, 7}) {
    std::vector<float> signal(20 * length, 1), spectrum(20 * 8);
    signal[0] = NAN;
    ASSERT_TRUE(Fft({}, false, true, 20, {length}, signal.data(), spectrum.data()).ok());
    EXPECT_TRUE(std::none_of(spectrum.begin() + 8, spectrum.end(), [](float x) { return std::isnan(x); }));
  }
}

TEST(Fft, AnInverseRealTransformIgnoresWhatSymmetryRulesOut) {
  const float spectrum[] = {4, NAN, 0, 0, 8, NAN};
  std::vector<float> signal(4);
  ASSERT_TRUE(Fft({}, true, true, 1, {4}, spectrum, signal.data()).ok());
  EXPECT_EQ(signal, (std::vector<float>{3, -1, 3, -1}));
}

}  // namespace
}  // namespace xla::kernels
