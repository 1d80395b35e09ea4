// Narrow types, in the libraries and in generated kernels.
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "xla/backends/cuda/passes/pipeline.h"
#include "xla/backends/cuda/runtime/platform.h"
#include "xla/backends/cuda/sim/simulator.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/ir/printer.h"
#include "xla/runtime/platform_manager.h"

namespace xla::gpu {
namespace {

using testing::HasSubstr;
using testing::Not;

class TensorCoreTest : public GpuCodegenTest {
 protected:
  static void SetUpTestSuite() { sim::SetSettings({.compute_capability = 90}); }

  static std::string Product(std::string_view a, std::string_view b, std::string_view result,
                             std::string_view rest = "") {
    return absl::StrCat(
        "ENTRY main { x = ", a, "[2,19,21] parameter(0)  y = ", b, "[21,2,10] parameter(1)  p = ", result,
        "[2,19,10] dot(x, y), lhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_batch_dims={1}, ",
        "rhs_contracting_dims={0}", absl::StrReplaceAll(rest, {{"T[", absl::StrCat(result, "[")}}), "}");
  }

  // Without the backslashes of its configuration.
  std::string Optimized(std::string_view hlo, int compute_capability = 90) {
    const std::unique_ptr<HloModule> module = ParseOrDie(hlo);
    CompileLog log(options(), module->name());
    EXPECT_TRUE(
        RunPasses(GpuPasses(options(), {.compute_capability = compute_capability}), *module, options(), log).ok());
    return absl::StrReplaceAll(ToString(*module), {{"\\\"", ""}});
  }
};

TEST_F(TensorCoreTest, OperandsHaveTheNarrowestTypeThatHoldsThem) {
  for (const auto& [a, b, result, on_hopper, on_ampere] :
       std::vector<std::array<const char*, 5>>{{"f16", "f16", "f32", "f16", "f16"},
                                               {"bf16", "bf16", "f32", "bf16", "bf16"},
                                               {"bf16", "s4", "f32", "bf16", "bf16"},
                                               {"s8", "s8", "s32", "s8", "s8"},
                                               {"f8e4m3fn", "f8e5m2", "f32", "f8e4m3fn", "bf16"},
                                               {"f8e4m3fn", "f8e4m3fn", "bf16", "f8e4m3fn", "bf16"},
                                               {"f8e5m2", "f8e5m2", "f32", "bf16", "bf16"}}) {
    const std::string hlo = Product(a, b, result);
    EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kSmallWhole)) << hlo;
    for (const auto& [type, capability] : {std::pair(on_hopper, 90), {on_ampere, 80}})
      EXPECT_THAT(Optimized(hlo, capability),
                  HasSubstr(absl::StrCat(type == std::string(result) ? "element" : "lhs", "_type = ", type)));
  }
  EXPECT_THAT(Optimized(Product("f16", "bf16", "f32")), Not(HasSubstr("lhs_type")));
  EXPECT_THAT(Optimized(Product("u8", "s8", "s32")), Not(HasSubstr("cublas")));
  EXPECT_TRUE(RunAndCompare(Product("s8", "s8", "s32"), std::nullopt, RandomValues::kAnyBits));
}

constexpr std::string_view kBiasAndRelu = R"(
  b = T[10] parameter(2)  spread = T[2,19,10] broadcast(b), dimensions={2}  sum = add(p, spread)
  zero = T[] constant(0)  zeros = T[2,19,10] broadcast(zero), dimensions={}  relu = maximum(sum, zeros))";

TEST_F(TensorCoreTest, ADenseLayerIsOneCall) {
  for (const char* type : {"f32", "f16", "bf16"}) {
    const std::string hlo = Product(type, type, type, kBiasAndRelu);
    EXPECT_THAT(Optimized(hlo), HasSubstr("bias_vector = 1, relu = 1"));
    EXPECT_THAT(Optimized(hlo), Not(HasSubstr("fusion(")));
    EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(), RandomValues::kSmallWhole));
  }
  EXPECT_THAT(Optimized(Product("f64", "f64", "f64", kBiasAndRelu)), Not(HasSubstr("bias_vector")));
}

