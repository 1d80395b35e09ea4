// Usage: write_random_cases FIRST_SEED COUNT. Prints random programs with the evaluator's results, for
// tools/run_cases.py to run where this code cannot be built.
#include <iostream>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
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
  std::cout << absl::StrFormat(R"({"name": "random/%d", "hlo": "%s", "inputs": [%s], "expected": [%s]})", seed, text,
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
