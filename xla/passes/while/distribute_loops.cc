#include "xla/passes/while/distribute_loops.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "xla/analysis/loop_analysis.h"
#include "xla/base/status.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/machine/costs.h"
#include "xla/passes/rewriter.h"
#include "xla/passes/simplify/simplify.h"
#include "xla/passes/while/batching.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

constexpr int64_t kMinDistributedTrips = 16;
// Of one value for all trips, and of all that passes between the loop and the batched work. Either may also be half of
// what the loop has for each trip anyway.
constexpr int64_t kMaxBatchedBytes = 4 << 20;
constexpr int64_t kMaxStackedBytes = 8 << 20;
constexpr int64_t kMaxSummedDepth = 64;  // A deeper product hardly feels adding to its result.
constexpr int64_t kMaxKeyElements = 8;
// Work that follows the loop may start from values this small, even if its results are smaller still.
constexpr int64_t kSmallValue = 8;

// Gains and costs are in vector instructions a trip.
constexpr double kMinGain = 6;
constexpr double kMinTotalGain = 10'000;  // Less does not repay the compilation of another kernel.
constexpr double kBatchedShare = 0.7;     // Independent vectors overlap, and threads may share them.
constexpr double kBatchedProductShare = 0.4;
constexpr double kReductionLatency = 8;
constexpr double kStackingCostPerVector = 3;
constexpr double kStackingCostBeyondCaches = 40;  // For more than kMaxBatchedBytes.
constexpr double kAccumulationCostPerVector = 12;

enum class Dependence : uint8_t {
  kFixed,  // Is the same on every trip, and costs nothing.
  kTrip,   // Follows from the number of the trip, and can be batched.
  kState,
};

bool OnlyMoves(const HloInstruction& x) { return HasTrait(x.opcode(), kMovesData) || x.operands().empty(); }

Term LayerOf(Term stack, Term trip) { return Reshape(SliceAt(stack, 0, trip, 1), stack.dims().subspan(1)); }

Term WithLayer(Term stack, Term trip, HloInstruction* value) {
  return UpdateAt(stack, 0, trip, Reshape(stack.With(value), Joined({1}, value->dims())));
}

// By id, whether `root` needs the instruction.
std::vector<bool> ConeOf(const HloComputation& body, const HloInstruction& root) {
  std::vector<bool> needed(body.size());
  needed[root.id()] = true;
  for (int id = root.id(); id >= 0; --id) {
    const HloInstruction& x = *body.instructions()[id];
    if (!needed[id] || SlotRead(x) >= 0) continue;
    for (const HloInstruction* operand : x.operands()) needed[operand->id()] = true;
  }
  return needed;
}

class LoopDistributor {
 public:
  LoopDistributor(const HloInstruction& loop, int64_t trips, int vector_bytes)
      : loop_(loop),
        body_(*loop.callee(1)),
        initial_(loop.operand(0)->operands()),
        next_(body_.root()->operands()),
        trips_(trips),
        vector_bytes_(vector_bytes),
        users_(body_.Users()),
        facts_(body_.size()),
        outputs_(initial_.size()),
        sums_(initial_.size()) {
    for (const HloInstruction* x : initial_) {
      if (x->shape().IsArray() && !x->dims().empty() && x->dims()[0] == trips) spare_bytes_ += x->shape().bytes() / 2;
    }
  }

  // Null if the loop is best left as it is.
  HloInstruction* Run(Emitter& e) {
    Classify();
    const double late_gain = ChooseLateWork();
    const double gain = late_gain + ChooseEarlyWork();
    int64_t stacked_bytes = 0;
    for (const HloInstruction* x : body_.instructions()) {
      if (Of(*x).is_handed_in || Of(*x).is_handed_out) stacked_bytes += trips_ * x->shape().bytes();
    }
    if (gain < kMinGain || gain * static_cast<double>(trips_) < kMinTotalGain ||
        stacked_bytes > std::max(kMaxStackedBytes, spare_bytes_))
      return nullptr;
    return Rebuild(e);
  }

