// The choice of how to take a Fourier transform of one length.
#pragma once

#include <cstdint>

#include "xla/base/integers.h"
#include "xla/machine/machine.h"

namespace xla::kernels {

// The ways to transform lines that lie in rows.
struct FftMethod {
  // If it is not the length, the transform is Bluestein's convolution of so many points, which `first` then splits.
  int64_t padded;
  // The length of the first transforms of the four-step method, or 0 for whole lines side by side in vectors.
  int64_t first;
  double cycles;  // For each line.
};

// The cheapest, by an estimate that knows nothing of the threads.
FftMethod ChooseFftMethod(const Machine& machine, int64_t lanes, int64_t length, int64_t lines);

// For lines side by side: the length itself, or else the length of a convolution that costs less.
int64_t PaddedInLanes(int64_t length);
// For one group of such lines, with reading and writing.
double CyclesInLanes(const Machine& machine, int64_t length);
// The passes for a length whose prime factors are at most kMaxRadix.
Ints Radices(int64_t length);

}  // namespace xla::kernels
