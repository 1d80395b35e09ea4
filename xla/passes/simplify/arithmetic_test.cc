#include <cmath>
#include <limits>
#include <regex>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "xla/evaluator/evaluator.h"
#include "xla/passes/simplify/flatten_tuples.h"
#include "xla/passes/simplify/simplify.h"
#include "xla/passes/simplify/test_util.h"

namespace xla {
namespace {

// `formula` may use the arrays x and y, and #c for a broadcast of the constant c.
std::string Program(std::string_view type, const std::string& formula, int size = 80) {
  const std::string array = absl::StrCat(type, "[", size, "]");
  const std::string splat = absl::StrCat(array, " broadcast(", type, "[] constant($1)), dimensions={}");
  return absl::StrCat("x = ", array, " parameter(0)  y = ", array,
                      " parameter(1)  r = ", std::regex_replace(formula, std::regex("#([-+.\\w]+)"), splat));
}

std::string Algebra(std::string_view type, const std::string& formula) { return Simplified(Program(type, formula)); }

TEST(SimplifyArithmetic, DropsZeroOnlyWhenExact) {
  EXPECT_EQ(Algebra("s32", "add(#0, x)"), "x");
  EXPECT_EQ(Algebra("f32", "add(x, #-0.0)"), "x");
  EXPECT_EQ(Algebra("f32", "add(x, #0)"), "add(x, 0)");
  EXPECT_EQ(Algebra("f32", "subtract(x, #0)"), "x");
  EXPECT_EQ(Algebra("f32", "subtract(x, #-0.0)"), "subtract(x, -0)");
  EXPECT_EQ(Algebra("f32", "subtract(#0, x)"), "subtract(0, x)");
  EXPECT_EQ(Algebra("u8", "shift-left(xor(or(x, #0), #0), #0)"), "x");
}

TEST(SimplifyArithmetic, KeepsTheNegationOfAFloatWithoutASign) {
  for (const std::string_view type : {"f8e8m0fnu", "f8e5m3fnu"}) {
    EXPECT_EQ(Algebra(type, "negate(negate(x))"), "negate(negate(x))");
    EXPECT_EQ(Algebra(type, "abs(negate(x))"), "abs(negate(x))");
  }
}

// As JAX writes x % c and x // c.
std::string FloorRemainder(std::string_view x, std::string_view c) {
  return absl::Substitute(
      "select(and(compare(compare(remainder($0, #$1), #0), direction=LT, compare(#0, #0), direction=LT), direction=NE, "
      "compare(remainder($0, #$1), #0), direction=NE), add(remainder($0, #$1), #$1), remainder($0, #$1))",
      x, c);
}
std::string FloorQuotient(std::string_view x, std::string_view c) {
  return absl::Substitute(
      "select(and(compare(sign($0), sign(#$1)), direction=NE, compare(remainder($0, #$1), #0), direction=NE), "
      "subtract(divide($0, #$1), #1), divide($0, #$1))",
      x, c);
}

TEST(SimplifyArithmetic, RoundsDownWithoutACorrection) {
  for (const std::string_view type : {"s8", "s32", "s64"}) {
    EXPECT_EQ(Algebra(type, FloorRemainder("x", "16")), "and(x, 15)");
    EXPECT_EQ(Algebra(type, FloorQuotient("x", "16")), "shift-right-arithmetic(x, 4)");
    EXPECT_EQ(Algebra(type, FloorQuotient("and(x, #99)", "7")), "divide(and(x, 99), 7)");
    EXPECT_EQ(Algebra(type, FloorQuotient("x", "7")).find("select"), std::string::npos);
    EXPECT_NE(Algebra(type, FloorQuotient("x", "-7")).find("select"), std::string::npos);
    EXPECT_EQ(Algebra(type, "compare(" + FloorRemainder("x", "7") + ", #0), direction=LT"), "false");
  }
}

TEST(SimplifyArithmetic, MultipliesByZeroAndOne) {
  EXPECT_EQ(Algebra("f64", "multiply(#1, divide(x, #1))"), "x");
  EXPECT_EQ(Algebra("s16", "multiply(x, #0)"), "0");
  EXPECT_EQ(Algebra("f32", "multiply(x, #0)"), "multiply(x, 0)");
  EXPECT_EQ(Simplified("x = c64[] parameter(0)  r = multiply(x, c64[] constant((1, 0)))"), "multiply(x, (1, 0))");
}

TEST(SimplifyArithmetic, CancelsOnlyIntegers) {
  EXPECT_EQ(Algebra("s32", "subtract(x, x)"), "0");
  EXPECT_EQ(Algebra("f32", "subtract(x, x)"), "subtract(x, x)");
  EXPECT_EQ(Algebra("s32", "divide(x, x)"), "divide(x, x)");
  EXPECT_EQ(Algebra("s32", "compare(x, x), direction=LE"), "true");
  EXPECT_EQ(Algebra("f32", "compare(x, x), direction=LE"), "compare(x, x)");
}

TEST(SimplifyArithmetic, RegroupsOnlyIntegers) {
  EXPECT_EQ(Algebra("s8", "subtract(add(x, #100), #-100)"), "add(x, -56)");
  EXPECT_EQ(Algebra("u64", "subtract(subtract(#9, x), #1)"), "subtract(8, x)");
  EXPECT_EQ(Algebra("f32", "add(add(x, #1), #2)"), "add(add(x, 1), 2)");
}

TEST(SimplifyArithmetic, DividesByPowersOfTwo) {
  EXPECT_EQ(Algebra("f32", "divide(x, #-4)"), "multiply(x, -0.25)");
  EXPECT_EQ(Algebra("f32", "divide(x, #3)"), "divide(x, 3)");
  EXPECT_THAT(Algebra("f32", "divide(x, #1.7014118e38)"), testing::StartsWith("divide"));
  EXPECT_THAT(Algebra("f16", "divide(x, #5.9604645e-8)"), testing::StartsWith("divide"));
  EXPECT_EQ(Algebra("u32", "divide(x, #8)"), "shift-right-logical(x, 3)");
  EXPECT_EQ(Algebra("u64", "remainder(x, #9223372036854775808)"), "and(x, 9223372036854775807)");
  EXPECT_EQ(Algebra("s32", "divide(x, #8)"), "divide(x, 8)");
  EXPECT_EQ(Algebra("s32", "divide(maximum(x, #0), #8)"), "shift-right-logical(maximum(x, 0), 3)");
  EXPECT_EQ(Algebra("u32", "divide(x, #0)"), "divide(x, 0)");
}

TEST(SimplifyArithmetic, Logic) {
  EXPECT_EQ(Algebra("pred", "and(#true, or(x, x))"), "x");
  EXPECT_EQ(Algebra("u8", "or(x, #255)"), "255");
  EXPECT_EQ(Algebra("s8", "and(not(not(x)), #-1)"), "x");
  EXPECT_EQ(Algebra("s8", "and(x, #127)"), "and(x, 127)");
  EXPECT_EQ(Algebra("f32", "add(x, negate(y))"), "subtract(x, y)");
  EXPECT_EQ(Algebra("f32", "select(pred[] constant(false), x, y)"), "y");
  EXPECT_EQ(Algebra("f32", "select(not(compare(x, y), direction=LT), x, y)"), "select(compare(x, y), y, x)");
  EXPECT_EQ(
      Algebra("pred", "compare(s32[80] convert(x), s32[80] broadcast(s32[] constant(0)), dimensions={}), direction=NE"),
      "x");
}

TEST(SimplifyArithmetic, UsesRangesUnlessTheyWrap) {
  EXPECT_EQ(Algebra("s32", "compare(clamp(#0, x, #9), #0), direction=LT"), "false");
  EXPECT_EQ(Algebra("s32", "minimum(and(x, #7), #7)"), "and(x, 7)");
  EXPECT_EQ(Algebra("s32", "minimum(and(x, #7), #6)"), "minimum(and(x, 7), 6)");
  EXPECT_EQ(Algebra("u64", "shift-right-logical(u64[80] iota(), iota_dimension=0, #32)"), "0");
  EXPECT_EQ(Algebra("s8", "compare(add(maximum(x, #0), #1), #0), direction=GT"), "compare(add(maximum(x, 0), 1), 0)");
}

TEST(SimplifyArithmetic, KnowsTheRangesOfWhatIsPicked) {
  const auto comparisons = [](std::string_view picked) {
    const auto module = SimplifiedModule(
        absl::StrCat(R"(x = f32[40] parameter(0)  any = s32[40] parameter(1)  i = s32[40] iota(), iota_dimension=0
          p = )",
                     picked, R"(
          r = compare(p, s32[40] broadcast(s32[] constant(0)), dimensions={}), direction=LT)"),
        R"(less { a = f32[] parameter(0)  b = f32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
          ROOT c = compare(a, b), direction=LT })");
    return std::ranges::count_if(module->entry_computation()->instructions(),
                                 [](const HloInstruction* x) { return x->Is(HloOpcode::kCompare); });
  };
  EXPECT_EQ(comparisons("get-tuple-element(sort(x, i), dimensions={0}, is_stable=true, to_apply=less), index=1"), 0);
  EXPECT_EQ(comparisons("get-tuple-element(sort(x, any), dimensions={0}, is_stable=true, to_apply=less), index=1"), 1);
  EXPECT_EQ(comparisons("get-tuple-element(topk(x), k=40, largest=true), index=1"), 0);
  EXPECT_EQ(comparisons("gather(i, any), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, "
                        "index_vector_dim=1, slice_sizes={1}"),
            0);
  EXPECT_EQ(comparisons("abs(any)"), 1);  // The least integer stays negative.
  EXPECT_EQ(comparisons("abs(negate(i))"), 0);
}