TEST_F(TensorCoreTest, AReluThatLosesNansIsNotUsed) {
  const sim::Settings usual = sim::GetSettings();
  const absl::Cleanup restore = [&] {
    sim::SetSettings(usual);
    dynamic_cast<GpuPlatform&>(**se::MultiPlatformManager::PlatformWithName("cuda_sim")).has_relu_epilogue = true;
  };
  sim::SetSettings({.compute_capability = 90, .relu_loses_nans = true});
  EXPECT_TRUE(RunAndCompare(R"(ENTRY main {
    x = f32[3,5] parameter(0)  y = f32[5,4] parameter(1)  roots = sqrt(x)
    p = f32[3,4] dot(roots, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    zero = f32[] constant(0)  zeros = f32[3,4] broadcast(zero), dimensions={}  relu = maximum(p, zeros) })"));
}

TEST_F(TensorCoreTest, AWidenedF8KeepsTheSumsOfF32) {
  EXPECT_THAT(Optimized(R"(ENTRY main { x = f8e4m3fn[16,16] parameter(0)  wide = f32[16,16] convert(x)
    p = f32[16,16] dot(wide, wide), lhs_contracting_dims={1}, rhs_contracting_dims={1} })"),
              HasSubstr("lhs_type = bf16"));
}

TEST_F(TensorCoreTest, AHugeBatchStaysALoop) {
  EXPECT_THAT(Optimized(R"(ENTRY main { x = f32[70000,16,16] parameter(0)  p = f32[70000,16,16] dot(x, x),
    lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1} })"),
              Not(HasSubstr("__cublas")));
}

TEST_F(TensorCoreTest, OnlyAnAlgorithmAllowsTf32) {
  EXPECT_THAT(Optimized(Product("f32", "f32", "f32", ", operand_precision={default,default}")), Not(HasSubstr("tf32")));
  const std::string hlo = Product("f32", "f32", "f32", ", algorithm=dot_tf32_tf32_f32");
  EXPECT_THAT(Optimized(hlo), HasSubstr("allows_tf32 = 1"));
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(TensorCoreTest, ConvolutionsOfBf16CallCudnn) {
  constexpr std::string_view kHlo = R"(ENTRY main { x = bf16[2,6,6,8] parameter(0)  w = bf16[3,3,8,8] parameter(1)
    y = bf16[2,4,4,8] convolution(x, w), window={size=3x3}, dim_labels=b01f_01io->b01f })";
  EXPECT_THAT(Optimized(kHlo), HasSubstr("__cudnn$convForward"));
  EXPECT_THAT(Optimized(kHlo, 75), Not(HasSubstr("__cudnn")));
  EXPECT_TRUE(RunAndCompare(kHlo, ErrorSpec(), RandomValues::kSmallWhole));
}

TEST_F(TensorCoreTest, KernelsConvertAndComputeInPairs) {
  constexpr std::string_view kHlo = R"(ENTRY main { x = T[1048576] parameter(0)  y = T[1048576] parameter(1)
    sum = add(x, y)  product = multiply(sum, y)  ratio = divide(product, x) })";
  const auto with = [&](const char* type, const char* size) {
    return absl::StrReplaceAll(kHlo, {{"T[", absl::StrCat(type, "[")}, {"1048576", size}});
  };
  CompileAndOptionallyVerifyPtx(with("f16", "1048576"), "CHECK: add.rn.f16x2\nCHECK: mul.rn.f16x2\nCHECK: cvt.rn.f16");
  CompileAndOptionallyVerifyPtx(with("bf16", "1048576"), "CHECK: {{(add|fma)}}.rn.bf16x2\nCHECK: cvt.rn.bf16");
  for (const char* type : {"f16", "bf16"})
    EXPECT_TRUE(RunAndCompare(with(type, "4096"), std::nullopt, RandomValues::kAnyBits));
}

}  // namespace
}  // namespace xla::gpu
