#pragma once

#include "xla/passes/pass.h"

namespace xla {

// A product, a sort or a transform of which only a slice is ever used, as for the last token's logits, computes only
// that part. So does all that lies between it and the slice.
Pass ComputeOnlyUsedParts();

}  // namespace xla
