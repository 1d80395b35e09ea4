#include "xla/backends/cuda/schedule/fusion_kernels.h"

#include <algorithm>

#include "xla/backends/cuda/schedule/row_schedule.h"
#include "xla/backends/cuda/schedule/schedules.h"
#include "xla/fusion/nest.h"

namespace xla::gpu {

bool IsSliceFusion(const HloInstruction& fusion) {
  const HloComputation& body = *fusion.callee();
  return fusion.as<FusionKind>(Attr::kFusionKind) == FusionKind::kInput &&
         std::ranges::none_of(body.instructions(), [](const auto* x) { return IsReduction(*x); }) &&
         std::ranges::all_of(body.root()->operands(), [](const auto* x) { return x->Is(HloOpcode::kSlice); });
}

FusionKernels::FusionKernels(const HloInstruction& fusion) : fusion_(fusion) {
  if (fusion.as<FusionKind>(Attr::kFusionKind) == FusionKind::kTile) {
    rows_ = std::make_unique<RowKernel>(fusion);
  } else if (!IsSliceFusion(fusion)) {
    nest_ = std::make_unique<loops::LoopNest>(fusion);
  }
}

FusionKernels::~FusionKernels() = default;

int FusionKernels::UpdatedOperand(int output) const {
  return nest_ && nest_->update() ? static_cast<int>(nest_->update()->operand(output)->integer(Attr::kIndex)) : -1;
}

bool FusionKernels::CanOverwrite(int output, int operand) const {
  return rows_ ? rows_->CanOverwrite(output, operand) : nest_ && nest_->CanOverwrite(output, operand);
}

void FusionKernels::Emit(const GpuOptions& options, KernelSequence& sequence) const {
  if (rows_) {
    rows_->Emit(sequence);
  } else if (!nest_) {
    EmitSlices(fusion_, sequence);
  } else if (nest_->is_scatter()) {
    EmitScatter(*nest_, options.deterministic_reductions, sequence);
  } else if (!nest_->reductions().empty()) {
    if (!TryEmitProduct(*nest_, sequence)) EmitReduction(*nest_, sequence);
  } else if (!TryEmitTranspose(*nest_, sequence)) {
    EmitLoop(*nest_, options.max_kernel_unroll_factor, sequence);
  }
}

}  // namespace xla::gpu