 private:
  struct Facts {
    Dependence dependence = Dependence::kState;
    bool is_late = false;        // Of kState: is computed after the loop.
    bool is_summed = false;      // Is a dot whose sum over the trips is one product after the loop.
    bool is_factor = false;      // Is an operand of such a dot.
    bool is_inside = false;      // The loop needs its value.
    bool is_outside = false;     // Work before or after the loop does.
    bool is_handed_in = false;   // The loop reads it from a stack.
    bool is_handed_out = false;  // The loop writes it to one.
    HloInstruction* outside = nullptr;
  };

  Facts& Of(const HloInstruction& x) { return facts_[x.id()]; }
  const Facts& Of(const HloInstruction& x) const { return facts_[x.id()]; }

  std::vector<bool> BatchedOperands(const HloInstruction& x) const {
    std::vector<bool> batched;
    for (const HloInstruction* operand : x.operands()) batched.push_back(Of(*operand).dependence != Dependence::kFixed);
    return batched;
  }
  bool Fits(const HloInstruction& x) const {
    return x.shape().IsArray() && x.shape().elements() > 0 &&
           x.shape().bytes() <= std::max(kMaxBatchedBytes, spare_bytes_) / trips_;
  }

  double Vectors(const HloInstruction& x) const { return static_cast<double>(x.shape().bytes()) / vector_bytes_; }
  double StackingCost(const HloInstruction& x) const {
    return 2 + (x.shape().bytes() <= kMaxBatchedBytes / trips_ ? kStackingCostPerVector : kStackingCostBeyondCaches) *
                   Vectors(x);
  }
  double Gain(const HloInstruction& x) const {
    if (x.Is(kDot)) {
      const int64_t terms = Product(Pick(x.operand(0)->dims(), x.ints(Attr::kLhsContractingDims)));
      return kReductionLatency + (1 - kBatchedProductShare) * Vectors(x) * static_cast<double>(terms);
    }
    if (x.Is(kReduce)) return kReductionLatency;
    return x.IsElementwise() ? OperationCost(x.opcode()) * (std::ceil(Vectors(x)) - kBatchedShare * Vectors(x)) : 0;
  }

  // A few integers that follow from their own last values alone, as a random key does. A short loop of its own can
  // give them for every trip.
  bool IsKey(const HloInstruction& read) const {
    if (!IsUnsigned(read.type()) || read.shape().elements() > kMaxKeyElements || !Fits(read)) return false;
    const std::vector<bool> cone = ConeOf(body_, *next_[SlotRead(read)]);
    return std::ranges::all_of(body_.instructions(), [&](const HloInstruction* x) {
      return !cone[x->id()] || x == &read ||
             (SlotRead(*x) < 0 && (OnlyMoves(*x) || x->IsElementwise()) && !IsFloat(x->type()));
    });
  }

  void Classify() {
    constexpr int kMaxKeysTried = 8;  // Each try walks the body.
    int tried = 0;
    for (const HloInstruction* x : body_.instructions()) {
      Dependence& dependence = Of(*x).dependence;
      if (const int64_t slot = SlotRead(*x); slot >= 0) {
        if (!x->shape().IsArray()) continue;
        if (IsInvariant(loop_, slot)) {
          dependence = Dependence::kFixed;
        } else if ((Fits(*x) && InductionVariableOf(loop_, *x)) ||
                   (IsUnsigned(x->type()) && ++tried <= kMaxKeysTried && IsKey(*x))) {
          dependence = Dependence::kTrip;
        }
        continue;
      }
      Dependence most = Dependence::kFixed;
      for (const HloInstruction* operand : x->operands()) most = std::max(most, Of(*operand).dependence);
      if (most == Dependence::kFixed && OnlyMoves(*x) && IsPlainFunction(*x) && x->shape().IsArray()) {
        dependence = Dependence::kFixed;
      } else if (most == Dependence::kTrip && Fits(*x) && (InputWalk(*x) || CanBatch(*x, BatchedOperands(*x)))) {
        dependence = Dependence::kTrip;
      }
    }
  }

  std::optional<LayerWalk> InputWalk(const HloInstruction& x) const {
    if (!x.Is(kDynamicSlice) || Of(*x.operand(0)).dependence != Dependence::kFixed) return std::nullopt;
    return LayerWalkOf(loop_, x, trips_);
  }

