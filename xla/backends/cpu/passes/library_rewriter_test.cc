#include "xla/backends/cpu/passes/library_rewriter.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/verifier.h"
#include "xla/kernels/test_support.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"

namespace xla::cpu {
namespace {

// Checks that the pass keeps the program's values, and lists the operations that it leaves, except for those that
// cost nothing.
std::string Rewritten(std::string_view body, std::string_view computations = "",
                      RandomValues values = RandomValues::kSmallWhole) {
  SCOPED_TRACE(body);
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, computations);
  const HloComputation& entry = *module->entry_computation();
  const std::vector<Literal> arguments = RandomArguments(entry.program_shape(), /*seed=*/1, values);
  const Literal expected = Evaluate(entry, arguments).value();
  EXPECT_TRUE(RewriteLibraryCalls(*CpuMachine("avx2")).run(*module).ok());
  EXPECT_EQ(Verify(*module), absl::OkStatus());
  const Literal actual = Evaluate(entry, arguments).value();
  // The sign of a sum that is zero depends on its order.
  EXPECT_TRUE(values == RandomValues::kAnyBits ? Equal(expected, actual) : Near(expected, actual, ErrorSpec()));
  std::vector<std::string> names;
  for (const HloInstruction* x : entry.instructions()) {
    using enum HloOpcode;
    if (!x->Is(kParameter) && !x->Is(kConstant) && !x->Is(kTuple) && !x->Is(kGetTupleElement)) {
      names.emplace_back(OpcodeName(x->opcode()));
    }
  }
  return absl::StrJoin(names, " ");
}

std::string Product(std::string_view a, std::string_view b, std::string_view c, int summed = 1) {
  return Rewritten(absl::Substitute(
      "a = $0 parameter(0)  b = $1 parameter(1)  c = $2 dot(a, b), lhs_contracting_dims={$3}, rhs_contracting_dims={0}",
      a, b, c, summed));
}

TEST(RewriteDot, TakesOnlyLargeProductsOfMatrices) {
  EXPECT_EQ(Product("f32[17,16]", "f32[16,16]", "f32[17,16]"), "contract");
  EXPECT_EQ(Product("f64[3,300]", "f64[300,9]", "f64[3,9]"), "contract");
  EXPECT_EQ(Product("f64[2,300]", "f64[300,9]", "f64[2,9]"), "dot");
  EXPECT_EQ(Product("f32[16,16]", "f32[16,16]", "f32[16,16]"), "dot");
  EXPECT_EQ(Product("s32[17,16]", "s32[16,16]", "s32[17,16]"), "contract");
  EXPECT_EQ(Product("s32[900,4]", "s32[4,16]", "s32[900,16]"), "dot");
  EXPECT_EQ(Product("f32[300]", "f32[300,500]", "f32[500]", 0), "contract");
  EXPECT_EQ(Product("f32[90,90]", "f32[90]", "f32[90]"), "dot");
  EXPECT_EQ(Product("f32[90,1]", "f32[1,90]", "f32[90,90]"), "dot");
}

TEST(RewriteDot, ReadsAndWritesThroughRearrangements) {
  EXPECT_EQ(Rewritten(R"(
    x = f32[20,108] parameter(0)
    heads = f32[20,2,3,18] reshape(x)
    turned = transpose(heads), dimensions={1,0,2,3}
    q1 = slice(turned), slice={[0:1], [0:20], [0:3], [0:18]}
    k1 = slice(turned), slice={[1:2], [1:20], [0:3], [0:18]}
    q = f32[20,3,18] reshape(q1)
    k2 = f32[19,3,18] reshape(k1)
    k = reverse(k2), dimensions={0,2}
    scores = f32[3,20,19] dot(q, k), lhs_batch_dims={1}, rhs_batch_dims={1}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
    result = transpose(scores), dimensions={2,0,1})"),
            "contract");
  EXPECT_EQ(Rewritten(R"(
    x = f64[5,61,4] parameter(0)
    y = f64[4,22] parameter(1)
    a = slice(x), slice={[0:5], [1:61:3], [0:4]}
    b = f64[4,22,5] broadcast(y), dimensions={0,1}
    c = f64[20,22] dot(a, b), lhs_contracting_dims={2,0}, rhs_contracting_dims={0,2})"),
            "contract");
}

TEST(RewriteDot, ReadsNarrowOperandsAsTheyAreStored) {
  constexpr std::string_view kText = R"(
    x = $0[17,16] parameter(0)
    y = $1[16,16] parameter(1)
    a = $2[17,16] convert(x)
    turned = transpose(y), dimensions={1,0}
    b = $2[16,16] convert(turned)
    c = $2[17,16] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0})";
  EXPECT_EQ(Rewritten(absl::Substitute(kText, "s8", "u8", "s32")), "contract");
  EXPECT_EQ(Rewritten(absl::Substitute(kText, "s16", "s8", "s32")), "contract");
  EXPECT_EQ(Rewritten(absl::Substitute(kText, "pred", "pred", "s64")), "contract convert");
  EXPECT_EQ(Rewritten(absl::Substitute(kText, "s16", "s8", "s64")), "convert transpose convert contract");
  EXPECT_EQ(Rewritten(absl::Substitute(kText, "u8", "s8", "f32")), "contract");
  EXPECT_EQ(Rewritten(absl::Substitute(kText, "bf16", "f16", "f32")), "contract");
}

