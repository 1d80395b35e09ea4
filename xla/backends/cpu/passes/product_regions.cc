#include "xla/backends/cpu/passes/product_regions.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "xla/base/interruption.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using Node = Region::Node;

// Smaller products are a little slower, so the time that is saved at the speed of main memory must be this share of
// theirs: for huge arrays, and for those that the last-level cache would serve faster.
constexpr double kMinGain = 0.05;
constexpr double kMinGainInCache = 0.15;
// So many rows make up for reading the other matrix again: if it is packed, and if it is not.
constexpr int64_t kRowsForPanels = 48;
constexpr int64_t kRowsForMatrix = 256;
constexpr int64_t kMinRunLines = 16;  // The cache lines of a block along the last dimension.

int64_t TileBytes(const Node& node, const std::vector<Region::Cut>& cuts) {
  int64_t bytes = node.x->shape().bytes();
  for (const auto& [label, extent, block] : cuts) bytes = Contains(node.labels, label) ? bytes / extent * block : bytes;
  return bytes;
}

class RegionFinder {
 public:
  RegionFinder(const HloComputation& computation, const Surroundings& where)
      : facts_(computation, where), machine_(where.machine), root_(computation.root()) {}

  std::vector<Region> Run() {
    std::vector<Region> regions;
    for (HloInstruction* x : facts_.instructions) {
      StopIfInterrupted();
      std::optional<Region> region = x->id() >= floor_ && IsAnchor(*x) ? RegionOf(*x) : std::nullopt;
      if (!region) continue;
      floor_ = region->last_id + 1;
      for (const Node& node : region->nodes) {
        if (node.is_member) facts_.is_claimed[node.x->id()] = true;
        if (node.is_repeated) node.x->mutable_attributes().SetInt(Attr::kIsRepeated, true);
      }
      regions.push_back(*std::move(region));
    }
    return regions;
  }

 private:
  // A product, or what is computed for one.
  bool IsAnchor(const HloInstruction& x) const {
    if (!x.shape().IsArray() || x.shape().bytes() <= machine_.level2_bytes) return false;
    if (facts_.is_product[x.id()]) {
      const HloInstruction* user = facts_.users[x.id()].empty() ? &x : facts_.users[x.id()][0];
      if (user->Is(kTranspose) && !facts_.users[user->id()].empty()) user = facts_.users[user->id()][0];
      return AccumulatedOperand(*user, facts_.users) < 0;
    }
    if (!x.IsElementwise()) return false;
    const HloInstruction* read = &x;
    while (facts_.users[read->id()].size() == 1 && IsRearranged(*facts_.users[read->id()][0]))
      read = facts_.users[read->id()][0];
    const Instructions& users = facts_.users[read->id()];
    const HloInstruction* narrow = NarrowOperandOf(x);
    return users.size() == 1 && facts_.is_product[users[0]->id()] &&
           (!narrow || (narrow->IsElementwise() && !narrow->Is(kBitcastConvert)));
  }

  // The bytes of the wide arrays that no longer go through memory, less those that now do.
  int64_t SavedBytes(const Region& region) const {
    InstructionSet inside;
    for (const Node& node : region.nodes) {
      if (!node.is_input) inside.insert(node.x);
    }
    // What a product reads or writes is stored. So is one array that the rest needs; more might have been fused.
    std::vector<bool> is_stored(region.nodes.size()), escapes(region.nodes.size());
    int64_t saved = 0, wide_outputs = 0;
    for (int64_t i = std::ssize(region.nodes) - 1; i >= 0; --i) {
      const Node& node = region.nodes[i];
      if (node.is_input) continue;
      const bool is_product = facts_.is_product[node.x->id()],
                 is_view = IsRearranged(*node.x) && !node.x->Is(kBroadcast);
      const auto is_outside = [&](const HloInstruction* user) { return !inside.contains(user); };
      if (node.x == root_ || (!node.is_rematerialized && std::ranges::any_of(facts_.users[node.x->id()], is_outside)))
        escapes[i] = true;
      const bool passes_on = is_view || (is_stored[i] && NarrowOperandOf(*node.x));
      for (const int operand : node.operands) {
        is_stored[operand] = is_stored[operand] || is_product || (passes_on && is_stored[i]);
        escapes[operand] = escapes[operand] || (is_view && escapes[i]);
      }
      if (!node.is_wide || passes_on || node.is_formula || node.x->Is(kBroadcast)) continue;
      if (escapes[i] && node.is_member && ++wide_outputs > 1) saved -= node.x->shape().bytes();
      if (!escapes[i] && (is_product || is_stored[i]) && !IsDecoding(node, region)) saved += node.x->shape().bytes();
    }
    return saved;
  }

  // The steps by which a bf16 becomes an f32 are not stored.
  static bool IsDecoding(const Node& node, const Region& region) {
    return node.x->Is(kShiftLeft) && region.nodes[node.operands[0]].x->Is(kConvert);
  }

