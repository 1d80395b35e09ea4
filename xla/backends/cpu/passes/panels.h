// Packs a matrix that many products read into the kernel's panels once, so that each of them reads it in place.
#pragma once

#include "xla/backends/cpu/passes/contractions.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// Whether the operand of a dot can be packed, and is so small that a copy does no harm.
bool CanPack(const HloInstruction& dot, int side, const Machine& machine);

// `operand`, which is like the dot's own, as [batch..., panels, summed..., columns of a panel]. A constant is
// packed now.
HloInstruction* PackPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* operand,
                           const Machine& machine);

// The dot of `other` with the panels, which is [batch..., free dimensions of other..., panels, columns of a panel].
HloInstruction* DotWithPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* other,
                              HloInstruction* panels);
// That in the form of the dot's own result.
HloInstruction* WithoutPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* result);

// Does so, before a loop, for the matrices that it does not change.
Pass PackInvariantMatrices(const Machine& machine, bool flush_subnormals);
// Does so for the constants that only one product reads.
Pass PackConstantMatrices(const Machine& machine);

}  // namespace xla::cpu
