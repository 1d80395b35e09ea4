#include "xla/backends/cpu/passes/region.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/dimensions.h"
#include "xla/analysis/index_maps.h"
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

// Grows the region of one anchor, for one choice of dimensions to cut.
class RegionGrower {
 public:
  // Members come from `floor` on. `seeds` are wide values that will be computed again, whose users should join too.
  RegionGrower(const RegionFacts& facts, HloInstruction& anchor, int floor, std::map<int, Labels> seeds)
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

  // The node for an operand that does not follow from the anchor. All the steps from `narrow` to its wide form are
  // computed, so that a product can read it as it is stored.
  int Pull(HloInstruction& x, const Labels& labels, const HloInstruction* narrow = nullptr) {
    if (const auto found = pulled_.find({&x, labels}); found != pulled_.end()) return found->second;
    std::vector<const Labels*> known(x.operand_count());
    known.push_back(&labels);
    narrow = &x == narrow || !x.IsElementwise() ? nullptr : narrow ? narrow : NarrowOperandOf(x);
    const std::optional<std::vector<Labels>> all =
        narrow || ShouldCompute(x, labels) ? Propagate(x, known) : std::nullopt;
    Node node = {
        .x = &x, .labels = labels, .is_input = !all, .is_wide = IsWide(x), .is_formula = all && facts_.IsFormula(x)};
    ++depth_;
    for (int64_t i = 0; all && i < x.operand_count(); ++i)
      node.operands.push_back(Pull(*x.operand(i), (*all)[i], narrow));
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
    NoteRepeats(region);
    return region;
  }

  void NoteRepeats(Region& region) const {
    InstructionSet inside;
    for (const Node& node : region.nodes) {
      if (!node.is_input) inside.insert(node.x);
    }
    const bool is_needed_again = std::ranges::any_of(region.nodes, [&](const Node& node) {
      return node.is_rematerialized && !node.is_input && !node.is_formula &&
             !std::ranges::all_of(facts_.users[node.x->id()], [&](auto* user) { return inside.contains(user); });
    });
    for (Node& node : region.nodes) {
      if (node.is_input || !IsFloat(node.x->type())) continue;
      node.is_repeated = node.x->integer(Attr::kIsRepeated) ||
                         (node.x->Is(kDot) ? node.is_rematerialized && (is_needed_again || !node.is_member)
                                           : node.x->Is(kMultiply) && facts_.users[node.x->id()].size() > 1);
    }
  }

  const RegionFacts& facts_;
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

}  // namespace

bool IsRearranged(const HloInstruction& x) { return loops::IsView(x) && x.operand_count() == 1; }

bool Region::IsMadeOutside(const Node& node) const {
  if (node.is_rematerialized) return true;
  return IsRearranged(*node.x) && !(node.x->Is(kTranspose) && !node.is_wide && nodes[node.operands[0]].x->Is(kDot));
}

bool Region::IsNarrowProduct(const Node& node) const {
  if (node.is_input || !node.x->Is(kDot) || node.is_repeated) return false;
  return std::ranges::all_of(node.operands, [&](int operand) {
    const Node* source = &nodes[operand];
    while (!source->is_input && IsRearranged(*source->x)) source = &nodes[source->operands[0]];
    const HloInstruction* narrow = NarrowOperandOf(*source->x);
    return narrow && (narrow->type() == BF16 || narrow->type() == U16);
  });
}

RegionFacts::RegionFacts(const HloComputation& computation, const Surroundings& where)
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

bool RegionFacts::IsExpansion(const HloInstruction& x) const {
  return x.shape().IsArray() && source_elements[x.id()] <= x.shape().elements() / kMinExpansion;
}
bool RegionFacts::IsFormula(const HloInstruction& x) const { return IsExpansion(x) && cost[x.id()] <= kMaxFormulaCost; }
bool RegionFacts::IsRematerialized(const HloInstruction& x) const {
  return IsExpansion(x) && is_used_up[x.id()] && x.shape().elements() >= huge_bytes / ByteWidth(F32);
}

std::optional<Region> GrowRegion(const RegionFacts& facts, HloInstruction& anchor, int floor, IntSpan dims) {
  std::optional<Region> region = RegionGrower(facts, anchor, floor, {}).Run(dims);
  if (!region) return std::nullopt;
  std::map<int, Labels> seeds;
  for (const Node& node : region->nodes) {
    if (!node.is_member && !node.is_input && !node.is_formula && node.is_rematerialized &&
        std::ranges::all_of(dims, [&](int64_t d) { return Contains(node.labels, d); }))
      seeds.emplace(node.x->id(), node.labels);
  }
  return seeds.empty() ? region : RegionGrower(facts, anchor, floor, std::move(seeds)).Run(dims);
}

}  // namespace xla::cpu
