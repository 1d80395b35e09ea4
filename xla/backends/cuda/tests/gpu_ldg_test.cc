// What a kernel never writes is read through the read-only cache.

#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

using GpuLdgTest = GpuCodegenTest;

constexpr char kOnlyCachedLoads[] = R"(
  CHECK-NOT: ld.global.{{[^n]}}
  CHECK: ld.global.nc
  CHECK-NOT: ld.global.{{[^n]}})";

TEST_F(GpuLdgTest, AParameterIsReadOnly) {
  CompileAndOptionallyVerifyPtx("ENTRY main { x = f32[2,2] parameter(0)  ROOT sum = add(x, x) }", kOnlyCachedLoads);
}

TEST_F(GpuLdgTest, AlsoWithSeveralOutputs) {
  CompileAndOptionallyVerifyPtx(
      "ENTRY main { x = f32[2,2] parameter(0)  sum = add(x, x)  square = multiply(sum, sum)  ROOT r = tuple(sum, "
      "square) }",
      kOnlyCachedLoads);
}

TEST_F(GpuLdgTest, ABufferThatIsOverwrittenIsNot) {
  options().disabled_passes = {"fusion"};
  constexpr char kHlo[] = R"(
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = add(a, b) }
    ENTRY main {
      x = f32[32,32] parameter(0)
      zero = f32[] constant(0)
      columns = f32[32] reduce(x, zero), dimensions={0}, to_apply=add
      ROOT sin = sine(columns) })";
  // Only libdevice's table for huge angles is read through the cache.
  CompileAndOptionallyVerifyPtx(kHlo, R"(
    CHECK-LABEL: .entry columns(
    CHECK: ld.global.nc
    CHECK-LABEL: .entry sin(
    CHECK-NEXT: .param {{.*}} sin_param_0{{$}}
    CHECK-NOT: ld.global.nc
    CHECK: ld.global.{{[^n]}})");
  EXPECT_TRUE(RunAndCompare(kHlo));
}

}  // namespace
}  // namespace xla::gpu
