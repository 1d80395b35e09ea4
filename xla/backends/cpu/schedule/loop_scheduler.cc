// Chooses the loops of a nest: their order, the vector axis and its width.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/backends/cpu/schedule/access_plan.h"
#include "xla/backends/cpu/schedule/jam.h"
#include "xla/backends/cpu/schedule/scheduler.h"

namespace xla::cpu {
namespace {

using loops::Access;
using loops::Index;
using loops::IndexPool;
using loops::LoopNest;

constexpr double kWideProductShare = 0.5;    // Its registers share the loop and one operand, and fuse two operations.
constexpr double kMendingCost = 2;           // Of a float's maximum or minimum, for NaNs and zeros.
constexpr int kMaxRegistersPerValue = 4;     // Enough independent work to hide the latency of a multiply-add.
constexpr int kMaxOperationsPerVector = 96;  // Wider vectors multiply the machine code, and so the compile time.
constexpr int kMaxProductOperations = 6;  // Such a nest is a product, which has little else to hide that latency with.
constexpr int64_t kMinIterationsForTwoChains = 1 << 16;
// A math function is one long chain, and runs up to 1.5 times as fast beside two or three others.
constexpr int kMaxMathOperationsPerVector = 320;
constexpr int kLiveValuesInMath = 5;  // Wider vectors would spill them.
constexpr int64_t kMinIterationsForWideMath = 1 << 15;
// A loop is written out if that takes no more operations than this. Its offsets are then constants, which lets small
// arrays live in registers.
constexpr int kMaxUnrolledOperations = 40;
// Bounds the copies of what follows a nest's reductions, which may be far longer than the body of their loops.
constexpr int kMaxUnrolledOuterOperations = 400;
constexpr double kMinCopiesForOneRegister = 7;  // They hide each other's latency.
constexpr int64_t kMinIterationsForPartitions = 1024;
constexpr int64_t kMinIterationsForInterior = 8192;
constexpr double kMinShareOfInterior = 0.5;
constexpr int64_t kMinIterationsForPeeling = 8192;
constexpr int64_t kMaxOperationsOfShortRow = 400;
constexpr int kMaxOperationsPerMask = 32;  // Beside more, masking a running value costs too little to repay peeling.
// For hot code.
constexpr int kMaxPeeledOperations = 160;
constexpr int kMaxEpilogueOperations = 320;  // Bounds the copies of what follows a product.
constexpr int64_t kMaxAccumulators = 4;
constexpr int64_t kMinTermsPerAccumulator = 4;
// The order of a sum follows its lanes. Solvers stop when two sums of the same values are equal, so up to this many
// vectors, where the next row hides the latency anyway, the lanes do not depend on what else the nest computes.
constexpr int64_t kMaxVectorsInShortSum = 32;
constexpr int kRegistersPerShortSum = 2;

constexpr double kMaxShareWhenPacked = 0.8;  // Of the cost. Its shuffles all need one port of the core.

constexpr int64_t kMinIterationsForJam = 1 << 16;
constexpr int64_t kMaxPlainProduct = 16 * 16 * 16;
constexpr int64_t kMinReuse = 4;

constexpr int64_t kMaxSweptBytes = 32 << 10;  // Of the running values.

bool IsSortedPointwise(const HloInstruction& scatter) {
  return scatter.integer(Attr::kIndicesAreSorted) && Product(WindowOfScatter(scatter)) == 1;
}

class LoopScheduler {
 public:
  LoopScheduler(const NestAxes& space, Heat heat)
      : space_(space),
        nest_(space.nest()),
        machine_(space.machine()),
        pool_(nest_.pool()),
        width_(space.width()),
        is_hot_(heat == Heat::kHot),
        is_compact_(heat == Heat::kCold && !IsMatrixProduct()) {}

  double cost() const { return cost_; }

  // The cheapest vector axis, or nothing for scalar code.
  std::optional<AccessPlan> ChooseVectorAxis(RelayoutCost relayout_cost) {
    std::optional<AccessPlan> best;
    cost_ = Cost(nullptr, std::vector<double>(space_.offsets().size(), 1), relayout_cost);
    const bool spreads_sum = space_.SumsManyFloats();
    for (const Axis& axis : std::views::reverse(space_.axes())) {
      if (space_.is_packed() && axis.period == 1) continue;
      if (axis.extent == 1 || !space_.CanVectorize(axis) || (spreads_sum && !axis.is_reduced)) continue;
      const AccessPlan plan(space_, axis);
      const double cost = Cost(&axis, plan.Costs(), relayout_cost);
      if (cost < cost_ || ((spreads_sum || space_.is_packed()) && !best)) {
        cost_ = cost;
        best.emplace(plan);
      }
    }
    return best;
  }

