#include <cmath>
#include <complex>
#include <limits>
#include <string>

#include "xla/evaluator/evaluator.h"
#include "xla/ir/float_format.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/expand/test_base.h"

namespace xla {
namespace {

using absl::Substitute;
using enum HloOpcode;
using Complex = std::complex<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr PrimitiveType kNarrowFloats[] = {F4E2M1FN,   F6E2M3FN,      F6E3M2FN, F8E5M3FNU,  F8E3M4,    F8E4M3, F8E4M3FN,
                                           F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2,   F8E5M2FNUZ, F8E8M0FNU, F16,    BF16};
const Inputs kWholeNumbers = {.values = RandomValues::kSmallWhole, .tolerance = ErrorSpec(0)};

Literal EveryValue(PrimitiveType type) {
  Literal all(Shape(type, {int64_t{1} << BitWidth(type)}));
  for (int64_t bits = 0; bits < all.shape().elements(); ++bits) all.SetBits(bits, bits);
  return all;
}

void ExpectSameConversion(const Literal& values, PrimitiveType to) {
  ExpectSameValues(Substitute("x = $0 parameter(0)  r = $1 convert(x)", values.shape(), values.shape().WithType(to)),
                   "", {.arguments = {values}});
}

TEST(WidenNarrowTypes, DecodesEveryValue) {
  for (const PrimitiveType type : kNarrowFloats) ExpectSameConversion(EveryValue(type), F32);
  for (const PrimitiveType type : {S2, U2, S4, U4}) ExpectSameConversion(EveryValue(type), S32);
}

// Each tie between two neighbours, and the `wide` numbers on both sides of it.
Literal AroundEveryTie(PrimitiveType type, PrimitiveType wide) {
  const int count = type == F8E8M0FNU ? 256 : 1 << (BitWidth(type) - 1);
  Literal values(Shape(wide, {count, 3}));
  for (int bits = 0; bits < count; ++bits) {
    const double value = DecodeNarrowFloat(type, bits);
    const double next = DecodeNarrowFloat(type, (bits + 1) % count);
    const double step = std::isfinite(next) && next > value ? next - value : value - DecodeNarrowFloat(type, bits - 1);
    for (int side = 0; side < 3; ++side) {
      values.SetDouble(3 * bits + side, (bits % 3 == 0 ? -1 : 1) * (value + step / 2));
      values.SetBits(3 * bits + side, values.GetBits(3 * bits + side) + side - 1);
    }
  }
  return values;
}

TEST(WidenNarrowTypes, RoundsOnce) {
  for (const PrimitiveType type : kNarrowFloats) {
    for (const PrimitiveType wide : {F32, F64}) ExpectSameConversion(AroundEveryTie(type, wide), type);
    for (const PrimitiveType from : {F32, F64, F16, BF16, PRED, S8, U16, S32, U32, S64, U64}) {
      ExpectSameConversion(RandomLiteral(Shape(from, {300}), 1, RandomValues::kAnyBits), type);
    }
  }
  // 2^62 + 2^54 is a tie, and f64 cannot hold the 1 that breaks it.
  ExpectSameConversion(LiteralOrDie("s64[3] {4629700416936869889, -4629700416936869889, 4629700416936869888}"), BF16);
}

TEST(WidenNarrowTypes, SortKeepsEveryBitPattern) {
  for (const PrimitiveType type : kNarrowFloats) {
    const Literal all = EveryValue(type);
    const auto module = ParseEntryOrDie(
        Substitute("x = $0[$1,1] parameter(0)  r = sort(x), dimensions={1}, to_apply=f", TypeName(type),
                   all.shape().elements()),
        Substitute("f { a = $0[] parameter(0)  b = $0[] parameter(1)  r = compare(a, b), direction=LT }",
                   TypeName(type)));
    const Literal column = all.Reinterpreted(module->entry_computation()->root()->shape());
    EXPECT_TRUE(EvaluateInCore(*module, {column}) == column) << TypeName(type);
  }
}

TEST(WidenNarrowTypes, FloatArithmeticRoundsAfterEachOperation) {
  for (const PrimitiveType type : kNarrowFloats) {
    ExpectSameValues(Substitute(R"(x = $0[500] parameter(0)  y = $0[500] parameter(1)
        c = $0[] constant(1)  one = $0[500] broadcast(c), dimensions={}  i = $0[500] iota(), iota_dimension=0
        a = add(x, one)  b = multiply(a, y)  n = negate(x)  m = maximum(b, n)  u = ceil(y)  v = abs(y)
        p = compare(x, y), direction=LT  s = select(p, x, y)  w = select(p, a, y)  f = is-finite(x)
        q = compare(x, y), direction=LT, type=TOTALORDER  k = s8[500] convert(x)
        t = tuple(i, a, m, u, v, s, w, f, q, k))",
                                TypeName(type)));
  }
}

TEST(WidenNarrowTypes, AChainIsDecodedAndEncodedOnlyAtItsEnds) {
  const auto module = InCore("x = bf16[8] parameter(0)  a = add(x, x)  b = bf16[2,4] reshape(a)  c = multiply(b, b)");
  EXPECT_EQ(CountInstructions(*module, kBitcastConvert), 2);
}

TEST(WidenNarrowTypes, SmallIntegers) {
  for (const char* type : {"s2", "u2", "s4", "u4"}) {
    for (const char* operation : {"add(x, y)", "subtract(x, y)", "multiply(x, y)", "divide(x, y)", "remainder(x, y)",
                                  "power(x, y)", "mulhi(x, y)", "shift-left(x, y)", "shift-right-logical(x, y)",
                                  "shift-right-arithmetic(x, y)", "maximum(x, y)", "xor(x, y)", "not(x)", "negate(x)",
                                  "popcnt(x)", "count-leading-zeros(x)", "compare(x, y), direction=LT"}) {
      ExpectSameValues(Substitute(R"(x = $0[16,16] iota(), iota_dimension=0  y = $0[16,16] iota(), iota_dimension=1
                                     r = $1  wide = s32[16,16] convert(r)  t = tuple(r, wide))",
                                  type, operation));
    }
    ExpectSameValues(Substitute("x = f32[99] parameter(0)  r = $0[99] convert(x)", type));
    ExpectSameValues(Substitute(
        "x = s32[20] parameter(0)  i = $0[] parameter(1)  r = dynamic-slice(x, i), dynamic_slice_sizes={2}", type));
  }
}

