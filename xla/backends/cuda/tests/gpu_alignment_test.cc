// Pointer arguments state their alignment and size, which permits vector accesses.
#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

using GpuAlignmentTest = GpuCodegenTest;

TEST_F(GpuAlignmentTest, WhatTheRuntimeAllocatesIsBetterAlignedThanAParameter) {
  CompileAndVerifyIr(R"(ENTRY main {
    zero = f32[] constant(0)
    token = token[] after-all()
    a = f32[100] parameter(0)
    fed = (f32[200], token[]) infeed(token)
    b = f32[200] get-tuple-element(fed), index=0
    padded = f32[150] pad(a, zero), padding=0_50
    sliced = f32[150] slice(b), slice={[0:150]}
    ROOT c = f32[150] add(padded, sliced) })",
                     R"(
    CHECK: define {{.*}} @fusion(
    CHECK-DAG: noalias readonly align 16 dereferenceable(400)
    CHECK-DAG: noalias readonly align 128 dereferenceable(800)
    CHECK-DAG: noalias align 128 dereferenceable(600)
    CHECK: ret void)");
}

TEST_F(GpuAlignmentTest, ADonatedResultIsAlignedOnlyLikeItsParameter) {
  CompileAndVerifyIr(R"(HloModule m, input_output_alias={ {}: (0, {}) }
    ENTRY main { x = f32[100] parameter(0)  ROOT y = f32[100] negate(x) })",
                     "CHECK: @y(ptr addrspace(1) noalias align 16 dereferenceable(400) %0)");
}

TEST_F(GpuAlignmentTest, TemporariesKeepThePromise) {
  options().disable_all_passes = true;
  constexpr char kHlo[] = R"(ENTRY main {
    x = s8[3] parameter(0)
    a = s8[3] reverse(x), dimensions={0}
    b = s8[3] negate(x)
    c = s8[3] not(x)
    ROOT joined = s8[9] concatenate(a, b, c), dimensions={0} })";
  const Plan plan = CompileOrDie(kHlo).program.plan;
  EXPECT_EQ(plan.temporary_bytes, 3 * kBufferAlignment);
  EXPECT_TRUE(RunAndCompare(kHlo));  // The simulator holds each launch to what its kernel states.
}

}  // namespace
}  // namespace xla::gpu