  bool IsOutputWrite(const HloInstruction& x) const {
    return x.Is(kDynamicUpdateSlice) && SlotRead(*x.operand(0)) >= 0 && outputs_[SlotRead(*x.operand(0))];
  }

  // The shallow dot that is added to a slot, perhaps transposed, if nothing else reads either. A weight's gradient is
  // such a sum.
  const HloInstruction* SummedDot(int64_t slot) const {
    const HloInstruction& sum = *next_[slot];
    const auto has_one_user = [&](const HloInstruction* x) { return users_[x->id()].size() == 1; };
    if (!sum.Is(kAdd) || !has_one_user(&sum) || !std::ranges::all_of(sum.operands(), has_one_user)) return nullptr;
    const int own = SlotRead(*sum.operand(1)) == slot;
    const HloInstruction* dot =
        sum.operand(1 - own)->Is(kTranspose) ? sum.operand(1 - own)->operand(0) : sum.operand(1 - own);
    if (SlotRead(*sum.operand(own)) != slot || std::ranges::count(next_, &sum) > 1 || !dot->Is(kDot) ||
        !has_one_user(dot))
      return nullptr;
    const auto can_stack = [&](const HloInstruction* x) { return Fits(*x) && Of(*x).dependence != Dependence::kFixed; };
    const int64_t depth = Product(Pick(dot->operand(0)->dims(), dot->ints(Attr::kLhsContractingDims)));
    return depth <= kMaxSummedDepth && std::ranges::all_of(dot->operands(), can_stack) ? dot : nullptr;
  }

  // Returns the gain.
  double ChooseSums() {
    double gain = 0;
    for (int64_t slot = 0; slot < std::ssize(next_); ++slot) {
      const HloInstruction* dot = SummedDot(slot);
      if (!dot) continue;
      const double own = kAccumulationCostPerVector * Vectors(*dot);
      if (own < StackingCost(*dot->operand(0)) + StackingCost(*dot->operand(1))) continue;
      gain += own;
      sums_[slot] = dot;
      Of(*dot).is_summed = true;
      for (const HloInstruction* operand : dot->operands()) Of(*operand).is_factor = true;
    }
    return gain;
  }

  bool IsMadeAfter(int64_t slot) const { return outputs_[slot] || sums_[slot]; }

  // Marks the work that only feeds stacked outputs and sums, if it repays stacking what it starts from. Returns the
  // gain.
  double ChooseLateWork() {
    for (int64_t slot = 0; slot < std::ssize(next_); ++slot) {
      const HloInstruction& write = *next_[slot];
      if (!write.Is(kDynamicUpdateSlice) || SlotRead(*write.operand(0)) != slot || !Fits(*write.operand(1)) ||
          users_[write.id()].size() != 1 || users_[write.operand(0)->id()].size() != 1)
        continue;
      const std::optional<LayerWalk> walk = LayerWalkOf(loop_, write, trips_);
      if (walk && write.dims()[walk->dimension] == trips_) outputs_[slot] = walk;
    }
    double gain = ChooseSums();
    for (int id = body_.size() - 1; id >= 0; --id) {
      const HloInstruction& x = *body_.instructions()[id];
      const auto is_later = [&](const HloInstruction* user) {
        return Of(*user).is_late || Of(*user).is_summed || (IsOutputWrite(*user) && user->operand(1) == &x);
      };
      if (IsOutputWrite(x)) gain += StackingCost(*x.operand(1));
      if (Of(x).dependence == Dependence::kFixed || std::ranges::none_of(users_[id], is_later)) continue;
      Of(x).is_outside = true;
      if (Of(x).dependence == Dependence::kTrip) continue;
      const auto is_small = [&](const HloInstruction* operand) {
        return Of(*operand).dependence != Dependence::kState || Of(*operand).is_factor ||
               (Fits(*operand) && operand->shape().elements() <= std::max(x.shape().elements(), kSmallValue));
      };
      Of(x).is_late =
          std::ranges::all_of(users_[id], is_later) && CanBatch(x, BatchedOperands(x)) &&
          std::ranges::all_of(x.operands(), is_small) &&
          std::ranges::any_of(x.operands(), [&](auto* y) { return Of(*y).dependence == Dependence::kState; });
      Of(x).is_handed_out = !Of(x).is_late;
      gain += Of(x).is_late ? Gain(x) : -StackingCost(x);
    }
    const bool has_batched_output = std::ranges::any_of(body_.instructions(), [&](const HloInstruction* x) {
      return Of(*x).is_outside && Of(*x).dependence == Dependence::kTrip && !OnlyMoves(*x);
    });
    if (gain >= kMinGain || (gain >= 0 && has_batched_output)) return gain;
    for (Facts& facts : facts_) facts = {.dependence = facts.dependence};
    std::ranges::fill(outputs_, std::nullopt);
    std::ranges::fill(sums_, nullptr);
    return 0;
  }

