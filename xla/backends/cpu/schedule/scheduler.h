// Chooses schedules by a model of their cost on a machine.
#pragma once

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "xla/backends/cpu/schedule/schedule.h"
#include "xla/fusion/nest.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

// `nests` are those of the fusion.
Schedule ChooseSchedule(const HloInstruction& fusion, absl::Span<const std::unique_ptr<loops::LoopNest>> nests,
                        const Machine& machine, Site site);

LoopSchedule ChooseLoops(const loops::LoopNest& nest, const Domain& domain, const Machine& machine, Heat heat);

// What a vector of the access costs if its array is laid out to suit a vector axis over these dimensions of the nest;
// or nothing if it cannot be.
using RelayoutCost = absl::FunctionRef<std::optional<double>(const loops::Access& access, IntSpan axis)>;

struct VectorChoice {
  Ints axis;                              // Its dimensions, outermost first. None for scalar code.
  double cost;                            // Of the whole nest, in vector instructions.
  std::vector<double> access_costs = {};  // For one vector of each, in the present layouts.
};

// The best vector axis, if arrays can be given other layouts.
VectorChoice BestVectorAxis(const loops::LoopNest& nest, const Machine& machine, RelayoutCost relayout_cost);

// Whether a value in a tile fusion passes from one of its nests to another, and nowhere else.
bool IsScratch(const HloInstruction& value, const HloComputation& tile);

}  // namespace xla::cpu
