// Chooses the regions that are worth tiling, and the size of their tiles.
#pragma once

#include <vector>

#include "xla/backends/cpu/passes/region.h"

namespace xla::cpu {

// In the order of the computation. Sets Attr::kIsRepeated where it is needed.
std::vector<Region> FindRegions(const HloComputation& computation, const Surroundings& where);

}  // namespace xla::cpu
