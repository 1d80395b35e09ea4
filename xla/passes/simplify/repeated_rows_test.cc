#include "xla/passes/simplify/repeated_rows.h"

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "xla/testing/pass_test_base.h"

namespace xla {
namespace {

// Multiplies `x`, an f32[200,depth] that `rows` makes.
std::string Multiplied(std::string_view rows, int depth) {
  const auto module = ParseEntryOrDie(absl::StrCat(
      "e = f32[200,8] parameter(0)  n = f32[10,32] parameter(1)  i = s32[200] parameter(2)  p = pred[200] parameter(3)",
      "  w = f32[32,", depth,
      "] parameter(4)  g = f32[200,32] gather(n, i), offset_dims={1}, collapsed_slice_dims={0},",
      " start_index_map={0}, index_vector_dim=1, slice_sizes={1,32}  ", rows,
      "  ROOT y = f32[200,32] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}"));
  RunAndCompare({MultiplyRepeatedRowsOnce()}, *module,
                {.values = RandomValues::kModerate, .tolerance = ErrorSpec{1e-3, 1e-4}});
  return Expression(*module->entry_computation()->root());
}

TEST(RepeatedRows, AreMultipliedBeforeTheyAreGathered) {
  EXPECT_EQ(Multiplied("x = concatenate(e, e, g), dimensions={1}", 48),
            "add(dot(concatenate(e, e), slice(w)), gather(dot(n, slice(w)), i))");
}

TEST(RepeatedRows, AreMultipliedBeforeTheyAreBroadcast) {
  EXPECT_EQ(Multiplied("b = f32[10,20,32] broadcast(n), dimensions={0,2}  x = f32[200,32] reshape(b)", 32),
            "reshape(broadcast(dot(n, w)))");
}

TEST(RepeatedRows, HaveTheirFillMultipliedToo) {
  EXPECT_EQ(Multiplied("q = pred[200,32] broadcast(p), dimensions={0}  two = f32[] constant(2)"
                       "  fill = f32[200,32] broadcast(two), dimensions={}  x = select(q, g, fill)",
                       32),
            "select(broadcast(p), gather(dot(n, w), i), broadcast(dot(2, w)))");
}

TEST(RepeatedRows, MustBeWhole) {
  EXPECT_EQ(Multiplied("x = f32[200,30] gather(n, i), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0},"
                       " index_vector_dim=1, slice_sizes={1,30}",
                       30),
            "dot(gather(n, i), w)");
}

}  // namespace
}  // namespace xla