TEST(RewriteDot, ReadsADynamicSliceInPlace) {
  EXPECT_EQ(Rewritten(R"(
    layers = f32[3,20,20] parameter(0)
    i = s32[] parameter(1)
    layer = dynamic-slice(layers, i, i, i), dynamic_slice_sizes={1,20,18}
    w = f32[20,18] reshape(layer)
    c = f32[20,20] dot(w, w), lhs_contracting_dims={1}, rhs_contracting_dims={1})")
                .find("dynamic-slice"),
            std::string::npos);
}

TEST(RewriteReduce, TakesSumsOfProductsAndExtremesOfSums) {
  constexpr std::string_view kText = R"(
    x = f32[33,40] parameter(0)
    y = f32[40,$0] parameter(1)
    a = f32[33,40,$0] broadcast(x), dimensions={0,1}
    b = f32[33,40,$0] broadcast(y), dimensions={1,2}
    terms = $1(a, b)
    start = f32[] constant($2)
    c = f32[33,$0] reduce(terms, start), dimensions={1}, to_apply=combine)";
  const auto rewritten = [&](int columns, std::string_view term, std::string_view combiner, std::string_view start) {
    return Rewritten(
        absl::Substitute(kText, columns, term, start),
        absl::Substitute("combine { a = f32[] parameter(0)  b = f32[] parameter(1)  c = $0(a, b) }", combiner));
  };
  EXPECT_EQ(rewritten(32, "multiply", "add", "0"), "contract");
  EXPECT_EQ(rewritten(32, "add", "minimum", "inf"), "contract");
  EXPECT_EQ(rewritten(32, "add", "maximum", "9"), "contract broadcast maximum");
  EXPECT_EQ(rewritten(3, "add", "minimum", "inf"), "broadcast broadcast add reduce");
  EXPECT_EQ(rewritten(32, "multiply", "minimum", "inf"), "broadcast broadcast multiply reduce");
}

TEST(RewriteDot, KeepsWhatStridesCannotExpress) {
  EXPECT_EQ(Rewritten(R"(
    x = f32[5,20,4] parameter(0)
    turned = transpose(x), dimensions={1,0,2}
    a = f32[20,20] reshape(turned)
    c = f32[20,20] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    d = transpose(c), dimensions={1,0}
    both = tuple(c, d))"),
            "transpose reshape contract transpose");
}

