// How arrays are spread over the partitions of a program that is written for whole arrays.
//
// Such a program says so with three operations, which Partition (passes/sharding/partition.h) removes:
//   sharded-entry   is the entry's root. Its operands are the entry's parameters, and its callee is the program.
//   per-shard       calls with each partition's shards of the operands, and gives its shards of the results.
//   reshard         is the identity, and asks for a sharding. A lone array may stay cut further than it asks.
// Each has a Sharding for each leaf of the operands, and then for each leaf of the result. `pieces` lists the pieces of
// all their splits, and `placement` joins the splits' `piece_of`.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/ir/module.h"

namespace xla {

// JAX's custom call for a callback that is to get each partition's shards, however they are cut.
inline constexpr std::string_view kPartitionedCallback = "xla_ffi_partitioned_python_cpu_callback";

// Cuts something into equal pieces. Only a reshard may cut a dimension that they do not divide.
struct Split {
  int64_t pieces = 1;
  Ints piece_of = {};  // By partition. Empty if there is one piece.

  bool is_whole() const { return pieces == 1; }
  bool operator==(const Split&) const = default;
};

// Cuts each piece of `major` by `minor`.
Split Combined(const Split& major, const Split& minor);
// Whether all pieces are on equally many partitions. If a combination is not, its two sides cannot go together.
bool IsEven(const Split& split);

struct Sharding {
  static Sharding Whole(int64_t rank) { return {std::vector<Split>(rank)}; }
  // One for each leaf.
  static std::vector<Sharding> AllWhole(const Shape& shape);
  // The dimensions' splits, combined.
  Split Tiles() const;
  bool operator==(const Sharding&) const = default;

  std::vector<Split> dims;
  Split summands = {};  // The array is the sum of these.
};

Attributes WithShardings(absl::Span<const Sharding> shardings);
// Of one of the three operations. Checks that they fit its shapes.
absl::StatusOr<std::vector<Sharding>> ShardingsOf(const HloInstruction& call, int64_t partitions);

// The shape of a shard. It takes a sharding for each leaf from the front of `shardings`.
Shape ShardShape(const Shape& whole, absl::Span<const Sharding>& shardings);

}  // namespace xla
