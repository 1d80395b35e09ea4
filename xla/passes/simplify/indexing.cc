// Rules for operations that read or write a part of an array. Each becomes the simplest that can do its work: a gather
// or scatter becomes a dynamic slice or update, a dynamic slice a static one, and a slice moves to where the data is.
#include <algorithm>
#include <optional>

#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/passes/simplify/simplifier.h"

namespace xla {
namespace {

// In each dimension, `sizes` elements from `starts` on, `strides` apart.
struct Region {
  explicit Region(const HloInstruction& slice)
      : starts(ToInts(slice.ints(Attr::kSliceStarts))),
        sizes(ToInts(slice.dims())),
        strides(ToInts(slice.ints(Attr::kSliceStrides))) {
    // A stride that is never taken may be so large that products with it overflow.
    for (size_t d = 0; d < sizes.size(); ++d) strides[d] = sizes[d] == 1 ? 1 : strides[d];
  }
  Region(Ints starts, Ints sizes, Ints strides)
      : starts(std::move(starts)), sizes(std::move(sizes)), strides(std::move(strides)) {}

  int64_t last(int64_t d) const { return starts[d] + (sizes[d] - 1) * strides[d]; }

  HloInstruction* Of(HloInstruction* x, Emitter& e) const {
    Ints limits(starts.size());
    for (int64_t d = 0; d < std::ssize(limits); ++d) limits[d] = last(d) + 1;
    return MakeSlice(e, x, starts, limits, strides);
  }

