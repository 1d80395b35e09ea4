#include "xla/passes/expand/expand.h"

#include <cmath>
#include <string>

#include "xla/emit/make.h"
#include "xla/evaluator/evaluator.h"
#include "xla/passes/expand/test_base.h"
#include "xla/passes/rewriter.h"
#include "xla/passes/types/legalize_types.h"

namespace xla {
namespace {

using absl::Substitute;
using enum HloOpcode;
using testing::HasSubstr;

const Inputs kWhole = {.values = RandomValues::kSmallWhole, .tolerance = ErrorSpec(0)};
Inputs Within(double error) { return {.values = RandomValues::kModerate, .tolerance = ErrorSpec(error, error)}; }

// A computation `name` of two scalars a and b.
std::string Callee(std::string_view name, std::string_view type, std::string_view body) {
  return Substitute("$0 { a = $1[] parameter(0)  b = $1[] parameter(1)  $2 }\n", name, type, body);
}

TEST(Expand, LeavesACoreProgramAlone) {
  const auto module = ParseEntryOrDie(
      "x = f32[4,4] parameter(0)  z = f32[] constant(0)  r = f32[4] reduce(x, z), dimensions={0}, to_apply=f",
      Callee("f", "f32", "r = add(a, b)"));
  for (const PassList& passes : {PassList{NormalizeLayouts()}, ExpandOperations(), LegalizeTypes()}) {
    for (const Pass& pass : passes) EXPECT_FALSE(*pass.run(*module)) << pass.name;
  }
}

TEST(NormalizeLayouts, FollowsTheLayoutsOfABitcast) {
  ExpectSameValues("x = s32[2,3,4]{0,2,1} parameter(0)  y = s32[4,6]{0,1} bitcast(x)");
  ExpectSameValues("x = s32[2,3]{0,1} parameter(0)  y = s32[3,2]{0,1} bitcast(x)  z = s32[6] bitcast(y)");
  ExpectSameValues("x = s32[2,3]{0,1} parameter(0)  y = u8[8,3]{0,1} bitcast(x)");
  ExpectSameValues("x = u32[3,4]{0,1} parameter(0)  y = c64[6] bitcast(x)");
  ExpectSameValues("x = s32[2,2]{0,1} constant({{1, 2}, {3, 4}})  y = s32[4] bitcast(x)  t = tuple(x, y)");
}

TEST(Expand, Queries) {
  ExpectSameValues(R"(x = f32[3,5] parameter(0)  n = s32[] get-dimension-size(x), dimensions={1}
                      r = u32[] replica-id()  p = u32[] partition-id()  t = tuple(n, r, p))");
}

TEST(Expand, BatchNorm) {
  for (const auto& [type, error] : {std::pair{"f64", 1e-12}, {"f16", 2e-3}}) {
    ExpectSameValues(Substitute(R"(
      x = $0[3,4,5] parameter(0)  g = $0[3,4,5] parameter(1)
      scale = $0[4] parameter(2)  offset = $0[4] parameter(3)  mean = $0[4] parameter(4)  v = $0[4] parameter(5)
      variance = abs(v)
      a = batch-norm-inference(x, scale, offset, mean, variance), epsilon=0.01, feature_index=1
      b = batch-norm-training(x, scale, offset), epsilon=0.01, feature_index=1
      c = batch-norm-grad(x, scale, mean, variance, g), epsilon=0.01, feature_index=1
      t = tuple(a, b, c))",
                                type),
                     "", Within(error));
  }
}

// `a` is a batch of two matrices whose diagonal dominates.
std::string DominantMatrices(std::string_view type, int n) {
  return Substitute(R"(
    x = $0[2,$1,$1] parameter(0)
    i = s32[2,$1,$1] iota(), iota_dimension=1  j = s32[2,$1,$1] iota(), iota_dimension=2
    diagonal = compare(i, j), direction=EQ
    n = s32[] constant($2)  large = $0[] convert(n)  spread = $0[2,$1,$1] broadcast(large), dimensions={}
    raised = add(x, spread)  a = select(diagonal, raised, x)
  )",
                    type, n, 3 * n + 3);
}

TEST(Expand, Cholesky) {
  for (const char* lower : {"true", "false"}) {
    for (const int n : {0, 1, 5, 51}) {
      for (const char* type : {"f64", "c128"}) {
        ExpectSameValues(DominantMatrices(type, n) + Substitute("r = cholesky(a), lower=$0", lower), "", Within(1e-13));
      }
    }
  }
}

