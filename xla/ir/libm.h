// The elementary functions, by the C library.
#pragma once

#include <cmath>
#include <limits>

#include "xla/ir/opcode.h"

namespace xla {

// Real is double or long double. Any other opcode gives NaN.
template <typename Real>
Real CallLibm(HloOpcode function, Real x, Real y) {
  switch (function) {
    using enum HloOpcode;
    case kAcos:
      return std::acos(x);
    case kAcosh:
      return std::acosh(x);
    case kAsin:
      return std::asin(x);
    case kAsinh:
      return std::asinh(x);
    case kAtan2:
      return std::atan2(x, y);
    case kAtanh:
      return std::atanh(x);
    case kCos:
      return std::cos(x);
    case kCosh:
      return std::cosh(x);
    case kErf:
      return std::erf(x);
    case kExp:
      return std::exp(x);
    case kExp2:
      return std::exp2(x);
    case kExpm1:
      return std::expm1(x);
    case kLog:
      return std::log(x);
    case kLog1p:
      return std::log1p(x);
    case kLog2:
      return std::log2(x);
    case kPower:
      return std::pow(x, y);
    case kRemainder:
      return std::fmod(x, y);
    case kSin:
      return std::sin(x);
    case kSinh:
      return std::sinh(x);
    case kSqrt:
      return std::sqrt(x);
    case kTan:
      return std::tan(x);
    case kTanh:
      return std::tanh(x);
    case kCbrt:  // glibc's double version is off by up to 4 ULPs, even for perfect cubes.
      return static_cast<Real>(std::cbrt(static_cast<long double>(x)));
    case kLogistic:
      return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case kRsqrt:
      return 1 / std::sqrt(x);
    default:
      return std::numeric_limits<Real>::quiet_NaN();
  }
}

}  // namespace xla
