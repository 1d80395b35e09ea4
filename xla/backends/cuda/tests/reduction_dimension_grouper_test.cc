#include <string>

#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/backends/cuda/tests/reduction_programs.h"

namespace xla::gpu {
namespace {

using ReductionDimensionGrouperTest = GpuCodegenTest;

TEST_F(ReductionDimensionGrouperTest, MergesReducedDimensionsAndKeepsTheResultsLayout) {
  const std::string hlo = SumProgram("[100,10,32,3]", "2,3", "[100,10]{0,1}");
  MatchOptimizedHlo(hlo, R"(
    CHECK: [[X:[^ ]+]] = f32[100,10,96] bitcast(
    CHECK: f32[100,10]{0,1} reduce([[X]], {{.*}}), dimensions={2})");
  EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(1e-4, 1e-5)));
}

TEST_F(ReductionDimensionGrouperTest, MergesOnlyAdjacentOnes) {
  const std::string hlo = SumProgram("[2,3,4,5,6]", "0,1,4", "[4,5]");
  MatchOptimizedHlo(hlo, "CHECK: f32[6,4,5,6] bitcast(\n CHECK: reduce({{.*}}), dimensions={0,3}");
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(ReductionDimensionGrouperTest, MergesBothOperandsOfAnArgmax) {
  const std::string hlo = ArgmaxProgram("[10,10,32,3]", "[10,10,32,3] parameter(1)", "2,3", "[10,10]");
  MatchOptimizedHlo(hlo, R"(
    CHECK-DAG: f32[10,10,96] bitcast(
    CHECK-DAG: s32[10,10,96] bitcast(
    CHECK: (f32[10,10], s32[10,10]) reduce({{.*}}), dimensions={2})");
  EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kSmallWhole));
}

TEST_F(ReductionDimensionGrouperTest, LeavesSiblingsTheDimensionsThatLetThemShareAKernel) {
  MatchOptimizedHlo(R"(
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = f32[] add(a, b) }
    ENTRY main {
      x = f32[8,9,10] parameter(0)
      zero = f32[] constant(0)
      squares = multiply(x, x)
      first = f32[10] reduce(x, zero), dimensions={0,1}, to_apply=add
      second = f32[10] reduce(squares, zero), dimensions={0,1}, to_apply=add
      ROOT both = tuple(first, second)
    })",
                    "CHECK-NOT: bitcast(\n CHECK: (f32[10], f32[10]) fusion(x)");
}

}  // namespace
}  // namespace xla::gpu
