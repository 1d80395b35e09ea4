// A loop of small kernels as one kernel of one block, with barriers where the launches were. Its state is in shared
// memory, as far as that has room.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "xla/backends/cuda/schedule/kernel.h"

namespace xla::gpu {

// A kernel, a loop of known length, or a conditional.
struct SerialStep {
  std::optional<Kernel> kernel = {};
  int64_t trips = 0;
  BufferId selector = {};
  PrimitiveType selector_type = PRED;
  std::vector<std::vector<SerialStep>> parts = {};  // The body, or the branches.
};
using SerialSteps = std::vector<SerialStep>;

// Adds a kernel that copies.
void AddCopy(BufferId to, BufferId from, int64_t bytes, SerialSteps& steps);

struct SerialLoop {
  SerialSteps condition;  // Without it, the kernel makes just so many trips.
  SerialSteps body;
  std::optional<BufferId> predicate;  // Which the condition leaves.
  std::vector<BufferId> state;        // Any other buffer that it writes is of no use outside a trip.
};

// Adds a kernel whose one scalar is the most trips that it makes, and gives the greatest such number that keeps a
// launch short, since it cannot be cancelled. Declines if the loop has work for more than a block.
std::optional<int64_t> TryEmitLoopKernel(const SerialLoop& loop, absl::FunctionRef<int64_t(BufferId)> bytes_of,
                                         KernelSequence& sequence);

}  // namespace xla::gpu
