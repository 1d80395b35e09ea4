#pragma once

#include "xla/passes/pass.h"

namespace xla::cpu {

// The matrices of a batch whose dimension is the last one share every cache line, so the kernel would fetch each line
// once for each of them. Such an operand or result of a dot is transposed instead, behind a barrier that keeps the dot
// from reading or writing through the transpose. So is an image whose few channels each have a large filter.
Pass TransposeMinorBatches();

}  // namespace xla::cpu
