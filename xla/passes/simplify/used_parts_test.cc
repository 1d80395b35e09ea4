#include "xla/passes/simplify/used_parts.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "xla/passes/simplify/diagonals.h"
#include "xla/testing/pass_test_base.h"

namespace xla {
namespace {

// The dimensions that are left of the product p, where `users` follow it.
Ints ProductAfter(const Pass& pass, std::string_view users) {
  const auto module = ParseEntryOrDie(
      absl::StrCat(R"(x = s32[3,20,8] parameter(0)  w = s32[8,20] parameter(1)  k = s32[3,20,20] parameter(2)
        i = s32[20,1] parameter(3)  zero = s32[] constant(0)
        p = s32[3,20,20] dot(x, w), lhs_contracting_dims={2}, rhs_contracting_dims={0}  )",
                   users),
      "sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = add(a, b) }");
  RunAndCompare({pass}, *module, {.values = RandomValues::kModerate});
  for (const HloInstruction* x : module->entry_computation()->instructions()) {
    if (x->Is(HloOpcode::kDot)) return ToInts(x->dims());
  }
  return {};
}

TEST(UsedParts, CoverAllSlices) {
  EXPECT_EQ(ProductAfter(ComputeOnlyUsedParts(), R"(a = slice(p), slice={[0:3], [2:9:3], [0:20]}
    q = add(p, k)  b = slice(q), slice={[1:2], [5:11], [0:20]}  c = slice(b), slice={[0:1], [1:5], [4:6]}  ROOT r = tuple(a, c))"),
            (Ints{3, 8, 20}));
}

TEST(UsedParts, KeepWhatIsReducedWhole) {
  EXPECT_EQ(ProductAfter(ComputeOnlyUsedParts(), R"(s = reduce(p, zero), dimensions={2}, to_apply=sum
    b = s32[3,20,20] broadcast(s), dimensions={0,1}  q = subtract(p, b)  ROOT r = slice(q), slice={[0:3], [19:20], [4:6]})"),
            (Ints{3, 1, 20}));
}

TEST(UsedParts, AreEverythingIfOneUserNeedsThat) {
  EXPECT_EQ(ProductAfter(ComputeOnlyUsedParts(), "a = slice(p), slice={[0:3], [2:9], [0:20]}  ROOT r = tuple(a, p)"),
            (Ints{3, 20, 20}));
}

constexpr std::string_view kTaken =
    R"(t = transpose(p), dimensions={2,0,1}  u = transpose(k), dimensions={1,0,2}  q = subtract(u, t)
  g = s32[3,20] gather(q, i), offset_dims={0}, collapsed_slice_dims={2}, start_index_map={2},
    operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1, slice_sizes={1,3,1}  )";

TEST(Diagonals, MayTakeAnyColumns) { EXPECT_EQ(ProductAfter(ComputeOnlyDiagonals(), kTaken), (Ints{20, 3})); }

TEST(Diagonals, ComeFromTheProductIfItIsNeededAnyway) {
  EXPECT_EQ(ProductAfter(ComputeOnlyDiagonals(), absl::StrCat(kTaken, "ROOT r = tuple(g, t)")), (Ints{3, 20, 20}));
}

TEST(Diagonals, GiveATrace) {
  EXPECT_EQ(ProductAfter(ComputeOnlyDiagonals(),
                         R"(a = s32[20,20] iota(), iota_dimension=0  b = s32[20,20] iota(), iota_dimension=1
    e = compare(a, b), direction=EQ  f = pred[3,20,20] broadcast(e), dimensions={1,2}  z = s32[3,20,20] broadcast(zero), dimensions={}
    m = select(f, p, z)  ROOT r = reduce(m, zero), dimensions={1,2}, to_apply=sum)"),
            (Ints{20, 3}));
}

}  // namespace
}  // namespace xla
