// A part of a computation that is best done one tile at a time: around a product, wherever a large array is
// made only to be used up. The scores of an attention are such an array, and so are the hidden layer of a perceptron, a
// table of distances, and weights that are dequantised for one product.
//
// That array is the region's anchor, and those that are about as large are wide. A region grows from the anchor through
// the users of wide arrays, as long as they work piece by piece along the dimensions that are cut
// (analysis/dimensions.h). It also takes in the producers that nothing else needs, and those that are cheaper to repeat
// than to store.
#pragma once

#include <optional>
#include <vector>

#include "xla/backends/cpu/passes/contractions.h"

namespace xla::cpu {

// For each dimension of an array, the dimension of the anchor that it is cut like, or kUncut.
using Labels = Ints;
inline constexpr int64_t kUncut = -1;

struct Region {
  // One tile of an instruction's value.
  struct Node {
    HloInstruction* x;
    Labels labels;
    std::vector<int> operands = {};
    Ints summed = {};        // The labels that its operands have and it lacks. Its tiles are then partial results.
    bool is_input = false;   // Whether it is a part of an array from outside.
    bool is_member = false;  // Whether it follows from the anchor, so that the rest can have it only from the region.
    bool is_wide = false;
    bool is_rematerialized = false;  // Whether whoever needs it had better compute it again than have it stored.
    bool is_repeated = false;        // Whether it may be computed twice, and so must round alike in any tile.
    bool is_formula = false;         // Whether it is made of small arrays and positions, by a few cheap operations.
  };
  struct Cut {
    int64_t label, extent, block;
  };

  // Whether the rest of the computation, if it needs a member, makes it of the member's operand. A view costs nothing
  // there, unless a product can write it. What is rematerialized becomes part of another region.
  bool IsMadeOutside(const Node& node) const;
  // Whether it is a dot that the kernel may take with its instructions for bf16.
  bool IsNarrowProduct(const Node& node) const;

  std::vector<Node> nodes;        // Operands first.
  std::vector<Cut> cuts;          // Only the last has blocks of more than one.
  int first_id = 0, last_id = 0;  // Of the members. Those of one round's regions do not overlap.
};

// Whether it is a view of its one operand.
bool IsRearranged(const HloInstruction& x);

// What is known of a computation's instructions, by id.
struct RegionFacts {
  RegionFacts(const HloComputation& computation, const Surroundings& where);

  // Whether it can be computed from far smaller arrays.
  bool IsExpansion(const HloInstruction& x) const;
  bool IsFormula(const HloInstruction& x) const;
  bool IsRematerialized(const HloInstruction& x) const;

  InstructionSpan instructions;
  std::vector<Instructions> users;
  std::vector<bool> is_claimed;  // Whether it is a member of an earlier region.
  int64_t huge_bytes;
  std::vector<bool> is_product;
  std::vector<bool> is_used_up;  // Whether all that is made of it ends in far smaller products and reductions.
  Ints source_elements;          // The largest of the arrays that it would be computed from.
  std::vector<int> cost;         // Of computing an element from those.
};

// The region of an anchor whose `dims` are cut, with no member below the id `floor`, and with no cuts chosen yet.
std::optional<Region> GrowRegion(const RegionFacts& facts, HloInstruction& anchor, int floor, IntSpan dims);

}  // namespace xla::cpu
