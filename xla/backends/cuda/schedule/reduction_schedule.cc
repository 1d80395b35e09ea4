#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "xla/analysis/reducers.h"
#include "xla/backends/cuda/schedule/access_patterns.h"
#include "xla/backends/cuda/schedule/fusion_emitter.h"
#include "xla/backends/cuda/schedule/schedules.h"
#include "xla/backends/cuda/schedule/teams.h"
#include "xla/fusion/accumulators.h"

namespace xla::gpu {
namespace {

using loops::LoopNest;

// A thread has this many loads in flight, which at 8 bytes each fills the memory bus.
constexpr int64_t kUnroll = 4;
constexpr int64_t kLoadBytes = 8;
constexpr int64_t kMaxUnrolledReductionCost = 400;
// Each trip waits for memory. About this many steps of a thread take as long as a second launch.
constexpr int64_t kMaxUnsplitSteps = 32;
// Bounds the rounding error of a sum.
constexpr int64_t kMaxSteps = 256;
constexpr int64_t kWantedThreads = 2 * kBusyThreads;
constexpr int kUsualBlock = 256;
constexpr int kMinBlock = 128;
// The largest block leaves a thread 64 registers, which only a short body is sure to fit.
constexpr int64_t kMaxCostInLargestBlock = 48;
constexpr int kMinRowTeam = 8;      // Its loads fill two sectors of 32 bytes.
constexpr int64_t kMinRowRun = 16;  // Below this, threads go along the kept dimensions instead.

// The iteration space as a matrix of kept by reduced positions.
struct Problem {
  int64_t kept;
  int64_t reduced;
  bool along_rows;   // Whether neighbouring threads, and lanes, take neighbouring reduced positions.
  int64_t kept_run;  // How many kept positions are neighbours in memory.
  int lanes;
  int64_t cost;  // Of a step.
  bool can_reorder;
  bool can_split;

  // In vectors.
  int64_t kept_steps() const { return along_rows ? kept : kept / lanes; }
  int64_t reduced_steps() const { return along_rows ? reduced / lanes : reduced; }
};

// A block has `teams` teams of `team` threads. A team reduces one kept position over one of `splits` ranges, in which
// each thread makes `trips` trips of `unroll` steps.
struct Tiling {
  int64_t teams = 1;
  int64_t team = 1;
  int64_t splits = 1;
  int64_t trips = 1;
  int64_t unroll = 1;
};

std::vector<PrimitiveType> AccumulatorTypes(const LoopNest& nest) {
  std::vector<PrimitiveType> types;
  for (const HloInstruction* reduction : nest.reductions()) {
    for (int64_t i = 0; i < ArrayCount(*reduction); ++i) types.push_back(reduction->operand(i)->type());
  }
  return types;
}

// Any reducer may be taken to be associative and commutative. One that is not known to be still runs in order, as on
// the CPU, unless that would leave few threads with long loops.
bool MayReorder(const LoopNest& nest) {
  constexpr int64_t kMaxInOrder = 2048;
  const int64_t reduced = Product(Pick(nest.space().extents, nest.space().reduced));
  return (reduced > kMaxInOrder && nest.iterations() / reduced < kBusyThreads) ||
         std::ranges::all_of(nest.reductions(), [](const HloInstruction* x) { return CanReorder(*x); });
}

// Doubles the team while its threads keep a whole trip each, and the GPU or the accuracy needs more of them.
void GrowTeam(const Problem& problem, int64_t least, int64_t most, Tiling& tiling) {
  for (; 2 * tiling.team <= most; tiling.team *= 2) {
    const int64_t steps = problem.reduced_steps() / tiling.team;
    const bool is_needed = tiling.team < least || problem.kept_steps() * tiling.team < kWantedThreads ||
                           steps > kMaxSteps / (problem.along_rows ? 4 : 1);
    if (steps < 2 * kUnroll || !is_needed) break;
  }
}

Tiling ChooseTiling(const Problem& problem, const std::vector<PrimitiveType>& types) {
  const int64_t kept = problem.kept_steps();
  const int64_t reduced = problem.reduced_steps();
  const int64_t largest_block = problem.cost <= kMaxCostInLargestBlock ? kMaxBlockThreads : kUsualBlock;
  Tiling tiling;
  if (problem.along_rows) {
    tiling.team = kMinRowTeam;
    GrowTeam(problem, kWarpSize, largest_block, tiling);
    const int64_t teams_in_warp = CeilDiv(kWarpSize, tiling.team);
    tiling.teams = RoundUp(std::clamp<int64_t>(kUsualBlock / tiling.team, 1, kept), teams_in_warp);
  } else {
    const int64_t run = std::max<int64_t>(problem.kept_run / problem.lanes, 1);
    tiling.teams = run <= int64_t{2} * kWarpSize ? run : kWarpSize;
    int64_t slot_bytes = 0;
    for (PrimitiveType type : types) slot_bytes += int64_t{2} * problem.lanes * ByteWidth(type);
    if (problem.can_reorder && reduced >= kWarpSize) {
      GrowTeam(problem, kMinBlock / tiling.teams, std::min(largest_block, kMaxSharedBytes / slot_bytes) / tiling.teams,
               tiling);
    }
    if (tiling.team == 1) tiling.teams = std::min<int64_t>(kept, kMinBlock);
  }

  int64_t steps = CeilDiv(reduced, tiling.team);
  if (problem.can_split && problem.can_reorder && steps > kMaxUnsplitSteps) {
    const int64_t wanted = std::min(kWantedThreads / (kept * tiling.team), steps / kUnroll);
    const int64_t splits = std::max(wanted, CeilDiv(steps, kMaxSteps));
    if (splits > 1) steps = RoundUp(CeilDiv(steps, splits), kUnroll);
  }
  // A short row or window is written out, so that its offsets are constants and its loads can be merged.
  const int64_t longest = tiling.team == 1 && steps < kWarpSize ? steps : kUnroll;
  tiling.trips = CeilDiv(steps, std::clamp<int64_t>(kMaxUnrolledReductionCost / problem.cost, 1, longest));
  tiling.unroll = CeilDiv(steps, tiling.trips);
  tiling.splits = CeilDiv(reduced, tiling.team * tiling.trips * tiling.unroll);
  return tiling;
}

// One launch: of the nest itself, or the one that merges its partial results.
class ReductionEmitter {
 public:
  // Takes in one element or vector, and may add stores of its own.
  using Step = absl::FunctionRef<Values(const Values& running, Index kept, Index reduced, std::vector<Write>& writes)>;
  using Finish = absl::FunctionRef<void(const Values& results, Index kept, Index split)>;

