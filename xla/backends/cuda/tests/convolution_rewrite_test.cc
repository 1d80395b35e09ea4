#include <memory>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/backends/cuda/sim/simulator.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/ir/printer.h"

namespace xla::gpu {
namespace {

std::string Convolution(std::string_view input, std::string_view kernel, std::string_view result,
                        std::string_view attributes) {
  return absl::Substitute("ENTRY main { x = $0 parameter(0)  w = $1 parameter(1)  y = $2 convolution(x, w), $3 }",
                          input, kernel, result, attributes);
}

// Small, with every feature of a window now and then.
std::string RandomConvolution(int seed, std::string_view type) {
  std::mt19937 random(seed);
  const auto pick = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  const auto seldom = [&](int high) { return pick(0, 2) == 0 ? pick(2, high) : 1; };
  const int spatial = pick(1, 2);
  const int groups = seldom(2);
  const bool of_batch = pick(0, 1) == 1;
  const int batch = pick(1, 2);
  const int inputs = pick(1, 3);
  const int outputs = pick(1, 3) * groups;
  std::vector<std::vector<int>> dims = {
      {batch * (of_batch ? groups : 1), inputs * (of_batch ? 1 : groups)}, {outputs, inputs}, {batch, outputs}};
  std::vector<std::string> fields = {"size=", " stride=", " pad=", " lhs_dilate=", " rhs_dilate=", " rhs_reversal="};
  for (int i = 0; i < spatial; ++i) {
    const int size = pick(7, 9), taps = pick(1, 5), stride = seldom(3), low = pick(-1, 4), high = pick(-1, 4);
    const int spread = seldom(3), dilation = taps < 4 ? seldom(2) : 1, reversed = seldom(2) - 1;
    dims[0].push_back(size);
    dims[1].push_back(taps);
    dims[2].push_back(((size - 1) * spread + low + high - (taps - 1) * dilation) / stride + 1);
    const std::vector<std::string> values = {absl::StrCat(taps),   absl::StrCat(stride),   absl::StrCat(low, "_", high),
                                             absl::StrCat(spread), absl::StrCat(dilation), absl::StrCat(reversed)};
    for (size_t j = 0; j < fields.size(); ++j) absl::StrAppend(&fields[j], i > 0 ? "x" : "", values[j]);
  }
  std::vector<std::string> labels = {"bf01", "oi01", "bf01"};
  std::vector<std::string> shapes;
  for (size_t array = 0; array < labels.size(); ++array) {
    labels[array].resize(spatial + 2);
    for (int i = spatial + 1; i > 0; --i) {
      const int j = pick(0, i);
      std::swap(labels[array][i], labels[array][j]);
      std::swap(dims[array][i], dims[array][j]);
    }
    shapes.push_back(absl::StrCat(type, "[", absl::StrJoin(dims[array], ","), "]"));
  }
  return Convolution(shapes[0], shapes[1], shapes[2],
                     absl::Substitute("window={$0}, dim_labels=$1_$2->$3, $4_group_count=$5", absl::StrJoin(fields, ""),
                                      labels[0], labels[1], labels[2], of_batch ? "batch" : "feature", groups));
}

class ConvolutionRewriteTest : public GpuCodegenTest {
 protected:
  // Whole numbers give exact sums.
  void ExpectExact(const std::string& hlo) const {
    EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(0), RandomValues::kSmallWhole)) << hlo;
  }
};

