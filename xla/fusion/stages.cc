#include "xla/fusion/stages.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/base/interruption.h"
#include "xla/fusion/nest.h"
#include "xla/fusion/reads_first.h"
#include "xla/machine/costs.h"

namespace xla::loops {
namespace {

constexpr int kMaxStageMembers = 512;  // Bounds LLVM's blocks, and the emitter's recursion.
constexpr int kMaxRepeatedCost = 3;    // About what a store and a load cost.
constexpr int kMaxCost = 1 << 16;      // Costs add up over shared operands, so they would overflow.
constexpr int kCostOfPiece = 4;        // A clamp, a comparison and a select.
constexpr int kMaxCostOfSeparatePiece = 20;
constexpr int kMaxRepeats = 8;
constexpr int kMaxViewUses = 64;
constexpr int64_t kMinFreeSlice = 16;         // A gather of such rows is as good as a plain load.
constexpr int64_t kMinStoredView = 256;       // A smaller one does not repay a nest.
constexpr int64_t kMinPartsForEarlyRead = 3;  // Storing more of an array would cost as much as copying it.

bool IsHero(const HloInstruction& instruction) { return IsReduction(instruction) || IsUpdate(instruction); }

bool IsAlias(const HloInstruction& instruction) {
  if (!instruction.Is(HloOpcode::kReshape)) return instruction.Is(HloOpcode::kBitcast);
  return instruction.shape().has_default_layout() && instruction.operand(0)->shape().has_default_layout();
}

bool IsReductionResult(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kGetTupleElement) && IsReduction(*instruction.operand(0));
}

bool CanInline(const HloInstruction& instruction) {
  if (instruction.shape().elements() == 0) return false;
  if (instruction.Is(HloOpcode::kConstant)) return instruction.shape().elements() == 1;
  return instruction.IsElementwise() || IsView(instruction) || instruction.Is(HloOpcode::kIota) ||
         instruction.Is(HloOpcode::kConcatenate);
}

bool Expands(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kBroadcast) &&
         instruction.shape().elements() > instruction.operand(0)->shape().elements();
}

// Whether it or one of the few operations before it is one for which `is_slow` holds.
bool FollowsFrom(const HloInstruction& x, bool is_slow(const HloInstruction&), int depth = 4) {
  return is_slow(x) || (depth > 0 && CanInline(x) && !Expands(x) &&
                        std::ranges::any_of(x.operands(), [&](const HloInstruction* operand) {
                          return FollowsFrom(*operand, is_slow, depth - 1);
                        }));
}

class StageFinder {
 public:
  StageFinder(const HloComputation& computation, const FusionRules& rules)
      : computation_(computation),
        rules_(rules),
        max_buffers_(rules.MaxBuffers()),
        uses_(computation.size()),
        costs_(computation.size()),
        reads_overwritten_(computation.size()),
        never_inlined_(computation.size()) {
    found_.stage_of.assign(computation.size(), -1);
    found_.is_stored.resize(computation.size());
    found_.has_outside_user.resize(computation.size());
  }

  Stages Run() {
    for (const HloInstruction* instruction : computation_.instructions()) Survey(*instruction);
    for (const HloInstruction* instruction : computation_.instructions()) KeepReadsAheadOfUpdate(*instruction);
    if (max_buffers_) FindSources();
    NeedOutside(*computation_.root());
    for (int id = computation_.size() - 1; id >= 0; --id) Decide(*computation_.instructions()[id]);
    for (const HloInstruction* instruction : computation_.instructions()) {
      if (IsReductionResult(*instruction))
        found_.stage_of[instruction->id()] = found_.stage_of[instruction->operand(0)->id()];
    }
    return std::move(found_);
  }

 private:
  struct Use {
    int stage;
    Point at;
    double share = 1;  // Of the stage's iterations, in which it is computed.
    bool operator==(const Use& other) const { return stage == other.stage && at == other.at; }
    template <typename H>
    friend H AbslHashValue(H state, const Use& use) {
      return H::combine(std::move(state), use.stage, use.at);
    }
  };

