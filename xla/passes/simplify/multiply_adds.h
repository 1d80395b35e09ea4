#pragma once

#include "xla/passes/pass.h"

namespace xla {

// add(multiply(a, b), c)  ->  fma(a, b, c), where nothing else uses the product and c is no product. Runs once, while
// the barriers stand and before fusion can copy anything, so that all copies of an instruction round alike.
Pass FormMultiplyAdds();

}  // namespace xla
