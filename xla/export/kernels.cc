// The precompiled kernels of exported programs. runtime.bzl makes an object of each, with all that only it calls, so a
// linker takes just those that a program names. Their numbers are those of Step::library_kernel.
#include "xla/backends/cpu/runtime/library_kernels.h"
#include "xla/export/format.h"

namespace xla::exported {

#define XLA_EXPORT_KERNEL(number, Type)                                                      \
  absl::Status Run##Type(const cpu::Step::Action& action,                                    \
                         const cpu::LibraryCall& call) asm(XLA_EXPORT_CALL_LIBRARY #number); \
  absl::Status Run##Type(const cpu::Step::Action& action, const cpu::LibraryCall& call) {    \
    static_assert(cpu::Step{cpu::step::Type(), {}}.library_kernel() == (number));            \
    return cpu::RunKernel(*std::get_if<cpu::step::Type>(&action), call);                     \
  }
XLA_EXPORT_KERNEL(0, Contract)
XLA_EXPORT_KERNEL(1, Scan)
XLA_EXPORT_KERNEL(2, Fft)
XLA_EXPORT_KERNEL(3, Sort)
XLA_EXPORT_KERNEL(4, TopK)

}  // namespace xla::exported