  LoopSchedule Plan() {
    const std::optional<AccessPlan> plan = ChooseVectorAxis([](const Access&, IntSpan) { return std::nullopt; });
    const Axis* vector = plan ? &plan->vector() : nullptr;
    const Axis* interleaved = plan ? plan->interleaved() : nullptr;
    const Axis* transposed = plan ? plan->transposed() : nullptr;
    const Axis* fields = plan ? plan->fields() : nullptr;
    std::vector<const Axis*> order;
    for (const Axis& axis : space_.axes()) order.push_back(&axis);
    // A short transposed axis goes innermost: it is a block that was cut to use whole cache lines.
    const auto depth = [&](const Axis* axis) {
      if (axis == interleaved) return 7;
      // Overlapping windows are written one after the other, so that the last one wins.
      if (axis != vector && space_.Slides(*axis)) return 1;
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
    schedule.rolls_squares = transposed && plan->RollsSquares();
    schedule.prefetches_outputs = transposed && nest_.iterations() * nest_.element_bytes() > machine_.level2_bytes;
    schedule.interleaves = interleaved != nullptr;
    if (plan)
      schedule.lanes = transposed           ? plan->square_side()
                       : interleaved        ? width_
                       : space_.is_packed() ? space_.PackedLanes(*vector)
                                            : Lanes(*plan, peels);
    if (interleaved && !is_compact_ && nest_.iterations() >= kMinIterationsForTwoChains &&
        vector->extent >= 16 * int64_t{width_} &&
        nest_.inner_operations() > kMaxOperationsPerVector / kMaxRegistersPerValue)
      schedule.lanes *= 2;
    if (vector && !vector->is_reduced && !transposed && !nest_.is_scatter() && !is_compact_ &&
        nest_.iterations() >= kMinIterationsForInterior)
      schedule.interior = Interior(schedule);
    if (vector && !vector->is_reduced && !space_.is_packed())
      schedule.prefetched = Joined(ReadAcrossRows(*vector), ReadInAnyOrder(*vector));
    schedule.holds_runs = !vector && HasLongRuns();
    schedule.skips_blocks =
        !vector && space_.axes().size() == 1 && nest_.is_scatter() && IsSortedPointwise(*nest_.update());
    if (plan && !is_compact_ && (is_hot_ || nest_.iterations() >= kMinIterationsForJam || IsMatrixProduct()))
      ChooseJam(space_, *plan, schedule);
    if (vector && !vector->is_reduced && !transposed && !space_.is_packed() && !is_compact_ &&
        (is_hot_ || nest_.iterations() >= kMinIterationsForPartitions))
      schedule.partitions = Partitions(space_.VariableOf(*vector), schedule.lanes);
    if (is_hot_ && schedule.jam == 1 && !order.empty() && !(vector && vector->is_reduced))
      schedule.accumulators = Accumulators(*order.back(), schedule.lanes);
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

 private:
  // Whether many short rows go from piece to piece. In code of its own, each vector knows its pieces.
  bool HasShortPieces(const Axis& vector) const {
    const Index variable = space_.VariableOf(vector);
    return !is_compact_ && nest_.reductions().empty() && !vector.is_dynamic &&
           CeilDiv(vector.extent, width_) * (nest_.inner_operations() + std::ssize(nest_.accesses())) <=
               kMaxOperationsOfShortRow &&
           nest_.iterations() >= kMinIterationsForPeeling && std::ranges::any_of(space_.offsets(), [&](Index offset) {
             return pool_.WithoutClamps(offset, variable) != offset;
           });
  }

  // Whether the last vector has code of its own. Otherwise every vector of a reduced axis is masked.
  bool Peels(const Axis& vector) const {
    if (space_.is_packed() || vector.is_dynamic || nest_.is_scatter()) return false;
    if (is_hot_ || HasShortPieces(vector))
      return nest_.inner_operations() + nest_.outer_operations() <= kMaxPeeledOperations;
    return vector.is_reduced && !is_compact_ && nest_.iterations() >= kMinIterationsForPeeling &&
           nest_.inner_operations() <= kMaxOperationsPerMask * space_.RunningValues();
  }

  // Three are left for the operands. Two multiply-adds a cycle need ten running sums, so many more gain nothing.
  int64_t RegistersForSums() const { return std::min(machine_.vector_registers - 3, 16); }

  // The large operands of which a vector reduces more rows than the hardware prefetches at once.
  Ints ReadAcrossRows(const Axis& vector) const {
    Ints operands;
    for (size_t i = 0; i < space_.offsets().size() && space_.reduced_size() > machine_.prefetched_rows; ++i) {
      const Access& access = nest_.accesses()[i];
      if (access.kind != Access::kRead || !access.is_inner || space_.Step(i, vector) != 1) continue;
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
    if (vector.is_dynamic || space_.is_packed() || vector.extent % schedule.lanes != 0 ||
        vector.extent == schedule.lanes || !schedule.partitions.empty() || !schedule.interior.empty() ||
        schedule.accumulators > 1 || schedule.jam > 1)
      return false;
    const int64_t running_values = space_.RunningValues();
    if (running_values * vector.extent * nest_.element_bytes() > kMaxSweptBytes) return false;
    int64_t arrays = 0;
    double crowded_bytes = 0;
    for (size_t i = 0; i < space_.offsets().size(); ++i) {
      const Access& access = nest_.accesses()[i];
      if (access.kind == Access::kNumber || space_.Step(i, vector) != 1) continue;
      const int64_t step = space_.Step(i, rows).value_or(0) * ByteWidth(nest_.ShapeOf(access).element_type());
      if (std::abs(step) < kMinSweptBytes) continue;
      ++arrays;
      crowded_bytes += space_.reduced_size() * static_cast<double>(std::gcd(step, kPageBytes));
    }
    // Each running value costs a load and a store more, which only several arrays repay.
    return arrays >= running_values + 2 && 2 * crowded_bytes > static_cast<double>(machine_.level2_bytes);
  }

  // The large operands that are read row after row, but in no order within a row, which the hardware cannot foresee.
  Ints ReadInAnyOrder(const Axis& vector) const {
    constexpr int64_t kMinRowLines = 8;
    Ints operands;
    for (size_t i = 0; i < space_.offsets().size(); ++i) {
      const Access& access = nest_.accesses()[i];
      if (access.kind != Access::kRead || space_.Step(i, vector)) continue;
      const Shape& shape = nest_.ShapeOf(access);
      const int64_t row = loops::TableSize(pool_, space_.offsets()[i], space_.VariableOf(vector), 1);
      const int64_t bytes = row * ByteWidth(shape.element_type());
      const Index rest =
          pool_.Add(space_.offsets()[i], loops::VaryingPart(pool_, space_.offsets()[i], space_.VariableOf(vector)), -1);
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
    int64_t operations = schedule.jam * (nest_.inner_operations() + std::ssize(nest_.accesses()));
    int64_t outer_operations = int64_t{schedule.jam} * nest_.outer_operations();
    auto first = static_cast<int>(schedule.axes.size());
    for (; first > 0 && schedule.transposed_axis < 0; --first) {
      const Axis& axis = schedule.axes[first - 1];
      const int step = schedule.StepOf(first - 1);
      const int64_t copies = std::min<int64_t>(CeilDiv(axis.extent, step), kMaxUnrolledOperations + 1);
      operations *= copies;
      if (first - 1 == schedule.vector_axis && schedule.tail == Tail::kPeel && HasShortPieces(axis)) continue;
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

  // One that uses each element several times. Without a register tile it would be several times as slow.
  bool IsMatrixProduct() const {
    return IsProduct() && nest_.iterations() > kMaxPlainProduct &&
           std::ranges::all_of(nest_.accesses(), [&](const Access& access) {
             return access.kind != Access::kRead || !access.is_inner ||
                    kMinReuse * nest_.ShapeOf(access).elements() <= nest_.iterations();
           });
  }

  // Whether it scatters single elements by sorted indices, several to each place on average.
  bool HasLongRuns() const {
    constexpr int64_t kMinRun = 14;  // The end of each is a mispredicted branch.
    return nest_.is_scatter() && IsSortedPointwise(*nest_.update()) && ArrayCount(*nest_.update()) == 1 &&
           nest_.iterations() >= kMinRun * nest_.update()->shape().elements();
  }

  // The long stretches of a dimension in which no clamp begins or ceases to act.
  std::vector<loops::Range> Partitions(Index variable, int lanes) const {
    std::vector<IndexPool::Bound> bounds;
    for (const Index offset : space_.offsets()) pool_.WithoutClamps(offset, variable, &bounds);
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

  // Whether a short axis steps through the cache lines of a vector. Outside of that, each step would be a pass over
  // the whole array, and threads would write to the same lines.
  bool LiesBetweenLanes(const Axis& axis, const Axis& vector) const {
    if (axis.is_reduced || vector.is_reduced || nest_.is_scatter() || axis.extent > machine_.prefetched_rows)
      return false;
    return std::ranges::any_of(Sequence(std::ssize(space_.offsets())), [&](int64_t i) {
      const Access& access = nest_.accesses()[i];
      return (access.kind == Access::kWrite ||
              (access.kind == Access::kRead && nest_.ShapeOf(access).bytes() > machine_.level1_bytes)) &&
             space_.Step(i, axis) == 1 && space_.Step(i, vector) >= axis.extent;
    });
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

  double Cost(const Axis* vector, const std::vector<double>& access_costs, RelayoutCost relayout_cost) const {
    const bool across_lanes = vector && vector->is_reduced;
    double inner = nest_.inner_operations() + machine_.costs.loop;
    double outer = nest_.outer_operations() + (across_lanes ? MergeCost() : 0);
    // The nest's counts are of all pieces, of which an iteration along a record computes one.
    double pieces = 1;
    for (const Axis& axis : space_.axes()) pieces /= axis.is_record && &axis != vector ? space_.ShareOfPiece(axis) : 1;
    inner /= pieces;
    for (size_t i = 0; i < space_.offsets().size(); ++i) {
      const Access& access = nest_.accesses()[i];
      double cost = access_costs[i];
      if (cost > 1 && access.kind != Access::kNumber)
        cost = std::min(cost, relayout_cost(access, vector->dims).value_or(cost));
      (access.is_inner ? inner : outer) += access.kind == Access::kWrite ? cost : cost / pieces;
    }
    const double share =
        vector ? static_cast<double>(CeilDiv(vector->extent, width_)) / static_cast<double>(vector->extent) : 1;
    return space_.parallel_size() * (space_.reduced_size() * inner * share + outer * (across_lanes ? 1 : share));
  }

  int Accumulators(const Axis& axis, int lanes) const {
    if (!axis.is_reduced || axis.is_dynamic || axis.is_record || !space_.CanVectorize(axis) ||
        !IsFloat(nest_.reductions()[0]->operand(0)->type()))
      return 1;
    const int64_t instructions = CeilDiv(lanes, width_) * std::max(nest_.inner_operations() - 1, 1);
    return static_cast<int>(std::clamp<int64_t>(
        std::min(RegistersForSums() / instructions, axis.extent / kMinTermsPerAccumulator), 1, kMaxAccumulators));
  }

  bool HasLongRunOfMath() const {
    const auto is_costly = [](const HloInstruction* x) { return HasTrait(x->opcode(), kCostly); };
    return nest_.reductions().size() <= 1 && nest_.iterations() >= kMinIterationsForWideMath &&
           std::ranges::any_of(nest_.fusion().callee()->instructions(), is_costly);
  }

  // How many registers a vector should span, if the axis allows it.
  int WantedRegisters(const Axis& axis) const {
    if (axis.is_reduced && axis.extent <= kMaxVectorsInShortSum * width_ && space_.HasFloatSum())
      return kRegistersPerShortSum;
    const int operations =
        nest_.inner_operations() + nest_.outer_operations() / 2 + static_cast<int>(space_.offsets().size());
    const int for_math =
        std::min(kMaxMathOperationsPerVector / operations, machine_.vector_registers / kLiveValuesInMath);
    int registers = std::max(kMaxOperationsPerVector / operations, HasLongRunOfMath() ? for_math : 1);
    // The running values leave half of the registers for their terms.
    if (space_.RunningValues() > 1)
      registers = std::min(registers, machine_.vector_registers / 2 / space_.RunningValues());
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
    return (axis.is_reduced && space_.HasFloatSum()) || (space_.reduced_size() > kMaxRegistersPerValue * width_ &&
                                                         nest_.inner_operations() <= kMaxProductOperations);
  }

  // Taking them apart needs most of the registers, and LLVM is slow on shuffles.
  bool ReadsRecords(const AccessPlan& plan) const {
    const Axis& axis = plan.vector();
    constexpr int kMaxCheapOperations = 24;  // With more, a second chain of them matters more.
    return plan.fields() || (!axis.is_reduced && nest_.inner_operations() <= kMaxCheapOperations &&
                             std::ranges::any_of(Sequence(std::ssize(space_.offsets())), [&](int64_t i) {
                               return nest_.accesses()[i].kind == Access::kRead && nest_.accesses()[i].is_inner &&
                                      space_.Step(i, axis) > 2;
                             }));
  }

  // How many times the code of a piece is written out.
  double CopiesOfBody(const Axis& vector) const {
    double copies = 1;
    for (const Axis& axis : space_.axes())
      copies *= axis.is_record && &axis != &vector ? static_cast<double>(axis.extent) * space_.ShareOfPiece(axis) : 1;
    return copies;
  }

  int Lanes(const AccessPlan& plan, bool peels_tail) const {
    const Axis& axis = plan.vector();
    if (is_compact_ && !KeepsWideVectors(axis))
      return static_cast<int>(axis.extent < 2 * int64_t{width_} ? axis.extent : width_);
    if (ReadsRecords(plan) || CopiesOfBody(axis) >= kMinCopiesForOneRegister)
      return static_cast<int>(std::min<int64_t>(axis.extent, width_));
    const int registers = WantedRegisters(axis);
    if (peels_tail && !axis.is_reduced) {
      const int64_t lanes = LanesBeforeTail(axis, registers);
      if (plan.IsDense(lanes)) return static_cast<int>(lanes);
    }
    // A long chain of dependent operations fills the core's scheduler, unless a second one runs beside it.
    const bool is_long_chain = registers == 1 && (nest_.iterations() >= kMinIterationsForTwoChains || is_hot_);
    if (is_long_chain && axis.extent >= 16 * int64_t{width_}) return 2 * width_;
    if (axis.extent <= width_) return static_cast<int>(axis.extent);
    if (axis.extent <= int64_t{registers} * width_ && (axis.extent < 2 * int64_t{width_} || plan.IsDense(axis.extent)))
      return static_cast<int>(axis.extent);
    // The sums of a short row all fit the registers, and then share the work on each term's position.
    if (nest_.reductions().size() == 1 && registers > 1 && !axis.is_reduced && axis.extent <= 8 * int64_t{width_} &&
        plan.IsDense(axis.extent))
      return static_cast<int>(axis.extent);
    for (int lanes = registers * width_; lanes > width_; lanes -= width_) {
      // The last vector overlaps the one before it, which may waste an eighth of the work.
      const int64_t waste = RoundUp(axis.extent, lanes) - axis.extent;
      const bool could_be_exact = axis.extent % (2 * int64_t{width_}) == 0;
      if (lanes <= axis.extent && (waste == 0 || (!could_be_exact && 8 * waste <= axis.extent)) && plan.IsDense(lanes))
        return lanes;
    }
    return width_;
  }

  const NestAxes& space_;
  const LoopNest& nest_;
  const Machine& machine_;
  IndexPool& pool_;
  int width_;  // Lanes in a register.
  bool is_hot_;
  bool is_compact_;
  double cost_ = 0;  // In vector instructions.
};

}  // namespace

LoopSchedule ChooseLoops(const LoopNest& nest, const Domain& domain, const Machine& machine, Heat heat) {
  NestAxes space(nest, domain, machine, /*merges=*/true);
  LoopScheduler scheduler(space, heat);
  LoopSchedule plain = scheduler.Plan();
  const double plain_cost = scheduler.cost();
  if (!space.PackShortAxes()) return plain;
  LoopSchedule packed = scheduler.Plan();
  return scheduler.cost() < kMaxShareWhenPacked * plain_cost ? packed : plain;
}

VectorChoice BestVectorAxis(const LoopNest& nest, const Machine& machine, RelayoutCost relayout_cost) {
  VectorChoice best = {{}, std::numeric_limits<double>::infinity()};
  // Dimensions that make one axis in the present layouts may do better apart, in others.
  for (const bool merges : {true, false}) {
    const NestAxes space(nest, {nest.space().extents}, machine, merges);
    LoopScheduler scheduler(space, Heat::kWarm);
    const std::optional<AccessPlan> plan = scheduler.ChooseVectorAxis(relayout_cost);
    if (scheduler.cost() < best.cost) {
      best = plan ? VectorChoice{plan->vector().dims, scheduler.cost(), plan->Costs()}
                  : VectorChoice{{}, scheduler.cost(), std::vector<double>(nest.accesses().size(), 1)};
    }
    if (std::ssize(space.axes()) == nest.space().rank()) break;
  }
  return best;
}

}  // namespace xla::cpu