TEST(Expand, CholeskyOfAnIndefiniteMatrixIsNan) {
  const auto module = ParseEntryOrDie("a = f32[2,2,2] parameter(0)  r = cholesky(a), lower=true");
  EXPECT_THAT(EvaluateInCore(*module, {LiteralOrDie("f32[2,2,2] {{{1, 0}, {2, 1}}, {{4, nan}, {2, 10}}}")}),
              LiteralEq(LiteralOrDie("f32[2,2,2] {{{nan, nan}, {nan, nan}}, {{2, 0}, {1, 3}}}")));
}

TEST(Expand, TriangularSolve) {
  for (const char* transpose : {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}) {
    for (int flags = 0; flags < 8; ++flags) {
      const bool left = flags & 1;
      ExpectSameValues(DominantMatrices("c128", 4) + Substitute(R"(b = c128[2,$0] parameter(1)
          r = triangular-solve(a, b), left_side=$1, lower=$2, unit_diagonal=$3, transpose_a=$4)",
                                                                left ? "4,3" : "3,4", left, (flags & 2) != 0,
                                                                (flags & 4) != 0, transpose),
                       "", Within(1e-12));
    }
  }
  ExpectSameValues(DominantMatrices("f64", 101) + R"(b = f64[2,101,2] parameter(1)
      r = triangular-solve(a, b), left_side=true, lower=false, transpose_a=NO_TRANSPOSE)",
                   "", Within(1e-13));
}

TEST(Expand, LinearAlgebraDoesNotGrowWithTheMatrix) {
  const auto count = [](int n) {
    return CountInstructions(*InCore(Substitute("a = f32[$0,$0] parameter(0)  r = cholesky(a), lower=true", n)), kDot);
  };
  EXPECT_EQ(count(100), count(5000));
}

TEST(Expand, RandomBitsAreThoseOfXla) {
  const auto generate = [](std::string_view shape, std::string_view algorithm) {
    const auto module = ParseEntryOrDie(
        Substitute("s = u64[2] parameter(0)  r = (u64[2], $0) rng-bit-generator(s), algorithm=$1", shape, algorithm));
    return EvaluateInCore(*module, {LiteralOrDie("u64[2] {81985529216486895, 18446744073709551614}")}).tuple_elements();
  };
  EXPECT_THAT(generate("u32[3,3]", "rng_three_fry"),
              testing::ElementsAre(LiteralEq(LiteralOrDie("u64[2] {81985529216486895, 4}")),
                                   LiteralEq(LiteralOrDie(R"(u32[3,3] {{2968789339, 188576916, 2862930057},
                                       {3784990900, 2901984476, 1798685940}, {1973758215, 902882801, 2083461592}})"))));
  EXPECT_THAT(generate("u64[3]", "rng_default"),
              testing::ElementsAre(
                  LiteralEq(LiteralOrDie("u64[2] {81985529216486895, 0}")),
                  LiteralEq(LiteralOrDie("u64[3] {4739466887703318932, 4072841572553732078, 3491281334367377907}"))));
}

TEST(Expand, RandomBitsOfEveryShape) {
  for (const char* shape : {"u32[]", "u64[]", "u32[0]", "u8[3,2]", "s16[3,7,5]", "u32[5,4,2]", "u64[3,3]"}) {
    for (const auto& [algorithm, size] : {std::pair{"rng_three_fry", 2}, {"rng_philox", 2}, {"rng_philox", 3}}) {
      ExpectSameValues(Substitute("s = u64[$0] parameter(0)  r = (u64[$0], $1) rng-bit-generator(s), algorithm=$2",
                                  size, shape, algorithm));
    }
  }
}

// 4000 samples, with a constant in the place of the run's seed.
std::vector<double> Samples(std::string_view type, std::string_view distribution, int a, int b) {
  const auto module = InCore(Substitute(R"(a = $0[] constant($2)  b = $0[] constant($3)
      r = $0[4000] rng(a, b), distribution=$1  wide = f64[4000] convert(r))",
                                        type, distribution, a, b));
  Rewrite(*module, [](HloInstruction& x, Emitter& e) -> HloInstruction* {
    if (!x.Is(HloOpcode::kSeed)) return nullptr;
    return MakeConstant(e, Literal::FromInteger(U64, 7));
  });
  const Literal samples = Evaluate(*module->entry_computation(), {}).value();
  return {samples.data<double>().begin(), samples.data<double>().end()};
}

void ExpectMoments(const std::vector<double>& samples, double mean, double deviation) {
  double sum = 0;
  double squares = 0;
  for (const double x : samples) {
    sum += x - mean;
    squares += (x - mean) * (x - mean);
  }
  EXPECT_NEAR(sum / samples.size(), 0, 0.06 * deviation);
  EXPECT_NEAR(std::sqrt(squares / samples.size()), deviation, 0.06 * deviation);
}

TEST(Expand, RngHasItsDistribution) {
  for (const char* type : {"f32", "f64", "bf16"}) {
    SCOPED_TRACE(type);
    const std::vector<double> uniform = Samples(type, "rng_uniform", -2, 10);
    EXPECT_THAT(uniform, testing::Each(testing::AllOf(testing::Ge(-2), testing::Lt(10))));
    ExpectMoments(uniform, 4, std::sqrt(12));
    ExpectMoments(Samples(type, "rng_normal", 3, 2), 3, 2);
  }
  const std::vector<double> dice = Samples("s8", "rng_uniform", -2, 4);
  EXPECT_THAT(dice, testing::Each(testing::AllOf(testing::Ge(-2), testing::Lt(4))));
  ExpectMoments(dice, 0.5, std::sqrt(35.0 / 12));
}

TEST(Expand, ReducePrecision) {
  for (const char* type : {"f64", "f32", "f16", "bf16", "f8e4m3fn", "f4e2m1fn"}) {
    for (const auto& [exponent, mantissa] :
         {std::pair{5, 10}, {8, 7}, {1, 0}, {3, 2}, {4, 1}, {2, 11}, {11, 52}, {8, 30}}) {
      ExpectSameValues(
          Substitute("x = $0[300] parameter(0)  r = reduce-precision(x), exponent_bits=$1, mantissa_bits=$2", type,
                     exponent, mantissa));
    }
  }
}

TEST(Expand, BitcastBetweenWidths) {
  for (const auto& [wide, narrow] : {std::pair{"u64[3]", "s8[3,8]"},
                                     {"f32[]", "u16[2]"},
                                     {"s32[2]", "bf16[2,2]"},
                                     {"u8[5]", "s4[5,2]"},
                                     {"c128[3]", "c64[3,2]"},
                                     {"pred[3]", "pred[3]"}}) {
    ExpectSameValues(Substitute("x = $0 parameter(0)  r = $1 bitcast-convert(x)", wide, narrow));
    ExpectSameValues(Substitute("x = $1 parameter(0)  r = $0 bitcast-convert(x)", wide, narrow));
  }
}

TEST(Expand, ProductsOfMixedTypes) {
  for (const auto& [lhs, rhs, result] : {std::tuple{"s8", "s8", "s32"},
                                         {"bf16", "bf16", "f32"},
                                         {"f32", "f64", "f32"},
                                         {"pred", "pred", "pred"},
                                         {"f32", "c64", "c64"},
                                         {"u8", "s8", "f16"}}) {
    ExpectSameValues(Substitute(R"(a = $0[3,4] parameter(0)  b = $1[4,2] parameter(1)
        r = $2[3,2] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0})",
                                lhs, rhs, result),
                     "", kWhole);
  }
}

