// One kernel for several nests that work row by row, as those of a softmax or a layer norm do. A team of threads holds
// a row in its registers, so what passes between the nests never goes to memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "xla/backends/cuda/schedule/kernel.h"
#include "xla/fusion/nest.h"

namespace xla::gpu {

struct Rows {
  int64_t count;
  int64_t length;
  bool operator==(const Rows&) const = default;
};

// The rows that a nest reduces, if they are short enough for a block to hold.
std::optional<Rows> ReducedRows(const loops::LoopNest& nest);
// What a nest adds to the code for one element, if it reduces these rows or has an iteration for each of their elements
// or for each of them, and walks through memory in their order.
std::optional<int64_t> CostOnRows(const loops::LoopNest& nest, Rows rows);
// Whether each iteration of such a nest reads only its own element of an operand, or only that of its row.
bool ReadsOwnPlace(const loops::LoopNest& nest, Rows rows, int operand);

// For a kTile fusion of such nests, with {count, length} in Attr::kSharedLoops.
class RowKernel {
 public:
  explicit RowKernel(const HloInstruction& fusion);

  bool CanOverwrite(int output, int operand) const;
  void Emit(KernelSequence& sequence) const;

 private:
  const HloInstruction& fusion_;
  Rows rows_;
  std::vector<std::unique_ptr<loops::LoopNest>> nests_;
};

}  // namespace xla::gpu