TEST(WidenNarrowTypes, SumsAccumulateInF32) {
  const auto module = ParseEntryOrDie(R"(c = bf16[] constant(1)  x = bf16[1000] broadcast(c), dimensions={}
      z = bf16[] constant(0)  r = reduce(x, z), dimensions={0}, to_apply=f
      d = bf16[] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}  t = tuple(r, d))",
                                      "f { a = bf16[] parameter(0)  b = bf16[] parameter(1)  r = add(a, b) }");
  EXPECT_THAT(EvaluateInCore(*module, {}).tuple_elements(), testing::Each(LiteralEq(LiteralOrDie("bf16[] 1000"))));
}

TEST(LegalizeTypes, EveryKindOfOperation) {
  for (const char* type : {"f16", "bf16", "s4", "c64", "c128"}) {
    ExpectSameValues(Substitute(R"(
      x = $0[4,6] parameter(0)  z = $0[] parameter(1)  i = s32[] parameter(2)  pair = ($0[2], (s32[], $0[])) parameter(3)
      rows = s32[3] parameter(4)  u = $0[3,6] parameter(5)  ids = s32[4,6] iota(), iota_dimension=1
      table = s32[2] constant({1, -2})  k = $0[2] convert(table)  counted = $0[5] iota(), iota_dimension=0
      a = transpose(x), dimensions={1,0}  b = pad(x, z), padding=1_0x0_1_1  c = concatenate(x, u), dimensions={0}
      d = dynamic-slice(x, i, i), dynamic_slice_sizes={2,2}  e = dynamic-update-slice(x, d, i, i)
      g = gather(x, rows), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,6}
      s1 = scatter(x, rows, u), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum
      s2 = scatter(x, rows, u), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=larger
      r1 = reduce(x, z), dimensions={1}, to_apply=sum  r2 = reduce(x, z), dimensions={0}, to_apply=larger
      r3 = reduce(x, ids, z, i), dimensions={1}, to_apply=argmax  best = get-tuple-element(r3), index=0
      w1 = reduce-window(x, z), window={size=1x6 pad=0_0x5_0}, to_apply=sum
      w2 = reduce-window(x, z), window={size=4x1 pad=0_3x0_0}, to_apply=larger
      o = sort(x, ids), dimensions={1}, is_stable=true, to_apply=less
      m = $0[4,4] dot(x, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      v = $0[1,6,4] reshape(x)  turned = $0[6,4,1] reshape(x)  kernel = $0[2,4,1] slice(turned), slice={[0:2], [0:4], [0:1]}
      n = $0[1,5,1] convolution(v, kernel), window={size=2}, dim_labels=b0f_0io->b0f
      start = tuple(i, x)  loop = while(start), condition=more, body=step
      p = compare(i, i), direction=EQ  branch = conditional(p, x, u), true_computation=same, false_computation=grow
      t = tuple(pair, k, counted, a, b, c, e, g, s1, s2, r1, r2, r3, best, w1, w2, o, m, n, loop, branch))",
                                type),
                     Substitute(R"(
      sum { a = $0[] parameter(0)  b = $0[] parameter(1)  r = add(a, b) }
      larger { a = $0[] parameter(0)  b = $0[] parameter(1)  r = maximum(a, b) }
      argmax { a = $0[] parameter(0)  i = s32[] parameter(1)  b = $0[] parameter(2)  j = s32[] parameter(3)
               p = compare(a, b), direction=GE  v = select(p, a, b)  k = select(p, i, j)  t = tuple(v, k) }
      less { a = $0[] parameter(0)  b = $0[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
             r = compare(a, b), direction=LT }
      more { s = (s32[], $0[4,6]) parameter(0)  i = get-tuple-element(s), index=0  n = s32[] constant(2)
             r = compare(i, n), direction=LT }
      step { s = (s32[], $0[4,6]) parameter(0)  i = get-tuple-element(s), index=0  x = get-tuple-element(s), index=1
             one = s32[] constant(1)  j = add(i, one)  y = add(x, x)  t = tuple(j, y) }
      same { x = $0[4,6] parameter(0)  r = negate(x) }
      grow { x = $0[3,6] parameter(0)  r = $0[4,6] iota(), iota_dimension=0 })",
                                type),
                     kWholeNumbers);
  }
}

