#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "xla/backends/cuda/passes/instruction_fusion.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/backends/cuda/tests/host_memory_adapter.h"
#include "xla/ir/printer.h"
#include "xla/testing/random_check.h"

namespace xla::gpu {
namespace {

using testing::ElementsAre;

constexpr std::string_view kReducers = R"(
  add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
  max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }
)";

std::string Entry(std::string_view body) { return absl::StrCat(kReducers, "ENTRY main {\n", body, "\n}"); }

Instructions FusionsOf(const HloModule& module) {
  Instructions fusions;
  for (HloInstruction* x : module.entry_computation()->instructions()) {
    if (x->Is(HloOpcode::kFusion)) fusions.push_back(x);
  }
  return fusions;
}

void ExpectWithinTheLimit(const HloModule& module) {
  for (const HloInstruction* fusion : FusionsOf(module))
    EXPECT_LE(fusion->operand_count() + std::ssize(fusion->shape().Leaves()), kMaxOperandsAndOutputsPerFusion);
}

// Layouts change no value, unless a bitcast reads them.
void ShuffleLayouts(HloModule& module, int seed) {
  std::mt19937 random(seed);
  for (HloComputation* computation : module.computations()) {
    if (std::ranges::count(computation->instructions(), HloOpcode::kBitcast, &HloInstruction::opcode) > 0) continue;
    for (HloInstruction* x : computation->instructions()) {
      if (x->shape().rank() < 2 || x->Is(HloOpcode::kConstant) || random() % 2 == 0) continue;
      Ints layout = Sequence(x->shape().rank());
      for (size_t i = layout.size() - 1; i > 0; --i) std::swap(layout[i], layout[random() % (i + 1)]);
      x->set_shape(x->shape().WithLayout(layout));
    }
  }
}

// It forks, so it must come before any test starts the platform.
TEST(GpuPassesTest, RandomProgramsKeepTheirValuesInAnyLayoutAndWithAnyPassesLeftOut) {
  const std::vector<CompileOptions> variants = {
      {.verify_passes = true},
      {.disable_all_passes = true},
      {.gpu = {.deterministic_reductions = true}, .verify_passes = true},
      {.disabled_passes = {"simplify", "layout-assignment"}},
  };
  for (int seed = 0; seed < 12; ++seed) {
    const RandomProgram program = GenerateRandomProgram(seed);
    ShuffleLayouts(*program.module, seed);
    if (const auto failure = CheckRandomProgram(program, CompileForSimulatorWithHostMemory, variants[seed % 4]))
      ADD_FAILURE() << "seed " << seed << ": " << failure->problem << "\n" << failure->text;
  }
}

class GpuFusionTest : public GpuCodegenTest {
 protected:
  // The names of the fusions that kernels are made from, after checking the values.
  std::vector<std::string> Kernels(const std::string& hlo) const {
    EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(1e-4, 1e-4))) << hlo;
    const Compiled compiled = CompileOrDie(hlo);
    ExpectWithinTheLimit(*compiled.module);
    std::vector<std::string> names;
    for (const HloInstruction* fusion : FusionsOf(*compiled.module)) names.emplace_back(fusion->name());
    return names;
  }
};

TEST_F(GpuFusionTest, FusedReshape) {
  constexpr std::string_view kHlo = R"(
    HloModule test_module

    fused_computation {
      p0.param_0 = f32[4,1,1]{2,1,0} parameter(0)
      p1.param_1 = f32[4,1]{1,0} parameter(1)
      reshape = f32[4,1]{1,0} reshape(p0.param_0)
      ROOT add = f32[4,1] add(reshape, p1.param_1)
    }

    ENTRY BroadcastIntoAdd {
      p0 = f32[4,1,1]{2,1,0} parameter(0)
      p1 = f32[4,1]{1,0} parameter(1)
      ROOT fusion = f32[4,1]{1,0} fusion(p0, p1), kind=kLoop,
                                                  calls=fused_computation
    })";
  CompileAndVerifyIr(kHlo, "CHECK-LABEL: @fusion(\n CHECK: fadd\n CHECK: }");
  EXPECT_TRUE(RunAndCompare(kHlo));
  EXPECT_TRUE(RunAndCompareNoHloPasses(kHlo));
}

