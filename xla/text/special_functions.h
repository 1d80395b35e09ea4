// The special functions of CHLO, written with elementwise operations. docs/text.md gives their accuracy.
#pragma once

#include "xla/text/chebyshev.h"
#include "xla/text/maker.h"

namespace xla::text {

// All take terms of one shape, of any float type.
Term BesselI1e(Term x);
Term Digamma(Term x);
Term Erfc(Term x);
Term ErfInv(Term x);
Term Lgamma(Term x);
Term NextAfter(Term from, Term toward);
Term Polygamma(Term n, Term x);
Term Zeta(Term s, Term q);

// JAX calls out of XLA for lgamma and digamma on a CPU. Gives the function, or null for any other custom call.
HloInstruction* ExpandSpecialCustomCall(const Maker& maker, std::string_view target, InstructionSpan operands,
                                        const Shape& result);

}  // namespace xla::text
