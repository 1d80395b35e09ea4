// Sorts and top-k. A comparator that orders by keys is taken apart, so that the kernel never has to call it.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/backends/cpu/passes/library_rules.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/kernels/sort.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using enum ComparisonDirection;

// Lines this short and this many are sorted by generated code, in less time than it takes to transpose them.
constexpr int64_t kMaxExchangedLength = 4;
constexpr int64_t kMinExchangedLines = 8;
// So are rows of narrow integers alone, of which a vector holds far more than the kernels' do.
constexpr int64_t kMaxExchangedNarrowLength = 8;
constexpr int64_t kMinCountedLength = 128;  // Of rows of bytes, each of which pays for 256 counts.

// The kernels compare keys of 32 or 64 bits.
HloInstruction* Widened(Emitter& e, HloInstruction* x) { return BitWidth(x->type()) < 32 ? MakeConvert(e, x, S32) : x; }

bool IsCompare(const HloInstruction* x, ComparisonDirection direction) {
  return x->Is(kCompare) && x->as<ComparisonDirection>(Attr::kDirection) == direction;
}

bool IsFloatCompare(const HloInstruction* x, ComparisonDirection direction) {
  return IsCompare(x, direction) && !x->integer(Attr::kTotalOrder);
}

bool IsZero(const HloInstruction* x) { return x->Is(kConstant) && x->literal().GetDouble(0) == 0; }

// x, if `key` is select(x != x, NaN, select(x == 0, 0, x)), as JAX writes it. Otherwise null.
const HloInstruction* BeforeCanonicalizing(const HloInstruction* key) {
  if (!key->Is(kSelect) || !key->operand(2)->Is(kSelect)) return nullptr;
  const HloInstruction *is_nan = key->operand(0), *nan = key->operand(1), *number = key->operand(2);
  const HloInstruction *is_zero = number->operand(0), *x = number->operand(2);
  const bool matches = IsFloatCompare(is_nan, kNe) && is_nan->operand(0) == x && is_nan->operand(1) == x &&
                       nan->Is(kConstant) && std::isnan(nan->literal().GetDouble(0)) &&
                       !std::signbit(nan->literal().GetDouble(0)) && IsFloatCompare(is_zero, kEq) &&
                       IsZero(is_zero->operand(is_zero->operand(0) == x)) &&
                       is_zero->operand(is_zero->operand(0) != x) == x && IsZero(number->operand(1));
  return matches ? x : nullptr;
}

struct Key {
  const HloInstruction* value;  // In the comparator: the key of one of its two elements.
  bool total_order;
  bool descending;
};

// Finds the keys of a comparator of the form  k(x) < k(y) || (k(x) == k(y) && ...), for any elementwise functions k.
// A plain comparison of floats is no order once there are NaNs, so any result is right for them.
class KeyFinder {
 public:
  explicit KeyFinder(const HloComputation& comparator) : comparator_(comparator), facts_(comparator.size()) {
    absl::flat_hash_map<Ints, const HloInstruction*> first_with_signature;
    for (const HloInstruction* x : comparator.instructions()) {
      Facts& facts = facts_[x->id()];
      facts.formula = x->id();
      if (x->Is(kParameter)) {
        const int64_t index = x->integer(Attr::kIndex);
        facts = {comparator.parameter(index / 2 * 2)->id(), index % 2 ? kSecond : kFirst};
        continue;
      }
      if (!(x->IsElementwise() || x->Is(kConstant)) || x->shape().rank() != 0) facts.reads = kOpaque;
      Ints signature;
      for (const HloInstruction* operand : x->operands()) {
        facts.reads |= facts_[operand->id()].reads;
        signature.push_back(facts_[operand->id()].formula);
      }
      if (facts.reads == kOpaque) continue;
      if (HasTrait(x->opcode(), kCommutative)) std::ranges::sort(signature);
      signature.insert(signature.end(),
                       {static_cast<int64_t>(x->opcode()), x->type(), static_cast<int64_t>(x->attributes().Hash())});
      const HloInstruction* first = first_with_signature.try_emplace(std::move(signature), x).first->second;
      if (first->attributes() == x->attributes()) facts.formula = first->id();
    }
  }

  // Empty if the comparator has another form.
  std::vector<Key> Keys() const {
    std::vector<Key> keys;
    if (comparator_.HasSideEffect()) return keys;
    for (const HloInstruction* rest = comparator_.root(); rest;) {
      const std::optional<Link> link = IsStrict(rest) ? Link{rest, nullptr} : Split(rest);
      if (!link || keys.size() == kernels::kMaxSortKeys) return {};
      keys.push_back(KeyOf(*link->strict));
      rest = link->rest;
    }
    return keys;
  }

 private:
  enum Reads : uint8_t { kFirst = 1, kSecond = 2, kOpaque = 3 };
  struct Facts {
    int formula = 0;  // Equal for values that are the same function of their own element.
    int reads = 0;
  };
  // One key's comparison, and what decides its ties.
  struct Link {
    const HloInstruction* strict;
    const HloInstruction* rest;
  };

