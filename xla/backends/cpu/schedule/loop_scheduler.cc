// Chooses the loops of a nest: their order, the vector axis and its width.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <utility>

#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/backends/cpu/schedule/scheduler.h"

namespace xla::cpu {
namespace {

using loops::Access;
using loops::Index;
using loops::IndexPool;
using loops::LoopNest;

// Costs are in vector instructions, as in the machine model.
constexpr double kWideProductShare = 0.5;  // Its registers share the loop and one operand, and fuse two operations.
constexpr double kCostPerTableRegister = 3;
constexpr double kMendingCost = 2;           // Of a float's maximum or minimum, for NaNs and zeros.
constexpr int kMaxRegistersPerValue = 4;     // Enough independent work to hide the latency of a multiply-add.
constexpr int kMaxOperationsPerVector = 96;  // Wider vectors multiply the machine code, and so the compile time.
constexpr int kMaxProductOperations = 6;  // Such a nest is a product, which has little else to hide that latency with.
constexpr int64_t kMinIterationsForTwoChains = 1 << 16;
// A math function is one long chain, and runs up to 1.5 times as fast beside two or three others.
constexpr int kMaxMathOperationsPerVector = 320;
constexpr int kLiveValuesInMath = 5;  // Wider vectors would spill them.
constexpr int64_t kMinIterationsForWideMath = 1 << 15;
constexpr int kMaxTransposedOperations = 12;  // With more, the rows of a square share their code.
constexpr int kMaxRolledSquares = 4;
constexpr int kMinTransposedLanes = 8;
constexpr int kMaxTransposedLanes = 16;         // The code grows with their square.
constexpr int kMaxInterleavedOperations = 400;  // The short axis is written out.
// An axis through the fields of records is written out too, within these bounds.
constexpr int64_t kMaxFields = 16;
constexpr int kMaxFieldOperations = 200;
constexpr int64_t kMinRecords = 64;
// A loop is written out if that takes no more operations than this. Its offsets are then constants, which lets small
// arrays live in registers.
constexpr int kMaxUnrolledOperations = 40;
// Bounds the copies of what follows a nest's reductions, which may be far longer than the body of their loops.
constexpr int kMaxUnrolledOuterOperations = 400;
constexpr int64_t kMinIterationsForPartitions = 1024;
constexpr int64_t kMinIterationsForInterior = 8192;
constexpr double kMinShareOfInterior = 0.5;
constexpr int64_t kMinIterationsForPeeling = 8192;
constexpr int kMaxOperationsPerMask = 32;  // Beside more, masking a running value costs too little to repay peeling.
// For hot code.
constexpr int kMaxPeeledOperations = 160;
constexpr int kMaxEpilogueOperations = 320;  // Bounds the copies of what follows a product.
constexpr int64_t kMaxAccumulators = 4;
constexpr int64_t kMinTermsPerAccumulator = 4;
// The rounding error of a float sum grows with the terms that one lane adds in a row. Longer sums use all the lanes.
constexpr double kMaxSumInOneLane = 1024;
// The order of a sum follows its lanes. Solvers stop when two sums of the same values are equal, so up to this many
// vectors, where the next row hides the latency anyway, the lanes do not depend on what else the nest computes.
constexpr int64_t kMaxVectorsInShortSum = 32;
constexpr int kRegistersPerShortSum = 2;

// Short axes are packed into vectors of up to so many registers. Smaller arrays may live in registers, a row in each.
constexpr int kMaxPackedRegisters = 5;
constexpr int64_t kMinIterationsForPacking = 512;
constexpr int64_t kMinTermsForPacking = 8192;  // Of a reduction with fewer results than that.
constexpr double kMaxShareWhenPacked = 0.8;    // Of the cost. Its shuffles all need one port of the core.

constexpr int64_t kMaxSweptBytes = 32 << 10;  // Of the running values.

using Stride = std::optional<int64_t>;

bool IsSortedPointwise(const HloInstruction& scatter) {
  return scatter.integer(Attr::kIndicesAreSorted) && Product(WindowOfScatter(scatter)) == 1;
}

class LoopScheduler {
 public:
  LoopScheduler(const LoopNest& nest, const Domain& domain, const Machine& machine, Heat heat, bool merges)
      : nest_(nest),
        machine_(machine),
        pool_(nest.pool()),
        width_(machine.vector_bytes / nest.element_bytes()),
        square_(std::min(width_, kMaxTransposedLanes)),
        is_hot_(heat == Heat::kHot),
        is_compact_(heat == Heat::kCold) {
    for (const Access& access : nest.accesses()) {
      offsets_.push_back(access.kind == Access::kNumber ? access.point[0]
                                                        : pool_.Dot(access.point, nest.ShapeOf(access).strides()));
    }
    for (int dim = 0; dim < nest.space().rank(); ++dim) {
      const bool is_dynamic = dim == domain.dynamic_dim;
      if (domain.extents[dim] > 1 || is_dynamic)
        axes_.push_back(
            {{dim},
             domain.extents[dim],
             nest.space().IsReduced(dim),
             is_dynamic,
             /*period=*/1,
             !is_dynamic && Contains(nest.record_dims(), dim) && domain.extents[dim] == nest.space().extents[dim]});
    }
    for (const Axis& axis : axes_)
      (axis.is_reduced ? reduced_size_ : parallel_size_) *= static_cast<double>(axis.extent);
    while (merges && MergeTwoAxes()) {
    }
  }