// Every pair of operations on every value, with constants at the edges of the type.
TEST(SimplifyArithmetic, RangesHoldEveryValue) {
  const std::vector<std::string> operations = {"add",
                                               "subtract",
                                               "multiply",
                                               "divide",
                                               "remainder",
                                               "and",
                                               "maximum",
                                               "minimum",
                                               "shift-right-logical",
                                               "shift-right-arithmetic"};
  for (const PrimitiveType type : {S4, U4}) {
    Literal all(Shape(type, {16}));
    for (int i = 0; i < 16; ++i) all.SetInteger(i, i);
    const std::string name(TypeName(type));
    for (const std::string& inner : operations) {
      std::string body = absl::StrCat("x = ", name, "[16] parameter(0)\n");
      std::string results;
      for (const int c : {0, 1, 3, 7, 8, 15}) {
        absl::StrAppend(&body, "c", c, " = ", name, "[16] broadcast(", name, "[] constant(", all.GetInteger(c),
                        ")), dimensions={}\n");
        for (const std::string& outer : operations) {
          const std::string value = absl::StrCat(inner, "(x, c", c, ")");
          absl::StrAppend(&results, "compare(", outer, "(", value, ", c1), c1), direction=LT, ", outer, "(c", c, ", ",
                          value, "), ");
        }
      }
      Simplified(absl::StrCat(body, "r = tuple(", results, "x)"), {.seeds = 0, .arguments = {{all}}});
    }
  }
}