TEST(LegalizeTypes, OutsidersSeeOneLeafWithTheSameBytes) {
  const auto module = InCore(R"(x = c64[3] parameter(0)  h = f16[2] parameter(1)
      call = (c64[3], s4[5]) custom-call(x, h), custom_call_target="theirs"
      y = get-tuple-element(call), index=0  f = f32[4] fft(y), fft_type=IRFFT, fft_length={4}  t = tuple(call, f))");
  EXPECT_EQ(module->entry_computation()->parameter(0)->shape().ToString(), "f32[3,2]");
  EXPECT_EQ(module->entry_computation()->root()->shape().ToString(), "((f32[3,2], u8[5]), f32[4])");
  std::vector<std::string> calls;
  for (const HloInstruction* x : module->entry_computation()->instructions()) {
    if (x->Is(kCustomCall) || x->Is(kPackedFft))
      calls.push_back(Substitute("$0 $1", OpcodeName(x->opcode()), x->operands().back()->shape()));
  }
  EXPECT_THAT(calls, testing::ElementsAre("custom-call u16[2]", "packed-fft f32[3,2]"));
}

TEST(SplitComplex, OneScanSumsBothPartsOfAPackedArray) {
  const char* body = R"(x = c64[3,100] parameter(0)  zero = c64[] constant((0, 0))
      r = reduce-window(x, zero), window={size=1x100 pad=0_0x99_0}, to_apply=sum)";
  const char* sum = "sum { a = c64[] parameter(0)  b = c64[] parameter(1)  r = add(a, b) }";
  ExpectSameValues(body, sum, kWholeNumbers);
  const auto module = InCore(body, sum);
  std::vector<std::string> scans;
  for (const HloInstruction* x : module->entry_computation()->instructions()) {
    if (x->Is(kPrefixScan)) scans.push_back(x->shape().ToString());
  }
  EXPECT_THAT(scans, testing::ElementsAre("f32[3,100,2]"));
}

TEST(SplitComplex, ConstantsAndConversions) {
  ExpectSameValues(R"(x = c128[20] parameter(0)  y = f16[20] parameter(1)  k = c64[2] constant({(1, 2), (-3, inf)})
      a = c64[20] convert(x)  b = bf16[20] convert(x)  c = pred[20] convert(x)  d = c128[20] convert(y)
      re = real(x)  im = imag(x)  e = complex(im, re)  ne = compare(x, e), direction=NE
      t = tuple(k, a, b, c, d, e, ne))");
}