  const std::vector<Axis>& axes() const { return axes_; }
  double cost() const { return cost_; }
  // The axis with a period is the last, and the only one that may be the vector axis.
  bool is_packed() const { return !axes_.empty() && axes_.back().period > 1; }

  // Joins the outputs' innermost axis with those around it, if it is too short to fill a register.
  bool PackShortAxes() {
    const bool is_large =
        parallel_size_ >= kMinIterationsForPacking || (reduced_size_ > 1 && nest_.iterations() >= kMinTermsForPacking);
    if (nest_.is_scatter() || !is_large || (reduced_size_ > kMaxSumInOneLane && HasFloatSum())) return false;
    const auto has_step = [&](const Axis& axis, int64_t step) {
      return !axis.is_reduced && std::ranges::all_of(Sequence(std::ssize(offsets_)), [&](int64_t i) {
        return nest_.accesses()[i].kind != Access::kWrite || pool_.Stride(offsets_[i], VariableOf(axis)) == step;
      });
    };
    Axis packed;
    std::vector<Axis> others = axes_;
    while (packed.extent < width_) {
      const auto outer = std::ranges::find_if(others, [&](const Axis& axis) { return has_step(axis, packed.extent); });
      if (outer == others.end() || packed.is_dynamic ||
          packed.extent != Product(Pick(nest_.space().extents, packed.dims)))
        return false;
      packed = {Joined(outer->dims, packed.dims), outer->extent * packed.extent, false, outer->is_dynamic,
                packed.extent};
      others.erase(outer);
    }
    const int lanes = PackedLanes(packed);
    if (packed.period == 1 || lanes > kMaxPackedRegisters * width_ || lanes > packed.extent) return false;
    others.push_back(packed);
    axes_ = std::move(others);
    return true;
  }

  // The cheapest vector axis, or -1 for scalar code.
  int ChooseVectorAxis(RelayoutCost relayout_cost) {
    int best = -1;
    cost_ = Cost(nullptr, relayout_cost);
    const bool spreads_sum = reduced_size_ > kMaxSumInOneLane && HasFloatSum();
    for (int i = static_cast<int>(axes_.size()) - 1; i >= 0; --i) {
      if (is_packed() && axes_[i].period == 1) continue;
      if (axes_[i].extent == 1 || !CanVectorize(axes_[i]) || (spreads_sum && !axes_[i].is_reduced)) continue;
      const double cost = Cost(&axes_[i], relayout_cost);
      if (cost < cost_ || ((spreads_sum || is_packed()) && best < 0)) {
        cost_ = cost;
        best = i;
      }
    }
    return best;
  }

  LoopSchedule Plan() {
    const int chosen = ChooseVectorAxis([](const Access&, IntSpan) { return std::nullopt; });
    const Axis* vector = chosen < 0 ? nullptr : &axes_[chosen];
    const Axis* interleaved = vector ? InterleavedAxis(*vector) : nullptr;
    const Axis* transposed = vector && !interleaved ? TransposedAxis(*vector) : nullptr;
    const Axis* fields = vector ? FieldAxis(*vector) : nullptr;
    std::vector<const Axis*> order;
    for (const Axis& axis : axes_) order.push_back(&axis);
    // A short transposed axis goes innermost: it is a block that was cut to use whole cache lines.
    const auto depth = [&](const Axis* axis) {
      if (axis == interleaved) return 7;
      // Overlapping windows are written one after the other, so that the last one wins.
      if (axis != vector && Slides(*axis)) return 1;
      // The pieces of a record then share their work.
      if (axis != vector && axis != transposed && axis->is_record && !axis->is_reduced && !nest_.is_scatter()) return 4;
      if (vector && axis != vector && !transposed && LiesBetweenLanes(*axis, *vector)) return 3;
      return 8 * axis->is_reduced + (axis == vector                  ? 2
                                     : axis != transposed            ? 0
                                     : axis->extent < vector->extent ? 3
                                                                     : 1);
    };
    std::ranges::stable_sort(order, {}, depth);

    LoopSchedule schedule = {.register_lanes = width_};
    for (const Axis* axis : order) {
      if (axis == vector) schedule.vector_axis = static_cast<int>(schedule.axes.size());
      if (axis == transposed) schedule.transposed_axis = static_cast<int>(schedule.axes.size());
      schedule.axes.emplace_back(*axis).is_record =
          axis == fields || (axis->is_record && axis != vector && axis != transposed);
    }
    const bool peels = vector && !transposed && Peels(*vector);
    schedule.tail = peels ? Tail::kPeel : Tail::kShift;
    schedule.rolls_squares = transposed && RollsSquares();
    schedule.prefetches_outputs = transposed && nest_.iterations() * nest_.element_bytes() > machine_.level2_bytes;
    schedule.interleaves = interleaved != nullptr;
    if (vector)
      schedule.lanes = transposed    ? SquareOf(*vector, *transposed)
                       : interleaved ? width_
                       : is_packed() ? PackedLanes(*vector)
                                     : Lanes(*vector, peels);
    if (interleaved && !is_compact_ && nest_.iterations() >= kMinIterationsForTwoChains &&
        vector->extent >= 16 * int64_t{width_} &&
        nest_.inner_operations() > kMaxOperationsPerVector / kMaxRegistersPerValue)
      schedule.lanes *= 2;
    if (is_hot_ && !order.empty() && !(vector && vector->is_reduced))
      schedule.accumulators = Accumulators(*order.back(), schedule.lanes);
    if (vector && !vector->is_reduced && !transposed && !is_packed() && !is_compact_ &&
        (is_hot_ || nest_.iterations() >= kMinIterationsForPartitions))
      schedule.partitions = Partitions(VariableOf(*vector), schedule.lanes);
    if (vector && !vector->is_reduced && !transposed && !nest_.is_scatter() && !is_compact_ &&
        nest_.iterations() >= kMinIterationsForInterior)
      schedule.interior = Interior(schedule);
    if (vector && !vector->is_reduced && !is_packed())
      schedule.prefetched = Joined(ReadAcrossRows(*vector), ReadInAnyOrder(*vector));
    schedule.holds_runs = !vector && HasLongRuns();
    schedule.skips_blocks = !vector && axes_.size() == 1 && nest_.is_scatter() && IsSortedPointwise(*nest_.update());
    schedule.first_unrolled = FirstUnrolled(schedule);
    schedule.sweeps_rows = vector && ShouldSweepRows(schedule);
    if (schedule.sweeps_rows) {
      schedule.prefetched.clear();
      schedule.first_unrolled = static_cast<int>(schedule.axes.size());
    }
    schedule.cycles = cost_ / machine_.instructions_per_cycle;
    if (IsProduct() && schedule.lanes >= kMaxRegistersPerValue * width_) schedule.cycles *= kWideProductShare;
    return schedule;
  }

