// The levels of x86-64. As LLVM's processors, they are tuned for both Intel and AMD. As tests of the host, they include
// the operating system's support for the registers.
#include "xla/machine/machine.h"

namespace xla {
namespace {

constexpr std::string_view kTriple = "x86_64-unknown-linux-gnu";

constexpr Machine kMachines[] = {
    {
        .name = "baseline",
        .triple = kTriple,
        .processor = "x86-64",
        .runs_on_host = [] { return true; },
    },
    {
        .name = "avx2",
        .triple = kTriple,
        .processor = "x86-64-v3",
        .runs_on_host = [] { return __builtin_cpu_supports("x86-64-v3") != 0; },
        .microkernels = 1,
        .vector_bytes = 32,
        .has_fma = true,
        .has_rounding = true,
        .min_masked_bytes = 4,
        .converts_by_halves = true,
    },
    {
        .name = "avx512",
        .triple = kTriple,
        .processor = "x86-64-v4",
        .runs_on_host = [] { return __builtin_cpu_supports("x86-64-v4") != 0; },
        .microkernels = 2,
        .vector_bytes = 64,
        .vector_registers = 32,
        .has_fma = true,
        .has_rounding = true,
        .has_fast_gather = true,
        .min_masked_bytes = 1,
        .level2_bytes = 1 << 20,
    },
};

}  // namespace

absl::Span<const Machine> CpuMachines() { return kMachines; }

}  // namespace xla
