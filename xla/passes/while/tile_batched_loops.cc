#include "xla/passes/while/tile_batched_loops.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/dimensions.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

constexpr int64_t kMinTrips = 8;
constexpr int64_t kMinBlocks = 4;
// Enough vectors to hide each other's latency, and few enough that a block seldom waits long for its slowest member.
constexpr int64_t kMaxBlockMembers = 64;
constexpr int64_t kMinBlockMembers = 16;
constexpr int64_t kMinArraysInCache = 4;
constexpr int kMaxInstructions = 1500;  // The body must fit in one function. It also bounds the recursion here.

// The dimensions of all instructions of a loop's callees, in classes whose members index the same things.
class DimensionClasses {
 public:
  // Along a class that is not mixed, each operation works on each position by itself.
  bool IsMixed(int number) { return mixed_[Find(number)]; }
  int ClassOf(const HloInstruction& x, int64_t dimension) {
    const auto [place, is_new] = numbers_.try_emplace({&x, dimension}, parents_.size());
    if (is_new) {
      parents_.push_back(place->second);
      mixed_.push_back(false);
    }
    return Find(place->second);
  }

  void UnionAll(const HloInstruction& a, const HloInstruction& b) {
    for (int64_t d = 0; d < a.shape().rank(); ++d) Union(a, d, b, d);
  }

  // Returns false for an operation that must be done whole, or that would be a call in each block.
  bool Add(const HloInstruction& x) {
    if (!x.shape().IsArray() || x.Is(kSort) || x.Is(kPrefixScan)) return false;
    if (x.Is(kIota)) Mix(x, x.integer(Attr::kDimension));
    if (x.Is(kIota) || x.Is(kUninitialized)) return true;
    const std::optional<Factors> factors = x.Is(kConstant) ? Factors() : FactorsOf(x);
    if (!factors) return false;
    std::vector<bool> is_independent(x.shape().rank(), x.Is(kBroadcast));
    for (int64_t i = 0; i < x.operand_count(); ++i) {
      for (int64_t d = 0; d < x.operand(i)->shape().rank(); ++d) {
        const int64_t place = PositionOf(factors->result, factors->operands[i][d]);
        place < 0 ? Mix(*x.operand(i), d) : Union(x, place, *x.operand(i), d);
        if (place >= 0) is_independent[place] = true;
      }
    }
    for (int64_t d = 0; d < x.shape().rank(); ++d) {
      if (!is_independent[d]) Mix(x, d);
    }
    return true;
  }

 private:
  int Find(int number) {
    while (parents_[number] != number) number = parents_[number] = parents_[parents_[number]];
    return number;
  }
  void Mix(const HloInstruction& x, int64_t dimension) {
    const int number = ClassOf(x, dimension);
    mixed_[number] = true;
  }
  void Union(const HloInstruction& a, int64_t i, const HloInstruction& b, int64_t j) {
    const int first = ClassOf(a, i);
    const int second = ClassOf(b, j);
    mixed_[first] = mixed_[first] || mixed_[second] || a.dims()[i] != b.dims()[j];
    parents_[second] = first;
  }

  absl::flat_hash_map<std::pair<const HloInstruction*, int64_t>, int> numbers_;
  std::vector<int> parents_;
  std::vector<bool> mixed_;
};

class BatchTiler {
 public:
  // `is_used` is by slot.
  BatchTiler(const HloInstruction& loop, const std::vector<bool>& is_used, int64_t level1_bytes)
      : loop_(loop),
        condition_(*loop.callee(0)),
        body_(*loop.callee(1)),
        initial_(loop.operand(0)->operands()),
        next_(body_.root()->operands()),
        is_used_(is_used),
        level1_bytes_(level1_bytes) {}

  // Null unless the loop is a batch that is worth splitting.
  HloInstruction* Run(Emitter& e) {
    const HloInstruction& test = *condition_.root();
    if (test.Is(kReduce) && test.operand(0)->shape().rank() == 1 && PlainReducer(*test.callee()) == kOr &&
        SplatInteger(*test.operand(1)) == 0)
      active_ = test.operand(0);
    if (!ClassifyDimensions()) return nullptr;
    for (int64_t slot = 0; slot < std::ssize(next_); ++slot) {
      if (!is_used_[slot] || IsInvariant(loop_, slot)) continue;
      // Each used result must have the members' dimension, so the first will do to find it.
      for (int64_t d = 0; d < next_[slot]->shape().rank(); ++d) {
        members_ = classes_.ClassOf(*next_[slot], d);
        count_ = next_[slot]->dims()[d];
        if (!classes_.IsMixed(members_) && MembersAreIndependent() && ChooseBlock()) return Rebuild(e);
      }
      break;
    }
    return nullptr;
  }

