#pragma once

#include "xla/passes/pass.h"

namespace xla::gpu {

// "layout-assignment". Values keep the layouts that they have, except where their users cannot take them:
// - A gemm needs batches of strided matrices, and a convolution all NCHW or all NHWC.
// - An update in place needs its array laid out like its result.
// - Control flow, feeds, sorts, scans and other custom calls need row-major arrays.
// Those get a copy, which fusion then merges with its producer. A transpose next to a library call gets the layout in
// which it moves no data, if the library takes that, and every such transpose becomes a bitcast:
//
//   gemm(transpose(x), y)   =>   gemm(bitcast(x), y)
//
// Fails on a library call that does not fit its configuration. A second run changes nothing.
Pass LayoutAssignment();

}  // namespace xla::gpu