  Ints starts;
  Ints sizes;
  Ints strides;
};

HloInstruction* SliceOfSlice(Region region, const HloInstruction& inner, Emitter& e) {
  const Region outer(inner);
  for (size_t d = 0; d < region.starts.size(); ++d) {
    region.starts[d] = outer.starts[d] + region.starts[d] * outer.strides[d];
    region.strides[d] *= outer.strides[d];
  }
  return region.Of(inner.operand(0), e);
}

HloInstruction* SliceOfBroadcast(const Region& region, const HloInstruction& broadcast, Emitter& e) {
  const IntSpan mapped = broadcast.ints(Attr::kDimensions);
  if (Contains(broadcast.operand(0)->dims(), 1)) return nullptr;  // Not in normal form yet.
  const Region source(Pick(region.starts, mapped), Pick(region.sizes, mapped), Pick(region.strides, mapped));
  return MakeBroadcast(e, source.Of(broadcast.operand(0), e), region.sizes, mapped);
}

HloInstruction* SliceOfIota(const Region& region, const HloInstruction& iota, Emitter& e) {
  const int64_t d = iota.integer(Attr::kDimension);
  const Shape shape(iota.type(), region.sizes);
  if (region.starts[d] == 0 && region.strides[d] == 1) return MakeIota(e, shape, d);
  if (!IsInteger(iota.type()) || BitWidth(iota.type()) < 8) return nullptr;
  HloInstruction* steps = MakeIota(e, shape, d);
  steps = MakeElementwise(e, HloOpcode::kMultiply, {steps, MakeInteger(e, shape, region.strides[d])});
  return MakeElementwise(e, HloOpcode::kAdd, {steps, MakeInteger(e, shape, region.starts[d])});
}

// Where the region lies in one piece, or is a run of whole pieces.
HloInstruction* SliceOfConcatenate(Region region, const HloInstruction& concatenate, Emitter& e) {
  const int64_t d = concatenate.integer(Attr::kDimension);
  const InstructionSpan pieces = concatenate.operands();
  size_t first = 0;
  while (region.starts[d] >= pieces[first]->dims()[d]) region.starts[d] -= pieces[first++]->dims()[d];
  if (region.last(d) < pieces[first]->dims()[d]) return region.Of(pieces[first], e);
  if (region.starts[d] != 0 || region.strides[d] != 1) return nullptr;
  size_t count = 0;
  int64_t covered = 0;
  while (covered < region.sizes[d]) covered += pieces[first + count++]->dims()[d];
  if (covered != region.sizes[d] || count == pieces.size()) return nullptr;
  return region.Of(MakeConcatenate(e, pieces.subspan(first, count), d), e);
}

// Where the region is all padding or has none.
HloInstruction* SliceOfPad(Region region, const HloInstruction& pad, Emitter& e) {
  bool inside = true;
  for (int64_t d = 0; d < pad.shape().rank(); ++d) {
    const int64_t size = pad.operand(0)->dims()[d];
    const int64_t spacing = size == 1 ? 1 : pad.ints(Attr::kPadInterior)[d] + 1;
    const int64_t last_element = (size - 1) * spacing;
    region.starts[d] -= pad.ints(Attr::kPadLow)[d];
    const bool keeps_phase = region.sizes[d] == 1 || region.strides[d] % spacing == 0;
    if (region.last(d) < 0 || region.starts[d] > last_element || (keeps_phase && region.starts[d] % spacing != 0)) {
      return MakeBroadcast(e, pad.operand(1), region.sizes);
    }
    inside = inside && keeps_phase && region.starts[d] >= 0 && region.last(d) <= last_element;
    region.starts[d] /= spacing;
    region.strides[d] = std::max<int64_t>(region.strides[d] / spacing, 1);
  }
  return inside ? region.Of(pad.operand(0), e) : nullptr;
}

HloInstruction* MoveSliceToSource(const HloInstruction& slice, Simplifier& s) {
  HloInstruction* x = slice.operand(0);
  if (x->dims() == slice.dims()) return x;
  switch (x->opcode()) {
    case HloOpcode::kSlice:
      return SliceOfSlice(Region(slice), *x, s);
    case HloOpcode::kBroadcast:
      return SliceOfBroadcast(Region(slice), *x, s);
    case HloOpcode::kIota:
      return SliceOfIota(Region(slice), *x, s);
    case HloOpcode::kConcatenate:
      return SliceOfConcatenate(Region(slice), *x, s);
    case HloOpcode::kPad:
      return SliceOfPad(Region(slice), *x, s);
    default:
      return nullptr;
  }
}

// The value of a start index once it is clamped to [0, room], if there can be only one.
std::optional<int64_t> FixedStart(const HloInstruction& start, int64_t room, const Simplifier& s) {
  const ValueRange& range = s.RangeOf(start);
  const WideInt low = std::clamp<WideInt>(range.low, 0, room);
  return low == std::clamp<WideInt>(range.high, 0, room) ? std::optional(static_cast<int64_t>(low)) : std::nullopt;
}

// Turns the fixed starts of a dynamic slice or update, which are its last operands, into constants that are in range.
HloInstruction* ClampFixedStarts(const HloInstruction& instruction, Simplifier& s) {
  const IntSpan whole = instruction.operand(0)->dims();
  const IntSpan part = instruction.Is(HloOpcode::kDynamicSlice) ? instruction.dims() : instruction.operand(1)->dims();
  Instructions operands(instruction.operands().begin(), instruction.operands().end());
  for (size_t d = 0; d < whole.size(); ++d) {
    HloInstruction*& start = operands[operands.size() - whole.size() + d];
    const std::optional<int64_t> fixed = FixedStart(*start, whole[d] - part[d], s);
    if (fixed && SplatInteger(*start) != *fixed) start = MakeInteger(s, start->shape(), *fixed);
  }
  return InstructionSpan(operands) == instruction.operands() ? nullptr : s.Copy(instruction, operands);
}

HloInstruction* MakeDynamicSliceStatic(const HloInstruction& slice, Simplifier& s) {
  HloInstruction* x = slice.operand(0);
  Ints starts;
  for (int64_t d = 0; d < x->shape().rank(); ++d) {
    const bool is_uniform = x->Is(HloOpcode::kBroadcast) && !Contains(x->ints(Attr::kDimensions), d);
    const std::optional<int64_t> start =
        is_uniform ? 0 : FixedStart(*slice.operand(1 + d), x->dims()[d] - slice.dims()[d], s);
    if (!start) return nullptr;
    starts.push_back(*start);
  }
  return Region(starts, ToInts(slice.dims()), Ints(starts.size(), 1)).Of(x, s);
}

bool HaveSameStarts(const HloInstruction& slice, const HloInstruction& update) {
  return slice.operands().subspan(1) == update.operands().subspan(2);
}

HloInstruction* ReadBackUpdate(const HloInstruction& slice, Simplifier&) {
  const HloInstruction& x = *slice.operand(0);
  const bool same_place =
      x.Is(HloOpcode::kDynamicUpdateSlice) && x.operand(1)->dims() == slice.dims() && HaveSameStarts(slice, x);
  return same_place ? x.operand(1) : nullptr;
}

HloInstruction* DropTrivialUpdate(const HloInstruction& update, Simplifier&) {
  HloInstruction* part = update.operand(1);
  if (part->dims() == update.dims()) return part;
  const bool writes_back =
      part->Is(HloOpcode::kDynamicSlice) && part->operand(0) == update.operand(0) && HaveSameStarts(*part, update);
  return writes_back ? update.operand(0) : nullptr;
}

HloInstruction* UpdateOfSplatAsPad(const HloInstruction& update, Simplifier& s) {
  const HloInstruction& splat = *update.operand(0);
  if (!splat.Is(HloOpcode::kBroadcast) || !splat.operand(0)->dims().empty()) return nullptr;
  // A small part is better written over a fill.
  if (2 * update.operand(1)->shape().elements() <= update.shape().elements()) return nullptr;
  Ints low, high;
  for (int64_t d = 0; d < update.shape().rank(); ++d) {
    const int64_t room = update.dims()[d] - update.operand(1)->dims()[d];
    const std::optional<int64_t> start = FixedStart(*update.operand(2 + d), room, s);
    if (!start) return nullptr;
    low.push_back(*start);
    high.push_back(room - *start);
  }
  return MakePad(s, update.operand(1), splat.operand(0), low, high, Ints(low.size()));
}

HloInstruction* DropOverwrittenUpdate(const HloInstruction& update, Simplifier& s) {
  const HloInstruction& earlier = *update.operand(0);
  if (!earlier.Is(HloOpcode::kDynamicUpdateSlice) || !s.HasOneUser(earlier) ||
      earlier.operand(1)->dims() != update.operand(1)->dims() ||
      earlier.operands().subspan(2) != update.operands().subspan(2)) {
    return nullptr;
  }
  return MakeDynamicUpdateSlice(s, earlier.operand(0), update.operand(1), update.operands().subspan(2));
}

bool HasOneWindow(const HloInstruction& instruction, const HloInstruction& indices) {
  return indices.shape().elements() == std::ssize(instruction.ints(Attr::kIndexMap));
}

// The start of the one window in each of the operand's dimensions.
Instructions WindowStarts(const HloInstruction& instruction, HloInstruction* indices, Emitter& e) {
  const IntSpan index_map = instruction.ints(Attr::kIndexMap);
  Instructions starts(instruction.operand(0)->shape().rank(), MakeInteger(e, Shape(indices->type(), {}), 0));
  for (int64_t i = 0; i < std::ssize(index_map); ++i) {
    HloInstruction* component = index_map.size() == 1
                                    ? indices
                                    : MakeSliceInDim(e, indices, instruction.integer(Attr::kIndexVectorDim), i, i + 1);
    starts[index_map[i]] = MakeReshape(e, component, {});
  }
  return starts;
}

HloInstruction* GatherOneWindow(const HloInstruction& gather, Simplifier& s) {
  const IntSpan sizes = gather.ints(Attr::kSliceSizes);
  if (!HasOneWindow(gather, *gather.operand(1)) || Contains(sizes, 0)) return nullptr;
  const Instructions starts = WindowStarts(gather, gather.operand(1), s);
  return MakeReshape(s, MakeDynamicSlice(s, gather.operand(0), starts, sizes), gather.dims());
}

// A scatter drops a window that is out of range, where an update would clamp it. So the update writes back what was
// there in that case.
HloInstruction* ScatterOneWindow(const HloInstruction& scatter, Simplifier& s) {
  if (scatter.shape().IsTuple() || !HasOneWindow(scatter, *scatter.operand(1)) || !IsScalarCallee(*scatter.callee()) ||
      BitWidth(scatter.operand(1)->type()) < 8) {
    return nullptr;
  }
  HloInstruction* x = scatter.operand(0);
  const Ints sizes = WindowOfScatter(scatter);
  const Instructions starts = WindowStarts(scatter, scatter.operand(1), s);
  HloInstruction* in_range = MakeInteger(s, Shape(PRED, {}), 1);
  for (const int64_t d : scatter.ints(Attr::kIndexMap)) {
    const Shape& index = starts[d]->shape();
    const WideInt room = std::min<WideInt>(x->dims()[d] - sizes[d], ValueRange::OfType(index.element_type()).high);
    for (const auto& [direction, bound] :
         {std::pair(ComparisonDirection::kGe, WideInt{0}), std::pair(ComparisonDirection::kLe, room)}) {
      HloInstruction* within = MakeCompare(s, direction, starts[d], MakeInteger(s, index, bound));
      in_range = MakeElementwise(s, HloOpcode::kAnd, {in_range, within});
    }
  }
  if (SplatInteger(*in_range) == 0) return x;
  HloInstruction* old = MakeDynamicSlice(s, x, starts, sizes);
  HloInstruction* update = MakeReshape(s, scatter.operand(2), sizes);
  HloInstruction* combined = MapElements(*scatter.callee(), formula::ToTerms(s, {old, update}))[0].get();
  return MakeDynamicUpdateSlice(s, x, MakeElementwise(s, HloOpcode::kSelect, {in_range, combined, old}), starts);
}

// x[arange(n), i] takes each row's own element. With a batching dimension, the rows are known to be independent.
HloInstruction* PositionsAsBatch(const HloInstruction& op, Simplifier& s) {
  const int64_t place = op.Is(HloOpcode::kGather) ? 1 : op.operand_count() / 2;
  const HloInstruction& indices = *op.operand(place);
  const int64_t vector_dim = op.integer(Attr::kIndexVectorDim);
  if (!indices.Is(HloOpcode::kConcatenate) || indices.integer(Attr::kDimension) != vector_dim ||
      indices.operand_count() != indices.dims()[vector_dim] || indices.operand_count() < 2) {
    return nullptr;
  }
  for (int64_t i = 0; i < indices.operand_count(); ++i) {
    const HloInstruction& component = *indices.operand(i);
    if (component.dims()[vector_dim] != 1) return nullptr;
    if (!component.Is(HloOpcode::kIota)) continue;
    const int64_t dim = op.ints(Attr::kIndexMap)[i], along = component.integer(Attr::kDimension);
    const int64_t count = op.operand(0)->dims()[dim];
    if (along == vector_dim || component.dims()[along] != count || !Contains(op.ints(Attr::kCollapsedDims), dim) ||
        Contains(op.ints(Attr::kIndicesBatchingDims), along) || ValueRange::OfType(indices.type()).high < count - 1) {
      continue;
    }
    Attributes attributes = op.attributes();
    attributes.SetInt(Attr::kIndicesAreSorted, false);
    for (const Attr key : {Attr::kIndexMap, Attr::kCollapsedDims}) {
      Ints dims = ToInts(op.ints(key));
      std::erase(dims, dim);
      attributes.SetInts(key, dims);
    }
    const IntSpan batching = op.ints(Attr::kOperandBatchingDims);
    const int64_t position = std::ranges::lower_bound(batching, dim) - batching.begin();
    for (const auto& [key, added] : {std::pair(Attr::kOperandBatchingDims, dim), {Attr::kIndicesBatchingDims, along}}) {
      Ints dims = ToInts(op.ints(key));
      dims.insert(dims.begin() + position, added);
      attributes.SetInts(key, dims);
    }
    Instructions operands(op.operands().begin(), op.operands().end());
    Instructions others(indices.operands().begin(), indices.operands().end());
    others.erase(others.begin() + i);
    operands[place] = MakeConcatenate(s, others, vector_dim);
    return s.Make(op.opcode(), op.shape(), operands, std::move(attributes), op.callees());
  }
  return nullptr;
}

constexpr OpcodeRule kIndexingRules[] = {
    {HloOpcode::kDynamicSlice, MakeDynamicSliceStatic},
    {HloOpcode::kDynamicSlice, ClampFixedStarts},
    {HloOpcode::kDynamicSlice, ReadBackUpdate},
    {HloOpcode::kDynamicUpdateSlice, DropTrivialUpdate},
    {HloOpcode::kDynamicUpdateSlice, DropOverwrittenUpdate},
    {HloOpcode::kDynamicUpdateSlice, UpdateOfSplatAsPad},
    {HloOpcode::kDynamicUpdateSlice, ClampFixedStarts},
    {HloOpcode::kGather, GatherOneWindow},
    {HloOpcode::kGather, PositionsAsBatch},
    {HloOpcode::kScatter, ScatterOneWindow},
    {HloOpcode::kScatter, PositionsAsBatch},
    {HloOpcode::kSlice, MoveSliceToSource},
};

}  // namespace

absl::Span<const OpcodeRule> IndexingRules() { return kIndexingRules; }

}  // namespace xla
