#include "xla/backends/cpu/passes/tile_plan.h"

#include <algorithm>
#include <utility>

#include "xla/analysis/index_maps.h"
#include "xla/backends/cpu/passes/panels.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using Node = Region::Node;

constexpr int64_t kMinRowsWithoutPanels = 64;

int64_t CutsOn(const Labels& labels) { return std::ssize(labels) - std::ranges::count(labels, kUncut); }

// The longest dimension that is not cut.
int64_t LongestDim(const Node& node) {
  int64_t longest = -1;
  for (int64_t d = 0; d < node.x->shape().rank(); ++d) {
    if (node.labels[d] == kUncut && (longest < 0 || node.x->dims()[d] > node.x->dims()[longest])) longest = d;
  }
  return longest;
}

}  // namespace

TilePlan::TilePlan(Region found, std::vector<bool>& is_needed, const Machine& machine)
    : region(std::move(found)),
      users(region.nodes.size()),
      is_used(region.nodes.size()),
      dots(region.nodes.size()),
      input_of(region.nodes.size(), -1) {
  const std::vector<Node>& nodes = region.nodes;
  for (int i = static_cast<int>(nodes.size()) - 1; i >= 0; --i) {
    const Node& node = nodes[i];
    if (node.is_member && is_needed[node.x->id()] && !region.IsMadeOutside(node)) {
      outputs.push_back(i);
      is_used[i] = true;
      users[i].push_back(-1);
    }
    if (!is_used[i]) continue;
    if (node.is_input) input_of[i] = AddInput({TileInput::kWhole, node.x});
    if (!node.is_input && node.x->Is(kDot)) PlanPanels(i, machine);
    for (int side = 0; side < std::ssize(node.operands); ++side) {
      if (side == dots[i].packed_side) continue;
      is_used[node.operands[side]] = true;
      users[node.operands[side]].push_back(i);
    }
  }
  PlanMasks();
  for (const TileInput& input : inputs) is_needed[input.x->id()] = true;
}

int64_t TilePlan::AddInput(TileInput input) {
  inputs.push_back(input);
  return std::ssize(inputs) - 1;
}

void TilePlan::PlanPanels(int number, const Machine& machine) {
  const Node& node = region.nodes[number];
  // Panels are wide. Narrow operands may have faster instructions, and many rows repay packing them in each tile.
  if (region.cuts.back().block >= kMinRowsWithoutPanels && region.IsNarrowProduct(node)) return;
  for (const int side : {0, 1}) {
    // The panels give the last dimensions of the result, and transposing a wide one back would cost too much.
    const Node& operand = region.nodes[node.operands[side]];
    const Labels batch = Pick(operand.labels, node.x->ints(side == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims));
    if (operand.is_member || operand.is_wide || (side == 0 && node.is_wide) || !CanPack(*node.x, side, machine) ||
        CutsOn(batch) != CutsOn(operand.labels) || CutsOn(batch) == std::ssize(region.cuts)) {
      continue;
    }
    dots[number].packed_side = side;
    dots[number].panels = AddInput({TileInput::kPanels, operand.x, node.x, side});
    return;
  }
}

// A select by position, which keeps more or less of a block of rows.
bool TilePlan::IsMask(const Node& node) const {
  if (node.is_input || !node.x->Is(kSelect)) return false;
  const Node& condition = region.nodes[node.operands[0]];
  return condition.is_formula && !condition.x->dims().empty() && region.cuts.back().block > 1;
}

void TilePlan::PlanMasks() {
  for (int i = 0; i < std::ssize(region.nodes); ++i) {
    const Node& node = region.nodes[i];
    const auto has_zeros = [&](int operand) { return is_masked[operand]; };
    const bool is_dot = !node.is_input && node.x->Is(kDot);
    is_masked.push_back((node.is_wide || node.is_formula) && !is_dot &&
                        (IsMask(node) || std::ranges::any_of(node.operands, has_zeros)));
    // A tile of whole matrices has no end that all of its rows discard.
    if (!is_used[i] || !is_dot || !IsFloat(node.x->type()) ||
        Contains(IntSpan(node.labels).first(node.x->ints(Attr::kLhsBatchDims).size()), region.cuts.back().label)) {
      continue;
    }
    if (node.is_wide) MaskResults(i);
    for (const int side : {0, 1}) {
      const Node &own = region.nodes[node.operands[side]], &other = region.nodes[node.operands[1 - side]];
      if (node.is_wide || !is_masked[node.operands[side]] || other.is_member || other.is_wide || LongestDim(own) < 0)
        continue;
      dots[i].masked_side = side;
      dots[i].masked_dim = LongestDim(own);
      dots[i].is_finite = AddInput({TileInput::kIsFinite, other.x});
    }
  }
}

void TilePlan::MaskResults(int number) {
  const Node& dot = region.nodes[number];
  const int64_t dim = LongestDim(dot), batch = std::ssize(dot.x->ints(Attr::kLhsBatchDims));
  if (dim < batch) return;
  int last = number;
  while (users[last].size() == 1 && users[last][0] >= 0) {
    const Node& user = region.nodes[users[last][0]];
    if (!(user.x->IsElementwise() || user.x->Is(kReshape)) ||
        loops::WithoutOnes(user.x->dims()) != loops::WithoutOnes(dot.x->dims()))
      return;
    if (!IsMask(user)) {
      last = users[last][0];
      continue;
    }
    const Ints lhs_free = FreeDims(*dot.x, 0);
    const int side = dim - batch >= std::ssize(lhs_free);
    const Ints own_free = FreeDims(*dot.x, side);
    if (side == dots[number].packed_side && Product(Pick(dot.x->operand(side)->dims(), own_free)) != dot.x->dims()[dim])
      return;
    if (user.x->dims()[LongestDim(user)] != dot.x->dims()[dim] || dot.x->dims()[dim] == 1) return;
    DotPlan& plan = dots[number];
    plan.masked_side = side;
    plan.masked_dim = own_free[dim - batch - (side == 0 ? 0 : std::ssize(lhs_free))];
    plan.select = last;
    plan.select_dim = LongestDim(user);
    return;
  }
}

}  // namespace xla::cpu
