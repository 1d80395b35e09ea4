// The passes that bring every operation and element type down to the core that backends implement.
//
// The core has the types pred, s8 to s64, u8 to u64, f32, f64 and token, and these operations:
//   - parameter, constant, iota, tuple, get-tuple-element, while, conditional, opt-barrier;
//   - all that only move data, scatter, sort and topk;
//   - reduce, and reduce-window, which has no padding or base dilation unless it is a cumulative add, multiply,
//     maximum or minimum of one array, over more than four elements, that starts from a constant identity;
//   - dot and convolution, whose operands and result have one type, which is not pred;
//   - infeed, outfeed, after-all, add-dependency and custom-call;
//   - the elementwise ones but complex, real, imag and reduce-precision. A bitcast-convert keeps its width, and the
//     only arithmetic on pred is and, or, xor, not, compare and select.
// Reducers, combiners and comparators hold only parameters, constants, elementwise operations and barriers, all on
// scalars, and a root tuple.
#pragma once

#include <string_view>

#include "xla/passes/pass.h"

namespace xla {

// Custom calls that the passes make, and that every backend implements.
// Has no operands and a side effect, and gives a new u64[] each time that it runs.
inline constexpr std::string_view kSeedTarget = "__seed";
// An fft whose complex arrays have a last dimension of 2. Attr::kIntegerConfig is {FftType, lengths...}.
inline constexpr std::string_view kFftTarget = "__fft";

// Turns each bitcast into the transposes and the reshape that its layouts mean, and then gives every shape the default
// layout. It runs first, since other passes do not keep layouts.
Pass NormalizeLayouts();

// Leaves only core operations, plus fft, complex, real and imag, on any types. Calls must have been inlined. The loops
// that it makes carry flat tuples.
PassList ExpandOperations();

}  // namespace xla