  int64_t DimOfPieces(const HloInstruction& x) const { return rules_.PartitionsLoops() ? PiecewiseDim(x) : -1; }

  int CostOfPiece(const HloInstruction& x) const {
    const int64_t dim = DimOfPieces(x);
    if (dim < 0) return x.Is(HloOpcode::kConcatenate) ? kCostOfPiece : 0;
    return x.dims()[dim] >= kMinExtentForRareEdges && x.operand_count() <= kMaxPartitions ? 0 : kCostOfPiece;
  }

  void Survey(const HloInstruction& instruction) {
    if (CanInline(instruction) && !Expands(instruction)) {
      int cost = instruction.IsElementwise() ? OperationCost(instruction.opcode()) : 0;
      const int each = CostOfPiece(instruction);
      for (const HloInstruction* operand : instruction.operands())
        cost = std::min(cost + each + costs_[operand->id()], kMaxCost);
      costs_[instruction.id()] = cost;
    }
    for (const HloInstruction* array : OverwrittenArrays(instruction)) {
      while (IsAlias(*array)) array = array->operand(0);
      reads_overwritten_[array->id()] = true;
    }
  }

  // A read of an array that is updated in place must not move into or past the update: that would cost a whole copy.
  void KeepReadsAheadOfUpdate(const HloInstruction& instruction) {
    for (const HloInstruction* operand : CanInline(instruction) ? instruction.operands() : InstructionSpan()) {
      if (!reads_overwritten_[operand->id()] || operand->shape().elements() == 1) continue;
      const bool is_part = kMinPartsForEarlyRead * instruction.shape().elements() <= operand->shape().elements();
      (is_part ? never_inlined_ : reads_overwritten_)[instruction.id()] = true;
    }
    if (!IsUpdate(instruction)) return;
    const InstructionSpan arrays = instruction.operands().first(ArrayCount(instruction));
    for (const HloInstruction* input : instruction.operands().subspan(arrays.size())) {
      if (MayReadAnyOf(*input, arrays)) never_inlined_[input->id()] = true;
    }
  }

  bool MayReadAnyOf(const HloInstruction& value, InstructionSpan arrays) const {
    if (std::ranges::all_of(arrays, [](const HloInstruction* array) { return array->Is(HloOpcode::kUninitialized); }))
      return false;
    absl::flat_hash_set<const HloInstruction*> seen;
    std::vector<const HloInstruction*> pending = {&value};
    while (!pending.empty() && seen.size() < kMaxStageMembers) {
      const HloInstruction* next = pending.back();
      pending.pop_back();
      if (std::ranges::count(arrays, next) > 0) return true;
      if (!CanInline(*next) || never_inlined_[next->id()]) continue;
      for (const HloInstruction* operand : next->operands()) {
        if (seen.insert(operand).second) pending.push_back(operand);
      }
    }
    return false;
  }

  void FindSources() {
    for (const HloInstruction* x : computation_.instructions()) {
      const bool is_free = CanInline(*x) && !never_inlined_[x->id()];
      if (is_free && x->operands().empty()) {
        sources_.push_back(kNoSource);
      } else {
        sources_.push_back(is_free && IsView(*x) && x->operand_count() == 1 ? sources_[x->operand(0)->id()] : x->id());
      }
    }
  }

  // Whether the stage would stay within the limit on buffers, with the operands of `instruction` in place of it.
  bool HasRoomFor(const HloInstruction& instruction, int stage) const {
    if (!max_buffers_ || sources_[instruction.id()] != instruction.id()) return true;
    absl::flat_hash_set<int> added;
    for (const HloInstruction* operand : instruction.operands()) {
      const int source = sources_[operand->id()];
      if (source != kNoSource && !needed_[stage].contains(source)) added.insert(source);
    }
    const HloInstruction& root = *found_.stages[stage].root;
    const size_t written = IsHero(root) ? ArrayCount(root) * (1 + IsUpdate(root)) : 1;
    return needed_[stage].size() - 1 + added.size() + written <= *max_buffers_;
  }

  void NeedOutside(const HloInstruction& value) {
    found_.is_stored[value.id()] = found_.has_outside_user[value.id()] = true;
  }

