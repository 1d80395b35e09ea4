#include "xla/passes/sharding/local_operation.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "xla/analysis/dimensions.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/make.h"
#include "xla/passes/expand/windows.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;

// Position i of a factor reads `span` positions of a dimension of the first operand, from `i * stride - low` on, after
// the operand's elements are moved `dilation` apart.
struct Window {
  int64_t dimension;
  int64_t place;  // In the lists of attributes.
  int64_t positions, stride, low, span, dilation;
};

// What each piece of a window's factor reads, and the padding that is left for the operation itself.
struct Footprint {
  Ranges ranges;
  int64_t pad_low, pad_high;
};

std::optional<Footprint> FootprintOf(const Window& window, const Split& split) {
  const auto [dimension, place, positions, stride, low, span, dilation] = window;
  const int64_t each = CeilDiv(positions, split.pieces), end = (each - 1) * stride + span - low;
  const int64_t first = CeilDiv(-low, dilation), last = FloorDiv(end - 1, dilation);
  if (each * stride % dilation != 0 || last < first) return std::nullopt;
  return Footprint{
      {split, first, each * stride / dilation, last - first + 1}, first * dilation + low, end - 1 - last * dilation};
}

class LocalOperation {
 public:
  LocalOperation(const HloInstruction& op, Factors factors)
      : op_(op), factors_(std::move(factors)), results_(op.shape().Leaves()), dims_(results_[0].dimensions()) {
    if (op.operand(0)->shape().elements() == 0 || results_[0].elements() == 0) return;
    if (op.Is(kSlice) || op.Is(kPad) || op.Is(kReduceWindow)) AddWindows();
    if (op.Is(kConvolution) && op.operand(1)->shape().elements() > 0) AddSpatialWindows();
    if (op.Is(kSelectAndScatter)) AddDisjointWindows();
    if (op.Is(kScatter)) AddScatteredDimensions();
  }

