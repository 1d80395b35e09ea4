// Cuts a fusion into tasks, and then has the loops of one task chosen.
#include <algorithm>
#include <numeric>

#include "xla/analysis/dimensions.h"
#include "xla/analysis/match.h"
#include "xla/backends/cpu/schedule/scheduler.h"
#include "xla/machine/costs.h"

namespace xla::cpu {
namespace {

using loops::LoopNest;
using Nests = absl::Span<const std::unique_ptr<LoopNest>>;

// Work is measured here in the time that a fork takes.
constexpr double kMinForksInHotLoop = 1.5;  // Its workers stay awake.
constexpr double kMinForksPerTask = 2.0 / 3;
constexpr double kColdWriteFactor = 2;  // A part of a large array is in no cache of the core.
constexpr int64_t kTasksPerCore = 2;
constexpr int64_t kMinRowsInBlock = 32;
constexpr int64_t kTileIterations = 16 << 10;
// A tile whose vectors lie across its rows has this many, if its stack allows.
constexpr int64_t kVectorsInBlock = 4;
constexpr double kMinShareForLanes = 0.1;  // Of the tile's time, that such a nest would take without vectors.
constexpr int64_t kMaxTileStackBytes = 128 << 10;
constexpr int kTransposedBlockLines = 4;       // Cache lines of each row.
constexpr int64_t kMinColumnBytes = 32 << 10;  // Of a scatter's window in one task, for the prefetcher.
constexpr int64_t kMinOwnedWindow = 32;  // Below this, scanning all indices on every thread costs more than it saves.

// Whether it would give too few tasks, and the vector axis inside it more.
bool LeavesJammedAxisWhole(const LoopSchedule& schedule, int64_t wanted) {
  const Axis& vector = schedule.axes[schedule.vector_axis];
  const int64_t tasks = schedule.axes[schedule.jammed_axis].extent / schedule.jam;
  return schedule.jammed_axis < schedule.vector_axis && !vector.is_reduced && 4 * tasks < wanted &&
         vector.extent / schedule.lanes > tasks;
}

class TaskCutter {
 public:
  TaskCutter(const HloInstruction& fusion, Nests nests, const Machine& machine, TaskCut& cut)
      : fusion_(fusion), nests_(nests), machine_(machine), cut_(cut) {}

  // Takes a multiple of `granule` near `block`, and one that leaves no rest if there is any.
  void CutLastDim(int64_t block, int64_t granule) {
    const Ints extents = Pick(cut_.extents, cut_.dims);
    cut_.block = std::min(RoundUp(std::max<int64_t>(block, 1), granule), extents.back());
    for (int64_t size = cut_.block, tries = 0; 2 * size > cut_.block && tries < 64; size -= granule, ++tries) {
      if (extents.back() % size != 0) continue;
      cut_.block = size;
      break;
    }
    cut_.count = Product(extents) / extents.back() * (extents.back() / cut_.block);
  }

  int64_t WantedTasks(double cycles) const {
    return static_cast<int64_t>(
        std::clamp<double>(cycles / (kMinForksPerTask * machine_.fork_cycles), 2, kTasksPerCore * machine_.cores));
  }

  void CutNest(const LoopSchedule& schedule, double cycles) {
    const LoopNest& nest = *nests_[0];
    const int64_t wanted = WantedTasks(cycles);
    int64_t tasks = 1;
    for (int i = 0; i < schedule.axes.size() && !schedule.axes[i].is_reduced && (i == 0 || !schedule.axes[i].is_record);
         ++i) {
      const Axis& axis = schedule.axes[i];
      const bool is_transposed =
          schedule.transposed_axis >= 0 && (i == schedule.transposed_axis || i == schedule.vector_axis);
      if (i == schedule.jammed_axis && LeavesJammedAxisWhole(schedule, CeilDiv(wanted, tasks))) continue;
      int64_t inner = axis.extent;
      for (int64_t dim : axis.dims) {
        const int64_t extent = nest.space().extents[dim];
        inner /= extent;
        cut_.dims.push_back(dim);
        if (is_transposed) {
          CutLastDim(CeilDiv(kTransposedBlockLines * machine_.cache_line_bytes / nest.element_bytes(), inner),
                     inner == 1 ? schedule.lanes : 1);
          return;
        }
        if (i != schedule.vector_axis) {
          // Within a block, what does not change from row to row is worked out once.
          const int64_t block = extent * tasks / wanted;
          const int64_t jam = i == schedule.jammed_axis ? schedule.jam / std::gcd(inner, schedule.jam) : 1;
          CutLastDim(block >= kMinRowsInBlock ? block : 1, jam);
        } else {
          const int64_t run = schedule.sweeps_rows ? kMinSweptBytes / nest.element_bytes() / inner : 0;
          CutLastDim(std::max(extent * tasks / wanted, run),
                     inner >= 32 * int64_t{schedule.lanes} ? 1 : schedule.lanes / std::gcd(inner, schedule.lanes));
        }
        tasks *= extent;
        // A finer cut costs a division for each task, or shortens the vector loop.
        if (4 * tasks >= wanted || cut_.block > 1) return;
      }
    }
  }

