#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "xla/backends/cuda/tests/gpu_codegen_test.h"

namespace xla::gpu {
namespace {

using AlgorithmsTest = GpuCodegenTest;
using Strings = std::vector<std::string>;

// Sorts an array of each type. `less` sees the elements of array i as ai and bi.
std::string Sort(const Strings& types, std::string_view dims, int dimension, std::string_view less) {
  std::string scalars, arrays;
  Strings names;
  for (size_t i = 0; i < types.size(); ++i) {
    absl::SubstituteAndAppend(&scalars, "a$0 = $1[] parameter($2)\n b$0 = $1[] parameter($3)\n", i, types[i], 2 * i,
                              2 * i + 1);
    absl::SubstituteAndAppend(&arrays, "x$0 = $1[$2] parameter($0)\n", i, types[i], dims);
    names.push_back(absl::StrCat("x", i));
  }
  return absl::Substitute("less { $0 $1 }\n main { $2 s = sort($3), dimensions={$4}, is_stable=true, to_apply=less }",
                          scalars, less, arrays, absl::StrJoin(names, ", "), dimension);
}

constexpr char kByFirst[] = "c = compare(a0, b0), direction=LT";

TEST_F(AlgorithmsTest, SortsStablyAlongAnyDimension) {
  // The keys have only 17 values. Past 2048 elements a line is merged in passes.
  for (const auto& [dims, dimension] : std::vector<std::pair<const char*, int>>{
           {"1", 0}, {"2", 0}, {"70,9", 1}, {"3,33,21", 1}, {"2048", 0}, {"2,2049", 1}, {"4100,2", 0}}) {
    EXPECT_TRUE(RunAndCompare(Sort({"s8", "f64"}, dims, dimension, kByFirst), std::nullopt)) << dims;
  }
  EXPECT_TRUE(RunAndCompare(Sort({"u32"}, "4500", 0, kByFirst), std::nullopt, RandomValues::kAnyBits));
  EXPECT_TRUE(RunAndCompare(Sort({"s16", "s32"}, "10300", 0, kByFirst), std::nullopt, RandomValues::kAnyBits));
}

TEST_F(AlgorithmsTest, DoublingALineAddsOnePass) {
  const auto launches = [&](const char* length) {
    const Plan plan = CompileOrDie(Sort({"s32"}, length, 0, kByFirst)).program.plan;
    return plan.sequences[plan.main].size();
  };
  EXPECT_EQ(launches("2000000"), launches("1000000") + 2);
}

TEST_F(AlgorithmsTest, SortsByAnyComparator) {
  const char* by_two = R"(same = compare(a2, b2), direction=EQ
      first = compare(a2, b2), direction=GT
      second = compare(a0, b0), direction=LT, type=TOTALORDER
      c = select(same, second, first))";
  EXPECT_TRUE(RunAndCompare(Sort({"f32", "s16", "pred"}, "3,300", 1, by_two), std::nullopt, RandomValues::kAnyBits));
  EXPECT_TRUE(RunAndCompare(Sort({"s32"}, "40", 0, "c = pred[] constant(false)"), std::nullopt));
  EXPECT_TRUE(RunAndCompare(Sort({"f32"}, "99", 0, "c = compare(a0, b0), direction=GE"), std::nullopt));
}

TEST_F(AlgorithmsTest, AComparatorThatIsNoOrderLosesNoElement) {
  const char* hlo = R"(
    cyclic { a = u32[] parameter(0)  b = u32[] parameter(1)  d = subtract(a, b)  half = u32[] constant(2147483648)
             c = compare(d, half), direction=GT }
    sum { a = u32[] parameter(0)  b = u32[] parameter(1)  c = add(a, b) }
    main { x = u32[8500] parameter(0)  s = sort(x), dimensions={0}, to_apply=cyclic  zero = u32[] constant(0)
           total = reduce(s, zero), dimensions={0}, to_apply=sum })";
  EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, RandomValues::kAnyBits));
}

TEST_F(AlgorithmsTest, SortsMoreOperandsThanAKernelHasArguments) {
  EXPECT_TRUE(RunAndCompare(Sort(Strings(270, "s32"), "2,5,3", 1, kByFirst), std::nullopt));
}

