#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"
#include "xla/backends/cuda/tests/reduction_programs.h"

namespace xla::gpu {
namespace {

using testing::ElementsAre;

class TreeReductionRewriterTest : public GpuCodegenTest {
 protected:
  TreeReductionRewriterTest() { options().gpu.deterministic_reductions = true; }

  // The pads and the reduces, in order: "pad 176" and "f32[224,224] over 1 to f32[224]".
  std::vector<std::string> Tree(const std::string& hlo) const {
    std::vector<std::string> steps;
    const auto module = GetOptimizedModule(hlo);
    for (const HloComputation* computation : module->computations()) {
      for (const HloInstruction* x : computation->instructions()) {
        if (x->Is(HloOpcode::kPad)) steps.push_back(absl::StrCat("pad ", absl::StrJoin(x->ints(Attr::kPadHigh), ",")));
        if (!x->Is(HloOpcode::kReduce)) continue;
        steps.push_back(absl::StrCat(x->operand(0)->shape(), " over ", absl::StrJoin(x->ints(Attr::kDimensions), ","),
                                     " to ", x->shape().Leaves()[0]));
      }
    }
    return steps;
  }

  // Whole numbers add up exactly in any order.
  testing::AssertionResult IsExact(const std::string& hlo) const {
    return RunAndCompare(hlo, std::nullopt, RandomValues::kSmallWhole);
  }
};

TEST_F(TreeReductionRewriterTest, PadsARowToASquare) {
  EXPECT_THAT(Tree(SumProgram("[50000]", "0", "[]")),
              ElementsAre("pad 176", "f32[224,224] over 1 to f32[224]", "f32[224] over 0 to f32[]"));
  EXPECT_TRUE(IsExact(SumProgram("[50000]", "0", "[]", "7")));  // The initial value counts once.
}

TEST_F(TreeReductionRewriterTest, NeedsNoPadIfTheRootDividesTheLength) {
  EXPECT_THAT(Tree(SumProgram("[49952]", "0", "[]")),
              ElementsAre("f32[223,224] over 1 to f32[223]", "f32[223] over 0 to f32[]"));
  EXPECT_THAT(Tree(SumProgram("[1000000]", "0", "[]")),
              ElementsAre("f32[1000,1000] over 1 to f32[1000]", "f32[1000] over 0 to f32[]"));
  EXPECT_THAT(Tree(SumProgram("[100,10,90000]", "2", "[100,10]")),
              ElementsAre("f32[100,10,300,300] over 3 to f32[100,10,300]", "f32[100,10,300] over 2 to f32[100,10]"));
  EXPECT_TRUE(IsExact(SumProgram("[49952]", "0", "[]")));
}

TEST_F(TreeReductionRewriterTest, LeavesWhatFitsOneBlockAndIsOffByDefault) {
  EXPECT_THAT(Tree(SumProgram("[16384]", "0", "[]")), ElementsAre("f32[16384] over 0 to f32[]"));
  EXPECT_THAT(Tree(SumProgram("[4096,3]", "0", "[3]")), ElementsAre("f32[4096,3] over 0 to f32[3]"));
  options().gpu.deterministic_reductions = false;
  EXPECT_THAT(Tree(SumProgram("[50000]", "0", "[]")), ElementsAre("f32[50000] over 0 to f32[]"));
}

TEST_F(TreeReductionRewriterTest, PadsBothOperandsOfAnArgmax) {
  EXPECT_THAT(
      Tree(ArgmaxProgram("[2,100000]", "[2,100000] iota(), iota_dimension=1", "1", "[2]")),
      ElementsAre("pad 0,489", "pad 0,489", "f32[2,317,317] over 2 to f32[2,317]", "f32[2,317] over 1 to f32[2]"));
  const std::string shorter = ArgmaxProgram("[2,17000]", "[2,17000] iota(), iota_dimension=1", "1", "[2]");
  EXPECT_TRUE(IsExact(shorter));
  EXPECT_TRUE(RunAndCompare(shorter, std::nullopt, RandomValues::kAnyBits));
}

TEST_F(TreeReductionRewriterTest, KeepsTheResultsLayout) {
  const std::string hlo = SumProgram("[2,4,17000]", "2", "[2,4]{0,1}");
  EXPECT_THAT(Tree(hlo), ElementsAre("pad 0,0,161", "f32[2,4,131,131] over 3 to f32[2,4,131]",
                                     "f32[2,4,131] over 2 to f32[2,4]{0,1}"));
  EXPECT_TRUE(IsExact(hlo));
}

TEST_F(TreeReductionRewriterTest, AFewLeadingRowsJoinTheFirstStep) {
  EXPECT_THAT(Tree(SumProgram("[8,100,90000]", "0,2", "[100]")),
              ElementsAre("f32[8,100,300,300] over 0,3 to f32[100,300]", "f32[100,300] over 1 to f32[100]"));
  EXPECT_TRUE(IsExact(SumProgram("[2,2,16900]", "0,2", "[2]")));
}

TEST_F(TreeReductionRewriterTest, ManyLeadingRowsGetAReduceOfTheirOwn) {
  EXPECT_THAT(Tree(SumProgram("[32,100,90000]", "0,2", "[100]")),
              ElementsAre("f32[32,100,300,300] over 3 to f32[32,100,300]", "f32[32,100,300] over 2 to f32[32,100]",
                          "f32[32,100] over 0 to f32[100]"));
  const std::string argmax = ArgmaxProgram("[20,2,100]", "[20,2,100] parameter(1)", "0,2", "[2]");
  EXPECT_THAT(Tree(argmax), ElementsAre("f32[20,2,100] over 2 to f32[20,2]", "f32[20,2] over 0 to f32[2]"));
  EXPECT_TRUE(IsExact(argmax));
  EXPECT_TRUE(IsExact(SumProgram("[20,2,100]", "0,2", "[2]", "7")));
}

TEST_F(TreeReductionRewriterTest, ColumnsReduceTheMajorFactorFirst) {
  EXPECT_THAT(Tree(SumProgram("[10000,100]", "0", "[100]")),
              ElementsAre("f32[100,100,100] over 0 to f32[100,100]", "f32[100,100] over 0 to f32[100]"));
  EXPECT_THAT(Tree(SumProgram("[10302,100]", "0", "[100]")),
              ElementsAre("f32[101,102,100] over 0 to f32[102,100]", "f32[102,100] over 0 to f32[100]"));
  EXPECT_THAT(Tree(SumProgram("[10000,2,2,2]", "0", "[2,2,2]")),
              ElementsAre("f32[100,100,2,2,2] over 0 to f32[100,2,2,2]", "f32[100,2,2,2] over 0 to f32[2,2,2]"));
  EXPECT_THAT(Tree(SumProgram("[1000000,5]", "0", "[5]")),
              ElementsAre("f32[1000,1000,5] over 0 to f32[1000,5]", "f32[1000,5] over 0 to f32[5]"));
  EXPECT_TRUE(IsExact(SumProgram("[10302,3]", "0", "[3]")));
  EXPECT_TRUE(RunAndCompare(ArgmaxProgram("[5000,3]", "[5000,3] iota(), iota_dimension=0", "0", "[3]"), std::nullopt,
                            RandomValues::kAnyBits));
}

// RunAndCompare runs twice, with the threads in opposite orders, and wants the same bits.
TEST_F(TreeReductionRewriterTest, UsesNoAtomicsAndGivesTheSameBitsTwice) {
  const std::string hlo = SumProgram("[50000]", "0", "[]");
  // A reduce whose blocks shared a result would need atomics, or a third launch to merge their parts.
  const Plan plan = CompileOrDie(hlo).program.plan;
  const Steps& steps = plan.sequences[plan.main];
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(std::get<Launch>(steps[1]).blocks[0], 1);
  EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(1e-3, 1e-3)));
}

}  // namespace
}  // namespace xla::gpu
