#pragma once

#include "xla/ir/module.h"
#include "xla/machine/machine.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// Whether a pad or concatenate is better written piece by piece (see pieces_in_place.h) than computed in one loop nest,
// perhaps with its users.
bool IsWrittenInPieces(const Machine& machine, const HloInstruction& x, InstructionSpan users);

// Has one pass over memory make an array that would take several: an update of nearly all of an array becomes a select,
// and a concatenate of pieces that read the same array becomes a stack.
Pass JoinPieces(const Machine& machine);

}  // namespace xla::cpu
