// A contraction seen as a batch of matrix products, and the walks over its axes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "xla/base/integers.h"
#include "xla/kernels/contraction.h"
#include "xla/kernels/contraction_ukernel.h"

namespace xla::kernels::contraction {

// The depth of a block, in words. At the least, updating c costs a few percent of a tile; at the most, a strip of a
// still fits the level 1 cache.
inline constexpr int64_t kMinBlockDepth = 256;
static_assert(kMinBlockDepth >= kMaxRepeatableDepth);
inline constexpr int64_t kMaxBlockDepth = 768;
// A transposed a is packed for this many vectors of columns.
inline constexpr int64_t kMinVectorsForStrips = 12;
inline constexpr int64_t kMinLongRowBytes = 1024;
// A block's depth and the start of a part are multiples of this, the most lanes that a vector has.
inline constexpr int64_t kDepthUnit = 16;
inline constexpr int64_t kMergedTogether = 1024;  // The results of a task that adds up partial sums.

inline int64_t Count(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

inline Axis Innermost(const Axes& axes) { return axes.empty() ? Axis{1, 0, 0, 0} : axes.back(); }

struct Offsets {
  int64_t a = 0, b = 0, c = 0;
};

// Calls visit(i, offsets, length) for each run along the innermost axis, among `count` positions of `axes` from `first`
// on. The offsets are those of the run's first position, and i counts from 0.
template <typename Visit>
void ForRuns(const Axes& axes, int64_t first, int64_t count, Visit visit) {
  const Axis inner = Innermost(axes);
  const int64_t outer_rank = std::max<int64_t>(0, std::ssize(axes) - 1);
  absl::InlinedVector<int64_t, 6> index(outer_rank);
  Offsets outer;
  int64_t position = first;
  if (first >= inner.size) {
    position = first % inner.size;
    for (int64_t d = outer_rank - 1, rest = first / inner.size; rest > 0; rest /= axes[d--].size) {
      index[d] = rest % axes[d].size;
      outer = {outer.a + index[d] * axes[d].a, outer.b + index[d] * axes[d].b, outer.c + index[d] * axes[d].c};
    }
  }
  for (int64_t i = 0; i < count; position = 0) {
    const int64_t length = std::min(count - i, inner.size - position);
    visit(i, Offsets{outer.a + position * inner.a, outer.b + position * inner.b, outer.c + position * inner.c}, length);
    i += length;
    for (int64_t d = outer_rank - 1; d >= 0; --d) {
      const int64_t step = index[d] + 1 < axes[d].size ? 1 : -index[d];
      index[d] += step;
      outer = {outer.a + step * axes[d].a, outer.b + step * axes[d].b, outer.c + step * axes[d].c};
      if (step == 1) break;
    }
  }
}

// The same with visit(i, offsets) for each position.
template <typename Visit>
void ForPositions(const Axes& axes, int64_t first, int64_t count, Visit visit) {
  ForRuns(axes, first, count, [&, inner = Innermost(axes)](int64_t i, Offsets at, int64_t length) {
    for (int64_t j = 0; j < length; ++j)
      visit(i + j, Offsets{at.a + j * inner.a, at.b + j * inner.b, at.c + j * inner.c});
  });
}

inline Offsets OffsetsAt(const Axes& axes, int64_t position) {
  Offsets found;
  ForPositions(axes, position, 1, [&](int64_t, Offsets offsets) { found = offsets; });
  return found;
}

// The size of the pieces, a multiple of `unit`, that cut `total` evenly into about `pieces`.
inline int64_t PieceSize(int64_t total, int64_t pieces, int64_t unit = 1) {
  return RoundUp(CeilDiv(total, pieces), unit);
}

template <typename Byte>
struct Array {
  Byte* data;
  Element element;

  int64_t element_bytes() const { return kElementBytes[static_cast<int>(element)]; }
  Byte* At(int64_t offset) const { return data + offset * element_bytes(); }
};
using Operand = Array<const std::byte>;

// Over a range of the summed positions.
struct Product {
  const Microkernel& kernel;
  Operand a, b;
  Array<std::byte> c;
  bool accumulates;
  Axes batch = {}, rows = {}, columns = {}, depth = {};
  int64_t first_depth = 0, depth_count = 0;

  // Whether the operand's elements are the microkernel's words.
  bool HoldsWords(const Operand& operand) const { return operand.element == c.element; }
  // Whether a transposed a is better left where it is than packed, for so many vectors of columns. From memory, the
  // hardware does not prefetch the steps of a strip that lie far apart.
  bool ReadsRowsInPlace(int64_t vectors, const Machine& machine) const {
    const int64_t step_bytes = std::abs(Innermost(depth).a) * a.element_bytes();
    const bool is_far = step_bytes >= kMinLongRowBytes && Count(depth) * step_bytes > 2 * machine.level2_bytes;
    return HoldsWords(a) && vectors < kMinVectorsForStrips && !is_far;
  }

  void SwapOperands() {
    std::swap(a, b);
    std::swap(rows, columns);
    for (Axes* axes : {&batch, &rows, &columns, &depth}) {
      for (Axis& axis : *axes) std::swap(axis.a, axis.b);
    }
  }
};

// Sets the results to zero. For Simplified axes, which may be empty.
void ClearResults(Axes axes, Array<std::byte> c);

struct Range {
  int64_t begin, end;
};

// The positions of `masked` outside which a is all zeros, to whole steps of `unit`.
Range NonzeroRange(const Machine& machine, Axes others, Axis masked, int64_t unit, Operand a);

// Contract, with every term multiplied.
absl::Status ContractDense(const Context& context, Arithmetic arithmetic, const Axes& axes, const void* a,
                           const void* b, void* c);

// Multiplies one line of the result at a time. This suits what has no matrix to reuse, such as a filter for each
// channel, or a single one.
absl::Status MultiplyByLines(const Context& context, Product product, double cycles);

// For a few rows, and one axis of columns that is contiguous in b and has at least kStreamColumns.
absl::Status MultiplyByStreaming(const Context& context, const Product& product, double cycles);

// Multiplies by register tiles, whose vectors lie along the columns or along the depth. `cycles` is an estimate.
absl::Status MultiplyByTiles(const Context& context, const Product& product, bool along_depth, double cycles);

}  // namespace xla::kernels::contraction
