#include "xla/backends/cuda/tests/gpu_codegen_test.h"

#include <cstdlib>
#include <iostream>
#include <utility>
#include <vector>

#include "xla/backends/cuda/passes/pipeline.h"
#include "xla/backends/cuda/sim/simulator.h"
#include "xla/backends/cuda/tests/host_memory_adapter.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/printer.h"
#include "xla/testing/filecheck.h"
#include "xla/testing/run_module.h"

namespace xla::gpu {
namespace {

constexpr Target kTarget = {.compute_capability = 80, .has_cublas = true, .has_cudnn = true};

void DieUnlessOk(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::abort();
}

// Runs the threads in the other order on every second run.
class Alternating final : public Executable {
 public:
  explicit Alternating(const Executable& executable) : Executable(executable.info()), executable_(executable) {}

  absl::Status Run(const RunContext& context, absl::Span<void* const> arguments,
                   absl::Span<void* const> results) const override {
    const absl::Status status = executable_.Run(context, arguments, results);
    sim::Settings settings = sim::GetSettings();
    settings.reverse = !settings.reverse;
    sim::SetSettings(settings);
    sim::ClearFaults();
    return status;
  }

 private:
  const Executable& executable_;
};

}  // namespace

GpuCodegenTest::Compiled GpuCodegenTest::CompileOrDie(std::string_view hlo) const {
  std::unique_ptr<HloModule> module = ParseOrDie(hlo);
  CompileLog log(options_, module->name());
  absl::StatusOr<GeneratedProgram> program = GenerateProgram(*module, kTarget, options_, log, /*with_text=*/true);
  DieUnlessOk(program.status());
  return {std::move(module), *std::move(program)};
}

std::unique_ptr<HloModule> GpuCodegenTest::GetOptimizedModule(std::string_view hlo) const {
  std::unique_ptr<HloModule> module = ParseOrDie(hlo);
  CompileLog log(options_, module->name());
  DieUnlessOk(RunPasses(GpuPasses(options_), *module, options_, log));
  return module;
}

void GpuCodegenTest::CompileAndVerifyIr(std::string_view hlo, std::string_view pattern, bool match_optimized_ir) const {
  const GeneratedPtx code = CompileOrDie(hlo).program.code;
  EXPECT_TRUE(FileCheck(match_optimized_ir ? code.optimized_llvm_ir : code.llvm_ir, pattern));
}

void GpuCodegenTest::CompileAndOptionallyVerifyPtx(std::string_view hlo, std::string_view pattern) const {
  const GeneratedPtx code = CompileOrDie(hlo).program.code;
  EXPECT_TRUE(FileCheck(code.ptx, pattern));
  EXPECT_TRUE(AssemblesAsPtx(code.ptx, kTarget.compute_capability));
}

void GpuCodegenTest::MatchOptimizedHlo(std::string_view hlo, std::string_view pattern) const {
  EXPECT_TRUE(FileCheck(ToString(*GetOptimizedModule(hlo)), pattern));
}

testing::AssertionResult GpuCodegenTest::RunAndCompare(std::string_view hlo, std::optional<ErrorSpec> error,
                                                       RandomValues values) const {
  const std::unique_ptr<HloModule> module = ParseOrDie(hlo);
  const std::vector<Literal> arguments = RandomArguments(module->entry_computation()->program_shape(), 1, values);
  const absl::StatusOr<Literal> expected = Evaluate(*module->entry_computation(), arguments);
  if (!expected.ok()) return testing::AssertionFailure() << expected.status();
  const auto executable = CompileForSimulatorWithHostMemory(module->Clone(), options_);
  if (!executable.ok()) return testing::AssertionFailure() << executable.status();
  const absl::StatusOr<Literal> actual = RunGuarded(Alternating(**executable), arguments);
  if (!actual.ok()) return testing::AssertionFailure() << actual.status();
  return error ? Near(*expected, *actual, *error) : Equal(*expected, *actual);
}

testing::AssertionResult GpuCodegenTest::RunAndCompareNoHloPasses(std::string_view hlo,
                                                                  std::optional<ErrorSpec> error) {
  const bool before = std::exchange(options_.disable_all_passes, true);
  testing::AssertionResult result = RunAndCompare(hlo, error);
  options_.disable_all_passes = before;
  return result;
}

int Occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + part.size())) ++count;
  return count;
}

}  // namespace xla::gpu