std::string RandomConvolution(kernels::Dice& dice) {
  const int64_t spatial = dice.Between(0, 3), groups = dice.Between(0, 1) ? 1 : dice.Between(2, 9);
  const bool batch_groups = dice.Between(0, 2) == 0;
  const int64_t batch = dice.Between(1, 3), inputs = dice.Between(1, 4), outputs = dice.Between(1, groups > 1 ? 2 : 20);
  Ints x = {batch * (batch_groups ? groups : 1), inputs * (batch_groups ? 1 : groups)}, w = {outputs * groups, inputs};
  Ints y = {batch, outputs * groups};
  std::vector<std::string> window(6);
  for (int64_t d = 0; d < spatial; ++d) {
    const int64_t size = dice.Between(1, 3), dilation = dice.Between(1, 3),
                  base_dilation = std::max<int64_t>(1, dice.Between(-2, 4));
    x.push_back(dice.Between(1, 24 / spatial / spatial));
    w.push_back(size);
    const int64_t low = dice.Between(-2, 3);
    const int64_t high = std::max(dice.Between(-2, 3), (size - 1) * dilation - (x.back() - 1) * base_dilation - low);
    const int64_t stride = dice.Between(1, 3);
    y.push_back(((x.back() - 1) * base_dilation + low + high - (size - 1) * dilation) / stride + 1);
    const int64_t fields[] = {size, stride, low, base_dilation, dilation, dice.Between(0, 1)};
    for (int i = 0; i < 6; ++i)
      absl::StrAppend(&window[i], d ? "x" : "", fields[i], i == 2 ? absl::StrCat("_", high) : "");
  }
  std::string labels[] = {"bf012", "oi012", "bf012"};
  for (int i = 0; Ints* dims : {&x, &w, &y}) {
    std::string& label = labels[i++];
    label.resize(dims->size());
    for (int64_t d = 1; d < dims->size(); ++d) {
      const int64_t other = dice.Between(0, d);
      std::swap(label[d], label[other]);
      std::swap((*dims)[d], (*dims)[other]);
    }
  }
  constexpr std::string_view kTypes[] = {"f32", "f32", "f32", "f64", "f64", "s32", "u64", "s8", "u16", "pred"};
  return absl::StrCat(
      absl::Substitute(
          "x = $0[$1] parameter(0)  w = $0[$2] parameter(1)  y = $0[$8] convolution(x, w), dim_labels=$3_$4->$5, "
          "$6_group_count=$7",
          kTypes[dice.Between(0, 9)], absl::StrJoin(x, ","), absl::StrJoin(w, ","), labels[0], labels[1], labels[2],
          batch_groups ? "batch" : "feature", groups, absl::StrJoin(y, ",")),
      spatial == 0 ? ""
                   : absl::Substitute(", window={size=$0 stride=$1 pad=$2 lhs_dilate=$3 rhs_dilate=$4 rhs_reversal=$5}",
                                      window[0], window[1], window[2], window[3], window[4], window[5]));
}

TEST(RewriteConvolution, TakesEveryAttribute) {
  kernels::Dice dice;
  for (int i = 0; i < 600; ++i) EXPECT_EQ(Rewritten(RandomConvolution(dice)).find("convolution"), std::string::npos);
}

TEST(RewriteConvolution, MakesADotOfWindowsIfTheFiltersAreSmall) {
  for (const std::string_view layer : {
           "x = f32[2,40,44,3] parameter(0)  w = f32[3,4,3,16] parameter(1)  y = f32[2,40,45,16] convolution(x, w), "
           "dim_labels=b01f_01io->b01f, window={size=3x4 pad=1_1x3_1}",
           "x = f64[5,61,3,50] parameter(0)  w = f64[3,24,2,5] parameter(1)  y = f64[23,3,28,24] convolution(x, w), "
           "dim_labels=f0b1_0o1i->1b0f, window={size=3x2 stride=2x2 pad=-1_0x0_-2 rhs_dilate=2x3}",
       }) {
    const std::string operations = Rewritten(layer);
    EXPECT_NE(operations.find("dot"), std::string::npos) << operations;
  }
}