TEST_F(ConvolutionRewriteTest, ForwardKeepsItsInputsFormatAndCopiesTheFilter) {
  const std::string hlo = Convolution("f32[2,6,6,3]", "f32[3,3,3,4]", "f32[2,6,6,4]",
                                      "window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f");
  MatchOptimizedHlo(hlo, R"(
    CHECK: f32[3,3,3,4]{2,1,0,3} copy(
    CHECK: (f32[2,6,6,4], u8[0]) custom-call(x, {{.*}}), custom_call_target="__cudnn$convForward",
    CHECK-SAME: window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f
    CHECK-NOT: fusion()");
  ExpectExact(hlo);
  MatchOptimizedHlo(
      Convolution("f32[2,3,6,6]", "f32[4,3,3,3]", "f32[2,4,4,4]", "window={size=3x3}, dim_labels=bf01_oi01->bf01"),
      "CHECK-NOT: copy(\n CHECK: (f32[2,4,4,4], u8[0]) custom-call(x, w)");
}

TEST_F(ConvolutionRewriteTest, HalvesThatNeedACopyRunWithTheFeaturesMinor) {
  const std::string hlo =
      Convolution("f16[2,3,6,6]", "f16[3,3,3,4]", "f16[2,4,4,4]", "window={size=3x3}, dim_labels=bf01_01io->bf01");
  MatchOptimizedHlo(hlo, "CHECK: (u16[2,4,4,4]{1,3,2,0}, u8[0]) custom-call({{.*}}element_type = \\\"f16\\\"");
  ExpectExact(hlo);
}

TEST_F(ConvolutionRewriteTest, DoublesAndVolumesRunWithTheFeaturesMajor) {
  const std::string doubles =
      Convolution("f64[2,6,6,3]", "f64[4,3,3,3]", "f64[2,4,4,4]", "window={size=3x3}, dim_labels=b01f_o01i->b01f");
  MatchOptimizedHlo(doubles, "CHECK: (f64[2,4,4,4]{2,1,3,0}, u8[0]) custom-call(");
  ExpectExact(doubles);
  const std::string volumes = Convolution("f32[2,4,4,4,3]", "f32[2,2,2,3,5]", "f32[2,3,3,3,5]",
                                          "window={size=2x2x2}, dim_labels=b012f_012io->b012f");
  MatchOptimizedHlo(volumes, "CHECK: (f32[2,3,3,3,5]{3,2,1,4,0}, u8[0]) custom-call(");
  ExpectExact(volumes);
}

TEST_F(ConvolutionRewriteTest, WithoutASoundAlgorithmItStaysLoops) {
  // This leaves a strided gradient only algorithm 1.
  options().gpu.deterministic_reductions = true;
  const sim::Settings before = sim::GetSettings();
  sim::Settings faulty = before;
  faulty.overrunning_algorithm = 1;
  sim::SetSettings(faulty);
  testing::internal::CaptureStderr();
  ExpectExact(Convolution("f32[2,4,7]", "f32[4,3,3]", "f32[2,3,14]",
                          "window={size=3 pad=1_2 lhs_dilate=2}, dim_labels=bf0_io0->bf0"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("algorithm 1 writes outside"));
  sim::SetSettings(before);
}

TEST_F(ConvolutionRewriteTest, ThePickersOperandsDoNotOverflowALongSumOfHalves) {
  options().gpu.deterministic_reductions = true;  // Fewer algorithms take less time.
  const std::unique_ptr<HloModule> module = ParseOrDie(Convolution("f16[1,1,1500000]", "f16[1,1,1500000]", "f16[1,1,1]",
                                                                   "window={size=1500000}, dim_labels=bf0_oi0->bf0"));
  CompileLog log(options(), module->name());
  const Target target = TargetFor("cuda_sim", *module).value();
  EXPECT_EQ(GenerateProgram(*module, target, options(), log, /*with_text=*/false).status(), absl::OkStatus());
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kCustomCall), 1);
}

TEST_F(ConvolutionRewriteTest, AnInputsGradientNeedsNeitherHolesNorAReversal) {
  const std::string hlo = R"(ENTRY main {
    dy = f32[2,4,5] parameter(0)
    w = f32[4,3,3] parameter(1)
    reversed = reverse(w), dimensions={2}
    dx = f32[2,3,10] convolution(dy, reversed), window={size=3 pad=1_2 lhs_dilate=2}, dim_labels=bf0_io0->bf0
  })";
  MatchOptimizedHlo(hlo, R"(
    CHECK-NOT: fusion(
    CHECK: (f32[2,3,10], u8[0]) custom-call(dy, w), custom_call_target="__cudnn$convBackwardInput",
    CHECK-SAME: window={size=3 stride=2 pad=1_1}, dim_labels=bf0_oi0->bf0
    CHECK-NOT: fusion()");
  ExpectExact(hlo);
}

TEST_F(ConvolutionRewriteTest, AFiltersGradientHasAWindowLargerThanItsResult) {
  const std::string hlo = Convolution("f32[2,3,9]", "f32[2,4,5]", "f32[4,3,3]",
                                      "window={size=5 pad=1_1 rhs_dilate=2}, dim_labels=fb0_io0->fb0");
  MatchOptimizedHlo(hlo, R"(
    CHECK-NOT: fusion(
    CHECK: (f32[4,3,3], u8[0]) custom-call(x, w), custom_call_target="__cudnn$convBackwardFilter",
    CHECK-SAME: window={size=3 stride=2 pad=1_1}, dim_labels=bf0_oi0->bf0)");
  ExpectExact(hlo);
}

TEST_F(ConvolutionRewriteTest, ACallReadsBack) {
  const std::string text = ToString(*GetOptimizedModule(
      Convolution("f32[2,4,6]", "f32[6,2,3]", "f32[2,6,1]",
                  "window={size=3 stride=2 rhs_dilate=2}, dim_labels=bf0_oi0->bf0, feature_group_count=2")));
  EXPECT_EQ(ToString(*ParseOrDie(text)), text);
  EXPECT_TRUE(DescribeConvolution(*FindInstruction(*ParseOrDie(text), "y")).ok()) << text;
}

TEST_F(ConvolutionRewriteTest, EveryWindowReachesCudnn) {
  std::set<ConvolutionKind> kinds;
  for (int seed = 0; seed < 40; ++seed) {
    const std::string hlo = RandomConvolution(seed, "f32");
    const std::unique_ptr<HloModule> module = GetOptimizedModule(hlo);
    EXPECT_EQ(CountInstructions(*module, HloOpcode::kCustomCall), 1) << hlo;
    for (const HloInstruction* x : module->entry_computation()->instructions()) {
      if (const auto kind = ConvolutionKindOf(*x)) kinds.insert(*kind);
    }
    ExpectExact(hlo);
  }
  EXPECT_EQ(kinds.size(), 3);
}

TEST_F(ConvolutionRewriteTest, OtherTypesStayLoops) {
  for (int seed = 0; seed < 12; ++seed) {
    const std::string hlo = RandomConvolution(seed, "s32");
    EXPECT_EQ(CountInstructions(*GetOptimizedModule(hlo), HloOpcode::kCustomCall), 0);
    ExpectExact(hlo);
  }
}

}  // namespace
}  // namespace xla::gpu
