// Passes that bring a reduce to the row or column form that has a fast kernel. They follow layout assignment, keep the
// layout of each result, and leave the reductions inside fusions alone. The first three move no data,
// and also leave a reduce that could share its loops with a producer or a sibling, whose dimensions it must keep.
#pragma once

#include "xla/passes/pass.h"

namespace xla::gpu {

// "reduction-degenerate-dim-remover". Bitcasts dimensions of size 1 away:
//
//   f32[1,3,1,4] over {1}   =>   f32[3,4] over {0}, bitcast to [1,1,4]
//
// If no reduced dimension is left and the initial value changes no element, so is no reduce.
Pass ReductionDegenerateDimRemover();

// "reduction-layout-normalizer". Bitcasts the arrays so that their dimensions are in the order of memory. An array that
// is laid out unlike the first is copied. The order of the reduced dimensions changes only if the reducer commutes.
//
//   f32[4,5,6]{0,1,2} over {0}   =>   f32[6,5,4] over {2}, giving f32[6,5]{0,1}, bitcast to [5,6]
Pass ReductionLayoutNormalizer();

// "reduction-dimension-grouper". Merges adjacent reduced dimensions of row-major arrays:
//
//   f32[100,10,32,3] over {2,3}   =>   f32[100,10,96] over {2}
Pass ReductionDimensionGrouper();

// "gpu-tree-reduction-rewriter". Splits a reduce that is too long for one block into two of about the square root of
// its length, which a block can take. It takes reducers of one operation, and those of argmax and argmin.
//
//   f32[50000] over {0}   =>   padded to f32[224,224], over {1} and then over {0}
Pass GpuTreeReductionRewriter();

}  // namespace xla::gpu
