// Each distinct buffer is one pointer argument, which overlaps no other.

#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

using GpuNoAliasTest = GpuCodegenTest;

TEST_F(GpuNoAliasTest, TheOutputOverlapsNoInput) {
  constexpr char kHlo[] = R"(ENTRY main {
    x = f32[2,2] parameter(0)
    y = f32[2,2] parameter(1)
    inner = f32[2,4] concatenate(x, y), dimensions={1}
    ROOT outer = f32[2,6] concatenate(inner, x), dimensions={1} })";
  // The inputs are only read, so the caller may still pass one array for both.
  CompileAndVerifyIr(kHlo, R"(
    CHECK: define {{.*}}(ptr addrspace(1) noalias readonly align 16 dereferenceable(16) %0,
    CHECK-SAME: ptr addrspace(1) noalias readonly align 16 dereferenceable(16) %1,
    CHECK-SAME: ptr addrspace(1) noalias align 128 dereferenceable(48) %2)
    CHECK-NOT: define)");
  EXPECT_TRUE(RunAndCompare(kHlo, std::nullopt));
}

TEST_F(GpuNoAliasTest, AnArrayThatIsUpdatedInPlaceIsOneArgument) {
  constexpr char kHlo[] = R"(HloModule m, input_output_alias={ {}: (0, {}) }
    ENTRY main {
      x = f32[8,4] parameter(0)
      row = f32[1,4] parameter(1)
      at = s32[] parameter(2)
      zero = s32[] constant(0)
      ROOT update = f32[8,4] dynamic-update-slice(x, row, at, zero) })";
  const GeneratedProgram program = CompileOrDie(kHlo).program;
  EXPECT_EQ(program.plan.sequences[program.plan.main].size(), 1);
  EXPECT_EQ(Occurrences(program.code.llvm_ir, "noalias"), 3);
  EXPECT_EQ(Occurrences(program.code.llvm_ir, "noalias align 16 dereferenceable(128)"), 1);
  EXPECT_TRUE(RunAndCompare(kHlo, std::nullopt));
}

TEST_F(GpuNoAliasTest, SoIsAnOperandThatComesTwice) {
  constexpr char kHlo[] = R"(
    fused { a = f32[4] parameter(0)  b = f32[4] parameter(1)  ROOT product = multiply(a, b) }
    ENTRY main { x = f32[4] parameter(0)  ROOT fusion = f32[4] fusion(x, x), kind=kLoop, calls=fused })";
  EXPECT_EQ(Occurrences(CompileOrDie(kHlo).program.code.llvm_ir, "noalias"), 2);
  EXPECT_TRUE(RunAndCompare(kHlo, std::nullopt));
}

}  // namespace
}  // namespace xla::gpu
