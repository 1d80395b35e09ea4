#include "xla/fusion/fusion_groups.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <queue>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/fusion/nest.h"
#include "xla/fusion/reads_first.h"
#include "xla/passes/rewriter.h"

namespace xla::loops {
namespace {

// A group, or an instruction that stays.
struct Unit {
  HloInstruction* kept = nullptr;
  FusionGroup* group = nullptr;
  HloComputation* fused = nullptr;
  Instructions inputs = {};
  int priority = 0;
};

HloComputation* BuildFusedComputation(HloModule& module, const FusionGroup& group, Instructions& inputs) {
  HloComputation* fused = module.AddComputation("fused");
  Emitter emitter(module, *fused);
  absl::flat_hash_map<const HloInstruction*, HloInstruction*> copies;
  for (const HloInstruction* member : group.members) {
    Instructions operands;
    for (HloInstruction* operand : member->operands()) {
      // An update reads its arrays from memory, even if the fusion could also compute their elements.
      const bool is_updated = IsUpdate(*member) && operands.size() < ArrayCount(*member);
      HloInstruction*& copy = copies[operand];
      if (copy && !is_updated) {
        operands.push_back(copy);
        continue;
      }
      inputs.push_back(operand);
      operands.push_back(fused->AddParameter(operand->shape()));
      if (!is_updated) copy = operands.back();
    }
    HloInstruction* copy = emitter.Copy(*member, operands);
    copies[member] = copy;
  }
  Instructions outputs;
  for (const HloInstruction* output : group.outputs) outputs.push_back(copies.at(output));
  fused->set_root(outputs[0]->shape().IsTuple() ? outputs[0] : emitter.Tuple(outputs));
  return fused;
}

class Outliner {
 public:
  Outliner(HloModule& module, HloComputation& computation, std::vector<FusionGroup>& groups)
      : module_(module), computation_(computation), providers_(computation.size(), -1) {
    std::vector<bool> is_member(computation.size());
    for (FusionGroup& group : groups) {
      std::ranges::sort(group.members, {}, &HloInstruction::id);
      group.members.erase(std::unique(group.members.begin(), group.members.end()), group.members.end());
      for (const HloInstruction* member : group.members) is_member[member->id()] = true;
      for (const HloInstruction* output : group.outputs) providers_[output->id()] = static_cast<int>(units_.size());
      Unit& unit = units_.emplace_back(Unit{.group = &group, .priority = group.members.back()->id()});
      unit.fused = BuildFusedComputation(module, group, unit.inputs);
    }
    std::vector<bool> is_wanted(computation.size());
    is_wanted[computation.root()->id()] = true;
    for (const Unit& unit : units_) {
      for (const HloInstruction* input : unit.inputs) is_wanted[input->id()] = true;
    }
    for (int id = computation.size() - 1; id >= 0; --id) {
      HloInstruction* instruction = computation.instructions()[id];
      if (providers_[id] >= 0 || (is_member[id] && !is_wanted[id])) continue;
      providers_[id] = static_cast<int>(units_.size());
      units_.push_back({.kept = instruction,
                        .inputs = {instruction->operands().begin(), instruction->operands().end()},
                        .priority = id});
      for (const HloInstruction* operand : instruction->operands()) is_wanted[operand->id()] = true;
    }
  }

  void Run() {
    const std::vector<PlacedWork> order = PutReadsFirst(computation_, WorkOfUnits(), providers_, Order());
    const int root = computation_.root()->id();
    const std::vector<std::unique_ptr<HloInstruction>> old = computation_.TakeInstructions();
    Instructions versions(old.size());
    Emitter emitter(module_, computation_);
    for (const PlacedWork& placed : order) {
      const Unit& unit = units_[placed.number];
      Instructions operands;
      for (const HloInstruction* input : unit.inputs) operands.push_back(versions[input->id()]);
      emitter.set_origin(unit.kept ? unit.kept->origin() : unit.group->outputs.back()->origin());
      if (unit.kept) {
        versions[unit.kept->id()] = emitter.Copy(*unit.kept, operands);
        continue;
      }
      HloInstruction* fusion =
          emitter.Make(HloOpcode::kFusion, unit.fused->root()->shape(), operands, unit.group->attributes, {unit.fused});
      for (int64_t i = 0; i < unit.group->outputs.size(); ++i) {
        const HloInstruction& output = *unit.group->outputs[i];
        versions[output.id()] = output.shape().IsTuple() ? fusion : emitter.Element(fusion, i);
      }
    }
    computation_.set_root(versions[root]);
  }

