#pragma once

#include "xla/loops/schedule.h"
#include "xla/passes/pass.h"

namespace xla::loops {

// A body that cannot write a large array's next value over its last one, such as a stencil, would copy it back on every
// trip. With two trips in the body, the second writes what the first read. Needs fused form, and each loop's number of
// trips as its integer configuration, if that is known.
Pass AlternateBuffers(VectorUnit unit);

}  // namespace xla::loops
