// Spares LLVM the programs of a few operations that JAX sends by the hundred outside `jit`.
#pragma once

#include "xla/ir/module.h"
#include "xla/loops/loop_ir.h"
#include "xla/passes/pass.h"

namespace xla::cpu {

// If all of a short program can become calls that serve any shape (library_calls.h), and fusion would not make it much
// faster, it does. Any other program is left alone.
//
//   transpose(slice(x))                ->  a move, which is precompiled
//   add(x, y), reduce, gather, scatter ->  precompiled too, for the commonest types and forms
//   add(exp(x), broadcast(scalar))     ->  a map, whose code depends on the operations and types alone
//
// It needs the core operations as FormMultiplyAdds leaves them, so a map gives the bits that a fusion would.
Pass UseGenericKernels();

// The function of a map: its buffers are the call's, and its task bounds are offsets of elements.
loops::Function MapFunction(const HloInstruction& map, int vector_bytes);

}  // namespace xla::cpu
