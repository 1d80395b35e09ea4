#pragma once

#include "xla/passes/pass.h"

namespace xla::gpu {

// "cudnn-attention-rewriter". Turns a product of f16 or bf16 with the softmax, in f32, of another such product into a
// call of cuDNN that never stores the scores. It looks through transposes, so the order of dimensions is free. It takes
// no mask and no bias, and leaves alone a softmax that a gradient needs too. Runs before GemmRewriter.
Pass AttentionRewriter();

}  // namespace xla::gpu
