// Usage: write_random_cases FIRST_SEED COUNT. Prints random programs with the evaluator's results, for
// tools/run_cases.py to run where this code cannot be built.
#include <algorithm>
#include <iostream>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "xla/analysis/reducers.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/printer.h"
#include "xla/testing/random_program.h"

namespace xla {
namespace {

std::string Json(const Literal& array, const Tolerance& tolerance) {
  const ErrorSpec error = tolerance.value_or(ErrorSpec());
  const std::string_view bytes(array.data<char>().data(), array.shape().bytes());
  return absl::StrFormat(R"({"type": "%s", "shape": [%s], "data": "%s", "rtol": %.17g, "atol": %.17g})",
                         TypeName(array.shape().element_type()), absl::StrJoin(array.shape().dimensions(), ", "),
                         absl::Base64Escape(bytes), error.rel, error.abs);
}

// On a GPU, the updates of one element apply in any order unless a flag asks for the evaluator's.
bool NeedsOrderedScatters(const HloModule& module) {
  return std::ranges::any_of(module.computations(), [](const HloComputation* computation) {
    return std::ranges::any_of(computation->instructions(), [](const HloInstruction* x) {
      return x->Is(HloOpcode::kScatter) && !PlainReducer(*x->callee());
    });
  });
}

void WriteCase(uint64_t seed) {
  const RandomProgram program = GenerateRandomProgram(seed);
  const Literal root = Evaluate(*program.module->entry_computation(), program.arguments).value();
  std::vector<std::string> inputs, expected;
  for (const Literal& argument : program.arguments) {
    if (!argument.shape().IsArray()) return;
    inputs.push_back(Json(argument, std::nullopt));
  }
  for (size_t i = 0; i < program.results.size(); ++i) {
    if (!program.results[i]->shape().IsArray()) return;
    expected.push_back(
        Json(program.results.size() == 1 ? root : root.tuple_elements()[i], program.tolerances.at(program.results[i])));
  }
  const std::string text =
      absl::StrReplaceAll(ToString(*program.module), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
  std::cout << absl::StrFormat(R"({"name": "random/%d", "hlo": "%s", "flags": "%s", "inputs": [%s], "expected": [%s]})",
                               seed, text, NeedsOrderedScatters(*program.module) ? "--xla_gpu_deterministic_ops" : "",
                               absl::StrJoin(inputs, ", "), absl::StrJoin(expected, ", "))
            << "\n";
}

}  // namespace
}  // namespace xla

int main(int count, char** arguments) {
  uint64_t first = 0, cases = 0;
  if (count != 3 || !absl::SimpleAtoi(arguments[1], &first) || !absl::SimpleAtoi(arguments[2], &cases)) return 2;
  for (uint64_t seed = first; seed < first + cases; ++seed) xla::WriteCase(seed);
}
