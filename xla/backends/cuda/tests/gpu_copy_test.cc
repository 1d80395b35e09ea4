// A copy that keeps the order of memory is the driver's work.
#include <variant>

#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

using GpuCopyTest = GpuCodegenTest;

TEST_F(GpuCopyTest, ACopyThatKeepsTheLayoutIsAMemcpy) {
  constexpr char kHlo[] = "ENTRY main { c = f32[2,2] constant({{1, 2}, {3, 4}})  ROOT copy = f32[2,2] copy(c) }";
  for (const bool without_passes : {false, true}) {
    options().disable_all_passes = without_passes;
    const GeneratedProgram program = CompileOrDie(kHlo).program;
    EXPECT_EQ(program.code.ptx, "");
    const Steps& steps = program.plan.sequences[program.plan.main];
    ASSERT_EQ(steps.size(), 1);
    const auto* copy = std::get_if<Copy>(steps.data());
    ASSERT_NE(copy, nullptr);
    EXPECT_EQ(copy->from.space, BufferAddress::kConstant);
    EXPECT_EQ(copy->to.space, BufferAddress::kResult);
    EXPECT_EQ(copy->bytes, 16);
    EXPECT_TRUE(RunAndCompare(kHlo, std::nullopt));
  }
}

TEST_F(GpuCopyTest, ACopyToAnotherLayoutIsAKernel) {
  constexpr char kHlo[] = "ENTRY main { x = f32[2,2] parameter(0)  ROOT copy = f32[2,2]{0,1} copy(x) }";
  options().disable_all_passes = true;
  CompileAndVerifyIr(kHlo, "CHECK: define {{.*}} @copy(");
  EXPECT_TRUE(RunAndCompare(kHlo, std::nullopt));
}

}  // namespace
}  // namespace xla::gpu
