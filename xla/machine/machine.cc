#include "xla/machine/machine.h"

#include "xla/base/status.h"

namespace xla {

absl::StatusOr<Target> CpuTarget(std::string_view instruction_set) {
  const std::string_view name = instruction_set.empty() ? HostInstructionSets().back() : instruction_set;
  if (name == "baseline") return Target{};
  if (name == "avx2") return Target{.kind = Target::kAvx2, .vector_bytes = 32, .has_fma = true};
  if (name == "avx512") return Target{.kind = Target::kAvx512, .vector_bytes = 64, .has_fma = true};
  return InvalidArgument("unknown instruction set \"", name, "\"; choose baseline, avx2 or avx512");
}

Target PtxTarget(int compute_capability) {
  // A thread loads at most 16 bytes at once.
  return {.kind = Target::kPtx, .vector_bytes = 16, .has_fma = true, .compute_capability = compute_capability};
}

std::vector<std::string_view> HostInstructionSets() {
  std::vector<std::string_view> names = {"baseline"};
#ifdef __x86_64__
  // These levels are sets of feature flags, and include the operating system's support for the registers.
  if (__builtin_cpu_supports("x86-64-v3")) names.emplace_back("avx2");
  if (__builtin_cpu_supports("x86-64-v4")) names.emplace_back("avx512");
#endif
  return names;
}

}  // namespace xla