  // Chooses where the loop's own work begins, and returns the gain.
  double ChooseEarlyWork() {
    // Of handing in a value itself, and of the best choice among what it is made from. Shared work counts repeatedly.
    std::vector<double> whole(body_.size());
    std::vector<double> parts(body_.size());
    const auto own = [&](const HloInstruction& x) {
      return OnlyMoves(x) && !x.Is(kConcatenate) ? 0 : whole[x.id()] - StackingCost(x);
    };
    for (const HloInstruction* x : body_.instructions()) {
      if (Of(*x).dependence != Dependence::kTrip) continue;
      whole[x->id()] = Gain(*x);
      for (const HloInstruction* operand : x->operands()) {
        if (Of(*operand).dependence != Dependence::kTrip) continue;
        whole[x->id()] += whole[operand->id()];
        parts[x->id()] += std::max(own(*operand), parts[operand->id()]);
      }
    }
    for (int64_t slot = 0; slot < std::ssize(next_); ++slot) {
      if (!IsMadeAfter(slot) && !IsKeySlot(slot)) Of(*next_[slot]).is_inside = true;
    }
    double gain = 0;
    for (int id = body_.size() - 1; id >= 0; --id) {
      const HloInstruction& x = *body_.instructions()[id];
      Facts& facts = Of(x);
      facts.is_inside |= facts.is_handed_out;
      if (facts.dependence == Dependence::kTrip) {
        // Two copies of a float operation might round differently, so what is made outside is not made again.
        const bool must =
            SlotRead(x) >= 0 ? IsKeySlot(SlotRead(x)) : facts.is_outside && IsFloat(x.type()) && !OnlyMoves(x);
        facts.is_handed_in = facts.is_inside && (must || (own(x) > 0 && own(x) >= parts[id]));
        facts.is_outside |= facts.is_handed_in;
        if (facts.is_outside && facts.is_inside == facts.is_handed_in) gain += Gain(x);
        if (facts.is_handed_in) gain -= StackingCost(x);
      }
      if (SlotRead(x) >= 0) continue;
      for (const HloInstruction* operand : x.operands()) {
        Of(*operand).is_inside |= facts.is_inside && !facts.is_handed_in;
        Of(*operand).is_outside |= facts.is_outside && !facts.is_handed_out && !x.Is(kDynamicSlice);
      }
    }
    return gain;
  }

  bool IsKeySlot(int64_t slot) const {
    return std::ranges::any_of(users_[body_.parameter(0)->id()], [&](const HloInstruction* read) {
      return SlotRead(*read) == slot && Of(*read).dependence == Dependence::kTrip && !InductionVariableOf(loop_, *read);
    });
  }

  Term EmptyStack(Emitter& e, const HloInstruction& layer) const {
    return {e, e.Make(kUninitialized, Shape(layer.type(), Joined({trips_}, layer.dims())))};
  }

