#include "xla/analysis/index_maps.h"

#include <algorithm>

namespace xla::loops {
namespace {

// Each run of dimensions that keeps its size is mapped alone, so that the others need no division.
Point ReshapeSource(IndexPool& pool, IntSpan from, IntSpan to, const Point& at) {
  Point source;
  size_t next = 0;
  while (source.size() < from.size()) {
    size_t end = source.size() + 1;
    int64_t from_size = from[source.size()];
    int64_t to_size = 1;
    Index linear = Index::kZero;
    while (from_size != to_size) {
      if (to_size < from_size) {
        linear = pool.Add(at[next], linear, to[next]);
        to_size *= to[next++];
      } else {
        from_size *= from[end++];
      }
    }
    for (Index index : pool.Delinearize(linear, from.subspan(source.size(), end - source.size())))
      source.push_back(index);
  }
  return source;
}

// A bitcast is a reshape of the dimensions in the order of memory.
Point BitcastSource(IndexPool& pool, const Shape& from, const Shape& to, const Point& at) {
  Ints from_order = from.minor_to_major();
  Ints to_order = to.minor_to_major();
  std::ranges::reverse(from_order);
  std::ranges::reverse(to_order);
  Point in_memory;
  for (int64_t dim : to_order) in_memory.push_back(at[dim]);
  in_memory = ReshapeSource(pool, Pick(from.dimensions(), from_order), Pick(to.dimensions(), to_order), in_memory);
  Point source;
  for (int64_t place : InversePermutation(from_order)) source.push_back(in_memory[place]);
  return source;
}

// The point in the operand of a gather or scatter that goes with `at` in its result or update (of size `dims`).
Point WindowedPoint(IndexPool& pool, const HloInstruction& instruction, const HloInstruction& indices, IntSpan dims,
                    const Point& at, ReadStart read_start) {
  const IntSpan operand_dims = instruction.operand(0)->dims();
  const IntSpan window_dims = instruction.ints(Attr::kWindowDims);
  const IntSpan batching_dims = instruction.ints(Attr::kOperandBatchingDims);
  const int64_t vector_dim = instruction.integer(Attr::kIndexVectorDim);
  const bool has_vector_dim = vector_dim < indices.shape().rank();

  Point index_point;
  for (int64_t dim : Complement(std::ssize(dims), window_dims)) index_point.push_back(at[dim]);
  if (has_vector_dim) index_point.insert(index_point.begin() + vector_dim, Index::kZero);

  Point point(operand_dims.size());
  Ints window(operand_dims.size(), 1);
  const Ints spanned =
      Complement(std::ssize(operand_dims), Joined(instruction.ints(Attr::kCollapsedDims), batching_dims));
  for (size_t i = 0; i < spanned.size(); ++i) {
    point[spanned[i]] = at[window_dims[i]];
    window[spanned[i]] = dims[window_dims[i]];
  }
  for (size_t i = 0; i < batching_dims.size(); ++i) {
    point[batching_dims[i]] = index_point[instruction.ints(Attr::kIndicesBatchingDims)[i]];
  }
  const IntSpan index_map = instruction.ints(Attr::kIndexMap);
  for (int64_t i = 0; i < index_map.size(); ++i) {
    const int64_t dim = index_map[i];
    if (has_vector_dim) index_point[vector_dim] = pool.Constant(i);
    point[dim] = pool.Add(point[dim], read_start(indices, index_point, operand_dims[dim] - window[dim]));
  }
  return point;
}

// `at` in a window of size `window` on operand 0, whose starts are the last operands.
Point ShiftedPoint(IndexPool& pool, const HloInstruction& instruction, IntSpan window, const Point& at,
                   ReadStart read_start) {
  const InstructionSpan starts = instruction.operands().last(at.size());
  Point point = at;
  for (size_t i = 0; i < at.size(); ++i) {
    point[i] = pool.Add(at[i], read_start(*starts[i], {}, instruction.operand(0)->dims()[i] - window[i]));
  }
  return point;
}

Point PointOfSlice(IndexPool& pool, const HloInstruction& slice, Point at) {
  for (size_t i = 0; i < at.size(); ++i)
    at[i] = pool.Affine(at[i], slice.ints(Attr::kSliceStrides)[i], slice.ints(Attr::kSliceStarts)[i]);
  return at;
}

IntSpan FirstResultDims(const HloInstruction& instruction) {
  return instruction.shape().IsTuple() ? instruction.shape().tuple_shapes(0).dimensions() : instruction.dims();
}

}  // namespace

bool IsView(const HloInstruction& instruction) {
  if (instruction.Is(HloOpcode::kBitcast)) return instruction.type() == instruction.operand(0)->type();
  return HasTrait(instruction.opcode(), kMovesData) && !instruction.Is(HloOpcode::kConcatenate) &&
         !instruction.Is(HloOpcode::kDynamicUpdateSlice);
}

Point SourcePoint(IndexPool& pool, const HloInstruction& view, const Point& at, ReadStart read_start) {
  const IntSpan from = view.operand(0)->dims();
  const IntSpan dimensions = view.ints(Attr::kDimensions);
  Point source = at;
  switch (view.opcode()) {
    case HloOpcode::kBroadcast:
      source.resize(from.size());
      for (size_t i = 0; i < from.size(); ++i) source[i] = from[i] == 1 ? Index::kZero : at[dimensions[i]];
      return source;
    case HloOpcode::kTranspose:
      for (size_t i = 0; i < from.size(); ++i) source[dimensions[i]] = at[i];
      return source;
    case HloOpcode::kReverse:
      for (int64_t dim : dimensions) source[dim] = pool.Affine(at[dim], -1, from[dim] - 1);
      return source;
    case HloOpcode::kSlice:
      return PointOfSlice(pool, view, at);
    case HloOpcode::kPad:
      for (size_t i = 0; i < from.size(); ++i) {
        const int64_t step = from[i] == 1 ? 1 : view.ints(Attr::kPadInterior)[i] + 1;
        // Each element stands for a whole period around it, so that edges no wider than the holes need no clamp.
        const int64_t low = view.ints(Attr::kPadLow)[i];
        const Index shifted = pool.Affine(at[i], 1, std::clamp<int64_t>(low, 0, step - 1) - low);
        source[i] = pool.Div(pool.Clamp(shifted, 0, from[i] * step - 1), step);
      }
      return source;
    case HloOpcode::kReshape:
      return ReshapeSource(pool, from, view.dims(), at);
    case HloOpcode::kBitcast:
      return BitcastSource(pool, view.operand(0)->shape(), view.shape(), at);
    case HloOpcode::kDynamicSlice:
      return ShiftedPoint(pool, view, view.dims(), at, read_start);
    case HloOpcode::kGather:
      return WindowedPoint(pool, view, *view.operand(1), view.dims(), at, read_start);
    default:
      return source;
  }
}

std::vector<Point> PiecePoints(IndexPool& pool, const HloInstruction& concatenate, const Point& at) {
  const int64_t dim = concatenate.integer(Attr::kDimension);
  std::vector<Point> points;
  int64_t start = 0;
  for (const HloInstruction* piece : concatenate.operands()) {
    points.emplace_back(at)[dim] = pool.Clamp(pool.Affine(at[dim], 1, -start), 0, piece->dims()[dim] - 1);
    start += piece->dims()[dim];
  }
  return points;
}

int64_t PiecewiseDim(const HloInstruction& x) {
  if (x.Is(HloOpcode::kConcatenate)) return x.integer(Attr::kDimension);
  if (!x.Is(HloOpcode::kPad)) return -1;
  int64_t minor = x.shape().rank() - 1;
  while (minor >= 0 && x.dims()[minor] == 1) --minor;
  const bool widens = minor >= 0 && x.operand(0)->dims()[minor] > 1 && x.ints(Attr::kPadInterior)[minor] == 0 &&
                      (x.ints(Attr::kPadLow)[minor] > 0 || x.ints(Attr::kPadHigh)[minor] > 0);
  return widens ? minor : -1;
}

int64_t MaxUnrolledExtent(const HloInstruction& whole) {
  constexpr int64_t kMaxStackedPieces = 36;
  if (!whole.Is(HloOpcode::kConcatenate)) return kMaxUnrolledPieces;
  return std::clamp(2 * whole.operand_count(), kMaxUnrolledPieces, kMaxStackedPieces);
}

int UnrolledDim(const IndexPool& pool, const HloInstruction& whole, Index index, const Point& variables,
                IntSpan extents) {
  if (pool[index].variables.size() != 1) return -1;
  const auto dim = std::ranges::find(variables, pool[index].variables[0]) - variables.begin();
  return dim < std::ssize(extents) && extents[dim] <= MaxUnrolledExtent(whole) ? static_cast<int>(dim) : -1;
}

Point DestinationPoint(IndexPool& pool, const HloInstruction& update, const Point& at, ReadStart read_start) {
  if (update.Is(HloOpcode::kUpdateSlice)) return PointOfSlice(pool, update, at);
  if (update.Is(HloOpcode::kDynamicUpdateSlice))
    return ShiftedPoint(pool, update, update.operand(1)->dims(), at, read_start);
  return WindowedPoint(pool, update, *update.operand(ArrayCount(update)), update.operands().back()->dims(), at,
                       read_start);
}

IterationSpace IterationSpace::Of(const HloInstruction& instruction) {
  Ints dims = ToInts(FirstResultDims(instruction));
  Ints reduced;
  if (instruction.Is(HloOpcode::kReduce)) {
    dims = ToInts(instruction.operand(0)->dims());
    reduced = ToInts(instruction.ints(Attr::kDimensions));
  } else if (instruction.Is(HloOpcode::kReduceWindow)) {
    reduced = Complement(2 * std::ssize(dims), Sequence(std::ssize(dims)));
    dims = Joined(dims, instruction.ints(Attr::kWindowSizes));
  } else if (IsUpdate(instruction)) {
    dims = ToInts(UpdateValues(instruction, 0).dims());
  }
  IterationSpace space;
  for (int64_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim] == 1) continue;
    if (Contains(reduced, dim)) space.reduced.push_back(space.rank());
    space.extents.push_back(dims[dim]);
  }
  return space;
}