  ReductionEmitter(const LoopNest& nest, const Problem& problem, const KernelSequence& sequence, bool merges_partials)
      : problem_(problem),
        tiling_(ChooseTiling(problem, AccumulatorTypes(nest))),
        kept_blocks_(CeilDiv(problem.kept_steps(), tiling_.teams)),
        b_(kept_blocks_ * tiling_.splits, static_cast<int>(tiling_.teams * tiling_.team)),
        elements_(b_, FusionArrays::Arguments(b_, nest.fusion(), sequence), problem.lanes),
        accumulators_(b_, elements_, nest, merges_partials || tiling_.team * tiling_.splits > 1, /*has_fma=*/true) {}

  int64_t splits() const { return tiling_.splits; }
  KernelBuilder& builder() { return b_; }
  FusionEmitter& elements() { return elements_; }
  loops::Accumulators& accumulators() { return accumulators_; }

  Kernel Emit(Step step, Finish finish) {
    IndexPool& pool = b_.pool();
    const Point block = pool.Delinearize(b_.block(), {tiling_.splits, kept_blocks_});
    const int64_t fastest = problem_.along_rows ? tiling_.team : tiling_.teams;
    Index member = pool.Mod(b_.thread(), fastest);
    Index team = pool.Div(b_.thread(), fastest);
    if (!problem_.along_rows) std::swap(member, team);

    // A thread past the end repeats the last position and stores nothing, so that it reaches each shuffle and barrier.
    const Index position = pool.Add(team, block[1], tiling_.teams);
    const Value is_kept = b_.IsBelow(position, problem_.kept_steps());
    Index kept = pool.Clamp(position, 0, problem_.kept_steps() - 1);
    if (!problem_.along_rows) kept = elements_.Vector(kept);

    Values running =
        b_.Repeat(tiling_.trips, accumulators_.Initial(problem_.lanes), [&](Index trip, const Values& values) {
          const Index first = pool.Add(member, pool.Add(trip, block[0], tiling_.trips), tiling_.unroll * tiling_.team);
          return Trip(step, values, kept, is_kept, first);
        });
    elements_.Forget();
    const Team place = {tiling_.teams, tiling_.team, team, member};
    running = problem_.along_rows ? MergeRow(b_, accumulators_, place, loops::WarpShuffle::kDown, running)
                                  : MergeColumn(b_, elements_, accumulators_, place, running);
    b_.When(b_.Both(is_kept, b_.IsBelow(member, 1)), [&] { finish(running, kept, block[0]); });
    Kernel kernel = b_.FinishKernel();
    kernel.has_idle_readers =
        problem_.kept_steps() % tiling_.teams != 0 ||
        problem_.reduced_steps() != tiling_.splits * tiling_.trips * tiling_.unroll * tiling_.team;
    return kernel;
  }

