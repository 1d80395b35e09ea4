#pragma once

#include "xla/passes/pass.h"

namespace xla::gpu {

// "cublas-gemm-rewriter". Turns a product of matrices of f16, bf16, f32, f64, c64 or c128 into a call of cuBLAS (see
// library_calls.h). Where nothing else uses them, it takes in a constant factor and then a bias:
//
//   add(multiply(dot(x, y), broadcast(3)), bias)   =>   gemm(x, y, bias), alpha = 3, beta = 1
//
// It leaves products with a vector, outer products and large batches of tiny products to loops, which fuse. It folds
// nothing into f16 and bf16, which round after every operation, and no broadcast bias, which would have to be stored.
// Runs after Simplify, which has folded transposes into dots, and before types are made legal.
Pass GemmRewriter();

}  // namespace xla::gpu
