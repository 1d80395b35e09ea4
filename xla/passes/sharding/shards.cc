#include "xla/passes/sharding/shards.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "xla/emit/make.h"
#include "xla/ir/participants.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

// A range that is wanted everywhere is sent by its owners, if they are no more than this.
constexpr int64_t kMaxOwners = 2;

// The partitions that differ in `along`, and agree in `apart`. Where several hold the same, the kth holders go
// together, which keeps a group within one shard of an enclosing per-shard region.
std::vector<Ints> GroupsAlong(const Split& along, const Split& apart) {
  const Split both = Combined(apart, along);
  const int64_t holders = std::ssize(both.piece_of) / both.pieces;
  std::vector<Ints> groups(apart.pieces * holders, Ints(along.pieces));
  Ints seen(both.pieces);
  for (int64_t partition = 0; partition < std::ssize(both.piece_of); ++partition) {
    const int64_t piece = both.piece_of[partition];
    groups[piece / along.pieces * holders + seen[piece]++][piece % along.pieces] = partition;
  }
  return groups;
}

std::vector<Ints> GroupsAlong(Sharding sharding, int64_t dimension) {
  const Split along = std::exchange(sharding.dims[dimension], {});
  return GroupsAlong(along, sharding.Tiles());
}

Attributes Among(absl::Span<const Ints> groups) { return WithGroups(groups).SetInt(Attr::kChannelId, 1); }

// How `fine` cuts each piece of `coarse`, if it does, and if that leaves no padding in a dimension of `size`.
std::optional<Split> Refinement(const Split& coarse, const Split& fine, int64_t size) {
  if (coarse.is_whole()) return fine;
  if (coarse == fine) return Split();
  if (fine.pieces <= coarse.pieces || fine.pieces % coarse.pieces != 0 || size % fine.pieces != 0) return std::nullopt;
  Split minor = {fine.pieces / coarse.pieces, fine.piece_of};
  for (int64_t& piece : minor.piece_of) piece %= minor.pieces;
  return Combined(coarse, minor) == fine ? std::optional(minor) : std::nullopt;
}

Shape Resized(const HloInstruction& x, int64_t dimension, int64_t size) {
  Ints dims = ToInts(x.dims());
  dims[dimension] = size;
  return {x.type(), dims};
}

// The new positions may hold anything.
Term Padded(Term x, int64_t dimension, int64_t low, int64_t high) {
  if (low == 0 && high == 0) return x;
  return Pad(x, x.With(MakeConstant(x.emitter(), Literal(Shape(x.type(), {})))), dimension, low, high);
}

Term Joined(const Terms& parts, int64_t dimension) {
  return parts[0].With(MakeConcatenate(parts[0].emitter(), ToInstructions(parts), dimension));
}

}  // namespace

bool Refines(const Split& fine, const Split& coarse) { return Refinement(coarse, fine, 0).has_value(); }

Term ShardEmitter::OwnEntry(IntSpan by_partition) {
  Literal table(Shape(S64, {std::ssize(by_partition)}));
  std::ranges::copy(by_partition, table.mutable_data<int64_t>().begin());
  if (!partition_) partition_ = Make(kPartitionId, Shape(U32, {}));
  return {*this, MakeReshape(*this, MakeDynamicSlice(*this, MakeConstant(*this, table), {partition_}, {1}), {})};
}

Term ShardEmitter::OwnOffset(const Split& split, int64_t step, int64_t first) {
  if (split.is_whole() || step == 0) return formula::Filled(*this, S64, {}, first);
  Ints offsets = split.piece_of;
  for (int64_t& offset : offsets) offset = first + offset * step;
  return OwnEntry(offsets);
}

Shard ShardEmitter::Reduce(Shard partial, HloOpcode opcode, const Split& along, const Sharding* wanted) {
  if (along.is_whole()) return partial;
  Attributes attributes = Among(GroupsAlong(along, partial.sharding.Tiles())).SetInt(Attr::kUseGlobalDeviceIds, true);
  HloComputation* reducer = MakeBinaryComputation(module(), opcode, partial.data->type());
  for (int64_t d = 0; wanted && d < std::ssize(partial.dims); ++d) {
    if (wanted->dims[d] != along || !partial.sharding.dims[d].is_whole()) continue;
    const int64_t size = CeilDiv(partial.dims[d], along.pieces);
    const Term padded = Padded({*this, partial.data}, d, 0, size * along.pieces - partial.dims[d]);
    partial.data = Make(kReduceScatter, Resized(*partial.data, d, size), {padded.get()},
                        attributes.SetInt(Attr::kDimension, d), {reducer});
    partial.sharding.dims[d] = along;
    return partial;
  }
  partial.data = Make(kAllReduce, partial.data->shape(), {partial.data}, attributes, {reducer});
  return partial;
}

