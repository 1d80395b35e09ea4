// Transposes and products go through tiles of shared memory, and reductions spread over warps and blocks.
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/backends/cuda/tests/reduction_programs.h"

namespace xla::gpu {
namespace {

constexpr char kBarrier[] = "call void @llvm.nvvm.barrier.cta.sync.aligned.all";
constexpr char kShuffle[] = "call float @llvm.nvvm.shfl.sync.down.f32";
constexpr char kAdd[] = "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = add(a, b) }\n";
const ErrorSpec kLargeSum(1e-3, 1e-3);

class GpuKernelTilingTest : public GpuCodegenTest {
 protected:
  // A program of one fusion. Its parameters are called x, y and z.
  static std::string Fusion(const std::vector<std::string_view>& parameters, std::string_view result,
                            std::string_view body, std::string_view kind = "kLoop") {
    std::string declarations;
    std::string names;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const std::string name(1, "xyz"[i]);
      absl::StrAppend(&declarations, name, " = ", parameters[i], " parameter(", i, ")\n");
      absl::StrAppend(&names, i == 0 ? "" : ", ", name);
    }
    return absl::Substitute("$0 fused { $1 $2 }\n ENTRY main { $1 ROOT kernel = $3 fusion($4), kind=$5, calls=fused }",
                            kAdd, declarations, body, result, names, kind);
  }

  static std::string Sum(std::string_view operand, std::string_view dimensions, std::string_view result) {
    return absl::Substitute(R"($0 ENTRY main {
      x = $1 parameter(0)
      one = f32[] constant(1)
      ROOT kernel = $3 reduce(x, one), dimensions={$2}, to_apply=add })",
                            kAdd, operand, dimensions, result);
  }

  // The optimised IR of all kernels but those that change the layouts of the program's own arrays.
  std::string Kernels(std::string_view hlo) const {
    const std::string ir = CompileOrDie(hlo).program.code.optimized_llvm_ir;
    std::string kernels;
    for (size_t at = ir.find("\ndefine "); at != std::string::npos; at = ir.find("\ndefine ", at + 1)) {
      const std::string kernel = ir.substr(at, ir.find("\n}\n", at) - at);
      if (Occurrences(kernel, "boundary_layout") == 0) kernels += kernel;
    }
    return kernels;
  }

  void VerifyTranspose(std::string_view hlo, bool is_tiled) {
    options().disable_all_passes = true;
    const std::string kernels = Kernels(hlo);
    EXPECT_EQ(Occurrences(kernels, " @kernel("), 1);
    EXPECT_EQ(Occurrences(kernels, kBarrier), is_tiled ? 1 : 0);
    EXPECT_TRUE(RunAndCompareNoHloPasses(hlo, std::nullopt));
  }
};

TEST_F(GpuKernelTilingTest, ACopyIsTiled) {
  VerifyTranspose("ENTRY main { x = f16[32,3,64] parameter(0)  ROOT kernel = f16[32,3,64]{1,0,2} copy(x) }", true);
}

TEST_F(GpuKernelTilingTest, NotIfASideIsShort) {
  VerifyTranspose("ENTRY main { x = f16[2,3,64] parameter(0)  ROOT kernel = f16[2,3,64]{1,0,2} copy(x) }", false);
}

TEST_F(GpuKernelTilingTest, ACopyFusedWithAConvertIsTiled) {
  VerifyTranspose(Fusion({"f32[4,5,6,7,8]"}, "f16[4,5,6,7,8]{2,1,4,3,0}",
                         "c = f32[4,5,6,7,8]{2,1,4,3,0} copy(x)  ROOT r = f16[4,5,6,7,8]{2,1,4,3,0} convert(c)"),
                  true);
}

constexpr char kTwoResults[] = "(f16[8,31,31,65]{2,1,3,0}, f16[8,31,31,65]{2,1,3,0})";
constexpr char kTwoCopies[] =
    "a = f16[8,31,31,65]{2,1,3,0} copy(x)  b = f16[8,31,31,65]{2,1,3,0} copy(y)  ROOT r = tuple(a, b)";

TEST_F(GpuKernelTilingTest, TwoCopiesShareABarrier) {
  VerifyTranspose(Fusion({"f16[8,31,31,65]", "f16[8,31,31,65]"}, kTwoResults, kTwoCopies), true);
}

TEST_F(GpuKernelTilingTest, NotIfTheirPermutationsDiffer) {
  VerifyTranspose(Fusion({"f16[8,31,31,65]", "f16[8,31,31,65]{1,3,2,0}"}, kTwoResults, kTwoCopies), false);
}

