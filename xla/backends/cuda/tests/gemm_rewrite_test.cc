#include <array>
#include <complex>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "xla/backends/cuda/passes/pipeline.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/ir/printer.h"

namespace xla::gpu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kProduct = R"(
  x = f32[2,2] parameter(0)
  y = f32[2,2] parameter(1)
  product = f32[2,2] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}
)";
constexpr std::string_view kThrees = "three = f32[] constant(3)  threes = f32[2,2] broadcast(three), dimensions={}\n";

template <typename... Lines>
std::string Entry(const Lines&... lines) {
  return absl::StrCat("ENTRY main {\n", lines..., "\n}");
}

class GemmRewriteTest : public GpuCodegenTest {
 protected:
  struct Rewritten {
    GemmConfig config;
    std::vector<std::string> operands;
    int fusions = 0;
  };

  // Of a program with one gemm, whose values it checks too.
  Rewritten Check(const std::string& hlo, ErrorSpec error = ErrorSpec(1e-5, 1e-5)) const {
    EXPECT_TRUE(RunAndCompare(hlo, error));
    const auto module = GetOptimizedModule(hlo);
    Rewritten rewritten = {.fusions = CountInstructions(*module, HloOpcode::kFusion)};
    int calls = 0;
    for (const HloInstruction* x : module->entry_computation()->instructions()) {
      if (!IsGemm(*x)) continue;
      ++calls;
      rewritten.config = ReadGemmConfig(*x).value();
      for (const HloInstruction* operand : x->operands()) rewritten.operands.emplace_back(operand->name());
    }
    EXPECT_EQ(calls, 1) << ToString(*module);
    return rewritten;
  }

  void ExpectLoops(const std::string& hlo) const {
    MatchOptimizedHlo(hlo, "CHECK-NOT: custom-call\n CHECK: fusion(\n CHECK-NOT: custom-call");
    EXPECT_TRUE(RunAndCompare(hlo));
  }
};

