// Machine code for each elementwise operation, which the code generator makes while ferrule is built. So interpreted
// and compiled code share one definition of every operation, and give the same bits.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "xla/executable/calling_convention.h"

namespace xla::cpu {

inline constexpr int kOperationLanes = 8;

struct CompiledOperation {
  int64_t machine;   // A position in CpuMachines().
  uint64_t key;      // See ElementwiseOp.
  CpuFunction loop;  // An ElementwiseLoop.
};

// Ordered by machine and key.
absl::Span<const CompiledOperation> CompiledOperations();

}  // namespace xla::cpu