  // Gives the key after the last trip, and the stack of those before each.
  Terms RunKeyChain(Emitter& e, const HloInstruction& read) const {
    const HloInstruction& next = *next_[SlotRead(read)];
    const std::vector<bool> cone = ConeOf(body_, next);
    return formula::Repeat(
        trips_, {Term(e, initial_[SlotRead(read)]), EmptyStack(e, read)}, [&](Term trip, Terms& state) {
          Instructions copies(body_.size());
          for (const HloInstruction* x : body_.instructions()) {
            if (cone[x->id()])
              copies[x->id()] = x == &read ? state[0].get() : trip.emitter().Copy(*x, x->OperandsIn(copies));
          }
          state = {trip.With(copies[next.id()]), WithLayer(state[1], trip, state[0].get())};
        });
  }

  // The layers that a dynamic-slice visits, in order.
  HloInstruction* VisitedLayers(Emitter& e, const HloInstruction& slice, const LayerWalk& walk) const {
    const int64_t lowest = walk.is_backward ? walk.first - (trips_ - 1) : walk.first;
    HloInstruction* layers = MakeSliceInDim(e, Of(*slice.operand(0)).outside, walk.dimension, lowest, lowest + trips_);
    layers = MakeTranspose(e, InTripOrder(e, layers, walk), TripsFirst(slice, walk));
    return MakeReshape(e, layers, Joined({trips_}, slice.dims()));
  }

  static HloInstruction* InTripOrder(Emitter& e, HloInstruction* x, const LayerWalk& walk) {
    return walk.is_backward
               ? e.Make(kReverse, x->shape(), {x}, Attributes().SetInts(Attr::kDimensions, {walk.dimension}))
               : x;
  }
  static Ints TripsFirst(const HloInstruction& x, const LayerWalk& walk) {
    return Joined({walk.dimension}, Complement(x.shape().rank(), {walk.dimension}));
  }

  HloInstruction* MakeOutside(Emitter& e, const HloInstruction& x) const {
    Instructions operands;
    for (const HloInstruction* operand : x.operands()) operands.push_back(Of(*operand).outside);
    if (Of(x).dependence == Dependence::kFixed) return e.Copy(x, operands);
    if (x.Is(kDynamicSlice)) return VisitedLayers(e, x, *InputWalk(x));
    return Batch(e, x, trips_, operands, BatchedOperands(x));
  }

  // Returns, by slot, the final value of each key.
  Instructions EmitEarlyWork(Emitter& e) {
    Instructions keys(initial_.size());
    for (const HloInstruction* x : body_.instructions()) {
      Facts& facts = Of(*x);
      const int64_t slot = SlotRead(*x);
      if (facts.dependence == Dependence::kState) continue;
      if (slot < 0) {
        if (facts.is_outside || facts.dependence == Dependence::kFixed) facts.outside = MakeOutside(e, *x);
      } else if (facts.dependence == Dependence::kFixed) {
        facts.outside = initial_[slot];
      } else if (const std::optional<InductionVariable> counter = InductionVariableOf(loop_, *x)) {
        facts.outside =
            (formula::Iota(e, x->type(), {trips_}, 0) * static_cast<int64_t>(counter->step) + Term(e, initial_[slot]))
                .get();
      } else {
        const Terms chain = RunKeyChain(e, *x);
        keys[slot] = chain[0].get();
        facts.outside = chain[1].get();
      }
    }
    return keys;
  }

  HloInstruction* Rebuild(Emitter& e) {
    Instructions results = EmitEarlyWork(e);
    Terms state = formula::ToTerms(e, initial_);
    Ints stack_of(body_.size());
    for (const HloInstruction* x : body_.instructions()) {
      stack_of[x->id()] = std::ssize(state);
      if (Of(*x).is_handed_in) state.emplace_back(e, Of(*x).outside);
      if (Of(*x).is_handed_out) state.push_back(EmptyStack(e, *x));
    }
    state = formula::Repeat(trips_, state, [&](Term trip, Terms& slots) {
      Instructions copies(body_.size());
      for (const HloInstruction* x : body_.instructions()) {
        if (!Of(*x).is_inside) continue;
        const int64_t stack = stack_of[x->id()];
        copies[x->id()] = Of(*x).is_handed_in ? LayerOf(slots[stack], trip).get()
                          : SlotRead(*x) >= 0 ? slots[SlotRead(*x)].get()
                                              : trip.emitter().Copy(*x, x->OperandsIn(copies));
        if (Of(*x).is_handed_out) slots[stack] = WithLayer(slots[stack], trip, copies[x->id()]);
      }
      for (size_t slot = 0; slot < next_.size(); ++slot) {
        if (!IsMadeAfter(slot) && !results[slot]) slots[slot] = trip.With(copies[next_[slot]->id()]);
      }
    });
    for (const HloInstruction* x : body_.instructions()) {
      if (Of(*x).is_handed_out) Of(*x).outside = state[stack_of[x->id()]].get();
      if (Of(*x).is_late) Of(*x).outside = MakeOutside(e, *x);
    }
    for (size_t slot = 0; slot < next_.size(); ++slot) {
      if (const std::optional<LayerWalk>& walk = outputs_[slot]) results[slot] = Stacked(e, *next_[slot], *walk);
      if (sums_[slot]) results[slot] = (Term(e, initial_[slot]) + SumOfTrips(e, *sums_[slot])).get();
      if (!results[slot]) results[slot] = state[slot].get();
    }
    return e.Tuple(results);
  }

