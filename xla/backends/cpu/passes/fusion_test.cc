// The passes of this package, each checked for the form that it leaves and, on the evaluator, for its values.
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "xla/analysis/reducers.h"
#include "xla/backends/cpu/passes/assign_layouts.h"
#include "xla/backends/cpu/passes/fuse_tiles.h"
#include "xla/backends/cpu/passes/split_reductions.h"
#include "xla/fusion/fuse_loops.h"
#include "xla/ir/printer.h"
#include "xla/passes/expand/dots.h"
#include "xla/passes/memory/regular_scatters.h"
#include "xla/passes/memory/unstack.h"
#include "xla/passes/simplify/multiply_adds.h"
#include "xla/testing/filecheck.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/pass_test_base.h"

namespace xla::cpu {
namespace {

using loops::FuseLoops;

constexpr std::string_view kReducers = R"(
  less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = compare(a, b), direction=LT }
  sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
  most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) })";

std::unique_ptr<HloModule> After(const PassList& passes, std::string_view body) {
  std::unique_ptr<HloModule> module = ParseEntryOrDie(body, kReducers);
  RunAndCompare(passes, *module, {.values = RandomValues::kSmallWhole, .seeds = 1, .tolerance = ErrorSpec{1e-5, 1e-5}});
  return module;
}

int Nests(std::string_view body) { return CountInstructions(*After({FuseLoops()}, body), HloOpcode::kFusion); }

TEST(FuseLoops, JoinsSiblingReductionsWithTheirProducerAndEpilogue) {
  EXPECT_EQ(Nests(R"(x = f32[9,20] parameter(0)  zero = f32[] constant(0)  e = tanh(x)
    s = reduce(e, zero), dimensions={1}, to_apply=sum
    m = reduce(e, zero), dimensions={1}, to_apply=most
    q = divide(s, m)  ROOT r = tuple(q, e))"),
            1);
}

TEST(FuseLoops, JoinsSiblingsThatReadMostOfOneArray) {
  constexpr std::string_view kProgram = R"(x = f32[100] parameter(0)  zero = f32[] constant(0)
    s = reduce(slice(x), slice={[0:N]}, zero), dimensions={0}, to_apply=sum
    m = reduce(slice(x), slice={[0:N]}, zero), dimensions={0}, to_apply=most  ROOT r = tuple(s, m))";
  EXPECT_EQ(Nests(absl::StrReplaceAll(kProgram, {{"N", "96"}})), 1);
  EXPECT_EQ(Nests(absl::StrReplaceAll(kProgram, {{"N", "10"}})), 2);
}

TEST(UnstackReductions, StoresAStackOnlyIfSomethingElseNeedsIt) {
  const std::string_view program = R"(x = f32[9,1] parameter(0)  w = f32[3] parameter(1)  zero = f32[] constant(0)
    pair = concatenate(x, negate(x)), dimensions={1}
    stack = concatenate(pair, abs(x)), dimensions={1}
    top = reduce(stack, zero), dimensions={1}, to_apply=most
    below = subtract(stack, f32[9,3] broadcast(top), dimensions={0})
    turned = transpose(below), dimensions={1,0}
    total = reduce(multiply(turned, f32[3,9] broadcast(w), dimensions={0}), zero), dimensions={0,1}, to_apply=sum
    ROOT r = tuple(total, OTHER))";
  const auto largest = [&](std::string_view other) {
    return LargestArray(*After({UnstackReductions(0)}, absl::StrReplaceAll(program, {{"OTHER", other}})));
  };
  EXPECT_EQ(largest("top"), 9);
  EXPECT_EQ(largest("below"), 27);
}

TEST(UnstackReductions, WritesOutAFewTermsThatAreMadeOfBroadcasts) {
  const std::string_view program = R"(p = f32[9,3] parameter(0)  q = f32[7,3] parameter(1)  one = f32[] constant(1)
    d = subtract(f32[9,7,3] broadcast(p), dimensions={0,2}, f32[9,7,3] broadcast(q), dimensions={1,2})
    distances = reduce(multiply(d, d), one), dimensions={2}, to_apply=sum
    ROOT r = tuple(distances, OTHER))";
  const auto reductions = [&](std::string_view other) {
    const auto module = After({UnstackReductions(0)}, absl::StrReplaceAll(program, {{"OTHER", other}}));
    return CountInstructions(*module, HloOpcode::kReduce);
  };
  EXPECT_EQ(reductions("p"), 0);
  EXPECT_EQ(reductions("d"), 1);
}

TEST(SplitLongReductions, FoldsShortRowsIntoLongerOnes) {
  const auto module = After({SplitLongReductions()}, R"(x = f32[2051,3] parameter(0)  one = f32[] constant(1)
    ROOT r = reduce(x, one), dimensions={0}, to_apply=sum)");
  EXPECT_THAT(ToString(*module), testing::ContainsRegex(R"(f32\[16,3\] reduce)"));
}

