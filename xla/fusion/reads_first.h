// An array can be overwritten in place only once all that read it have run. This finds an order in which they have.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "xla/ir/module.h"

namespace xla::loops {

// What runs as a whole: a stage, a fusion, or an instruction that stays as it is.
struct Work {
  std::vector<const HloInstruction*> inputs;
  std::vector<const HloInstruction*> overwritten;  // The arrays whose memory it would like to reuse.
  bool only_renames = false;                       // As a tuple does, or a reshape that moves no data.
};

// The arrays that an update, a loop or a conditional may change in place.
std::vector<const HloInstruction*> OverwrittenArrays(const HloInstruction& x);

// Of an instruction that stays as it is.
Work WorkOf(const HloInstruction& x);

struct PlacedWork {
  int number;
  std::vector<int> readers;  // Of what it overwrites, as far as they come before it.
};

// Keeps `order`, which respects dependencies and side effects, but moves the readers of an array, with what they need,
// ahead of its overwriter. `providers` gives, by instruction, the work that makes it.
std::vector<PlacedWork> PutReadsFirst(const HloComputation& computation, absl::Span<const Work> work,
                                      absl::Span<const int> providers, absl::Span<const int> order);

}  // namespace xla::loops
