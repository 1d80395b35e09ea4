#include "xla/passes/copy_budget.h"

#include <algorithm>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "xla/ir/program_size.h"

namespace xla {
namespace {

// In instructions. One takes the memory of about four elements of a tuple's shape.
int64_t SizeOf(const HloComputation& computation) {
  constexpr int64_t kElementsPerInstruction = 4;
  int64_t elements = 0;
  for (const HloInstruction* x : computation.instructions()) elements += TupleElementsIn(x->shape());
  return computation.size() + elements / kElementsPerInstruction;
}

}  // namespace

absl::Status CheckCopyBudget(const HloModule& module, bool (*copies_callees)(const HloInstruction&)) {
  constexpr int64_t kMaxAddedInstructions = int64_t{1} << 21;  // They take about half a gigabyte.
  constexpr int64_t kSaturated = int64_t{1} << 40;             // Far past that, and safe to add up.
  absl::flat_hash_set<const HloComputation*> staying = {module.entry_computation()};
  absl::flat_hash_map<const HloComputation*, int64_t> expanded_size;
  int64_t added = 0;
  for (const HloComputation* computation : module.computations()) {
    int64_t size = SizeOf(*computation);
    added -= size;
    for (const HloInstruction* instruction : computation->instructions()) {
      for (const HloComputation* callee : instruction->callees()) {
        if (copies_callees(*instruction)) {
          size = std::min(size + expanded_size.at(callee), kSaturated);
        } else {
          staying.insert(callee);
        }
      }
    }
    expanded_size[computation] = size;
  }
  for (const HloComputation* computation : module.computations()) {
    if (staying.contains(computation)) added = std::min(added + expanded_size.at(computation), kSaturated);
  }
  if (added <= kMaxAddedInstructions) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the program is too large: copying its computations to each place that calls them would add more than ",
      kMaxAddedInstructions, " instructions; use a while loop for repeated work"));
}

}  // namespace xla
