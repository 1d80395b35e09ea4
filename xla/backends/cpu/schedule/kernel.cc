#include "xla/backends/cpu/schedule/kernel.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace xla::cpu {
namespace {

// Handing work to a spinning thread and waiting for it takes about two microseconds.
constexpr double kMinParallelCycles = 24'000;
constexpr double kWrittenBytesPerCycle = 6;  // Of a copy beyond the first-level cache.
constexpr double kMinTaskCycles = 4'000;
constexpr int64_t kWantedTasks = 128;            // Enough to balance 64 cores.
constexpr int64_t kTileScratchBytes = 24 << 10;  // Stays in a first-level cache.
constexpr int64_t kTileIterations = 16 << 10;
constexpr int64_t kTransposedBlockBytes = 128;  // Two cache lines of each row.
constexpr int64_t kMinOwnedWindow = 32;  // Below this, scanning all indices on every thread costs more than it saves.

constexpr int64_t kMinPrefetchedBytes = 1 << 20;  // Smaller arrays may be in the second-level cache already.
constexpr size_t kMaxPrefetchedArrays = 4;

Array ArrayOf(const Shape& shape, Value buffer) { return {buffer, shape.strides()}; }

// Whether a value in a tile fusion passes from one of its nests to another, and nowhere else.
bool IsScratch(const HloInstruction& value, const HloComputation& tile) {
  return value.Is(HloOpcode::kGetTupleElement) && std::ranges::count(tile.root()->operands(), &value) == 0;
}

}  // namespace

Kernel::Kernel(const HloInstruction& fusion, VectorUnit unit)
    : fusion_(fusion), unit_(unit), is_tile_(fusion.as<FusionKind>(Attr::kFusionKind) == FusionKind::kTile) {
  if (!is_tile_) nests_.push_back(std::make_unique<LoopNest>(fusion));
  for (const HloInstruction* inner : fusion.callee()->instructions()) {
    if (inner->Is(HloOpcode::kFusion)) nests_.push_back(std::make_unique<LoopNest>(*inner));
  }
  Schedule schedule;
  for (const auto& nest : nests_) {
    schedule = ChooseSchedule(*nest, Domain::Whole(*nest), unit);
    cycles_ += schedule.cycles;
  }
  double bytes = 0;
  for (const Shape& output : fusion.shape().tuple_shapes()) {
    bytes +=
        static_cast<double>(std::min(output.elements(), nests_[0]->iterations()) * ByteWidth(output.element_type()));
  }
  cycles_ = std::max(cycles_, bytes / kWrittenBytesPerCycle);
  extents_ = is_tile_ ? ToInts(fusion.ints(Attr::kIntegerConfig)) : nests_[0]->space().extents;
  if (is_tile_) {
    CutTile();
    is_serial_ = cycles_ < kMinParallelCycles;
  } else if (cycles_ >= kMinParallelCycles) {
    nests_[0]->is_scatter() ? CutScatter() : CutNest(schedule);
  }
}

Kernel::~Kernel() = default;

// Takes a multiple of `granule` near `block`, and one that leaves no rest if there is any.
void Kernel::CutLastDim(int64_t block, int64_t granule) {
  const Ints extents = Pick(extents_, cut_dims_);
  block_ = std::min(RoundUp(std::max<int64_t>(block, 1), granule), extents.back());
  for (int64_t size = block_, tries = 0; 2 * size > block_ && tries < 64; size -= granule, ++tries) {
    if (extents.back() % size != 0) continue;
    block_ = size;
    break;
  }
  task_count_ = Product(extents) / extents.back() * (extents.back() / block_);
}

void Kernel::CutNest(const Schedule& schedule) {
  const LoopNest& nest = *nests_[0];
  const auto wanted = static_cast<int64_t>(std::min<double>(cycles_ / kMinTaskCycles, kWantedTasks));
  int64_t tasks = 1;
  for (int i = 0; i < schedule.axes.size() && !schedule.axes[i].is_reduced; ++i) {
    const Axis& axis = schedule.axes[i];
    const bool is_transposed =
        schedule.transposed_axis >= 0 && (i == schedule.transposed_axis || i == schedule.vector_axis);
    int64_t inner = axis.extent;
    for (int64_t dim : axis.dims) {
      const int64_t extent = nest.space().extents[dim];
      inner /= extent;
      cut_dims_.push_back(dim);
      if (is_transposed) {
        CutLastDim(CeilDiv(kTransposedBlockBytes / nest.element_bytes(), inner), inner == 1 ? schedule.lanes : 1);
        return;
      }
      if (i != schedule.vector_axis) {
        CutLastDim(1, 1);
      } else {
        CutLastDim(extent * tasks / wanted,
                   inner >= 32 * int64_t{schedule.lanes} ? 1 : schedule.lanes / std::gcd(inner, schedule.lanes));
      }
      tasks *= extent;
      // A finer cut costs a division for each task, or shortens the vector loop.
      if (4 * tasks >= wanted || block_ > 1) return;
    }
  }
}

