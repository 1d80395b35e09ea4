#include "xla/backends/cuda/passes/row_fusion.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "xla/backends/cuda/passes/instruction_fusion.h"
#include "xla/backends/cuda/schedule/fusion_kernels.h"
#include "xla/backends/cuda/schedule/row_schedule.h"
#include "xla/fusion/fusion_groups.h"

namespace xla::gpu {
namespace {

// Both bound a thread's registers. The code for an element is also copied for each that a thread holds.
constexpr int64_t kMaxCost = 256;
constexpr int64_t kMaxFullSizeResults = 6;

struct Group {
  int node;
  Rows rows;
  int64_t cost = 0;
  int64_t buffers = 0;
  int64_t full_size_results = 0;
  Instructions nests = {};
};

class RowFuser {
 public:
  explicit RowFuser(const HloComputation& computation)
      : users_(computation.Users()), nodes_(computation.size()), group_of_(computation.size(), -1) {
    for (HloInstruction* x : computation.instructions()) {
      std::vector<int> inputs;
      for (const HloInstruction* operand : x->operands()) inputs.push_back(nodes_[operand->id()]);
      int& group = group_of_[x->id()];
      if (x->Is(HloOpcode::kGetTupleElement)) group = group_of_[x->operand(0)->id()];
      if (x->Is(HloOpcode::kFusion) && !IsSliceFusion(*x) && UsesEachOutputOnce(*x)) group = Place(*x, inputs);
      nodes_[x->id()] = group >= 0 ? groups_[group].node : graph_.AddFixedNode(*x, inputs);
    }
  }

  std::vector<loops::FusionGroup> Groups() const {
    std::vector<loops::FusionGroup> groups;
    for (const Group& group : groups_) {
      if (group.nests.size() == 1) continue;
      groups.push_back(loops::GroupOfNests(group.nests, users_));
      groups.back().attributes.SetInts(Attr::kSharedLoops, {group.rows.count, group.rows.length});
    }
    return groups;
  }

 private:
  bool UsesEachOutputOnce(const HloInstruction& fusion) const {
    Ints used;
    for (const HloInstruction* user : users_[fusion.id()]) used.push_back(user->integer(Attr::kIndex));
    return used.size() == fusion.shape().tuple_shapes().size() && IsPermutation(used);
  }

  // What the group would be with the nest in it, if that can be.
  std::optional<Group> With(Group group, int number, HloInstruction& fusion, const loops::LoopNest& nest) const {
    const std::optional<int64_t> cost = CostOnRows(nest, group.rows);
    if (!cost) return std::nullopt;
    for (int i = 0; i < fusion.operand_count(); ++i) {
      const bool is_inside = group_of_[fusion.operand(i)->id()] == number;
      if (is_inside && !ReadsOwnPlace(nest, group.rows, i)) return std::nullopt;
      group.buffers += !is_inside;
    }
    for (const Shape& result : fusion.shape().tuple_shapes()) {
      ++group.buffers;
      group.full_size_results += result.elements() > group.rows.count;
    }
    group.cost += *cost;
    group.nests.push_back(&fusion);
    const bool fits = group.cost <= kMaxCost && group.buffers <= kMaxOperandsAndOutputsPerFusion &&
                      group.full_size_results <= kMaxFullSizeResults;
    return fits ? std::optional(std::move(group)) : std::nullopt;
  }

  int Place(HloInstruction& fusion, const std::vector<int>& inputs) {
    const loops::LoopNest nest(fusion);
    int latest = -1;
    for (const HloInstruction* operand : fusion.operands()) latest = std::max(latest, group_of_[operand->id()]);
    if (latest >= 0) {
      std::optional<Group> grown = With(groups_[latest], latest, fusion, nest);
      if (grown && graph_.TryJoin(grown->node, inputs)) {
        groups_[latest] = *std::move(grown);
        return latest;
      }
    }
    const std::optional<Rows> rows = ReducedRows(nest);
    const auto number = static_cast<int>(groups_.size());
    std::optional<Group> first = rows ? With({-1, *rows}, number, fusion, nest) : std::nullopt;
    if (!first) return -1;
    first->node = graph_.AddNode(inputs);
    groups_.push_back(*std::move(first));
    return number;
  }

  std::vector<Instructions> users_;
  loops::FusionGraph graph_;
  std::vector<Group> groups_;
  std::vector<int> nodes_;  // This and the next are by instruction.
  std::vector<int> group_of_;
};

}  // namespace

Pass RowFusion() {
  return {"row-fusion", [](HloModule& module) {
            return loops::OutlineEverywhere(
                module, [](const HloComputation& computation) { return RowFuser(computation).Groups(); });
          }};
}

}  // namespace xla::gpu