TEST_F(GpuFusionTest, TheLimitCountsDistinctOperandsAfterFusing) {
  constexpr int64_t kCount = kMaxOperandsAndOutputsPerFusion + 1;
  HloModule* module = CreateNewVerifiedModule();
  HloComputation::Builder builder("entry");
  HloInstruction* input =
      builder.AddInstruction(HloInstruction::CreateParameter(0, ShapeUtil::MakeShape(F32, {10, 100}), "p"));
  Instructions slices;
  for (int64_t i = 0; i < kCount; ++i) {
    slices.push_back(builder.AddInstruction(
        HloInstruction::CreateSlice(ShapeUtil::MakeShape(F32, {10, 2}), input, {0, i}, {10, i + 2}, {1, 1})));
  }
  builder.AddInstruction(HloInstruction::CreateConcatenate(ShapeUtil::MakeShape(F32, {10, 2 * kCount}), slices, 1));
  module->AddEntryComputation(builder.Build());
  EXPECT_THAT(Kernels(ToString(*module)), ElementsAre("fusion"));

  EXPECT_TRUE(GpuInstructionFusion(/*may_duplicate=*/true).Run(module).value());
  ASSERT_EQ(FusionsOf(*module).size(), 1);
  EXPECT_THAT(FusionsOf(*module)[0]->operands(), ElementsAre(module->entry_computation()->parameter(0)));
  for (const HloInstruction* x : module->entry_computation()->instructions()) EXPECT_NE(x->opcode(), HloOpcode::kSlice);
  EXPECT_FALSE(GpuInstructionFusion(/*may_duplicate=*/true).Run(module).value());
}

TEST_F(GpuFusionTest, MoreDistinctOperandsTakeMoreFusions) {
  const auto program = [](int count, bool concatenates) {
    std::string body = "s0 = f32[8] parameter(0)\n";
    std::string pieces = "s0";
    for (int i = 1; i < count; ++i) {
      absl::StrAppend(&body, "p", i, " = f32[8] parameter(", i, ")\n");
      if (!concatenates) absl::StrAppend(&body, "s", i, " = add(s", i - 1, ", p", i, ")\n");
      absl::StrAppend(&pieces, ", p", i);
    }
    return Entry(concatenates ? absl::StrCat(body, "all = concatenate(", pieces, "), dimensions={0}") : body);
  };
  for (const bool concatenates : {false, true}) {
    EXPECT_EQ(Kernels(program(63, concatenates)).size(), 1);
    EXPECT_GT(Kernels(program(64, concatenates)).size(), 1);
    EXPECT_GT(Kernels(program(65, concatenates)).size(), 1);
  }
}

TEST_F(GpuFusionTest, RepeatsAProducerOnlyIfItMay) {
  for (const bool may_duplicate : {false, true}) {
    const auto module = ParseEntryOrDie(R"(
      x = f32[64,32] parameter(0)  e = exponential(x)  t = transpose(e), dimensions={1,0}
      a = negate(e)  b = abs(t)  both = tuple(a, b))");
    EXPECT_TRUE(GpuInstructionFusion(may_duplicate).Run(module.get()).value());
    EXPECT_EQ(CountInstructions(*module, HloOpcode::kExp), may_duplicate ? 2 : 1);
  }
}

TEST_F(GpuFusionTest, StoresWhatWouldBeRepeatedAtGreatCost) {
  const auto module = GetOptimizedModule(Entry(R"(
    x = f32[4096] parameter(0)  y = f32[4096,4096] parameter(1)
    e = exponential(x)  spread = f32[4096,4096] broadcast(e), dimensions={0}  z = add(spread, y))"));
  EXPECT_EQ(FusionsOf(*module).size(), 2);
}

TEST_F(GpuFusionTest, AChainOfStencilsGrowsLinearly) {
  constexpr int kSteps = 200;
  std::string body = "s0 = f32[1000] parameter(0)\n";
  for (int i = 0; i < kSteps; ++i) {
    absl::SubstituteAndAppend(&body,
                              "a$0 = slice(s$0), slice={[0:$2]}  b$0 = slice(s$0), slice={[1:$3]}  "
                              "s$1 = subtract(a$0, b$0)\n",
                              i, i + 1, 999 - i, 1000 - i);
  }
  const auto module = GetOptimizedModule(Entry(body));
  EXPECT_LE(CountInstructions(*module, HloOpcode::kSubtract), 2 * kSteps);
}

TEST_F(GpuFusionTest, AReductionTakesInProducersSiblingsAndWhatFollows) {
  const std::string hlo = Entry(R"(
    x = f32[50,40] parameter(0)  zero = f32[] constant(0)
    e = exponential(x)
    sums = reduce(e, zero), dimensions={0}, to_apply=add
    highest = reduce(x, zero), dimensions={0}, to_apply=max
    ratio = divide(highest, sums)
    all = tuple(e, ratio))");
  EXPECT_THAT(Kernels(hlo), ElementsAre("fusion"));
  MatchOptimizedHlo(hlo, "CHECK: (f32[50,40], f32[40]) fusion(x), kind=kInput");
}

TEST_F(GpuFusionTest, SmallUnrelatedOperationsShareALaunch) {
  constexpr std::string_view kBody =
      "x = f32[$0] parameter(0)  y = s32[$0] parameter(1)  a = negate(x)  b = not(y)  both = tuple(a, b)";
  EXPECT_THAT(Kernels(Entry(absl::Substitute(kBody, 100))), ElementsAre("fusion"));
  EXPECT_EQ(FusionsOf(*GetOptimizedModule(Entry(absl::Substitute(kBody, 1 << 22)))).size(), 2);
}

TEST_F(GpuFusionTest, AGivenFusionIsNeitherGrownNorSplit) {
  const std::string hlo = R"(
    body {
      wide = f32[6,8] parameter(0)  b = f16[6,8] parameter(1)  a = f16[6,8] convert(wide)
      table = f16[8] constant({1, 2, 3, 4, 5, 6, 7, 8})
      rows = f16[6,8] broadcast(table), dimensions={1}
      sum = add(a, rows)
      ROOT all = (f16[6,8], f16[6,8]{0,1}) tuple(sum, b)
    }
    ENTRY main {
      x = f32[6,8] parameter(0)  y = f16[6,8] parameter(1)
      before = negate(x)
      ROOT mine = (f16[6,8], f16[6,8]{0,1}) fusion(before, y), kind=kLoop, calls=body
    })";
  EXPECT_THAT(Kernels(hlo), ElementsAre("before", "mine", "boundary_layout"));
  options().disable_all_passes = true;
  EXPECT_THAT(Kernels(hlo), ElementsAre("before", "mine", "boundary_layout"));
}

