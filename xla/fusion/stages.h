// The first half of fusion: deciding which values are stored, and which are computed where they are used.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "xla/analysis/index_maps.h"
#include "xla/ir/module.h"

namespace xla::loops {

// One stored value (or the results of one reduction or scatter), with all that is computed inside its loops.
struct Stage {
  HloInstruction* root;
  IterationSpace space;
  Point variables;       // Stages with equal extents have the same ones.
  Instructions members;  // Includes the root.
  // What it reads from memory, and whether always at its own coordinates, so that the two may share their loops.
  std::vector<std::pair<HloInstruction*, bool>> reads;
};

struct Stages {
  std::vector<Stage> stages;
  std::vector<int> stage_of;    // By instruction: the stage that it is the root or a result of, or -1.
  std::vector<bool> is_stored;  // By instruction.
  // By instruction: whether something that is not in a stage uses it.
  std::vector<bool> has_outside_user;
};

// What it would take to compute a value inside the loops of all that use it.
struct Recomputation {
  const HloInstruction& value;
  int cost = 0;            // Of one element, from the nearest values that are surely stored. See OperationCost.
  double evaluations = 0;  // Of elements, by all users.
  bool is_spread = false;  // Whether one user alone evaluates more elements than there are.
  bool is_stored = false;  // Whether it is in memory anyway.
};

// What a target wants of fusion. These defaults are the CPU's.
class FusionRules {
 public:
  virtual ~FusionRules() = default;

  // Views are not asked about. By default, no more than a few cheap operations are repeated.
  virtual bool ShouldRecompute(const Recomputation& recomputation) const;
  // Whether `value` may be computed in the loops that `root` started. By default, a scatter that does not take whole
  // rows leaves slow work to loops that can use vectors and threads.
  virtual bool MayShareLoops(const HloInstruction& value, const HloInstruction& root) const;
  // Whether the stage should join a nest of its size with which it shares no array.
  virtual bool JoinsUnrelated(const Stage& /*stage*/) const { return false; }
  // Whether the schedule gives the pieces of pads and concatenates loops of their own, as index_maps.h describes.
  virtual bool PartitionsLoops() const { return true; }
  // A limit on the distinct operands and the outputs of one fusion, together.
  virtual std::optional<size_t> MaxBuffers() const { return std::nullopt; }
};

// A value is computed in a bounded number of places, so no chain of shared producers is repeated exponentially. A stage
// has a bounded number of members. A bitcast or a row-major reshape that must be stored is left out of all stages: it
// is another name for its operand's memory. So is a scan.
Stages FindStages(const HloComputation& computation, const FusionRules& rules = {});

}  // namespace xla::loops
