// The machines that code is generated for.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace xla {

struct Target {
  enum Kind : uint8_t { kBaseline, kAvx2, kAvx512, kPtx };
  Kind kind = kBaseline;
  int vector_bytes = 16;
  bool has_fma = false;
  int compute_capability = 0;  // Of kPtx, such as 80.
};

// "baseline", "avx2" or "avx512", whether or not the host has it; "" is the best that the host has.
absl::StatusOr<Target> CpuTarget(std::string_view instruction_set);
Target PtxTarget(int compute_capability);
// The names that the host can run, the best last.
std::vector<std::string_view> HostInstructionSets();

}  // namespace xla
