#include "xla/kernels/fft_method.h"

#include <algorithm>
#include <limits>

#include "xla/kernels/fft_ukernel.h"

namespace xla::kernels {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// Cycles for one vector of complex numbers, as measured with AVX2.
constexpr double kMoveCycles = 6;  // Into a group and out again.
constexpr double kTwiddleCycles = 3;
constexpr double kMultiplyCycles = 2.5;
constexpr double kMultiplyLineCycles = 6;
double PassCycles(int64_t radix) {
  return radix > 8 ? 4 + 0.6 * radix : radix % 2 ? 1 + 0.5 * radix : 1.5 + 0.25 * radix;
}
// To set up the steps for one line.
constexpr double kFourStepCycles = 300;
// One group is the least that a thread can take. Counting it this many times favours methods that threads can share.
constexpr double kWeightOfOneTask = 2;

// Calls take(radix) for each pass, and returns what is left of the length.
template <typename Take>
int64_t Factor(int64_t length, Take take) {
  for (; length % 8 == 0 && length % 32 != 16; length /= 8) take(8);
  for (; length % 4 == 0; length /= 4) take(4);
  for (int64_t radix = 2; radix <= std::min(length, kMaxRadix); radix += 1 + radix % 2) {
    for (; length % radix == 0; length /= radix) take(radix);
  }
  return length;
}

double CyclesOfPasses(int64_t length) {
  double cycles = 0;
  return Factor(length, [&](int64_t radix) { cycles += PassCycles(radix); }) == 1 ? cycles * length : kNever;
}

// The cheapest length in which a convolution of two lines does not wrap.
int64_t ConvolutionLength(int64_t length) {
  int64_t best = 0;
  for (int64_t padded : {1, 3, 5, 7, 9, 15, 21, 25, 27, 45, 75}) {
    while (padded < 2 * length - 1) padded *= 2;
    auto cycles = [](int64_t count) { return CyclesOfPasses(count) + kMoveCycles * count; };
    if (best == 0 || cycles(padded) < cycles(best)) best = padded;
  }
  return best;
}

double CyclesOfConvolution(int64_t length, int64_t padded) {
  return 2 * CyclesOfPasses(padded) + kMultiplyCycles * 2 * (length + padded);
}

// `cycles` for all the groups, of which the longest takes `longest`.
double WithSharing(const Machine& machine, double cycles, double longest) {
  return cycles + kWeightOfOneTask * std::max(0.0, longest - machine.fork_cycles);
}

struct Choice {
  FftMethod method = {};
  double score = kNever;
};

Choice BestSplit(const Machine& machine, int64_t lanes, int64_t length, int64_t lines) {
  Choice best;
  for (int64_t second = lanes; second * second <= length; ++second) {
    if (length % second) continue;
    const int64_t first = length / second;
    const double of_first = CyclesInLanes(machine, first) + kTwiddleCycles * first;
    const double of_second = CyclesInLanes(machine, second);
    const double cycles = CeilDiv(second, lanes) * of_first + CeilDiv(first, lanes) * of_second + kFourStepCycles;
    const double score = WithSharing(machine, lines * cycles, std::max(of_first, of_second));
    if (score < best.score) best = {{length, first, cycles}, score};
  }
  return best;
}

}  // namespace

Ints Radices(int64_t length) {
  Ints radices;
  Factor(length, [&](int64_t radix) { radices.push_back(radix); });
  std::ranges::sort(radices, std::greater());  // The first pass has no twiddles, which saves most on the largest.
  return length == 1 ? Ints{1} : radices;
}

int64_t PaddedInLanes(int64_t length) {
  const int64_t padded = ConvolutionLength(length);
  return CyclesOfPasses(length) <= CyclesOfConvolution(length, padded) ? length : padded;
}

double CyclesInLanes(const Machine& machine, int64_t length) {
  const int64_t padded = PaddedInLanes(length);
  const double cycles = padded == length ? CyclesOfPasses(length) : CyclesOfConvolution(length, padded);
  // The first pass goes from one copy of the group to another.
  const int64_t bytes = 2 * padded * 2 * machine.vector_bytes;
  const double for_misses = bytes <= machine.level1_bytes       ? 1
                            : bytes <= machine.level2_bytes / 2 ? 1.2
                            : bytes <= 4 * machine.level2_bytes ? 1.6
                                                                : 3;
  return (cycles + kMoveCycles * length) * for_misses;
}

FftMethod ChooseFftMethod(const Machine& machine, int64_t lanes, int64_t length, int64_t lines) {
  const double of_group = CyclesInLanes(machine, length), in_lanes = CeilDiv(lines, lanes) * of_group;
  const Choice whole = {{length, 0, in_lanes / lines}, WithSharing(machine, in_lanes, of_group)};
  Choice convolution = BestSplit(machine, lanes, ConvolutionLength(length), lines);
  const double products = kMultiplyLineCycles * 2 * (length + convolution.method.padded) / lanes;
  convolution.method.cycles = 2 * convolution.method.cycles + products;
  convolution.score = 2 * convolution.score + lines * products;
  return std::ranges::min({whole, BestSplit(machine, lanes, length, lines), convolution}, {}, &Choice::score).method;
}

}  // namespace xla::kernels
