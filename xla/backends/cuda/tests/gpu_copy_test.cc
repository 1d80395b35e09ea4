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

TEST_F(GpuCopyTest, EqualKernelsAreCompiledOnce) {
  options().disable_all_passes = true;
  const GeneratedProgram program = CompileOrDie(R"(ENTRY main {
    x = f32[8] parameter(0)  y = f32[8] parameter(1)
    a = negate(x)  b = negate(y)  c = abs(x)
    ROOT r = tuple(a, b, c) })")
                                       .program;
  EXPECT_EQ(program.plan.sequences[program.plan.main].size(), 3);
  EXPECT_EQ(Occurrences(program.code.ptx, ".entry"), 2);
}

TEST(GpuCompiler, ANamedArchitectureNeedsNoDeviceUntilItRuns) {
  constexpr char kHlo[] = "ENTRY main { x = f32[8] parameter(0)  ROOT y = negate(x) }";
  EXPECT_TRUE(Compile(ParseOrDie(kHlo), {.instruction_set = "sm_80"}).ok());
  const auto too_new = CompileForSimulator(ParseOrDie(kHlo), {.instruction_set = "sm_90"});
  ASSERT_TRUE(too_new.ok()) << too_new.status();
  EXPECT_THAT((*too_new)->Run({}, {}, {}).message(), testing::HasSubstr("cannot run sm_90 code"));
  EXPECT_THAT(Compile(ParseOrDie(kHlo), {.instruction_set = "avx2"}).status().message(),
              testing::HasSubstr("choose sm_70"));
}

}  // namespace
}  // namespace xla::gpu
