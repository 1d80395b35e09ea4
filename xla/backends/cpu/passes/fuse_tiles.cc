#include "xla/backends/cpu/passes/fuse_tiles.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "xla/fusion/fusion_groups.h"
#include "xla/fusion/nest.h"

namespace xla::cpu {
namespace {

using loops::Access, loops::CoordinatesOf, loops::FusionGraph, loops::FusionGroup, loops::GroupOfNests, loops::Index,
    loops::IterationSpace, loops::LoopNest, loops::OutlineEverywhere, loops::Point, loops::WithoutOnes;

constexpr int64_t kMinIterations = 16 << 10;  // Smaller arrays stay in the cache anyway.
constexpr int64_t kMaxRowBytes = 256 << 10;   // Of all the values of one row: bounds the stack.
constexpr int64_t kMinRows = 8;               // Fewer would take parallelism away.
constexpr int64_t kMinRowsForLanes = 32;  // Where vectors lie across the rows, each block needs enough to fill them.
constexpr size_t kMaxTileNests = 16;

struct Tile {
  int node;
  Ints shared;  // The extents of the leading loops.
  int64_t bytes = 0;
  int64_t iterations = 0;
  int64_t chunk = 1;  // A block must hold a multiple of this many rows.
  Instructions nests = {};
};

int64_t CommonPrefix(IntSpan a, IntSpan b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

// Whether an output was laid out for vectors along one of these leading loops.
bool HasLanesWithin(const HloInstruction& fusion, IntSpan leading) {
  return std::ranges::any_of(fusion.shape().tuple_shapes(), [&](const Shape& output) {
    return !output.has_default_layout() &&
           Product(output.dimensions().first(output.minor_to_major()[0] + 1)) <= Product(leading);
  });
}

class TileFuser {
 public:
  explicit TileFuser(const HloComputation& computation)
      : computation_(computation),
        nodes_(computation.size()),
        tile_of_(computation.size(), -1),
        last_reader_(computation.size(), -1) {}

  std::vector<FusionGroup> Run() {
    for (HloInstruction* instruction : computation_.instructions()) {
      const int id = instruction->id();
      if (instruction->Is(HloOpcode::kGetTupleElement)) {
        nodes_[id] = nodes_[instruction->operand(0)->id()];
        tile_of_[id] = tile_of_[instruction->operand(0)->id()];
        continue;
      }
      std::vector<int> inputs;
      for (const HloInstruction* operand : instruction->operands()) inputs.push_back(nodes_[operand->id()]);
      if (instruction->Is(HloOpcode::kFusion)) tile_of_[id] = Place(*instruction, inputs);
      nodes_[id] = tile_of_[id] >= 0 ? tiles_[tile_of_[id]].node : graph_.AddFixedNode(*instruction, inputs);
    }
    return Groups();
  }

 private:
  // How many leading loops the nest can share with the tile.
  int64_t SharedLoops(const LoopNest& nest, IntSpan leading, int tile) const {
    int64_t count = CommonPrefix(leading, tiles_[tile].shared);
    for (const Access& access : nest.accesses()) {
      if (access.kind != Access::kRead || tile_of_[nest.fusion().operand(access.array)->id()] != tile) continue;
      const Point coordinates = CoordinatesOf(nest.ShapeOf(access).dimensions(), access.point);
      count = std::min(count, std::ranges::mismatch(coordinates, nest.variables()).in1 - coordinates.begin());
    }
    return count;
  }

  // The rows in a chunk, if the nest reduces chunks of the tile's rows; or else 1.
  int64_t ChunkRows(const LoopNest& nest, int tile) const {
    const IterationSpace& space = nest.space();
    if (!space.IsReduced(1) || space.extents[0] * space.extents[1] != tiles_[tile].shared[0]) return 1;
    const Index row = nest.pool().Add(nest.variables()[1], nest.variables()[0], space.extents[1]);
    const bool stays_in_chunk = std::ranges::all_of(nest.accesses(), [&](const Access& access) {
      if (access.kind != Access::kRead || tile_of_[nest.fusion().operand(access.array)->id()] != tile) return true;
      const IntSpan dims = nest.ShapeOf(access).dimensions();
      return WithoutOnes(dims)[0] == tiles_[tile].shared[0] && CoordinatesOf(dims, access.point)[0] == row;
    });
    return stays_in_chunk ? space.extents[1] : 1;
  }

  int Place(HloInstruction& fusion, const std::vector<int>& inputs) {
    const LoopNest nest(fusion);
    const IterationSpace& space = nest.space();
    const IntSpan leading = IntSpan(space.extents).first(space.reduced.empty() ? space.rank() : space.reduced[0]);
    if (nest.update() || Product(leading) < kMinRows) return -1;
    int64_t bytes = 0;
    for (const Shape& output : fusion.shape().tuple_shapes()) bytes += output.bytes();

    std::vector<int> candidates;
    for (const HloInstruction* operand : fusion.operands()) {
      candidates.push_back(tile_of_[operand->id()]);
      if (operand->shape().elements() == nest.iterations()) candidates.push_back(last_reader_[operand->id()]);
    }
    std::ranges::sort(candidates, std::greater());
    candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
    const auto joined = std::ranges::find_if(candidates, [&](int number) {
      if (number < 0) return false;
      Tile& tile = tiles_[number];
      const int64_t own_chunk = ChunkRows(nest, number);
      const int64_t chunk = std::lcm(own_chunk, tile.chunk);
      const Ints shared =
          own_chunk > 1 ? Ints{tile.shared[0]} : ToInts(leading.first(SharedLoops(nest, leading, number)));
      const bool has_lanes =
          HasLanesWithin(fusion, shared) ||
          std::ranges::any_of(tile.nests, [&](const HloInstruction* other) { return HasLanesWithin(*other, shared); });
      const int64_t blocks = Product(shared) / chunk;
      if (blocks < (has_lanes ? kMinRowsForLanes : kMinRows) || (tile.bytes + bytes) / blocks > kMaxRowBytes ||
          std::max(tile.iterations, nest.iterations()) < kMinIterations || tile.nests.size() >= kMaxTileNests ||
          !graph_.TryJoin(tile.node, inputs)) {
        return false;
      }
      tile.shared = shared;
      tile.chunk = chunk;
      return true;
    });
    const int number = joined != candidates.end() ? *joined : static_cast<int>(tiles_.size());
    if (joined == candidates.end()) tiles_.push_back({graph_.AddNode(inputs), ToInts(leading)});
    Tile& tile = tiles_[number];
    tile.bytes += bytes;
    tile.iterations = std::max(tile.iterations, nest.iterations());
    tile.nests.push_back(&fusion);
    for (const HloInstruction* operand : fusion.operands()) {
      if (operand->shape().elements() == nest.iterations()) last_reader_[operand->id()] = number;
    }
    return number;
  }

  std::vector<FusionGroup> Groups() const {
    const std::vector<Instructions> users = computation_.Users();
    std::vector<FusionGroup> groups;
    for (const Tile& tile : tiles_) {
      if (tile.nests.size() < 2) continue;
      groups.push_back(GroupOfNests(tile.nests, users));
      groups.back().attributes.SetInts(Attr::kSharedLoops, tile.shared);
    }
    return groups;
  }

  const HloComputation& computation_;
  FusionGraph graph_;
  std::vector<Tile> tiles_;
  std::vector<int> nodes_;  // This and the next two are by instruction.
  std::vector<int> tile_of_;
  std::vector<int> last_reader_;
};

}  // namespace

Pass FuseTiles() {
  return {"fuse-tiles", [](HloModule& module) {
            return OutlineEverywhere(module,
                                     [](const HloComputation& computation) { return TileFuser(computation).Run(); });
          }};
}

}  // namespace xla::cpu
