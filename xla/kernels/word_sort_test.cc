#include "xla/kernels/word_sort.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

enum class Pattern : uint8_t { kRandom, kFewValues, kDescending, kMostlyGreatest, kMostlyLeast };

template <typename W>
void Check(int64_t rows, int64_t length, Pattern pattern) {
  Dice dice;
  std::vector<W> input(rows * length);
  for (int64_t i = 0; i < input.size(); ++i) {
    const W random = static_cast<W>(dice.Bits());
    const bool rare = random % 9 == 0;
    const W choices[] = {random, random % 3, static_cast<W>(-i), rare ? random : std::numeric_limits<W>::max(),
                         rare ? random : std::numeric_limits<W>::min()};
    input[i] = choices[static_cast<int>(pattern)];
  }
  std::vector<W> expected = input;
  for (W* row = expected.data(); row < expected.data() + expected.size(); row += length) std::sort(row, row + length);
  for (const Context& context : TestContexts()) {
    Guarded<W> words(input.size()), sorted(input.size());
    std::ranges::copy(input, words.begin());
    std::vector<W> finished(input.size());
    SortWords(context, rows, length, words.data(), sorted.data(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) finished[i] ^= sorted[i];
    });
    EXPECT_TRUE(finished == expected) << Describe(context) << ", " << rows << " x " << length << " x " << sizeof(W)
                                      << " bytes, pattern " << static_cast<int>(pattern);
  }
}

TEST(WordSort, EveryShortLength) {
  for (int64_t length = 1; length <= kMaxShortRow + 2; ++length) {
    for (const int64_t rows : {1, 19}) {
      Check<int32_t>(rows, length, Pattern::kRandom);
      Check<int64_t>(rows, length, Pattern::kRandom);
    }
  }
}

TEST(WordSort, EverySizeOfNetworkAndBeyond) {
  for (int64_t size = 256; size <= 16384; size *= 2) {
    for (const int64_t length : {size - 1, size, size + 1}) {
      for (int pattern = 0; pattern <= static_cast<int>(Pattern::kMostlyLeast); ++pattern) {
        Check<int32_t>(1, length, static_cast<Pattern>(pattern));
        Check<int64_t>(2, length, static_cast<Pattern>(pattern));
      }
    }
  }
}

}  // namespace
}  // namespace xla::kernels
