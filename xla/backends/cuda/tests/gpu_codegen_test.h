// For tests of the GPU's compiler. They look at what the real pipeline makes of HLO text, run it on cuda_sim, and need
// no GPU. Patterns are FileCheck's.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "gtest/gtest.h"
#include "xla/backends/cuda/compiler.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"

namespace xla::gpu {

class GpuCodegenTest : public HloTestBase {
 protected:
  struct Compiled {
    std::unique_ptr<HloModule> module;  // As the kernels were made from it.
    GeneratedProgram program;           // With all texts.
  };

  // What the flags would set. It applies to all that follows in the test.
  CompileOptions& options() { return options_; }

  // For sm_80. These two end the test binary if the text does not compile.
  Compiled CompileOrDie(std::string_view hlo) const;
  std::unique_ptr<HloModule> GetOptimizedModule(std::string_view hlo) const;

  // The LLVM IR, before or after libdevice and LLVM's passes.
  void CompileAndVerifyIr(std::string_view hlo, std::string_view pattern, bool match_optimized_ir = false) const;
  // PTX is always to be had, so it is always checked, and must assemble too.
  void CompileAndOptionallyVerifyPtx(std::string_view hlo, std::string_view pattern) const;
  // The module after the passes that are enabled.
  void MatchOptimizedHlo(std::string_view hlo, std::string_view pattern) const;

  // Compares cuda_sim with the evaluator on random arguments, with the threads in either order. Without `error`, the
  // results must be equal.
  testing::AssertionResult RunAndCompare(std::string_view hlo, std::optional<ErrorSpec> error = ErrorSpec(1e-5, 1e-5),
                                         RandomValues values = RandomValues::kModerate) const;
  testing::AssertionResult RunAndCompareNoHloPasses(std::string_view hlo,
                                                    std::optional<ErrorSpec> error = ErrorSpec(1e-5, 1e-5));

 private:
  CompileOptions options_ = {.verify_passes = true};
};

// How often `part` occurs in `text`.
int Occurrences(std::string_view text, std::string_view part);

}  // namespace xla::gpu
