#include "xla/loop_ir/builder.h"

#include "gtest/gtest.h"
#include "xla/testing/filecheck.h"

namespace xla::loops {
namespace {

// out[i][j] = row[i] * row[i] + table[j], with a fence in the inner loop or not.
std::string RowPlusTable(bool fenced) {
  Builder b;
  const Value row = b.AddBuffer();
  const Value table = b.AddBuffer();
  const Value out = b.AddBuffer();
  const Index lane = b.BeginLanes(8, 8);
  b.For(b.Integer(0), b.Integer(5), 1, {}, [&](Value outer, const Values&) {
    const Index i = b.Bind({0, 4}, outer);
    return b.For(b.Integer(0), b.Integer(64), 8, {}, [&](Value inner, const Values&) {
      if (fenced) b.Fence();
      const Index j = b.pool().Add(lane, b.Bind({0, 7}, inner, 8), 8);
      b.Binary(HloOpcode::kDivide, b.Load(row, F32, i), b.Load(table, F32, j));
      const Value square = b.Binary(HloOpcode::kMultiply, b.Load(row, F32, i), b.Load(row, F32, i));
      b.Store(out, b.pool().Add(j, i, 64), b.Binary(HloOpcode::kAdd, square, b.Load(table, F32, j)));
      return Values();
    });
  });
  return ToString(b.Finish(), "f");
}

TEST(Builder, SharesHoistsAndDropsWhatIsUnused) {
  EXPECT_TRUE(FileCheck(RowPlusTable(false), R"(
    CHECK: for(0, 5) [1]
    CHECK: %[[X:[0-9]+]] = f32 load
    CHECK-NEXT: f32 multiply(%[[X]], %[[X]])
    CHECK-NEXT: f32x8 splat
    CHECK: for(0, 64) [8]
    CHECK-NEXT: ptr address({{.*}}) [4]
    CHECK-NEXT: f32x8 load({{.*}}) [0, 1]
    CHECK-NEXT: f32x8 add
    CHECK-NEXT: ptr address
    CHECK-NEXT: store)"));
}

TEST(Builder, KeepsLoadsBehindAFence) {
  EXPECT_TRUE(FileCheck(RowPlusTable(true), "CHECK: for(0, 64)\n CHECK: f32 load\n CHECK: f32 multiply"));
}

TEST(Builder, GathersOnlyWhereLanesAreUneven) {
  Builder b;
  const Value array = b.AddBuffer();
  const Index lane = b.BeginLanes(4, 4);
  b.Store(array, lane, b.Load(array, S32, b.pool().Affine(lane, -2, 20)));
  b.Store(array, lane, b.Load(array, S32, b.pool().Div(lane, 3)));
  EXPECT_TRUE(FileCheck(ToString(b.Finish(), "f"), "CHECK: s32x4 load({{.*}}) [20, -2]\n CHECK: s32x4 gather"));
}

}  // namespace
}  // namespace xla::loops