TEST_F(GpuKernelTilingTest, OnlyTheTransposedOperandGoesThroughTheTile) {
  const std::string hlo =
      Fusion({"f32[64,64]", "f32[64,64]"}, "f32[64,64]{0,1}",
             "a = f32[64,64]{0,1} copy(x)  b = f32[64,64]{0,1} bitcast(y)  ROOT r = f32[64,64]{0,1} add(a, b)");
  VerifyTranspose(hlo, true);
  CompileAndVerifyIr(
      hlo, "CHECK: kernel$shared{{.*}} addrspace(3) global [4224 x i8]\n CHECK-NOT: @{{.?}}kernel$shared{{.*}} =");
}

TEST_F(GpuKernelTilingTest, AnArrayCanBeReadBothWays) {
  VerifyTranspose(Fusion({"f32[70,70]"}, "f32[70,70]", "t = transpose(x), dimensions={1,0}  ROOT r = subtract(x, t)"),
                  true);
}

TEST_F(GpuKernelTilingTest, NotUnderAReverse) {
  VerifyTranspose(Fusion({"f32[128,64]"}, "f32[128,64]{0,1}",
                         "c = f32[128,64]{0,1} copy(x)  ROOT r = f32[128,64]{0,1} reverse(c), dimensions={0}"),
                  false);
}

TEST_F(GpuKernelTilingTest, NotForABitcastAlone) {
  VerifyTranspose(Fusion({"f32[64,64]"}, "f32[64,64]{0,1}", "ROOT r = f32[64,64]{0,1} bitcast(x)"), false);
}

TEST_F(GpuKernelTilingTest, WideElementsAreTransposed) {
  EXPECT_TRUE(RunAndCompareNoHloPasses(
      "ENTRY main { x = c128[65,65] parameter(0)  ROOT kernel = c128[65,65]{0,1} copy(x) }", std::nullopt));
}

TEST_F(GpuKernelTilingTest, APartialTileIsNotReadPast) {
  VerifyTranspose(Fusion({"f32[3,29,29]{1,2,0}", "pred[3,29,29]", "f32[3,29,29]"}, "f32[3,29,29]",
                         "c = f32[3,29,29]{2,1,0} copy(x)  ROOT r = select(y, c, z)"),
                  true);
}