TEST(SplitComplex, FunctionsOfModerateNumbers) {
  for (const auto& [type, error] : {std::pair{"c64", 3e-7}, {"c128", 4e-15}}) {
    for (const char* operation : {"abs(x)",         "acos(x)",
                                  "acosh(x)",       "asin(x)",
                                  "asinh(x)",       "atan2(x, y)",
                                  "atanh(x)",       "cbrt(x)",
                                  "cosine(x)",      "cosh(x)",
                                  "divide(x, y)",   "exponential(x)",
                                  "exp2(x)",        "exponential-minus-one(x)",
                                  "log(x)",         "log-plus-one(x)",
                                  "log2(x)",        "logistic(x)",
                                  "multiply(x, y)", "power(x, y)",
                                  "rsqrt(x)",       "sign(x)",
                                  "sine(x)",        "sinh(x)",
                                  "sqrt(x)",        "subtract(x, y)",
                                  "tan(x)",         "tanh(x)"}) {
      ExpectSameValues(Substitute("x = $0[100] parameter(0)  y = $0[100] parameter(1)  r = $1", type, operation), "",
                       {.values = RandomValues::kModerate, .tolerance = ErrorSpec(0, error)});
    }
  }
}

// Each part alone is within a few units in its last place, and zeros have their sign.
bool PartMatches(double expected, double actual) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (expected == 0 && actual == 0) return std::signbit(expected) == std::signbit(actual);
  return expected == actual ||
         (std::isfinite(expected) && std::abs(expected - actual) <= 1e-15 * std::abs(expected) + 1e-320);
}

TEST(SplitComplex, FunctionsAtTheEdges) {
  const double sizes[] = {0, 1e-310, 1e-200, 1e-9, 0.6, 0.8, 1, 3, 710, 1e200, 1.7e308, kInfinity};
  std::vector<Complex> points;
  for (const double re : sizes) {
    for (const double im : sizes) {
      if (im < kInfinity) points.insert(points.end(), {{re, im}, {-re, im}, {re, -im}, {-re, -im}});
    }
  }
  Literal z(Shape(C128, {static_cast<int64_t>(points.size())}));
  std::ranges::copy(points, z.mutable_data<Complex>().begin());
  for (const char* function :
       {"acos", "acosh", "asin", "asinh", "atanh", "cosh", "exponential", "log", "sinh", "sqrt", "tanh"}) {
    const auto module = ParseEntryOrDie(Substitute("z = $0 parameter(0)  r = $1(z)", z.shape(), function));
    const Literal expected = Evaluate(*module->entry_computation(), {z}).value();
    const Literal actual = EvaluateInCore(*module, {z});
    std::vector<std::string> wrong;
    for (size_t i = 0; i < points.size(); ++i) {
      const Complex want = expected.data<Complex>()[i];
      const Complex got = actual.data<Complex>()[i];
      if (PartMatches(want.real(), got.real()) && PartMatches(want.imag(), got.imag())) continue;
      if (wrong.size() < 8) wrong.push_back(testing::PrintToString(std::tuple(points[i], want, got)));
    }
    EXPECT_THAT(wrong, testing::IsEmpty()) << function;
  }
}

TEST(SplitComplex, SingleRootsAndMagnitudesAtTheEdges) {
  const Literal z =
      LiteralOrDie("c64[7] {(0, -0), (1e-45, 0), (3e-30, -4e-30), (-3e30, 4e30), (2e38, 2e38), (-inf, 1), (1, inf)}");
  for (const char* function : {"abs", "sqrt"}) {
    ExpectSameValues(Substitute("z = c64[7] parameter(0)  r = $0(z)", function), "",
                     {.tolerance = ErrorSpec(0, 3e-7), .arguments = {z}});
  }
}

TEST(SplitComplex, DivisionAtTheEdges) {
  const auto module = ParseEntryOrDie("a = c64[6] parameter(0)  b = c64[6] parameter(1)  r = divide(a, b)");
  const Literal a = LiteralOrDie("c64[6] {(1, -1), (inf, 1), (1, 1), (3e38, 3e38), (1e-30, 0), (0, 0)}");
  const Literal b = LiteralOrDie("c64[6] {(0, 0), (1, 1), (inf, inf), (3e38, 3e38), (0, 1e-30), (0, 0)}");
  EXPECT_THAT(EvaluateInCore(*module, {a, b}),
              LiteralNear(LiteralOrDie("c64[6] {(inf, -inf), (inf, -inf), (0, 0), (1, 0), (0, -1), (nan, nan)}"),
                          ErrorSpec(0)));
}

}  // namespace
}  // namespace xla
