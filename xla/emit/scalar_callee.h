// Computations that take scalars: reducers, combiners, comparators and the callees of map.
#pragma once

#include <string>

#include "xla/emit/formula.h"

namespace xla {

// Whether `callee` has the form that the core asks for (see expand.h).
bool IsScalarCallee(const HloComputation& callee);
// Whether it computes only with single elements, perhaps inside tuples or under dimensions of size 1.
bool ActsOnSingleElements(const HloComputation& callee);

// The results of `callee` at each position of `arguments`, which have equal dimensions. If it acts on single elements
// this is elementwise arithmetic, and otherwise a loop.
formula::Terms MapElements(const HloComputation& callee, const formula::Terms& arguments);

// A new computation that takes scalars of `types`.
HloComputation* MakeScalarCallee(HloModule& module, const std::string& name, absl::Span<const PrimitiveType> types,
                                 absl::FunctionRef<formula::Terms(const formula::Terms& parameters)> results);

}  // namespace xla