TEST_F(GpuKernelTilingTest, RowsAreMergedWithShuffles) {
  const std::string hlo = Sum("f32[8,6,64]", "2", "f32[8,6]");
  EXPECT_GT(Occurrences(Kernels(hlo), kShuffle), 0);
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(GpuKernelTilingTest, NotIfTheyAreShorterThanAWarp) {
  const std::string hlo = Sum("f32[8,6,16]", "2", "f32[8,6]");
  EXPECT_EQ(Occurrences(Kernels(hlo), kShuffle), 0);
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(GpuKernelTilingTest, ALongRowNeedsOneSharedFloatForEachWarp) {
  const std::string hlo = Sum("f32[1048576]", "0", "f32[]");
  CompileAndVerifyIr(hlo, "CHECK: addrspace(3) global [128 x i8]\n CHECK-NOT: addrspace(3) global\n CHECK: define");
  EXPECT_TRUE(RunAndCompare(hlo, kLargeSum));
}

TEST_F(GpuKernelTilingTest, AHugeRowIsIndexedIn64Bits) {
  EXPECT_GT(Occurrences(Kernels(Sum("f32[3048576000]", "0", "f32[]")), "i64 %"), 0);
  EXPECT_EQ(Occurrences(Kernels(Sum("f32[1048576000]", "0", "f32[]")), "i64 %"), 0);
}

// A block stores its sums where XLA would add them atomically. If several share a column, a second kernel follows.
class GpuColumnTest : public GpuKernelTilingTest {
 protected:
  static constexpr char kHalves[] = "wide = f32[1024,512] convert(x)  zero = f32[] constant(0)\n";

  void VerifyColumns(std::string_view hlo, int stored_floats) const {
    const std::string kernels = Kernels(hlo);
    EXPECT_EQ(Occurrences(kernels, "define "), 1);
    EXPECT_GT(Occurrences(kernels, kBarrier), 0);
    int stored = 0;
    for (const std::string_view line : absl::StrSplit(kernels, '\n')) {
      if (Occurrences(line, "addrspace(1)") == 0) continue;
      stored += Occurrences(line, "store float") + 2 * Occurrences(line, "store <2 x float>");
    }
    EXPECT_EQ(stored, stored_floats);
    EXPECT_TRUE(RunAndCompare(hlo, kLargeSum));
  }
};

TEST_F(GpuColumnTest, AThreadTakesTwoColumns) {
  VerifyColumns(Fusion({"f16[1024,512]"}, "f32[512]",
                       absl::StrCat(kHalves, "ROOT r = reduce(wide, zero), dimensions={0}, to_apply=add"), "kInput"),
                2);
}

TEST_F(GpuColumnTest, OnlyOneIfAnOperandIsMisaligned) {
  VerifyColumns(Fusion({"f16[1024,512]", "f16[1027,513]"}, "f32[512]", absl::StrCat(kHalves, R"(
    part = f16[1024,512] slice(y), slice={[2:1026], [1:513]}
    other = f32[1024,512] convert(part)
    both = add(wide, other)
    ROOT r = reduce(both, zero), dimensions={0}, to_apply=add)"),
                       "kInput"),
                1);
}

TEST_F(GpuColumnTest, TwoSumsAndAnElementwiseOutputShareAKernel) {
  VerifyColumns(
      Fusion({"f16[1024,512]", "f16[1024,512]"}, "(f32[512], f32[512], f16[1024,512])", absl::StrCat(kHalves, R"(
    other = f32[1024,512] convert(y)
    first = reduce(wide, zero), dimensions={0}, to_apply=add
    second = reduce(other, zero), dimensions={0}, to_apply=add
    both = add(x, y)
    ROOT r = tuple(first, second, both))"),
             "kInput"),
      4);
}

TEST_F(GpuColumnTest, FloatsAreLoadedInPairs) {
  const std::string hlo = Sum("f32[1024,512]", "0", "f32[512]");
  EXPECT_GT(Occurrences(Kernels(hlo), "load <2 x float>, ptr addrspace(1)"), 0);
  VerifyColumns(hlo, 2);
}

TEST_F(GpuColumnTest, TheResultKeepsItsLayout) { VerifyColumns(Sum("f32[8,64,32]", "1", "f32[8,32]{0,1}"), 2); }

TEST_F(GpuColumnTest, TheOperandMayHaveAnyLayout) {
  const std::string large = Sum("f32[4,32,32,16,12,12,3,3]{2,3,5,4,0,7,6,1}", "1,6,7", "f32[4,32,16,12,12]");
  EXPECT_GT(Occurrences(Kernels(large), kBarrier), 0);
  EXPECT_TRUE(RunAndCompare(Sum("f32[4,8,4,4,3,3,3,3]{2,3,5,4,0,7,6,1}", "1,6,7", "f32[4,4,4,3,3]"), kLargeSum));
}

TEST_F(GpuColumnTest, TwoColumnsStillFillTheWarps) {
  const std::string hlo = Fusion({"f32[512,2,9,9]{1,3,2,0}"}, "(f32[2], f32[2])", R"(
    zero = f32[] constant(0)
    square = multiply(x, x)
    first = reduce(x, zero), dimensions={0,2,3}, to_apply=add
    second = reduce(square, zero), dimensions={0,2,3}, to_apply=add
    ROOT r = tuple(first, second))",
                                 "kInput");
  EXPECT_GT(Occurrences(Kernels(hlo), kBarrier), 0);
  EXPECT_TRUE(RunAndCompare(hlo, kLargeSum));
}

TEST_F(GpuKernelTilingTest, SumsOfEveryFormAreExactOnWholeNumbers) {
  for (const auto& [operand, dimensions, result] : {std::tuple("f32[37,33]", "1", "f32[37]"),
                                                    {"f32[3,5001]", "1", "f32[3]"},
                                                    {"f32[40001,3]", "0", "f32[3]"},
                                                    {"f32[1301,70]", "0", "f32[70]"},
                                                    {"f32[5,301,3]", "1", "f32[5,3]"},
                                                    {"f32[9,7,50]", "0,2", "f32[7]"},
                                                    {"f32[70,9,2]", "0,2", "f32[9]"},
                                                    {"f32[31,130]", "0", "f32[130]"}}) {
    EXPECT_TRUE(RunAndCompare(Sum(operand, dimensions, result), ErrorSpec(), RandomValues::kSmallWhole)) << operand;
  }
}

TEST_F(GpuKernelTilingTest, AnArgmaxFindsTheFirstOfEqualValues) {
  for (const std::string& hlo : {ArgmaxProgram("[3,40000]", "[3,40000] iota(), iota_dimension=1", "1", "[3]"),
                                 ArgmaxProgram("[9000,6]", "[9000,6] iota(), iota_dimension=0", "0", "[6]")}) {
    EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(), RandomValues::kSmallWhole));
  }
}