 private:
  bool ClassifyDimensions() {
    for (const HloComputation* callee : loop_.callees()) {
      for (const HloInstruction* x : callee->instructions()) {
        if (x->Is(kParameter) || x == body_.root() || (active_ && x == condition_.root())) continue;
        if (SlotRead(*x) >= 0 && x->shape().IsArray()) {
          classes_.UnionAll(*x, *next_[SlotRead(*x)]);
        } else if (!classes_.Add(*x)) {
          return false;
        }
        arrays_.push_back(x);
      }
    }
    return true;
  }

  // The dimensions of `x` that count members.
  Ints MemberDims(const HloInstruction& x) {
    Ints found;
    for (int64_t d = 0; d < x.shape().rank(); ++d) {
      if (classes_.ClassOf(x, d) == members_) found.push_back(d);
    }
    return found;
  }

  bool MembersAreIndependent() {
    if (std::ranges::any_of(arrays_, [&](const HloInstruction* x) { return MemberDims(*x).size() > 1; })) return false;
    if (active_ && MemberDims(*active_).empty()) return false;
    for (int64_t slot = 0; slot < std::ssize(next_); ++slot) {
      if (IsInvariant(loop_, slot)) continue;
      if (MemberDims(*next_[slot]).empty() ? is_used_[slot] || active_ : active_ && !RestsWhenInactive(slot))
        return false;
    }
    return true;
  }

  // If every slot does, then further trips change nothing for a member that is done, and it stays done.
  bool RestsWhenInactive(int64_t slot) {
    const HloInstruction& next = *next_[slot];
    if (!next.Is(kSelect) || SlotRead(*next.operand(2)) != slot) return false;
    mask_ = next.operand(0);
    while (mask_->Is(kBroadcast) || mask_->Is(kReshape)) mask_ = mask_->operand(0);
    return IsSameFormula(*active_, *mask_) && !MemberDims(*mask_).empty();
  }

  bool IsSameFormula(const HloInstruction& a, const HloInstruction& b) {
    if (const auto known = same_.find({&a, &b}); known != same_.end()) return known->second;
    const auto same = [&](const HloInstruction* x, const HloInstruction* y) { return IsSameFormula(*x, *y); };
    const bool is_same = a.opcode() == b.opcode() && a.shape() == b.shape() && a.attributes() == b.attributes() &&
                         a.callees() == b.callees() && std::ranges::equal(a.operands(), b.operands(), same);
    return same_[{&a, &b}] = is_same;
  }

  bool ChooseBlock() {
    int64_t member_bytes = 1;
    for (const HloInstruction* x : arrays_) {
      if (count_ > 0 && !MemberDims(*x).empty()) member_bytes = std::max(member_bytes, x->shape().bytes() / count_);
    }
    for (block_ = kMaxBlockMembers; block_ >= kMinBlockMembers; block_ /= 2) {
      if (block_ * member_bytes <= level1_bytes_ / kMinArraysInCache && count_ >= kMinBlocks * block_) return true;
    }
    return false;
  }

  Shape BlockShape(const HloInstruction& x) {
    Ints dims = ToInts(x.dims());
    for (int64_t d : MemberDims(x)) dims[d] = block_;
    return {x.type(), dims};
  }

  // If members end by themselves, the state gets a last slot that says whether any was active on the last trip. That
  // takes one more trip, which changes nothing, and spares finding the active members twice on each.
  HloComputation* OnOneBlock(HloModule& module, const HloComputation& callee, const Shape& state) {
    Emitter e(module, *module.AddComputation(callee.name()));
    if (active_ && &callee == &condition_) {
      e.Element(e.computation().AddParameter(state), std::ssize(next_));
      return &e.computation();
    }
    Instructions copies;
    for (const HloInstruction* x : callee.instructions()) {
      Instructions operands = x->OperandsIn(copies);
      if (active_ && x == body_.root()) {
        HloInstruction* mask = copies[mask_->id()];
        operands.push_back(
            MakeReduce(e, {mask, MakeConstant(e, Literal::FromInteger(PRED, 0))}, {0}, condition_.root()->callee()));
      }
      const Shape shape = x->shape().IsTuple() ? state : BlockShape(*x);
      e.set_origin(x->origin());
      copies.push_back(e.Make(x->opcode(), shape, operands, AttributesForShard(*x, shape.dimensions()), x->callees()));
    }
    e.computation().set_root(copies[callee.root()->id()]);
    return &e.computation();
  }

