// PTX's arithmetic instructions on the host, for running GPU code without a GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace xla {

// An instruction with its types, rounding mode and flushing, packed so that generated code can pass it in a register.
enum class PtxInstruction : uint64_t {};

// `name` is an NVVM intrinsic's, without "llvm.nvvm.", such as "fma.rm.ftz.f" or "d2i.rn".
std::optional<PtxInstruction> FindNvvmIntrinsic(std::string_view name);
// One of the pieces of inline assembly in libdevice.
std::optional<PtxInstruction> FindInlinePtx(std::string_view text);

struct PtxResult {
  uint64_t first;
  uint64_t second = 0;  // Of the few that have two results.
};

// Operands and results are bits, with zeros above. An ".approx" instruction gives the rounded exact result, which is
// within the error that PTX allows it but need not be what a GPU gives.
PtxResult ApplyPtx(PtxInstruction instruction, uint64_t a, uint64_t b, uint64_t c, uint64_t d);

}  // namespace xla