TEST(SimplifyArithmetic, JoinsConversionsOnlyAfterAnExactOne) {
  EXPECT_EQ(Algebra("f32", "f32[80] convert(f64[80] convert(x))"), "x");
  EXPECT_EQ(Algebra("s8", "f32[80] convert(s32[80] convert(x))"), "convert(x)");
  EXPECT_EQ(Algebra("f32", "f32[80] convert(bf16[80] convert(x))"), "convert(convert(x))");
  EXPECT_EQ(Algebra("s8", "s64[80] convert(u32[80] convert(x))"), "convert(convert(x))");
  EXPECT_EQ(Algebra("s32", "s8[80] convert(f64[80] convert(x))"), "convert(convert(x))");
  EXPECT_EQ(Algebra("f32", "f32[80] bitcast-convert(u32[80] bitcast-convert(x))"), "x");
  EXPECT_EQ(Simplified("r = u32[300] convert(u64[300] iota(), iota_dimension=0)"), "iota()");
  EXPECT_EQ(Simplified("r = u32[300] convert(u8[300] iota(), iota_dimension=0)"), "convert(iota())");
}

TEST(SimplifyArithmetic, EvenFunctionsIgnoreSigns) {
  EXPECT_EQ(Algebra("f32", "abs(negate(abs(x)))"), "abs(x)");
  EXPECT_EQ(Algebra("f32", "cosine(negate(x))"), "cosine(x)");
  EXPECT_EQ(Algebra("f32", "sine(negate(x))"), "sine(negate(x))");
}

TEST(SimplifyArithmetic, LeavesOtherFunctionsAlone) {
  EXPECT_EQ(Algebra("f32", "divide(#1, add(#1, exponential(negate(x))))"), "divide(1, add(exponential(negate(x)), 1))");
  EXPECT_EQ(Algebra("f32", "log(exponential(x))"), "log(exponential(x))");
  EXPECT_EQ(Algebra("f32", "power(x, #2.5)"), "power(x, 2.5)");
}