 private:
  Values Trip(Step step, Values running, Index kept, Value is_kept, Index first) {
    std::vector<std::pair<std::vector<Write>, Value>> stores;
    for (int64_t i = 0; i < tiling_.unroll; ++i) {
      const Index position = b_.pool().Affine(first, 1, i * tiling_.team);
      const Value counts = b_.IsBelow(position, problem_.reduced_steps());
      const Index reduced = b_.pool().Clamp(position, 0, problem_.reduced_steps() - 1);
      std::vector<Write> writes;
      const Values next = step(running, kept, problem_.along_rows ? elements_.Vector(reduced) : reduced, writes);
      running = TakeIf(b_, counts, next, running);
      stores.emplace_back(std::move(writes), b_.Both(is_kept, counts));
    }
    for (const auto& [writes, condition] : stores) elements_.Store(writes, condition);
    return running;
  }

  Problem problem_;
  Tiling tiling_;
  int64_t kept_blocks_;
  KernelBuilder b_;
  FusionEmitter elements_;
  loops::Accumulators accumulators_;
};

// Sorts the dimensions of a nest into a Problem, in the memory order of the largest array that it walks through.
class ReductionSchedule {
 public:
  explicit ReductionSchedule(const LoopNest& nest)
      : nest_(nest),
        patterns_(PatternsOf(nest)),
        order_(FastestFirst()),
        can_reorder_(MayReorder(nest)),
        kept_(nest, SlowestFirst(/*reduced=*/false)),
        reduced_(nest, can_reorder_ ? SlowestFirst(/*reduced=*/true) : nest.space().reduced) {}

  void Emit(KernelSequence& sequence) const {
    const Problem problem = Describe();
    ReductionEmitter first(nest_, problem, sequence, /*merges_partials=*/false);
    const auto take_element = [&](const Values& running, Index kept, Index reduced, std::vector<Write>& writes) {
      Point at = KeptCoordinates(first, kept);
      reduced_.Place(first.builder().pool(), reduced, at);
      writes = first.elements().Outputs(nest_, /*inner=*/true, at);
      return first.accumulators().Add(running, at);
    };
    const int64_t splits = first.splits();
    if (splits == 1) return EmitLast(first, take_element, sequence);

    const std::vector<PrimitiveType> types = AccumulatorTypes(nest_);
    std::vector<BufferId> partials;
    partials.reserve(types.size());
    for (PrimitiveType type : types) partials.push_back(sequence.AddScratch(problem.kept * splits * ByteWidth(type)));
    const bool merges_rows = splits >= kWarpSize && (problem.along_rows || problem.kept < kWarpSize);
    const Ints strides = merges_rows ? Ints{splits, 1} : Ints{1, problem.kept};
    sequence.kernels.push_back(first.Emit(take_element, [&](const Values& results, Index kept, Index split) {
      KernelBuilder& b = first.builder();
      for (size_t i = 0; i < partials.size(); ++i)
        b.Store(b.Argument(partials[i]), b.pool().Dot({kept, split}, strides), results[i]);
    }));

    ReductionEmitter second(nest_,
                            {.kept = problem.kept,
                             .reduced = splits,
                             .along_rows = merges_rows,
                             .kept_run = problem.kept,
                             .lanes = 1,
                             .cost = 4 * std::ssize(types) + nest_.outer_operations() / kUnroll,
                             .can_reorder = true,
                             .can_split = false},
                            sequence, /*merges_partials=*/true);
    const auto take_partial = [&](const Values& running, Index kept, Index split, std::vector<Write>&) {
      KernelBuilder& b = second.builder();
      Values values;
      for (size_t i = 0; i < partials.size(); ++i)
        values.push_back(b.Load(b.Argument(partials[i]), types[i], b.pool().Dot({kept, split}, strides)));
      return second.accumulators().Merge(running, values);
    };
    EmitLast(second, take_partial, sequence);
  }

