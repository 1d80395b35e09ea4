#pragma once

#include "xla/passes/pass.h"

namespace xla {

// dot(a, b)  ->  reduce(multiply(broadcast(a), broadcast(b)))
Pass ExpandDots();
// Makes a dot of each convolution whose window is one element, with no stride, padding or groups.
Pass PointwiseConvolutionsToDots();

}  // namespace xla
