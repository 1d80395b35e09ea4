#include "xla/passes/simplify/flatten_tuples.h"

#include "absl/strings/str_format.h"
#include "xla/passes/simplify/inline_calls.h"
#include "xla/passes/simplify/remove_barriers.h"
#include "xla/passes/simplify/test_util.h"

namespace xla {
namespace {

// The computations f0 to fN on s32[]. `level` gives the root of each but the first.
std::unique_ptr<HloModule> Tower(int height, absl::FunctionRef<std::string(int below)> level) {
  std::string text = "f0 { x = s32[] parameter(0)  r = not(x) }\n";
  for (int i = 1; i <= height; ++i)
    absl::StrAppendFormat(&text, "f%d { x = s32[] parameter(0)  r = %s }\n", i, level(i - 1));
  return ParseOrDie(text);
}

std::string CallTwice(int f) { return absl::StrFormat("call(call(x), to_apply=f%1$d), to_apply=f%1$d", f); }

TEST(InlineCalls, InlinesNestedCallsAndFusions) {
  const auto module = Tower(2, [](int f) { return f == 0 ? CallTwice(f) : "fusion(negate(x)), kind=kLoop, calls=f1"; });
  EXPECT_TRUE(RunAndCompare({InlineCalls()}, *module));
  EXPECT_EQ(Expression(*module->entry_computation()->root()), "not(not(negate(x)))");
  EXPECT_EQ(module->computations().size(), 1);
  EXPECT_FALSE(RunAndCompare({InlineCalls()}, *module));
}

TEST(InlineCalls, InlinesIntoAComputationThatIsCalledToo) {
  const auto module = ParseEntryOrDie(
      "v = s32[3] parameter(0)  s = s32[] parameter(1)  r = tuple(map(v), to_apply=g, call(s), to_apply=g)",
      "f { x = s32[] parameter(0)  r = not(x) }  g { x = s32[] parameter(0)  r = call(x), to_apply=f }");
  RunAndCompare({InlineCalls()}, *module);
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kCall), 0);
}

TEST(InlineCalls, RefusesExponentialGrowth) {
  EXPECT_TRUE(absl::IsResourceExhausted(InlineCalls().run(*Tower(80, CallTwice)).status()));
}

TEST(FlattenTuples, FlattensTheEntryLeafByLeaf) {
  const auto module = ParseEntryOrDie(R"(
    b = f32[2] parameter(1)
    a = ((s8[], ()), (u8[], s16[])) parameter(0)
    r = tuple(b, opt-barrier(copy(a)), (s32[], (f32[])) constant((1, (2)))))");
  RunAndCompare({FlattenTuples()}, *module);
  const ProgramShape shape = module->entry_computation()->program_shape();
  EXPECT_EQ(Shape(shape.parameters).ToString(), "(s8[], u8[], s16[], f32[2])");
  EXPECT_EQ(shape.result.ToString(), "(f32[2], s8[], u8[], s16[], s32[], f32[])");
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kOptimizationBarrier), 3);
  EXPECT_TRUE(RunAndCompare({RemoveBarriers()}, *module));
  EXPECT_EQ(Results(*module->entry_computation()), "b; copy(a); copy(a); copy(a); 1; 2");
}

TEST(FlattenTuples, GivesControlFlowItsOwnFlatCallees) {
  const auto module = SimplifiedModule(R"(
    x = s32[] parameter(0)  v = s32[3] parameter(1)
    first = while(x), condition=small, body=grow
    second = while(negate(first)), condition=small, body=grow
    nested = tuple(tuple(first), tuple(), v)
    chosen = conditional(compare(x, second), direction=LT, nested, nested), true_computation=same, false_computation=other
    r = tuple(chosen, second, map(v), to_apply=grow))",
                                       R"(
    small { x = s32[] parameter(0)  r = compare(x, s32[] constant(5)), direction=LT }
    grow { x = s32[] parameter(0)  r = add(x, s32[] constant(3)) }
    same { p = ((s32[]), (), s32[3]) parameter(0) }
    other { p = ((s32[]), (), s32[3]) parameter(0)
            r = tuple(get-tuple-element(p), index=0, tuple(), not(get-tuple-element(p), index=2)) })",
                                       {.values = RandomValues::kModerate});
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kWhile), 2);
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kConditional), 1);
}

TEST(FlattenTuples, SpellsOutTuplesForFeeds) {
  const auto module = SimplifiedModule(R"(
    fed = (((s32[]), f32[0]), token[]) infeed(after-all())
    r = outfeed(get-tuple-element(fed), index=0, get-tuple-element(fed), index=1))",
                                       "", {.seeds = 0});
  EXPECT_THAT(Results(*module->entry_computation()), testing::StartsWith("outfeed(tuple(tuple(get-tuple-element("));
}

TEST(FlattenTuples, RefusesExponentialGrowth) {
  const auto module =
      Tower(80, [](int f) { return absl::StrFormat("conditional(x, x, x), branch_computations={f%1$d, f%1$d}", f); });
  EXPECT_TRUE(absl::IsResourceExhausted(FlattenTuples().run(*module).status()));
}

}  // namespace
}  // namespace xla
