// Runs the passes of expand.h on a program, and checks what they leave.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/substitute.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"

namespace xla {

// The module is verified after each pass, and must be in the core after the last.
absl::Status BringToCore(HloModule& module);
std::unique_ptr<HloModule> InCore(std::string_view body, std::string_view computations = "");

// The results of the program in the core, with the types that they had before.
Literal EvaluateInCore(const HloModule& module, const std::vector<Literal>& arguments);

struct Inputs {
  RandomValues values = RandomValues::kAnyBits;
  std::optional<ErrorSpec> tolerance = std::nullopt;  // Without one, results must be Equal.
  std::vector<Literal> arguments = {};                // If given, they replace the random ones.
};
// The evaluator gives the same results before and after.
void ExpectSameValues(std::string_view body, std::string_view computations = "", const Inputs& inputs = {});

}  // namespace xla
