#include "xla/analysis/index.h"

#include <algorithm>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace xla::loops {
namespace {

TEST(Index, SplittingAndJoiningLeavesNoDivision) {
  IndexPool pool;
  const Index linear = pool.Variable({0, 119});
  EXPECT_EQ(pool.Dot(pool.Delinearize(linear, {2, 3, 4, 5}), {60, 20, 5, 1}), linear);
  const Point point = {pool.Variable({0, 3}), pool.Variable({0, 4}), pool.Variable({0, 5})};
  EXPECT_EQ(pool.Delinearize(pool.Dot(point, {30, 6, 1}), {4, 5, 6}), point);
}

TEST(Index, AnAlignedVectorStaysContiguousThroughAReshape) {
  IndexPool pool;
  const Index lane = pool.Variable({0, 7});
  const Index column = pool.Add(lane, pool.Variable({0, 47}), 8);
  EXPECT_EQ(pool.Stride(pool.Mod(column, 64), lane), 1);
  EXPECT_EQ(pool.Stride(pool.Div(column, 64), lane), 0);
  EXPECT_EQ(pool.Stride(pool.Mod(column, 12), lane), std::nullopt);
}

TEST(Index, ClampsOnlyWhatCanLeaveTheRange) {
  IndexPool pool;
  const Index i = pool.Variable({0, 9});
  EXPECT_EQ(pool.Clamp(i, 0, 9), i);
  EXPECT_EQ(pool.Clamp(i, 20, 30), pool.Constant(20));
  EXPECT_EQ(pool.ToString(pool.Clamp(pool.Affine(i, 1, -2), 0, 9)), "clamp(v1 + -2, 0, 7)");
}

int64_t ValueOf(const IndexPool& pool, Index index, Index x, int64_t x_value, int64_t y_value) {
  const IndexPool::Node& node = pool[index];
  const auto of = [&](Index part) { return ValueOf(pool, part, x, x_value, y_value); };
  switch (node.kind) {
    case IndexPool::Kind::kVariable:
      return index == x ? x_value : y_value;
    case IndexPool::Kind::kClamp:
      return std::clamp(of(node.operand), node.range.min, node.range.max);
    case IndexPool::Kind::kSum: {
      int64_t sum = node.constant;
      for (const auto [atom, factor] : node.terms) sum += factor * of(atom);
      return sum;
    }
    default:  // Generated code divides without a sign.
      EXPECT_GE(of(node.operand), 0);
      return node.kind == IndexPool::Kind::kDiv ? of(node.operand) / node.divisor : of(node.operand) % node.divisor;
  }
}

TEST(Index, RandomExpressionsKeepTheirValueAndRangeEverywhere) {
  constexpr int kXs = 12;
  constexpr int kYs = 4;
  std::mt19937 random(1);
  const auto between = [&](int low, int high) { return low + static_cast<int64_t>(random() % (high - low + 1)); };
  for (int trial = 0; trial < 400; ++trial) {
    IndexPool pool;
    std::vector<Index> indices = {pool.Variable({0, kXs - 1}), pool.Variable({0, kYs - 1})};
    std::vector<Ints> values(2);
    for (int i = 0; i < kXs * kYs; ++i) {
      values[0].push_back(i / kYs);
      values[1].push_back(i % kYs);
    }
    for (int step = 0; step < 12; ++step) {
      const size_t a = random() % indices.size();
      const size_t b = random() % indices.size();
      const int64_t k = between(-4, 8);
      const int64_t c = between(1, 8);
      const int64_t kind = between(0, 5);
      const std::vector<Index> made = {pool.Add(indices[a], indices[b], k),
                                       pool.Affine(indices[a], c, k),
                                       pool.Div(indices[a], c),
                                       pool.Mod(indices[a], c),
                                       pool.Clamp(indices[a], k, k + c),
                                       pool.Add(pool.Mod(indices[a], c), pool.Div(indices[a], c), c)};
      indices.push_back(made[kind]);
      values.emplace_back();
      for (int i = 0; i < kXs * kYs; ++i) {
        const int64_t u = values[a][i];
        const int64_t want =
            Ints{u + k * values[b][i], u * c + k, FloorDiv(u, c), FloorMod(u, c), std::clamp(u, k, k + c), u}[kind];
        values.back().push_back(want);
        ASSERT_EQ(ValueOf(pool, indices.back(), indices[0], values[0][i], values[1][i]), want)
            << pool.ToString(indices.back());
        ASSERT_GE(want, pool[indices.back()].range.min);
        ASSERT_LE(want, pool[indices.back()].range.max);
      }
    }
  }
}

}  // namespace
}  // namespace xla::loops
