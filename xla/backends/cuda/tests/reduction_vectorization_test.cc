// Row reductions load two floats at once, where the rows are aligned and the work on each is short.
#include <string>
#include <string_view>

#include "absl/strings/substitute.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

class ReductionVectorizationTest : public GpuCodegenTest {
 protected:
  static std::string Rows(std::string_view reducer, std::string_view function, int length) {
    return absl::Substitute(R"(
      reducer { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = $0(a, b) }
      ENTRY main {
        x = f32[5,$2] parameter(0)
        y = $1(x)
        zero = f32[] constant(0)
        ROOT rows = f32[5] reduce(y, zero), dimensions={1}, to_apply=reducer })",
                            reducer, function, length);
  }

  void Verify(std::string_view hlo, std::string_view pattern) const {
    CompileAndOptionallyVerifyPtx(hlo, pattern);
    EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(1e-3, 1e-5)));
  }
};

constexpr char kFourPairs[] = "CHECK-COUNT-4: ld.global.nc.v2.b32";
// In the kernel that reads the rows. A second one may follow, to merge what its blocks found.
constexpr char kNoWideLoad[] = R"(
  CHECK-LABEL: .entry
  CHECK-NOT: ld.global.nc.{{v2|v4|.64}}
  CHECK: ld.global.nc.b32
  CHECK-NOT: ld.global.nc.{{v2|v4|.64}}
  CHECK: ret;)";

TEST_F(ReductionVectorizationTest, APowerOfTwo) { Verify(Rows("maximum", "copy", 131072), kFourPairs); }
TEST_F(ReductionVectorizationTest, WholeBlocks) { Verify(Rows("maximum", "copy", 122880), kFourPairs); }
TEST_F(ReductionVectorizationTest, AnyEvenLength) { Verify(Rows("maximum", "copy", 131070), kFourPairs); }
TEST_F(ReductionVectorizationTest, ASumOfExponentials) { Verify(Rows("add", "exponential", 131072), kFourPairs); }
TEST_F(ReductionVectorizationTest, NotOddRows) { Verify(Rows("maximum", "copy", 131071), kNoWideLoad); }
TEST_F(ReductionVectorizationTest, NotASumOfSines) { Verify(Rows("add", "sine", 131072), kNoWideLoad); }

TEST_F(ReductionVectorizationTest, OutputsOfFullSizeAreStoredInPairsToo) {
  constexpr char kHlo[] = R"(
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = add(a, b) }
    fused {
      x = f32[2,384,1024] parameter(0)
      negated = negate(x)
      square = multiply(x, x)
      zero = f32[] constant(0)
      rows = f32[2,384] reduce(negated, zero), dimensions={2}, to_apply=add
      ROOT all = tuple(rows, negated, square) }
    ENTRY main {
      x = f32[2,384,1024] parameter(0)
      ROOT fusion = (f32[2,384], f32[2,384,1024], f32[2,384,1024]) fusion(x), kind=kInput, calls=fused })";
  const std::string ptx = CompileOrDie(kHlo).program.code.ptx;
  EXPECT_EQ(Occurrences(ptx, ".entry"), 1);
  EXPECT_GT(Occurrences(ptx, "ld.global.nc.v2"), 0);
  EXPECT_EQ(Occurrences(ptx, "st.global.v2"), 2 * Occurrences(ptx, "ld.global.nc.v2"));
  EXPECT_TRUE(RunAndCompare(kHlo, ErrorSpec(1e-3)));
}

}  // namespace
}  // namespace xla::gpu
