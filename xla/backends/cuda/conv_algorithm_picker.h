// Chooses the algorithm of each cuDNN call by running them all.
#pragma once

#include "xla/backends/cuda/runtime/target.h"
#include "xla/executable/compile_options.h"
#include "xla/passes/pass.h"

namespace xla::gpu {

// "gpu-conv-algorithm-picker". Needs the layouts that the calls will run in, and calls that return (result, u8[0]).
// Leaves the fastest sound algorithm in each call's configuration, and the size of its scratch memory in its shape. A
// call that names an algorithm keeps it.
//
// An algorithm is refused if it writes outside its buffers or its result differs from the others'. That ends the
// process under `crash_on_verification_failures`. Without a platform or cuDNN, the pass does nothing.
Pass ConvAlgorithmPicker(const Target& target, const GpuOptions& options);

}  // namespace xla::gpu
