#pragma once

#include "xla/passes/pass.h"

namespace xla {

// A scatter into a fill, with one window for each member of its batch, becomes a select by position. That fuses with
// its users, so the array is not stored. The gradient of a cross-entropy has one that is as large as the logits.
Pass OneHotScattersToSelects();

}  // namespace xla
