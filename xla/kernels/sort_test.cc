#include "xla/kernels/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

using enum KeyOrder;

template <typename W>
using Float = std::conditional_t<sizeof(W) == 4, float, double>;

enum class Values : uint8_t { kAnyBits, kSpecial, kClustered, kAllEqual };
constexpr Values kAllValues[] = {Values::kAnyBits, Values::kSpecial, Values::kClustered, Values::kAllEqual};

template <typename W>
void Fill(Guarded<W>& keys, Values values, Dice& dice) {
  constexpr W kSign = std::numeric_limits<W>::min();
  const W infinity = std::bit_cast<W>(std::numeric_limits<Float<W>>::infinity());
  const W special[] = {0, 0, 1, infinity, infinity + 1, infinity - 1, ~kSign};
  for (W& key : keys) {
    key = values == Values::kAnyBits ? dice.Bits() : 7;
    if (values == Values::kSpecial) key = special[dice.Between(0, 6)] | (dice.Between(0, 1) ? kSign : 0);
    // Far apart in their leading bits, and then told apart only by their last.
    if (values == Values::kClustered) key = (dice.Between(-2, 1) * (kSign / -2)) + dice.Between(0, 300);
  }
}

template <typename W>
bool Precedes(const SortKey& key, int64_t x, int64_t y) {
  const W a = static_cast<const W*>(key.data)[key.descending ? y : x];
  const W b = static_cast<const W*>(key.data)[key.descending ? x : y];
  const auto a_float = std::bit_cast<Float<W>>(a), b_float = std::bit_cast<Float<W>>(b);
  if (key.order == kSigned) return a < b;
  if (key.order == kUnsigned) return std::make_unsigned_t<W>(a) < std::make_unsigned_t<W>(b);
  if (key.order == kTotal) return a < 0 && b < 0 ? a > b : a < b;
  return std::isnan(b_float) ? !std::isnan(a_float) : a_float < b_float;
}

// The sorted positions of every row.
std::vector<int32_t> Ranked(int64_t rows, int64_t length, const std::vector<SortKey>& keys) {
  std::vector<int32_t> order(rows * length);
  for (int64_t start = 0; start < order.size(); start += length) {
    int32_t* row = &order[start];
    std::iota(row, row + length, 0);
    for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
      const auto precedes = key->bytes == 4 ? Precedes<int32_t> : Precedes<int64_t>;
      std::stable_sort(row, row + length,
                       [&, by = *key](int32_t x, int32_t y) { return precedes(by, start + x, start + y); });
    }
  }
  return order;
}

// Sorts a key alone and with its positions, and takes its top k.
template <typename W>
void Check(int64_t rows, int64_t length, KeyOrder order, bool descending, Values values,
           const std::vector<Context>& contexts = TestContexts()) {
  SCOPED_TRACE(testing::Message() << length << " of " << sizeof(W) << " bytes, order " << static_cast<int>(order)
                                  << ", descending " << descending << ", values " << static_cast<int>(values));
  Dice dice;
  Guarded<W> input(rows * length);
  Fill(input, values, dice);
  const SortKey key = {input.data(), sizeof(W), order, descending};
  const std::vector<int32_t> ranked = Ranked(rows, length, {key});
  std::vector<W> sorted;
  for (int64_t i = 0; i < ranked.size(); ++i) sorted.push_back(input[i / length * length + ranked[i]]);
  for (const Context& context : contexts) {
    SCOPED_TRACE(Describe(context));
    Guarded<W> alone(input.size()), carried(input.size());
    Guarded<int32_t> positions(input.size());
    ASSERT_TRUE(SortByKeys(context, rows, length, {key}, {{input.data(), alone.data(), sizeof(W)}}).ok());
    EXPECT_TRUE(alone.Copy() == sorted);
    ASSERT_TRUE(SortByKeys(context, rows, length, {key},
                           {{input.data(), carried.data(), sizeof(W)}, {nullptr, positions.data(), 4}})
                    .ok());
    EXPECT_TRUE(carried.Copy() == sorted);
    EXPECT_TRUE(positions.Copy() == ranked);
    if (order == kNumeric) continue;
    for (const int64_t k : {int64_t{1}, length / 200 + 1, length / 9 + 1, length}) {
      Guarded<W> top(rows * k);
      Guarded<int32_t> top_positions(rows * k);
      ASSERT_TRUE(TopK(context, rows, length, key, k, top.data(), top_positions.data()).ok());
      for (int64_t row = 0; row < rows; ++row) {
        EXPECT_TRUE(std::equal(&top[row * k], top.data() + (row + 1) * k, &sorted[row * length])) << k;
        EXPECT_TRUE(std::equal(&top_positions[row * k], top_positions.data() + (row + 1) * k, &ranked[row * length]))
            << k;
      }
    }
  }
}

TEST(Sort, EveryOrderOfOneKey) {
  Dice dice;
  for (const KeyOrder order : {kSigned, kUnsigned, kTotal, kNumeric}) {
    for (const Values values : kAllValues) {
      for (const bool descending : {false, true}) {
        for (const int64_t length : {dice.Between(1, 5), dice.Between(6, 70), dice.Between(200, 700)}) {
          Check<int32_t>(3, length, order, descending, values);
          Check<int64_t>(2, length, order, descending, values);
        }
      }
    }
  }
}

