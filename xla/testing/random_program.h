// Seeded random programs over every operation and element type, for comparing a backend with the evaluator.
//
// The generator tracks how far two correct backends can disagree about each value (see random_scope.h). Most values
// must agree exactly, and none has a tolerance that was tuned to make a test pass.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/ir/module.h"
#include "xla/testing/literal_matchers.h"

namespace xla {

// Without a value, results must be Equal.
using Tolerance = std::optional<ErrorSpec>;

// Instructions are those of the entry computation of `module`.
struct RandomProgram {
  std::unique_ptr<HloModule> module;
  std::vector<Literal> arguments;
  // The elements of the root, which is a tuple unless there is just one.
  Instructions results;
  // For the results, and for other values that could be results.
  absl::flat_hash_map<const HloInstruction*, Tolerance> tolerances;
};

// The same on every machine.
RandomProgram GenerateRandomProgram(uint64_t seed);

}  // namespace xla
