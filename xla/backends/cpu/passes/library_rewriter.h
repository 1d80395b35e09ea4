#pragma once

#include "xla/passes/pass.h"

namespace xla::cpu {

// Replaces operations by custom calls of the precompiled kernels (see library_kernels.h): every convolution, sort, topk
// and "__fft" call, the float dots that are large matrix products, and the reduce-windows that are scans.
//
// Needs core types, default layouts and no empty arrays. May put ordinary operations around a call. A product reads its
// operands through their transposes, slices, reversals, broadcasts and reshapes, and writes through a transpose:
//
//   transpose(dot(slice(x), transpose(y)))   =>   custom-call(x, y), custom_call_target="__cpu$contract"
Pass RewriteLibraryCalls();

}  // namespace xla::cpu
