// A kLoop or kTile fusion with its schedule, as code for a CPU.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/backends/cpu/schedule/lower_nest.h"

namespace xla::cpu {

class Kernel {
 public:
  Kernel(const HloInstruction& fusion, const Machine& machine, Site site);
  ~Kernel();

  const Schedule& schedule() const { return schedule_; }
  // Chooses the loops again for short code, and keeps the tasks.
  void MakeCompact();
  // A rough count of the operations in its code.
  double size() const;
  int64_t task_count() const { return cut_.is_serial ? 1 : cut_.count; }
  // Has one thread do all the tasks.
  void MakeSerial() { schedule_.tasks.is_serial = true; }
  // Whether a call has a fixed cost that is comparable to that of all tasks, so a thread should make only one.
  bool wants_one_call_per_thread() const { return cut_.owned_dim >= 0; }
  // Whether it takes task bounds and much stack, and so cannot be part of a larger function.
  bool needs_own_function() const { return cut_.count > 1 || is_tile_; }

  // The operand that an output updates in place, or -1. The output's buffer must hold that operand's value on entry.
  int UpdatedOperand(int output) const;
  bool CanOverwrite(int output, int operand) const;

  void Lower(Builder& builder, absl::Span<const Value> operands, absl::Span<const Value> outputs) const;

 private:
  TaskPlace PlaceOf(Builder& builder, Value task) const;
  Array ScratchArray(Builder& builder, const Shape& shape, const TaskPlace& rows) const;
  std::vector<std::pair<Array, Shape>> Upcoming(Builder& builder, const LoopNest& nest, const TaskPlace& rows,
                                                const NestArrays& outer) const;
  void LowerTile(Builder& builder, const TaskPlace& rows, const NestArrays& outer) const;

  const HloInstruction& fusion_;
  const Machine& machine_;
  bool is_tile_;
  std::vector<std::unique_ptr<LoopNest>> nests_;
  Schedule schedule_;
  const TaskCut& cut_ = schedule_.tasks;
};

using Kernels = absl::flat_hash_map<const HloInstruction*, std::unique_ptr<Kernel>>;  // By fusion.

}  // namespace xla::cpu
