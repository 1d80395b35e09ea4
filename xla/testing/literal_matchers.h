// Comparing literals in tests, and making random ones.
//
//   EXPECT_TRUE(Near(expected, actual, ErrorSpec(1e-4)));
//   EXPECT_THAT(actual, LiteralEq(expected));
#pragma once

#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/ir/literal.h"

namespace xla {

// A float or complex element passes if |actual - expected| <= abs + rel * |expected|.
struct ErrorSpec {
  explicit ErrorSpec(double abs = 0, double rel = 0) : abs(abs), rel(rel) {}
  double abs;
  double rel;
};

// Both want compatible shapes and equal integers, and let any NaN match any other. Equal tells -0 from +0, and Near
// does not. A failure counts the wrong elements and shows the first few.
testing::AssertionResult Equal(const Literal& expected, const Literal& actual);
testing::AssertionResult Near(const Literal& expected, const Literal& actual, ErrorSpec error);

testing::Matcher<const Literal&> LiteralEq(Literal expected);
testing::Matcher<const Literal&> LiteralNear(Literal expected, ErrorSpec error);

enum class RandomValues : uint8_t {
  kModerate,    // Floats in [-2, 2), and integers from -8 (or 0) to 8.
  kSmallWhole,  // Whole numbers from -4 (or 0) to 4, whose sums and products are exact in any order.
  kAnyBits,     // Any value of the type, and often a zero, an extreme, an infinity or a NaN.
};

// The same on every machine. `shape` may be a tuple.
Literal RandomLiteral(const Shape& shape, uint64_t seed, RandomValues values = RandomValues::kModerate);
// One for each parameter.
std::vector<Literal> RandomArguments(const ProgramShape& shape, uint64_t seed,
                                     RandomValues values = RandomValues::kModerate);

// Lets GoogleTest show the shape and the first elements.
void PrintTo(const Literal& literal, std::ostream* out);

}  // namespace xla
