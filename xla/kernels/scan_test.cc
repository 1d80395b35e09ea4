#include "xla/kernels/scan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

using enum ScanOperation;

template <typename T>
T Combine(ScanOperation operation, T a, T b) {
  if (operation == kAdd) return a + b;
  if (operation == kMultiply) return a * b;
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? a : b;
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == (operation == kMinimum) ? a : b;
}

template <typename T>
void Check(ScanOperation operation, bool reverse, int64_t outer, int64_t length, int64_t inner) {
  Dice dice;
  Guarded<T> input(outer * length * inner);
  for (T& x : input) {
    x = operation == kMultiply ? dice.Between(0, 1) * 2 - 1 : dice.Between(-9, 9);
    if (operation != kMaximum && operation != kMinimum) continue;
    // Mostly zeros and values that they beat, so that their signs show.
    if (dice.Between(0, 40)) x = operation == kMaximum ? -std::abs(x) : std::abs(x);
    if (dice.Between(0, 9) == 0) x = 0;
    if (dice.Between(0, 200) == 0) x = std::numeric_limits<T>::quiet_NaN();
  }
  const T initial = std::array{0, 1, -5, 5}[static_cast<int>(operation)];
  std::vector<T> expected(input.size());
  for (int64_t line = 0; line < outer * inner; ++line) {
    T total = initial;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = (line / inner * length + (reverse ? length - 1 - i : i)) * inner + line % inner;
      expected[at] = total = Combine(operation, total, input[at]);
    }
  }
  for (const Context& context : TestContexts()) {
    Guarded<T> output(input.size());
    Scan(context, operation, reverse, outer, length, inner, initial, input.data(), output.data());
    EXPECT_EQ(std::memcmp(output.data(), expected.data(), expected.size() * sizeof(T)), 0) << Describe(context);
  }
}

TEST(Scan, EveryOperationTypeAndDirection) {
  for (const ScanOperation operation : {kAdd, kMultiply, kMaximum, kMinimum}) {
    for (const auto [outer, length, inner] :
         {std::array{3, 1, 1}, {5, 7, 1}, {4, 32, 1}, {9, 53, 1}, {2, 2099, 1}, {2, 9, 3}, {3, 11, 37}}) {
      for (const bool reverse : {false, true}) {
        SCOPED_TRACE(testing::Message() << static_cast<int>(operation) << " " << reverse << " " << length);
        for (const auto check : {Check<float>, Check<double>, Check<int32_t>, Check<int64_t>}) {
          check(operation, reverse, outer, length, inner);
        }
      }
    }
  }
}

TEST(Scan, SharedAmongThreads) {
  Check<float>(kAdd, false, 70, 1501, 1);
  Check<double>(kMaximum, true, 1, 13, 9001);
}

TEST(Scan, ALongSumStaysAccurate) {
  const std::vector<float> input(1 << 20, 0.1F);
  std::vector<float> output(input.size());
  Scan({}, kAdd, false, 1, std::ssize(input), 1, 0.F, input.data(), output.data());
  EXPECT_NEAR(output.back() / (0.1 * input.size()), 1, 2e-5);  // One element at a time, it is off by 1e-2.
}

}  // namespace
}  // namespace xla::kernels