  void AddUse(const HloInstruction& value, int stage, Point at, double share = 1) {
    if (max_buffers_ && sources_[value.id()] != kNoSource) needed_[stage].insert(sources_[value.id()]);
    Use use = {stage, std::move(at), share};
    if (seen_.emplace(value.id(), use).second) uses_[value.id()].push_back(std::move(use));
  }

  // How many times a use computes the value. Loops that it does not depend on count too, unless it depends on none.
  double Evaluations(const Use& use) const {
    const Stage& stage = found_.stages[use.stage];
    const bool varies = std::ranges::any_of(use.at, [&](Index index) {
      return std::ranges::any_of(stage.variables, [&](Index variable) { return pool_.DependsOn(index, variable); });
    });
    return varies ? std::round(use.share * static_cast<double>(Product(stage.space.extents))) : 1;
  }

  // Whether the piece changes only along one short loop, each trip of which has code of its own.
  bool IsUnrolled(const HloInstruction& whole, const Use& use) const {
    const Stage& own = found_.stages[use.stage];
    return UnrolledDim(pool_, whole, use.at[PiecewiseDim(whole)], own.variables, own.space.extents) >= 0;
  }

  // Whether each of its costly pieces would have a reduction loop of its own, and so repeat what they have in common.
  bool SeparatesPieces(const HloInstruction& whole, const Use& use) const {
    const Stage& own = found_.stages[use.stage];
    if (own.space.reduced.empty() || !whole.Is(HloOpcode::kConcatenate) || DimOfPieces(whole) < 0 ||
        costs_[whole.id()] <= kMaxCostOfSeparatePiece * whole.operand_count())
      return false;
    const int dim = UnrolledDim(pool_, whole, use.at[PiecewiseDim(whole)], own.variables, own.space.extents);
    return dim >= 0 && !own.space.IsReduced(dim);
  }

  // Whether the pieces lie side by side in the stage's loops, and not scattered over them.
  bool KeepsPiecesWhole(const HloInstruction& whole, const Use& use) {
    const int64_t dim = PiecewiseDim(whole);
    return IsUnrolled(whole, use) || std::ranges::all_of(found_.stages[use.stage].variables, [&](Index v) {
             return pool_.Stride(pool_.WithoutClamps(use.at[dim], v), v).has_value();
           });
  }

  // The share of a use of a pad or concatenate that goes to one of its pieces.
  double ShareOfPiece(const HloInstruction& whole, const HloInstruction& piece, const Use& use) const {
    if (!rules_.PartitionsLoops()) return use.share;
    const double share = static_cast<double>(piece.shape().elements()) / static_cast<double>(whole.shape().elements());
    const int64_t dim = PiecewiseDim(whole);
    const bool is_skipped = share >= kMinDominantShare || (dim >= 0 && IsUnrolled(whole, use));
    return use.share * (is_skipped ? std::min(share, 1.0) : 1);
  }

  // Whether it is a view that costs instructions for each element, and a user would spend them again and again. A
  // gather of short slices takes several, and a pad tests its edges.
  bool IsRepeatedView(const HloInstruction& x) const {
    const bool gathers = x.Is(HloOpcode::kGather) && Product(x.ints(Attr::kSliceSizes)) < kMinFreeSlice;
    if (!(gathers || x.Is(HloOpcode::kPad)) || !rules_.PartitionsLoops() || x.shape().elements() < kMinStoredView)
      return false;
    const double most = (gathers ? kMaxRepeatedCost : kMaxRepeats) * static_cast<double>(x.shape().elements());
    return std::ranges::any_of(uses_[x.id()], [&](const Use& use) { return Evaluations(use) > most; });
  }

