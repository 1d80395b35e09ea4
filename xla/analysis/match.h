// Questions that passes ask about instructions.
#pragma once

#include <cstdint>
#include <optional>

#include "xla/ir/module.h"

namespace xla {

// Holds every value of every integer type, and their sums.
using WideInt = __int128;

// A while or a conditional.
bool IsControlFlow(const HloInstruction& instruction);
bool IsReduction(const HloInstruction& instruction);
bool IsUpdate(const HloInstruction& instruction);
// Of an update: the values that it writes into its `i`th array.
const HloInstruction& UpdateValues(const HloInstruction& update, int64_t i);
// The size of each of a scatter's windows, in the dimensions of its arrays.
Ints WindowOfScatter(const HloInstruction& scatter);
// The number of arrays that a reduce, reduce-window or scatter works on at once.
int64_t ArrayCount(const HloInstruction& instruction);
// Whether the result follows from the operands alone, in bounded time and without failing.
bool IsPlainFunction(const HloInstruction& instruction);

// The value of a scalar constant or of a broadcast of one, or null.
const Literal* SplatValue(const HloInstruction& instruction);
// The same as a number, for pred and integer types, and for real floats.
std::optional<WideInt> SplatInteger(const HloInstruction& instruction);
std::optional<double> SplatFloat(const HloInstruction& instruction);
WideInt IntegerAt(const Literal& literal, int64_t i);

// The direction that gives the same result with the operands exchanged.
ComparisonDirection Mirrored(ComparisonDirection direction);

// The element of its computation's tuple parameter that the instruction reads, or -1 if it does something else.
int64_t SlotRead(const HloInstruction& instruction);

// The entry, and the conditions, bodies and branches under it: the computations that work on arrays in memory.
std::vector<HloComputation*> ControlFlowComputations(const HloModule& module);

// Whether it transposes many dimensions and keeps only a few elements together, so that no loop reads it in order.
bool IsScrambling(const HloInstruction& x);

}  // namespace xla
