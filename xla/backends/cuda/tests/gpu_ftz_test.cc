// --xla_gpu_ftz flushes f32 subnormals, in libdevice too.

#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

using GpuFtzTest = GpuCodegenTest;

constexpr char kMultiply[] =
    "ENTRY main { x = f32[100,100] parameter(0)  y = f32[100,100] parameter(1)  ROOT product = multiply(x, y) }";
constexpr char kExp[] = "ENTRY main { x = f32[100,100] parameter(0)  ROOT power = exponential(x) }";

TEST_F(GpuFtzTest, AProductFlushesWithTheFlag) {
  options().gpu.ftz = true;
  CompileAndOptionallyVerifyPtx(kMultiply, "CHECK-NOT: mul.rn.f32\n CHECK: mul.rn.ftz.f32\n CHECK-NOT: mul.rn.f32");
}

TEST_F(GpuFtzTest, AProductKeepsSubnormalsWithoutIt) {
  CompileAndOptionallyVerifyPtx(kMultiply, "CHECK-NOT: mul.rn.ftz.f32\n CHECK: mul.rn.f32\n CHECK-NOT: mul.rn.ftz.f32");
}

TEST_F(GpuFtzTest, ExpFlushesWithTheFlag) {
  options().gpu.ftz = true;
  CompileAndVerifyIr(kExp, R"(CHECK: !"nvvm-reflect-ftz", i32 1)");
  CompileAndOptionallyVerifyPtx(kExp, "CHECK: ex2.approx.ftz.f32\n CHECK-NOT: mul.rn.f32\n CHECK: mul.rn.ftz.f32");
}

TEST_F(GpuFtzTest, ExpKeepsSubnormalsWithoutIt) {
  CompileAndVerifyIr(kExp, R"(CHECK: !"nvvm-reflect-ftz", i32 0)");
  CompileAndOptionallyVerifyPtx(kExp, "CHECK: ex2.approx.ftz.f32\n CHECK-NOT: mul.rn.ftz.f32\n CHECK: mul.rn.f32");
}

TEST_F(GpuFtzTest, TheFlagShowsInValues) {
  constexpr char kTiny[] = R"(ENTRY main {
    x = f32[100] parameter(0)
    scale = f32[] constant(1e-20)
    scales = f32[100] broadcast(scale), dimensions={}
    small = multiply(x, scales)
    ROOT subnormal = multiply(small, small) })";
  EXPECT_TRUE(RunAndCompare(kTiny, std::nullopt));
  options().gpu.ftz = true;
  EXPECT_FALSE(RunAndCompare(kTiny, std::nullopt));  // The evaluator keeps them.
  EXPECT_TRUE(RunAndCompare(kTiny, ErrorSpec(1e-38)));
}

}  // namespace
}  // namespace xla::gpu
