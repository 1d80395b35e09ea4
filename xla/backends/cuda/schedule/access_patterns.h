// How a loop nest moves through memory, from which the schedules decide which way neighbouring threads go.
#pragma once

#include <cstdint>
#include <vector>

#include "xla/backends/cuda/schedule/kernel.h"
#include "xla/fusion/nest.h"

namespace xla::gpu {

// Dimensions of an iteration space that are walked as one, the slowest first.
struct DimGroup {
  DimGroup(const loops::LoopNest& nest, Ints members);

  int64_t size() const { return Product(extents); }
  // Sets these dimensions of `coordinates` to those of the `position`th element.
  void Place(IndexPool& pool, Index position, Point& coordinates) const;

  Ints dims;
  Ints extents;
};

// The stride along a dimension that picks elements by the values of others.
inline constexpr int64_t kScatteredStride = int64_t{1} << 40;

struct AccessPattern {
  const loops::Access* access;
  Index offset;  // In the nest's pool.
  // By dimension of the iteration space. If the offset is not affine, they are typical ones.
  Ints strides;
  bool is_affine;
  double bytes;  // Of the elements that it touches.

  // The dimensions by growing stride, and last those that it does not depend on.
  Ints FastestFirst() const;
};

// Of the reads and the writes, in the nest's order.
std::vector<AccessPattern> PatternsOf(const loops::LoopNest& nest);

// Whether each `lanes` elements of the group are either one element of the array, or one aligned vector of it.
bool MovesWholeVectors(const loops::LoopNest& nest, const AccessPattern& pattern, const DimGroup& group, int lanes);

// A rough count of the instructions of one iteration.
int64_t IterationCost(const loops::LoopNest& nest);
// Whether it has a function whose code is so long that several copies would crowd the instruction cache and registers.
bool HasBulkyFunction(const loops::LoopNest& nest);

}  // namespace xla::gpu
