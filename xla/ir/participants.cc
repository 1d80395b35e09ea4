#include "xla/ir/participants.h"

#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "xla/ir/shape_rules.h"

namespace xla {
namespace {

using enum HloOpcode;

// What the ids in the attributes count.
struct Scope {
  std::string_view noun;
  int64_t ids;
  int64_t stride;  // Between the numbers of devices whose ids differ by one.
  Ints origins;    // The devices of id 0. Each has its own copy of the groups, unless the copies are joined.
  bool joins_copies = false;
};

Scope ScopeOf(const HloInstruction& op, DeviceGrid grid) {
  if (op.integer(Attr::kUseGlobalDeviceIds)) return {"device", grid.size(), 1, {0}};
  const bool has_channel = op.integer(Attr::kChannelId) > 0;
  if (!has_channel || op.Is(kAllGather) || op.Is(kAllReduce) || op.Is(kReduceScatter)) {
    return {"replica", grid.replicas, grid.partitions, Sequence(grid.partitions), has_channel};
  }
  Scope scope{"partition", grid.partitions, 1, Sequence(grid.replicas)};
  for (int64_t& origin : scope.origins) origin *= grid.partitions;
  return scope;
}

// Follows each chain from its start, and then each cycle.
absl::StatusOr<Participants> FromPairs(IntSpan pairs, const Scope& scope) {
  Participants result{.groups = {}, .sources = Ints(scope.ids, -1)};
  Ints targets(scope.ids, -1);
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const int64_t source = pairs[i];
    const int64_t target = pairs[i + 1];
    REQUIRE(std::exchange(targets[source], target) < 0, scope.noun, " ", source, " is a source twice");
    REQUIRE(std::exchange(result.sources[target], source) < 0, scope.noun, " ", target, " is a target twice");
  }
  std::vector<bool> placed(scope.ids);
  for (const bool in_cycle : {false, true}) {
    for (int64_t start = 0; start < scope.ids; ++start) {
      if (placed[start] || (!in_cycle && result.sources[start] >= 0)) continue;
      Ints& group = result.groups.emplace_back();
      for (int64_t id = start; id >= 0 && !placed[id]; id = targets[id]) {
        placed[id] = true;
        group.push_back(id);
      }
    }
  }
  return result;
}

absl::StatusOr<Participants> FromGroups(const HloInstruction& op, const Scope& scope) {
  Participants result;
  IntSpan members = op.ints(Attr::kGroups);
  for (const int64_t size : op.ints(Attr::kGroupSizes)) {
    result.groups.push_back(ToInts(members.first(size)));
    members.remove_prefix(size);
  }
  if (result.groups.empty()) result.groups = {Sequence(scope.ids)};
  Ints firsts(scope.ids, -1);
  for (const Ints& group : result.groups) {
    for (const int64_t id : group)
      REQUIRE(std::exchange(firsts[id], group[0]) < 0, "the groups name ", scope.noun, " ", id, " twice");
  }
  for (int64_t id = 0; id < scope.ids; ++id) {
    if (firsts[id] >= 0) continue;
    REQUIRE(op.Is(kCollectiveBroadcast), scope.noun, " ", id, " is in no group");
    result.groups.push_back({id});
  }
  if (op.Is(kCollectiveBroadcast)) result.sources = std::move(firsts);
  return result;
}

Participants OnDevices(const Participants& by_id, const Scope& scope, DeviceGrid grid) {
  Participants result{.groups = {}, .sources = Ints(by_id.sources.empty() ? 0 : grid.size(), -1)};
  for (const Ints& group : by_id.groups) {
    for (const int64_t origin : scope.origins) {
      if (!scope.joins_copies || origin == 0) result.groups.emplace_back();
      for (const int64_t id : group) {
        const int64_t device = result.groups.back().emplace_back(origin + id * scope.stride);
        if (!by_id.sources.empty() && by_id.sources[id] >= 0)
          result.sources[device] = origin + by_id.sources[id] * scope.stride;
      }
    }
  }
  return result;
}

absl::Status CheckGroupSize(const HloInstruction& op, int64_t members) {
  const int64_t dimension = op.integer(Attr::kDimension);
  if (dimension == kNoSplitDimension) {
    REQUIRE(members == op.operand_count(), "a group of ", members, " needs as many operands, but there are ",
            op.operand_count());
    return absl::OkStatus();
  }
  const std::vector<Shape> results = op.shape().Leaves();
  for (int64_t i = 0; i < op.operand_count(); ++i) {
    const int64_t before = op.operand(i)->dims()[dimension];
    const int64_t after = results[i].dimensions(dimension);
    const int64_t whole = op.Is(kAllGather) ? after : before;
    REQUIRE(whole % members == 0 && (op.Is(kAllToAll) || whole / members == (op.Is(kAllGather) ? before : after)),
            "a group of ", members, " cannot turn ", op.operand(i)->shape(), " into ", results[i]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateGrid(DeviceGrid grid) {
  REQUIRE(grid.replicas >= 1 && grid.partitions >= 1 && grid.replicas <= kMaxGridSize / grid.partitions,
          "a program runs on 1 to ", kMaxGridSize, " devices, not on ", grid.replicas, " replicas of ", grid.partitions,
          " partitions");
  return absl::OkStatus();
}

Attributes WithGroups(absl::Span<const Ints> groups, Attributes attributes) {
  Ints members;
  Ints sizes;
  for (const Ints& group : groups) {
    members.insert(members.end(), group.begin(), group.end());
    sizes.push_back(std::ssize(group));
  }
  attributes.SetInts(Attr::kGroups, members).SetInts(Attr::kGroupSizes, sizes);
  return attributes;
}

void InferGrid(HloModule& module, bool replicas, bool partitions) {
  absl::flat_hash_map<std::string_view, int64_t> needed;  // By what the ids count.
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* op : computation->instructions()) {
      if (!HasTrait(op->opcode(), kCollective)) continue;
      int64_t& count = needed[ScopeOf(*op, {}).noun];
      for (const int64_t id : op->ints(Attr::kGroups)) count = std::max(count, id < kMaxGridSize ? id + 1 : 0);
    }
  }
  DeviceGrid grid = module.grid();
  if (replicas) grid.replicas = std::max(grid.replicas, needed["replica"]);
  if (partitions) grid.partitions = std::max({grid.partitions, needed["partition"], needed["device"] / grid.replicas});
  if (replicas) grid.replicas = std::max(grid.replicas, needed["device"] / grid.partitions);
  module.set_grid(grid);
}

absl::StatusOr<Participants> FindParticipants(const HloInstruction& op, DeviceGrid grid) {
  const Scope scope = ScopeOf(op, grid);
  for (const int64_t id : op.ints(Attr::kGroups)) {
    REQUIRE(id >= 0 && id < scope.ids, "there is no ", scope.noun, " ", id,
            ": the module has replica_count=", grid.replicas, " and num_partitions=", grid.partitions);
  }
  ASSIGN_OR_RETURN(const Participants by_id,
                   op.Is(kCollectivePermute) ? FromPairs(op.ints(Attr::kGroups), scope) : FromGroups(op, scope));
  Participants result = OnDevices(by_id, scope, grid);
  if (op.Is(kAllGather) || op.Is(kReduceScatter) || op.Is(kAllToAll)) {
    const size_t members = result.groups[0].size();
    for (const Ints& group : result.groups) REQUIRE(group.size() == members, "the groups differ in size");
    RETURN_IF_ERROR(CheckGroupSize(op, static_cast<int64_t>(members)));
  }
  return result;
}

}  // namespace xla
