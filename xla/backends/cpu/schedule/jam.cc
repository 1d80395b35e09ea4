#include "xla/backends/cpu/schedule/jam.h"

#include <algorithm>
#include <vector>

namespace xla::cpu {
namespace {

using loops::Access;

constexpr int kMaxJam = 8;
constexpr int kMaxJammedOperations = 96;  // Bounds the code in the loop.
constexpr int kMaxRepeatedEpilogue = 40;  // Operations in all. With more, the positions share one copy of them.
constexpr double kMaxShareWhenJammed = 0.8;
constexpr double kMinGain = 1.05;          // Over a choice with an axis further in, longer vectors or fewer positions.
constexpr double kMaxOverlappedTrips = 8;  // The core itself runs such a short reduction beside the next.
// Times are in vector instructions.
constexpr double kLatency = 10;          // Of an addition to a running value.
constexpr double kCostBeyondLevel1 = 2;  // Of a load.
constexpr double kOverlap = 1.5;         // Of loads with arithmetic.

// One trip of the innermost loop.
struct Trip {
  double shared_loads = 0;  // By the jammed positions. This and the next include stores.
  double own_loads = 0;
  double arithmetic = 0;   // Of one position.
  int held_registers = 0;  // Of the shared operands.
};

class JamChooser {
 public:
  JamChooser(const NestAxes& space, const AccessPlan& plan)
      : space_(space), nest_(space.nest()), vector_(plan.vector()), costs_(plan.Costs()) {}

  // For each element, in instructions. A last vector, and the last positions, overlap those before them.
  double Time(const Axis& axis, int jam, int lanes) const {
    const Trip trip = TripAlong(axis, lanes);
    const auto share = [](int64_t extent, int step) {
      return static_cast<double>(CeilDiv(extent, step)) / static_cast<double>(extent);
    };
    const double loads = trip.shared_loads + jam * trip.own_loads, arithmetic = jam * trip.arithmetic;
    const double trips = space_.reduced_size() / (vector_.is_reduced ? lanes : 1);
    return std::max({trips > kMaxOverlappedTrips ? kLatency : 0, loads, arithmetic,
                     (loads + arithmetic + space_.machine().costs.loop) / kOverlap}) *
           share(axis.extent, jam) * share(vector_.extent, lanes);
  }

  int MostPositions(const Axis& axis, int lanes) const {
    const int registers = Registers(lanes);
    const int free_registers = space_.machine().vector_registers - 2 - TripAlong(axis, lanes).held_registers;
    return static_cast<int>(
        std::min<int64_t>({kMaxJam, axis.extent, free_registers / (registers * space_.RunningValues()),
                           kMaxJammedOperations / (registers * (nest_.inner_operations() + 1))}));
  }

 private:
  int Registers(int lanes) const { return static_cast<int>(CeilDiv(lanes, space_.width())); }

  Trip TripAlong(const Axis& axis, int lanes) const {
    const int registers = Registers(lanes);
    Trip trip = {.arithmetic = static_cast<double>(registers * std::max(nest_.inner_operations() - 1, 1))};
    for (size_t i = 0; i < costs_.size(); ++i) {
      const Access& access = nest_.accesses()[i];
      if (!access.is_inner) continue;
      const bool is_uniform = space_.Step(i, vector_) == 0, is_shared = space_.Step(i, axis) == 0;
      const bool is_far = access.kind == Access::kRead && nest_.ShapeOf(access).bytes() > space_.machine().level1_bytes;
      (is_shared ? trip.shared_loads : trip.own_loads) +=
          is_uniform ? 1 : registers * std::max(costs_[i], is_far ? kCostBeyondLevel1 : 0);
      if (is_shared) trip.held_registers += is_uniform ? 1 : registers;
    }
    return trip;
  }

  const NestAxes& space_;
  const loops::LoopNest& nest_;
  const Axis& vector_;
  std::vector<double> costs_;  // By access.
};

}  // namespace

void ChooseJam(const NestAxes& space, const AccessPlan& plan, LoopSchedule& schedule) {
  if (space.nest().reductions().empty() || plan.fields()) return;
  const JamChooser chooser(space, plan);
  std::vector<int> lengths = {schedule.lanes};
  // Only a bare product is bound by its loads so much that other vectors repay their broadcasts, or their overlap.
  const bool may_resize = !plan.vector().is_reduced && !space.is_packed() && space.nest().inner_operations() <= 2;
  for (const int lanes : {3 * space.width(), 2 * space.width()}) {
    if (may_resize && lanes != schedule.lanes && lanes <= plan.vector().extent && plan.IsDense(lanes))
      lengths.push_back(lanes);
  }
  double best = kMaxShareWhenJammed * chooser.Time(plan.vector(), 1, schedule.lanes);
  for (int number = static_cast<int>(schedule.axes.size()) - 1; number >= 0; --number) {
    const Axis& axis = schedule.axes[number];
    const auto is_pinned = [&](const auto& stretch) { return Contains(axis.dims, stretch.first); };
    if (axis.is_reduced || number == schedule.vector_axis || std::ranges::any_of(schedule.interior, is_pinned))
      continue;
    for (const int lanes : lengths) {
      const int most = chooser.MostPositions(axis, lanes);
      // The pieces of a record are written out, so they are taken all together or not at all.
      for (int64_t jam = axis.is_record ? axis.extent : 2; jam <= most; ++jam) {
        const double time = chooser.Time(axis, static_cast<int>(jam), lanes);
        if (time >= best) continue;
        best = time / kMinGain;
        schedule.jammed_axis = number;
        schedule.jam = static_cast<int>(jam);
        schedule.lanes = lanes;
        schedule.rolls_epilogue =
            !axis.is_record &&
            jam * CeilDiv(lanes, space.width()) * space.nest().outer_operations() > kMaxRepeatedEpilogue;
      }
    }
  }
}

}  // namespace xla::cpu
