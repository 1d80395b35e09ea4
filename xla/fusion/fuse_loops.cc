#include "xla/fusion/fuse_loops.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/reducers.h"
#include "xla/base/interruption.h"
#include "xla/fusion/fusion_groups.h"
#include "xla/fusion/nest.h"
#include "xla/fusion/reads_first.h"
#include "xla/fusion/stages.h"

namespace xla::loops {
namespace {

constexpr size_t kMaxNestMembers = 800;
constexpr size_t kMaxNestStages = 24;  // Each may be an output, with a pointer to keep in a register.
constexpr int64_t kMaxRecordFields = 4;
constexpr double kMinSharedPart = 0.75;
constexpr int kMaxNestReductions = 4;  // Each keeps several registers of running values.

struct Nest {
  int node;
  IterationSpace space;
  std::vector<int> stages = {};
  size_t members = 0;
  int reductions = 0;
  // Whether more work can go inside all of its loops, and not only after its reductions.
  bool is_open = true;
  absl::flat_hash_set<const HloInstruction*> operands = {};
  size_t outputs = 0;  // At most.
};

class LoopFuser {
 public:
  LoopFuser(const HloComputation& computation, const FusionRules& rules)
      : computation_(computation),
        rules_(rules),
        found_(FindStages(computation, rules)),
        nodes_(computation.size(), -1),
        nest_of_(found_.stages.size(), -1),
        is_outer_(found_.stages.size()),
        last_reader_(computation.size(), -1) {}

  std::vector<FusionGroup> Run() {
    std::vector<Work> work;
    for (const HloInstruction* instruction : computation_.instructions()) work.push_back(WorkAt(*instruction));
    std::vector<int> ids(work.size());
    std::iota(ids.begin(), ids.end(), 0);
    for (const auto& [id, readers] : PutReadsFirst(computation_, work, ids, ids)) {
      // As inputs, the readers of what it overwrites cannot be fused with anything that follows it.
      std::vector<int> inputs;
      for (const int reader : readers) inputs.push_back(nodes_[reader]);
      for (const HloInstruction* input : work[id].inputs) inputs.push_back(nodes_[input->id()]);
      if (const int stage = found_.stage_of[id]; stage >= 0) {
        if (nest_of_[stage] < 0) Place(stage, inputs);
        nodes_[id] = nests_[nest_of_[stage]].node;
      } else if (const HloInstruction& x = *computation_.instructions()[id]; !IsInlined(x)) {
        nodes_[id] = graph_.AddFixedNode(x, inputs);
      }
    }
    return Groups();
  }

 private:
  bool IsInlined(const HloInstruction& x) const {
    return !found_.is_stored[x.id()] && (IsView(x) || x.IsElementwise() || x.Is(HloOpcode::kConcatenate));
  }

  Work WorkAt(const HloInstruction& x) const {
    const int stage = found_.stage_of[x.id()];
    if (stage < 0) return IsInlined(x) ? Work() : WorkOf(x);
    const Stage& own = found_.stages[stage];
    if (own.root != &x) return {{own.root}, {}, /*only_renames=*/true};
    Work work = {{}, OverwrittenArrays(x)};
    for (const auto& [value, is_own] : own.reads) work.inputs.push_back(value);
    return work;
  }

  int NestOf(const HloInstruction& value) const {
    const int stage = found_.stage_of[value.id()];
    return stage < 0 ? -1 : nest_of_[stage];
  }

  // Whether the stage can run in the nest's loops: inside all of them, or else after its reductions.
  bool Fits(const Stage& stage, int number, bool outer) const {
    const Nest& nest = nests_[number];
    if (nest.members + stage.members.size() > kMaxNestMembers || nest.stages.size() >= kMaxNestStages ||
        IsUpdate(*stage.root) || !HasRoomFor(stage, number) ||
        !rules_.MayShareLoops(*stage.root, *found_.stages[nest.stages[0]].root))
      return false;
    if (outer) {
      if (nest.reductions == 0 || IsReduction(*stage.root) ||
          stage.space.extents != Pick(nest.space.extents, nest.space.ParallelDims()))
        return false;
    } else if (!nest.is_open || stage.space.extents != nest.space.extents) {
      return false;
    } else if (IsReduction(*stage.root)) {
      if (!IsOpenReduction(stage) || nest.reductions >= kMaxNestReductions ||
          (nest.reductions > 0 && stage.space != nest.space))
        return false;
    }
    return std::ranges::all_of(stage.reads, [&](const auto& read) {
      return NestOf(*read.first) != number || (read.second && is_outer_[found_.stage_of[read.first->id()]] == outer);
    });
  }

  static size_t OutputsOf(const Stage& stage) { return IsReduction(*stage.root) ? ArrayCount(*stage.root) : 1; }

  bool HasRoomFor(const Stage& stage, int number) const {
    const std::optional<size_t> most = rules_.MaxBuffers();
    if (!most) return true;
    const Nest& nest = nests_[number];
    absl::flat_hash_set<const HloInstruction*> added;
    for (const auto& [value, is_own] : stage.reads) {
      if (NestOf(*value) != number && !nest.operands.contains(value)) added.insert(value);
    }
    return nest.operands.size() + added.size() + nest.outputs + OutputsOf(stage) <= *most;
  }