void Kernel::CutScatter() {
  const HloInstruction& scatter = *nests_[0]->update();
  const IntSpan index_map = scatter.ints(Attr::kIndexMap);
  if (Product(Pick(UpdateValues(scatter, 0).dims(), scatter.ints(Attr::kWindowDims))) < kMinOwnedWindow) return;
  for (int64_t dim : scatter.ints(Attr::kCollapsedDims)) {
    if (!Contains(index_map, dim) || scatter.operand(0)->dims()[dim] <= task_count_) continue;
    owned_dim_ = dim;
    task_count_ = scatter.operand(0)->dims()[dim];
  }
}

void Kernel::CutTile() {
  int64_t scratch = 1;
  int64_t iterations = 1;
  for (const HloInstruction* value : fusion_.callee()->instructions()) {
    if (IsScratch(*value, *fusion_.callee())) scratch += value->shape().bytes();
  }
  for (const auto& nest : nests_) iterations = std::max(iterations, nest->iterations());
  const int64_t width = unit_.bytes / nests_[0]->element_bytes();
  int64_t chunk = 1;
  for (const auto& nest : nests_) chunk = std::lcm(chunk, extents_[0] / nest->space().extents[0]);
  for (int64_t dim = 0; dim < extents_.size(); ++dim) {
    cut_dims_.push_back(dim);
    scratch = CeilDiv(scratch, extents_[dim]);
    iterations = CeilDiv(iterations, extents_[dim]);
    const int64_t rows = std::min(kTileScratchBytes / scratch, kTileIterations / iterations);
    const int64_t granule = chunk == 1 && rows >= width ? width : chunk;
    CutLastDim(rows / granule * granule, granule);
    if (rows >= 1) return;
  }
}

int Kernel::UpdatedOperand(int output) const {
  const HloInstruction* update = nests_[0]->update();
  return update ? static_cast<int>(update->operand(output)->integer(Attr::kIndex)) : -1;
}

bool Kernel::CanOverwrite(int output, int operand) const {
  if (!is_tile_) return nests_[0]->CanOverwrite(output, operand);
  const HloInstruction& result = *fusion_.callee()->root()->operand(output);
  const HloInstruction* source = fusion_.callee()->parameter(operand);
  return std::ranges::all_of(nests_, [&](const auto& nest) {
    const InstructionSpan operands = nest->fusion().operands();
    const auto position = std::ranges::find(operands, source) - operands.begin();
    return position == operands.size() ||
           (&nest->fusion() == result.operand(0) &&
            nest->CanOverwrite(static_cast<int>(result.integer(Attr::kIndex)), static_cast<int>(position)));
  });
}

Domain Kernel::TaskDomain(Builder& b, Value task) const {
  IndexPool& pool = b.pool();
  Domain domain = {Point(extents_.size()), extents_};
  const int64_t last = cut_dims_.back();
  const int64_t rest = domain.extents[last] % block_;
  Ints counts = Pick(domain.extents, cut_dims_);
  counts.back() /= block_;
  const Point position = pool.Delinearize(b.Bind({0, task_count_ - 1}, task), counts);
  for (size_t i = 0; i < counts.size(); ++i) {
    // A variable of its own, so that offsets stay sums of coordinates.
    const Index coordinate = b.Bind({0, counts[i] - 1}, b.Materialize(position[i]));
    domain.extents[cut_dims_[i]] = cut_dims_[i] == last ? block_ : 1;
    domain.begins[cut_dims_[i]] = pool.Affine(coordinate, domain.extents[cut_dims_[i]]);
  }
  if (counts.back() == 1) {
    domain.extents[last] += rest;
  } else if (rest != 0) {
    const Value is_last =
        b.Compare(ComparisonDirection::kEq, b.Materialize(position.back()), b.Integer(counts.back() - 1));
    domain.dynamic_dim = static_cast<int>(last);
    domain.dynamic_extent = pool.Affine(b.Bind({0, 1}, b.Convert(is_last, S64)), rest, block_);
  }
  return domain;
}

