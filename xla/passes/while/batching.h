// Does an operation for many sets of operands at once, as JAX's vmap does. The new dimension comes first.
#pragma once

#include <cstdint>
#include <vector>

#include "xla/passes/rewriter.h"

namespace xla {

// `is_batched` says, by operand, which have the new dimension. At least one does.
bool CanBatch(const HloInstruction& x, const std::vector<bool>& is_batched);
HloInstruction* Batch(Emitter& e, const HloInstruction& x, int64_t count, Instructions operands,
                      const std::vector<bool>& is_batched);

// `x`, `count` times over.
HloInstruction* Repeated(Emitter& e, HloInstruction* x, int64_t count);

}  // namespace xla
