#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace xla {

class CompileObserver;
class Interruption;

// Each is set by the flag --xla_gpu_NAME.
struct GpuOptions {
  bool ftz = false;
  bool deterministic_reductions = false;
  bool crash_on_verification_failures = false;
  int max_kernel_unroll_factor = 4;
};

// How a CPU runs generated code. The last two are for tests.
enum class Tier : uint8_t { kAutomatic, kCompiled, kInterpreted };

struct CompileOptions {
  // "avx512", "avx2", "baseline" or "neon"; for a GPU, "sm_80" and the like. Empty means the host's best.
  std::string instruction_set;
  bool flush_subnormals = false;
  // A folder for the program after each pass, the generated code and each phase's time (--xla_dump_to).
  std::string dump_to;
  std::vector<std::string> disabled_passes;  // --xla_disable_hlo_passes
  bool disable_all_passes = false;           // --xla_disable_all_hlo_passes
  std::vector<std::string> only_passes;      // --xla_enable_hlo_passes_only; if empty, all.
  GpuOptions gpu;
  Tier tier = Tier::kAutomatic;
  CompileObserver* observer = nullptr;   // Is shown each stage and its time.
  Interruption* interruption = nullptr;  // Is asked, now and then, whether to give up.
  // Runs the verifier after every pass, so that its error names the pass.
  bool verify_passes = false;
};

}  // namespace xla
