// The emitter behind Simplify, and the rules that it applies. An instruction's operands are in normal form when it is
// made, and whatever a rule makes goes through the rules again, so one walk does nearly all the work.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/passes/rewriter.h"

namespace xla {

// What the walks of one run of the pass share.
struct FoldingState {
  bool flush_subnormals;
  int64_t work_left;  // In elements that the evaluator reads or writes.
};

class Simplifier final : public Emitter {
 public:
  // `counters` bounds the elements of the computation's parameter, if it is the body of a loop.
  Simplifier(HloModule& module, HloComputation& computation, FoldingState& folding, const SlotRanges& counters);

  HloInstruction* Add(std::unique_ptr<HloInstruction> instruction) override;

  // Says how many users the next instruction to be added had before this walk. Without it, many are assumed.
  void ExpectUsers(int count) { expected_users_ = count; }
  bool HasOneUser(const HloInstruction& instruction) const { return users_[instruction.id()] == 1; }
  // For an instruction that has been added, and whose type has a range.
  const ValueRange& RangeOf(const HloInstruction& instruction) const { return ranges_[instruction.id()]; }
  FoldingState& folding() const { return folding_; }
  // Whether rules led to one another so often that some were not followed to the end.
  bool was_cut_short() const { return was_cut_short_; }

 private:
  struct SameValueHash {
    size_t operator()(const HloInstruction* instruction) const;
  };
  struct SameValue {
    bool operator()(const HloInstruction* a, const HloInstruction* b) const;
  };
  static constexpr int kManyUsers = 2;

  HloInstruction* ApplyRules(const HloInstruction& instruction);
  HloInstruction* Append(std::unique_ptr<HloInstruction> instruction);
  ValueRange NewRange(const HloInstruction& instruction) const;

  FoldingState& folding_;
  const SlotRanges& counters_;
  absl::flat_hash_set<HloInstruction*, SameValueHash, SameValue> values_;
  std::vector<ValueRange> ranges_;  // By id.
  std::vector<int64_t> users_;      // By id.
  int expected_users_ = kManyUsers;
  int depth_ = 0;
  bool was_cut_short_ = false;
};

// Returns what replaces `instruction`, which is not in the computation yet. Or returns null, having made nothing.
using Rule = HloInstruction*(const HloInstruction& instruction, Simplifier& s);
struct OpcodeRule {
  HloOpcode opcode;
  Rule* apply;
};

// In the order in which they are tried. Those after RemoveEmptyArrays see no empty array.
Rule RemoveEmptyArrays;    // empty.cc
Rule SimplifyElementwise;  // shapes.cc
Rule FoldConstants;        // constants.cc
absl::Span<const OpcodeRule> ArithmeticRules();
absl::Span<const OpcodeRule> FloorDivisionRules();
absl::Span<const OpcodeRule> ShapeRules();
absl::Span<const OpcodeRule> IndexingRules();
absl::Span<const OpcodeRule> ReductionRules();

// Shared by the families.
HloInstruction* MakeInteger(Emitter& e, const Shape& shape, WideInt value);

}  // namespace xla