  Term SumOfTrips(Emitter& e, const HloInstruction& dot) const {
    Attributes attributes = dot.attributes();
    for (const Attr key :
         {Attr::kLhsBatchDims, Attr::kRhsBatchDims, Attr::kLhsContractingDims, Attr::kRhsContractingDims}) {
      Ints dims = ToInts(dot.ints(key));
      for (int64_t& d : dims) ++d;
      attributes.SetInts(key, key == Attr::kLhsBatchDims || key == Attr::kRhsBatchDims ? dims : Joined({0}, dims));
    }
    e.set_origin(dot.origin());
    HloInstruction* sum =
        e.Make(kDot, dot.shape(), {Of(*dot.operand(0)).outside, Of(*dot.operand(1)).outside}, std::move(attributes));
    const HloInstruction& user = *users_[dot.id()][0];
    return {e, user.Is(kTranspose) ? e.Copy(user, {sum}) : sum};
  }

  // What `write` has made of its array after the last trip.
  HloInstruction* Stacked(Emitter& e, const HloInstruction& write, const LayerWalk& walk) const {
    const Facts& layer = Of(*write.operand(1));
    HloInstruction* all = layer.dependence == Dependence::kFixed ? Repeated(e, layer.outside, trips_) : layer.outside;
    const Ints order = TripsFirst(write, walk);
    return InTripOrder(e, MakeTranspose(e, MakeReshape(e, all, Pick(write.dims(), order)), InversePermutation(order)),
                       walk);
  }

  const HloInstruction& loop_;
  const HloComputation& body_;
  const InstructionSpan initial_;
  const InstructionSpan next_;
  const int64_t trips_;
  const int vector_bytes_;
  const std::vector<Instructions> users_;
  std::vector<Facts> facts_;                       // By id.
  std::vector<std::optional<LayerWalk>> outputs_;  // By slot: the stacked outputs that are made after the loop.
  std::vector<const HloInstruction*> sums_;        // By slot: the dots that are summed there.
  int64_t spare_bytes_ = 0;
};

}  // namespace

Pass DistributeLoops(int vector_bytes, bool flush_subnormals) {
  return {"distribute-loops", [=](HloModule& module) -> absl::StatusOr<bool> {
            bool changed = false;
            const std::vector<HloComputation*> computations(module.computations().begin(), module.computations().end());
            for (HloComputation* computation : computations) {
              if (std::ranges::none_of(computation->instructions(), [](auto* x) { return x->Is(kWhile); })) continue;
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (x.Is(kGetTupleElement) && x.operand(0)->Is(kTuple))
                  return x.operand(0)->operand(x.integer(Attr::kIndex));
                const int64_t trips = x.Is(kWhile) && !x.HasSideEffect() && !x.integer(Attr::kIndependentTrips)
                                          ? TripCount(x).value_or(0)
                                          : 0;
                return trips < kMinDistributedTrips ? nullptr : LoopDistributor(x, trips, vector_bytes).Run(e);
              });
            }
            if (changed) RETURN_IF_ERROR(Simplify(flush_subnormals).run(module).status());
            return changed;
          }};
}

}  // namespace xla
