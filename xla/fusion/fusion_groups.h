// What the fusion passes share: growing groups of instructions without making a cycle, and turning them into fusions.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "xla/analysis/match.h"
#include "xla/ir/module.h"

namespace xla::loops {

// A graph without cycles, built in dependency order, whose nodes can take in later work.
class FusionGraph {
 public:
  int AddNode(absl::Span<const int> inputs);
  // For an instruction that stays as it is. One with a side effect also follows the previous such instruction.
  int AddFixedNode(const HloInstruction& instruction, absl::Span<const int> inputs);
  // Gives `node` the further inputs, unless one of them depends on it. Gives up, and refuses, after a bounded search.
  bool TryJoin(int node, absl::Span<const int> inputs);

 private:
  std::vector<std::vector<int>> users_;
  int last_side_effect_ = -1;
};

struct FusionGroup {
  Instructions members;  // In any order, and with repeats. An instruction may be a member of several groups.
  Instructions outputs;  // The members whose values the rest of the computation takes from this group.
  Attributes attributes;
};

// Replaces each group by a fusion that gives a tuple. The new order lets the readers of an array run before the
// operation that would like to overwrite it.
void OutlineGroups(HloModule& module, HloComputation& computation, std::vector<FusionGroup> groups);

// The same in each control flow computation, for the groups that `find` gives. Says whether there were any.
bool OutlineEverywhere(HloModule& module, absl::FunctionRef<std::vector<FusionGroup>(const HloComputation&)> find);

// A kTile fusion of the given fusions. `users` are those of their computation.
FusionGroup GroupOfNests(const Instructions& nests, const std::vector<Instructions>& users);

}  // namespace xla::loops