TEST_F(AlgorithmsTest, TopK) {
  for (const char* call : {"x = f32[5,37] parameter(0)  t = topk(x), k=4, largest=true",
                           "x = s8[2,4100] parameter(0)  t = topk(x), k=7, largest=false",
                           "x = f64[6200] parameter(0)  t = topk(x), k=1000, largest=true",
                           "x = u16[2100] parameter(0)  t = topk(x), k=1500, largest=true"}) {
    EXPECT_TRUE(RunAndCompare(absl::StrCat("main { ", call, " }"), std::nullopt, RandomValues::kAnyBits)) << call;
  }
}

std::string Scan(std::string_view type, std::string_view operation, std::string_view initial, int64_t outer,
                 int64_t length, int64_t inner, bool reverse) {
  return absl::Substitute(R"(f { a = $0[] parameter(0)  b = $0[] parameter(1)  c = $1(a, b) }
      main { x = $0[$3,$4,$5] parameter(0)  i = $0[] constant($2)
             s = reduce-window(x, i), window={size=1x$4x1 pad=0_0x$6_$7x0_0}, to_apply=f })",
                          type, operation, initial, outer, length, inner, reverse ? 0 : length - 1,
                          reverse ? length - 1 : 0);
}

TEST_F(AlgorithmsTest, Scans) {
  const auto check = [&](const std::string& hlo, RandomValues values = RandomValues::kSmallWhole) {
    EXPECT_TRUE(RunAndCompare(hlo, std::nullopt, values)) << hlo;
  };
  for (bool reverse : {false, true}) {
    check(Scan("f32", "add", "0", 300, 5, 1, reverse));
    check(Scan("s8", "multiply", "1", 9, 33, 2, reverse), RandomValues::kAnyBits);
    check(Scan("f64", "maximum", "-inf", 2, 70, 1, reverse), RandomValues::kAnyBits);
    check(Scan("u64", "minimum", "18446744073709551615", 2, 70, 7, reverse), RandomValues::kAnyBits);
    check(Scan("s32", "add", "0", 1, 2100, 1, reverse));  // Cut once.
    check(Scan("f32", "add", "0", 1, 530, 5, reverse));   // Its totals are cut again.
  }
}

TEST_F(AlgorithmsTest, FourierTransformsOfEveryKindAndLength) {
  const auto check = [&](std::string_view shape, std::string_view kind, std::string_view lengths, double error) {
    const std::string hlo = absl::Substitute("main { x = $0 parameter(0)  f = fft(x), fft_type=$1, fft_length={$2} }",
                                             shape, kind, lengths);
    EXPECT_TRUE(RunAndCompare(hlo, ErrorSpec(error))) << hlo;
  };
  check("c64[3,1]", "FFT", "1", 0);
  check("c64[70,32]", "FFT", "32", 1e-5);
  check("c128[2,15,154]", "IFFT", "15,154", 4e-16);  // The evaluator itself is out by 1e-16.
  check("c128[13,3,17]", "FFT", "13,3,17", 1e-12);
  check("c64[2,6000]", "FFT", "6000", 2e-4);  // Through global memory.
  check("c128[300,2]", "FFT", "300,2", 1e-12);
  check("c128[1031]", "FFT", "1031", 1e-12);  // A prime, whose convolution goes through global memory.
  check("f32[3,6,10]", "RFFT", "6,10", 1e-5);
  check("f64[2,19]", "RFFT", "19", 1e-13);
  check("c64[2,6,6]", "IRFFT", "6,10", 1e-6);
  check("c128[2,12]", "IRFFT", "23", 1e-14);
}

TEST_F(AlgorithmsTest, TheKernelsAssembleAndALongTransformTakesFewOfThem) {
  CompileAndOptionallyVerifyPtx(Sort({"f64", "s32"}, "3000000", 0, kByFirst), "CHECK: .shared");
  CompileAndOptionallyVerifyPtx(Scan("f32", "add", "0", 1, 1 << 24, 1, false), "CHECK: shfl.sync.up");
  const char* fft = "main { x = c64[16777216] parameter(0)  f = fft(x), fft_type=FFT, fft_length={16777216} }";
  // Three kernels, with two arrays each.
  CompileAndOptionallyVerifyPtx(fft, "CHECK-COUNT-6: .shared .align\nCHECK-NOT: .shared .align");
}

}  // namespace
}  // namespace xla::gpu
