// Chooses the register tile of a nest of reductions: which outer axis to unroll and jam, and by how much.
#pragma once

#include "xla/backends/cpu/schedule/access_plan.h"

namespace xla::cpu {

// Sets the jam of a schedule that has its order and its lanes, if that gains enough, and may change the length of its
// vectors to suit. No sum changes its order.
void ChooseJam(const NestAxes& space, const AccessPlan& plan, LoopSchedule& schedule);

}  // namespace xla::cpu
