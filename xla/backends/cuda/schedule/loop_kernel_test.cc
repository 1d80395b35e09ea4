#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "xla/backends/cuda/schedule/lower_program.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/testing/filecheck.h"

namespace xla::gpu {
namespace {

using testing::HasSubstr;
using testing::Not;

class LoopKernelTest : public GpuCodegenTest {
 protected:
  // The state is a counter, `x` and `m`. `body` gives the next `x` as `y`.
  static std::string Loop(std::string_view size, std::string_view limit, std::string_view body) {
    return absl::StrReplaceAll(absl::StrCat(R"(
      sum { a = s32[] parameter(0)  b = s32[] parameter(1)  c = add(a, b) }
      less { a = s32[] parameter(0)  b = s32[] parameter(1)  c = compare(a, b), direction=LT }
      flip { a = s32[N] parameter(0)  b = reverse(a), dimensions={0} }
      square { a = s32[N] parameter(0)  b = multiply(a, a) }
      body {
        s = (s32[], s32[N], s32[N,64]) parameter(0)  i = get-tuple-element(s), index=0
        x = get-tuple-element(s), index=1  m = get-tuple-element(s), index=2  zero = s32[] constant(0))",
                                            body, R"(
        next = add(i, s32[] constant(1))  t = tuple(next, y, m) }
      condition {
        s = (s32[], s32[N], s32[N,64]) parameter(0)  i = get-tuple-element(s), index=0
        c = compare()",
                                            limit, R"(), direction=LT }
      ENTRY main {
        x = s32[N] parameter(0)  m = s32[N,64] parameter(1)  s = tuple(s32[] constant(0), x, m)
        w = while(s), condition=condition, body=body  y = get-tuple-element(w), index=1 })"),
                               {{"[N", absl::StrCat("[", size)}});
  }

  std::string PlanOf(const std::string& hlo) {
    const Compiled compiled = CompileOrDie(hlo);
    EXPECT_TRUE(AssemblesAsPtx(compiled.program.code.ptx, 80));
    return ToString(compiled.program.plan);
  }
};

constexpr std::string_view kMix = R"(
  spread = s32[N,64] broadcast(x), dimensions={0}  terms = multiply(m, spread)
  columns = s32[64] reduce(terms, zero), dimensions={0}, to_apply=sum
  again = s32[N,64] broadcast(columns), dimensions={1}  mixed = xor(m, again)
  rows = s32[N] reduce(mixed, zero), dimensions={1}, to_apply=sum  y = reverse(rows), dimensions={0})";
constexpr std::string_view kBranchAndSort = R"(
  low = and(i, s32[] constant(3))  chosen = conditional(low, x, x), branch_computations={flip, square}
  sorted = sort(chosen), dimensions={0}, to_apply=less  y = add(sorted, x))";

TEST_F(LoopKernelTest, SmallLoopsAreOneLaunch) {
  for (const std::string_view body : {kMix, kBranchAndSort}) {
    const std::string hlo = Loop("100", "i, s32[] constant(40)", body);
    EXPECT_EQ(Occurrences(PlanOf(hlo), "launch "), 1) << PlanOf(hlo);
    EXPECT_THAT(PlanOf(hlo), Not(HasSubstr("body=")));
    EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kAnyBits));
  }
}

TEST_F(LoopKernelTest, LongLoopsComeBackSoThatTheyCanBeCancelled) {
  constexpr std::string_view kStep = "z = reverse(x), dimensions={0}  y = add(x, multiply(z, x))";
  const std::string counted = Loop("3", "i, s32[] constant(9001)", kStep);
  const std::string open = Loop("3", "multiply(i, i), s32[] constant(81000000)", kStep);
  EXPECT_THAT(PlanOf(counted), HasSubstr("repeat "));
  EXPECT_THAT(PlanOf(counted), Not(HasSubstr("while(")));
  EXPECT_EQ(Occurrences(PlanOf(open), "launch "), 1);
  for (const std::string& hlo : {counted, open}) EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kAnyBits));
}

TEST_F(LoopKernelTest, LargeStateKeepsTheWholeGpu) {
  EXPECT_THAT(PlanOf(Loop("100000", "i, s32[] constant(40)", kMix)), HasSubstr("repeat 40"));
}

}  // namespace
}  // namespace xla::gpu
