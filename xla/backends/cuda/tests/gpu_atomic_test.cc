// A scatter uses the cheapest atomic operation that its combiner allows.
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

class GpuAtomicTest : public GpuCodegenTest {
 protected:
  // Puts two rows into a square.
  static std::string Scatter(std::string_view type, std::string_view combined, std::string_view indices,
                             std::string_view attributes = "") {
    return absl::Substitute(R"(
      combine { old = $0[] parameter(0)  new = $0[] parameter(1)  $1 }
      ENTRY main {
        operand = $0[3,3] parameter(0)
        updates = $0[2,3] parameter(1)
        indices = s32[2] constant($2)
        ROOT scatter = $0[3,3] scatter(operand, indices, updates), to_apply=combine, update_window_dims={1},
          inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1$3 })",
                            type, combined, indices, attributes);
  }

  testing::AssertionResult IsExact(std::string_view hlo) const {
    return RunAndCompare(hlo, ErrorSpec(), RandomValues::kSmallWhole);
  }
};

TEST_F(GpuAtomicTest, AnOverwriteIsAnAtomicStore) {
  const std::string hlo = Scatter("s32", "", "{2, 0}");
  CompileAndVerifyIr(hlo, "CHECK-NOT: cmpxchg\n CHECK: store atomic i32 {{.*}} unordered, align 4");
  EXPECT_TRUE(IsExact(hlo));
}

TEST_F(GpuAtomicTest, UniqueIndicesNeedNoAtomics) {
  const std::string hlo = Scatter("s32", "", "{2, 0}", ", unique_indices=true");
  CompileAndVerifyIr(hlo, "CHECK-NOT: atomic\n CHECK: store i32\n CHECK-NOT: atomic");
  EXPECT_TRUE(IsExact(hlo));
}

TEST_F(GpuAtomicTest, ASumOfFloatsIsOneInstruction) {
  for (const std::string_view type : {"f32", "f64"}) {
    const std::string hlo = Scatter(type, "sum = add(old, new)", "{1, 1}");
    const std::string ir = CompileOrDie(hlo).program.code.llvm_ir;
    EXPECT_EQ(Occurrences(ir, "atomicrmw fadd"), 1);
    EXPECT_EQ(Occurrences(ir, "cmpxchg"), 0);
    CompileAndOptionallyVerifyPtx(hlo, absl::StrCat("CHECK: {{atom|red}}.{{.*}}global.add.", type));
    EXPECT_TRUE(IsExact(hlo));
  }
}

TEST_F(GpuAtomicTest, SoAreTheExtremesOfIntegers) {
  for (const auto& [type, operation] : {std::pair("s32", "max"), {"u64", "umax"}}) {
    const std::string hlo = Scatter(type, "greater = maximum(new, old)", "{1, 1}");
    CompileAndVerifyIr(hlo, absl::StrCat("CHECK: atomicrmw ", operation, " "));
    EXPECT_TRUE(IsExact(hlo));
  }
}

TEST_F(GpuAtomicTest, AnyOtherCombinerComparesAndSwaps) {
  for (const auto& [type, combined] : {std::pair("f32", "product = multiply(old, new)"),
                                       {"f64", "difference = subtract(old, new)"},
                                       {"f16", "sum = add(old, new)"},
                                       {"s8", "sum = add(old, new)"},
                                       {"pred", "either = or(old, new)"}}) {
    const std::string hlo = Scatter(type, combined, "{1, 1}");
    CompileAndOptionallyVerifyPtx(hlo, "CHECK: atom.{{.*}}cas.b");
    EXPECT_TRUE(IsExact(hlo)) << type;
  }
}

TEST_F(GpuAtomicTest, AWindowOutOfRangeIsDropped) {
  EXPECT_TRUE(IsExact(Scatter("f32", "sum = add(old, new)", "{3, -1}")));
}

TEST_F(GpuAtomicTest, DeterministicScattersGoInOrder) {
  options().gpu.deterministic_reductions = true;
  for (const std::string_view combined : {"", "sum = add(old, new)"}) {
    const std::string hlo = Scatter("f32", combined, "{1, 1}");
    CompileAndVerifyIr(hlo, "CHECK-NOT: atomic\n CHECK: store float\n CHECK-NOT: atomic");
    EXPECT_TRUE(RunAndCompare(hlo, std::nullopt));
  }
  CompileAndVerifyIr(Scatter("s32", "sum = add(old, new)", "{1, 1}"), "CHECK: atomicrmw add");
}

}  // namespace
}  // namespace xla::gpu
