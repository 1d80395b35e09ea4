#pragma once

#include "xla/machine/machine.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// Gives the arrays between kLoop fusions, loop state included, the layouts that put each fusion's best vector axis in
// memory order. The heaviest fusion chooses first. Arrays that anything else sees stay row-major; a fusion that reads
// such an array many times over gets a copy in the layout that it wants. So does a loop, for state that it works on in
// every trip.
Pass AssignLayouts(const Machine& machine);

}  // namespace xla::cpu
