// Reads Shardy's meshes, and the shardings and groups of devices that are written in terms of them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/text/mesh.h"
#include "xla/text/mlir_values.h"

namespace xla::text {

// Each method that takes a scanner starts at an attribute's value, in the pretty or the generic form.
class Meshes {
 public:
  void set_partitions(int64_t partitions) { partitions_ = partitions; }
  int64_t partitions() const { return partitions_; }
  // Whether the program is written for whole arrays that several partitions share.
  bool has_shards() const { return partitions_ > 1 && !by_name_.empty(); }

  void Define(std::string_view name, Scanner& in);

  // Appends one for each leaf of `shape`. With `only`, other axes cut nothing.
  void ReadSharding(Scanner& in, const Shape& shape, std::vector<Sharding>& shardings,
                    const AxisNames* only = nullptr) const;
  // A list of them, one for each of `shapes`.
  void ReadShardings(Scanner& in, absl::Span<const Shape> shapes, std::vector<Sharding>& shardings,
                     const AxisNames* only) const;
  // Takes a list of shardings. Gives the partition if the first puts its value on just one.
  std::optional<int64_t> ReadOnlyPartition(Scanner& in) const;
  // "#stablehlo.replica_group_mesh_axes<...>".
  std::vector<Ints> ReadGroups(Scanner& in) const;

  static AxisNames ReadAxisNames(Scanner& in);

 private:
  Mesh ReadMesh(Scanner& in) const;
  Mesh ReadMeshOrName(Scanner& in) const;

  int64_t partitions_ = 1;
  absl::flat_hash_map<std::string_view, size_t> by_name_;  // Where the text defines each.
};

}  // namespace xla::text
