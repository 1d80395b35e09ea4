#include "xla/passes/memory/sparse_updates.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/callee_editing.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

constexpr int kMaxUpdates = 32;  // That are followed back from one operation.
// What a window costs besides its elements, and what each of those does, in elements of a pass over the whole array.
constexpr int64_t kCostOfDynamicWindow = 32;
constexpr int64_t kCostOfScatteredWindow = 128;
constexpr int64_t kCostOfElement = 4;

bool UpdatesOneArray(const HloInstruction& x) { return IsUpdate(x) && x.shape().IsArray(); }

// `x`, and then the arrays that it is an update of, the oldest last.
Instructions Versions(HloInstruction* x) {
  Instructions versions = {x};
  while (UpdatesOneArray(*versions.back()) && versions.size() <= kMaxUpdates)
    versions.push_back(versions.back()->operand(0));
  return versions;
}

bool RepaysWindows(InstructionSpan updates, const HloInstruction& whole) {
  int64_t cost = 0;
  for (const HloInstruction* update : updates) {
    const Shape& values = UpdateValues(*update, 0).shape();
    const int64_t windows =
        Product(Pick(values.dimensions(), Complement(values.rank(), update->ints(Attr::kWindowDims))));
    cost += kCostOfElement * values.elements() +
            (update->Is(kScatter) ? kCostOfScatteredWindow * windows : kCostOfDynamicWindow);
  }
  return cost <= whole.shape().elements();
}

// The elements of `x` in the windows of `update`.
Term Read(Term x, const HloInstruction& update) {
  const IntSpan dims = UpdateValues(update, 0).dims();
  if (!update.Is(kScatter)) return x.With(MakeDynamicSlice(x.emitter(), x.get(), update.operands().subspan(2), dims));
  Attributes attributes = update.attributes();
  attributes.SetInt(Attr::kUniqueIndices, false).SetInts(Attr::kSliceSizes, WindowOfScatter(update));
  return x.With(x.emitter().Make(kGather, Shape(x.type(), dims), {x.get(), update.operand(1)}, attributes));
}

// `update` on another array, with other values.
Term Redo(const HloInstruction& update, Term array, Term values) {
  Instructions operands(update.operands().begin(), update.operands().end());
  operands[0] = array.get();
  operands[update.Is(kScatter) ? 2 : 1] = values.get();
  return array.With(array.emitter().Copy(update, operands));
}

Term Write(Term array, const HloInstruction& update, Term values) {
  const Term result = Redo(update, array, values);
  if (update.Is(kScatter)) {
    result.get()->set_callee(0, MakeScalarCallee(array.emitter().module(), "overwrite", {array.type(), array.type()},
                                                 [](const Terms& parameters) { return Terms{parameters[1]}; }));
  }
  return result;
}

// For an operation that gives t when its last two operands are t, and they are versions of one array. Only one version
// is alive at a time: the longer chain of updates is read, undone, and followed by the other.
HloInstruction* MergeVersions(const HloInstruction& x, Emitter& e) {
  const int64_t first = x.operand_count() - 2;
  Instructions chains[] = {Versions(x.operand(first)), Versions(x.operand(first + 1))};
  const auto common = std::ranges::find_first_of(chains[0], chains[1]);
  if (common == chains[0].end()) return nullptr;
  const Term base(e, *common);
  Instructions updates;
  for (Instructions& chain : chains) {
    chain.erase(std::ranges::find(chain, base.get()), chain.end());
    updates.insert(updates.end(), chain.begin(), chain.end());
  }
  if (updates.empty() || !RepaysWindows(updates, x)) return nullptr;

  const int shorter = chains[1].size() <= chains[0].size();
  Terms operands = formula::ToTerms(e, x.operands());
  Term result = operands[first + 1 - shorter];
  if (!chains[shorter].empty()) {
    for (const HloInstruction* update : chains[1 - shorter]) result = Write(result, *update, Read(base, *update));
    for (const HloInstruction* update : std::views::reverse(chains[shorter]))
      result = Redo(*update, result, base.With(update->operand(update->Is(kScatter) ? 2 : 1)));
    operands[first + shorter] = result;
  }
  for (const HloInstruction* update : updates) {
    Instructions parts;
    for (const Term& operand : operands) parts.push_back(Read(operand, *update).get());
    result = Write(result, *update, base.With(MakeElementwise(e, x.opcode(), parts)));
  }
  return result.get();
}

bool IsZero(const HloInstruction& x) {
  if (const std::optional<double> value = SplatFloat(x)) return *value == 0;
  const Literal* value = SplatValue(x);
  return value && std::all_of(value->untyped_data(), value->untyped_data() + ByteWidth(x.type()),
                              [](std::byte byte) { return byte == std::byte{0}; });
}

