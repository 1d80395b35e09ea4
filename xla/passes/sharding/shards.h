// What one partition holds of an array, and how partitions hand each other the parts that they need.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "xla/emit/formula.h"
#include "xla/ir/sharding.h"

namespace xla {

// A dimension of n in p pieces has CeilDiv(n, p) on each partition. What lies past n is padding, and may hold anything.
struct Shard {
  HloInstruction* data;
  Ints dims;          // Of the whole array.
  Sharding sharding;  // Without summands.
};

// Piece i of `by` wants `length` positions of a dimension, from `first + i * step` on.
struct Ranges {
  Split by;
  int64_t first, step, length;
};

// Whether each piece of `fine` lies in one of `coarse`, but for padding.
bool Refines(const Split& fine, const Split& coarse);

// Writes the program of a partition.
class ShardEmitter : public Emitter {
 public:
  using Emitter::Emitter;

  // `step` times the number of this partition's piece, plus `first`, as an s64.
  formula::Term OwnOffset(const Split& split, int64_t step, int64_t first = 0);

  // Joins the partial results that `along` tells apart. Where `wanted` cuts a dimension so, each gets just its piece.
  Shard Reduce(Shard partial, HloOpcode opcode, const Split& along, const Sharding* wanted = nullptr);
  // Gives `x` on the first partition along `split`, and `scalar` on the others.
  HloInstruction* OnFirstOnly(HloInstruction* x, const Split& split, HloInstruction* scalar);

  // Whether Reshard needs no other partition.
  static bool IsLocal(const Shard& x, const Sharding& wanted);
  Shard Reshard(Shard x, const Sharding& wanted);
  // Exchanges halos. The dimension must be whole or cut by `ranges.by`, unless that is whole. Positions outside the
  // array get the scalar `fill`, or anything if it is null. The result's `dims` no longer describe that dimension.
  Shard Fetch(Shard x, int64_t dimension, const Ranges& ranges, HloInstruction* fill = nullptr);

  // Inside a per-shard region, whose partitions differ in ways that no Sharding shows.
  bool is_per_shard = false;

 private:
  formula::Term OwnEntry(IntSpan by_partition);
  Shard Gather(Shard x, int64_t dimension, const Split& kept);
  Shard AllToAll(Shard x, int64_t from, int64_t to);
  Shard Permute(const Shard& x, const Sharding& wanted);
  formula::Term Take(formula::Term x, int64_t dimension, const Ranges& ranges);
  formula::Term FromOwners(const Shard& x, int64_t dimension, int64_t first, int64_t end);
  formula::Term FromNeighbour(const Shard& x, int64_t dimension, int64_t distance, int64_t first, int64_t end);

  HloInstruction* partition_ = nullptr;
  // By data, dimension, distance and range. No later pass merges equal collectives.
  std::map<std::tuple<const HloInstruction*, int64_t, int64_t, int64_t, int64_t>, formula::Term> halos_;
};

}  // namespace xla
