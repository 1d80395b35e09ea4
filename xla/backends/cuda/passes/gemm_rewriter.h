#pragma once

#include "xla/backends/cuda/runtime/target.h"
#include "xla/emit/make.h"
#include "xla/passes/pass.h"

namespace xla::gpu {

// "cublas-gemm-rewriter". Turns a product of matrices into a call of cuBLAS (see library_calls.h), whose operands have
// the narrowest type that holds them and has tensor cores. Where nothing else uses them, it takes in a constant factor,
// a bias, and a maximum with 0:
//
//   add(multiply(dot(x, y), broadcast(3)), bias)   =>   gemm(x, y, bias), alpha = 3, beta = 1
//
// It leaves products with a vector, outer products and large batches of tiny products to loops, which fuse. Results of
// f16 and bf16 round after every operation, so they take no factor and no matrix; a bias vector counts as a term of
// the sum. Runs after Simplify, which has folded transposes into dots, and before types are made legal.
Pass GemmRewriter(const Target& target = {});

// The same values in the type that they had before they were widened.
HloInstruction* Unwidened(Emitter& e, HloInstruction* x);

}  // namespace xla::gpu
