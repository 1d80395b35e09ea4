// What the passes that work on layouts share.
#pragma once

#include <vector>

#include "xla/passes/rewriter.h"

namespace xla::gpu {

// The entry, and what it reaches through calls and control flow. Each is listed once, callers first.
std::vector<HloComputation*> ArrayComputations(const HloModule& module);

// Whether any array in `shape` is not row-major.
bool HasLayout(const Shape& shape);
Ints MajorToMinor(const Shape& shape);
Shape WithMajorToMinor(const Shape& shape, IntSpan major_to_minor);
// The transpose of `shape` by `permutation`, in the layout with which it moves no data.
Shape TransposedInPlace(const Shape& shape, IntSpan permutation);

// These two return `x` if it has that shape already.
HloInstruction* MakeBitcast(Emitter& e, HloInstruction* x, const Shape& shape);
// `x` in the layout of `model`: a copy, or a bitcast if no element moves.
HloInstruction* MakeRelayout(Emitter& e, HloInstruction* x, const Shape& model);

// Whether loops compute it, so that it reads and writes any layout.
bool IsComputedByLoops(const HloInstruction& instruction);

}  // namespace xla::gpu
