// What the instructions of a program's control flow become on a CPU, what they cost, and where their values lie.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "xla/backends/cpu/runtime/plan.h"
#include "xla/backends/cpu/schedule/kernel.h"
#include "xla/passes/memory/buffer_assignment.h"

namespace xla::cpu {

class ProgramSchedule : private InPlaceRules {
 public:
  // Of a computation with its callees.
  struct Totals {
    int64_t size = 0;  // Of the code that would be inline.
    double cycles = 0;
    bool is_serial = true;  // Whether none of it is cut into tasks.
    bool is_pure = true;    // Whether it only computes.
  };
  struct Writes {
    std::set<int> computed;
    std::set<int> copied;
    std::set<int> replaced;  // Those that are computed whole, and not updated in place.
  };
  static constexpr int64_t kMaxInlineSize = 2500;  // Of a body, in HLO instructions.

  // The lists that the actions refer to go into `plan`.
  ProgramSchedule(const Machine& machine, Plan& plan) : machine_(machine), plan_(plan) {}

  absl::Status Make(const HloModule& module);

  const Machine& machine() const { return machine_; }
  const Plan& plan() const { return plan_; }
  BufferAssignment& buffers() { return buffers_; }
  const Kernel& KernelOf(const HloInstruction& fusion) const { return *kernels_.at(&fusion); }
  // Null unless the runtime does it as a step.
  const Step::Action* ActionOf(const HloInstruction& x) const;
  const Totals& TotalsOf(const HloComputation& computation) const { return totals_.at(&computation); }

  const std::vector<int>& BuffersOf(const HloInstruction& x) const { return buffers_.leaves.at(&x); }
  std::vector<int> OperandBuffers(const HloInstruction& x) const;
  absl::Span<const BufferCopy> CopiesBefore(const HloInstruction& x) const;
  absl::Span<const BufferCopy> CopiesAfter(const HloComputation& computation) const;
  // Adds the buffers that a computation and its callees write.
  void CollectWrites(const HloComputation& computation, Writes& written) const;

  // Whether one thread does all of a loop, or of an update that is long enough to touch much of its array.
  bool IsSerialUpdate(const HloInstruction& x) const;

 private:
  int UpdatedOperand(const HloInstruction& fusion, int output) const override;
  bool CanOverwrite(const HloInstruction& fusion, int output, int operand) const override;
  int64_t MaxBytesInRegisters() const override { return 2 * int64_t{machine_.vector_bytes}; }

  void ScheduleFusions(const HloComputation& computation, Heat heat);
  void KeepFillsNearTheirUpdates(const HloComputation& computation);
  double CyclesOf(absl::Span<const BufferCopy> copies) const;
  absl::Status Survey(const HloComputation& computation);

  const Machine& machine_;
  Plan& plan_;
  Kernels kernels_;
  absl::flat_hash_map<const HloInstruction*, Step::Action> actions_;
  absl::flat_hash_map<const HloComputation*, Totals> totals_;
  absl::flat_hash_set<const HloComputation*> among_threaded_;
  BufferAssignment buffers_;
};

// With the last test of the condition. Infinite if they are not known.
double TripsOf(const HloInstruction& loop);

}  // namespace xla::cpu
