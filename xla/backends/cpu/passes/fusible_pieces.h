#pragma once

#include "xla/ir/module.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

// Whether a pad or concatenate is better written piece by piece (see pieces_in_place.h) than computed in one loop nest,
// perhaps with its users.
bool IsWrittenInPieces(const Machine& machine, const HloInstruction& x, InstructionSpan users);

}  // namespace xla::cpu
