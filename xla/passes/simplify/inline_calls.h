#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Replaces each `call` and `fusion` by its callee's instructions. Fails if that would take millions of them.
Pass InlineCalls();

}  // namespace xla