// An array that is zero but for a few windows, as the values that are added into each.
class SparseSum {
 public:
  explicit SparseSum(Emitter& e) : e_(e) {}

  // False if `x` is not known to be such an array.
  bool Include(HloInstruction& x) {
    if (IsZero(x)) return true;
    if (++visited_ > 2 * kMaxUpdates) return false;
    const size_t first = values_.size();
    switch (x.opcode()) {
      case kAdd:
        return Include(*x.operand(0)) && Include(*x.operand(1));
      case kSubtract:
        return IncludeNegated(*x.operand(1)) && Include(*x.operand(0));
      case kNegate:
        return IncludeNegated(*x.operand(0));
      case kMultiply:
        return std::isfinite(SplatFloat(*x.operand(1)).value_or(NAN)) && Include(*x.operand(0)) &&
               Change(first, [&](Term values, const auto& at) { return values * Read({e_, x.operand(1)}, at); });
      case kSelect:
        return IncludeWhere({e_, x.operand(0)}, true, *x.operand(1)) &&
               IncludeWhere({e_, x.operand(0)}, false, *x.operand(2));
      case kScatter:
        return x.shape().IsArray() && PlainReducer(*x.callee()) == kAdd && Include(*x.operand(0)) &&
               Append(x, x.operand(2));
      case kDynamicUpdateSlice:
        return Include(*x.operand(0)) && Append(x, IsZero(*x.operand(0)) ? x.operand(1) : Increment(x, *x.operand(1)));
      case kPad:
        return IsZero(*x.operand(1)) && IncludePadded(x);
      default:
        return false;
    }
  }

  bool IncludeNegated(HloInstruction& x) {
    const size_t first = values_.size();
    return Include(x) && Change(first, [](Term values, const auto&) { return -values; });
  }

  // Null if that would cost more than a pass over the array.
  HloInstruction* AddTo(Term array) const {
    if (updates_.empty() || !RepaysWindows(updates_, *array.get())) return nullptr;
    for (size_t i = 0; i < updates_.size(); ++i) {
      const HloInstruction& update = *updates_[i];
      array = Redo(update, array, update.Is(kScatter) ? values_[i] : Read(array, update) + values_[i]);
    }
    return array.get();
  }

 private:
  bool Append(HloInstruction& update, HloInstruction* values) {
    if (!values) return false;
    updates_.push_back(&update);
    values_.emplace_back(e_, values);
    return true;
  }

  bool Change(size_t first, absl::FunctionRef<Term(Term values, const HloInstruction& at)> change) {
    for (size_t i = first; i < values_.size(); ++i) values_[i] = change(values_[i], *updates_[i]);
    return true;
  }

  bool IncludeWhere(Term mask, bool wanted, HloInstruction& x) {
    const size_t first = values_.size();
    return Include(x) && Change(first, [&](Term values, const HloInstruction& at) {
             return Select(wanted ? Read(mask, at) : ~Read(mask, at), values, Like(values, 0));
           });
  }

  bool IncludePadded(const HloInstruction& pad) {
    Instructions starts;
    for (int64_t d = 0; d < pad.shape().rank(); ++d) {
      const int64_t low = pad.ints(Attr::kPadLow)[d];
      if (low < 0 || pad.ints(Attr::kPadHigh)[d] < 0 || pad.ints(Attr::kPadInterior)[d] > 0) return false;
      starts.push_back(MakeConstant(e_, Literal::FromInteger(S64, low)));
    }
    return Append(*MakeDynamicUpdateSlice(e_, MakeBroadcast(e_, pad.operand(1), pad.dims()), pad.operand(0), starts),
                  pad.operand(0));
  }

  // What `values` adds to the window that `update` writes it to, or null if it is no such sum.
  HloInstruction* Increment(const HloInstruction& update, const HloInstruction& values) {
    const auto is_old = [&](const HloInstruction* x) {
      return x->Is(kDynamicSlice) && x->operand(0) == update.operand(0) &&
             x->operands().subspan(1) == update.operands().subspan(2);
    };
    const bool is_guarded = values.Is(kSelect) && is_old(values.operand(2));
    const HloInstruction& sum = is_guarded ? *values.operand(1) : values;
    if (!sum.Is(kAdd) || std::ranges::none_of(sum.operands(), is_old)) return nullptr;
    const Term increment(e_, sum.operand(is_old(sum.operand(0))));
    return (is_guarded ? Select({e_, values.operand(0)}, increment, Like(increment, 0)) : increment).get();
  }

  Emitter& e_;
  Instructions updates_;
  Terms values_;
  int visited_ = 0;
};

