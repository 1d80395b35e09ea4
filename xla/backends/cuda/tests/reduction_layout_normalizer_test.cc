#include <string>

#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/backends/cuda/tests/reduction_programs.h"

namespace xla::gpu {
namespace {

class ReductionLayoutNormalizerTest : public GpuCodegenTest {
 protected:
  ReductionLayoutNormalizerTest() { options().disabled_passes = {"reduction-dimension-grouper"}; }
};

TEST_F(ReductionLayoutNormalizerTest, PutsTheDimensionsInMemoryOrder) {
  MatchOptimizedHlo(SumProgram("[4,5,5,16,12,12,3,3]{2,3,5,4,0,7,6,1}", "1,6,7", "[4,5,16,12,12]"), R"(
    CHECK-NOT: copy(
    CHECK: [[X:[^ ]+]] = f32[5,3,3,4,12,12,16,5] bitcast(
    CHECK: f32[4,12,12,16,5]{2,1,3,4,0} reduce([[X]], {{.*}}), dimensions={0,1,2}
    CHECK-NOT: copy(
    CHECK: f32[4,5,16,12,12] bitcast()");
  EXPECT_TRUE(RunAndCompare(SumProgram("[4,5,5,2,3,6,3,3]{2,3,5,4,0,7,6,1}", "1,6,7", "[4,5,2,3,6]")));
}

TEST_F(ReductionLayoutNormalizerTest, CopiesAnOperandThatIsLaidOutUnlikeTheFirst) {
  const std::string hlo = ArgmaxProgram("[2,3,4,7]{2,1,0,3}", "[2,3,4,7]{2,1,3,0} parameter(1)", "3", "[2,3,4]");
  MatchOptimizedHlo(hlo, R"(
    CHECK-DAG: f32[7,2,3,4] bitcast(
    CHECK-DAG: [[COPY:[^ ]+]] = s32[2,3,4,7]{2,1,0,3} copy(
    CHECK-DAG: s32[7,2,3,4] bitcast([[COPY]])
    CHECK: (f32[2,3,4], s32[2,3,4]) reduce({{.*}}), dimensions={0})");
  EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kSmallWhole));
}

TEST_F(ReductionLayoutNormalizerTest, KeepsTheOrderOfElementsUnlessTheReducerCommutes) {
  const std::string hlo = ArgmaxProgram("[5,3,4]{0,1,2}", "[5,3,4]{0,1,2} parameter(1)", "0,1", "[4]");
  MatchOptimizedHlo(hlo, "CHECK-NOT: bitcast(\n CHECK: reduce({{.*}}), dimensions={0,1}");
  EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kAnyBits));
}

}  // namespace
}  // namespace xla::gpu
