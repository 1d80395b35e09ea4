// Elementwise operations on two arrays, with which collectives reduce.
#pragma once

#include <cstdint>

namespace xla::kernels {

// `out` may be `a`.
using CombineLoop = void (*)(void* out, const void* a, const void* b, int64_t bytes);

// Integers wrap; maxima and minima propagate NaN and put -0 below +0. T is float, double or an integer type.
template <typename T>
struct ArithmeticLoops {
  CombineLoop add, multiply, maximum, minimum;
};

struct BitwiseLoops {
  CombineLoop bit_and, bit_or, bit_xor;
};

}  // namespace xla::kernels
