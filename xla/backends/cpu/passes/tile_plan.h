// Decides what the loop over a region's tiles reads, computes and gives, what it packs beforehand, and what it masks.
#pragma once

#include <vector>

#include "xla/backends/cpu/passes/region.h"

namespace xla::cpu {

// What a dot does in each tile, besides being cut.
struct DotPlan {
  int packed_side = -1;
  int64_t panels = -1;  // This and `is_finite` are positions among the loop's inputs.
  // The kernel leaves out the ends of a dimension where `select` discards the results; or else where the operand on
  // `masked_side` is all zeros, if the other is finite.
  int masked_side = -1;
  int64_t masked_dim = 0;
  int select = -1;
  int64_t select_dim = 0;
  int64_t is_finite = -1;
};

// An array that the loop reads.
struct TileInput {
  enum Kind : uint8_t { kWhole, kPanels, kIsFinite } kind;
  const HloInstruction* x;
  const HloInstruction* dot = nullptr;  // Whose operand on `side` is packed.
  int side = 0;
};

class TilePlan {
 public:
  // `is_needed` is by id. It says what the later instructions need, and gets what the loop does.
  TilePlan(Region found, std::vector<bool>& is_needed, const Machine& machine);

  Region region;
  std::vector<std::vector<int>> users;  // By node, as are the next four. -1 stands for the rest of the computation.
  std::vector<bool> is_used;
  std::vector<bool> is_masked;  // Whether it follows from a mask, element by element.
  std::vector<DotPlan> dots;
  Ints input_of;
  std::vector<TileInput> inputs;
  std::vector<int> outputs;

 private:
  int64_t AddInput(TileInput input);
  void PlanPanels(int number, const Machine& machine);
  bool IsMask(const Region::Node& node) const;
  void PlanMasks();
  void MaskResults(int number);
};

}  // namespace xla::cpu