  std::vector<double> AccessCosts(const Axis* vector) const {
    std::vector<double> costs(offsets_.size(), 1);
    if (!vector) return costs;
    const Axis* interleaved = InterleavedAxis(*vector);
    const Axis* transposed = interleaved ? nullptr : TransposedAxis(*vector);
    const Axis* fields = interleaved ? interleaved : FieldAxis(*vector);
    for (size_t i = 0; i < costs.size(); ++i) {
      if (vector->is_reduced && !nest_.accesses()[i].is_inner) continue;
      costs[i] = AccessCost(i, *vector, transposed, interleaved != nullptr);
      if (costs[i] > 1 && ReadsFields(i, *vector, fields)) costs[i] = std::min(costs[i], FieldCost(i, fields));
    }
    return costs;
  }

 private:
  Index VariableOf(const Axis& axis) const { return nest_.variables()[axis.dims.back()]; }
  bool CanVectorize(const Axis& axis) const {
    return std::ranges::all_of(axis.dims, [&](int64_t dim) { return nest_.CanVectorize(static_cast<int>(dim)); });
  }

  bool Slides(const Axis& axis) const {
    return std::ranges::any_of(axis.dims, [&](int64_t dim) { return nest_.WindowsSlideAlong(static_cast<int>(dim)); });
  }

  // Whether the last vector has code of its own. Otherwise every vector of a reduced axis is masked.
  bool Peels(const Axis& vector) const {
    if (is_packed() || vector.is_dynamic || nest_.is_scatter()) return false;
    if (is_hot_) return nest_.inner_operations() + nest_.outer_operations() <= kMaxPeeledOperations;
    return vector.is_reduced && !is_compact_ && nest_.iterations() >= kMinIterationsForPeeling &&
           nest_.inner_operations() <= kMaxOperationsPerMask * RunningValues();
  }

  int RunningValues() const {
    int64_t count = 0;
    for (const HloInstruction* reduction : nest_.reductions()) count += ArrayCount(*reduction);
    return static_cast<int>(count);
  }

  // Three are left for the operands. Two multiply-adds a cycle need ten running sums, so many more gain nothing.
  int64_t RegistersForSums() const { return std::min(machine_.vector_registers - 3, 16); }

  // The large operands of which a vector reduces more rows than the hardware prefetches at once.
  Ints ReadAcrossRows(const Axis& vector) const {
    Ints operands;
    for (size_t i = 0; i < offsets_.size() && reduced_size_ > machine_.prefetched_rows; ++i) {
      const Access& access = nest_.accesses()[i];
      if (access.kind != Access::kRead || !access.is_inner || pool_.Stride(offsets_[i], VariableOf(vector)) != 1)
        continue;
      const Shape& shape = nest_.ShapeOf(access);
      if (shape.bytes() > 2 * machine_.level2_bytes && shape.elements() >= nest_.iterations() &&
          !Contains(operands, access.array))
        operands.push_back(access.array);
    }
    return operands;
  }

  // Whether a vector that went down its rows would crowd the second-level cache, where lines that lie a whole number of
  // pages apart compete for a few sets.
  bool ShouldSweepRows(const LoopSchedule& schedule) const {
    const Axis &vector = schedule.axes[schedule.vector_axis], &rows = schedule.axes.back();
    if (vector.is_reduced || !rows.is_reduced || !schedule.axes[schedule.vector_axis + 1].is_reduced) return false;
    if (vector.is_dynamic || is_packed() || vector.extent % schedule.lanes != 0 || vector.extent == schedule.lanes ||
        !schedule.partitions.empty() || !schedule.interior.empty() || schedule.accumulators > 1)
      return false;
    const int64_t running_values = RunningValues();
    if (running_values * vector.extent * nest_.element_bytes() > kMaxSweptBytes) return false;
    int64_t arrays = 0;
    double crowded_bytes = 0;
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const Access& access = nest_.accesses()[i];
      if (access.kind == Access::kNumber || pool_.Stride(offsets_[i], VariableOf(vector)) != 1) continue;
      const int64_t step =
          pool_.Stride(offsets_[i], VariableOf(rows)).value_or(0) * ByteWidth(nest_.ShapeOf(access).element_type());
      if (std::abs(step) < kMinSweptBytes) continue;
      ++arrays;
      crowded_bytes += reduced_size_ * static_cast<double>(std::gcd(step, kPageBytes));
    }
    // Each running value costs a load and a store more, which only several arrays repay.
    return arrays >= running_values + 2 && 2 * crowded_bytes > static_cast<double>(machine_.level2_bytes);
  }

