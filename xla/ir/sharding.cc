#include "xla/ir/sharding.h"

#include <algorithm>
#include <utility>

#include "xla/ir/attribute_syntax.h"
#include "xla/ir/shape_rules.h"

namespace xla {
namespace {

// `used` is the combination of the splits that the array has so far.
absl::StatusOr<Split> TakeSplit(IntSpan& pieces, IntSpan& placement, int64_t partitions, Split& used) {
  REQUIRE(!pieces.empty(), "a sharding does not have the rank of its array");
  Split split{pieces[0]};
  pieces.remove_prefix(1);
  if (split.is_whole()) return split;
  REQUIRE(split.pieces > 1 && split.pieces <= partitions && std::ssize(placement) >= partitions,
          "a sharding is damaged");
  split.piece_of = ToInts(placement.first(partitions));
  placement.remove_prefix(partitions);
  for (const int64_t piece : split.piece_of) REQUIRE(piece >= 0 && piece < split.pieces, "a sharding is damaged");
  used = Combined(used, split);
  REQUIRE(IsEven(used), "a sharding uses an axis twice");
  return split;
}

}  // namespace

Split Combined(const Split& major, const Split& minor) {
  if (major.is_whole() || minor.is_whole()) return major.is_whole() ? minor : major;
  Split both = {major.pieces * minor.pieces, minor.piece_of};
  for (size_t i = 0; i < both.piece_of.size(); ++i) both.piece_of[i] += major.piece_of[i] * minor.pieces;
  return both;
}

bool IsEven(const Split& split) {
  if (split.is_whole()) return true;
  if (split.pieces > std::ssize(split.piece_of)) return false;
  Ints holders(split.pieces);
  for (const int64_t piece : split.piece_of) ++holders[piece];
  return std::ranges::count(holders, holders[0]) == split.pieces;
}

std::vector<Sharding> Sharding::AllWhole(const Shape& shape) {
  std::vector<Sharding> shardings;
  for (const Shape& leaf : shape.Leaves()) shardings.push_back(Whole(leaf.rank()));
  return shardings;
}

Split Sharding::Tiles() const {
  Split tiles;
  for (const Split& split : dims) tiles = Combined(tiles, split);
  return tiles;
}

Attributes WithShardings(absl::Span<const Sharding> shardings) {
  Ints pieces, placement;
  const auto append = [&](const Split& split) {
    pieces.push_back(split.pieces);
    placement.insert(placement.end(), split.piece_of.begin(), split.piece_of.end());
  };
  for (const Sharding& sharding : shardings) {
    std::ranges::for_each(sharding.dims, append);
    append(sharding.summands);
  }
  return Attributes().SetInts(Attr::kPieces, pieces).SetInts(Attr::kPlacement, placement);
}

absl::StatusOr<std::vector<Sharding>> ShardingsOf(const HloInstruction& call, int64_t partitions) {
  IntSpan pieces = call.ints(Attr::kPieces), placement = call.ints(Attr::kPlacement);
  std::vector<Sharding> shardings;
  for (const Shape& leaf : Shape(std::vector{TupleOfShapes(call.operands()), call.shape()}).Leaves()) {
    Sharding& sharding = shardings.emplace_back();
    Split used;
    for (const int64_t size : leaf.dimensions()) {
      ASSIGN_OR_RETURN(Split split, TakeSplit(pieces, placement, partitions, used));
      REQUIRE(size % split.pieces == 0 || call.Is(HloOpcode::kReshard), "a dimension of ", leaf, " cannot be cut into ",
              split.pieces, " equal pieces");
      sharding.dims.push_back(std::move(split));
    }
    ASSIGN_OR_RETURN(sharding.summands, TakeSplit(pieces, placement, partitions, used));
    REQUIRE(leaf.IsArray() || sharding.summands.is_whole(), "a token cannot be a sum");
  }
  REQUIRE(pieces.empty() && placement.empty(), "there are more shardings than arrays");
  return shardings;
}

Shape ShardShape(const Shape& whole, absl::Span<const Sharding>& shardings) {
  if (whole.IsTuple()) {
    std::vector<Shape> elements;
    for (const Shape& element : whole.tuple_shapes()) elements.push_back(ShardShape(element, shardings));
    return Shape(std::move(elements));
  }
  Ints sizes = ToInts(whole.dimensions());
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = CeilDiv(sizes[i], shardings[0].dims[i].pieces);
  shardings.remove_prefix(1);
  return whole.WithDimensions(sizes);
}

}  // namespace xla
