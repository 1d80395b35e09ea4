// A thread takes several adjacent elements, so that its accesses are wide.
#include <string>
#include <string_view>

#include "absl/strings/substitute.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

class GpuUnrollingTest : public GpuCodegenTest {
 protected:
  static std::string Binary(std::string_view operation, std::string_view shape = "f32[2,2]") {
    return absl::Substitute("ENTRY main { x = $1 parameter(0)  y = $1 parameter(1)  ROOT r = $0 }", operation, shape);
  }

  // `type` is float, or a vector of them.
  void VerifyAdd(std::string_view hlo, std::string_view type, int alignment) const {
    CompileAndVerifyIr(hlo,
                       absl::Substitute(R"(
      CHECK-COUNT-2: load $0, {{.*}} align $1
      CHECK-NOT: {{load|store}}
      CHECK: fadd $0
      CHECK-NOT: {{load|fadd}}
      CHECK: store $0
      CHECK-NOT: {{load|fadd|store}}
      CHECK: ret void)",
                                        type, alignment),
                       /*match_optimized_ir=*/true);
    EXPECT_TRUE(RunAndCompare(hlo, std::nullopt));
  }
};

constexpr char kFusedAdd[] = R"(
  fused { x = f32[2,2] parameter(0)  y = f32[2,2] parameter(1)  ROOT sum = add(x, y) }
  ENTRY main {
    x = f32[2,2] parameter(0)
    y = f32[2,2] parameter(1)
    ROOT fusion = f32[2,2] fusion(x, y), kind=kLoop, calls=fused })";

TEST_F(GpuUnrollingTest, FourElementsByDefault) {
  VerifyAdd(kFusedAdd, "<4 x float>", 16);
  CompileAndOptionallyVerifyPtx(kFusedAdd,
                                "CHECK-COUNT-2: ld.global.nc.v4\n CHECK-COUNT-4: add.rn.f32\n CHECK: st.global.v4");
}

TEST_F(GpuUnrollingTest, AlsoOutsideAFusion) {
  options().disable_all_passes = true;
  VerifyAdd(Binary("add(x, y)"), "<4 x float>", 16);
}

TEST_F(GpuUnrollingTest, AFactorOfOneGivesOne) {
  options().gpu.max_kernel_unroll_factor = 1;
  VerifyAdd(kFusedAdd, "float", 4);
}

TEST_F(GpuUnrollingTest, AFactorOfEightGivesNoMoreThanThereAre) {
  options().gpu.max_kernel_unroll_factor = 8;
  VerifyAdd(kFusedAdd, "<4 x float>", 16);
  VerifyAdd(Binary("add(x, y)", "f32[16]"), "<8 x float>", 16);
}

TEST_F(GpuUnrollingTest, TheLanesDivideTheSize) {
  VerifyAdd(Binary("add(x, y)", "f32[3,334]"), "<2 x float>", 8);
  VerifyAdd(Binary("add(x, y)", "f32[3,333]"), "float", 4);
}

TEST_F(GpuUnrollingTest, AThreadOfALargeOddArrayTakesElementsThatAreFarApart) {
  const std::string hlo = Binary("add(x, y)", "f32[725,727]");
  CompileAndVerifyIr(hlo, "CHECK-COUNT-8: load float\n CHECK-COUNT-4: store float");
  EXPECT_TRUE(RunAndCompare(hlo, std::nullopt));
}

TEST_F(GpuUnrollingTest, SeveralOutputsShareTheLoads) {
  options().gpu.max_kernel_unroll_factor = 2;
  constexpr char kHlo[] = R"(
    fused {
      x = f32[2,2] parameter(0)
      y = f32[2,2] parameter(1)
      sum = add(x, y)
      product = multiply(x, y)
      ROOT both = tuple(sum, product) }
    ENTRY main {
      x = f32[2,2] parameter(0)
      y = f32[2,2] parameter(1)
      ROOT fusion = (f32[2,2], f32[2,2]) fusion(x, y), kind=kLoop, calls=fused })";
  const std::string ir = CompileOrDie(kHlo).program.code.optimized_llvm_ir;
  for (const char* access : {" load ", " load <2 x float>", " store ", " store <2 x float>"})
    EXPECT_EQ(Occurrences(ir, access), 2) << access;
  EXPECT_TRUE(RunAndCompare(kHlo, std::nullopt));
}

TEST_F(GpuUnrollingTest, LongFunctionsAreNotUnrolled) {
  for (const char* operation : {"sine(x)", "cosine(x)", "power(x, x)", "atan2(x, x)"}) {
    const std::string ir = CompileOrDie(Binary(operation)).program.code.llvm_ir;
    EXPECT_EQ(Occurrences(ir, " load "), 1) << operation;
    EXPECT_EQ(Occurrences(ir, " load float"), 1) << operation;
    EXPECT_TRUE(RunAndCompare(Binary(operation))) << operation;
  }
}

}  // namespace
}  // namespace xla::gpu