  // The large operands that are read row after row, but in no order within a row, which the hardware cannot foresee.
  Ints ReadInAnyOrder(const Axis& vector) const {
    constexpr int64_t kMinRowLines = 8;
    Ints operands;
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const Access& access = nest_.accesses()[i];
      if (access.kind != Access::kRead || pool_.Stride(offsets_[i], VariableOf(vector))) continue;
      const Shape& shape = nest_.ShapeOf(access);
      const int64_t row = loops::TableSize(pool_, offsets_[i], VariableOf(vector), 1);
      const int64_t bytes = row * ByteWidth(shape.element_type());
      const Index rest = pool_.Add(offsets_[i], loops::VaryingPart(pool_, offsets_[i], VariableOf(vector)), -1);
      const auto steps_by_row = [&](Index variable) { return pool_.Stride(rest, variable) == row; };
      if (shape.bytes() > 2 * machine_.level2_bytes && bytes >= kMinRowLines * machine_.cache_line_bytes &&
          4 * bytes <= machine_.level2_bytes && row <= kMaxElementsPerGathered * vector.extent &&
          std::ranges::any_of(nest_.variables(), steps_by_row)) {
        operands.push_back(access.array);
      }
    }
    return operands;
  }

  int FirstUnrolled(const LoopSchedule& schedule) const {
    int64_t operations = nest_.inner_operations() + std::ssize(nest_.accesses());
    int64_t outer_operations = nest_.outer_operations();
    auto first = static_cast<int>(schedule.axes.size());
    for (; first > 0 && schedule.transposed_axis < 0; --first) {
      const Axis& axis = schedule.axes[first - 1];
      const int step = schedule.StepOf(first - 1);
      const int64_t copies = std::min<int64_t>(CeilDiv(axis.extent, step), kMaxUnrolledOperations + 1);
      operations *= copies;
      const bool is_even =
          axis.extent % step == 0 || (is_hot_ && schedule.tail == Tail::kPeel && first - 1 == schedule.vector_axis);
      if (axis.is_dynamic || !is_even || operations > kMaxUnrolledOperations) break;
      if (axis.is_reduced || copies == 1) continue;
      outer_operations *= copies;
      if (outer_operations > kMaxUnrolledOuterOperations) break;
    }
    return first;
  }

  bool IsProduct() const {
    return nest_.reductions().size() == 1 && nest_.inner_operations() <= kMaxProductOperations / 2;
  }

  // Whether it scatters single elements by sorted indices, several to each place on average.
  bool HasLongRuns() const {
    constexpr int64_t kMinRun = 14;  // The end of each is a mispredicted branch.
    return nest_.is_scatter() && IsSortedPointwise(*nest_.update()) && ArrayCount(*nest_.update()) == 1 &&
           nest_.iterations() >= kMinRun * nest_.update()->shape().elements();
  }

  bool HasFloatSum() const {
    return std::ranges::any_of(nest_.reductions(), [](const HloInstruction* x) {
      return x->Is(HloOpcode::kReduce) && IsFloat(x->type()) && PlainReducer(*x->callee()) == HloOpcode::kAdd;
    });
  }

