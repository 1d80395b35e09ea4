// A fusion as kernels for a GPU.
#pragma once

#include <memory>

#include "xla/backends/cuda/schedule/kernel.h"
#include "xla/executable/compile_options.h"
#include "xla/ir/module.h"

namespace xla::loops {
class LoopNest;
}

namespace xla::gpu {

class RowKernel;

bool IsSliceFusion(const HloInstruction& fusion);

class FusionKernels {
 public:
  // Takes the fusions that passes/pipeline.h and passes/row_fusion.h describe.
  explicit FusionKernels(const HloInstruction& fusion);
  ~FusionKernels();

  // As in passes/memory/buffer_assignment.h.
  int UpdatedOperand(int output) const;
  bool CanOverwrite(int output, int operand) const;

  // Chooses a schedule.
  void Emit(const GpuOptions& options, KernelSequence& sequence) const;

 private:
  const HloInstruction& fusion_;
  // For a fusion of slices, both are null.
  std::unique_ptr<loops::LoopNest> nest_;
  std::unique_ptr<RowKernel> rows_;
};

}  // namespace xla::gpu