TEST(Sort, BytesAreCounted) {
  Dice dice;
  for (const int64_t length : {1, 15, 300, 5003}) {
    for (int kind = 0; kind < 8; ++kind) {
      const bool is_signed = kind & 1, descending = kind & 2;
      Guarded<uint8_t> input(2 * length), alone(input.size()), carried(input.size());
      for (uint8_t& byte : input) byte = kind & 4 ? dice.Between(126, 129) : dice.Bits();
      std::vector<int32_t> wide;
      for (const uint8_t byte : input) wide.push_back(is_signed && byte > 127 ? byte - 256 : byte);
      const std::vector<int32_t> ranked = Ranked(2, length, {{wide.data(), 4, kSigned, descending}});
      const SortKey key = {input.data(), 1, is_signed ? kSigned : kUnsigned, descending};
      Guarded<int32_t> positions(input.size());
      ASSERT_TRUE(SortByKeys({}, 2, length, {key}, {{input.data(), alone.data(), 1}}).ok());
      ASSERT_TRUE(
          SortByKeys({}, 2, length, {key}, {{input.data(), carried.data(), 1}, {nullptr, positions.data(), 4}}).ok());
      EXPECT_EQ(positions.Copy(), ranked);
      for (int64_t i = 0; i < ranked.size(); ++i) ASSERT_EQ(alone[i], input[i / length * length + ranked[i]]) << i;
      EXPECT_EQ(carried.Copy(), alone.Copy());
    }
  }
}

TEST(Sort, RowsSharedAmongThreads) {
  for (const Values values : kAllValues) {
    Check<int32_t>(1, 9001, kNumeric, false, values);
    Check<int64_t>(1, 8195, values == Values::kSpecial ? kNumeric : kSigned, true, values);
  }
  Check<int32_t>(300, 50, kTotal, true, Values::kAnyBits);
}

TEST(Sort, RowsSharedAmongManyThreads) {
  for (const Values values : kAllValues) {
    Check<int32_t>(1, 130001, values == Values::kSpecial ? kNumeric : kTotal, true, values, {ManyThreads()});
  }
  Check<int64_t>(1, 70001, kNumeric, false, Values::kSpecial, {ManyThreads()});
  Check<int64_t>(2, 70001, kSigned, true, Values::kClustered, {ManyThreads()});
}

TEST(Sort, ManyShortRows) {
  for (const Values values : kAllValues) {
    for (const int64_t length : {2, 16, 37}) {
      Check<int32_t>(150, length, kNumeric, false, values);
      Check<int64_t>(150, length, kTotal, true, values);
    }
  }
}

TEST(Sort, TopKOfARowThatDefeatsItsBound) {
  // The small keys all fall in one lane, and so in too few groups to bound anything.
  std::vector<int32_t> keys(4096, 9000);
  for (int32_t i = 0; i < keys.size(); i += 16) keys[i] = 5000 - i;
  for (const Context& context : TestContexts()) {
    std::vector<int32_t> values(3), positions(3);
    ASSERT_TRUE(TopK(context, 1, 4096, {keys.data(), 4, kSigned, false}, 3, values.data(), positions.data()).ok());
    EXPECT_EQ(values, (std::vector{920, 936, 952}));
    EXPECT_EQ(positions, (std::vector{4080, 4064, 4048}));
  }
}

TEST(Sort, LaterKeysBreakTies) {
  Dice dice;
  for (const int64_t length : {9, 300, 30000}) {
    for (const Values values : kAllValues) {
      Guarded<int32_t> first(length), third(length);
      Guarded<int64_t> second(length);
      Fill(first, Values::kSpecial, dice);
      Fill(second, values, dice);
      Fill(third, Values::kClustered, dice);
      const std::vector<SortKey> keys = {
          {first.data(), 4, kNumeric, false}, {second.data(), 8, kUnsigned, true}, {third.data(), 4, kSigned, false}};
      const std::vector<int32_t> expected = Ranked(1, length, keys);
      for (const Context& context : TestContexts()) {
        Guarded<int16_t> positions(length);
        ASSERT_TRUE(SortByKeys(context, 1, length, keys, {{nullptr, positions.data(), 2}}).ok());
        EXPECT_TRUE(std::ranges::equal(positions, expected)) << Describe(context) << ", length " << length;
      }
    }
  }
}

TEST(Sort, AComparatorSortIsStableAndSurvivesNonsense) {
  Dice dice;
  for (const auto [rows, length] : {std::array{4, 1}, {50, 23}, {1, 20000}}) {
    Guarded<int32_t> input(rows * length), positions(rows * length);
    Fill(input, Values::kClustered, dice);
    const std::vector<int32_t> expected = Ranked(rows, length, {{input.data(), 4, kSigned, false}});
    const Context context = TestContexts().back();
    const SortPayload payload = {nullptr, positions.data(), 4};
    auto less = [&](int64_t x, int64_t y) { return input[x] < input[y]; };
    ASSERT_TRUE(SortByComparator(context, rows, length, less, {payload}).ok());
    EXPECT_TRUE(positions.Copy() == expected);

    auto nonsense = [&](int64_t x, int64_t y) { return (input[x] ^ input[y] ^ x) % 3 != 0; };
    ASSERT_TRUE(SortByComparator(context, rows, length, nonsense, {payload}).ok());
    std::sort(positions.begin(), positions.begin() + length);
    for (int64_t i = 0; i < length; ++i) ASSERT_EQ(positions[i], i);
  }
}

}  // namespace
}  // namespace xla::kernels