TEST_F(GpuKernelTilingTest, AnUnknownReducerIsSharedOutOnlyIfItsRowsAreLong) {
  const auto extremes = [](int length) {
    return absl::Substitute(R"(
      widen {
        a = f32[] parameter(0)  b = f32[] parameter(1)  c = f32[] parameter(2)  d = f32[] parameter(3)
        less = compare(a, c), direction=LT
        low = select(less, a, c)
        high = maximum(b, d)
        ROOT both = tuple(low, high) }
      ENTRY main {
        x = f32[3,$0] parameter(0)
        top = f32[] constant(inf)
        bottom = f32[] constant(-inf)
        ROOT r = reduce(x, x, top, bottom), dimensions={1}, to_apply=widen })",
                            length);
  };
  for (const int length : {100, 70001}) {
    EXPECT_EQ(Occurrences(Kernels(extremes(length)), kShuffle) > 0, length > 100);
    EXPECT_TRUE(RunAndCompare(extremes(length), std::nullopt));
  }
}

// Takes the mean out of each row, and scales it by its greatest distance from that.
std::string Normalize(std::string_view rows, std::string_view length, std::string_view root = "copy(scaled)") {
  return absl::Substitute(R"($0
    max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT greater = maximum(a, b) }
    ENTRY main {
      x = f32[$1,$2] parameter(0)
      zero = f32[] constant(0)
      sums = reduce(x, zero), dimensions={1}, to_apply=add
      count = f32[] constant($2)
      counts = f32[$1] broadcast(count), dimensions={}
      means = divide(sums, counts)
      wide_means = f32[$1,$2] broadcast(means), dimensions={0}
      centred = subtract(x, wide_means)
      distances = abs(centred)
      greatest = reduce(distances, zero), dimensions={1}, to_apply=max
      wide_greatest = f32[$1,$2] broadcast(greatest), dimensions={0}
      scaled = divide(centred, wide_greatest)
      mirrored = reverse(scaled), dimensions={1}
      ROOT r = $3 })",
                          kAdd, rows, length, root);
}

TEST_F(GpuKernelTilingTest, WorkOnRowsIsOneKernelThatKeepsThemInRegisters) {
  for (const auto& [rows, length] :
       {std::pair("45", "3"), {"45", "10"}, {"7", "77"}, {"5", "768"}, {"1", "1024"}, {"2", "8190"}}) {
    const GeneratedProgram program = CompileOrDie(Normalize(rows, length)).program;
    EXPECT_EQ(program.plan.sequences[program.plan.main].size(), 1) << length;
    EXPECT_EQ(program.plan.temporary_bytes, 0) << length;
    EXPECT_TRUE(RunAndCompare(Normalize(rows, length))) << length;
  }
  EXPECT_TRUE(RunAndCompare(Normalize("9", "100", "tuple(means, centred, scaled, greatest)")));
}

TEST_F(GpuKernelTilingTest, NotIfARowIsTooLongOrItsElementsAreExchanged) {
  for (const std::string& hlo : {Normalize("2", "9000"), Normalize("9", "100", "tuple(scaled, mirrored)")}) {
    EXPECT_GT(Occurrences(Kernels(hlo), "define "), 1);
    EXPECT_TRUE(RunAndCompare(hlo));
  }
}

TEST_F(GpuKernelTilingTest, AProductThatNoLibraryTakesIsTiled) {
  const auto dot = [](std::string_view lhs, std::string_view rhs, std::string_view result,
                      std::string_view dimensions = "lhs_contracting_dims={1}, rhs_contracting_dims={0}") {
    return absl::Substitute(
        "ENTRY main { x = $0 parameter(0)  y = $1 parameter(1)  d = $2 dot(x, y), $3  ROOT r = negate(d) }", lhs, rhs,
        result, dimensions);
  };
  for (const std::string& hlo :
       {dot("s32[70,37]", "s32[37,45]", "s32[70,45]"),
        dot("s64[3,20,33]", "s64[3,40,20]", "s64[3,33,40]",
            "lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_contracting_dims={2}"),
        dot("s32[1030,8]", "s32[8,513]", "s32[1030,513]")}) {
    EXPECT_EQ(Occurrences(Kernels(hlo), kBarrier), 2) << hlo;
    EXPECT_TRUE(RunAndCompare(hlo)) << hlo;
  }
  EXPECT_EQ(Occurrences(Kernels(dot("s32[70,20]", "s32[20,3]", "s32[70,3]")), kBarrier), 0);
}

}  // namespace
}  // namespace xla::gpu
