#include "xla/backends/cpu/passes/product_regions.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "xla/analysis/dimensions.h"
#include "xla/analysis/index_maps.h"
#include "xla/analysis/match.h"
#include "xla/base/interruption.h"
#include "xla/kernels/contraction_types.h"
#include "xla/machine/costs.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using Node = Region::Node;

// These two keep the pass linear, and the second bounds its recursion.
constexpr int kMaxDistance = 256;  // In instructions, from one member to the next.
constexpr size_t kMaxNodes = 400;
// An array that fills this many second-level caches is huge: it lies in main memory.
constexpr int64_t kCachesInHugeArray = 32;
// A huge one is computed again for a later region, and not stored for it, if it is so much larger than what it is made
// of.
constexpr int64_t kMinExpansion = 4;
constexpr int kMaxFormulaCost = 12;
// Smaller products are a little slower, so the time that is saved at the speed of main memory must be this share of
// theirs: for huge arrays, and for those that the last-level cache would serve faster.
constexpr double kMinGain = 0.05;
constexpr double kMinGainInCache = 0.15;
// So many rows make up for reading the other matrix again: if it is packed, and if it is not.
constexpr int64_t kRowsForPanels = 48;
constexpr int64_t kRowsForMatrix = 256;
constexpr int64_t kMinRunLines = 16;  // The cache lines of a block along the last dimension.

bool IsRearranged(const HloInstruction& x) { return loops::IsView(x) && x.operand_count() == 1; }

int64_t TileBytes(const Node& node, const std::vector<Region::Cut>& cuts) {
  int64_t bytes = node.x->shape().bytes();
  for (const auto& [label, extent, block] : cuts) bytes = Contains(node.labels, label) ? bytes / extent * block : bytes;
  return bytes;
}

// What is known of a computation's instructions, by id.
struct Facts {
  Facts(const HloComputation& computation, const Surroundings& where)
      : instructions(computation.instructions()),
        users(computation.Users()),
        is_claimed(computation.size()),
        huge_bytes(kCachesInHugeArray * where.machine.level2_bytes) {
    for (const HloInstruction* x : instructions) {
      const bool is_cheap_dot =
          x->Is(kDot) && DepthOf(*x) <= kernels::kMaxRepeatableDepth && x->ints(Attr::kLhsContractingDims).size() <= 1;
      const bool is_computed = x->IsElementwise() || IsRearranged(*x) || x->Is(kIota) || is_cheap_dot;
      int64_t most = is_computed || !x->shape().IsArray() ? 0 : x->shape().elements();
      int total = is_cheap_dot ? kMaxFormulaCost + 1 : x->IsElementwise() ? OperationCost(x->opcode()) : 0;
      for (const HloInstruction* operand : is_computed ? x->operands() : InstructionSpan()) {
        const bool is_small = operand->shape().elements() <= x->shape().elements() / kMinExpansion;
        most = std::max(most, is_small ? std::min(source_elements[operand->id()], operand->shape().elements())
                                       : source_elements[operand->id()]);
        total += is_small ? 0 : cost[operand->id()];
      }
      source_elements.push_back(most);
      cost.push_back(std::min(total, kMaxFormulaCost + 1));
      is_product.push_back(x->Is(kConvolution) || IsKernelDot(*x, where));
    }
    is_used_up.resize(computation.size());
    for (int id = computation.size() - 1; id >= 0; --id) {
      const HloInstruction& x = *instructions[id];
      is_used_up[id] = &x != computation.root() && x.shape().IsArray() &&
                       std::ranges::all_of(users[id], [&](const HloInstruction* user) {
                         if (user->IsElementwise() || IsRearranged(*user))
                           return static_cast<bool>(is_used_up[user->id()]);
                         return (user->Is(kDot) || user->Is(kReduce)) &&
                                user->shape().bytes() <= x.shape().elements() * ByteWidth(F32) / 2;
                       });
    }
  }

  // Whether it can be computed from far smaller arrays.
  bool IsExpansion(const HloInstruction& x) const {
    return x.shape().IsArray() && source_elements[x.id()] <= x.shape().elements() / kMinExpansion;
  }
  bool IsFormula(const HloInstruction& x) const { return IsExpansion(x) && cost[x.id()] <= kMaxFormulaCost; }
  bool IsRematerialized(const HloInstruction& x) const {
    return IsExpansion(x) && is_used_up[x.id()] && x.shape().elements() >= huge_bytes / ByteWidth(F32);
  }

