#pragma once

#include "xla/machine/machine.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// A body that cannot write a large array's next value over its last one, such as a stencil, would copy it back on every
// trip. With two trips in the body, the second writes what the first read. Needs fused form, and each loop's number of
// trips as its integer configuration, if that is known.
Pass DoubleBuffer(const Machine& machine);

}  // namespace xla::cpu