  HloInstruction* Rebuild(Emitter& e) {
    Terms state = formula::ToTerms(e, initial_);
    Ints result_of(next_.size(), -1);
    for (int64_t slot = 0; slot < std::ssize(next_); ++slot) {
      if (!is_used_[slot] || IsInvariant(loop_, slot)) continue;
      result_of[slot] = std::ssize(state);
      state.emplace_back(e, e.Make(kUninitialized, next_[slot]->shape()));
    }
    const int64_t blocks = CeilDiv(count_, block_);
    state = formula::Repeat(blocks, state, [&](Term number, Terms& slots) {
      Emitter& inside = number.emitter();
      // Starts are clamped, so the last block moves back to end with the members.
      const Term first = Convert(number, S64) * block_;
      Instructions start;
      for (size_t slot = 0; slot < next_.size(); ++slot) {
        const Ints dims = MemberDims(*next_[slot]);
        start.push_back((dims.empty() ? slots[slot] : SliceAt(slots[slot], dims[0], first, block_)).get());
      }
      if (active_) start.push_back(MakeConstant(inside, Literal::FromInteger(PRED, 1)));
      HloInstruction* tuple = inside.Tuple(start);
      HloInstruction* loop = inside.Make(
          kWhile, tuple->shape(), {tuple}, loop_.attributes(),
          {OnOneBlock(e.module(), condition_, tuple->shape()), OnOneBlock(e.module(), body_, tuple->shape())});
      for (int64_t slot = 0; slot < std::ssize(next_); ++slot) {
        if (result_of[slot] < 0) continue;
        Term& result = slots[result_of[slot]];
        result = UpdateAt(result, MemberDims(*next_[slot])[0], first, result.With(inside.Element(loop, slot)));
      }
    });
    Attributes& outer = state[0].get()->operand(0)->mutable_attributes();
    outer.SetInt(Attr::kTripCount, blocks).SetInt(Attr::kIndependentTrips, true);
    Instructions results(initial_.begin(), initial_.end());
    for (size_t slot = 0; slot < next_.size(); ++slot) {
      if (result_of[slot] >= 0) results[slot] = state[result_of[slot]].get();
    }
    return e.Tuple(results);
  }

  const HloInstruction& loop_;
  const HloComputation& condition_;
  const HloComputation& body_;
  const InstructionSpan initial_;
  const InstructionSpan next_;
  const std::vector<bool>& is_used_;
  const int64_t level1_bytes_;
  const HloInstruction* active_ = nullptr;  // If the loop goes on while any member does, which of them do.
  const HloInstruction* mask_ = nullptr;    // The same, in the body.
  DimensionClasses classes_;
  std::vector<const HloInstruction*> arrays_;
  absl::flat_hash_map<std::pair<const HloInstruction*, const HloInstruction*>, bool> same_;
  int members_ = -1;  // The class of their dimension.
  int64_t count_ = 0;
  int64_t block_ = 0;
};

bool TileLoopsIn(HloModule& module, HloComputation& computation, int64_t level1_bytes) {
  absl::flat_hash_map<const HloInstruction*, std::vector<bool>> used;
  for (const HloInstruction* x : computation.instructions()) {
    if (x->Is(kWhile) && x->callee(0)->size() + x->callee(1)->size() <= kMaxInstructions &&
        TripCount(*x).value_or(kMinTrips) >= kMinTrips)
      used[x].resize(x->operand(0)->operand_count());
    if (x->Is(kGetTupleElement) && used.contains(x->operand(0))) used[x->operand(0)][x->integer(Attr::kIndex)] = true;
  }
  if (used.empty()) return false;
  return Rewrite(module, computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    if (x.Is(kGetTupleElement) && x.operand(0)->Is(kTuple)) return x.operand(0)->operand(x.integer(Attr::kIndex));
    const auto found = used.find(&x);
    return found == used.end() ? nullptr : BatchTiler(x, found->second, level1_bytes).Run(e);
  });
}

}  // namespace

Pass TileBatchedLoops(int64_t level1_bytes) {
  return {"tile-batched-loops", [level1_bytes](HloModule& module) {
            bool changed = false;
            const std::vector<HloComputation*> computations(module.computations().begin(), module.computations().end());
            for (HloComputation* computation : computations) changed |= TileLoopsIn(module, *computation, level1_bytes);
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla
