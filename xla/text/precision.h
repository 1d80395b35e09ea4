// What a program asks of the precision of its products and math functions. Each request becomes ordinary operations,
// so every backend meets it.
#pragma once

#include <optional>
#include <string_view>

#include "xla/text/maker.h"

namespace xla::text {

// The types that a product rounds its operands to and sums in, and how many products of their parts it adds up.
struct DotAlgorithm {
  // Of HLO's names, such as "dot_bf16_bf16_f32_x3".
  static std::optional<DotAlgorithm> Named(std::string_view name);

  // A float type, "tf32", or "any_f8" for operands that have an 8-bit float type already.
  std::string_view operand_types[2];
  std::string_view accumulation_type;
  int64_t products = 1;
};

// Makes again, by the algorithm, the dot or convolution that was just made.
HloInstruction* WithAlgorithm(const Maker& maker, HloInstruction* product, const DotAlgorithm& algorithm);

// The result must be within the largest of the three tolerances.
struct ResultAccuracy {
  enum Mode : uint8_t { kDefault, kHighest, kTolerance } mode = kDefault;
  double absolute = 0;
  double relative = 0;
  double ulps = 0;
};

// Reads the value of "atol", "rtol" or "ulps".
void ReadTolerance(Scanner& in, std::string_view key, ResultAccuracy& accuracy);

// Gives `function`, which was just made, or what replaces it. Fails if the accuracy cannot be met.
HloInstruction* WithAccuracy(const Maker& maker, HloInstruction* function, const ResultAccuracy& accuracy);

// Reads a list of operands' precisions, and returns whether one is the highest.
bool ReadOperandPrecisions(Scanner& in);

}  // namespace xla::text
