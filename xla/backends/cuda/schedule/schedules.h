// The ways in which a GPU's threads share the iterations of a fusion. Each adds its launches to `sequence`.
#pragma once

#include <cstdint>

#include "xla/backends/cuda/schedule/kernel.h"
#include "xla/fusion/nest.h"

namespace xla::gpu {

// For a nest without reductions or a scatter. Threads follow the memory order of the first output, and each takes up
// to `most_lanes` adjacent elements as one vector.
void EmitLoop(const loops::LoopNest& nest, int most_lanes, KernelSequence& sequence);

// For a fusion whose outputs are slices of arrays of one size. Each element is computed once, and goes to the slices
// that cover it.
void EmitSlices(const HloInstruction& fusion, KernelSequence& sequence);

// For a nest like EmitLoop's, some of whose operands lie in another order than its first output. They pass through
// square tiles of shared memory, so that both reads and writes coalesce. Declines if a side of the tile would be
// mostly empty, or if the operands disagree on the order.
bool TryEmitTranspose(const loops::LoopNest& nest, KernelSequence& sequence);

// For a nest with reductions. Threads that share a row merge their values with warp shuffles, and those that share a
// column through shared memory. If the results are too few to keep the GPU busy, blocks write partial results and a
// second kernel merges them. No atomics are used, so every run gives the same bits.
void EmitReduction(const loops::LoopNest& nest, KernelSequence& sequence);

// For a sum of products whose factors each ignore some dimensions, as in a product of matrices. A block computes a
// tile of the result from tiles of the factors in shared memory. Declines if little would be reused.
bool TryEmitProduct(const loops::LoopNest& nest, KernelSequence& sequence);

// For a nest with a scatter: a thread for each update, with atomics unless the indices are unique. Where atomics cannot
// do, or would let `deterministic` results vary, a thread takes one element of each window, in order.
void EmitScatter(const loops::LoopNest& nest, bool deterministic, KernelSequence& sequence);

}  // namespace xla::gpu