  static bool IsOpenReduction(const Stage& stage) {
    return stage.root->Is(HloOpcode::kReduce) && !stage.space.reduced.empty() && CanReorder(*stage.root);
  }

  void Place(int number, const std::vector<int>& inputs) {
    StopIfInterrupted();
    const Stage& stage = found_.stages[number];
    std::vector<int> candidates;
    for (const auto& [value, is_own] : stage.reads) {
      if (is_own && NestOf(*value) >= 0) candidates.push_back(NestOf(*value));
    }
    // Then the siblings, which save reading an array twice.
    for (const auto& [value, is_own] : stage.reads) {
      if (IsWorthSharing(*value, stage) && last_reader_[value->id()] >= 0)
        candidates.push_back(last_reader_[value->id()]);
    }
    const bool joins_unrelated = !IsUpdate(*stage.root) && rules_.JoinsUnrelated(stage);
    if (const auto last = last_of_size_.find(stage.space.extents); joins_unrelated && last != last_of_size_.end())
      candidates.push_back(last->second);
    int chosen = -1;
    for (size_t i = 0; i < candidates.size() && chosen < 0; ++i) {
      if (std::find(candidates.begin(), candidates.begin() + static_cast<int64_t>(i), candidates[i]) !=
          candidates.begin() + static_cast<int64_t>(i))
        continue;
      const bool outer = Fits(stage, candidates[i], /*outer=*/true);
      if ((outer || Fits(stage, candidates[i], /*outer=*/false)) &&
          graph_.TryJoin(nests_[candidates[i]].node, inputs)) {
        chosen = candidates[i];
        is_outer_[number] = outer;
      }
    }
    if (chosen < 0) {
      chosen = static_cast<int>(nests_.size());
      nests_.push_back({graph_.AddNode(inputs), stage.space});
      nests_.back().is_open = IsReduction(*stage.root) ? IsOpenReduction(stage) : !IsUpdate(*stage.root);
    }
    Nest& nest = nests_[chosen];
    nest_of_[number] = chosen;
    nest.stages.push_back(number);
    nest.members += stage.members.size();
    nest.outputs += OutputsOf(stage);
    if (joins_unrelated) last_of_size_[stage.space.extents] = chosen;
    if (IsReduction(*stage.root)) {
      ++nest.reductions;
      nest.space = stage.space;
      is_outer_[number] = true;
    }
    for (const auto& [value, is_own] : stage.reads) {
      if (IsWorthSharing(*value, stage)) last_reader_[value->id()] = chosen;
      if (rules_.MaxBuffers() && NestOf(*value) != chosen) nest.operands.insert(value);
    }
  }

  // Whether it passes once over nearly all of the array. One field of short records, such as the real parts, counts as
  // all, since their cache lines hold the others.
  static bool IsWorthSharing(const HloInstruction& value, const Stage& stage) {
    const int64_t fields = value.dims().empty() || value.dims().back() > kMaxRecordFields ? 1 : value.dims().back();
    const auto covers = [&, iterations = Product(stage.space.extents)](int64_t elements) {
      return iterations <= elements &&
             static_cast<double>(iterations) >= kMinSharedPart * static_cast<double>(elements);
    };
    return covers(value.shape().elements()) || covers(value.shape().elements() / fields);
  }

  std::vector<FusionGroup> Groups() {
    std::vector<bool> is_output = found_.has_outside_user;
    std::vector<FusionGroup> groups(nests_.size());
    for (size_t number = 0; number < found_.stages.size(); ++number) {
      const Stage& stage = found_.stages[number];
      Instructions& members = groups[nest_of_[number]].members;
      members.insert(members.end(), stage.members.begin(), stage.members.end());
      for (const auto& [value, is_own] : stage.reads) {
        if (NestOf(*value) != nest_of_[number]) is_output[value->id()] = true;
      }
    }
    for (HloInstruction* value : computation_.instructions()) {
      if (NestOf(*value) < 0 || (value->shape().IsTuple() && IsReduction(*value))) continue;
      FusionGroup& group = groups[NestOf(*value)];
      group.members.push_back(value);
      if (is_output[value->id()]) group.outputs.push_back(value);
    }
    return groups;
  }

  const HloComputation& computation_;
  const FusionRules& rules_;
  Stages found_;
  FusionGraph graph_;
  std::vector<Nest> nests_;
  std::vector<int> nodes_;        // By instruction.
  std::vector<int> nest_of_;      // By stage.
  std::vector<bool> is_outer_;    // By stage: whether it has a value for each result of its nest's reductions.
  std::vector<int> last_reader_;  // By instruction: a nest.
  absl::flat_hash_map<Ints, int> last_of_size_;  // By extents: a nest that unrelated stages may join.
};

}  // namespace

std::vector<FusionGroup> FindNests(const HloComputation& computation, const FusionRules& rules) {
  return LoopFuser(computation, rules).Run();
}

Pass FuseLoops() {
  return {"fuse-loops", [](HloModule& module) {
            for (HloComputation* computation : ControlFlowComputations(module)) {
              OutlineGroups(module, *computation, FindNests(*computation, FusionRules()));
            }
            module.RemoveDeadComputations();
            return true;
          }};
}

}  // namespace xla::loops
