// Helpers for tests of passes. They need no backend.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "xla/passes/pass.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"
#include "xla/testing/random_program.h"

namespace xla {

struct ValueCheck {
  RandomValues values = RandomValues::kAnyBits;
  int seeds = 4;                                      // How many sets of random arguments are tried.
  std::vector<std::vector<Literal>> arguments = {};   // Sets that are tried as well.
  std::optional<ErrorSpec> tolerance = std::nullopt;  // Without one, results must be Equal.
};

// Runs the passes, and returns whether any changed the module. The test fails unless each succeeds and leaves a module
// that verifies, and the evaluator gives the same results afterwards. Arguments and results are matched leaf by leaf,
// so a pass may flatten tuples.
bool RunAndCompare(const PassList& passes, HloModule& module, const ValueCheck& check = {});

// In elements.
int64_t LargestArray(const HloModule& module);

// Readies a program for RunAndCompare, with only the results that all correct backends give exactly. False if it is too
// large, or depends on layouts.
bool KeepExactResults(RandomProgram& program, int64_t max_elements);

// The instruction and all that it depends on, on one line: "add(x, negate(2))". A parameter appears by its name, and a
// scalar constant or a broadcast of one by its value. Shapes and attributes are left out.
std::string Expression(const HloInstruction& instruction);

}  // namespace xla
