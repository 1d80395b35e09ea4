// What can be known of a `while` in flat form (see flatten_tuples.h) without running it. A slot is an element of its
// state.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xla/analysis/value_range.h"

namespace xla {

// Whether the body hands the slot on unchanged.
bool IsInvariant(const HloInstruction& loop, int64_t slot);

// How often the body runs, if a counter that does not wrap is compared with a constant.
std::optional<int64_t> TripCount(const HloInstruction& loop);

// An integer scalar that is first + step * t on trip t, but for wrapping.
struct InductionVariable {
  WideInt first;
  WideInt step;
};
// For an instruction of the body that adds and subtracts counters and constants.
std::optional<InductionVariable> InductionVariableOf(const HloInstruction& loop, const HloInstruction& value);

// How a dynamic-slice or dynamic-update-slice in the body visits another whole layer of its array on each trip.
struct LayerWalk {
  int64_t dimension;
  int64_t first;
  bool is_backward;
};
std::optional<LayerWalk> LayerWalkOf(const HloInstruction& loop, const HloInstruction& access, int64_t trips);

// By slot, the values that the body sees in each counter. Empty if nothing is known.
using SlotRanges = std::vector<std::optional<ValueRange>>;
SlotRanges CounterRanges(const HloInstruction& loop);

}  // namespace xla