TEST(RewriteConvolution, FillsHolesOnlyWhenThereAreTooManyPhases) {
  constexpr std::string_view kText = R"(
    x = f32[1,4,2] parameter(0)
    w = f32[2,2,3] parameter(1)
    y = f32[1,$1,3] convolution(x, w), dim_labels=b0f_0io->b0f, window={size=2 lhs_dilate=$0})";
  EXPECT_EQ(Rewritten(absl::Substitute(kText, 2, 6)), "contract");
  EXPECT_EQ(Rewritten(absl::Substitute(kText, 70, 210)), "contract");
  // Every other output meets no input, so no phase repeats the one before it.
  EXPECT_EQ(Rewritten(R"(
    x = f32[1,4,2] parameter(0)
    w = f32[100,2,3] parameter(1)
    y = f32[1,223,3] convolution(x, w), dim_labels=b0f_0io->b0f, window={size=100 lhs_dilate=140 rhs_dilate=2})"),
            "pad contract");
}

TEST(RewriteConvolution, IgnoresHugeStepsThatAreNeverTaken) {
  constexpr std::string_view kText = R"(
    x = f64[1,1,33000] parameter(0)
    w = f64[1,33000,1] parameter(1)
    y = f64[1,1,1] convolution(x, w), dim_labels=b0f_0io->b0f, window={size=1 $0=$1})";
  for (const std::string_view step : {"stride", "lhs_dilate", "rhs_dilate"})
    EXPECT_EQ(Rewritten(absl::Substitute(kText, step, int64_t{1} << 48)), "contract");
}

// Sorts T[rows,40] and s32[rows,40] arrays with a comparator of a, b (of type T) and i, j.
std::string Sorted(std::string_view type, std::string_view comparison, int dimension = 1, int rows = 5) {
  return Rewritten(absl::Substitute("x = $0[$2,40] parameter(0)  y = s32[$2,40] parameter(1)"
                                    "  z = sort(x, y), dimensions={$1}, is_stable=true, to_apply=less",
                                    type, dimension, rows),
                   absl::Substitute("less { a = $0[] parameter(0)  b = $0[] parameter(1)  i = s32[] parameter(2)"
                                    "  j = s32[] parameter(3)  $1 }",
                                    type, comparison),
                   RandomValues::kAnyBits);
}

constexpr std::string_view kCanonicalKeys = R"(
  nan = f32[] constant(nan)
  zero = f32[] constant(0)
  a_nan = compare(a, a), direction=NE
  b_nan = compare(b, b), direction=NE
  a_zero = compare(a, zero), direction=EQ
  b_zero = compare(b, zero), direction=EQ
  a_number = select(a_zero, zero, a)
  b_number = select(b_zero, zero, b)
  p = select(a_nan, nan, a_number)
  q = select(b_nan, nan, b_number)
  first = compare(p, q), direction=LT, type=TOTALORDER
)";

TEST(RewriteSort, RecognizesPlainKeys) {
  EXPECT_EQ(Sorted("s64", "c = compare(a, b), direction=LT"), "sort-by-keys");
  EXPECT_EQ(Sorted("u32", "c = compare(a, b), direction=GT"), "sort-by-keys");
  EXPECT_EQ(Sorted("f64", "c = compare(b, a), direction=GT, type=TOTALORDER"), "sort-by-keys");
  EXPECT_EQ(Sorted("f32", "c = compare(j, i), direction=LT"), "sort-by-keys");
  EXPECT_EQ(Sorted("f32", kCanonicalKeys), "sort-by-keys");
  for (const std::string_view type : {"pred", "s8", "u16"}) {
    EXPECT_EQ(Sorted(type, "c = compare(a, b), direction=LT"), "convert sort-by-keys");
  }
  EXPECT_EQ(Sorted("f32", kCanonicalKeys, 0), "transpose transpose sort-by-keys transpose transpose");
}

TEST(RewriteSort, ExchangesTheRowsOfShortColumns) {
  for (const int rows : {2, 3, 4}) {
    for (const std::string& steps :
         {Sorted("f32", kCanonicalKeys, 0, rows), Sorted("pred", "c = compare(a, b), direction=GT", 0, rows)}) {
      EXPECT_EQ(steps.find("sort"), std::string::npos) << steps;
    }
  }
}

