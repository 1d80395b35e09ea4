// Each collective makes all devices meet, which takes longer than copying a small array.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

constexpr int64_t kMaxSmallBytes = 32 << 10;
constexpr size_t kMaxCombined = 64;

bool IsSmall(const HloInstruction* x) { return x->shape().IsArray() && x->shape().bytes() <= kMaxSmallBytes; }

bool IsCandidate(const HloInstruction* x) {
  return x->Is(HloOpcode::kAllReduce) && IsSmall(x) && PlainReducer(*x->callee());
}

bool CanCombine(const HloInstruction& a, const HloInstruction& b) {
  const auto attributes = [](const HloInstruction& x) {
    return Attributes(x.attributes()).SetInt(Attr::kChannelId, x.integer(Attr::kChannelId) != 0);
  };
  return a.type() == b.type() && PlainReducer(*a.callee()) == PlainReducer(*b.callee()) &&
         attributes(a) == attributes(b);
}

// Holds back small all-reduces, and the small operations that need them, until something else does.
class Combiner {
 public:
  Combiner(HloModule& module, HloComputation& computation) : e_(module, computation) {}

  bool Run() {
    HloInstruction* root = e_.computation().root();
    for (std::unique_ptr<HloInstruction>& x : e_.computation().TakeInstructions()) {
      const bool must_wait = std::ranges::any_of(x->operands(), [&](auto* operand) { return held_.contains(operand); });
      const bool can_wait = !x->HasSideEffect() && IsSmall(x.get()) && std::ranges::all_of(x->operands(), IsSmall);
      const bool is_in_order = x->HasSideEffect() && !HasTrait(x->opcode(), kCollective);
      if ((must_wait && !can_wait) || is_in_order || reductions_.size() == kMaxCombined) Release();
      const bool is_candidate = IsCandidate(x.get());
      if (is_candidate || (must_wait && !held_.empty())) {
        held_.insert(x.get());
        (is_candidate ? reductions_ : users_).push_back(std::move(x));
      } else {
        Append(std::move(x));
      }
    }
    Release();
    e_.computation().set_root(Current(root));
    return !replacements_.empty();
  }

 private:
  using Owned = std::vector<std::unique_ptr<HloInstruction>>;

  HloInstruction* Current(HloInstruction* x) const { return replacements_.contains(x) ? replacements_.at(x) : x; }

  void Append(std::unique_ptr<HloInstruction> x) {
    for (int64_t i = 0; i < x->operand_count(); ++i) x->set_operand(i, Current(x->operand(i)));
    e_.computation().Add(std::move(x));
  }

  void Release() {
    while (!reductions_.empty()) {
      const HloInstruction& model = *reductions_[0];
      Owned alike, others;
      for (auto& x : reductions_) (CanCombine(model, *x) ? alike : others).push_back(std::move(x));
      reductions_ = std::move(others);
      alike.size() == 1 ? Append(std::move(alike[0])) : Combine(std::move(alike));
    }
    for (auto& x : std::exchange(users_, {})) Append(std::move(x));
    held_.clear();
  }

  void Combine(Owned alike) {
    e_.set_origin(alike[0]->origin());
    Instructions parts;
    for (const auto& x : alike) parts.push_back(Flatten(formula::Term(e_, Current(x->operand(0)))).get());
    HloInstruction* joined = MakeConcatenate(e_, parts, 0);
    HloInstruction* totals =
        e_.Make(HloOpcode::kAllReduce, joined->shape(), {joined}, alike[0]->attributes(), alike[0]->callees());
    int64_t start = 0;
    for (auto& x : alike) {
      const int64_t end = start + x->shape().elements();
      replacements_[x.get()] =
          MakeReshape(e_, MakeSliceInDim(e_, totals, 0, std::exchange(start, end), end), x->dims());
      replaced_.push_back(std::move(x));
    }
  }

  Emitter e_;
  Owned reductions_, users_, replaced_;
  absl::flat_hash_set<const HloInstruction*> held_;
  absl::flat_hash_map<const HloInstruction*, HloInstruction*> replacements_;
};

}  // namespace

Pass CombineAllReduces() {
  return {"combine-all-reduces", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (module.grid().size() > 1 && std::ranges::count_if(computation->instructions(), IsCandidate) > 1)
                changed = Combiner(module, *computation).Run() || changed;
            }
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla
