// The levels of x86-64. LLVM tunes each for both Intel and AMD. The test for a level also asks whether the operating
// system saves its registers.
#include "xla/machine/machine.h"

#ifdef __x86_64__
#define XLA_X86_HOST(question, name) (__builtin_cpu_##question(name) != 0)
#else
#define XLA_X86_HOST(question, name) false
#endif

namespace xla {
namespace {

constexpr std::string_view kTriple = "x86_64-unknown-linux-gnu";

constexpr Machine kMachines[] = {
    {
        .name = "baseline",
        .triple = kTriple,
        .processor = "x86-64",
        .runs_on_host = [] { return XLA_X86_HOST(supports, "sse2"); },
    },
    {
        .name = "avx2",
        .triple = kTriple,
        .processor = "x86-64-v3",
        .runs_on_host = [] { return XLA_X86_HOST(supports, "x86-64-v3"); },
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
        .runs_on_host = [] { return XLA_X86_HOST(supports, "x86-64-v4"); },
        .microkernels = 2,
        .vector_bytes = 64,
        .vector_registers = 32,
        .has_fma = true,
        .has_rounding = true,
        .has_float_fields = true,
        .has_fast_gather = true,
        .min_masked_bytes = 1,
        .converts_f16 = true,
        .permutes = {"llvm.x86.avx512.permvar.hi.512", "llvm.x86.avx512.permvar.si.512",
                     "llvm.x86.avx512.permvar.di.512"},
        .max_shuffled_stride = 8,
        .min_transposed_bytes = 36,
        .level2_bytes = 1 << 20,
        .streamed_rows = 64,
    },
};

}  // namespace

absl::Span<const Machine> X86Machines() { return kMachines; }

void DetectX86Extensions(Machine& host) {
  if (host.name == "avx2") host.has_int8_dot = XLA_X86_HOST(supports, "avxvnni");
  if (host.name != "avx512") return;
  host.has_int8_dot = XLA_X86_HOST(supports, "avx512vnni");
  // Left off on Intel's, where it is not known to beat the two multiply-adds that it stands for.
  host.has_bf16_dot = XLA_X86_HOST(supports, "avx512bf16") && XLA_X86_HOST(is, "amd");
}

}  // namespace xla
