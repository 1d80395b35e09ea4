#pragma once

#include "xla/passes/pass.h"

namespace xla {

// dot(a, b)  ->  reduce(multiply(broadcast(a), broadcast(b)))
Pass ExpandDots();

}  // namespace xla
