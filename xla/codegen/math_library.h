// The math functions that generated code does not hold inline.
#pragma once

#include <cstdint>

namespace xla {

// The value for CallContext::apply_math, on libm. `type` is F32 or F64. `result` may be one of the operands.
// An opcode that is no elementary function gives NaN.
void ApplyMath(int32_t function, int32_t type, int64_t count, void* result, const void* a, const void* b,
               const void* c);

}  // namespace xla