 private:
  // Null if an iteration touches no memory.
  const AccessPattern* Largest() const {
    const AccessPattern* largest = nullptr;
    for (const AccessPattern& pattern : patterns_) {
      if (pattern.access->is_inner && (!largest || pattern.bytes > largest->bytes)) largest = &pattern;
    }
    return largest;
  }

  Ints FastestFirst() const {
    const AccessPattern none = {nullptr, Index::kZero, Ints(nest_.space().rank()), true, 0};
    const AccessPattern& largest = Largest() ? *Largest() : none;
    Ints order = largest.FastestFirst();
    // The positions of a window and its elements often have one stride. Neighbouring windows then share their lines.
    if (order.size() > 1 && largest.strides[order[0]] == largest.strides[order[1]] &&
        nest_.space().extents[order[0]] < nest_.space().extents[order[1]]) {
      std::swap(order[0], order[1]);
    }
    return order;
  }

  Ints SlowestFirst(bool reduced) const {
    Ints dims(order_.rbegin(), order_.rend());
    std::erase_if(dims, [&](int64_t dim) { return Contains(nest_.space().reduced, dim) != reduced; });
    return dims;
  }

  // The size of the dimensions that follow `next` in the order, as long as they are reduced, or are not.
  int64_t Run(size_t& next, bool reduced) const {
    int64_t size = 1;
    for (; next < order_.size() && Contains(nest_.space().reduced, order_[next]) == reduced; ++next)
      size *= nest_.space().extents[order_[next]];
    return size;
  }

  int Lanes(bool along_rows) const {
    const AccessPattern* largest = Largest();
    if (!largest || HasBulkyFunction(nest_) || IterationCost(nest_) > kMaxUnrolledReductionCost / kUnroll) return 1;
    const DimGroup& group = along_rows ? reduced_ : kept_;
    // Fewer threads would leave a GPU idle that has only short columns to reduce.
    if (!along_rows && reduced_.size() < kWarpSize && kept_.size() < kWantedThreads) return 1;
    const int width = ByteWidth(nest_.ShapeOf(*largest->access).element_type());
    int lanes = along_rows && int64_t{4} * width <= kLoadBytes ? 4 : 2;
    const auto suits = [&](const AccessPattern& pattern) {
      constexpr double kNegligibleShare = 1.0 / 16;
      return !pattern.access->is_inner || pattern.bytes < kNegligibleShare * largest->bytes ||
             MovesWholeVectors(nest_, pattern, group, lanes);
    };
    while (lanes > 1 && !std::ranges::all_of(patterns_, suits)) lanes /= 2;
    return lanes;
  }

  Problem Describe() const {
    size_t next = 0;
    const int64_t reduced_run = Run(next, /*reduced=*/true);
    const int64_t kept_run = Run(next, /*reduced=*/false);
    const bool along_rows =
        can_reorder_ && reduced_.size() >= kWarpSize && (reduced_run >= kMinRowRun || reduced_run > kept_run);
    const int lanes = Lanes(along_rows);
    const int64_t cost = HasBulkyFunction(nest_) ? kMaxUnrolledReductionCost : 0;
    return {.kept = kept_.size(),
            .reduced = reduced_.size(),
            .along_rows = along_rows,
            .kept_run = kept_run,
            .lanes = lanes,
            .cost = std::max(cost, IterationCost(nest_) * lanes),
            .can_reorder = can_reorder_,
            .can_split = true};
  }

  Point KeptCoordinates(ReductionEmitter& emitter, Index kept) const {
    Point at(nest_.space().rank());
    kept_.Place(emitter.builder().pool(), kept, at);
    return at;
  }

  void EmitLast(ReductionEmitter& emitter, ReductionEmitter::Step step, KernelSequence& sequence) const {
    sequence.kernels.push_back(emitter.Emit(step, [&](const Values& results, Index kept, Index /*split*/) {
      emitter.accumulators().Publish(results);
      emitter.elements().Store(emitter.elements().Outputs(nest_, /*inner=*/false, KeptCoordinates(emitter, kept)));
    }));
  }

  const LoopNest& nest_;
  std::vector<AccessPattern> patterns_;
  Ints order_;
  bool can_reorder_;
  DimGroup kept_;
  DimGroup reduced_;
};

}  // namespace

void EmitReduction(const LoopNest& nest, KernelSequence& sequence) { ReductionSchedule(nest).Emit(sequence); }

}  // namespace xla::gpu
