// Vector code for the math functions, in f32 and f64. docs/operations.md gives their errors.
// Each lane's result depends on that lane alone, so it is the same at any vector length.
#pragma once

#include "xla/codegen/math_builder.h"

namespace xla::math {

// math_exponentials.cc
Value Exp(Value x);
Value Exp2(Value x);
Value Expm1(Value x);
Value Sinh(Value x);
Value Cosh(Value x);
Value Tanh(Value x);
Value Logistic(Value x);
Value Erf(Value x);
Value Log(Value x);
Value Log2(Value x);
Value Log1p(Value x);
Value Asinh(Value x);
Value Acosh(Value x);
Value Atanh(Value x);
Value Pow(Value x, Value y);

// math_trigonometry.cc. The first three branch for large angles.
Value Sin(Value x);
Value Cos(Value x);
Value Tan(Value x);
Value Asin(Value x);
Value Acos(Value x);
Value Atan2(Value y, Value x);

// math_arithmetic.cc
Value Cbrt(Value x);
Value Remainder(Value x, Value y);  // Branches for large quotients.
// As IEEE 754 defines them: a NaN wins, and -0 is less than +0.
Value Maximum(Value a, Value b);
Value Minimum(Value a, Value b);

}  // namespace xla::math
