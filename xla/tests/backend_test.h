// For tests made with xla_test (xla_test.bzl), which run on the backend that --backend names. This has their `main`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "xla/executable/executable.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"
#include "xla/testing/run_module.h"

namespace xla {

struct TestBackend {
  std::string name;
  Compiler compile;
  // One for each instruction set that this machine can run.
  std::vector<CompileOptions> variants = {{}};
  // If not null, it makes every temporary a further result, which then has guard pages of its own.
  Compiler compile_with_temporaries_as_results = nullptr;
};

// Called before `main`, by each backend that the test links.
bool RegisterTestBackend(TestBackend (*make)());
// With only the variant that --instruction_set names, if it is given.
const TestBackend& BackendUnderTest();

struct Expectation {
  std::optional<ErrorSpec> error;  // Without it, results must be Equal.
  bool flush_subnormals = false;
  bool needs_order = false;  // Of a scatter's updates, which a GPU keeps only when asked to.
};

// Expects that result from every variant of the backend.
void ExpectResult(const HloModule& module, absl::Span<const Literal> arguments, const Literal& expected,
                  const Expectation& expectation = {});

// The same for an entry computation without parameters, given as to ParseEntryOrDie and LiteralOrDie; several
// expected values stand for a tuple. It runs as it is, and again with its constants as arguments so that they are not
// folded.
void ExpectValues(std::string_view body, const std::vector<std::string>& expected, const Expectation& expectation = {},
                  std::string_view computations = "");

}  // namespace xla