  void CutScatter(const LoopSchedule& schedule, double cycles) {
    const LoopNest& nest = *nests_[0];
    const HloInstruction& scatter = *nest.update();
    // Different members of a batch, and different columns of the windows, never meet.
    const Ints factors = FactorsOf(scatter)->operands.back();
    const IntSpan dims = UpdateValues(scatter, 0).dims();
    for (int d = 0, dim = 0; d < std::ssize(dims); dim += dims[d++] > 1) {
      if (dims[d] == 1) continue;
      const int64_t run = Product(dims.subspan(d + 1));
      const bool is_batch = factors[d] != kNoFactor && !Contains(scatter.ints(Attr::kWindowDims), d);
      const int64_t least =
          is_batch ? CeilDiv(kMinOwnedWindow, run) : CeilDiv(kMinColumnBytes / nest.element_bytes(), run);
      const bool is_apart = is_batch || (nest.CanVectorize(dim) && !nest.WindowsSlideAlong(dim));
      if (!is_apart || dims[d] < 2 * least) continue;
      cut_.dims = {dim};
      return CutLastDim(std::max(least, dims[d] / WantedTasks(cycles)), run == 1 ? kMinOwnedWindow : 1);
    }
    const IntSpan index_map = scatter.ints(Attr::kIndexMap);
    if (!schedule.skips_blocks && Product(Pick(dims, scatter.ints(Attr::kWindowDims))) < kMinOwnedWindow) return;
    for (int64_t dim : scatter.ints(Attr::kCollapsedDims)) {
      if (!Contains(index_map, dim) || scatter.operand(0)->dims()[dim] <= cut_.count) continue;
      cut_.owned_dim = dim;
      cut_.count = scatter.operand(0)->dims()[dim];
    }
  }

  void CutTile(absl::Span<const LoopSchedule> schedules, int64_t wanted) {
    int64_t scratch = 1;
    int64_t iterations = 1;
    for (const HloInstruction* value : fusion_.callee()->instructions()) {
      if (IsScratch(*value, *fusion_.callee())) scratch += value->shape().bytes();
    }
    for (const auto& nest : nests_) iterations = std::max(iterations, nest->iterations());
    const int64_t width = machine_.vector_bytes / nests_[0]->element_bytes();
    double cycles = 0;
    for (const LoopSchedule& loops : schedules) cycles += loops.cycles;
    int64_t chunk = 1;
    for (const auto& nest : nests_) chunk = std::lcm(chunk, cut_.extents[0] / nest->space().extents[0]);
    for (int64_t dim = 0; dim < cut_.extents.size(); ++dim) {
      cut_.dims.push_back(dim);
      scratch = CeilDiv(scratch, cut_.extents[dim]);
      iterations = CeilDiv(iterations, cut_.extents[dim]);
      int64_t rows = std::min(machine_.level1_bytes * 3 / 4 / scratch, kTileIterations / iterations);
      rows = std::min(rows, CeilDiv(cut_.extents[dim], wanted));
      wanted = CeilDiv(wanted, cut_.extents[dim]);
      const auto has_lanes_here = [&](const LoopSchedule& loops) {
        return loops.vector_axis >= 0 && loops.axes[loops.vector_axis].dims.back() == dim &&
               loops.cycles * loops.lanes >= kMinShareForLanes * cycles;
      };
      if (std::ranges::any_of(schedules, has_lanes_here))
        rows = std::max<int64_t>(rows, std::min<int64_t>(kVectorsInBlock * width, kMaxTileStackBytes / scratch));
      const int64_t granule = chunk == 1 && rows >= width ? width : chunk;
      CutLastDim(rows / granule * granule, granule);
      if (rows >= 1) return;
    }
  }

 private:
  const HloInstruction& fusion_;
  Nests nests_;
  const Machine& machine_;
  TaskCut& cut_;
};

}  // namespace

bool IsScratch(const HloInstruction& value, const HloComputation& tile) {
  return value.Is(HloOpcode::kGetTupleElement) && std::ranges::count(tile.root()->operands(), &value) == 0;
}

Schedule ChooseSchedule(const HloInstruction& fusion, Nests nests, const Machine& machine, Site site) {
  Schedule schedule;
  for (const auto& nest : nests)
    schedule.cycles +=
        schedule.nests.emplace_back(ChooseLoops(*nest, {nest->space().extents}, machine, site.heat)).cycles;
  double bytes = 0;
  for (const Shape& output : fusion.shape().tuple_shapes())
    bytes +=
        static_cast<double>(std::min(output.elements(), nests[0]->iterations()) * ByteWidth(output.element_type())) *
        (nests[0]->update() && output.bytes() > machine.level2_bytes ? kColdWriteFactor : 1);
  schedule.cycles = std::max(schedule.cycles, bytes / machine.written_bytes_per_cycle);

  TaskCut& cut = schedule.tasks;
  TaskCutter cutter(fusion, nests, machine, cut);
  const bool repays_threads = schedule.cycles >= (site.is_among_threaded    ? 1
                                                  : site.heat == Heat::kHot ? kMinForksInHotLoop
                                                                            : kMinForksForThreads) *
                                                     machine.fork_cycles;
  if (fusion.as<FusionKind>(Attr::kFusionKind) == FusionKind::kTile) {
    cut.extents = ToInts(fusion.ints(Attr::kSharedLoops));
    cutter.CutTile(schedule.nests, repays_threads ? cutter.WantedTasks(schedule.cycles) : 1);
    cut.is_serial = !repays_threads;
  } else if (repays_threads) {
    cut.extents = nests[0]->space().extents;
    nests[0]->is_scatter() ? cutter.CutScatter(schedule.nests[0], schedule.cycles)
                           : cutter.CutNest(schedule.nests[0], schedule.cycles);
    if (cut.count == 1) cut = {};
  }
  for (size_t i = 0; i < nests.size() && !cut.dims.empty(); ++i)
    schedule.nests[i] = ChooseLoops(*nests[i], DomainOfTask(cut, nests[i]->space().extents), machine, site.heat);
  return schedule;
}

}  // namespace xla::cpu
