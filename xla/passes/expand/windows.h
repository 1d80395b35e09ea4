// What ExpandWindows knows of a reduce-window, for the passes that must agree with it.
#pragma once

#include <cstdint>
#include <optional>

#include "xla/emit/formula.h"

namespace xla {

// The dimension along which each window holds an element and all before it, or all after it, unless it is very short.
std::optional<int64_t> CumulativeDimension(const HloInstruction& x);

// A value that leaves a total as it is. The initial value should be one, but programs do start sums elsewhere.
formula::Term Neutral(const HloComputation& reducer, formula::Term init);

}  // namespace xla
