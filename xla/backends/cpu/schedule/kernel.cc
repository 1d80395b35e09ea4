#include "xla/backends/cpu/schedule/kernel.h"

#include <algorithm>
#include <utility>

#include "xla/backends/cpu/schedule/scheduler.h"

namespace xla::cpu {
namespace {

using loops::WithoutOnes;

constexpr size_t kMaxPrefetchedArrays = 4;

Array ArrayOf(const Shape& shape, Value buffer) { return {buffer, shape.strides()}; }

// Whether later rows of the nest read later parts of the array, which those of a gather need not.
bool ReadsInOrder(const LoopNest& nest, const HloInstruction& array) {
  return std::ranges::any_of(nest.accesses(), [&](const Access& access) {
    if (access.kind != Access::kRead || nest.fusion().operand(access.array) != &array) return false;
    return nest.pool().Stride(nest.pool().Dot(access.point, array.shape().strides()), nest.variables()[0]) > 0;
  });
}

}  // namespace

Kernel::Kernel(const HloInstruction& fusion, const Machine& machine, Site site)
    : fusion_(fusion), machine_(machine), is_tile_(fusion.as<FusionKind>(Attr::kFusionKind) == FusionKind::kTile) {
  if (!is_tile_) nests_.push_back(std::make_unique<LoopNest>(fusion));
  for (const HloInstruction* inner : fusion.callee()->instructions()) {
    if (inner->Is(HloOpcode::kFusion)) nests_.push_back(std::make_unique<LoopNest>(*inner));
  }
  schedule_ = ChooseSchedule(fusion, nests_, machine, site);
}

Kernel::~Kernel() = default;

void Kernel::MakeCompact() {
  for (size_t i = 0; i < nests_.size(); ++i)
    schedule_.nests[i] = ChooseLoops(*nests_[i], DomainOfTask(cut_, nests_[i]->space().extents), machine_, Heat::kCold);
}

double Kernel::size() const {
  double size = 1;
  for (size_t i = 0; i < nests_.size(); ++i) {
    const LoopNest& nest = *nests_[i];
    const LoopSchedule& loops = schedule_.nests[i];
    size += static_cast<double>((nest.inner_operations() + nest.outer_operations() + 2 * std::ssize(nest.accesses())) *
                                    CeilDiv(loops.lanes, loops.register_lanes) +
                                3 * std::ssize(loops.axes));
  }
  return size;
}

int Kernel::UpdatedOperand(int output) const {
  const HloInstruction* update = nests_[0]->update();
  return update ? static_cast<int>(update->operand(output)->integer(Attr::kIndex)) : -1;
}

bool Kernel::CanOverwrite(int output, int operand) const {
  // The last transposed squares overlap those before them.
  const auto can_overwrite = [&](size_t nest, int64_t to, int64_t from) {
    const LoopSchedule& loops = schedule_.nests[nest];
    const int64_t record = loops.interleaves && loops.axes.back().dims.size() == 1 ? loops.axes.back().dims[0] : -1;
    const auto is_even = [&](int axis) {
      return !loops.axes[axis].is_dynamic && loops.axes[axis].extent % loops.lanes == 0;
    };
    return (loops.transposed_axis < 0 || (is_even(loops.transposed_axis) && is_even(loops.vector_axis))) &&
           nests_[nest]->CanOverwrite(static_cast<int>(to), static_cast<int>(from), static_cast<int>(record));
  };
  if (!is_tile_) return can_overwrite(0, output, operand);
  const HloInstruction& result = *fusion_.callee()->root()->operand(output);
  const HloInstruction* source = fusion_.callee()->parameter(operand);
  const int64_t writer =
      std::ranges::find(nests_, result.operand(0), [](auto& nest) { return &nest->fusion(); }) - nests_.begin();
  const auto to = static_cast<int>(result.integer(Attr::kIndex));
  return std::ranges::all_of(Sequence(std::ssize(nests_)), [&](int64_t i) {
    const InstructionSpan operands = nests_[i]->fusion().operands();
    const auto from = static_cast<int>(std::ranges::find(operands, source) - operands.begin());
    if (from == operands.size()) return true;
    if (i >= writer) return i == writer && can_overwrite(i, to, from);
    // An earlier nest is done with the task's rows, if those are the same bytes in both arrays.
    return source->shape().bytes() == result.shape().bytes() && nests_[i]->IsInOrder(Access::kRead, from) &&
           nests_[writer]->IsInOrder(Access::kWrite, to);
  });
}

TaskPlace Kernel::PlaceOf(Builder& b, Value task) const {
  IndexPool& pool = b.pool();
  TaskPlace place = {Point(cut_.extents.size())};
  const int64_t last = cut_.dims.back();
  Ints counts = Pick(cut_.extents, cut_.dims);
  counts.back() /= cut_.block;
  const Point position = pool.Delinearize(b.Bind({0, cut_.count - 1}, task), counts);
  for (size_t i = 0; i < counts.size(); ++i) {
    // A variable of its own, so that offsets stay sums of coordinates.
    const Index coordinate = b.Bind({0, counts[i] - 1}, b.Materialize(position[i]));
    place.begins[cut_.dims[i]] = pool.Affine(coordinate, cut_.dims[i] == last ? cut_.block : 1);
  }
  if (DomainOfTask(cut_, cut_.extents).dynamic_dim >= 0) {
    const Value is_last =
        b.Compare(ComparisonDirection::kEq, b.Materialize(position.back()), b.Integer(counts.back() - 1));
    place.dynamic_extent =
        pool.Affine(b.Bind({0, 1}, b.Convert(is_last, S64)), cut_.extents[last] % cut_.block, cut_.block);
  }
  return place;
}

void Kernel::Lower(Builder& b, absl::Span<const Value> operands, absl::Span<const Value> outputs) const {
  NestArrays arrays;
  for (int64_t i = 0; i < operands.size(); ++i)
    arrays.operands.push_back(ArrayOf(fusion_.operand(i)->shape(), operands[i]));
  for (int64_t i = 0; i < outputs.size(); ++i)
    arrays.outputs.push_back(ArrayOf(fusion_.shape().tuple_shapes(i), outputs[i]));
  const auto lower = [&](const TaskPlace& place) {
    LowerNest(b, *nests_[0], schedule_.nests[0], place, arrays, machine_);
  };
  const Point origin(nests_[0]->space().rank());
  if (!needs_own_function()) return lower({origin});

  const Value begin = cut_.is_serial ? b.Integer(0) : b.Pure({OpKind::kTaskBound, {S64}, {}, {0}});
  const Value end = cut_.is_serial ? b.Integer(cut_.count) : b.Pure({OpKind::kTaskBound, {S64}, {}, {1}});
  if (cut_.owned_dim >= 0) return lower({.begins = origin, .owned = {{cut_.owned_dim, begin, end}}});
  b.For(begin, end, 1, {}, [&](Value task, const Values&) {
    is_tile_ ? LowerTile(b, PlaceOf(b, task), arrays) : lower(PlaceOf(b, task));
    return Values();
  });
}

Array Kernel::ScratchArray(Builder& b, const Shape& shape, const TaskPlace& rows) const {
  const int64_t last = cut_.dims.back();
  const Domain domain = DomainOfTask(cut_, cut_.extents);
  Ints dims = ToInts(shape.dimensions());
  Point origin(dims.size());
  for (int64_t i = 0, dim = 0; dim <= last; ++i) {
    if (dims[i] == 1) continue;
    dims[i] = dim == domain.dynamic_dim ? b.pool()[rows.dynamic_extent].range.max : domain.extents[dim];
    origin[i] = rows.begins[dim++];
  }
  const Shape part = shape.WithDimensions(dims).WithLayout(shape.minor_to_major());
  return {b.AddBuffer(part.bytes()), part.strides(), b.pool().Dot(origin, part.strides())};
}

// The busiest nest of a tile hides the time that the others would spend waiting for memory.
std::vector<std::pair<Array, Shape>> Kernel::Upcoming(Builder& b, const LoopNest& nest, const TaskPlace& rows,
                                                      const NestArrays& outer) const {
  // The last block asks for itself. Past an array's end, each prefetch may walk the page tables.
  IndexPool& pool = b.pool();
  const Shape all(PRED, Pick(cut_.extents, cut_.dims));
  const Index first = pool.Dot(absl::MakeConstSpan(rows.begins).first(all.rank()), all.strides());
  const int64_t longest = cut_.block + all.dimensions().back() % cut_.block;
  const Index ahead = pool.Clamp(pool.Affine(first, -1, all.elements() - longest), 0, cut_.block);
  std::vector<std::pair<Array, Shape>> upcoming;
  const auto add = [&](Array array, const Shape& shape) {
    // Smaller arrays may be in the second-level cache already.
    if (WithoutOnes(shape.dimensions()) != nest.space().extents || shape.bytes() < 2 * machine_.level2_bytes) return;
    const int64_t row = Product(IntSpan(nest.space().extents).subspan(cut_.dims.size()));
    // A large block would be evicted again.
    if (cut_.block * row * ByteWidth(shape.element_type()) > machine_.level2_bytes / 4) return;
    array.origin = pool.Affine(ahead, -row);
    if (upcoming.size() < kMaxPrefetchedArrays) upcoming.emplace_back(std::move(array), shape);
  };
  for (int64_t i = 0; i < outer.operands.size(); ++i) {
    const auto reads_it = [&](const auto& reader) { return ReadsInOrder(*reader, *fusion_.callee()->parameter(i)); };
    if (std::ranges::any_of(nests_, reads_it)) add(outer.operands[i], fusion_.operand(i)->shape());
  }
  for (int64_t i = 0; i < outer.outputs.size(); ++i) add(outer.outputs[i], fusion_.shape().tuple_shapes(i));
  return upcoming;
}

void Kernel::LowerTile(Builder& b, const TaskPlace& rows, const NestArrays& outer) const {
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
    if (nest == *busiest) inner.upcoming = Upcoming(b, *nest, rows, outer);
    inner.operands = nest->fusion().OperandsIn(arrays);
    inner.outputs.resize(nest->outputs().size());
    for (const HloInstruction* value : users[nest->fusion().id()]) {
      if (IsScratch(*value, tile)) arrays[value->id()] = ScratchArray(b, value->shape(), rows);
      inner.outputs[value->integer(Attr::kIndex)] = arrays[value->id()];
    }
    TaskPlace place = {Point(nest->space().rank())};
    const int64_t chunk = cut_.extents[0] / nest->space().extents[0];  // If above 1, only dimension 0 is cut.
    for (int64_t dim : cut_.dims) place.begins[dim] = b.pool().Div(rows.begins[dim], chunk);
    place.dynamic_extent = b.pool().Div(rows.dynamic_extent, chunk);
    LowerNest(b, *nest, schedule_.nests[&nest - nests_.data()], place, inner, machine_);
  }
}

}  // namespace xla::cpu
