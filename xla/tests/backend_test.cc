#include "xla/tests/backend_test.h"

#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "xla/testing/excerpt.h"

ABSL_FLAG(std::string, backend, "", "The backend to test.");
ABSL_FLAG(std::string, instruction_set, "", "Tests only this instruction set, instead of all that the machine has.");
ABSL_FLAG(std::string, xla_dump_to, "", "A folder for the program after each pass, and for the generated code.");
ABSL_FLAG(std::vector<std::string>, xla_disable_hlo_passes, {}, "The names of passes to leave out.");
ABSL_FLAG(std::vector<std::string>, xla_enable_hlo_passes_only, {}, "The names of the only passes to run.");
ABSL_FLAG(bool, xla_gpu_crash_on_verification_failures, false, "Ends the process if a library's algorithm is unsound.");

namespace xla {
namespace {

std::vector<TestBackend (*)()>& LinkedBackends() {
  static std::vector<TestBackend (*)()> backends;
  return backends;
}

TestBackend ChooseBackend() {
  for (const auto make : LinkedBackends()) {
    TestBackend backend = make();
    const std::string only = absl::GetFlag(FLAGS_instruction_set);
    std::erase_if(backend.variants,
                  [&](const CompileOptions& options) { return !only.empty() && options.instruction_set != only; });
    for (CompileOptions& options : backend.variants) {
      options.dump_to = absl::GetFlag(FLAGS_xla_dump_to);
      options.disabled_passes = absl::GetFlag(FLAGS_xla_disable_hlo_passes);
      options.only_passes = absl::GetFlag(FLAGS_xla_enable_hlo_passes_only);
      options.gpu.crash_on_verification_failures = absl::GetFlag(FLAGS_xla_gpu_crash_on_verification_failures);
    }
    if (backend.name == absl::GetFlag(FLAGS_backend)) return backend;
  }
  return {.variants = {}};
}

}  // namespace

bool RegisterTestBackend(TestBackend (*make)()) {
  LinkedBackends().push_back(make);
  return true;
}

const TestBackend& BackendUnderTest() {
  static const TestBackend backend = ChooseBackend();
  return backend;
}

void ExpectResult(const HloModule& module, absl::Span<const Literal> arguments, const Literal& expected,
                  const Expectation& expectation) {
  for (CompileOptions options : BackendUnderTest().variants) {
    SCOPED_TRACE(absl::StrCat(BackendUnderTest().name, " ", options.instruction_set));
    options.flush_subnormals = expectation.flush_subnormals;
    options.gpu.deterministic_reductions |= expectation.needs_order;
    const absl::StatusOr<Literal> actual = CompileAndRun(BackendUnderTest().compile, module, arguments, options);
    ASSERT_TRUE(actual.ok()) << actual.status();
    ASSERT_TRUE(expectation.error ? Near(expected, *actual, *expectation.error) : Equal(expected, *actual));
  }
}

void ExpectValues(std::string_view body, const std::vector<std::string>& expected, const Expectation& expectation,
                  std::string_view computations) {
  SCOPED_TRACE(body);
  std::vector<Literal> values;
  for (const std::string& text : expected) values.push_back(LiteralOrDie(text));
  const Literal result = values.size() == 1 ? values[0] : Literal::Tuple(values);
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, computations);
  ExpectResult(*module, {}, result, expectation);

  SCOPED_TRACE("with the constants as arguments");
  KnownValues constants;
  for (const HloInstruction* hlo : module->entry_computation()->instructions()) {
    if (hlo->Is(HloOpcode::kConstant)) constants[hlo] = hlo->literal();
  }
  const Excerpt unfolded = MakeExcerpt(*module, {module->entry_computation()->root()}, constants);
  ExpectResult(*unfolded.module, unfolded.arguments, result, expectation);
}

}  // namespace xla

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  if (xla::BackendUnderTest().variants.empty()) {
    std::cerr << "--backend must name a backend of this test, and --instruction_set one that this machine can run.\n";
    return 2;
  }
  return RUN_ALL_TESTS();
}
