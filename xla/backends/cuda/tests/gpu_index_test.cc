// Integer division is slow on a GPU, so arrays that share the output's order of memory share its index.
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

class GpuIndexTest : public GpuCodegenTest {
 protected:
  GpuIndexTest() {
    options().disable_all_passes = true;
    options().gpu.max_kernel_unroll_factor = 1;
  }

  // A program of one fusion, with two parameters.
  static std::string Fusion(std::string_view x, std::string_view y, std::string_view result, std::string_view body) {
    return absl::Substitute(R"(
      fused { x = $0 parameter(0)  y = $1 parameter(1)  $3 }
      ENTRY main { x = $0 parameter(0)  y = $1 parameter(1)  ROOT fusion = $2 fusion(x, y), kind=kLoop, calls=fused })",
                            x, y, result, body);
  }

  // `pattern` is matched against the kernel alone, after LLVM's passes.
  void VerifyKernel(std::string_view hlo, std::string_view pattern) const {
    CompileAndVerifyIr(hlo, absl::StrCat("CHECK-LABEL: @fusion(\n", pattern, "\nCHECK: ret void"),
                       /*match_optimized_ir=*/true);
  }
};

constexpr char kNoDivision[] = "CHECK-NOT: {{udiv|urem|i64}}";

TEST_F(GpuIndexTest, OperandsOfOneShapeShareTheIndex) {
  const std::string hlo = Fusion("f32[5,7,2]", "f32[5,7,2]", "pred[5,7,2]", "ROOT r = compare(x, y), direction=GE");
  VerifyKernel(hlo, kNoDivision);
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(GpuIndexTest, SoDoesAReshapedOperand) {
  const std::string hlo = Fusion("f32[5,7,2]", "f32[5,14]", "pred[5,7,2]",
                                 "z = f32[5,7,2] reshape(y)  ROOT r = compare(x, z), direction=GT");
  VerifyKernel(hlo, kNoDivision);
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(GpuIndexTest, SoDoesATransposeThatTheLayoutsUndo) {
  VerifyKernel(Fusion("f32[2,1024,3,256]", "f32[1024,2,256,3]{2,3,0,1}", "pred[1024,2,256,3]{2,3,0,1}", R"(
    t = f32[1024,2,256,3]{2,3,0,1} transpose(x), dimensions={1,0,3,2}
    ROOT r = pred[1024,2,256,3]{2,3,0,1} compare(t, y), direction=GT)"),
               kNoDivision);
}

TEST_F(GpuIndexTest, AReshapeUnderABroadcastTakesOneRemainder) {
  const std::string hlo = Fusion("f32[5,7,2]", "f32[14]", "pred[5,7,2]", R"(
    z = f32[7,2] reshape(y)
    wide = f32[5,7,2] broadcast(z), dimensions={1,2}
    ROOT r = compare(x, wide), direction=GT)");
  VerifyKernel(hlo, R"(
    CHECK-NOT: {{udiv|urem}}
    CHECK: %[[INDEX:.*]] = urem i32 %{{.*}}, 14
    CHECK-NEXT: getelementptr {{.*}}, i32 %[[INDEX]]
    CHECK-NOT: {{udiv|urem}})");
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(GpuIndexTest, AReshapeThatOnlyMovesOnesIsReadAtTheOutputsCoordinates) {
  const std::string hlo = Fusion("f32[1,7,2,5,3]", "f32[2,1,3]", "f32[1,7,2,5,3]", R"(
    z = f32[1,2,3] reshape(y)
    wide = f32[1,7,2,5,3] broadcast(z), dimensions={0,2,4}
    ROOT r = add(x, wide))");
  VerifyKernel(hlo, R"(
    CHECK-DAG: %[[FOURTH:.*]] = urem i32 %[[LINEAR:.*]], 3
    CHECK-DAG: %[[ROWS:.*]] = udiv i32 %[[LINEAR]], 15
    CHECK-DAG: %[[SECOND:.*]] = urem i32 %[[ROWS]], 2
    CHECK: %[[START:.*]] = mul i32 %[[SECOND]], 3
    CHECK-NEXT: %[[INDEX:.*]] = add i32 %[[FOURTH]], %[[START]]
    CHECK-NEXT: getelementptr {{.*}}, i32 %[[INDEX]]
    CHECK-NOT: {{udiv|urem}})");
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(GpuIndexTest, DimensionsOfSizeOneDoNotCount) {
  VerifyKernel(Fusion("f32[1,1024,1,256]", "f32[]", "f16[1,1024,1,256]{2,3,1,0}",
                      "ROOT r = f16[1,1024,1,256]{2,3,1,0} convert(x)"),
               R"(
    CHECK-NOT: {{udiv|urem}}
    CHECK: getelementptr [4 x i8], {{.*}}, i32 %[[INDEX:.*]]
    CHECK-NEXT: load float
    CHECK-NOT: {{udiv|urem}}
    CHECK: getelementptr [2 x i8], {{.*}}, i32 %[[INDEX]]
    CHECK-NEXT: store i16)");
}

TEST_F(GpuIndexTest, AnArrayTooLargeFor32BitsIsIndexedIn64) {
  VerifyKernel(Fusion("s8[3,1000000000]", "s8[3,1000000000]", "s8[3,1000000000]", "ROOT r = add(x, y)"),
               "CHECK: getelementptr {{.*}}, i64 %");
}

}  // namespace
}  // namespace xla::gpu