  bool MergeTwoAxes() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (size_t j = 0; j < axes_.size(); ++j) {
        Axis& outer = axes_[i];
        const Axis& inner = axes_[j];
        if (i == j || outer.is_reduced != inner.is_reduced || !CanVectorize(outer) || !CanVectorize(inner) ||
            inner.is_dynamic || inner.extent != Product(Pick(nest_.space().extents, inner.dims))) {
          continue;
        }
        const bool are_adjacent = std::ranges::all_of(offsets_, [&](Index offset) {
          const Stride step = pool_.Stride(offset, VariableOf(inner));
          return step && pool_.Stride(offset, VariableOf(outer)) == *step * inner.extent;
        });
        if (!are_adjacent) continue;
        outer.dims = Joined(outer.dims, inner.dims);
        outer.extent *= inner.extent;
        axes_.erase(axes_.begin() + static_cast<int64_t>(j));
        return true;
      }
    }
    return false;
  }

  int PackedLanes(const Axis& axis) const { return std::lcm(static_cast<int>(axis.period), width_); }

  // For each register of a vector, if the lanes read or write at the same distances from each other in every vector.
  std::optional<double> PatternCost(size_t access, const Axis& axis, int lanes) const {
    const int64_t granule = axis.Granule(lanes);
    const Ints extents = Pick(nest_.space().extents, axis.dims);
    const Index lane = pool_.Variable({0, lanes - 1}),
                first = pool_.Variable({0, (Product(extents) - lanes) / granule});
    const loops::Point at = pool_.Delinearize(pool_.Add(lane, first, granule), extents);
    Index offset = offsets_[access];
    for (size_t i = 0; i < at.size(); ++i) {
      offset = pool_.Substitute(offset, nest_.variables()[axis.dims[i]], at[i]);
      if (pool_.DependsOn(offset, nest_.variables()[axis.dims[i]])) return std::nullopt;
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
  Stride LaneStride(size_t access, const Axis& axis, int64_t lanes) const {
    const Index variable = VariableOf(axis);
    if (const Stride stride = pool_.Stride(pool_.WithoutClamps(offsets_[access], variable), variable)) return stride;
    if (axis.is_dynamic || axis.extent % lanes != 0) return std::nullopt;
    const Index lane = pool_.Variable({0, lanes - 1});
    const Index vector = pool_.Variable({0, (pool_[variable].range.max + 1) / lanes - 1});
    const Index offset = pool_.Substitute(offsets_[access], variable, pool_.Add(lane, vector, lanes));
    return pool_.DependsOn(offset, variable) ? std::nullopt : pool_.Stride(offset, lane);
  }

  // Whether a vector at the edge of a piece needs a mask or a gather.
  bool HasEdges(size_t access, const Axis& axis) const {
    return pool_.WithoutClamps(offsets_[access], VariableOf(axis)) != offsets_[access];
  }

  bool CanMask(size_t access, Stride stride) const {
    return stride == 1 && machine_.HasMaskedLoads(ByteWidth(nest_.ShapeOf(nest_.accesses()[access]).element_type()));
  }

  // The long stretches of a dimension in which no clamp begins or ceases to act.
  std::vector<loops::Range> Partitions(Index variable, int lanes) const {
    std::vector<IndexPool::Bound> bounds;
    for (const Index offset : offsets_) pool_.WithoutClamps(offset, variable, &bounds);
    if (bounds.empty()) return {};
    const loops::Range whole = pool_[variable].range;
    const int64_t shortest = std::max<int64_t>(2 * lanes, whole.max / (loops::kMaxPartitions + 1) + 1);
    std::vector<loops::Range> stretches = {whole};
    // Cuts out the positions at which `index` may be on either side of `limit`.
    const auto cut = [&](Index index, int64_t stride, int64_t limit) {
      const loops::Range rest = pool_[pool_.Add(index, variable, -stride)].range;
      for (const auto [first, last] : std::exchange(stretches, {})) {
        for (const loops::Range part : {loops::Range{first, std::min(last, FloorDiv(limit - 1 - rest.max, stride))},
                                        loops::Range{std::max(first, -FloorDiv(rest.min - limit, stride)), last}}) {
          if (part.max - part.min + 1 >= shortest) stretches.push_back(part);
        }
      }
    };
    for (const auto& [index, range] : bounds) {
      const int64_t stride = pool_.Stride(index, variable).value_or(0);
      if (stride == 0) return {};
      for (const int64_t limit : {range.min, range.max + 1})
        stride > 0 ? cut(index, stride, limit) : cut(pool_.Affine(index, -1), -stride, 1 - limit);
    }
    return stretches;
  }

  std::vector<std::pair<int64_t, loops::Range>> Interior(const LoopSchedule& schedule) const {
    Ints inner;
    for (const Axis& axis : absl::MakeConstSpan(schedule.axes).subspan(schedule.vector_axis))
      inner = Joined(inner, axis.dims);
    const auto length = [](loops::Range range) { return static_cast<double>(range.max - range.min + 1); };
    std::vector<std::pair<int64_t, loops::Range>> interior;
    double share = 1;
    for (const int64_t dim : Complement(nest_.space().rank(), inner)) {
      const std::vector<loops::Range> stretches = Partitions(nest_.variables()[dim], 1);
      if (stretches.empty()) continue;
      const loops::Range longest = std::ranges::max(stretches, {}, length);
      const double part = length(longest) / static_cast<double>(nest_.space().extents[dim]);
      if (part == 1 || part <= kMinShareOfInterior || share * part < kMinShareOfInterior) continue;
      share *= part;
      interior.emplace_back(dim, longest);
    }
    return interior;
  }

  bool IsSparse(Stride stride) const { return !stride || std::abs(*stride) > machine_.max_shuffled_stride; }

  bool IsTransposedRead(size_t access, const Axis& vector, const Axis& other) const {
    const auto step = [&](const Axis& axis) { return pool_.Stride(offsets_[access], VariableOf(axis)).value_or(0); };
    return nest_.accesses()[access].kind == Access::kRead && IsReadAsSquare(step(vector), step(other));
  }

  // The side of the squares, or 0 if they would be too small.
  int SquareOf(const Axis& vector, const Axis& other) const {
    const auto side =
        static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>({square_, vector.extent, other.extent})));
    return side >= std::min(square_, kMinTransposedLanes) && parallel_size_ >= 4.0 * side * side ? side : 0;
  }

  const Axis* TransposedAxis(const Axis& vector) const {
    if (!nest_.reductions().empty() || nest_.is_scatter() || is_packed()) return nullptr;
    for (const Axis& other : axes_) {
      if (&other == &vector || SquareOf(vector, other) == 0) continue;
      const auto count = std::ranges::count_if(Sequence(std::ssize(offsets_)),
                                               [&](int64_t i) { return IsTransposedRead(i, vector, other); });
      if (count > 0 && (!RollsSquares() || count <= kMaxRolledSquares)) return &other;
    }
    return nullptr;
  }

  bool RollsSquares() const { return nest_.inner_operations() + offsets_.size() > kMaxTransposedOperations; }

  // Whether a short axis steps through the cache lines of a vector. Outside of that, each step would be a pass over
  // the whole array, and threads would write to the same lines.
  bool LiesBetweenLanes(const Axis& axis, const Axis& vector) const {
    if (axis.is_reduced || vector.is_reduced || nest_.is_scatter() || axis.extent > machine_.prefetched_rows)
      return false;
    return std::ranges::any_of(Sequence(std::ssize(offsets_)), [&](int64_t i) {
      const Access& access = nest_.accesses()[i];
      return (access.kind == Access::kWrite ||
              (access.kind == Access::kRead && nest_.ShapeOf(access).bytes() > machine_.level1_bytes)) &&
             pool_.Stride(offsets_[i], VariableOf(axis)) == 1 &&
             pool_.Stride(offsets_[i], VariableOf(vector)) >= axis.extent;
    });
  }

  const Axis* InterleavedAxis(const Axis& vector) const {
    if (!nest_.reductions().empty() || vector.extent < width_ || is_packed()) return nullptr;
    for (const Axis& other : axes_) {
      if (!CanVectorize(other) || Slides(other)) continue;
      const bool in_blocks = std::ranges::all_of(nest_.outputs(), [&](const HloInstruction* output) {
        return machine_.StoresBlocks(other.extent, ByteWidth(output->type()), width_);
      });
      const int64_t most = in_blocks ? kMaxFields : std::min(machine_.max_shuffled_stride, kMinTransposedLanes - 1);
      bool lies_between =
          &other != &vector && !other.is_dynamic &&
          ((other.is_record && (in_blocks || other.extent <= loops::kMaxUnrolledPieces)) ||
           (other.extent <= most && other.extent * nest_.inner_operations() <= kMaxInterleavedOperations));
      for (size_t i = 0; lies_between && i < offsets_.size(); ++i) {
        lies_between = nest_.accesses()[i].kind != Access::kWrite ||
                       (pool_.Stride(offsets_[i], VariableOf(other)) == 1 &&
                        pool_.Stride(offsets_[i], VariableOf(vector)) == other.extent);
      }
      if (lies_between) return &other;
    }
    return nullptr;
  }

  // Whether a read takes its fields from transposed blocks, if `fields` is written out. It may be null.
  bool ReadsFields(size_t i, const Axis& vector, const Axis* fields) const {
    const Access& access = nest_.accesses()[i];
    const Stride stride = pool_.Stride(offsets_[i], VariableOf(vector));
    if (access.kind != Access::kRead || stride <= 1 || is_packed()) return false;
    Index offset = offsets_[i];
    for (const int64_t dim : fields ? fields->dims : Ints())
      offset = pool_.Substitute(offset, nest_.variables()[dim], Index::kZero);
    const Shape& shape = nest_.ShapeOf(access);
    return machine_.TransposesRecords(RecordLength(pool_, offset, shape.strides()), *stride,
                                      ByteWidth(shape.element_type()), std::min<int64_t>(width_, vector.extent));
  }

  // A short reduced axis that goes through the fields of each lane's record.
  const Axis* FieldAxis(const Axis& vector) const {
    for (const Axis& axis : axes_) {
      if (!axis.is_reduced || vector.is_reduced || axis.is_dynamic || axis.extent > kMaxFields ||
          axis.extent * nest_.inner_operations() > kMaxFieldOperations || parallel_size_ < kMinRecords)
        continue;
      for (size_t i = 0; i < offsets_.size(); ++i) {
        if (pool_.Stride(offsets_[i], VariableOf(axis)) == 1 && ReadsFields(i, vector, &axis)) return &axis;
      }
    }
    return nullptr;
  }

  // The fields that are read from one block share its cost.
  double FieldCost(size_t i, const Axis* fields) const {
    const Access& access = nest_.accesses()[i];
    int64_t count = std::ranges::count_if(nest_.accesses(), [&](const Access& other) {
      return other.kind == Access::kRead && other.array == access.array;
    });
    if (fields && pool_.Stride(offsets_[i], VariableOf(*fields)) == 1) count = fields->extent;
    const int64_t side = kShuffleBlockBytes / ByteWidth(nest_.ShapeOf(access).element_type());
    return machine_.costs.field_load * static_cast<double>(RoundUp(count, side)) / static_cast<double>(count);
  }

  double AccessCost(size_t i, const Axis& vector, const Axis* transposed, bool interleaves) const {
    const Access& access = nest_.accesses()[i];
    const int64_t lanes = std::min<int64_t>(width_, vector.extent);
    if (is_packed()) return PatternCost(i, vector, PackedLanes(vector)).value_or(machine_.costs.gathered_lane * width_);
    const Stride stride = LaneStride(i, vector, lanes);
    if (const auto cost =
            stride || access.kind == Access::kWrite ? std::nullopt : PatternCost(i, vector, static_cast<int>(lanes)))
      return *cost;
    if (access.kind == Access::kNumber) return stride ? 1 : machine_.costs.cross_lane;
    if (stride == 0) return 0.5;
    if (stride && HasEdges(i, vector)) {
      const double edges = vector.is_reduced ? 1 : std::min(1.0, 4.0 * width_ / static_cast<double>(vector.extent));
      const double gather = machine_.costs.gathered_lane * static_cast<double>(lanes);
      return edges * (CanMask(i, stride) ? machine_.costs.masked_load : gather) +
             (1 - edges) * (IsSparse(stride) ? gather : static_cast<double>(2 * std::abs(*stride) - 1));
    }
    if (stride == 1) return 1;
    if (access.kind == Access::kWrite) {
      if (!interleaves) return machine_.costs.scattered_lane * static_cast<double>(lanes);
      return machine_.StoresBlocks(*stride, ByteWidth(nest_.ShapeOf(access).element_type()), lanes)
                 ? machine_.costs.field_store
                 : 2.0 * static_cast<double>(*stride);
    }
    if (transposed && IsTransposedRead(i, vector, *transposed)) return machine_.costs.transposed_load;
    if (!stride) {
      const int64_t size = loops::TableSize(pool_, offsets_[i], VariableOf(vector), lanes);
      const int registers = machine_.TableInRegisters(size, ByteWidth(nest_.ShapeOf(access).element_type())).registers;
      if (registers > 0 && 2 * registers <= lanes) return kCostPerTableRegister * registers;
    }
    return IsSparse(stride) ? machine_.costs.gathered_lane * static_cast<double>(lanes)
                            : 2.0 * static_cast<double>(std::abs(*stride));
  }

  // Each halving of the lanes shuffles the running values and applies the reducer. Even a plain sum waits for that.
  double MergeCost() const {
    double cost = 0;
    for (const HloInstruction* reduction : nest_.reductions()) {
      const std::optional<HloOpcode> plain = PlainReducer(*reduction->callee());
      const bool is_extreme = plain == HloOpcode::kMaximum || plain == HloOpcode::kMinimum;
      auto operations = static_cast<double>(reduction->callee()->size() - ArrayCount(*reduction));
      if (is_extreme && IsFloat(reduction->type()) && !machine_.has_ieee_extremes) operations += kMendingCost;
      cost += std::max(machine_.costs.cross_lane, operations * std::countr_zero<unsigned>(width_));
    }
    return cost;
  }

  double Cost(const Axis* vector, RelayoutCost relayout_cost) const {
    const std::vector<double> access_costs = AccessCosts(vector);
    const bool across_lanes = vector && vector->is_reduced;
    double inner = nest_.inner_operations() + machine_.costs.loop;
    double outer = nest_.outer_operations() + (across_lanes ? MergeCost() : 0);
    // The nest's counts are of all pieces, of which an iteration along a record computes one.
    double pieces = 1;
    for (const Axis& axis : axes_) pieces *= axis.is_record && &axis != vector ? static_cast<double>(axis.extent) : 1;
    inner /= pieces;
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const Access& access = nest_.accesses()[i];
      double cost = access_costs[i];
      if (cost > 1 && access.kind != Access::kNumber)
        cost = std::min(cost, relayout_cost(access, vector->dims).value_or(cost));
      (access.is_inner ? inner : outer) += access.kind == Access::kWrite ? cost : cost / pieces;
    }
    const double share =
        vector ? static_cast<double>(CeilDiv(vector->extent, width_)) / static_cast<double>(vector->extent) : 1;
    return parallel_size_ * (reduced_size_ * inner * share + outer * (across_lanes ? 1 : share));
  }

  int Accumulators(const Axis& axis, int lanes) const {
    if (!axis.is_reduced || axis.is_dynamic || axis.is_record || !CanVectorize(axis) ||
        !IsFloat(nest_.reductions()[0]->operand(0)->type()))
      return 1;
    const int64_t instructions = CeilDiv(lanes, width_) * std::max(nest_.inner_operations() - 1, 1);
    return static_cast<int>(std::clamp<int64_t>(
        std::min(RegistersForSums() / instructions, axis.extent / kMinTermsPerAccumulator), 1, kMaxAccumulators));
  }

  // Whether vectors of this length need no gather and no scatter.
  bool IsDense(const Axis& axis, int64_t lanes) const {
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const Access::Kind kind = nest_.accesses()[i].kind;
      const Stride stride = LaneStride(i, axis, lanes);
      if (kind == Access::kWrite ? stride != 0 && stride != 1 : kind == Access::kRead && IsSparse(stride)) return false;
      if (kind == Access::kRead && HasEdges(i, axis) && !CanMask(i, stride)) return false;
    }
    return true;
  }

  bool HasLongRunOfMath() const {
    const auto is_costly = [](const HloInstruction* x) { return HasTrait(x->opcode(), kCostly); };
    return nest_.reductions().size() <= 1 && nest_.iterations() >= kMinIterationsForWideMath &&
           std::ranges::any_of(nest_.fusion().callee()->instructions(), is_costly);
  }

  // How many registers a vector should span, if the axis allows it.
  int WantedRegisters(const Axis& axis) const {
    if (axis.is_reduced && axis.extent <= kMaxVectorsInShortSum * width_ && HasFloatSum()) return kRegistersPerShortSum;
    const int operations = nest_.inner_operations() + nest_.outer_operations() / 2 + static_cast<int>(offsets_.size());
    const int for_math =
        std::min(kMaxMathOperationsPerVector / operations, machine_.vector_registers / kLiveValuesInMath);
    int registers = std::max(kMaxOperationsPerVector / operations, HasLongRunOfMath() ? for_math : 1);
    // The running values leave half of the registers for their terms.
    if (RunningValues() > 1) registers = std::min(registers, machine_.vector_registers / 2 / RunningValues());
    registers = std::clamp(registers, 1, kMaxRegistersPerValue);
    const bool is_wide_product = !axis.is_reduced && nest_.reductions().size() == 1 &&
                                 operations <= kMaxProductOperations && axis.extent > 8 * int64_t{width_};
    return is_wide_product ? 2 * registers : registers;
  }

  // For a parallel axis whose last vector may be short: the fewest vectors that cover it, of nearly equal length.
  int64_t LanesBeforeTail(const Axis& axis, int registers) const {
    int64_t most = std::max(registers, 2);
    if (IsProduct())
      most = std::clamp<int64_t>(kMaxEpilogueOperations / (nest_.outer_operations() + 1), most, RegistersForSums());
    const int64_t all = CeilDiv(axis.extent, width_);
    return std::min(CeilDiv(all, CeilDiv(all, most)) * width_, axis.extent);
  }

  // Even in compact code: the order of a sum does not depend on its heat, and a short reduction waits for its own
  // results.
  bool KeepsWideVectors(const Axis& axis) const {
    return (axis.is_reduced && HasFloatSum()) ||
           (reduced_size_ > kMaxRegistersPerValue * width_ && nest_.inner_operations() <= kMaxProductOperations);
  }

  // Taking them apart needs most of the registers, and LLVM is slow on shuffles.
  bool ReadsRecords(const Axis& axis) const {
    constexpr int kMaxCheapOperations = 24;  // With more, a second chain of them matters more.
    return FieldAxis(axis) || (!axis.is_reduced && nest_.inner_operations() <= kMaxCheapOperations &&
                               std::ranges::any_of(Sequence(std::ssize(offsets_)), [&](int64_t i) {
                                 return nest_.accesses()[i].kind == Access::kRead && nest_.accesses()[i].is_inner &&
                                        pool_.Stride(offsets_[i], VariableOf(axis)) > 2;
                               }));
  }

  int Lanes(const Axis& axis, bool peels_tail) const {
    if (is_compact_ && !KeepsWideVectors(axis))
      return static_cast<int>(axis.extent < 2 * int64_t{width_} ? axis.extent : width_);
    if (ReadsRecords(axis)) return static_cast<int>(std::min<int64_t>(axis.extent, width_));
    const int registers = WantedRegisters(axis);
    if (peels_tail && !axis.is_reduced) {
      const int64_t lanes = LanesBeforeTail(axis, registers);
      if (IsDense(axis, lanes)) return static_cast<int>(lanes);
    }
    // A long chain of dependent operations fills the core's scheduler, unless a second one runs beside it.
    const bool is_long_chain = registers == 1 && (nest_.iterations() >= kMinIterationsForTwoChains || is_hot_);
    if (is_long_chain && axis.extent >= 16 * int64_t{width_}) return 2 * width_;
    if (axis.extent <= width_) return static_cast<int>(axis.extent);
    if (axis.extent <= int64_t{registers} * width_ && (axis.extent < 2 * int64_t{width_} || IsDense(axis, axis.extent)))
      return static_cast<int>(axis.extent);
    // The sums of a short row all fit the registers, and then share the work on each term's position.
    if (nest_.reductions().size() == 1 && registers > 1 && !axis.is_reduced && axis.extent <= 8 * int64_t{width_} &&
        IsDense(axis, axis.extent))
      return static_cast<int>(axis.extent);
    for (int lanes = registers * width_; lanes > width_; lanes -= width_) {
      // The last vector overlaps the one before it, which may waste an eighth of the work.
      const int64_t waste = RoundUp(axis.extent, lanes) - axis.extent;
      const bool could_be_exact = axis.extent % (2 * int64_t{width_}) == 0;
      if (lanes <= axis.extent && (waste == 0 || (!could_be_exact && 8 * waste <= axis.extent)) && IsDense(axis, lanes))
        return lanes;
    }
    return width_;
  }

  const LoopNest& nest_;
  const Machine& machine_;
  IndexPool& pool_;
  int width_;   // Lanes in a register.
  int square_;  // Of a transposed square.
  bool is_hot_;
  bool is_compact_;
  std::vector<Index> offsets_;  // By access.
  std::vector<Axis> axes_;
  double parallel_size_ = 1;
  double reduced_size_ = 1;
  double cost_ = 0;
};

}  // namespace

