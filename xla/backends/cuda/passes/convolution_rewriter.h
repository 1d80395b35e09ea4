#pragma once

#include "xla/passes/pass.h"

namespace xla::gpu {

// "gpu-conv-rewriter". Turns a convolution of f16, f32 or f64 with up to three spatial dimensions into a call of cuDNN
// (see library_calls.h), with pads for what cuDNN cannot express. It picks the form whose algorithms suit the work:
// - backward filter, if the window is larger than the result or there are batch groups;
// - backward input, if the input is dilated or the kernel reversed, and the strides are 1;
// - else forward.
// Runs before types are made legal, and leaves reversals for Simplify to cancel.
Pass GpuConvRewriter(int compute_capability = 80);

// "expand-convolutions". Turns any convolution with elements into a dot of its kernel with a view of its windows, which
// loops read in place.
Pass ExpandConvolutions();

}  // namespace xla::gpu
