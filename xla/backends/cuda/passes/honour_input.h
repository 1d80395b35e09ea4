// Carries the layouts and fusions of the input past the shared passes, which would drop the first and inline the
// second.
#pragma once

#include "xla/passes/pass.h"

namespace xla::gpu {

// "pin-input". Notes each layout in an opt-barrier, and hides each fusion in a custom call whose callee the shared
// passes still expand. Then it does what NormalizeLayouts does. The state of a loop and complex arrays keep no layout,
// and a fusion with complex operands or results, or with calls or control flow in it, is left to be inlined.
// Layouts are dropped if all of them only follow from transposes, as in the text that JAX writes.
Pass PinInput();

// "restore-input". Gives the noted layouts back, by a copy where a value has another already, and removes all barriers.
// A hidden fusion comes back under its name, as one loop nest or fusion of slices if it can be one, and else as
// several. Needs core operations, and no dot or convolution.
Pass RestoreInput();

}  // namespace xla::gpu