HloInstruction* AddSparsely(const HloInstruction& sum, Emitter& e) {
  for (int side = 0; side < (sum.Is(kAdd) ? 2 : 1); ++side) {
    const HloInstruction& oldest = *Versions(sum.operand(side)).back();
    if (!oldest.Is(kGetTupleElement) && !oldest.Is(kParameter)) continue;
    SparseSum other(e);
    if (sum.Is(kAdd) ? other.Include(*sum.operand(1 - side)) : other.IncludeNegated(*sum.operand(1)))
      return other.AddTo({e, sum.operand(side)});
  }
  return nullptr;
}

bool StartsAsZeros(HloInstruction* x) {
  while (x->Is(kAdd)) x = x->operand(0);
  return IsZero(*Versions(x).back());
}

// state + conditional(...), where each branch gives a sparse array, becomes a conditional whose branches add.
bool AddInBranches(HloModule& module, HloComputation& computation) {
  const std::vector<Instructions> users = computation.Users();
  absl::flat_hash_map<const HloInstruction*, std::vector<std::pair<int64_t, int64_t>>> sums;  // Results and slots.
  absl::flat_hash_map<const HloInstruction*, int> kept_operands;
  for (const HloInstruction* sum : computation.instructions()) {
    for (int side = 0; side < 2 && sum->Is(kAdd); ++side) {
      const HloInstruction& term = *sum->operand(side);
      const int64_t slot = SlotRead(*sum->operand(1 - side));
      if (slot < 0 || !term.Is(kGetTupleElement) || !term.operand(0)->Is(kConditional) || users[term.id()].size() > 1 ||
          term.shape().elements() < kCostOfScatteredWindow)
        continue;
      if (term.operand(0)->id() < computation.parameter(0)->id()) continue;
      const int64_t result = term.integer(Attr::kIndex);
      const auto is_sparse = [&](const HloComputation* x) { return StartsAsZeros(x->root()->operand(result)); };
      const auto is_same = [&](const HloInstruction* x) { return x->integer(Attr::kIndex) == result; };
      if (!std::ranges::all_of(term.operand(0)->callees(), is_sparse) ||
          std::ranges::count_if(users[term.operand(0)->id()], is_same) > 1)
        continue;
      sums[term.operand(0)].emplace_back(result, slot);
      kept_operands[sum] = side;
    }
  }
  if (sums.empty()) return false;
  HloInstruction* state = computation.parameter(0);
  return Rewrite(module, computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    if (kept_operands.contains(&x)) return x.operand(kept_operands[&x]);
    for (int64_t b = 0; b < std::ssize(x.callees()) && sums.contains(&x); ++b) {
      HloComputation& branch = *x.callee(b);
      const int64_t count = x.operand(1 + b)->operand_count();
      Handover handover;
      for (int64_t slot = 0; slot < count; ++slot)
        handover.Redirect(slot, handover.Pass(x.operand(1 + b)->operand(slot)));
      for (const auto& [result, slot] : sums[&x]) handover.Pass(e.Element(state, slot));
      handover.Apply(module, branch);
      x.set_operand(1 + b, e.Tuple(handover.values()));
      Emitter inside(module, branch);
      Instructions results(branch.root()->operands().begin(), branch.root()->operands().end());
      for (int64_t place = count; const auto& [result, slot] : sums[&x]) {
        HloInstruction* array = inside.Element(branch.parameter(0), place++);
        results[result] = IsZero(*results[result]) ? array : MakeElementwise(inside, kAdd, {array, results[result]});
      }
      SetResults(module, branch, results);
    }
    return nullptr;
  });
}

HloInstruction* AsUpdates(HloInstruction& x, Emitter& e) {
  if (!x.IsElementwise() || x.shape().elements() < kCostOfDynamicWindow) return nullptr;
  if (x.Is(kAdd) || x.Is(kSubtract)) return x.type() == PRED ? nullptr : AddSparsely(x, e);
  const bool is_idempotent = x.Is(kSelect) || x.Is(kMaximum) || x.Is(kMinimum) || x.Is(kAnd) || x.Is(kOr);
  return is_idempotent ? MergeVersions(x, e) : nullptr;
}

}  // namespace

Pass KeepUpdatesSparse() {
  return {"keep-updates-sparse", [](HloModule& module) {
            bool changed = false;
            absl::flat_hash_set<const HloComputation*> in_place;  // Elsewhere an update would start with a copy.
            if (!module.aliases().empty()) in_place.insert(module.entry_computation());
            for (HloComputation* computation : ControlFlowComputations(module)) {
              const bool is_in_place = in_place.contains(computation);
              for (const HloInstruction* x : computation->instructions()) {
                if (x->Is(kWhile) || is_in_place) in_place.insert(x->callees().begin(), x->callees().end());
              }
              if (is_in_place) changed |= AddInBranches(module, *computation);
              if (is_in_place) changed |= Rewrite(module, *computation, AsUpdates);
            }
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla
