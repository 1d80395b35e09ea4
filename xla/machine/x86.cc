// The levels of x86-64. LLVM tunes each for both Intel and AMD. The test for a level also asks whether the operating
// system saves its registers.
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
        .converts_f16 = true,
        .converts_by_halves = true,
        .permutes = {"", "llvm.x86.avx2.permd", ""},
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
        .converts_f16 = true,
        .permutes = {"llvm.x86.avx512.permvar.hi.512", "llvm.x86.avx512.permvar.si.512",
                     "llvm.x86.avx512.permvar.di.512"},
        .max_shuffled_stride = 8,
        .level2_bytes = 1 << 20,
    },
};

}  // namespace

absl::Span<const Machine> CpuMachines() { return kMachines; }

void DetectExtensions(Machine& host) {
  if (host.name == "avx2") host.has_int8_dot = __builtin_cpu_supports("avxvnni");
  if (host.name != "avx512") return;
  host.has_int8_dot = __builtin_cpu_supports("avx512vnni");
  // Left off on Intel's, where it is not known to beat the two multiply-adds that it stands for.
  host.has_bf16_dot = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
}

}  // namespace xla
