// The passes that bring every operation and element type down to the core that backends implement.
//
// The core has the types pred, s8 to s64, u8 to u64, f32, f64 and token, and these operations:
//   - parameter, constant, iota, tuple, get-tuple-element, while, conditional, opt-barrier;
//   - all that only move data, scatter, sort and topk;
//   - reduce, prefix-scan, and reduce-window without padding or base dilation;
//   - dot and convolution, whose operands and result have one type, which is not pred;
//   - infeed, outfeed, after-all, add-dependency, custom-call, seed, packed-fft, communicate and device-id;
//   - the elementwise ones but complex, real, imag and reduce-precision. A bitcast-convert keeps its width, and the
//     only arithmetic on pred is and, or, xor, not, compare and select;
//   - converts of bf16, and on some targets f16, to and from f32, and their bitcast-converts.
// Reducers, combiners and comparators hold only parameters, constants, elementwise operations and barriers, all on
// scalars, and a root tuple.
#pragma once

#include "xla/passes/pass.h"

namespace xla {

// Turns each bitcast into the transposes and the reshape that its layouts mean, and then gives every shape the default
// layout. It runs first, since other passes do not keep layouts.
Pass NormalizeLayouts();

// Leaves only core operations, plus fft, complex, real and imag, on any types. Calls must have been inlined. The loops
// that it makes carry flat tuples.
PassList ExpandOperations();

}  // namespace xla