  const Facts& FactsOf(const HloInstruction* x, int64_t operand) const { return facts_[x->operand(operand)->id()]; }

  bool ComparesKeys(const HloInstruction* x) const {
    const Facts &a = FactsOf(x, 0), &b = FactsOf(x, 1);
    return a.formula == b.formula && std::min(a.reads, b.reads) == kFirst && std::max(a.reads, b.reads) == kSecond;
  }

  bool IsStrict(const HloInstruction* x) const { return (IsCompare(x, kLt) || IsCompare(x, kGt)) && ComparesKeys(x); }

  // Whether `x` compares the same keys as `strict`, in the same order of floats, for `direction`.
  bool IsTieOf(const HloInstruction* x, ComparisonDirection direction, const HloInstruction* strict) const {
    return IsStrict(strict) && IsCompare(x, direction) && ComparesKeys(x) &&
           FactsOf(x, 0).formula == FactsOf(strict, 0).formula &&
           x->integer(Attr::kTotalOrder) == strict->integer(Attr::kTotalOrder);
  }

  std::optional<Link> Split(const HloInstruction* x) const {
    for (const int i : {0, 1}) {
      if (x->Is(kSelect) && IsTieOf(x->operand(0), i ? kEq : kNe, x->operand(1 + i))) {
        return Link{x->operand(1 + i), x->operand(2 - i)};
      }
      if (!x->Is(kOr) || !x->operand(1 - i)->Is(kAnd)) continue;
      const HloInstruction* tied = x->operand(1 - i);
      for (const int j : {0, 1}) {
        if (IsTieOf(tied->operand(j), kEq, x->operand(i))) return Link{x->operand(i), tied->operand(1 - j)};
      }
    }
    return std::nullopt;
  }

  Key KeyOf(const HloInstruction& strict) const {
    const bool descending = IsCompare(&strict, kGt) == (FactsOf(&strict, 0).reads == kFirst);
    const HloInstruction* value = strict.operand(0);
    if (const HloInstruction* plain = IsFloat(value->type()) ? BeforeCanonicalizing(value) : nullptr) {
      return {plain, false, descending};
    }
    return {value, strict.integer(Attr::kTotalOrder) != 0, descending};
  }

  const HloComputation& comparator_;
  std::vector<Facts> facts_;  // By id.
};

// Computes `value`, an elementwise function in `comparator`, for every element of `arrays`.
HloInstruction* MakeKeyArray(Emitter& e, const HloComputation& comparator, const HloInstruction* value,
                             InstructionSpan arrays) {
  const IntSpan dims = arrays[0]->dims();
  std::vector<bool> needed(value->id() + 1);
  needed.back() = true;
  for (int id = value->id(); id >= 0; --id) {
    if (!needed[id]) continue;
    for (const HloInstruction* operand : comparator.instructions()[id]->operands()) needed[operand->id()] = true;
  }
  Instructions made(needed.size());
  for (const HloInstruction* x : comparator.instructions().first(needed.size())) {
    if (!needed[x->id()]) continue;
    const Instructions operands = x->OperandsIn(made);
    made[x->id()] = x->Is(kParameter)  ? arrays[x->integer(Attr::kIndex) / 2]
                    : x->Is(kConstant) ? MakeSplat(e, x->literal(), dims)
                                       : e.Make(x->opcode(), Shape(x->type(), dims), operands, x->attributes());
  }
  return made.back();
}

// Whether each element of `x` is its position along `dimension`.
bool HoldsPositions(const HloInstruction* x, int64_t dimension) {
  if (x->Is(kBroadcast)) {
    dimension = PositionOf(x->ints(Attr::kDimensions), dimension);
    x = x->operand(0);
  }
  return x->Is(kIota) && IsInteger(x->type()) && x->integer(Attr::kDimension) == dimension;
}

// Gathers a call's operands, each once, with the sorted dimension moved to the end.
class SortOperands {
 public:
  SortOperands(Emitter& e, IntSpan dims, int64_t dimension) : e_(e), permutation_(Sequence(std::ssize(dims))) {
    if (Product(dims.subspan(dimension + 1)) > 1)
      permutation_ = Joined(Complement(std::ssize(dims), {dimension}), {dimension});
  }

  int64_t Append(HloInstruction* array) {
    arrays_.push_back(array);
    operands_.push_back(MakeTranspose(e_, array, permutation_));
    return std::ssize(operands_) - 1;
  }
  int64_t Find(HloInstruction* array) {
    const auto found = std::ranges::find(arrays_, array);
    return found == arrays_.end() ? Append(array) : found - arrays_.begin();
  }

  InstructionSpan operands() const { return operands_; }
  IntSpan permutation() const { return permutation_; }

 private:
  Emitter& e_;
  Ints permutation_;
  Instructions arrays_, operands_;
};

