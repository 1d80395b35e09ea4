// Which element of its operand an operation reads for a given element of its result. The same for every target.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "xla/analysis/index.h"
#include "xla/analysis/match.h"
#include "xla/ir/module.h"

namespace xla::loops {

// The integer at `at` in `indices`, clamped to [0, highest].
using ReadStart = absl::FunctionRef<Index(const HloInstruction& indices, const Point& at, int64_t highest)>;

// Whether each element of the result is an element of operand 0 (or, for a pad, operand 1).
bool IsView(const HloInstruction& instruction);

// Where a view reads operand 0. In a pad's padding this is some point of the operand.
Point SourcePoint(IndexPool& pool, const HloInstruction& view, const Point& at, ReadStart read_start);

// Where a concatenate reads each of its operands. In all but one of them, this is just some point.
std::vector<Point> PiecePoints(IndexPool& pool, const HloInstruction& concatenate, const Point& at);

// Where a dynamic-update-slice or a scatter puts the element `at` of its update, with the window's start clamped.
Point DestinationPoint(IndexPool& pool, const HloInstruction& update, const Point& at, ReadStart read_start);

// The loops of one operation: those of a reduce's operand, of a reduce-window's result and then its window, of an
// update, or else of the result. Dimensions of size 1 have no loop.
struct IterationSpace {
  static IterationSpace Of(const HloInstruction& instruction);

  int rank() const { return static_cast<int>(extents.size()); }
  bool IsReduced(int dim) const { return Contains(reduced, dim); }
  Ints ParallelDims() const { return Complement(rank(), reduced); }
  // The coordinates of the dimensions that are not reduced.
  Point ParallelCoordinates(const Point& coordinates) const;
  bool operator==(const IterationSpace&) const = default;

  Ints extents;
  Ints reduced;  // In order.
};

Ints WithoutOnes(IntSpan dims);
// The point of an array of size `dims`, given the coordinates of the dimensions that are not of size 1.
Point PointIn(IntSpan dims, absl::Span<const Index> coordinates);
// The inverse of PointIn.
Point CoordinatesOf(IntSpan dims, const Point& point);

// Where a reduce or reduce-window reads its arrays, at the given coordinates of its iteration space.
Point ReducedPoint(IndexPool& pool, const HloInstruction& reduction, const Point& coordinates);

}  // namespace xla::loops