  // A factor is cut as the largest operand has it, if that goes with the others. Those of the result choose first,
  // because they need no all-reduce.
  void ChooseSplits(absl::Span<const Sharding> have, const Sharding* wanted) {
    Ints order = Sequence(op_.operand_count());
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return op_.operand(i)->shape().elements(); });
    const auto follow_operands = [&](absl::FunctionRef<bool(int64_t place_in_result, const Split&)> admits) {
      for (const int64_t i : order) {
        for (size_t d = 0; d < have[i].dims.size(); ++d) {
          const int64_t factor = factors_.operands[i][d];
          if (admits(PositionOf(factors_.result, factor), have[i].dims[d])) TryToCut(factor, have[i].dims[d]);
        }
      }
    };
    follow_operands(
        [&](int64_t place, const Split& split) { return place >= 0 && wanted && wanted->dims[place] == split; });
    // Whichever is smaller, the operands or the result, is cut anew.
    if (results_[0].elements() > op_.operand(order[0])->shape().elements()) FollowWish(wanted);
    follow_operands([](int64_t place, const Split&) { return place >= 0; });
    follow_operands([](int64_t place, const Split&) { return place < 0; });
    FollowWish(wanted);
  }

  std::vector<Shard> Emit(ShardEmitter& e, absl::Span<const Sharding> have, const Sharding* wanted,
                          absl::FunctionRef<Shard(int64_t, const Sharding&)> operand) {
    const std::vector<Sharding> shardings(results_.size(), ShardingOf(factors_.result));
    absl::Span<const Sharding> remaining = shardings;
    Shape shape = ShardShape(op_.shape(), remaining);
    attributes_ = AttributesForShard(op_, shape.Leaves()[0].dimensions());
    Split partial;
    for (const auto& [factor, split] : splits_) {
      if (!Contains(factors_.result, factor)) partial = Combined(partial, split);
    }
    std::vector<Shard> operands;
    for (int64_t i = 0; i < op_.operand_count(); ++i) operands.push_back(operand(i, NeededSharding(i, have[i])));
    Instructions shards;
    for (int64_t i = 0; i < op_.operand_count(); ++i) shards.push_back(Prepare(e, operands, i));
    if (op_.Is(kScatter)) FitScatter(e, shards, partial);

    std::vector<HloComputation*> callees(op_.callees().begin(), op_.callees().end());
    // As on one device, a narrow float is rounded only in the total.
    const bool widens = !partial.is_whole() && IsNarrowFloat(op_.type());
    if (widens) {
      shape = shape.WithType(F32);
      for (HloInstruction*& shard : shards) {
        if (shard->type() == op_.type()) shard = MakeConvert(e, shard, F32);
      }
      for (HloComputation*& callee : callees)
        callee = MakeBinaryComputation(e.module(), factors_.joins_partial_results, F32);
    }
    std::vector<Shard> results;
    for (const Term result : Results(Term(e, e.Make(op_.opcode(), std::move(shape), shards, attributes_, callees)))) {
      results.push_back(
          e.Reduce({result.get(), ToInts(dims_), shardings[0]}, factors_.joins_partial_results, partial, wanted));
      if (widens) results.back().data = MakeConvert(e, results.back().data, op_.type());
    }
    return results;
  }

 private:
  int64_t At(Attr key, int64_t place) const { return op_.ints(key)[place]; }
  int64_t Rank() const { return std::ssize(dims_); }
  // How many operands come first, and are read alike.
  int64_t Arrays() const { return op_.Is(kReduceWindow) || op_.Is(kScatter) ? op_.operand_count() / 2 : 1; }

  void SetFactor(int64_t dimension, int64_t factor) {
    for (int64_t i = 0; i < Arrays(); ++i) factors_.operands[i][dimension] = factor;
  }

  void AddWindow(int64_t factor, const Window& window) {
    SetFactor(window.dimension, factor);
    windows_[factor] = window;
  }

  int64_t WindowSpan(int64_t place) const {
    return (At(Attr::kWindowSizes, place) - 1) * At(Attr::kWindowDilations, place) + 1;
  }

  void AddWindows() {
    for (int64_t d = 0; d < Rank(); ++d) {
      if (factors_.operands[0][d] != kNoFactor) continue;
      if (op_.Is(kSlice)) AddWindow(d, {d, d, dims_[d], At(Attr::kSliceStrides, d), -At(Attr::kSliceStarts, d), 1, 1});
      if (op_.Is(kPad)) AddWindow(d, {d, d, dims_[d], 1, At(Attr::kPadLow, d), 1, At(Attr::kPadInterior, d) + 1});
      if (op_.Is(kReduceWindow)) {
        AddWindow(d, {d, d, dims_[d], At(Attr::kWindowStrides, d), At(Attr::kPadLow, d), WindowSpan(d),
                      At(Attr::kBaseDilations, d)});
      }
    }
  }

  // The result and the kernel walk the input alike, and the longer of the two is cut. In a weight's gradient that is
  // the kernel, whose pieces give partial results.
  void AddSpatialWindows() {
    for (int64_t i = 0; i + 2 < Rank(); ++i) {
      const int64_t input = At(Attr::kInputDims, i + 2), output = At(Attr::kOutputDims, i + 2);
      const int64_t stride = At(Attr::kWindowStrides, i), low = At(Attr::kPadLow, i);
      const int64_t taps = At(Attr::kWindowSizes, i), dilation = At(Attr::kBaseDilations, i);
      if (taps <= dims_[output]) {
        AddWindow(output, {input, i, dims_[output], stride, low, WindowSpan(i), dilation});
      } else if (!At(Attr::kWindowReversals, i)) {
        const int64_t factor = factors_.operands[1][At(Attr::kKernelDims, i + 2)] = Rank() + 1 + i;
        AddWindow(factor,
                  {input, i, taps, At(Attr::kWindowDilations, i), low, (dims_[output] - 1) * stride + 1, dilation});
      }
    }
  }

  void AddDisjointWindows() {
    for (int64_t d = 0; d < Rank(); ++d) {
      if (At(Attr::kPadLow, d) == 0 && At(Attr::kPadHigh, d) == 0 &&
          At(Attr::kWindowSizes, d) <= At(Attr::kWindowStrides, d) &&
          op_.operand(1)->dims()[d] * At(Attr::kWindowStrides, d) == dims_[d]) {
        factors_.operands[0][d] = factors_.operands[1][d] = d;
      }
    }
  }

  // A partition can take the updates that fall into its shard, or take its share of them and add up the results.
  void AddScatteredDimensions() {
    for (const int64_t d : op_.ints(Attr::kIndexMap)) {
      if (Contains(op_.ints(Attr::kCollapsedDims), d)) SetFactor(d, d);
    }
    const std::optional<HloOpcode> combiner = PlainReducer(*op_.callee());
    const bool compares = combiner == kMaximum || combiner == kMinimum;
    if (combiner == kAdd ? op_.type() == F8E8M0FNU : !compares || IsNarrowFloat(op_.type()) || IsComplex(op_.type()))
      return;
    factors_.joins_partial_results = *combiner;
    const Ints in_updates = Complement(op_.operand(2)->shape().rank(), op_.ints(Attr::kWindowDims));
    for (int64_t i = 0; i < std::ssize(in_updates); ++i) {
      int64_t& in_indices = factors_.operands[1][i + (i >= op_.integer(Attr::kIndexVectorDim))];
      if (in_indices == kNoFactor) in_indices = factors_.operands[2][in_updates[i]] = Rank() + i;
    }
  }

  bool CanCut(int64_t factor, const Split& split) const {
    const int64_t place = PositionOf(factors_.result, factor);
    if (const auto window = windows_.find(factor); window != windows_.end()) {
      // Padding in a kernel would meet real input, which need not be finite.
      return (place >= 0 ? dims_[place] >= split.pieces : window->second.positions % split.pieces == 0) &&
             FootprintOf(window->second, split) && !(op_.Is(kConvolution) && HasNoZero());
    }
    Ints sizes = place >= 0 ? Ints{dims_[place]} : Ints{};
    for (int64_t i = 0; i < op_.operand_count(); ++i) {
      if (const int64_t d = PositionOf(factors_.operands[i], factor); d >= 0)
        sizes.push_back(op_.operand(i)->dims()[d]);
    }
    return std::ranges::all_of(sizes, [&](int64_t size) { return size % split.pieces == 0; }) ||
           (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes) && sizes[0] > split.pieces && !HasNoZero());
  }

  bool HasNoZero() const { return std::ranges::count(op_.operands(), F8E8M0FNU, &HloInstruction::type) > 0; }

  void TryToCut(int64_t factor, const Split& split) {
    if (split.is_whole() || factor == kNoFactor || splits_.contains(factor) || !CanCut(factor, split)) return;
    if (Split both = Combined(used_, split); IsEven(both)) {
      used_ = std::move(both);
      splits_[factor] = split;
    }
  }

  void FollowWish(const Sharding* wanted) {
    for (size_t d = 0; wanted && d < dims_.size(); ++d) {
      const auto has_it = [&](const Ints& operand) { return Contains(operand, factors_.result[d]); };
      if (op_.Is(kBroadcast) || std::ranges::any_of(factors_.operands, has_it))
        TryToCut(factors_.result[d], wanted->dims[d]);
    }
  }

  Split SplitOf(int64_t factor) const { return splits_.contains(factor) ? splits_.at(factor) : Split(); }

  Sharding ShardingOf(IntSpan factors) const {
    Sharding sharding;
    for (const int64_t factor : factors) sharding.dims.push_back(SplitOf(factor));
    return sharding;
  }

  // A window reads a whole dimension as it is, and a slice that stays whole takes its part from where that lies.
  Sharding NeededSharding(int64_t i, const Sharding& have) const {
    Sharding needed = ShardingOf(factors_.operands[i]);
    if (i >= Arrays()) return needed;
    Split used = used_;
    for (const auto& [factor, window] : windows_) {
      const Split& own = have.dims[window.dimension];
      if (own.is_whole() || (op_.Is(kSlice) && !splits_.contains(factor) && IsEven(Combined(used, own)))) {
        needed.dims[window.dimension] = own;
        used = Combined(used, own);
      }
    }
    return needed;
  }

  // The scalar that stands outside operand i, and changes no result.
  HloInstruction* Filler(ShardEmitter& e, absl::Span<const Shard> operands, int64_t i) const {
    if (op_.Is(kPad) || op_.Is(kReduce)) return operands[1].data;
    if (op_.Is(kReduceWindow)) return Neutral(*op_.callee(), {e, operands[Arrays() + i].data}).get();
    if (op_.Is(kScatter) && i != 1) return MakeConstant(e, IdentityOf(factors_.joins_partial_results, op_.type()));
    return op_.Is(kSlice) ? nullptr : MakeConstant(e, Literal(Shape(op_.operand(i)->type(), {})));
  }

  void Set(Attr key, int64_t place, int64_t value) {
    Ints values = ToInts(attributes_.ints(key));
    values[place] = value;
    attributes_.SetInts(key, values);
  }

  // Gives an operand its halos, and keeps its padding out of partial results.
  HloInstruction* Prepare(ShardEmitter& e, absl::Span<const Shard> operands, int64_t i) {
    Shard x = operands[i];
    for (int64_t d = 0; d < std::ssize(x.dims); ++d) {
      const int64_t factor = factors_.operands[i][d], size = x.data->dims()[d];
      const Split split = SplitOf(factor);
      if (split.is_whole() && x.sharding.dims[d].is_whole()) continue;
      if (i >= Arrays() || !windows_.contains(factor)) {
        if (!Contains(factors_.result, factor) && x.dims[d] % split.pieces != 0)
          x = e.Fetch(x, d, {split, 0, size, size}, Filler(e, operands, i));
        continue;
      }
      const Window& window = windows_.at(factor);
      const Footprint footprint = *FootprintOf(window, split);
      x = e.Fetch(x, d, footprint.ranges, Filler(e, operands, i));
      Set(op_.Is(kSlice) ? Attr::kSliceStarts : Attr::kPadLow, window.place, footprint.pad_low);
      op_.Is(kSlice) ? Set(Attr::kSliceLimits, d, footprint.ranges.length)
                     : Set(Attr::kPadHigh, window.place, footprint.pad_high);
      if (!Contains(factors_.result, factor)) Set(Attr::kWindowSizes, window.place, window.positions / split.pieces);
    }
    return x.data;
  }

  void FitScatter(ShardEmitter& e, Instructions& shards, const Split& partial) {
    Term indices(e, shards[Arrays()]);
    const int64_t vector = op_.integer(Attr::kIndexVectorDim);
    for (int64_t i = 0; i < std::ssize(op_.ints(Attr::kIndexMap)); ++i) {
      const int64_t d = At(Attr::kIndexMap, i);
      if (!splits_.contains(d)) continue;
      const Term offset = e.OwnOffset(splits_.at(d), shards[0]->dims()[d]);
      indices = Convert(indices, S64);
      indices =
          indices -
          (vector < indices.rank() ? Select(formula::Iota(e, S64, indices.dims(), vector) == i, offset, 0) : offset);
    }
    shards[Arrays()] = indices.get();
    // The indices in the padding keep no promise.
    if (!used_.is_whole()) attributes_.SetInt(Attr::kIndicesAreSorted, false);
    if (partial.is_whole()) return;
    attributes_.SetInt(Attr::kUniqueIndices, false);
    shards[0] = e.OnFirstOnly(shards[0], partial, Filler(e, {}, 0));
  }

  const HloInstruction& op_;
  Factors factors_;
  const std::vector<Shape> results_;
  const IntSpan dims_;
  std::map<int64_t, Window> windows_;  // By factor, like the next.
  std::map<int64_t, Split> splits_;    // Only those that cut.
  Split used_;                         // Their combination.
  Attributes attributes_;
};

}  // namespace

std::optional<std::vector<Shard>> EmitOnShards(ShardEmitter& e, const HloInstruction& op,
                                               absl::Span<const Sharding> have, const Sharding* wanted,
                                               absl::FunctionRef<Shard(int64_t i, const Sharding&)> operand) {
  std::optional<Factors> factors = FactorsOf(op);
  if (!factors) return std::nullopt;
  LocalOperation local(op, *std::move(factors));
  local.ChooseSplits(have, wanted);
  return local.Emit(e, have, wanted, operand);
}

}  // namespace xla
