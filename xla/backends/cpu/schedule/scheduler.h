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

LoopSchedule ChooseLoops(const loops::LoopNest& nest, const Domain& domain, const Machine& machine, bool is_hot);

// The dimension that is best as the vector axis, if the arrays for which `is_free` holds can be given any layout.
std::optional<int> BestVectorDim(const loops::LoopNest& nest, const Machine& machine,
                                 absl::FunctionRef<bool(const loops::Access&)> is_free);

// Whether a value in a tile fusion passes from one of its nests to another, and nowhere else.
bool IsScratch(const HloInstruction& value, const HloComputation& tile);

}  // namespace xla::cpu
