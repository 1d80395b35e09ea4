// A kLoop or kTile fusion as code for a CPU, cut into tasks that threads can share.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "xla/loop_ir/builder.h"
#include "xla/backends/cpu/schedule/lower_nest.h"

namespace xla::cpu {

class Kernel {
 public:
  Kernel(const HloInstruction& fusion, VectorUnit unit);
  ~Kernel();

  double cycles() const { return cycles_; }  // An estimate, for one thread.
  // 1 if the work does not repay threads. Depends on the fusion alone, so results do not depend on the threads.
  int64_t task_count() const { return is_serial_ ? 1 : task_count_; }
  // Whether a call has a fixed cost that is comparable to that of all tasks, so a thread should make only one.
  bool wants_one_call_per_thread() const { return owned_dim_ >= 0; }
  // Whether it takes task bounds and much stack, and so cannot be part of a larger function.
  bool needs_own_function() const { return task_count_ > 1 || is_tile_; }

  // The operand that an output updates in place, or -1. The output's buffer must hold that operand's value on entry.
  int UpdatedOperand(int output) const;
  bool CanOverwrite(int output, int operand) const;

  void Lower(Builder& builder, absl::Span<const Value> operands, absl::Span<const Value> outputs) const;

 private:
  void CutNest(const Schedule& schedule);
  void CutScatter();
  void CutTile();
  void CutLastDim(int64_t block, int64_t granule);
  Domain TaskDomain(Builder& builder, Value task) const;
  Array ScratchArray(Builder& builder, const Shape& shape, const Domain& rows) const;
  std::vector<std::pair<Array, Shape>> Upcoming(Builder& builder, const LoopNest& nest, const NestArrays& outer) const;
  void LowerTile(Builder& builder, const Domain& rows, const NestArrays& outer) const;

  const HloInstruction& fusion_;
  VectorUnit unit_;
  bool is_tile_;
  std::vector<std::unique_ptr<LoopNest>> nests_;
  double cycles_ = 0;
  int64_t task_count_ = 1;
  bool is_serial_ = false;  // Of a tile whose blocks do not repay threads.
  // A task has one position in each of these dimensions but the last, and there a block. The last block takes the rest.
  Ints cut_dims_;
  Ints extents_;  // Of the loops that cut_dims_ names.
  int64_t block_ = 1;
  int64_t owned_dim_ = -1;  // Of a scatter's outputs, if its tasks are their rows.
};

}  // namespace xla::cpu
