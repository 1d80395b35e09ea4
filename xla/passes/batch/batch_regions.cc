#include "xla/passes/batch/batch_regions.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"

namespace xla {
namespace {

using enum HloOpcode;

constexpr int64_t kMinElementsPerUpdated = 4;

class BatchRegionFinder {
 public:
  BatchRegionFinder(const HloComputation& computation, const BatchDimensions& dimensions, Batch batch)
      : computation_(computation), dimensions_(dimensions), batch_(batch), facts_(computation.size()) {}

  std::vector<BatchRegion> Run() {
    for (const HloInstruction* x : computation_.instructions()) Place(*x);
    Use(*computation_.root(), -1);
    std::map<int, Instructions> by_level;
    for (HloInstruction* x : std::views::reverse(computation_.instructions())) {
      Trim(*x);
      if (Of(*x).role == kInRegion) by_level[Of(*x).level].push_back(x);
    }
    std::vector<BatchRegion> regions;
    for (auto& [level, own] : by_level) regions.push_back(Complete(level, std::move(own)));
    return regions;
  }

 private:
  enum Role : uint8_t { kOutside, kInRegion, kShared };
  struct Facts {
    Role role = kOutside;
    int level = 0;                // The first region that can make or use it.
    int level_outside = 0;        // The first before which the rest can.
    bool follows_kernel = false;  // Whether its region does more than elementwise work for it.
    bool is_used_inside = false, is_used_outside = false;
  };
  Facts& Of(const HloInstruction& x) { return facts_[x.id()]; }

  // What a view is a view of.
  const HloInstruction& Source(const HloInstruction& x) {
    const HloInstruction* source = &x;
    while (Of(*source).role == kShared && (source->Is(kBroadcast) || source->Is(kReshape))) source = source->operand(0);
    return *source;
  }

  bool HasBatch(const HloInstruction& x) const {
    const int64_t elements = std::ssize(x.shape().tuple_shapes());
    for (int64_t i = x.shape().IsTuple() ? 0 : -1; i < elements; ++i) {
      if (dimensions_.DimensionOf(x, i, batch_) >= 0) return true;
    }
    return false;
  }

  Role RoleOf(const HloInstruction& x) {
    if (x.Is(kGetTupleElement)) return Of(*x.operand(0)).role;
    if (x.Is(kParameter) || dimensions_.Mixes(x, batch_)) return kOutside;
    if (IsSharedByRegions(x)) return kShared;
    // Each block would copy its part of an array that can now be updated in place.
    if (IsUpdate(x) && Of(Source(*x.operand(0))).role == kOutside &&
        x.operand(0)->shape().elements() > kMinElementsPerUpdated * UpdateValues(x, 0).shape().elements())
      return kOutside;
    return !x.Is(kConstant) && HasBatch(x) ? kInRegion : kOutside;
  }

  void Place(const HloInstruction& x) {
    Facts facts = {.role = RoleOf(x)};
    if (x.HasSideEffect()) facts.level_outside = level_of_effects_;
    for (const HloInstruction* operand : x.operands()) {
      facts.level = std::max(facts.level, Of(*operand).level);
      facts.level_outside = std::max(facts.level_outside, Of(*operand).level_outside);
    }
    if (facts.role == kOutside) facts.level = facts.level_outside;
    if (facts.role == kInRegion) facts.level_outside = facts.level + 1;
    if (x.HasSideEffect()) level_of_effects_ = facts.level_outside;
    facts.follows_kernel =
        facts.role == kInRegion && !x.IsElementwise() && !x.Is(kSlice) && !x.Is(kTranspose) && !x.Is(kDynamicSlice);
    for (const HloInstruction* operand : x.operands())
      facts.follows_kernel |=
          facts.role != kOutside && Of(*operand).level == facts.level && Of(*operand).follows_kernel;
    Of(x) = facts;
  }

  // Leaves to its users what would be stored for them for no gain. Users come first.
  void Trim(const HloInstruction& x) {
    Facts& facts = Of(x);
    if (facts.role == kInRegion && !facts.is_used_inside && (x.IsElementwise() || !facts.follows_kernel)) {
      int64_t stored_instead = 0;
      for (const HloInstruction* operand : x.operands()) {
        const HloInstruction& source = Source(*operand);
        if (Of(source).role == kInRegion && !Of(source).is_used_outside) stored_instead += source.shape().bytes();
      }
      if (!facts.follows_kernel || stored_instead < x.shape().bytes()) facts.role = kOutside;
    }
    if (facts.role == kShared) return;
    for (const HloInstruction* operand : x.operands()) Use(*operand, facts.role == kInRegion ? facts.level : -1);
  }

  void Use(const HloInstruction& x, int level) {
    for (const HloInstruction* element : x.Is(kTuple) ? x.operands() : InstructionSpan()) Use(*element, level);
    Facts& source = Of(Source(x));
    (source.level == level ? source.is_used_inside : source.is_used_outside) = true;
  }

  BatchRegion Complete(int level, Instructions own) {
    BatchRegion region = {.inputs = {}, .instructions = std::move(own), .outputs = {}};
    absl::flat_hash_set<const HloInstruction*> added;
    for (size_t i = 0; i < region.instructions.size(); ++i) {
      HloInstruction* x = region.instructions[i];
      if (Of(*x).role == kInRegion && Of(*x).is_used_outside) region.outputs.push_back(x);
      for (HloInstruction* operand : x->operands()) {
        if ((Of(*operand).role == kInRegion && Of(*operand).level == level) || !added.insert(operand).second) continue;
        (Of(*operand).role == kShared ? region.instructions : region.inputs).push_back(operand);
      }
    }
    for (Instructions* list : {&region.inputs, &region.instructions, &region.outputs})
      std::ranges::sort(*list, {}, &HloInstruction::id);
    return region;
  }

  const HloComputation& computation_;
  const BatchDimensions& dimensions_;
  const Batch batch_;
  std::vector<Facts> facts_;  // By id.
  int level_of_effects_ = 0;
};

}  // namespace

bool IsSharedByRegions(const HloInstruction& x) {
  return x.Is(kTuple) || x.Is(kBroadcast) || x.Is(kReshape) || x.Is(kIota) || x.Is(kUninitialized) ||
         (x.Is(kConstant) && x.shape().IsArray() && x.dims().empty());
}

std::vector<BatchRegion> FindBatchRegions(const HloComputation& computation, const BatchDimensions& dimensions,
                                          Batch batch) {
  return BatchRegionFinder(computation, dimensions, batch).Run();
}

}  // namespace xla