TEST(StridedScattersToUpdates, TakesEvenlySpacedPositionsWithinTheArray) {
  const auto scatters_left = [](std::string_view type, int first, int step) {
    const std::string program = absl::Substitute(R"(x = f32[5,200] parameter(0)  u = f32[40,5] parameter(1)
      steps = multiply($0[40] iota(), iota_dimension=0, $0[40] broadcast($0[] constant($2)), dimensions={})
      i = add(steps, $0[40] broadcast($0[] constant($1)), dimensions={})
      ROOT r = scatter(x, i, u), update_window_dims={1}, inserted_window_dims={1}, scatter_dims_to_operand_dims={1},
        index_vector_dim=1, to_apply=sum)",
                                                 type, first, step);
    return CountInstructions(*After({StridedScattersToUpdates()}, program), HloOpcode::kScatter);
  };
  EXPECT_EQ(scatters_left("s32", 4, 5), 0);
  EXPECT_EQ(scatters_left("s8", 10, 3), 0);
  EXPECT_EQ(scatters_left("s8", 11, 3), 1);  // The last index wraps.
  EXPECT_EQ(scatters_left("s32", 5, 5), 1);
  EXPECT_EQ(scatters_left("s32", -1, 2), 1);
  EXPECT_EQ(scatters_left("s32", 7, 0), 1);
  EXPECT_EQ(scatters_left("s32", 90, -2), 1);
}

TEST(SplitLongReductions, CutsASumAcrossTheRowsOfATransposedArrayShort) {
  const auto module = After({SplitLongReductions()}, R"(x = f32[2048,16] parameter(0)  zero = f32[] constant(0)
    turned = transpose(abs(x)), dimensions={1,0}
    ROOT r = reduce(negate(turned), zero), dimensions={1}, to_apply=sum)");
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kReduce), 2);
}

TEST(FuseLoops, KeepsReductionsOverOtherDimensionsApart) {
  EXPECT_EQ(Nests(R"(x = f32[9,9] parameter(0)  zero = f32[] constant(0)
    s = reduce(x, zero), dimensions={1}, to_apply=sum
    m = reduce(x, zero), dimensions={0}, to_apply=most
    ROOT r = tuple(s, m))"),
            2);
}

TEST(FuseLoops, StoresCostlyWorkThatABroadcastWouldRepeat) {
  const std::string_view program = R"(x = f32[9] parameter(0)  y = f32[9,7] parameter(1)  e = OPERATION
    b = f32[9,7] broadcast(e), dimensions={0}  s = add(b, y)  ROOT r = tuple(s))";
  EXPECT_EQ(Nests(absl::StrReplaceAll(program, {{"OPERATION", "tanh(x)"}})), 2);
  EXPECT_EQ(Nests(absl::StrReplaceAll(program, {{"OPERATION", "reverse(x), dimensions={0}"}})), 1);
}

TEST(FuseLoops, StoresCostlyPiecesThatAreReducedApart) {
  const std::string_view program = R"(x = f32[90,1] parameter(0)  zero = f32[] constant(0)  e = OPERATION(x)
    c = concatenate(negate(e), abs(e), floor(e)), dimensions={1}
    s = reduce(c, zero), dimensions={0}, to_apply=sum  ROOT r = tuple(s))";
  EXPECT_EQ(Nests(absl::StrReplaceAll(program, {{"OPERATION", "tanh"}})), 2);
  EXPECT_EQ(Nests(absl::StrReplaceAll(program, {{"OPERATION", "ceil"}})), 1);
}

TEST(FuseLoops, NeverRepeatsAChainOfStencilsExponentially) {
  constexpr int kDepth = 30;
  std::string body = absl::StrCat("x0 = s32[", kDepth + 5, "] parameter(0)\n");
  for (int i = 0; i < kDepth; ++i) {
    absl::StrAppend(&body, "a", i, " = slice(x", i, "), slice={[0:", kDepth + 4 - i, "]}\n", "b", i, " = slice(x", i,
                    "), slice={[1:", kDepth + 5 - i, "]}\n", "x", i + 1, " = add(a", i, ", b", i, ")\n");
  }
  EXPECT_GE(Nests(absl::StrCat(body, "ROOT r = tuple(x", kDepth, ")")), kDepth - 2);
}

TEST(FuseLoops, DoesNotJoinNestsAcrossAStepBetweenThem) {
  EXPECT_EQ(Nests(R"(x = f32[9] parameter(0)  zero = f32[] constant(0)  e = tanh(x)
    t = f32[9] sort(e), dimensions={0}, to_apply=less
    s = add(e, t)  ROOT r = tuple(s))"),
            2);
}

TEST(FuseTiles, GroupsWorkOnRowsButNotOnColumns) {
  const std::string_view program = R"(x = f32[130,130] parameter(0)  zero = f32[] constant(0)
    s = reduce(x, zero), dimensions={1}, to_apply=sum
    b = f32[130,130] broadcast(s), dimensions={DIMENSION}  d = subtract(x, b)  ROOT r = tuple(d))";
  const auto tiled = [&](std::string_view dimension) {
    return ToString(*After({FuseLoops(), FuseTiles()}, absl::StrReplaceAll(program, {{"DIMENSION", dimension}})));
  };
  EXPECT_TRUE(FileCheck(tiled("0"), "CHECK: kind=kTile"));
  EXPECT_TRUE(FileCheck(tiled("1"), "CHECK-NOT: kind=kTile"));
}