// An insertion sort of whole slices. It exchanges only neighbours, so it is stable.
Instructions SortByExchanges(Emitter& e, const HloInstruction& sort, int64_t dimension) {
  const int64_t length = sort.operand(0)->dims()[dimension];
  std::vector<formula::Terms> slices;  // By array, then by position.
  for (const formula::Term& array : formula::ToTerms(e, sort.operands())) {
    slices.emplace_back();
    for (int64_t i = 0; i < length; ++i) slices.back().push_back(Slice(array, dimension, i, i + 1));
  }
  for (int64_t next = 1; next < length; ++next) {
    for (int64_t i = next; i > 0; --i) {
      formula::Terms arguments;
      for (const formula::Terms& x : slices) arguments.insert(arguments.end(), {x[i], x[i - 1]});
      const formula::Term swaps = MapElements(*sort.callee(), arguments)[0];
      for (formula::Terms& x : slices) {
        const formula::Term first = x[i - 1], second = x[i];
        x[i - 1] = Select(swaps, second, first);
        x[i] = Select(swaps, first, second);
      }
    }
  }
  Instructions results;
  for (const formula::Terms& x : slices) results.push_back(MakeConcatenate(e, ToInstructions(x), dimension));
  return results;
}

}  // namespace

HloInstruction* RewriteSort(Emitter& e, const HloInstruction& sort, std::vector<bool> used) {
  const IntSpan dims = sort.operand(0)->dims();
  const int64_t dimension = sort.integer(Attr::kDimension), length = dims[dimension];
  Instructions results(sort.operands().begin(), sort.operands().end());
  auto whole = [&] { return sort.shape().IsTuple() ? e.Tuple(results) : results[0]; };
  if (length == 1 || std::ranges::count(used, true) == 0) return whole();

  const std::vector<Key> keys = KeyFinder(*sort.callee()).Keys();
  const bool is_narrow = keys.size() == 1 && sort.operand_count() == 1 && BitWidth(keys[0].value->type()) < 32;
  if (!keys.empty() && length <= (is_narrow ? kMaxExchangedNarrowLength : kMaxExchangedLength) &&
      Product(dims) / length >= kMinExchangedLines) {
    results = SortByExchanges(e, sort, dimension);
    return whole();
  }
  SortOperands operands(e, dims, dimension);
  const Ints permuted = Pick(dims, operands.permutation());
  Attributes attributes;
  attributes.SetInt(Attr::kDimension, PositionOf(operands.permutation(), dimension));
  Instructions payloads = results;
  Ints key_operands, descending, total_order, payload_operands;
  for (const Key& key : keys) {
    HloInstruction* array = MakeKeyArray(e, *sort.callee(), key.value, sort.operands());
    const bool is_counted = keys.size() == 1 && ByteWidth(array->type()) == 1 && length >= kMinCountedLength;
    HloInstruction* wide = is_counted ? array : Widened(e, array);
    // A key that is its own only payload sorts fastest.
    if (payloads.size() == 1 && payloads[0] == array) payloads[0] = wide;
    key_operands.push_back(operands.Find(wide));
    descending.push_back(key.descending);
    total_order.push_back(key.total_order);
  }
  if (keys.empty()) used.assign(used.size(), true);
  std::vector<Shape> shapes;
  for (int64_t i = 0; i < payloads.size(); ++i) {
    if (!used[i]) continue;
    payload_operands.push_back(keys.empty()                             ? operands.Append(payloads[i])
                               : HoldsPositions(payloads[i], dimension) ? kPositions
                                                                        : operands.Find(payloads[i]));
    shapes.emplace_back(payloads[i]->type(), permuted);
  }
  if (!keys.empty()) {
    attributes.SetInts(Attr::kKeys, key_operands).SetInts(Attr::kDescending, descending);
    attributes.SetInts(Attr::kTotalOrders, total_order).SetInts(Attr::kPayloads, payload_operands);
  }
  HloInstruction* call = e.Make(keys.empty() ? kSort : kSortByKeys, shapes.size() == 1 ? shapes[0] : Shape(shapes),
                                operands.operands(), std::move(attributes), sort.callees().first(keys.empty() ? 1 : 0));
  for (int64_t i = 0, next = 0; i < results.size(); ++i) {
    if (!used[i]) continue;
    HloInstruction* sorted = shapes.size() == 1 ? call : e.Element(call, next++);
    results[i] =
        MakeConvert(e, MakeTranspose(e, sorted, InversePermutation(operands.permutation())), results[i]->type());
  }
  return whole();
}

HloInstruction* RewriteNarrowTopK(Emitter& e, const HloInstruction& topk) {
  const Shape& positions = topk.shape().tuple_shapes(1);
  HloInstruction* wide = e.Make(kTopK, Shape({positions, positions}), {Widened(e, topk.operand(0))}, topk.attributes());
  return e.Tuple({MakeConvert(e, e.Element(wide, 0), topk.operand(0)->type()), e.Element(wide, 1)});
}

}  // namespace xla::cpu
