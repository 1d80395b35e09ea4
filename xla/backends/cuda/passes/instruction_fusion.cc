#include "xla/backends/cuda/passes/instruction_fusion.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/backends/cuda/passes/layouts.h"
#include "xla/emit/make.h"
#include "xla/fusion/fuse_loops.h"
#include "xla/fusion/nest.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

// Time is counted in arithmetic instructions. An H100 runs about 30e12 of them a second and moves 3e12 bytes.
constexpr double kOperationsPerByte = 10;
// A launch takes about 2 us, which is 60e6. This is less, since a stored value often shares the launch of another.
constexpr double kOperationsPerLaunch = 10e6;
// A load from the cache, with its address, costs as much.
constexpr int kFreeCost = 3;
// Every copy is compiled, so long formulas are stored however few their elements.
constexpr int kMaxRepeatedCost = 48;
// Beyond this, a kernel takes longer than its launch, and an unrelated one only adds to its registers.
constexpr int64_t kMaxUnrelatedIterations = 1 << 19;

// A concatenate in a fusion computes every piece for each element.
constexpr int64_t kMaxPiecesAtAnySize = 3;
constexpr int64_t kMaxElementsOfManyPieces = 1 << 20;
constexpr int64_t kMaxPieces = 128;
constexpr size_t kPiecesInGroup = 32;

class FuseByCost : public loops::FusionRules {
 public:
  bool PartitionsLoops() const override { return false; }
  bool MayShareLoops(const HloInstruction&, const HloInstruction&) const override { return true; }
  explicit FuseByCost(bool may_duplicate) : may_duplicate_(may_duplicate) {}

  bool ShouldRecompute(const loops::Recomputation& recomputation) const override {
    const Shape& shape = recomputation.value.shape();
    const double repeats = recomputation.evaluations - static_cast<double>(shape.elements());
    if (recomputation.is_stored) return false;
    if (repeats <= 0) return true;
    if (!may_duplicate_ || recomputation.cost > kMaxRepeatedCost) return false;
    const double storing = kOperationsPerLaunch + 2 * kOperationsPerByte * static_cast<double>(shape.bytes());
    return recomputation.cost <= kFreeCost || repeats * recomputation.cost <= storing;
  }
  bool JoinsUnrelated(const loops::Stage& stage) const override {
    return !IsReduction(*stage.root) && Product(stage.space.extents) <= kMaxUnrelatedIterations;
  }
  std::optional<size_t> MaxBuffers() const override { return kMaxOperandsAndOutputsPerFusion; }

 private:
  bool may_duplicate_;
};

// Only a module on which the passes before this one have not run fails the test.
bool CanFuse(const HloComputation& computation) {
  const auto is_empty = [](const HloInstruction* x) { return x->shape().IsArray() && x->shape().elements() == 0; };
  const auto gives_arrays = [](const HloInstruction* x) { return IsComputedByLoops(*x) && x->shape().IsTuple(); };
  return !gives_arrays(computation.root()) && std::ranges::none_of(computation.instructions(), [&](const auto* x) {
    return (IsComputedByLoops(*x) && (is_empty(x) || std::ranges::any_of(x->operands(), is_empty))) ||
           (!x->Is(kGetTupleElement) && std::ranges::any_of(x->operands(), gives_arrays));
  });
}

bool IsTooWide(const HloInstruction* x) {
  constexpr int kMaxViewsFollowed = 8;
  if (!x->Is(kConcatenate) || x->operand_count() < kMaxOperandsAndOutputsPerFusion) return false;
  absl::flat_hash_set<const HloInstruction*> sources;
  for (const HloInstruction* piece : x->operands()) {
    for (int i = 0; i < kMaxViewsFollowed && loops::IsView(*piece) && piece->operand_count() == 1; ++i)
      piece = piece->operand(0);
    sources.insert(piece);
  }
  return x->operand_count() > kMaxPieces || sources.size() >= kMaxOperandsAndOutputsPerFusion;
}

HloInstruction* ConcatenateInGroups(const HloInstruction& concatenate, Emitter& e) {
  Instructions pieces(concatenate.operands().begin(), concatenate.operands().end());
  while (pieces.size() > kPiecesInGroup) {
    Instructions groups;
    for (size_t first = 0; first < pieces.size(); first += kPiecesInGroup) {
      groups.push_back(MakeConcatenate(e, InstructionSpan(pieces).subspan(first, kPiecesInGroup),
                                       concatenate.integer(Attr::kDimension)));
    }
    pieces = std::move(groups);
  }
  return e.Copy(concatenate, pieces);
}

// The fusion takes its origin from its last output, and keeps the place of that in the source.
void NameIfSeveral(const loops::FusionGroup& group) {
  HloInstruction& last = *group.outputs.back();
  const auto is_another = [&](const HloInstruction* x) {
    const bool is_trivial = x->Is(kConstant) || x->Is(kGetTupleElement) || x->Is(kBitcast) ||
                            (x->Is(kBroadcast) && x->operand(0)->Is(kConstant));
    return x != &last && !is_trivial && (!x->origin() || x->origin() != last.origin());
  };
  if (std::ranges::none_of(group.members, is_another)) return;
  auto origin = std::make_shared<Origin>(last.origin() ? *last.origin() : Origin());
  origin->name = OpcodeName(kFusion);
  last.set_origin(std::move(origin));
}

}  // namespace

bool IsWrittenInPieces(const HloInstruction& instruction, InstructionSpan) {
  return instruction.Is(kConcatenate) && instruction.operand_count() > kMaxPiecesAtAnySize &&
         instruction.shape().elements() > kMaxElementsOfManyPieces;
}

bool Fuse(HloModule& module, HloComputation& computation, const loops::FusionRules& rules) {
  const bool removed = computation.RemoveDeadInstructions();
  if (!CanFuse(computation)) return removed;
  if (std::ranges::any_of(computation.instructions(), IsTooWide)) {
    Rewrite(module, computation,
            [](HloInstruction& x, Emitter& e) { return IsTooWide(&x) ? ConcatenateInGroups(x, e) : nullptr; });
  }
  std::vector<loops::FusionGroup> groups = loops::FindNests(computation, rules);
  if (groups.empty()) return removed;
  for (loops::FusionGroup& group : groups) {
    const bool reduces = std::ranges::any_of(group.members, [](const auto* x) { return IsReduction(*x); });
    group.attributes.SetInt(Attr::kFusionKind, reduces ? FusionKind::kInput : FusionKind::kLoop);
    NameIfSeveral(group);
  }
  loops::OutlineGroups(module, computation, std::move(groups));
  return true;
}

absl::StatusOr<bool> GpuInstructionFusion::Run(HloModule* module) const {
  bool changed = false;
  for (HloComputation* computation : ArrayComputations(*module))
    changed = Fuse(*module, *computation, FuseByCost(may_duplicate_)) || changed;
  module->RemoveDeadComputations();
  return changed;
}

Pass GpuInstructionFusion::AsPass() const {
  return {"fusion", [fusion = *this](HloModule& module) { return fusion.Run(&module); }};
}

}  // namespace xla::gpu