HloInstruction* ShardEmitter::OnFirstOnly(HloInstruction* x, const Split& split, HloInstruction* scalar) {
  return split.is_whole() ? x : Select(OwnOffset(split, 1) == 0, {*this, x}, {*this, scalar}).get();
}

bool ShardEmitter::IsLocal(const Shard& x, const Sharding& wanted) {
  return std::ranges::all_of(Sequence(std::ssize(x.dims)), [&](int64_t d) {
    return Refinement(x.sharding.dims[d], wanted.dims[d], x.dims[d]).has_value();
  });
}

// `kept` is whole, or a split that the dimension's own refines.
Shard ShardEmitter::Gather(Shard x, int64_t dimension, const Split& kept) {
  const Split along = *Refinement(kept, std::exchange(x.sharding.dims[dimension], kept), x.dims[dimension]);
  Attributes attributes = Among(GroupsAlong(along, x.sharding.Tiles()));
  attributes.SetInt(Attr::kUseGlobalDeviceIds, true).SetInt(Attr::kDimension, dimension);
  x.data =
      Make(kAllGather, Resized(*x.data, dimension, x.data->dims()[dimension] * along.pieces), {x.data}, attributes);
  x.data = MakeSliceInDim(*this, x.data, dimension, 0, x.dims[dimension] / kept.pieces);
  return x;
}

// Moves the split of one dimension to a whole one.
Shard ShardEmitter::AllToAll(Shard x, int64_t from, int64_t to) {
  const int64_t pieces = x.sharding.dims[from].pieces, size = CeilDiv(x.dims[to], pieces);
  Ints dims = ToInts(x.data->dims());
  dims[to] = size;
  Ints in_pieces = dims;
  in_pieces.insert(in_pieces.begin() + to, pieces);
  HloInstruction* sent = Reshape(Padded({*this, x.data}, to, 0, pieces * size - x.dims[to]), in_pieces).get();
  HloInstruction* received =
      Make(kAllToAll, sent->shape(), {sent}, Among(GroupsAlong(x.sharding, from)).SetInt(Attr::kDimension, to));
  Ints order = Complement(std::ssize(in_pieces), {to});
  order.insert(order.begin() + from, to);
  dims[from] *= pieces;
  x.data =
      MakeSliceInDim(*this, MakeReshape(*this, MakeTranspose(*this, received, order), dims), from, 0, x.dims[from]);
  std::swap(x.sharding.dims[from], x.sharding.dims[to]);
  return x;
}

// Between shardings with the same tiles. The kth holder of each sends it to the kth that wants it.
Shard ShardEmitter::Permute(const Shard& x, const Sharding& wanted) {
  const std::vector<Ints> sources = GroupsAlong(x.sharding.Tiles(), {}), targets = GroupsAlong(wanted.Tiles(), {});
  std::vector<Ints> pairs;
  for (size_t k = 0; k < sources.size(); ++k) {
    for (size_t tile = 0; tile < sources[k].size(); ++tile) pairs.push_back({sources[k][tile], targets[k][tile]});
  }
  return {Make(kCollectivePermute, x.data->shape(), {x.data}, Among(pairs)), x.dims, wanted};
}

Shard ShardEmitter::Reshard(Shard x, const Sharding& wanted) {
  const int64_t rank = std::ssize(x.dims);
  std::vector<Split>& have = x.sharding.dims;
  const auto slice_where_possible = [&] {
    for (int64_t d = 0; d < rank; ++d) {
      const std::optional<Split> minor = Refinement(have[d], wanted.dims[d], x.dims[d]);
      if (!minor || minor->is_whole() || !IsEven(Combined(x.sharding.Tiles(), *minor))) continue;
      const int64_t size = CeilDiv(x.dims[d], wanted.dims[d].pieces);
      x.data = Take({*this, x.data}, d, {*minor, 0, size, size}).get();
      have[d] = wanted.dims[d];
    }
  };
  slice_where_possible();
  if (x.sharding == wanted) return x;
  if (!is_per_shard && std::ranges::equal(have, wanted.dims, {}, &Split::pieces, &Split::pieces))
    return Permute(x, wanted);
  for (int64_t d = 0; d < rank; ++d) {
    if (Refinement(have[d], wanted.dims[d], x.dims[d])) continue;
    const int64_t to = std::ranges::find(wanted.dims, have[d]) - wanted.dims.begin();
    if (to < rank && have[to].is_whole()) {
      x = AllToAll(x, d, to);
    } else {
      x = Gather(x, d, Refinement(wanted.dims[d], have[d], x.dims[d]) ? wanted.dims[d] : Split());
    }
    slice_where_possible();
  }
  return x;
}

