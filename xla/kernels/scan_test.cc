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
    for (const auto [outer, length, inner] : {std::array{3, 1, 1},
                                              {5, 7, 1},
                                              {4, 32, 1},
                                              {9, 53, 1},
                                              {2, 2099, 1},
                                              {2, 9, 3},
                                              {3, 11, 37},
                                              {40, 2, 1},
                                              {19, 3, 1},
                                              {7, 13, 1},
                                              {1, 1, 2},
                                              {5, 70, 2},
                                              {9, 3, 2},
                                              {2, 301, 2},
                                              {2, 131, 7},
                                              {2, 67, 16},
                                              {1, 70, 150}}) {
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
  Check<int32_t>(kAdd, true, 9001, 5, 1);
  Check<float>(kMinimum, false, 2001, 5, 3);
}

TEST(Scan, OneLongAxisInChunks) {
  for (const ScanOperation operation : {kAdd, kMultiply, kMaximum, kMinimum}) {
    for (const int64_t inner : {1, 2, 3, 21}) {
      const bool reverse = (static_cast<int>(operation) + inner / 2) % 2;
      SCOPED_TRACE(testing::Message() << static_cast<int>(operation) << " " << inner);
      Check<float>(operation, reverse, 1, 140001 / inner, inner);
      Check<int64_t>(operation, !reverse, 2, 70001 / inner, inner);
      if (operation == kAdd) Check<double>(operation, !reverse, 1, 70001 / inner, inner);
    }
  }
}

TEST(Scan, RoundingDoesNotDependOnTheThreads) {
  Dice dice;
  std::vector<float> input(420000), on_one_thread;
  for (float& x : input) x = 1 + dice.Real() / 1000;
  for (const auto [outer, inner] : {std::array{1, 1}, {2, 3}, {1, 20}, {1, 2100}, {60000, 1}, {100, 1}, {1000, 7}}) {
    for (const ScanOperation operation : {kAdd, kMultiply}) {
      for (const Context& context : TestContexts()) {
        std::vector<float> output(input.size());
        Scan<float>(context, operation, inner == 3, outer, input.size() / outer / inner, inner, operation == kMultiply,
                    input.data(), output.data());
        EXPECT_TRUE(!context.thread_pool || std::memcmp(output.data(), on_one_thread.data(), 4 * input.size()) == 0);
        on_one_thread = std::move(output);
      }
    }
  }
}

TEST(Scan, AChunkThatOverflowsByItselfSpoilsNothing) {
  std::vector<float> factors(200000, 2), terms(200000, 3e38F), output(200000);
  factors[0] = 0;
  for (int64_t i = 0; i < terms.size(); i += 2) terms[i] = -3e38F;
  for (const Context& context : TestContexts()) {
    Scan(context, kMultiply, false, 1, 200000, 1, 1.F, factors.data(), output.data());
    EXPECT_EQ(output.back(), 0);
    Scan(context, kAdd, false, 1, 200000, 1, 0.F, terms.data(), output.data());
    EXPECT_EQ(output.back(), 0);
  }
}

// Equal terms are the hard case, since their roundings do not cancel. One at a time, the longest is off by 1e-2.
TEST(Scan, ALongSumStaysAccurate) {
  const std::vector<float> input(1 << 19, 0.1F);
  std::vector<float> output(input.size());
  for (const auto [outer, inner] : {std::array{1, 1}, {16, 1}, {1, 2}, {1, 256}}) {
    const int64_t length = std::ssize(input) / outer / inner;
    for (const Context& context : TestContexts()) {
      Scan(context, kAdd, false, outer, length, inner, 0.F, input.data(), output.data());
      double worst = 0;
      for (int64_t i = 0; i < length; i += 7)
        worst = std::max(worst, std::abs(output[i * inner] / (input[0] * (i + 1.0)) - 1));
      EXPECT_LT(worst, 4 * std::numeric_limits<float>::epsilon()) << Describe(context) << ", inner " << inner;
    }
  }
}

}  // namespace
}  // namespace xla::kernels
