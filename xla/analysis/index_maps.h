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

// Loop partitioning. In a fusion, a pad or concatenate computes all its pieces and selects one. A schedule avoids that
// by writing out a short loop, and by giving up to kMaxPartitions stretches of a long vector loop code of their own.
inline constexpr int64_t kMaxUnrolledPieces = 8;
inline constexpr int64_t kMaxPartitions = 3;
inline constexpr int64_t kMinExtentForRareEdges = 256;  // From here on, the vectors that span two pieces hardly count.
inline constexpr double kMinDominantShare = 0.75;       // Such a piece may as well be computed everywhere.
// The dimension of a concatenate, or the minor one of a pad that widens it at its ends. Otherwise -1.
int64_t PiecewiseDim(const HloInstruction& instruction);
// The longest loop that is written out for a pad or concatenate. It is longer for a stack of many thin pieces.
int64_t MaxUnrolledExtent(const HloInstruction& whole);
// The one short loop on which `index`, a position in `whole`, depends; or -1.
int UnrolledDim(const IndexPool& pool, const HloInstruction& whole, Index index, const Point& variables,
                IntSpan extents);

// Where an update puts the element `at` of its values, with the window's start clamped.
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
