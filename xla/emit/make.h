// Shorthands with which passes make instructions. They work out result shapes, and check nothing. Those that would
// change nothing return their operand.
#pragma once

#include "xla/emit/emitter.h"

namespace xla {

HloInstruction* MakeConstant(Emitter& e, Literal literal);
// For a tuple, a `tuple` instruction of constants.
HloInstruction* MakeConstants(Emitter& e, const Literal& literal);
// An array of `shape` with `scalar` in every element.
HloInstruction* MakeSplat(Emitter& e, Literal scalar, IntSpan dims);
HloInstruction* MakeSplat(Emitter& e, const Shape& shape, double value);
HloInstruction* MakeIota(Emitter& e, const Shape& shape, int64_t dimension);

// Has the shape of the last operand.
HloInstruction* MakeElementwise(Emitter& e, HloOpcode opcode, InstructionSpan operands);
HloInstruction* MakeCompare(Emitter& e, ComparisonDirection direction, HloInstruction* a, HloInstruction* b);
HloInstruction* MakeConvert(Emitter& e, HloInstruction* x, PrimitiveType type);

HloInstruction* MakeBroadcast(Emitter& e, HloInstruction* x, IntSpan dims, IntSpan operand_dims = {});
HloInstruction* MakeReshape(Emitter& e, HloInstruction* x, IntSpan dims);
HloInstruction* MakeTranspose(Emitter& e, HloInstruction* x, IntSpan permutation);
HloInstruction* MakeSlice(Emitter& e, HloInstruction* x, IntSpan starts, IntSpan limits, IntSpan strides);
HloInstruction* MakeSliceInDim(Emitter& e, HloInstruction* x, int64_t dimension, int64_t start, int64_t limit);
HloInstruction* MakeDynamicSlice(Emitter& e, HloInstruction* x, InstructionSpan starts, IntSpan sizes);
HloInstruction* MakeDynamicUpdateSlice(Emitter& e, HloInstruction* x, HloInstruction* update, InstructionSpan starts);
HloInstruction* MakePad(Emitter& e, HloInstruction* x, HloInstruction* value, IntSpan low, IntSpan high,
                        IntSpan interior);
HloInstruction* MakeConcatenate(Emitter& e, InstructionSpan pieces, int64_t dimension);

// `operands` are the arrays and then their initial values. Gives a tuple for more than one array.
HloInstruction* MakeReduce(Emitter& e, InstructionSpan operands, IntSpan dimensions, HloComputation* reducer);
// A computation that applies `opcode` to two scalars.
HloComputation* MakeBinaryComputation(HloModule& module, HloOpcode opcode, PrimitiveType type);

}  // namespace xla
