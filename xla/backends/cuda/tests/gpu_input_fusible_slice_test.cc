// A kInput fusion of slices is one kernel, which computes each element once.
#include <string>
#include <string_view>

#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

class GpuSliceInputFusionTest : public GpuCodegenTest {
 protected:
  void VerifyOneKernel(std::string_view hlo, int loads, int stores) {
    EXPECT_TRUE(RunAndCompareNoHloPasses(hlo, std::nullopt));
    const std::string ir = CompileOrDie(hlo).program.code.llvm_ir;
    EXPECT_EQ(Occurrences(ir, "define "), 1);
    EXPECT_EQ(Occurrences(ir, " @fusion("), 1);
    EXPECT_EQ(Occurrences(ir, " load "), loads);
    EXPECT_EQ(Occurrences(ir, " store "), stores);
  }
};

TEST_F(GpuSliceInputFusionTest, SlicesAnInputAndAComputedValue) {
  VerifyOneKernel(R"(
    fused {
      x = f16[1024,512] parameter(0)
      y = f16[1024,512] parameter(1)
      product = multiply(x, y)
      sum = add(product, y)
      corner = f16[512,511] slice(y), slice={[512:1024], [1:512]}
      empty = f16[0,512] slice(sum), slice={[512:512], [0:512]}
      one = f16[1,1] slice(sum), slice={[512:513], [511:512]}
      ROOT all = tuple(corner, empty, one) }
    ENTRY main {
      x = f16[1024,512] parameter(0)
      y = f16[1024,512] parameter(1)
      ROOT fusion = (f16[512,511], f16[0,512], f16[1,1]) fusion(x, y), kind=kInput, calls=fused })",
                  /*loads=*/2, /*stores=*/2);
}

TEST_F(GpuSliceInputFusionTest, SplitsAConcatenation) {
  VerifyOneKernel(R"(
    fused {
      a = f16[1024] parameter(0)
      b = f16[1024] parameter(1)
      c = f16[1023] parameter(2)
      d = f16[1023] parameter(3)
      product = multiply(a, b)
      sum = add(c, d)
      joined = f16[2047] concatenate(product, sum), dimensions={0}
      first = f16[1024] slice(joined), slice={[0:1024]}
      second = f16[1023] slice(joined), slice={[1024:2047]}
      empty = f16[0] slice(joined), slice={[2047:2047]}
      ROOT all = tuple(first, second, empty) }
    ENTRY main {
      a = f16[1024] parameter(0)
      b = f16[1024] parameter(1)
      c = f16[1023] parameter(2)
      d = f16[1023] parameter(3)
      ROOT fusion = (f16[1024], f16[1023], f16[0]) fusion(a, b, c, d), kind=kInput, calls=fused })",
                  /*loads=*/4, /*stores=*/2);
}

TEST_F(GpuSliceInputFusionTest, SlicesThatOverlapShareTheirElements) {
  VerifyOneKernel(R"(
    fused {
      x = s32[9,7] parameter(0)
      square = multiply(x, x)
      top = s32[6,7] slice(square), slice={[0:6], [0:7]}
      right = s32[9,4] slice(square), slice={[0:9], [3:7]}
      ROOT all = tuple(top, right) }
    ENTRY main { x = s32[9,7] parameter(0)  ROOT fusion = (s32[6,7], s32[9,4]) fusion(x), kind=kInput, calls=fused })",
                  /*loads=*/1, /*stores=*/2);
}

}  // namespace
}  // namespace xla::gpu