TEST(FuseTiles, TakesInTheChunksOfASumOverRows) {
  const auto module = After({SplitLongReductions(), FuseLoops(), FuseTiles()}, R"(x = f32[512,40] parameter(0)
    zero = f32[] constant(0)  e = tanh(x)  s = reduce(e, zero), dimensions={0}, to_apply=sum  ROOT r = tuple(e, s))");
  EXPECT_TRUE(FileCheck(ToString(*module), "CHECK: (f32[512,40], f32[16,40]) fusion({{.*}}kind=kTile"));
}

TEST(AssignLayouts, TransposesASmallOperandThatIsReadAcrossItsRowsManyTimes) {
  const std::string_view program = R"(x = f32[ROWS,5] parameter(0)  c = f32[24,5] parameter(1)
    d = f32[ROWS,24] dot(x, c), lhs_contracting_dims={1}, rhs_contracting_dims={1}  ROOT r = tuple(d))";
  const auto laid_out = [&](std::string_view rows) {
    return ToString(*After({ExpandDots(), FuseLoops(), AssignLayouts(*CpuMachine("avx2"))},
                           absl::StrReplaceAll(program, {{"ROWS", rows}})));
  };
  EXPECT_TRUE(FileCheck(laid_out("40"), "CHECK: f32[24,5]{0,1} copy"));
  EXPECT_TRUE(FileCheck(laid_out("2"), "CHECK-NOT: copy"));
}

TEST(AssignLayouts, LaysALargeBatchOfShortRowsAlongVectors) {
  const auto module = After({FuseLoops(), AssignLayouts(*CpuMachine("avx512"))}, R"(x = f32[50000,12] parameter(0)
    zero = f32[] constant(0)  e = exponential(x)  total = reduce(e, zero), dimensions={1}, to_apply=sum
    l = log(total)  ROOT r = tuple(l))");
  EXPECT_TRUE(FileCheck(ToString(*module), "CHECK: f32[50000,12]{0,1}"));
}

TEST(SplitLongReductions, BoundsTheLengthOfEverySum) {
  for (const auto& [shape, dimensions] :
       {std::pair("20011", "0"), {"1031,3", "0"}, {"7,2,3000", "0,2"}, {"40,30,2", "0,1"}}) {
    const auto module = After({SplitLongReductions()},
                              absl::StrCat("x = f32[", shape, "] parameter(0)  one = f32[] constant(1)",
                                           " r = reduce(x, one), dimensions={", dimensions, "}, to_apply=sum"));
    EXPECT_GE(CountInstructions(*module, HloOpcode::kReduce), 2) << shape;
  }
}

TEST(FormMultiplyAdds, LeavesAProductWithAnotherUser) {
  const std::string inputs = "x = f32[4] parameter(0)  y = f32[4] parameter(1)  p = multiply(x, y) ";
  const auto formed = [&](std::string_view rest) {
    return Expression(*After({FormMultiplyAdds()}, absl::StrCat(inputs, rest))->entry_computation()->root());
  };
  EXPECT_EQ(formed("s = subtract(x, p)"), "fma(negate(x), y, x)");
  EXPECT_EQ(formed("s = subtract(p, x)"), "fma(x, y, negate(x))");
  EXPECT_EQ(formed("s = subtract(p, x)  m = maximum(s, p)"), "maximum(subtract(multiply(x, y), x), multiply(x, y))");
}

TEST(FindsFirstExtreme, NeedsTheFirstOfTiesAndPositionsThatCount) {
  const auto finds = [](std::string_view tie, std::string_view positions) {
    const auto module = ParseEntryOrDie(
        absl::StrCat(R"(x = f32[4,4] parameter(0)  low = f32[] constant(-inf)  zero = s32[] constant(0)
        p = s32[4,4] iota(), iota_dimension=)",
                     positions, " r = reduce(x, p, low, zero), dimensions={1}, to_apply=pick"),
        absl::StrCat(
            R"(pick { a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
        more = compare(a, b), direction=GT  odd = compare(a, a), direction=NE  wins = or(more, odd)
        same = compare(a, b), direction=EQ  early = compare(i, j), direction=)",
            tie, R"(  ties = and(same, early)
        first = or(wins, ties)  v = select(wins, a, b)  k = select(first, i, j)  ROOT t = tuple(v, k) })"));
    return FindsFirstExtreme(*module->entry_computation()->root()) == ComparisonDirection::kGt;
  };
  EXPECT_TRUE(finds("LT", "1"));
  EXPECT_FALSE(finds("GT", "1"));
  EXPECT_FALSE(finds("LT", "0"));
}

}  // namespace
}  // namespace xla::cpu