LoopSchedule ChooseLoops(const LoopNest& nest, const Domain& domain, const Machine& machine, Heat heat) {
  LoopScheduler scheduler(nest, domain, machine, heat, /*merges=*/true);
  LoopSchedule plain = scheduler.Plan();
  const double plain_cost = scheduler.cost();
  if (!scheduler.PackShortAxes()) return plain;
  LoopSchedule packed = scheduler.Plan();
  return scheduler.cost() < kMaxShareWhenPacked * plain_cost ? packed : plain;
}

VectorChoice BestVectorAxis(const LoopNest& nest, const Machine& machine, RelayoutCost relayout_cost) {
  VectorChoice best = {{}, std::numeric_limits<double>::infinity()};
  // Dimensions that make one axis in the present layouts may do better apart, in others.
  for (const bool merges : {true, false}) {
    LoopScheduler scheduler(nest, {nest.space().extents}, machine, Heat::kWarm, merges);
    const int axis = scheduler.ChooseVectorAxis(relayout_cost);
    const Axis* vector = axis < 0 ? nullptr : &scheduler.axes()[axis];
    if (scheduler.cost() < best.cost)
      best = {vector ? vector->dims : Ints(), scheduler.cost(), scheduler.AccessCosts(vector)};
    if (std::ssize(scheduler.axes()) == nest.space().rank()) break;
  }
  return best;
}

}  // namespace xla::cpu