Point IterationSpace::ParallelCoordinates(const Point& coordinates) const {
  Point kept;
  for (int64_t dim : ParallelDims()) kept.push_back(coordinates[dim]);
  return kept;
}

Ints WithoutOnes(IntSpan dims) {
  Ints rest = ToInts(dims);
  std::erase(rest, 1);
  return rest;
}

Point PointIn(IntSpan dims, absl::Span<const Index> coordinates) {
  Point point;
  size_t next = 0;
  for (int64_t size : dims) point.push_back(size == 1 ? Index::kZero : coordinates[next++]);
  return point;
}

Point CoordinatesOf(IntSpan dims, const Point& point) {
  Point coordinates;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != 1) coordinates.push_back(point[i]);
  }
  return coordinates;
}

Point ReducedPoint(IndexPool& pool, const HloInstruction& reduction, const Point& coordinates) {
  if (reduction.Is(HloOpcode::kReduce)) return PointIn(reduction.operand(0)->dims(), coordinates);
  const IntSpan dims = FirstResultDims(reduction);
  const Point both = PointIn(Joined(dims, reduction.ints(Attr::kWindowSizes)), coordinates);
  Point point(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    point[i] = pool.Dot({both[i], both[dims.size() + i]},
                        {reduction.ints(Attr::kWindowStrides)[i], reduction.ints(Attr::kWindowDilations)[i]});
  }
  return point;
}

}  // namespace xla::loops
