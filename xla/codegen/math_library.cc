#include "xla/codegen/math_library.h"

#include <cmath>

#include "xla/executable/calling_convention.h"
#include "xla/ir/libm.h"
#include "xla/ir/opcode.h"
#include "xla/ir/primitive_type.h"

namespace xla {
namespace {

// While subnormals are flushed they compare equal to zero, but libm also reads their bits, and the mix misleads it.
double AsTheProcessorSeesIt(double x) { return x == 0 ? std::copysign(0.0, x) : x; }

// Floats go through doubles, so their error is that of one rounding, whichever libm the machine has.
template <typename T, typename Real = double>
void ApplyToEach(HloOpcode function, int64_t count, void* result, const void* a, const void* b) {
  const T* x = static_cast<const T*>(a);
  const T* y = OperandCount(function) == 2 ? static_cast<const T*>(b) : x;
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(result)[i] =
        static_cast<T>(CallLibm<Real>(function, AsTheProcessorSeesIt(x[i]), AsTheProcessorSeesIt(y[i])));
  }
}

}  // namespace

void ApplyMath(int32_t function, int32_t type, int64_t count, void* result, const void* a, const void* b,
               const void* /*c*/) {
  const auto apply = function & kExtendedPrecision ? ApplyToEach<double, long double>
                     : type == F32                 ? ApplyToEach<float>
                                                   : ApplyToEach<double>;
  apply(static_cast<HloOpcode>(function & ~kExtendedPrecision), count, result, a, b);
}

}  // namespace xla
