#include "xla/machine/machine.h"

namespace xla {

Machine NvptxMachine(int compute_capability) {
  return {
      .name = "ptx",
      .triple = "nvptx64-nvidia-cuda",
      .processor = "sm_",
      .is_gpu = true,
      .compute_capability = compute_capability,
      .vector_bytes = 16,  // The most that a thread loads at once.
      .has_fma = true,
      .has_rounding = true,
      .has_ieee_extremes = true,
      .converts_f16 = true,
  };
}

}  // namespace xla