  bool ShouldInline(const HloInstruction& instruction) {
    const std::vector<Use>& uses = uses_[instruction.id()];
    if (!CanInline(instruction)) return false;
    if (instruction.operands().empty()) return true;
    if (never_inlined_[instruction.id()]) return false;
    const bool is_splat = Expands(instruction) && instruction.operand(0)->shape().elements() == 1;
    if (is_splat) return true;
    const auto can_take = [&](const Use& use) {
      return sizes_[use.stage] < kMaxStageMembers && HasRoomFor(instruction, use.stage) &&
             rules_.MayShareLoops(instruction, *found_.stages[use.stage].root);
    };
    if (!std::ranges::all_of(uses, can_take)) return false;
    const int64_t dim = DimOfPieces(instruction);
    const auto suits_pieces = [&](const Use& use) {
      return KeepsPiecesWhole(instruction, use) && !SeparatesPieces(instruction, use);
    };
    if (dim >= 0 && !std::ranges::all_of(uses, suits_pieces)) return false;
    if (IsRepeatedView(instruction) || (uses.size() > 1 && IsScrambling(instruction))) return false;
    if (dim < 0 && IsView(instruction)) return Expands(instruction) || uses.size() <= kMaxViewUses;
    if (uses.size() > kMaxRepeats) return false;
    // A narrow float is stored in place of its f32.
    const bool widens = instruction.Is(HloOpcode::kConvert) && IsNarrowFloat(instruction.operand(0)->type());
    Recomputation recomputation = {.value = instruction,
                                   .cost = widens ? 1 : costs_[instruction.id()],
                                   .is_stored = found_.is_stored[instruction.id()]};
    for (const Use& use : uses) {
      const double evaluations = Evaluations(use);
      recomputation.evaluations += evaluations;
      recomputation.is_spread |= evaluations > static_cast<double>(instruction.shape().elements());
    }
    return rules_.ShouldRecompute(recomputation);
  }

  void Decide(HloInstruction& instruction) {
    StopIfInterrupted();
    const int id = instruction.id();
    if (ShouldInline(instruction)) {
      for (const Use& use : uses_[id]) Compute(instruction, use);
    } else {
      for (const Use& use : uses_[id]) {
        Stage& stage = found_.stages[use.stage];
        stage.reads.emplace_back(&instruction, WithoutOnes(instruction.dims()) == stage.space.extents &&
                                                   CoordinatesOf(instruction.dims(), use.at) == stage.variables &&
                                                   !SeparatesPieces(instruction, use));
        found_.is_stored[id] = true;
      }
    }
    uses_[id] = {};
    if (IsReductionResult(instruction)) return;
    const bool is_computed = CanInline(instruction) && !instruction.Is(HloOpcode::kConstant) && !IsAlias(instruction);
    if (IsHero(instruction) || (is_computed && found_.is_stored[id])) {
      StartStage(instruction);
    } else if (found_.is_stored[id] || !CanInline(instruction)) {
      for (const HloInstruction* operand : instruction.operands()) NeedOutside(*operand);
    }
  }

  void StartStage(HloInstruction& root) {
    const auto number = static_cast<int>(found_.stages.size());
    found_.stage_of[root.id()] = number;
    sizes_.push_back(0);
    needed_.emplace_back();
    Stage& stage = found_.stages.emplace_back(Stage{&root, IterationSpace::Of(root), {}, {}, {}});
    for (int64_t extent : stage.space.extents) {
      auto [place, is_new] = variables_.try_emplace({stage.variables.size(), extent});
      if (is_new) place->second = pool_.Variable({0, extent - 1});
      stage.variables.push_back(place->second);
    }
    if (!IsHero(root)) return Compute(root, {number, PointIn(root.dims(), stage.variables)});

    stage.members.push_back(&root);
    const int64_t count = ArrayCount(root);
    const Point at = IsUpdate(root) ? PointIn(UpdateValues(root, 0).dims(), stage.variables)
                                    : ReducedPoint(pool_, root, stage.variables);
    for (int64_t i = 0; i < count; ++i) {
      if (IsUpdate(root)) {
        found_.is_stored[root.operand(i)->id()] = true;
        stage.reads.emplace_back(root.operand(i), false);
        AddUse(UpdateValues(root, i), number, at);
      } else {
        AddUse(*root.operand(i), number, at);
        AddUse(*root.operand(count + i), number, {});
      }
    }
    if (IsUpdate(root))
      DestinationPoint(pool_, root, at, [&](const auto&... where) { return Start(number, where...); });
  }

