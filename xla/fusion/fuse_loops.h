#pragma once

#include <vector>

#include "xla/fusion/fusion_groups.h"
#include "xla/fusion/stages.h"
#include "xla/passes/pass.h"

namespace xla::loops {

// Puts every operation that generated code computes into a kLoop fusion, which is one nest of loops (see nest.h).
// Stages over one iteration space share a nest: a producer with its consumers, sibling reductions, and a reduction with
// the elementwise work on its results.
//
// Needs flat tuples, no empty arrays, and no dot. Leaves outside fusions only control flow, tuples,
// custom calls, feeds, constants, uninitialised arrays, and reshapes that move no data.
Pass FuseLoops();

// The nests that such a pass would make of one computation, for OutlineGroups.
std::vector<FusionGroup> FindNests(const HloComputation& computation, const FusionRules& rules);

}  // namespace xla::loops
