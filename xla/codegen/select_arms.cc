#include "xla/codegen/select_arms.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/base/integers.h"
#include "xla/machine/costs.h"

namespace xla {
namespace {

using loops::Op;
using loops::OpKind;
using loops::Value;
using Steps = std::vector<CodeStep>;

// See OperationCost. A branch that is taken at random is missed half of the time, and then skipping this much on the
// other half makes up for it.
constexpr int kMinSkippedCost = 22;

int CostOf(const Op& op) { return OperationCost(op.opcode) * static_cast<int>(CeilDiv(op.type.lanes, op.piece_lanes)); }

// The operations that matter only where a condition has some value, and where the parent's do. Arms form a tree.
struct Arm {
  int parent = 0;
  Value condition = loops::kNoValue;
  bool runs_when = false;
  int cost = 0;
  std::vector<Value> waiting = {};  // Its operations that have no step yet, in order.
};
constexpr int kAlways = 0;  // The root.
constexpr int kUnused = -1;

class BlockOrderer {
 public:
  // `users` counts the uses that have no step yet. Both it and `arm_of` are by value.
  BlockOrderer(const loops::Function& function, std::vector<int>& users, std::vector<int>& arm_of)
      : ops_(function.ops), users_(users), arm_of_(arm_of) {}

  Steps Run(const loops::Block& block) {
    FindArms(block);
    DissolveCheapArms(block);
    Steps steps;
    for (Value value : block.ops) {
      if (arm_of_[value] == kAlways) Add(value, steps);
    }
    return steps;
  }

 private:
  // A parent has a lower number than its children.
  int CommonAncestor(int a, int b) const {
    while (a != b) a > b ? a = arms_[a].parent : b = arms_[b].parent;
    return a;
  }

  int ArmOf(Value select, bool runs_when) {
    const Arm arm = {arm_of_[select], ops_[select].operands[0], runs_when};
    const auto [place, is_new] = numbers_.try_emplace({arm.parent, arm.condition, runs_when}, arms_.size());
    if (is_new) arms_.push_back(arm);
    return place->second;
  }

  void FindArms(const loops::Block& block) {
    for (auto value = block.ops.rbegin(); value != block.ops.rend(); ++value) {
      const Op& op = ops_[*value];
      int& own = arm_of_[*value];
      if (own == kUnused || op.kind != OpKind::kElementwise) own = kAlways;
      const bool is_select = op.kind == OpKind::kElementwise && op.opcode == HloOpcode::kSelect;
      for (size_t i = 0; i < op.operands.size(); ++i) {
        int& theirs = arm_of_[op.operands[i]];
        if (theirs == kAlways) continue;
        const int wanted = is_select && i > 0 ? ArmOf(*value, /*runs_when=*/i == 1) : own;
        theirs = theirs == kUnused ? wanted : CommonAncestor(theirs, wanted);
      }
      arms_[own].cost += CostOf(op);
    }
  }

  void DissolveCheapArms(const loops::Block& block) {
    const auto is_cheap = [&](size_t arm) { return arms_[arm].cost < kMinSkippedCost; };
    for (size_t arm = arms_.size() - 1; arm > 0; --arm) arms_[arms_[arm].parent].cost += arms_[arm].cost;
    std::vector<int> survivor(arms_.size(), kAlways);
    for (size_t arm = 1; arm < arms_.size(); ++arm)
      survivor[arm] = is_cheap(arm) ? survivor[arms_[arm].parent] : static_cast<int>(arm);
    for (Value value : block.ops) {
      const int arm = arm_of_[value] = survivor[arm_of_[value]];
      if (arm != kAlways) arms_[arm].waiting.push_back(value);
      unplaced_.insert(value);
    }
  }

  // Only the arm of a select can be without a step when its user gets one.
  void Add(Value value, Steps& steps) {
    for (Value operand : ops_[value].operands) {
      if (unplaced_.contains(operand)) AddArm(arms_[arm_of_[operand]], operand, steps);
    }
    for (Value operand : ops_[value].operands) --users_[operand];
    unplaced_.erase(value);
    steps.push_back({value});
    placed_.push_back(value);
  }

  // Takes the arm's operations up to `last`, and those for later selects whose operands are ready.
  void AddArm(Arm& arm, Value last, Steps& steps) {
    const size_t first_placed = placed_.size();
    CodeStep branch = {arm.condition, arm.runs_when};
    for (Value value : std::exchange(arm.waiting, {})) {
      const auto is_unplaced = [&](Value operand) { return unplaced_.contains(operand); };
      if (is_unplaced(last) || std::ranges::none_of(ops_[value].operands, is_unplaced)) {
        Add(value, branch.body);
      } else {
        arm.waiting.push_back(value);
      }
    }
    int cost = 0;
    for (size_t i = first_placed; i < placed_.size(); ++i) cost += CostOf(ops_[placed_[i]]);
    if (cost < kMinSkippedCost) return void(std::ranges::move(branch.body, std::back_inserter(steps)));
    for (size_t i = first_placed; i < placed_.size(); ++i) {
      if (users_[placed_[i]] > 0) branch.results.push_back(placed_[i]);
    }
    steps.push_back(std::move(branch));
  }

  const std::vector<Op>& ops_;
  std::vector<int>& users_;
  std::vector<int>& arm_of_;
  std::vector<Arm> arms_{1};
  absl::flat_hash_map<std::tuple<int, Value, bool>, int> numbers_;
  absl::flat_hash_set<Value> unplaced_;
  std::vector<Value> placed_;
};

}  // namespace

std::vector<Steps> OrderSteps(const loops::Function& function, bool branches) {
  std::vector<int> users(function.ops.size());
  std::vector<int> arm_of(function.ops.size(), branches ? kUnused : kAlways);
  std::vector<const loops::Block*> block_of(function.ops.size());
  for (const loops::Block& block : function.blocks) {
    for (Value value : block.ops) block_of[value] = &block;
  }
  for (const loops::Block& block : function.blocks) {
    for (Value value : block.yields) arm_of[value] = kAlways;
    for (Value value : block.ops) {
      for (Value operand : function.ops[value].operands) {
        ++users[operand];
        if (block_of[operand] != &block) arm_of[operand] = kAlways;
      }
    }
  }
  std::vector<Steps> steps;
  steps.reserve(function.blocks.size());
  for (const loops::Block& block : function.blocks) steps.push_back(BlockOrderer(function, users, arm_of).Run(block));
  return steps;
}

}  // namespace xla