TEST(Expand, ArithmeticOnPredAndPartsOfReals) {
  ExpectSameValues(R"(x = pred[40] parameter(0)  y = pred[40] parameter(1)  z = pred[40] parameter(2)
      a = add(x, y)  b = multiply(x, y)  c = maximum(x, y)  d = minimum(x, y)  e = clamp(x, y, z)
      t = tuple(a, b, c, d, e))");
  ExpectSameValues("x = f32[9] parameter(0)  a = real(x)  b = imag(x)  t = tuple(a, b)");
}

constexpr char kReshapedSum[] =
    R"(v = s32[1] reshape(a)  w = s32[1,1] broadcast(b), dimensions={}  u = s32[1] reshape(w)
    s = add(v, u)  t = tuple(s, b)  e = get-tuple-element(t), index=0  r = s32[] reshape(e))";
// The last of a and b that is not zero, found in a table.
constexpr char kLookUp[] = R"(v = s32[1] reshape(a)  w = s32[1] reshape(b)  table = concatenate(v, w), dimensions={0}
    zero = s32[] constant(0)  set = compare(b, zero), direction=NE  i = s32[] convert(set)
    e = s32[1] dynamic-slice(table, i), dynamic_slice_sizes={1}  r = s32[] reshape(e))";

TEST(Expand, CalleesBecomeScalarOrLoops) {
  for (const char* operation :
       {"r = s32[5,6] map(x, x), dimensions={0,1}", "r = s32[6] reduce(x, z), dimensions={0}",
        "r = s32[] reduce(x, z), dimensions={0,1}",
        "r = s32[3,2] reduce-window(x, z), window={size=2x3 stride=2x2 pad=1_0x0_1 rhs_dilate=1x2}",
        "r = s32[5,6] reduce-window(x, z), window={size=5x1 pad=4_0x0_0}",
        R"(i = s8[7,2] parameter(1)  u = s32[7,2] parameter(2)
              r = s32[5,6] scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0},
                  scatter_dims_to_operand_dims={1,0}, index_vector_dim=1)",
        R"(i = s32[5,3] parameter(1)  u = s32[5,3] parameter(2)
              r = s32[5,6] scatter(x, i, u), update_window_dims={}, inserted_window_dims={1}, input_batching_dims={0},
                  scatter_indices_batching_dims={0}, scatter_dims_to_operand_dims={1}, index_vector_dim=2)"}) {
    const std::string body = Substitute("x = s32[5,6] parameter(0)  z = s32[] constant(0)  $0, to_apply=f", operation);
    ExpectSameValues(body, Callee("f", "s32", kReshapedSum), kWhole);
    ExpectSameValues(body, Callee("f", "s32", kLookUp), kWhole);
  }
  const char* sum =
      "x = s32[5] parameter(0)  z = s32[] constant(0)  r = s32[] reduce(x, z), dimensions={0}, to_apply=f";
  EXPECT_EQ(CountInstructions(*InCore(sum, Callee("f", "s32", kReshapedSum)), kWhile), 0);
}

