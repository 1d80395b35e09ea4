// The product of a sparse matrix and a dense one.
#pragma once

#include "xla/kernels/context.h"
#include "xla/kernels/sparse_product_ukernel.h"

namespace xla::kernels {

// Each element adds up its row's entries in their order. Any indices are safe: an entry whose column is out of range
// counts for nothing, and so does the part of a row that lies outside the entries. Integers wrap.
void MultiplySparse(const Context& context, const SparseProblem& problem, void* const* buffers);

// An estimate, for one thread.
double CyclesOf(const SparseProblem& problem);

}  // namespace xla::kernels
