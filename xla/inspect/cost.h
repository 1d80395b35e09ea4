// How much arithmetic and memory traffic the instructions of an optimised program stand for.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/ir/module.h"

namespace xla {

struct Cost {
  // As in XLA: each operation on an element, integers included, with a multiply-add as two. Sorts, and custom calls
  // that no backend made, have none.
  double flops = 0;
  double double_flops = 0;     // Those of them that are on f64.
  double transcendentals = 0;  // exp, sqrt and the like, which are not among the flops.
  // Each element that is read or written counts once, and what stays inside a fusion does not count.
  double bytes = 0;

  void Add(const Cost& other, double times = 1);
};

class CostModel {
 public:
  // How many of a loop's trips count: one, as in XLA, or all if their number is known.
  enum class Trips : uint8_t { kOne, kKnown };

  // The module must outlive the model.
  CostModel(const HloModule& module, Trips trips);

  // A conditional counts as its dearest branch.
  Cost Of(const HloInstruction& instruction) const;
  const Cost& Of(const HloComputation& computation) const { return summaries_.at(&computation).in_sequence; }

 private:
  struct Summary {
    Cost in_sequence;                // With each instruction on its own.
    Cost fused;                      // As one fusion, which computes only the elements that its results need.
    std::vector<double> parameters;  // How many elements of each that fusion reads.
  };

  // For `needed` of the instruction's elements. It leaves out the bytes.
  Cost Arithmetic(const HloInstruction& instruction, double needed) const;
  void Fuse(const HloComputation& computation, Summary& summary) const;

  Trips trips_;
  absl::flat_hash_map<const HloComputation*, Summary> summaries_;
};

}  // namespace xla
