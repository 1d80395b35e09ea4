#include "xla/backends/cpu/schedule/access_plan.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

namespace xla::cpu {
namespace {

using loops::Access;
using loops::Index;

constexpr double kCostPerTableRegister = 3;
constexpr int kMaxTransposedOperations = 12;  // With more, the rows of a square share their code.
constexpr int kMaxRolledSquares = 4;
constexpr int kMinTransposedLanes = 8;
constexpr int kMaxTransposedLanes = 16;         // The code grows with their square.
constexpr int kMaxInterleavedOperations = 400;  // The short axis is written out.
// An axis through the fields of records is written out too, within these bounds.
constexpr int64_t kMaxFields = 16;
constexpr int kMaxFieldOperations = 200;
constexpr int64_t kMinRecords = 64;

}  // namespace

AccessPlan::AccessPlan(const NestAxes& space, const Axis& vector)
    : space_(space),
      nest_(space.nest()),
      machine_(space.machine()),
      pool_(nest_.pool()),
      width_(space.width()),
      vector_(vector),
      interleaved_(InterleavedAxis()),
      transposed_(interleaved_ ? nullptr : TransposedAxis()),
      fields_(FieldAxis()) {}

std::vector<double> AccessPlan::Costs() const {
  std::vector<double> costs(nest_.accesses().size(), 1);
  const Axis* fields = interleaved_ ? interleaved_ : fields_;
  for (size_t i = 0; i < costs.size(); ++i) {
    if (vector_.is_reduced && !nest_.accesses()[i].is_inner) continue;
    costs[i] = AccessCost(i);
    if (costs[i] > 1 && ReadsFields(i, fields)) costs[i] = std::min(costs[i], FieldCost(i, fields));
  }
  return costs;
}

bool AccessPlan::IsDense(int64_t lanes) const {
  for (size_t i = 0; i < space_.offsets().size(); ++i) {
    const Access::Kind kind = nest_.accesses()[i].kind;
    const Stride stride = LaneStride(i, lanes);
    if (kind == Access::kWrite ? stride != 0 && stride != 1 : kind == Access::kRead && IsSparse(stride)) return false;
    if (kind == Access::kRead && HasEdges(i) && !CanMask(i, stride)) return false;
  }
  return true;
}

bool AccessPlan::RollsSquares() const {
  return nest_.inner_operations() + space_.offsets().size() > kMaxTransposedOperations;
}

// For each register of a vector, if the lanes read or write at the same distances from each other in every vector.
std::optional<double> AccessPlan::PatternCost(size_t access, int lanes) const {
  const int64_t granule = vector_.Granule(lanes);
  const Ints extents = Pick(nest_.space().extents, vector_.dims);
  const Index lane = pool_.Variable({0, lanes - 1}), first = pool_.Variable({0, (Product(extents) - lanes) / granule});
  const loops::Point at = pool_.Delinearize(pool_.Add(lane, first, granule), extents);
  Index offset = space_.offsets()[access];
  for (size_t i = 0; i < at.size(); ++i) {
    offset = pool_.Substitute(offset, nest_.variables()[vector_.dims[i]], at[i]);
    if (pool_.DependsOn(offset, nest_.variables()[vector_.dims[i]])) return std::nullopt;
  }
  const Index pattern = loops::VaryingPart(pool_, offset, lane);
  if (pool_[pattern].variables.size() > 1) return std::nullopt;
  if (pattern == lane || nest_.accesses()[access].kind == Access::kNumber) return 1;
  if (pattern == Index::kZero || pattern == offset) return 0.5;
  double cost = 0;
  for (int begin = 0; begin < lanes; begin += width_) {
    Ints places;
    for (int i = begin; i < std::min(lanes, begin + width_); ++i)
      places.push_back(pool_[pool_.Substitute(pattern, lane, pool_.Constant(i))].constant);
    const int64_t runs = std::ssize(loops::CoverWithRuns(std::move(places)).starts);
    if (runs > machine_.max_shuffled_stride) return std::nullopt;
    cost += 2.0 * static_cast<double>(runs);
  }
  return cost / static_cast<double>(CeilDiv(lanes, width_));
}

// The step in memory from lane to lane. An offset with a division may still be even within each aligned vector.
Stride AccessPlan::LaneStride(size_t access, int64_t lanes) const {
  const Index variable = space_.VariableOf(vector_);
  if (const Stride stride = pool_.Stride(pool_.WithoutClamps(space_.offsets()[access], variable), variable))
    return stride;
  if (vector_.is_dynamic || vector_.extent % lanes != 0) return std::nullopt;
  const Index lane = pool_.Variable({0, lanes - 1});
  const Index vector = pool_.Variable({0, (pool_[variable].range.max + 1) / lanes - 1});
  const Index offset = pool_.Substitute(space_.offsets()[access], variable, pool_.Add(lane, vector, lanes));
  return pool_.DependsOn(offset, variable) ? std::nullopt : pool_.Stride(offset, lane);
}

// Whether a vector at the edge of a piece needs a mask or a gather.
bool AccessPlan::HasEdges(size_t access) const {
  return pool_.WithoutClamps(space_.offsets()[access], space_.VariableOf(vector_)) != space_.offsets()[access];
}

bool AccessPlan::CanMask(size_t access, Stride stride) const {
  return stride == 1 && machine_.HasMaskedLoads(ByteWidth(nest_.ShapeOf(nest_.accesses()[access]).element_type()));
}

bool AccessPlan::IsSparse(Stride stride) const { return !stride || std::abs(*stride) > machine_.max_shuffled_stride; }

bool AccessPlan::IsTransposedRead(size_t access, const Axis& other) const {
  const auto step = [&](const Axis& axis) { return space_.Step(access, axis).value_or(0); };
  return nest_.accesses()[access].kind == Access::kRead && IsReadAsSquare(step(vector_), step(other));
}

// The side of the squares, or 0 if they would be too small.
int AccessPlan::SquareOf(const Axis& other) const {
  const auto side = static_cast<int>(
      std::bit_floor<uint64_t>(std::min<int64_t>({width_, kMaxTransposedLanes, vector_.extent, other.extent})));
  return side >= std::min(width_, kMinTransposedLanes) && space_.parallel_size() >= 4.0 * side * side ? side : 0;
}

const Axis* AccessPlan::TransposedAxis() const {
  if (!nest_.reductions().empty() || nest_.is_scatter() || space_.is_packed()) return nullptr;
  for (const Axis& other : space_.axes()) {
    if (&other == &vector_ || SquareOf(other) == 0) continue;
    const auto count = std::ranges::count_if(Sequence(std::ssize(space_.offsets())),
                                             [&](int64_t i) { return IsTransposedRead(i, other); });
    if (count > 0 && (!RollsSquares() || count <= kMaxRolledSquares)) return &other;
  }
  return nullptr;
}

const Axis* AccessPlan::InterleavedAxis() const {
  if (!nest_.reductions().empty() || vector_.extent < width_ || space_.is_packed()) return nullptr;
  for (const Axis& other : space_.axes()) {
    if (!space_.CanVectorize(other) || space_.Slides(other)) continue;
    const bool in_blocks = std::ranges::all_of(nest_.outputs(), [&](const HloInstruction* output) {
      return machine_.StoresBlocks(other.extent, ByteWidth(output->type()), width_);
    });
    const int64_t most = in_blocks ? kMaxFields : std::min(machine_.max_shuffled_stride, kMinTransposedLanes - 1);
    bool lies_between =
        &other != &vector_ && !other.is_dynamic &&
        ((other.is_record && (in_blocks || other.extent <= loops::kMaxUnrolledPieces)) ||
         (other.extent <= most && other.extent * nest_.inner_operations() <= kMaxInterleavedOperations));
    for (size_t i = 0; lies_between && i < space_.offsets().size(); ++i) {
      lies_between = nest_.accesses()[i].kind != Access::kWrite ||
                     (space_.Step(i, other) == 1 && space_.Step(i, vector_) == other.extent);
    }
    if (lies_between) return &other;
  }
  return nullptr;
}

const Axis* AccessPlan::FieldAxis() const {
  for (const Axis& axis : space_.axes()) {
    if (!axis.is_reduced || vector_.is_reduced || axis.is_dynamic || axis.extent > kMaxFields ||
        axis.extent * nest_.inner_operations() > kMaxFieldOperations || space_.parallel_size() < kMinRecords)
      continue;
    for (size_t i = 0; i < space_.offsets().size(); ++i) {
      if (space_.Step(i, axis) == 1 && ReadsFields(i, &axis)) return &axis;
    }
  }
  return nullptr;
}

// Whether a read takes its fields from transposed blocks, if `fields` is written out. It may be null.
bool AccessPlan::ReadsFields(size_t i, const Axis* fields) const {
  const Access& access = nest_.accesses()[i];
  const Stride stride = space_.Step(i, vector_);
  if (access.kind != Access::kRead || stride <= 1 || space_.is_packed()) return false;
  Index offset = space_.offsets()[i];
  for (const int64_t dim : fields ? fields->dims : Ints())
    offset = pool_.Substitute(offset, nest_.variables()[dim], Index::kZero);
  const Shape& shape = nest_.ShapeOf(access);
  return machine_.TransposesRecords(RecordLength(pool_, offset, shape.strides()), *stride,
                                    ByteWidth(shape.element_type()), std::min<int64_t>(width_, vector_.extent));
}

// The fields that are read from one block share its cost.
double AccessPlan::FieldCost(size_t i, const Axis* fields) const {
  const Access& access = nest_.accesses()[i];
  int64_t count = nest_.CountReads(access.array);
  if (fields && space_.Step(i, *fields) == 1) count = fields->extent;
  const int64_t side = kShuffleBlockBytes / ByteWidth(nest_.ShapeOf(access).element_type());
  return machine_.costs.field_load * static_cast<double>(RoundUp(count, side)) / static_cast<double>(count);
}

double AccessPlan::AccessCost(size_t i) const {
  const Access& access = nest_.accesses()[i];
  const int64_t lanes = std::min<int64_t>(width_, vector_.extent);
  if (space_.is_packed())
    return PatternCost(i, space_.PackedLanes(vector_)).value_or(machine_.costs.gathered_lane * width_);
  const Stride stride = LaneStride(i, lanes);
  if (const auto cost =
          stride || access.kind == Access::kWrite ? std::nullopt : PatternCost(i, static_cast<int>(lanes)))
    return *cost;
  if (access.kind == Access::kNumber) return stride ? 1 : machine_.costs.cross_lane;
  if (stride == 0) return 0.5;
  if (stride && HasEdges(i)) {
    const double edges = vector_.is_reduced ? 1 : std::min(1.0, 4.0 * width_ / static_cast<double>(vector_.extent));
    const double gather = machine_.costs.gathered_lane * static_cast<double>(lanes);
    return edges * (CanMask(i, stride) ? machine_.costs.masked_load : gather) +
           (1 - edges) * (IsSparse(stride) ? gather : static_cast<double>(2 * std::abs(*stride) - 1));
  }
  if (stride == 1) return 1;
  if (access.kind == Access::kWrite) {
    if (!interleaved_) return machine_.costs.scattered_lane * static_cast<double>(lanes);
    return machine_.StoresBlocks(*stride, ByteWidth(nest_.ShapeOf(access).element_type()), lanes)
               ? machine_.costs.field_store
               : 2.0 * static_cast<double>(*stride);
  }
  if (transposed_ && IsTransposedRead(i, *transposed_)) return machine_.costs.transposed_load;
  if (!stride) {
    const int64_t size = loops::TableSize(pool_, space_.offsets()[i], space_.VariableOf(vector_), lanes);
    const int registers = machine_.TableInRegisters(size, ByteWidth(nest_.ShapeOf(access).element_type())).registers;
    if (registers > 0 && 2 * registers <= lanes) return kCostPerTableRegister * registers;
  }
  return IsSparse(stride) ? machine_.costs.gathered_lane * static_cast<double>(lanes)
                          : 2.0 * static_cast<double>(std::abs(*stride));
}

}  // namespace xla::cpu