TEST_F(GemmRewriteTest, EvenATinyDotBecomesACall) {
  MatchOptimizedHlo(Entry(kProduct), R"(
    CHECK: f32[2,2] custom-call(x, y), custom_call_target="__cublas$gemm", backend_config=
    CHECK-SAME: alpha_real = 1 : f64, alpha_imag = 0 : f64, beta = 0 : f64
    CHECK-SAME: dot_dimension_numbers = {lhs_contracting_dimensions = array<i64: 1>, rhs_contracting_dimensions = array<i64: 0>
    CHECK-SAME: batch_size = 1)");
  EXPECT_EQ(Check(Entry(kProduct)).fusions, 0);
}

TEST_F(GemmRewriteTest, ATransposedOperandChangesTheContractedDimension) {
  const Rewritten gemm = Check(Entry(R"(
    x = f32[3,2] parameter(0)  y = f32[3,4] parameter(1)
    transposed = f32[2,3] transpose(x), dimensions={1,0}
    product = f32[2,4] dot(transposed, y), lhs_contracting_dims={1}, rhs_contracting_dims={0})"));
  EXPECT_THAT(gemm.operands, ElementsAre("x", "y"));
  EXPECT_THAT(gemm.config.lhs_contracting_dimensions, ElementsAre(0));
  EXPECT_THAT(gemm.config.rhs_contracting_dimensions, ElementsAre(0));
  EXPECT_EQ(gemm.fusions, 0);
}

TEST_F(GemmRewriteTest, ATransposedResultSwapsTheOperands) {
  const Rewritten gemm = Check(Entry(kProduct, "transposed = f32[2,2] transpose(product), dimensions={1,0}"));
  EXPECT_THAT(gemm.operands, ElementsAre("y", "x"));
  EXPECT_THAT(gemm.config.lhs_contracting_dimensions, ElementsAre(0));
  EXPECT_THAT(gemm.config.rhs_contracting_dimensions, ElementsAre(1));
  EXPECT_EQ(gemm.fusions, 0);
}

TEST_F(GemmRewriteTest, AConstantFactorBecomesAlpha) {
  const Rewritten gemm = Check(Entry(kProduct, kThrees, "scaled = multiply(threes, product)"));
  EXPECT_EQ(gemm.config.alpha_real, 3);
  EXPECT_EQ(gemm.config.alpha_imag, 0);
  EXPECT_EQ(gemm.fusions, 0);

  const Rewritten complex = Check(absl::StrReplaceAll(Entry(kProduct, kThrees, "scaled = multiply(product, threes)"),
                                                      {{"f32", "c64"}, {"constant(3)", "constant((3, 3))"}}));
  EXPECT_EQ(complex.config.element_type, C64);
  EXPECT_EQ(std::complex(complex.config.alpha_real, complex.config.alpha_imag), std::complex(3.0, 3.0));
}

TEST_F(GemmRewriteTest, AlphaStaysOneUnlessFoldingKeepsTheValues) {
  for (const std::string& rest : {
           std::string("pair = f32[2] constant({1, 2})  factors = f32[2,2] broadcast(pair), dimensions={1}"
                       "  scaled = multiply(product, factors)"),
           absl::StrCat(kThrees, "scaled = multiply(product, threes)  both = tuple(scaled, product)"),
           // cuBLAS would not even read a NaN.
           absl::StrReplaceAll(absl::StrCat(kThrees, "scaled = multiply(product, threes)"), {{"(3)", "(0)"}}),
       }) {
    EXPECT_EQ(Check(Entry(kProduct, rest)).config.alpha_real, 1) << rest;
  }
  const std::string halves = Entry(kProduct, kThrees, "scaled = multiply(product, threes)");
  EXPECT_EQ(Check(absl::StrReplaceAll(halves, {{"f32", "f16"}}), ErrorSpec(1e-2, 1e-2)).config.alpha_real, 1);
}

// RunAndCompare also checks that the arguments survive.
TEST_F(GemmRewriteTest, ABiasBecomesAThirdOperand) {
  const Rewritten gemm = Check(Entry(
      kProduct, kThrees, "bias = f32[2,2] parameter(2)  scaled = multiply(product, threes)  sum = add(scaled, bias)"));
  EXPECT_THAT(gemm.operands, ElementsAre("x", "y", "bias"));
  EXPECT_EQ(gemm.config.alpha_real, 3);
  EXPECT_EQ(gemm.config.beta, 1);
  EXPECT_EQ(gemm.fusions, 0);
}

TEST_F(GemmRewriteTest, AFactorAfterTheBiasStaysOutside) {
  const Rewritten gemm = Check(Entry(
      kProduct, kThrees, "bias = f32[2,2] parameter(2)  sum = add(bias, product)  scaled = multiply(sum, threes)"));
  EXPECT_EQ(gemm.config.alpha_real, 1);
  EXPECT_EQ(gemm.config.beta, 1);
}

TEST_F(GemmRewriteTest, ABiasWithAnotherUserStaysOutside) {
  const Rewritten gemm =
      Check(Entry(kProduct, "bias = f32[2,2] parameter(2)  sum = add(product, bias)  again = add(sum, bias)"));
  EXPECT_THAT(gemm.operands, ElementsAre("x", "y"));
  EXPECT_EQ(gemm.config.beta, 0);
}

TEST_F(GemmRewriteTest, TheResultOverwritesATemporaryBias) {
  const std::string hlo = Entry(kProduct, "bias = add(x, y)  sum = add(product, bias)");
  EXPECT_EQ(Check(hlo).config.beta, 1);
  const Compiled compiled = CompileOrDie(hlo);
  const Plan& plan = compiled.program.plan;
  // So the three allocations are the two arguments and the result.
  EXPECT_EQ(plan.temporary_bytes, 0);
  EXPECT_THAT(plan.constants, testing::IsEmpty());
  ASSERT_EQ(plan.sequences[plan.main].size(), 2);
  const auto& call = std::get<Call>(plan.sequences[plan.main][1]);
  EXPECT_EQ(call.operands[2], call.results[0]);
  EXPECT_EQ(call.results[0].space, BufferAddress::kResult);
}

TEST_F(GemmRewriteTest, StridesServeBatchesInTheMiddleAndTransposesAround) {
  const Rewritten gemm = Check(Entry(R"(
    weights = f32[3,5,6] parameter(0)  values = f32[6,3,4] parameter(1)
    product = f32[3,5,4] dot(weights, values), lhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_batch_dims={1},
        rhs_contracting_dims={0}
    transposed = f32[5,3,4] transpose(product), dimensions={1,0,2})"));
  EXPECT_EQ(gemm.config.batch_size, 3);
  EXPECT_EQ(gemm.fusions, 0);
}

TEST_F(GemmRewriteTest, AnOperandThatIsNoBatchOfMatricesIsCopied) {
  const std::string hlo = Entry(R"(
    x = f32[4,5,3] parameter(0)  y = f32[3,5,2] parameter(1)
    product = f32[3,4,2] dot(x, y), lhs_batch_dims={2}, lhs_contracting_dims={1}, rhs_batch_dims={0},
        rhs_contracting_dims={1})");
  MatchOptimizedHlo(hlo, "CHECK: f32[4,5,3]{1,0,2} copy(");
  for (const char* type : {"f32", "f64", "c64", "c128"}) Check(absl::StrReplaceAll(hlo, {{"f32", type}}));
  for (const char* type : {"f16", "bf16"}) Check(absl::StrReplaceAll(hlo, {{"f32", type}}), ErrorSpec(1e-2, 1e-2));
  options().disabled_passes = {"layout-assignment"};
  EXPECT_TRUE(RunAndCompare(hlo));
}

TEST_F(GemmRewriteTest, WhatCublasDoesNotSuitStaysLoops) {
  ExpectLoops(absl::StrReplaceAll(Entry(kProduct), {{"f32", "s32"}}));
  ExpectLoops(Entry(R"(
    x = f32[5,7] parameter(0)  y = f32[7] parameter(1)
    product = f32[5] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0})"));
  ExpectLoops(Entry(R"(
    x = f32[1024,2,3] parameter(0)  y = f32[1024,3,2] parameter(1)
    product = f32[1024,2,2] dot(x, y), lhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_batch_dims={0},
        rhs_contracting_dims={1})"));
  options().disabled_passes = {"cublas-gemm-rewriter"};
  ExpectLoops(Entry(kProduct));
}

TEST_F(GemmRewriteTest, ASmallDotInALoopStaysLoops) {
  constexpr std::string_view kPowers = R"(
    again { s = (s32[], MATRIX) parameter(0)  i = get-tuple-element(s), index=0
      ROOT more = compare(i, s32[] constant(3)), direction=LT }
    body { s = (s32[], MATRIX) parameter(0)  i = get-tuple-element(s), index=0  x = get-tuple-element(s), index=1
      square = MATRIX dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      j = add(i, s32[] constant(1))  y = tanh(square)  ROOT next = tuple(j, y) }
    ENTRY main { x = MATRIX parameter(0)  start = tuple(s32[] constant(0), x)
      end = while(start), condition=again, body=body  ROOT y = get-tuple-element(end), index=1 })";
  const std::string small = absl::StrReplaceAll(kPowers, {{"MATRIX", "f32[8,8]"}});
  MatchOptimizedHlo(small, "CHECK-NOT: custom-call");
  EXPECT_TRUE(RunAndCompare(small, ErrorSpec(1e-4, 1e-4)));
  MatchOptimizedHlo(absl::StrReplaceAll(kPowers, {{"MATRIX", "f32[64,64]"}}), "CHECK: custom-call");
}

TEST_F(GemmRewriteTest, ACallReadsBackAndIsCheckedAgainstItsConfiguration) {
  const std::string text =
      ToString(*GetOptimizedModule(Entry(kProduct, kThrees, "scaled = multiply(product, threes)")));
  EXPECT_EQ(ToString(*GetOptimizedModule(text)), text);
  for (const auto& [right, wrong, message] : {std::array<const char*, 3>{"array<i64: 1>", "array<i64: 5>", "dims"},
                                              {"beta = 0", "beta = 1", "bias"},
                                              {"batch_size = 1", "batch_size = 1.5", "wrong batch_size"},
                                              {"f32\\\"", "f64\\\"", "expected an array of f64"}}) {
    const auto module = ParseOrDie(absl::StrReplaceAll(text, {{right, wrong}}));
    EXPECT_THAT(PrepareForEmission(*module, {.disable_all_passes = true}).message(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace xla::gpu