  void Compute(HloInstruction& instruction, const Use& use) {
    const int stage = use.stage;
    const Point& at = use.at;
    found_.stages[stage].members.push_back(&instruction);
    sizes_[stage] += !instruction.operands().empty() && !Expands(instruction);
    needed_[stage].erase(instruction.id());
    if (instruction.Is(HloOpcode::kConcatenate)) {
      const std::vector<Point> points = PiecePoints(pool_, instruction, at);
      for (int64_t i = 0; i < instruction.operand_count(); ++i)
        AddUse(*instruction.operand(i), stage, points[i], ShareOfPiece(instruction, *instruction.operand(i), use));
      return;
    }
    if (IsView(instruction)) {
      AddUse(*instruction.operand(0), stage,
             SourcePoint(pool_, instruction, at, [&](const auto&... where) { return Start(stage, where...); }),
             instruction.Is(HloOpcode::kPad) ? ShareOfPiece(instruction, *instruction.operand(0), use) : use.share);
      if (instruction.Is(HloOpcode::kPad)) AddUse(*instruction.operand(1), stage, {});
      return;
    }
    for (const HloInstruction* operand : instruction.operands())
      AddUse(*operand, stage, operand->dims().empty() ? Point() : at, use.share);
  }

  Index Start(int stage, const HloInstruction& indices, const Point& at, int64_t highest) {
    AddUse(indices, stage, at);
    auto [place, is_new] = starts_.try_emplace({indices.id(), at, highest});
    if (is_new) place->second = pool_.Variable({0, highest}, at);
    return place->second;
  }

  static constexpr int kNoSource = -1;

  const HloComputation& computation_;
  const FusionRules& rules_;
  const std::optional<size_t> max_buffers_;
  Stages found_;
  IndexPool pool_;
  std::vector<std::vector<Use>> uses_;   // This and the next three are by instruction.
  std::vector<int> costs_;               // Of computing it from the nearest values that are surely stored.
  std::vector<bool> reads_overwritten_;  // Whether it is such an array, or may be computed from much of one.
  std::vector<bool> never_inlined_;
  std::vector<int> sizes_;  // By stage.
  // Only with a limit on buffers. By instruction, what it is a view of; by stage, the sources that it does not compute.
  std::vector<int> sources_;
  std::vector<absl::flat_hash_set<int>> needed_;
  absl::flat_hash_set<std::pair<int, Use>> seen_;
  absl::flat_hash_map<std::pair<size_t, int64_t>, Index> variables_;
  absl::flat_hash_map<std::tuple<int, Point, int64_t>, Index> starts_;
};

}  // namespace

bool FusionRules::MayShareLoops(const HloInstruction& value, const HloInstruction& root) const {
  constexpr int64_t kMinElementsForVectors = 256, kMinElementsForThreads = 1 << 15;
  const int64_t elements = value.shape().elements();
  if (!root.Is(HloOpcode::kScatter) || elements < kMinElementsForVectors) return true;
  const int64_t last = UpdateValues(root, 0).shape().rank() - 1;
  if (Product(WindowOfScatter(root)) > 1 && Contains(root.ints(Attr::kWindowDims), last)) return true;
  if (FollowsFrom(value, [](const HloInstruction& x) { return x.IsElementwise() && OperationCost(x.opcode()) > 1; }))
    return false;
  // With a batch or with sorted indices it has threads of its own.
  return elements < kMinElementsForThreads || !root.ints(Attr::kOperandBatchingDims).empty() ||
         root.integer(Attr::kIndicesAreSorted) ||
         !FollowsFrom(value, [](const HloInstruction& x) { return x.Is(HloOpcode::kGather); });
}

bool FusionRules::ShouldRecompute(const Recomputation& recomputation) const {
  return !recomputation.is_spread && !recomputation.is_stored &&
         (recomputation.evaluations <= static_cast<double>(recomputation.value.shape().elements()) ||
          recomputation.cost <= kMaxRepeatedCost);
}

Stages FindStages(const HloComputation& computation, const FusionRules& rules) {
  return StageFinder(computation, rules).Run();
}

}  // namespace xla::loops