// Slices by positions in `x` itself.
Term ShardEmitter::Take(Term x, int64_t dimension, const Ranges& ranges) {
  const auto& [by, first, step, length] = ranges;
  if (x.get()->Is(kIota) && IsInteger(x.type())) {  // Later passes know what to do with one.
    const int64_t counted = x.get()->integer(Attr::kDimension);
    const Term iota = formula::Iota(*this, x.type(), Resized(*x.get(), dimension, length).dimensions(), counted);
    return counted == dimension ? iota + Convert(OwnOffset(by, step, first), x.type()) : iota;
  }
  const auto [least, most] = std::minmax({first, first + (by.pieces - 1) * step});
  x = Padded(x, dimension, -least, most + length - x.dims()[dimension]);
  return least == most ? x : SliceAt(x, dimension, OwnOffset(by, step, first - least), length);
}

// The positions from `first` to `end` of the whole array, on every partition.
Term ShardEmitter::FromOwners(const Shard& x, int64_t dimension, int64_t first, int64_t end) {
  const int64_t size = x.data->dims()[dimension];
  Terms parts;
  for (int64_t owner = first / size; owner * size < end; ++owner) {
    std::vector<Ints> groups = GroupsAlong(x.sharding, dimension);
    for (Ints& group : groups) std::swap(group[0], group[owner]);
    HloInstruction* part = MakeSliceInDim(*this, x.data, dimension, std::max<int64_t>(first - owner * size, 0),
                                          std::min(end - owner * size, size));
    parts.emplace_back(*this, Make(kCollectiveBroadcast, part->shape(), {part}, Among(groups)));
  }
  return Joined(parts, dimension);
}

// The positions from `first` to `end` of the shard that is `distance` pieces further on.
Term ShardEmitter::FromNeighbour(const Shard& x, int64_t dimension, int64_t distance, int64_t first, int64_t end) {
  Term& halo = halos_[{x.data, dimension, distance, first, end}];
  if (halo.get()) return halo;
  halo = Slice(Term(*this, x.data), dimension, first, end);
  if (distance == 0) return halo;
  std::vector<Ints> pairs;
  for (const Ints& group : GroupsAlong(x.sharding, dimension)) {
    for (int64_t i = std::max<int64_t>(0, -distance); std::max(i, i + distance) < std::ssize(group); ++i)
      pairs.push_back({group[i + distance], group[i]});
  }
  return halo = halo.With(Make(kCollectivePermute, halo.get()->shape(), {halo.get()}, Among(pairs)));
}

Shard ShardEmitter::Fetch(Shard x, int64_t dimension, const Ranges& ranges, HloInstruction* fill) {
  const auto& [by, first, step, length] = ranges;
  const int64_t extent = x.dims[dimension], size = x.data->dims()[dimension];
  const bool is_cut = !x.sharding.dims[dimension].is_whole();
  // What any piece needs of the array, counted from the start of its own shard.
  int64_t low = extent, high = -extent;
  for (int64_t i = 0; i < by.pieces; ++i) {
    const int64_t begin = std::max<int64_t>(first + i * step, 0), end = std::min(first + i * step + length, extent);
    if (begin >= end) continue;
    low = std::min(low, begin - i * size);
    high = std::max(high, end - i * size);
  }
  Term result;
  if (is_cut && by.is_whole() && low < high && (high - 1) / size - low / size < kMaxOwners) {
    result = Take(FromOwners(x, dimension, low, high), dimension, {by, first - low, 0, length});
  } else if (is_cut && !by.is_whole() && low < high && high - low <= std::max(2 * size, extent / 2)) {
    Terms parts;
    for (int64_t distance = FloorDiv(low, size); distance * size < high; ++distance) {
      parts.push_back(FromNeighbour(x, dimension, distance, std::max<int64_t>(low - distance * size, 0),
                                    std::min(high - distance * size, size)));
    }
    result = Take(Joined(parts, dimension), dimension, {by, first - low, step - size, length});
  } else {
    result = Take({*this, is_cut ? Gather(x, dimension, {}).data : x.data}, dimension, ranges);
  }
  if (const int64_t end = first + (by.pieces - 1) * step + length; fill && (first < 0 || end > extent)) {
    const PrimitiveType type = formula::IndexType(std::max({end, extent, -first}));
    const Term position =
        formula::Iota(*this, type, result.dims(), dimension) + Convert(OwnOffset(by, step, first), type);
    result = Select((position >= 0) & (position < extent), result, {*this, fill});
  }
  x.data = result.get();
  x.sharding.dims[dimension] = by;
  return x;
}

}  // namespace xla