  InstructionSpan instructions;
  std::vector<Instructions> users;
  std::vector<bool> is_claimed;  // Whether it is a member of an earlier region.
  int64_t huge_bytes;
  std::vector<bool> is_product;
  std::vector<bool> is_used_up;  // Whether all that is made of it ends in far smaller products and reductions.
  Ints source_elements;          // The largest of the arrays that it would be computed from.
  std::vector<int> cost;         // Of computing an element from those.
};

// Grows the region of one anchor, for one choice of dimensions to cut.
class RegionGrower {
 public:
  // Members come from `floor` on. `seeds` are wide values that will be computed again, whose users should join too.
  RegionGrower(const Facts& facts, HloInstruction& anchor, int floor, std::map<int, Labels> seeds)
      : facts_(facts), anchor_(anchor), floor_(floor), seeds_(std::move(seeds)) {}

  std::optional<Region> Run(IntSpan dims) {
    labels_.assign(anchor_.dims().size(), kUncut);
    for (const int64_t d : dims) labels_[d] = d;
    const int start = seeds_.empty() ? anchor_.id() : std::max(floor_, anchor_.id() - kMaxDistance);
    for (int id = start, last = anchor_.id();
         id < std::min<int64_t>(last + kMaxDistance, std::ssize(facts_.instructions)); ++id) {
      HloInstruction& x = *facts_.instructions[id];
      if (x.HasSideEffect() && id < anchor_.id()) return std::nullopt;
      if (x.HasSideEffect() || region_.nodes.size() >= kMaxNodes) break;
      const bool follows = std::ranges::any_of(x.operands(), [&](auto* operand) { return follows_.contains(operand); });
      if (seeds_.contains(id) && !follows && &x != &anchor_) continue;
      if (Admit(x)) {
        last = std::max(last, id);
      } else if (&x == &anchor_) {
        return std::nullopt;
      } else if (std::ranges::any_of(x.operands(), [&](auto* operand) { return IsWideMember(*operand); }) &&
                 id > anchor_.id()) {
        break;
      } else if (follows) {
        follows_.insert(&x);
      }
    }
    // A loop gives arrays, not tuples.
    for (const auto& [x, number] : members_) {
      if (x->shape().IsTuple() &&
          !std::ranges::all_of(facts_.users[x->id()], [&](auto* user) { return MemberFor(*user) != nullptr; }))
        return std::nullopt;
    }
    Region region = Trimmed();
    return std::ranges::count(region.nodes, &anchor_, &Node::x) > 0 ? std::optional(std::move(region)) : std::nullopt;
  }

 private:
  bool IsWide(const HloInstruction& x) const {
    return x.shape().IsArray() && 2 * x.shape().elements() >= anchor_.shape().elements();
  }
  const Node* MemberFor(const HloInstruction& x) const {
    const auto found = members_.find(&x);
    return found == members_.end() ? nullptr : &region_.nodes[found->second];
  }
  bool IsWideMember(const HloInstruction& x) const { return MemberFor(x) && MemberFor(x)->is_wide; }

  // The labels that a user of `x` finds on it, if it should join for that. A product's small result ends the region.
  const Labels* LabelsFor(const HloInstruction& x, const HloInstruction& user) const {
    const Node* node = MemberFor(x);
    if (!node) return seeds_.contains(x.id()) && !follows_.contains(&x) ? &seeds_.at(x.id()) : nullptr;
    if (!node->summed.empty()) return nullptr;
    const bool is_result = x.Is(kDot) || (x.Is(kTranspose) && x.operand(0)->Is(kDot));
    const bool is_absorbed = x.Is(kDot) && user.Is(kTranspose) && facts_.users[x.id()].size() == 1;
    return node->is_wide || !is_result || is_absorbed ? &node->labels : nullptr;
  }

  // Gives `factor` the label, unless either has another.
  static bool Bind(std::map<int64_t, int64_t>& labels, int64_t factor, int64_t label) {
    if (label == kUncut) return true;
    return factor != kNoFactor && labels.emplace(factor, label).first->second == label &&
           std::ranges::count(labels, label, &std::pair<const int64_t, int64_t>::second) == 1;
  }

  static Labels Spell(const std::map<int64_t, int64_t>& labels, IntSpan factors) {
    Labels spelled;
    for (const int64_t factor : factors) spelled.push_back(labels.contains(factor) ? labels.at(factor) : kUncut);
    return spelled;
  }

  bool HasExtents(IntSpan dims, const Labels& labels) const {
    return std::ranges::equal(dims, labels, [&](int64_t extent, int64_t label) {
      return label == kUncut || extent == anchor_.dims()[label];
    });
  }

