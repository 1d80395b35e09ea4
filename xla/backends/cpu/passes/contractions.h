// Dots, convolutions and other sums of products all become a `contract`: loops of strides over their operands, which a
// precompiled kernel runs (see kernels/contraction.h). Each of these returns null to leave the operation to generated
// code.
#pragma once

#include "xla/backends/cpu/passes/contraction_operands.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

// A depthwise convolution with no more taps becomes generated code. Each has code of its own.
inline constexpr int64_t kMaxExpandedTaps = 25;

// Of the computation that holds the operation.
struct Surroundings {
  const Machine& machine;
  bool is_in_loop = false;
  InstructionSet overwritten = {};
};

// Along a dimension of one of a dot's operands: a flag for each position whose results are wanted; or else one flag,
// which says that the other operand is finite, so that the zeros of this one can be left out.
struct DotMask {
  HloInstruction* flags = nullptr;
  int side = 0;
  int64_t dim = 0;
};

// The dimensions of a dot's operand that are neither summed nor shared with the other.
Ints FreeDims(const HloInstruction& dot, int side);
// How many products each element of its result adds up.
int64_t DepthOf(const HloInstruction& dot);
// Whether it is a dot that RewriteDot takes.
bool IsKernelDot(const HloInstruction& x, const Surroundings& where);

// These two give the result transposed by `permutation`.
HloInstruction* RewriteDot(Emitter& e, const HloInstruction& dot, IntSpan permutation, const Surroundings& where,
                           DotMask mask = {});
HloInstruction* RewriteConvolution(Emitter& e, const HloInstruction& convolution, IntSpan permutation,
                                   const Surroundings& where);
// If `sum` adds a product that nothing else needs to an accumulator of a loop, which of its operands that is; or -1.
// `users` are by id.
int AccumulatedOperand(const HloInstruction& sum, const std::vector<Instructions>& users);
// For such a sum, once the product has been rewritten: a contract that adds to the accumulator in place.
HloInstruction* RewriteAccumulation(Emitter& e, const HloInstruction& sum, int side);
// For a sum of products of two broadcast arrays, or the least or greatest of their sums.
HloInstruction* RewriteReduce(Emitter& e, const HloInstruction& reduce, const Surroundings& where);

}  // namespace xla::cpu
