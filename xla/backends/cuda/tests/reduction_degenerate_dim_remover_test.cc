#include <string>
#include <variant>

#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/backends/cuda/tests/reduction_programs.h"

namespace xla::gpu {
namespace {

using ReductionDegenerateDimRemoverTest = GpuCodegenTest;

TEST_F(ReductionDegenerateDimRemoverTest, BitcastsUnitDimensionsAway) {
  options().disabled_passes = {"reduction-dimension-grouper"};
  const std::string hlo = SumProgram("[1,3,1,4,1,5,1]", "1,3,5", "[1,1,1,1]");
  MatchOptimizedHlo(hlo, R"(
    CHECK: [[X:[^ ]+]] = f32[3,4,5] bitcast(
    CHECK: f32[] reduce([[X]], {{.*}}), dimensions={0,1,2}
    CHECK: f32[1,1,1,1] bitcast()");
  EXPECT_TRUE(RunAndCompare(hlo));

  options().disabled_passes.emplace_back("reduction-degenerate-dim-remover");
  MatchOptimizedHlo(hlo, "CHECK: f32[1,1,1,1] reduce({{.*}}), dimensions={1,3,5}");
}

TEST_F(ReductionDegenerateDimRemoverTest, KeepsLayouts) {
  const std::string hlo = SumProgram("[3,1,4,5]{0,1,3,2}", "2", "[3,1,5]{0,2,1}");
  options().disabled_passes = {"reduction-layout-normalizer"};
  MatchOptimizedHlo(hlo, R"(
    CHECK: f32[3,4,5]{0,2,1} bitcast(
    CHECK: f32[3,5]{0,1} reduce({{.*}}), dimensions={1}
    CHECK: f32[3,1,5]{0,2,1} bitcast()");
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(ReductionDegenerateDimRemoverTest, LeavesAnArgmaxItsIota) {
  const std::string hlo = ArgmaxProgram("[1,3,1,40]", "[1,3,1,40] iota(), iota_dimension=3", "3", "[1,3,1]");
  MatchOptimizedHlo(hlo, R"(
    CHECK: s32[3,40] iota(), iota_dimension=1
    CHECK: (f32[3], s32[3]) reduce({{.*}}), dimensions={1})");
  EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kSmallWhole));
}

// The simplifier would get there first.
TEST_F(ReductionDegenerateDimRemoverTest, ReducingOnlyUnitDimensionsIsABitcastAndACopy) {
  options().disabled_passes = {"simplify"};
  const std::string hlo = SumProgram("[1,3,1,4,1,5,1]", "0,2,4", "[3,4,5,1]", "-0");
  MatchOptimizedHlo(hlo, R"(
    CHECK-NOT: reduce(
    CHECK: f32[3,4,5,1] bitcast(x)
    CHECK-NOT: reduce()");
  const Compiled compiled = CompileOrDie(hlo);
  const Steps& steps = compiled.program.plan.sequences[compiled.program.plan.main];
  ASSERT_EQ(steps.size(), 1);
  EXPECT_TRUE(std::holds_alternative<Copy>(steps[0]));
  EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kAnyBits));
}

// 0 + -0.0 is +0.0, so a sum that starts from +0.0 still adds it.
TEST_F(ReductionDegenerateDimRemoverTest, AnInitialValueThatCanShowIsStillApplied) {
  for (const char* init : {"0", "7"}) {
    const std::string hlo = SumProgram("[1,3,1,4,1,5,1]", "0,2,4", "[3,4,5,1]", init);
    options().disabled_passes = {};
    MatchOptimizedHlo(hlo, "CHECK-NOT: reduce(\n CHECK: add(\n CHECK-NOT: reduce(");
    options().disabled_passes = {"simplify"};
    EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kAnyBits));
  }
}

}  // namespace
}  // namespace xla::gpu
