// Armv8.0 with NEON, which every AArch64 processor has. Its costs are the defaults: none has been measured.
#include "xla/machine/machine.h"

namespace xla {

absl::Span<const Machine> Aarch64Machines() {
  static constexpr Machine kNeon[] = {{
      .name = "neon",
      .triple = "aarch64-unknown-linux-gnu",
      .processor = "generic",
      .runs_on_host = [] { return CpuMachines()[0].name == "neon"; },
      .vector_registers = 32,
      .has_fma = true,
      .has_rounding = true,
      .has_ieee_extremes = true,
      .converts_f16 = true,
      .level1_bytes = 64 << 10,
      .level2_bytes = 1 << 20,
  }};
  return kNeon;
}

}  // namespace xla
