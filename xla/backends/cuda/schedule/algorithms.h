// Kernels for the operations that are not loop nests. Their arrays are row-major, and have core types.
#pragma once

#include "xla/backends/cuda/schedule/kernel.h"
#include "xla/ir/module.h"

namespace xla::gpu {

// Always stable. The result is a permutation of the input even if the comparator is no order.
void EmitSort(const HloInstruction& sort, KernelSequence& sequence);
void EmitTopK(const HloInstruction& topk, KernelSequence& sequence);

// For a prefix-scan. The order of its operations depends only on the shape.
void EmitScan(const HloInstruction& window, KernelSequence& sequence);

// For a packed-fft. It takes O(n log n) time for every length.
void EmitFft(const HloInstruction& call, KernelSequence& sequence);

// An array as the lines along one of its dimensions.
struct Lines {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  static Lines Along(IntSpan dims, int64_t dimension) {
    return {Product(dims.first(dimension)), dims[dimension], Product(dims.subspan(dimension + 1))};
  }
  Lines WithLength(int64_t other) const { return {outer, other, inner}; }
  int64_t count() const { return outer * inner; }
  int64_t elements() const { return count() * length; }
  // Whether neighbours in memory belong to different lines, so that neighbouring threads should too.
  bool are_interleaved() const { return inner > 1; }

  Index Offset(IndexPool& pool, Index line, Index i) const {
    return pool.Dot({pool.Div(line, inner), i, pool.Mod(line, inner)}, {length * inner, inner, 1});
  }
};

}  // namespace xla::gpu