TEST(Expand, SortWithATableIsStable) {
  for (const int n : {1, 2, 7, 16, 19}) {
    ExpectSameValues(
        Substitute(R"(k = u8[2,$0,3] parameter(0)  v = s32[2,$0,3] parameter(1)
                                   r = sort(k, v), dimensions={1}, is_stable=true, to_apply=less)",
                   n),
        R"(less { a = u8[] parameter(0)  b = u8[] parameter(1)  c = s32[] parameter(2)  d = s32[] parameter(3)
                          ranks = s32[5] constant({3, 1, 4, 1, 0})
                          x = s32[1] dynamic-slice(ranks, a), dynamic_slice_sizes={1}
                          y = s32[1] dynamic-slice(ranks, b), dynamic_slice_sizes={1}
                          lt = compare(x, y), direction=LT  r = pred[] reshape(lt) })",
        kWhole);
  }
}

TEST(Expand, WindowPadding) {
  for (const char* operation : {"add", "multiply", "maximum"}) {
    for (const char* window : {"size=2x3 pad=1_1x2_0", "size=2x2 stride=2x1 pad=-1_2x0_-2", "size=3x1 lhs_dilate=2x3",
                               "size=9x1 pad=1_0x0_0", "size=4x1 pad=3_0x0_0", "size=1x5 pad=0_0x0_4"}) {
      ExpectSameValues(
          Substitute(
              "x = f32[4,5] parameter(0)  z = f32[] parameter(1)  r = reduce-window(x, z), window={$0}, to_apply=f",
              window),
          Callee("f", "f32", Substitute("r = $0(a, b)", operation)), kWhole);
    }
  }
}

TEST(Expand, CumulativeWindowsTakeLogarithmicSteps) {
  const std::string last =
      Callee("f", "s32", "z = s32[] constant(0)  p = compare(b, z), direction=EQ  r = select(p, a, b)");
  for (const int n : {5, 8, 37}) {
    for (const std::string& pad : {Substitute("$0_0", n - 1), Substitute("0_$0", n - 1)}) {
      const std::string body = Substitute(R"(x = s32[3,$0] parameter(0)  z = s32[] constant(0)
          r = reduce-window(x, z), window={size=1x$0 pad=0_0x$1}, to_apply=f)",
                                          n, pad);
      ExpectSameValues(body, last, kWhole);
      EXPECT_EQ(CountInstructions(*InCore(body, last), kReduceWindow), 0);
      EXPECT_EQ(CountInstructions(*InCore(body, Callee("f", "s32", "r = add(a, b)")), kPrefixScan), 1);
    }
  }
}

TEST(Expand, SelectAndScatter) {
  const std::string callees =
      Callee("ge", "f32", "r = compare(a, b), direction=GE") + Callee("sum", "f32", "r = add(a, b)");
  for (const auto& [source, window, scatters] : {std::tuple{"3,3", "size=2x2 stride=2x2", 0},
                                                 {"3,4", "size=2x2 stride=3x2 pad=1_1x0_1", 0},
                                                 {"5,6", "size=2x2", 1},
                                                 {"4,4", "size=3x3 stride=2x2 pad=3_1x1_1", 1}}) {
    const std::string body = Substitute(R"(x = f32[6,7] parameter(0)  s = f32[$0] parameter(1)  z = f32[] parameter(2)
        r = select-and-scatter(x, s, z), window={$1}, select=ge, scatter=sum)",
                                        source, window);
    ExpectSameValues(body, callees, kWhole);
    ExpectSameValues(body, callees);
    EXPECT_EQ(CountInstructions(*InCore(body, callees), kScatter), scatters);
  }
}

TEST(Expand, RefusalNamesTheInstruction) {
  const auto module = ParseEntryOrDie("x = s4[4] parameter(0)  odd = u8[4] bitcast(x)");
  EXPECT_THAT(BringToCore(*module).message(), HasSubstr("odd (line"));
}

}  // namespace
}  // namespace xla
