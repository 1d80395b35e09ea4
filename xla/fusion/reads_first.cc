#include "xla/fusion/reads_first.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/match.h"

namespace xla::loops {
namespace {

// These keep the time linear and the recursion shallow. A reader that is not found within them costs a copy.
constexpr int kMaxEdgesSearched = 1024;
constexpr int kMaxDepth = 32;

int MemoryOf(const HloInstruction* array) {
  while (array->Is(HloOpcode::kReshape) || array->Is(HloOpcode::kBitcast)) array = array->operand(0);
  return array->id();
}

class Orderer {
 public:
  Orderer(const HloComputation& computation, absl::Span<const Work> work, absl::Span<const int> providers,
          absl::Span<const int> order)
      : work_(work), needs_(work.size()), ranks_(work.size()), states_(work.size()), readers_(computation.size()) {
    for (int rank = 0; const int number : order) {
      ranks_[number] = rank++;
      for (const HloInstruction* input : work[number].inputs) {
        needs_[number].push_back(providers[input->id()]);
        if (work[number].only_renames) continue;
        readers_[MemoryOf(input)].push_back(number);
        if (!input->Is(HloOpcode::kTuple)) continue;
        for (const HloInstruction* element : input->operands()) readers_[MemoryOf(element)].push_back(number);
      }
    }
    int last_side_effect = -1;
    for (const HloInstruction* x : computation.instructions()) {
      if (!x->HasSideEffect()) continue;
      if (last_side_effect >= 0) needs_[providers[x->id()]].push_back(last_side_effect);
      last_side_effect = providers[x->id()];
    }
    for (const int number : order) Place(number, 0);
  }

  std::vector<PlacedWork> Result() && { return std::move(placed_); }

 private:
  enum State : uint8_t { kWaiting, kBeingPlaced, kPlaced };

  // All that it needs has been placed.
  void Place(int number, int depth) {
    if (states_[number] != kWaiting) return;
    states_[number] = kBeingPlaced;
    PlacedWork placed = {number, {}};
    for (const HloInstruction* array : work_[number].overwritten) {
      int budget = depth < kMaxDepth ? kMaxEdgesSearched : 0;
      for (const int reader : std::exchange(readers_[MemoryOf(array)], {})) {
        for (const int earlier : WithWhatItNeeds(reader, budget)) Place(earlier, depth + 1);
        if (states_[reader] == kPlaced) placed.readers.push_back(reader);
      }
    }
    states_[number] = kPlaced;
    placed_.push_back(std::move(placed));
  }

  // The work that is still waiting, in order. None if it needs an overwriter that is waiting for it.
  std::vector<int> WithWhatItNeeds(int reader, int& budget) const {
    if (states_[reader] != kWaiting) return {};
    std::vector<int> found = {reader};
    absl::flat_hash_set<int> seen;
    for (size_t next = 0; next < found.size(); ++next) {
      for (const int needed : needs_[found[next]]) {
        if (states_[needed] == kBeingPlaced || --budget < 0) return {};
        if (states_[needed] == kWaiting && seen.insert(needed).second) found.push_back(needed);
      }
    }
    std::ranges::sort(found, {}, [&](int number) { return ranks_[number]; });
    return found;
  }

  absl::Span<const Work> work_;
  std::vector<std::vector<int>> needs_;  // This and the next two are by work.
  std::vector<int> ranks_;
  std::vector<State> states_;
  std::vector<std::vector<int>> readers_;  // By instruction.
  std::vector<PlacedWork> placed_;
};

}  // namespace

std::vector<const HloInstruction*> OverwrittenArrays(const HloInstruction& x) {
  if (IsUpdate(x)) return {x.operands().begin(), x.operands().begin() + ArrayCount(x)};
  std::vector<const HloInstruction*> arrays;
  if (!IsControlFlow(x)) return arrays;
  const absl::flat_hash_set<Shape> results(x.shape().tuple_shapes().begin(), x.shape().tuple_shapes().end());
  for (const HloInstruction* state : x.operands()) {
    for (int64_t slot = 0; state->Is(HloOpcode::kTuple) && slot < state->operand_count(); ++slot) {
      if (x.Is(HloOpcode::kWhile) ? !IsInvariant(x, slot) : results.contains(state->operand(slot)->shape()))
        arrays.push_back(state->operand(slot));
    }
  }
  return arrays;
}

Work WorkOf(const HloInstruction& x) {
  return {{x.operands().begin(), x.operands().end()},
          OverwrittenArrays(x),
          x.Is(HloOpcode::kTuple) || x.Is(HloOpcode::kReshape) || x.Is(HloOpcode::kBitcast)};
}

std::vector<PlacedWork> PutReadsFirst(const HloComputation& computation, absl::Span<const Work> work,
                                      absl::Span<const int> providers, absl::Span<const int> order) {
  return Orderer(computation, work, providers, order).Result();
}

}  // namespace xla::loops