 private:
  std::vector<Work> WorkOfUnits() const {
    std::vector<Work> work;
    for (const Unit& unit : units_) {
      Work& each =
          work.emplace_back(unit.kept ? WorkOf(*unit.kept) : Work{{unit.inputs.begin(), unit.inputs.end()}, {}});
      const HloComputation* fused = unit.kept && unit.kept->Is(HloOpcode::kFusion) ? unit.kept->callee() : unit.fused;
      for (const HloInstruction* x : fused ? fused->instructions() : InstructionSpan()) {
        for (const HloInstruction* array : OverwrittenArrays(*x)) {
          if (array->Is(HloOpcode::kParameter)) each.overwritten.push_back(unit.inputs[array->integer(Attr::kIndex)]);
        }
      }
    }
    // The next trip's state replaces this trip's.
    const HloInstruction& root = *computation_.root();
    for (const Unit& unit : units_) {
      const int64_t slot = unit.kept ? SlotRead(*unit.kept) : -1;
      if (slot < 0 || !root.Is(HloOpcode::kTuple) || slot >= root.operand_count()) continue;
      const HloInstruction* next = root.operand(slot);
      if (next->Is(HloOpcode::kGetTupleElement) && units_[providers_[next->id()]].kept) next = next->operand(0);
      if (!next->Is(HloOpcode::kParameter)) work[providers_[next->id()]].overwritten.push_back(unit.kept);
    }
    return work;
  }

  std::vector<int> Order() const {
    std::vector<std::vector<int>> users(units_.size());
    std::vector<int> waiting(units_.size());
    const auto depend = [&](int user, int input) {
      users[input].push_back(user);
      ++waiting[user];
    };
    for (int unit = 0; unit < units_.size(); ++unit) {
      for (const HloInstruction* input : units_[unit].inputs) depend(unit, providers_[input->id()]);
    }
    int last_side_effect = -1;
    for (const HloInstruction* instruction : computation_.instructions()) {
      if (!instruction->HasSideEffect()) continue;
      if (last_side_effect >= 0) depend(providers_[instruction->id()], last_side_effect);
      last_side_effect = providers_[instruction->id()];
    }
    std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>> ready;
    for (int unit = 0; unit < units_.size(); ++unit) {
      if (waiting[unit] == 0) ready.emplace(units_[unit].priority, unit);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      order.push_back(ready.top().second);
      ready.pop();
      for (int user : users[order.back()]) {
        if (--waiting[user] == 0) ready.emplace(units_[user].priority, user);
      }
    }
    return order;
  }

  HloModule& module_;
  HloComputation& computation_;
  std::vector<Unit> units_;
  std::vector<int> providers_;  // By instruction: the unit that gives its value to the others.
};

}  // namespace

int FusionGraph::AddNode(absl::Span<const int> inputs) {
  const auto node = static_cast<int>(users_.size());
  users_.emplace_back();
  for (int input : inputs) users_[input].push_back(node);
  return node;
}

int FusionGraph::AddFixedNode(const HloInstruction& instruction, absl::Span<const int> inputs) {
  const int node = AddNode(inputs);
  if (instruction.HasSideEffect()) {
    if (last_side_effect_ >= 0) users_[last_side_effect_].push_back(node);
    last_side_effect_ = node;
  }
  return node;
}

bool FusionGraph::TryJoin(int node, absl::Span<const int> inputs) {
  constexpr int kMaxEdgesSearched = 512;  // Keeps fusion linear. A recent node has few dependents.
  absl::flat_hash_set<int> reached;
  std::vector<int> pending = {node};
  int edges = 0;
  while (!pending.empty()) {
    const int next = pending.back();
    pending.pop_back();
    for (int user : users_[next]) {
      if (++edges > kMaxEdgesSearched) return false;
      if (reached.insert(user).second) pending.push_back(user);
    }
  }
  if (std::ranges::any_of(inputs, [&](int input) { return reached.contains(input); })) return false;
  for (int input : inputs) {
    if (input != node) users_[input].push_back(node);
  }
  return true;
}

void OutlineGroups(HloModule& module, HloComputation& computation, std::vector<FusionGroup> groups) {
  Outliner(module, computation, groups).Run();
}

bool OutlineEverywhere(HloModule& module, absl::FunctionRef<std::vector<FusionGroup>(const HloComputation&)> find) {
  bool changed = false;
  for (HloComputation* computation : ControlFlowComputations(module)) {
    std::vector<FusionGroup> groups = find(*computation);
    if (groups.empty()) continue;
    OutlineGroups(module, *computation, std::move(groups));
    changed = true;
  }
  module.RemoveDeadComputations();
  return changed;
}

FusionGroup GroupOfNests(const Instructions& nests, const std::vector<Instructions>& users) {
  FusionGroup group;
  group.attributes.SetInt(Attr::kFusionKind, FusionKind::kTile);
  const auto is_inside = [&](const HloInstruction* user) { return std::ranges::count(nests, user) > 0; };
  for (HloInstruction* nest : nests) {
    group.members.push_back(nest);
    for (HloInstruction* value : users[nest->id()]) {
      group.members.push_back(value);
      if (users[value->id()].empty() || !std::ranges::all_of(users[value->id()], is_inside))
        group.outputs.push_back(value);
    }
  }
  return group;
}

}  // namespace xla::loops