  bool Pays(const Region& region, const HloInstruction& anchor, int64_t saved_bytes) const {
    double products = 0, moved_bytes = 2 * static_cast<double>(saved_bytes);
    int64_t boundary_bytes = 0;
    for (const Node& node : region.nodes) {
      const HloInstruction& x = *node.x;
      if (node.is_input || (node.is_member && !node.is_wide)) boundary_bytes += x.shape().bytes();
      if (node.is_input || !facts_.is_product[x.id()]) continue;
      const int64_t depth =
          x.Is(kDot) ? DepthOf(x) : x.operand(1)->shape().elements() / x.dims()[x.ints(Attr::kOutputDims)[1]];
      products += static_cast<double>(x.shape().elements()) * static_cast<double>(depth);
      // A matrix that several tiles read is packed through memory.
      for (const int operand : node.operands) {
        const Node& matrix = region.nodes[operand];
        if (std::ranges::any_of(region.cuts,
                                [&](const Region::Cut& cut) { return !Contains(matrix.labels, cut.label); }))
          moved_bytes -= 2 * static_cast<double>(matrix.x->shape().bytes());
      }
    }
    const bool is_huge = saved_bytes >= facts_.huge_bytes;
    const double cycles = products * ByteWidth(anchor.type()) / machine_.vector_bytes / machine_.instructions_per_cycle;
    return moved_bytes / machine_.written_bytes_per_cycle >= (is_huge ? kMinGain : kMinGainInCache) * cycles ||
           (is_huge && saved_bytes >= 2 * boundary_bytes);
  }

  // The fewest positions along `dim` that a tile should have, for what each tile reads or adds to again.
  int64_t MinBlock(const Region& region, const Node& anchor, int64_t dim, const std::vector<Region::Cut>& cuts) const {
    int64_t repeated_bytes = 0, most = kRowsForPanels;
    for (const Node& node : region.nodes) {
      if (region.IsNarrowProduct(node)) most = std::max<int64_t>(most, kRowsForMatrix / 2);
      if (Contains(node.labels, dim) || node.is_formula || !(node.is_input || node.is_member)) continue;
      repeated_bytes += TileBytes(node, cuts);
      if (node.is_member && TileBytes(node, cuts) > 2 * machine_.level2_bytes) most = kRowsForMatrix;
    }
    const IntSpan dims = anchor.x->dims();
    const int64_t slice_bytes = TileBytes(anchor, cuts) / dims[dim];
    const int64_t run_bytes = Product(dims.subspan(dim + 1)) * ByteWidth(anchor.x->type());
    // The later dimensions may hold rows too.
    int64_t rows = 1;
    for (int64_t d = dim + 1; d + 1 < std::ssize(dims); ++d) rows *= dims[d];
    if (anchor.x->Is(kConvolution) && dim == anchor.x->ints(Attr::kOutputDims)[1]) {
      rows = 1;  // But each block of features packs all of the input, once for each tap.
      repeated_bytes *= Product(anchor.x->ints(Attr::kWindowSizes));
    }
    return std::max(std::min(2 * repeated_bytes / slice_bytes, CeilDiv(most, rows)),
                    CeilDiv(kMinRunLines * machine_.cache_line_bytes, run_bytes));
  }

  // The nearest divisor of `extent`, and preferably a multiple of 16; or else a multiple of 16.
  static int64_t EvenBlock(int64_t extent, int64_t wanted) {
    for (const int64_t multiple : {16, 2, 1}) {
      for (int64_t distance = 0; distance <= wanted / 2; ++distance) {
        for (const int64_t block : {wanted + distance, wanted - distance / 2}) {
          if (block % multiple == 0 && extent % block == 0) return block;
        }
      }
    }
    return wanted < 16 ? wanted : RoundUp(wanted, 16);
  }

  std::optional<Region> RegionOf(HloInstruction& anchor) const {
    // Each dimension by itself, for those that save the most.
    std::map<int64_t, Region> by_dim;
    int64_t best = 1;
    for (int64_t d = 0; d < anchor.shape().rank(); ++d) {
      std::optional<Region> region = anchor.dims()[d] > 1 ? GrowRegion(facts_, anchor, floor_, {d}) : std::nullopt;
      const int64_t saved = region ? SavedBytes(*region) : 0;
      if (saved > best) by_dim.clear();
      if (saved >= best) by_dim.emplace(d, *std::move(region));
      best = std::max(best, saved);
    }

    std::vector<Region::Cut> cuts;
    Ints dims;
    const int64_t target_bytes = machine_.level2_bytes / 4;
    for (int64_t bytes = anchor.shape().bytes(); bytes > target_bytes && (cuts.empty() || cuts.back().block == 1);) {
      // A dimension that repeats nothing comes first, and then the one that allows the smallest tile.
      std::optional<Region::Cut> chosen;
      int64_t least_bytes = bytes;
      for (const auto& [d, alone] : by_dim) {
        if (Contains(dims, d)) continue;
        const std::optional<Region> region =
            dims.empty() ? alone : GrowRegion(facts_, anchor, floor_, Joined(dims, {d}));
        if (!region || SavedBytes(*region) < best) continue;
        const Node& node = *std::ranges::find(region->nodes, &anchor, &Node::x);
        const int64_t extent = anchor.dims()[d], least = MinBlock(*region, node, d, cuts);
        const int64_t block = std::min(EvenBlock(extent, std::max(least, target_bytes / (bytes / extent))), extent);
        const int64_t tile_bytes = least == 1 ? 0 : bytes / extent * block;
        if (tile_bytes >= least_bytes || 2 * block > extent) continue;
        least_bytes = tile_bytes;
        chosen = {d, extent, block};
      }
      if (!chosen) break;
      cuts.push_back(*chosen);
      dims.push_back(chosen->label);
      bytes = bytes / chosen->extent * chosen->block;
    }
    std::optional<Region> region = cuts.empty() ? std::nullopt : GrowRegion(facts_, anchor, floor_, dims);
    if (region) region->cuts = std::move(cuts);
    return region && Pays(*region, anchor, best) ? region : std::nullopt;
  }

  RegionFacts facts_;
  const Machine& machine_;
  const HloInstruction* root_;
  int floor_ = 0;  // The id after the last region.
};

}  // namespace

std::vector<Region> FindRegions(const HloComputation& computation, const Surroundings& where) {
  return RegionFinder(computation, where).Run();
}

}  // namespace xla::cpu