  // The labels of the operands and then of the result, if `x` can be cut as `known` says, where that is not null.
  std::optional<std::vector<Labels>> Propagate(const HloInstruction& x, const std::vector<const Labels*>& known) const {
    if (x.operands().empty())
      return x.Is(kIota) || x.dims().empty() ? std::optional(std::vector<Labels>{*known[0]}) : std::nullopt;
    std::optional<Factors> factors = x.Is(kOptimizationBarrier) || x.Is(kScatter) ? std::nullopt : FactorsOf(x);
    if (!factors) return std::nullopt;
    std::vector<Ints>& all = factors->operands;
    all.push_back(factors->result);
    std::map<int64_t, int64_t> labels;
    for (size_t i = 0; i < all.size(); ++i) {
      for (size_t d = 0; known[i] && d < all[i].size(); ++d) {
        if (!Bind(labels, all[i][d], (*known[i])[d])) return std::nullopt;
      }
    }
    for (const auto [factor, label] : labels) {
      const auto has_it = [&](const Ints& array) { return Contains(array, factor); };
      if (!x.Is(kBroadcast) && std::none_of(all.begin(), all.end() - 1, has_it)) return std::nullopt;
    }
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = Spell(labels, all[i]);
      const Shape shape = i + 1 < all.size() ? x.operands()[i]->shape() : x.shape().Leaves()[0];
      if ((known[i] && all[i] != *known[i]) || !HasExtents(shape.dimensions(), all[i])) return std::nullopt;
    }
    return all;
  }

  bool Admit(HloInstruction& x) {
    std::vector<const Labels*> known;
    for (const HloInstruction* operand : x.operands()) {
      known.push_back(LabelsFor(*operand, x));
      if (!known.back() && follows_.contains(operand)) return false;
    }
    known.push_back(&x == &anchor_ ? &labels_ : nullptr);
    if (std::ranges::count(known, nullptr) == std::ssize(known)) return false;
    const std::optional<std::vector<Labels>> all =
        x.Is(kGetTupleElement) ? std::vector<Labels>{*known[0], *known[0]} : Propagate(x, known);
    if (!all) return false;

    Node node = {.x = &x, .labels = all->back(), .is_member = true, .is_wide = IsWide(x)};
    int64_t repeated_bytes = 0;
    for (const int64_t label : labels_) {
      if (label == kUncut || Contains(node.labels, label)) continue;
      if (std::ranges::none_of(*all, [&](const Labels& labels) { return Contains(labels, label); })) return false;
      node.summed.push_back(label);
    }
    for (size_t i = 0; facts_.is_product[x.id()] && i < 2; ++i) {
      if (!HasAllLabels((*all)[i])) repeated_bytes += x.operands()[i]->shape().bytes();
    }
    if (repeated_bytes_ + repeated_bytes > anchor_.shape().bytes()) return false;
    repeated_bytes_ += repeated_bytes;
    for (int64_t i = 0; i < x.operand_count(); ++i)
      node.operands.push_back(MemberFor(*x.operand(i)) ? members_.at(x.operand(i)) : Pull(*x.operand(i), (*all)[i]));
    members_[&x] = Add(std::move(node));
    follows_.insert(&x);
    return true;
  }

  bool HasAllLabels(const Labels& labels) const {
    return std::ranges::all_of(labels_, [&](int64_t label) { return label == kUncut || Contains(labels, label); });
  }

  bool ShouldCompute(const HloInstruction& x, const Labels& labels) const {
    if (!x.shape().IsArray() || region_.nodes.size() + depth_ >= kMaxNodes) return false;
    if (IsRearranged(x) || x.Is(kIota) || NarrowOperandOf(x)) return true;
    if (x.Is(kConstant)) return x.dims().empty();
    if (!(x.IsElementwise() || x.Is(kDot) || x.Is(kConcatenate))) return false;
    if (facts_.IsFormula(x)) return true;
    if (!IsWide(x) || !HasAllLabels(labels)) return false;
    return facts_.IsRematerialized(x) || (facts_.users[x.id()].size() == 1 && !facts_.is_claimed[x.id()]);
  }

  // The node for an operand that does not follow from the anchor.
  int Pull(HloInstruction& x, const Labels& labels) {
    if (const auto found = pulled_.find({&x, labels}); found != pulled_.end()) return found->second;
    std::vector<const Labels*> known(x.operand_count());
    known.push_back(&labels);
    const std::optional<std::vector<Labels>> all = ShouldCompute(x, labels) ? Propagate(x, known) : std::nullopt;
    Node node = {
        .x = &x, .labels = labels, .is_input = !all, .is_wide = IsWide(x), .is_formula = all && facts_.IsFormula(x)};
    ++depth_;
    for (int64_t i = 0; all && i < x.operand_count(); ++i) node.operands.push_back(Pull(*x.operand(i), (*all)[i]));
    --depth_;
    return pulled_[{&x, labels}] = Add(std::move(node));
  }

  int Add(Node node) {
    node.is_rematerialized = node.is_wide && facts_.IsRematerialized(*node.x);
    region_.nodes.push_back(std::move(node));
    return static_cast<int>(region_.nodes.size()) - 1;
  }

  // Without the small members that no wide one waits for.
  Region Trimmed() {
    std::vector<Node>& nodes = region_.nodes;
    std::vector<bool> is_kept(nodes.size());
    for (int64_t i = std::ssize(nodes) - 1; i >= 0; --i) {
      const Node& node = nodes[i];
      const auto is_reason = [&](int number) {
        const Node& operand = nodes[number];
        return operand.is_wide || operand.x->shape().IsTuple() || (operand.x->Is(kDot) && node.x->Is(kTranspose));
      };
      if (node.is_member && std::ranges::any_of(node.operands, is_reason)) is_kept[i] = true;
      for (const int operand : node.operands) is_kept[operand] = is_kept[operand] || is_kept[i];
    }
    Region region = {.nodes = {}, .cuts = {}, .first_id = anchor_.id(), .last_id = anchor_.id()};
    std::vector<int> numbers;
    for (Node& node : nodes) {
      numbers.push_back(static_cast<int>(region.nodes.size()));
      if (!is_kept[numbers.size() - 1]) continue;
      for (int& operand : node.operands) operand = numbers[operand];
      if (node.is_member) region.first_id = std::min(region.first_id, node.x->id());
      if (node.is_member) region.last_id = std::max(region.last_id, node.x->id());
      region.nodes.push_back(std::move(node));
    }
    return region;
  }

  const Facts& facts_;
  HloInstruction& anchor_;
  const int floor_;
  const std::map<int, Labels> seeds_;  // By id.
  Labels labels_;                      // Of the anchor.
  Region region_;
  absl::flat_hash_map<const HloInstruction*, int> members_;
  absl::flat_hash_map<std::pair<const HloInstruction*, Labels>, int> pulled_;
  InstructionSet follows_;      // The members, and all that depends on them.
  int64_t repeated_bytes_ = 0;  // Of the matrices that several tiles read.
  size_t depth_ = 0;
};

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
      for (const Node& node : region->nodes)
        facts_.is_claimed[node.x->id()] = facts_.is_claimed[node.x->id()] || node.is_member;
      for (const Node& node : region->nodes) {
        const bool is_repeated =
            node.x->Is(kDot) ? node.is_rematerialized : node.x->Is(kMultiply) && facts_.users[node.x->id()].size() > 1;
        if (is_repeated && !node.is_input && IsFloat(node.x->type()))
          node.x->mutable_attributes().SetInt(Attr::kIsRepeated, true);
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

  std::optional<Region> Grow(HloInstruction& anchor, IntSpan dims) const {
    std::optional<Region> region = RegionGrower(facts_, anchor, floor_, {}).Run(dims);
    if (!region) return std::nullopt;
    std::map<int, Labels> seeds;
    for (const Node& node : region->nodes) {
      if (!node.is_member && !node.is_input && !node.is_formula && node.is_rematerialized &&
          std::ranges::all_of(dims, [&](int64_t d) { return Contains(node.labels, d); }))
        seeds.emplace(node.x->id(), node.labels);
    }
    return seeds.empty() ? region : RegionGrower(facts_, anchor, floor_, std::move(seeds)).Run(dims);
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
      std::optional<Region> region = anchor.dims()[d] > 1 ? Grow(anchor, {d}) : std::nullopt;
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
        const std::optional<Region> region = dims.empty() ? alone : Grow(anchor, Joined(dims, {d}));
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
    std::optional<Region> region = cuts.empty() ? std::nullopt : Grow(anchor, dims);
    if (region) region->cuts = std::move(cuts);
    return region && Pays(*region, anchor, best) ? region : std::nullopt;
  }

  Facts facts_;
  const Machine& machine_;
  const HloInstruction* root_;
  int floor_ = 0;  // The id after the last region.
};

}  // namespace

bool Region::IsMadeOutside(const Node& node) const {
  if (node.is_rematerialized) return true;
  return IsRearranged(*node.x) && !(node.x->Is(kTranspose) && !node.is_wide && nodes[node.operands[0]].x->Is(kDot));
}

std::vector<Region> FindRegions(const HloComputation& computation, const Surroundings& where) {
  return RegionFinder(computation, where).Run();
}

}  // namespace xla::cpu