TEST(SimplifyArithmetic, PowersKeepSpecialValuesAndFourUlps) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values = {0, Limits::infinity(), Limits::quiet_NaN(), Limits::max()};
  double sample = Limits::denorm_min();
  while (sample < Limits::max()) {
    values.push_back(static_cast<float>(sample));
    sample *= 1.07;
  }
  Literal x(Shape(F32, {2 * std::ssize(values)}));
  for (int64_t i = 0; i < x.shape().elements(); ++i) x.Set<float>({i}, i % 2 ? -values[i / 2] : values[i / 2]);

  for (const bool flush : {false, true}) {
    for (const double exponent : {0., 1., 2., 3., 4., -1., -2., .5, -.5, 1.5, -1.5}) {
      const auto module =
          ParseEntryOrDie(Program("f32", absl::StrCat("power(x, #", exponent, ")"), x.shape().elements()));
      ASSERT_TRUE(FlattenTuples().run(*module).ok() && Simplify(flush).run(*module).ok());
      ASSERT_EQ(CountInstructions(*module, HloOpcode::kPower), 0);
      const Literal result = Evaluate(*module->entry_computation(), {x, x}, {flush})->tuple_elements()[0];
      for (int64_t i = 0; i < x.shape().elements(); ++i) {
        const auto exact = static_cast<float>(std::pow(x.GetDouble(i), exponent));
        const float got = result.data<float>()[i];
        const bool is_subnormal =
            std::fpclassify(x.data<float>()[i]) == FP_SUBNORMAL || std::fpclassify(exact) == FP_SUBNORMAL;
        if (flush && is_subnormal) continue;
        const int64_t ulps = std::abs(int64_t{std::bit_cast<int32_t>(exact)} - std::bit_cast<int32_t>(got));
        ASSERT_TRUE(std::isnan(exact) ? std::isnan(got) : ulps <= (std::isinf(exact) ? 0 : 4))
            << x.GetDouble(i) << " ^ " << exponent << " is " << exact << ", not " << got << "; flush: " << flush;
      }
    }
  }
}

TEST(SimplifyConstants, FoldsSmallArraysOnly) {
  EXPECT_EQ(Simplified("r = reduce(multiply(s32[3] constant({1, 2, 3}), s32[3] iota(), iota_dimension=0), "
                       "s32[] constant(0)), dimensions={0}, to_apply=add_s32"),
            "8");
  EXPECT_EQ(Simplified("r = s32[3] constant({7, 7, 7})"), "7");
  EXPECT_EQ(Algebra("f32", "add(#1, #2)"), "3");
  EXPECT_EQ(Simplified("r = negate(s32[1000] iota(), iota_dimension=0)"), "negate(iota())");
  EXPECT_EQ(Simplified("r = pad(s32[2] constant({1, 2}), s32[] constant(0)), padding=0_1000"), "pad(constant(), 0)");
}

TEST(SimplifyConstants, FollowsTheSubnormalMode) {
  for (const bool flush : {false, true}) {
    const auto module = ParseEntryOrDie("r = tuple(multiply(f32[] constant(1e-30), f32[] constant(1e-10)))");
    ASSERT_TRUE(Simplify(flush).run(*module).ok());
    EXPECT_EQ(Results(*module->entry_computation()), flush ? "0" : "1e-40");
  }
}

TEST(SimplifyConstants, NeverRunsWhatIsNotAFunction) {
  const auto module = SimplifiedModule(R"(
    zero = f32[] constant(0)  one = f32[] constant(1)
    a = f32[2] rng(zero, one), distribution=rng_uniform
    b = f32[2] rng(zero, one), distribution=rng_uniform
    c = f32[] custom-call(one), custom_call_target="unknown"
    r = tuple(a, b, c, negate(opt-barrier(one)), u32[] replica-id()))",
                                       "", {.seeds = 0});
  EXPECT_EQ(Results(*module->entry_computation()),
            "rng(0, 1); rng(0, 1); custom-call(1); negate(opt-barrier(1)); replica-id()");
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kRng), 2);
}

TEST(SimplifySharing, SharesEqualValuesAndReducers) {
  const auto module = SimplifiedModule(R"(
    x = f32[4] parameter(0)  y = f32[4] parameter(1)
    a = reduce(multiply(x, y), f32[] constant(0)), dimensions={0}, to_apply=add_f32
    b = reduce(multiply(y, x), f32[] constant(0)), dimensions={0}, to_apply=sum
    c = reduce(multiply(y, x), f32[] constant(-0)), dimensions={0}, to_apply=sum
    r = tuple(a, b, c, subtract(x, y), subtract(y, x), opt-barrier(x), opt-barrier(x)))",
                                       "sum { p = f32[] parameter(0)  q = f32[] parameter(1)  r = add(p, q) }");
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kMultiply), 1);
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kReduce), 2);
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kSubtract), 2);
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kOptimizationBarrier), 2);
  EXPECT_EQ(module->computations().size(), 2);
}

}  // namespace
}  // namespace xla
