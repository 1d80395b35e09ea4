// Merges the partial results of the threads that share a reduction. A team's size is a power of two, and the whole
// block must take part.
#pragma once

#include <cstdint>

#include "xla/backends/cuda/schedule/fusion_emitter.h"
#include "xla/fusion/accumulators.h"

namespace xla::gpu {

// A thread's place in a block of `teams` teams of `size` threads.
struct Team {
  int64_t teams;
  int64_t size;
  Index number;
  Index member;
};

// For a team of adjacent threads, in a block of whole warps. The lanes of the values are merged too. It uses warp
// shuffles, and a slot of shared memory for each warp of a larger team. With kDown the team's first thread gets the
// result, and with kXor all do.
Values MergeRow(KernelBuilder& builder, loops::Accumulators& accumulators, const Team& team, loops::WarpShuffle mode,
                Values partial);

// For teams whose threads take turns. Lanes stay apart, and the first thread gets the result. It takes less than two
// slots of shared memory for each thread.
Values MergeColumn(KernelBuilder& builder, FusionEmitter& elements, loops::Accumulators& accumulators, const Team& team,
                   Values partial);

// `next` where `counts`, which may be kNoValue, and else `running`; with the lanes of the latter.
Values TakeIf(KernelBuilder& builder, Value counts, const Values& next, Values running);

}  // namespace xla::gpu
