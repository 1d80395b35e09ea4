#include "xla/backends/cpu/schedule/heat.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "xla/analysis/match.h"
#include "xla/backends/cpu/schedule/library_steps.h"

namespace xla::cpu {
namespace {

constexpr int64_t kMinHotTrips = 8;
constexpr int64_t kMaxHotInstructions = 1200;  // In all. Their longer code adds some tens of milliseconds at most.

// Of a run's time. Compact code is seldom a third slower, and these estimates are upper bounds.
constexpr double kColdShare = 0.08;
// What is assumed of a loop that has no count, and of threads, whose number must not change the code.
constexpr double kFewestTrips = 2;
constexpr double kSpeedUp = 4;

// An upper bound on the share of a run that each fusion takes.
class Shares {
 public:
  Shares(const HloModule& module, const Kernels& kernels, const Machine& machine)
      : kernels_(kernels), machine_(machine) {
    const std::vector<HloComputation*> computations = ControlFlowComputations(module);
    for (const HloComputation* computation : std::views::reverse(computations)) {
      double cycles = 1;
      for (const HloInstruction* x : computation->instructions()) cycles += LeastCycles(*x);
      least_cycles_[computation] = cycles;
    }
    rates_[module.entry_computation()] = 1 / least_cycles_[module.entry_computation()];
    for (const HloComputation* computation : computations) {
      for (const HloInstruction* x : computation->instructions()) PassOn(rates_[computation], *x);
    }
  }

  double Of(const HloInstruction& fusion, const HloComputation& parent) const {
    return rates_.at(&parent) * LeastCycles(fusion);
  }

 private:
  double LeastCycles(const HloInstruction& x) const {
    if (x.Is(HloOpcode::kFusion)) {
      const Kernel& kernel = *kernels_.at(&x);
      return kernel.schedule().cycles / (kernel.task_count() > 1 ? kSpeedUp : 1) + kernel.size();
    }
    if (x.Is(HloOpcode::kWhile))
      return std::max(static_cast<double>(x.integer(Attr::kTripCount)), kFewestTrips) * CyclesOfTrip(x);
    if (x.Is(HloOpcode::kConditional))
      return std::ranges::min(x.callees() | std::views::transform([&](auto* c) { return least_cycles_.at(c); }));
    const double cycles = IsStep(x) ? CyclesOfStep(x, machine_) : 0;
    return std::isfinite(cycles) ? cycles / kSpeedUp : 0;
  }

  double CyclesOfTrip(const HloInstruction& loop) const {
    return least_cycles_.at(loop.callee(0)) + least_cycles_.at(loop.callee(1));
  }

  // A computation runs no more often than its caller makes it, nor than its own time allows.
  void PassOn(double rate, const HloInstruction& x) {
    if (x.Is(HloOpcode::kWhile)) {
      const auto trips = static_cast<double>(x.integer(Attr::kTripCount));
      for (const HloComputation* callee : x.callees()) rates_[callee] = trips > 0 ? rate * trips : 1 / CyclesOfTrip(x);
    } else if (x.Is(HloOpcode::kConditional)) {
      for (const HloComputation* branch : x.callees()) rates_[branch] = std::min(rate, 1 / least_cycles_.at(branch));
    }
  }

  const Kernels& kernels_;
  const Machine& machine_;
  absl::flat_hash_map<const HloComputation*, double> least_cycles_;  // Of one call.
  absl::flat_hash_map<const HloComputation*, double> rates_;         // The most calls for each cycle of a run.
};

}  // namespace

absl::flat_hash_set<const HloComputation*> HotComputations(const HloModule& module) {
  absl::flat_hash_set<const HloComputation*> hot;
  int64_t budget = kMaxHotInstructions;
  const std::vector<HloComputation*> computations = ControlFlowComputations(module);
  for (const HloComputation* computation : std::views::reverse(computations)) {
    for (const HloInstruction* loop : computation->instructions()) {
      const int64_t trips = loop->integer(Attr::kTripCount);
      if (!loop->Is(HloOpcode::kWhile) || (trips > 0 && trips < kMinHotTrips)) continue;
      int64_t size = 0;
      for (const HloInstruction* x : loop->callee(1)->instructions())
        size += x->Is(HloOpcode::kFusion) ? x->callee()->size() : 0;
      if (size > budget) continue;
      budget -= size;
      hot.insert(loop->callees().begin(), loop->callees().end());
    }
  }
  return hot;
}

Instructions ColdFusions(const HloModule& module, const Kernels& kernels, const Machine& machine) {
  // Equal kernels share their code, so they are cold or not together. Their size and their time tell them.
  struct Candidate {
    Instructions fusions;
    double share, size;
  };
  const Shares shares(module, kernels, machine);
  std::vector<Candidate> candidates;
  absl::flat_hash_map<std::pair<double, double>, size_t> places;
  for (const HloComputation* computation : ControlFlowComputations(module)) {
    for (HloInstruction* x : computation->instructions()) {
      if (!x->Is(HloOpcode::kFusion)) continue;
      const Kernel& kernel = *kernels.at(x);
      // Inlined code is not shared.
      const size_t place =
          !kernel.needs_own_function()
              ? candidates.size()
              : places.try_emplace({kernel.size(), kernel.schedule().cycles}, candidates.size()).first->second;
      if (place == candidates.size()) candidates.push_back({{}, 0, kernel.size()});
      candidates[place].fusions.push_back(x);
      candidates[place].share += shares.Of(*x, *computation);
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& c) { return c.share / c.size; });
  Instructions cold;
  double left = kColdShare;
  for (const Candidate& candidate : candidates) {
    if (candidate.share > left) continue;
    left -= candidate.share;
    cold.insert(cold.end(), candidate.fusions.begin(), candidate.fusions.end());
  }
  return cold;
}

}  // namespace xla::cpu