void Kernel::Lower(Builder& b, absl::Span<const Value> operands, absl::Span<const Value> outputs) const {
  NestArrays arrays;
  for (int64_t i = 0; i < operands.size(); ++i)
    arrays.operands.push_back(ArrayOf(fusion_.operand(i)->shape(), operands[i]));
  for (int64_t i = 0; i < outputs.size(); ++i)
    arrays.outputs.push_back(ArrayOf(fusion_.shape().tuple_shapes(i), outputs[i]));
  const LoopNest& first = *nests_[0];
  if (!needs_own_function()) return LowerNest(b, first, Domain::Whole(first), unit_, arrays);

  const Value begin = is_serial_ ? b.Integer(0) : b.Pure({OpKind::kTaskBound, {S64}, {}, {0}});
  const Value end = is_serial_ ? b.Integer(task_count_) : b.Pure({OpKind::kTaskBound, {S64}, {}, {1}});
  if (owned_dim_ >= 0) return LowerNest(b, first, Domain::Whole(first), unit_, arrays, OwnedRows{owned_dim_, begin, end});
  b.For(begin, end, 1, {}, [&](Value task, const Values&) {
    const Domain domain = TaskDomain(b, task);
    is_tile_ ? LowerTile(b, domain, arrays) : LowerNest(b, first, domain, unit_, arrays);
    return Values();
  });
}

Array Kernel::ScratchArray(Builder& b, const Shape& shape, const Domain& rows) const {
  const int64_t last = cut_dims_.back();
  Ints dims = ToInts(shape.dimensions());
  Point origin(dims.size());
  for (int64_t i = 0, dim = 0; dim <= last; ++i) {
    if (dims[i] == 1) continue;
    dims[i] = dim == rows.dynamic_dim ? b.pool()[rows.dynamic_extent].range.max : rows.extents[dim];
    origin[i] = rows.begins[dim++];
  }
  const Shape part = shape.WithDimensions(dims).WithLayout(shape.minor_to_major());
  return {b.AddBuffer(part.bytes()), part.strides(), b.pool().Dot(origin, part.strides())};
}

// The busiest nest of a tile hides the time that the others would spend waiting for memory.
std::vector<std::pair<Array, Shape>> Kernel::Upcoming(Builder& b, const LoopNest& nest, const NestArrays& outer) const {
  std::vector<std::pair<Array, Shape>> upcoming;
  const auto add = [&](Array array, const Shape& shape) {
    if (WithoutOnes(shape.dimensions()) != nest.space().extents || shape.bytes() < kMinPrefetchedBytes) return;
    const int64_t row = Product(IntSpan(nest.space().extents).subspan(cut_dims_.size()));
    array.origin = b.pool().Constant(-block_ * row);
    if (upcoming.size() < kMaxPrefetchedArrays) upcoming.emplace_back(std::move(array), shape);
  };
  for (int64_t i = 0; i < outer.operands.size(); ++i) add(outer.operands[i], fusion_.operand(i)->shape());
  for (int64_t i = 0; i < outer.outputs.size(); ++i) add(outer.outputs[i], fusion_.shape().tuple_shapes(i));
  return upcoming;
}

void Kernel::LowerTile(Builder& b, const Domain& rows, const NestArrays& outer) const {
  const HloComputation& tile = *fusion_.callee();
  const std::vector<Instructions> users = tile.Users();
  std::vector<Array> arrays(tile.size());
  for (size_t i = 0; i < outer.operands.size(); ++i)
    arrays[tile.parameter(static_cast<int64_t>(i))->id()] = outer.operands[i];
  for (size_t i = 0; i < outer.outputs.size(); ++i) arrays[tile.root()->operands()[i]->id()] = outer.outputs[i];
  const auto busiest = std::ranges::max_element(
      nests_, {}, [](const auto& nest) { return nest->iterations() * nest->inner_operations(); });
  for (const auto& nest : nests_) {
    NestArrays inner;
    if (nest == *busiest) inner.upcoming = Upcoming(b, *nest, outer);
    inner.operands = nest->fusion().OperandsIn(arrays);
    inner.outputs.resize(nest->outputs().size());
    for (const HloInstruction* value : users[nest->fusion().id()]) {
      if (IsScratch(*value, tile)) arrays[value->id()] = ScratchArray(b, value->shape(), rows);
      inner.outputs[value->integer(Attr::kIndex)] = arrays[value->id()];
    }
    Domain domain = Domain::Whole(*nest);
    const int64_t chunk = extents_[0] / nest->space().extents[0];  // If above 1, only dimension 0 is cut.
    for (int64_t dim : cut_dims_) {
      domain.begins[dim] = b.pool().Div(rows.begins[dim], chunk);
      domain.extents[dim] = rows.extents[dim] / chunk;
    }
    domain.dynamic_dim = rows.dynamic_dim;
    domain.dynamic_extent = b.pool().Div(rows.dynamic_extent, chunk);
    LowerNest(b, *nest, domain, unit_, inner);
  }
}

}  // namespace xla::cpu