TEST_F(GpuFusionTest, AGivenFusionThatCannotBeOneNestStillRuns) {
  const std::string hlo = absl::StrCat(kReducers, R"(
    body {
      a = f32[6,6] parameter(0)  zero = f32[] constant(0)
      square = f32[6,6] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      sums = reduce(square, zero), dimensions={0}, to_apply=add
      spread = f32[6,6] broadcast(sums), dimensions={0}
      ROOT result = subtract(a, spread)
    }
    ENTRY main { x = f32[6,6] parameter(0)  ROOT mine = f32[6,6] fusion(x), kind=kInput, calls=body })");
  EXPECT_THAT(Kernels(hlo), ElementsAre("mine", "mine"));
  EXPECT_TRUE(RunAndCompareNoHloPasses(hlo, ErrorSpec(1e-4, 1e-4)));
}

TEST_F(GpuFusionTest, WithoutThePassEachInstructionIsAKernelOfItsName) {
  options().disabled_passes = {"fusion"};
  EXPECT_THAT(Kernels(Entry("x = f32[9] parameter(0)  first = sine(x)  second = negate(first)")),
              ElementsAre("first", "second"));
}

TEST_F(GpuFusionTest, AKernelAvoidsTheAssemblersOwnNames) {
  options().disable_all_passes = true;
  CompileAndOptionallyVerifyPtx(Entry("x = f32[9] parameter(0)  A7 = abs(x)  WARP_SZ = negate(A7)  "
                                      "function_name = floor(WARP_SZ)  inlined_at = sqrt(function_name)"),
                                "CHECK-COUNT-4: .entry kernel_");
}

// The simulator cannot show this, because it runs the code from before LLVM's back end.
TEST_F(GpuFusionTest, AShiftReadsAllOfAWideCount) {
  for (const std::string_view shift : {"shift-left", "shift-right-logical"}) {
    const std::string hlo =
        Entry(absl::StrCat("x = u64[] parameter(0)  n = u64[] parameter(1)  y = ", shift, "(x, n)"));
    CompileAndOptionallyVerifyPtx(hlo, "CHECK: min.u64 {{.*}}, 64;\n CHECK: {{shl.b64|shr.u64}}");
    EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kSmallWhole));
  }
}

TEST_F(GpuFusionTest, LayoutsThatOnlyFollowFromATransposeCostNothing) {
  EXPECT_THAT(Kernels(Entry(R"(
    x = f32[40,50]{1,0} parameter(0)  t = f32[50,40]{0,1} transpose(x), dimensions={1,0}  y = f32[50,40]{0,1} abs(t))")),
              ElementsAre("fusion"));
}

TEST_F(GpuFusionTest, ABitcastMeansWhatItsLayoutsSay) {
  const std::string hlo = Entry(R"(
    x = f32[4,6]{0,1} parameter(0)
    y = f32[4,6]{1,0} negate(x)
    a = f32[3,8]{0,1} bitcast(x)
    b = f32[3,8]{0,1} bitcast(y)
    sum = f32[3,8]{1,0} add(a, b))");
  EXPECT_TRUE(RunAndCompare(hlo));
  EXPECT_TRUE(RunAndCompareNoHloPasses(hlo));
}

}  // namespace
}  // namespace xla::gpu