TEST(RewriteSort, RecognizesSeveralKeys) {
  const std::string keys = absl::StrCat(
      kCanonicalKeys, "tie = compare(p, q), direction=EQ, type=TOTALORDER  second = compare(i, j), direction=GT ");
  EXPECT_EQ(Sorted("f32", keys + "rest = and(tie, second)  c = or(first, rest)"), "sort-by-keys");
  EXPECT_EQ(Sorted("f32", keys + "c = select(tie, second, first)"), "sort-by-keys");
}

TEST(RewriteSort, ComputesOtherKeysBeforehand) {
  EXPECT_EQ(Sorted("s32", "p = xor(a, i)  q = xor(j, b)  c = compare(p, q), direction=LT"), "xor sort-by-keys");
  // With a negative NaN, this is not the order that the kernel knows.
  EXPECT_NE(Sorted("f32", absl::StrReplaceAll(kCanonicalKeys, {{"(nan)", "(-nan)"}})).find("select sort-by-keys"),
            std::string::npos);
}

TEST(RewriteSort, CallsAnyOtherComparator) {
  EXPECT_EQ(Sorted("s32", "p = not(a)  q = not(b)  r = not(q)  s = not(r)  c = compare(p, s), direction=LT"), "sort");
  EXPECT_EQ(Sorted("pred", "p = not(a)  c = and(p, b)"), "sort");
  // The tie is of another key, and never matters.
  EXPECT_EQ(Sorted("s32", R"(
    first = compare(a, b), direction=LT
    tie = compare(i, j), direction=EQ
    second = compare(i, j), direction=LT
    rest = and(tie, second)
    c = or(first, rest))"),
            "sort");
}

TEST(RewriteSort, NeitherReadsPositionsNorWritesUnusedResults) {
  constexpr std::string_view kLess = R"(less {
    a = u32[] parameter(0)  b = u32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
    c = compare(a, b), direction=LT })";
  constexpr std::string_view kText = R"(
    x = u32[30,30] parameter(0)
    line = s32[30] iota(), iota_dimension=0
    y = s32[30,30] broadcast(line), dimensions={$0}
    z = sort(x, y), dimensions={1}, is_stable=true, to_apply=less
    positions = get-tuple-element(z), index=1)";
  EXPECT_EQ(Rewritten(absl::Substitute(kText, 1), kLess), "sort-by-keys");
  EXPECT_EQ(Rewritten(absl::Substitute(kText, 0), kLess), "iota broadcast sort-by-keys");
}

TEST(RewriteTopK, TakesEveryType) {
  for (const std::string_view type : {"f32", "f64", "s32", "u64", "s8", "u16"}) {
    for (const std::string_view largest : {"true", "false"}) {
      const std::string text =
          absl::Substitute("x = $0[2,3,150] parameter(0)  y = topk(x), k=5, largest=$1", type, largest);
      EXPECT_EQ(Rewritten(text, "", RandomValues::kAnyBits),
                type == "s8" || type == "u16" ? "convert topk convert" : "topk");
    }
  }
}

TEST(RewriteScan, GivesTheKernelWideTypesThatCompareAsSigned) {
  const auto scanned = [](std::string_view type, std::string_view combiner) {
    return Rewritten(
        absl::Substitute("x = $0[3,9] parameter(0)  y = prefix-scan(x), dimensions={1}, combiner=$1", type, combiner),
        "", RandomValues::kAnyBits);
  };
  EXPECT_EQ(scanned("u64", "multiply"), "prefix-scan");
  EXPECT_EQ(scanned("s8", "minimum"), "convert prefix-scan convert");
  EXPECT_EQ(scanned("u8", "add"), "convert prefix-scan convert");
  EXPECT_EQ(scanned("u32", "maximum"), "broadcast xor bitcast-convert prefix-scan bitcast-convert xor");
}

}  // namespace
}  // namespace xla::cpu
