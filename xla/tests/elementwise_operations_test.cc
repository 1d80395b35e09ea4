// The elementwise operations on values whose results are known, most of them at the edges.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "xla/tests/backend_test.h"

namespace xla {
namespace {

// "s32: 1, 2" is the literal s32[2] {1, 2}. Complex numbers are written "(1,2)", without a space.
std::pair<std::string, std::string> ShapeAndValue(std::string_view list) {
  const auto [type, elements] = std::pair<std::string, std::string>(absl::StrSplit(list, ": "));
  const std::vector<std::string> each = absl::StrSplit(elements, ", ");
  return {absl::StrCat(type, "[", each.size(), "]"), absl::StrCat("{", elements, "}")};
}

// `operation` is an opcode, and may go on with a comma and attributes.
void Expect(std::string_view operation, const std::vector<std::string_view>& operands, std::string_view expected,
            const Expectation& expectation = {}) {
  std::string body;
  std::vector<std::string> names;
  for (const std::string_view operand : operands) {
    const auto [shape, value] = ShapeAndValue(operand);
    absl::StrAppend(&body, names.emplace_back(absl::StrCat("x", names.size())), " = ", shape, " constant(", value,
                    ") ");
  }
  const auto [shape, value] = ShapeAndValue(expected);
  const size_t end = std::min(operation.find(','), operation.size());
  absl::StrAppend(&body, "y = ", shape, " ", operation.substr(0, end), "(", absl::StrJoin(names, ", "), ")",
                  operation.substr(end));
  ExpectValues(body, {absl::StrCat(shape, " ", value)}, expectation);
}

const Expectation kNearF32{ErrorSpec(0, 6e-7)};

TEST(Integers, Wrap) {
  Expect("add", {"s8: 127, -128", "s8: 1, -1"}, "s8: -128, 127");
  Expect("multiply", {"s4: 7, -8", "s4: 3, -1"}, "s4: 5, -8");
  Expect("subtract", {"u2: 0, 3", "u2: 1, 1"}, "u2: 3, 2");
  Expect("abs", {"s32: -2147483648, -3"}, "s32: -2147483648, 3");
  Expect("mulhi", {"u64: 18446744073709551615, 4294967296", "u64: 18446744073709551615, 4294967296"},
         "u64: 18446744073709551614, 1");
  Expect("mulhi", {"s8: -128, -1", "s8: -128, 1"}, "s8: 64, -1");
}

TEST(Integers, DivideWithoutTraps) {
  Expect("divide", {"s32: 7, -7, 7, -2147483648", "s32: 2, 2, 0, -1"}, "s32: 3, -3, -1, -2147483648");
  Expect("remainder", {"s64: -7, 7, 7, -9223372036854775808", "s64: 2, -2, 0, -1"}, "s64: -1, 1, 7, 0");
  Expect("divide", {"u8: 200, 200", "u8: 0, 255"}, "u8: 255, 0");
  Expect("power", {"s32: 3, 2, 1, -1, -1, 0, 2", "s32: 4, -1, -5, -5, -4, 0, 64"}, "s32: 81, 0, 1, -1, 1, 1, 0");
}

TEST(Integers, ShiftEverythingOut) {
  Expect("shift-left", {"s32: 1, 1, 1", "s32: 31, 32, -1"}, "s32: -2147483648, 0, 0");
  Expect("shift-right-logical", {"s8: -128, -128, -1", "s8: 7, 8, 1"}, "s8: 1, 0, 127");
  Expect("shift-right-arithmetic", {"u8: 128, 128, 64", "u8: 1, 200, 200"}, "u8: 192, 255, 0");
  Expect("shift-right-logical", {"s4: -8, -1", "s4: 1, 4"}, "s4: 4, 0");
}

TEST(Integers, CountTheirOwnBits) {
  Expect("count-leading-zeros", {"s16: 0, 1, -1"}, "s16: 16, 15, 0");
  Expect("count-leading-zeros", {"u4: 0, 2"}, "u4: 4, 2");
  Expect("popcnt", {"s4: -1, 5"}, "s4: 4, 2");
}

TEST(Preds, AddAsOr) {
  Expect("add", {"pred: true, true, false", "pred: true, false, false"}, "pred: true, true, false");
  Expect("not", {"pred: true, false"}, "pred: false, true");
  Expect("compare, direction=LT", {"pred: false, true", "pred: true, false"}, "pred: true, false");
}

TEST(Floats, KeepNansAndSignedZeros) {
  Expect("maximum", {"f32: nan, 1, -0, 0", "f32: 1, nan, 0, -0"}, "f32: nan, nan, 0, 0");
  Expect("minimum", {"f64: nan, 1, -0, 0", "f64: 1, nan, 0, -0"}, "f64: nan, nan, -0, -0");
  Expect("clamp", {"f32: 0, 0, 5", "f32: nan, -1, 3", "f32: 1, 1, 2"}, "f32: nan, 0, 2");
  Expect("sign", {"f32: -3, -0, 0, nan, inf"}, "f32: -1, -0, 0, nan, 1");
  Expect("remainder", {"f32: -4, 5.5, 1, 1", "f32: 2, -2, 0, inf"}, "f32: -0, 1.5, nan, 1");
  Expect("is-finite", {"f16: 65504, inf, nan"}, "pred: true, false, false");
}

TEST(Floats, Round) {
  Expect("round-nearest-afz", {"f32: 0.5, -2.5, 0.49999997, -0.25, 8388609"}, "f32: 1, -3, 0, -0, 8388609");
  Expect("round-nearest-even", {"f64: 0.5, 1.5, -2.5, -0.5"}, "f64: 0, 2, -2, -0");
  Expect("ceil", {"f32: -0.5, 1.25"}, "f32: -0, 2");
  Expect("add", {"bf16: 256, 258", "bf16: 1, 1"}, "bf16: 256, 260");
  Expect("multiply", {"f8e4m3fn: 448, 3", "f8e4m3fn: 2, 7"}, "f8e4m3fn: nan, 20");
  Expect("fma", {"f32: 2", "f32: 3", "f32: 4"}, "f32: 10");
  Expect("reduce-precision, exponent_bits=4, mantissa_bits=1", {"f8e4m3fn: 288, 0.001953125"},
         "f8e4m3fn: 256, 0.001953125");
  Expect("reduce-precision, exponent_bits=5, mantissa_bits=2", {"f32: 1.125, 1.375, 61440, 3e-5, nan, -1e-9"},
         "f32: 1, 1.5, inf, 0, nan, -0");
}

TEST(Floats, CompareInTotalOrder) {
  Expect("compare, direction=LT, type=TOTALORDER", {"f32: -0, inf, -nan, nan", "f32: 0, nan, -inf, nan"},
         "pred: true, true, true, false");
  Expect("compare, direction=NE", {"f32: -0, nan", "f32: 0, nan"}, "pred: false, true");
}

TEST(Floats, FlushSubnormalsOnlyWhenAsked) {
  Expect("multiply", {"f32: 1e-40, 1e-30", "f32: 2, 1e-10"}, "f32: 1.99999e-40, 1e-40");
  Expect("multiply", {"f32: 1e-40, -1e-30", "f32: 1e10, 1e-10"}, "f32: 0, -0", {.flush_subnormals = true});
  Expect("compare, direction=EQ", {"f32: 1e-40", "f32: 0"}, "pred: true", {.flush_subnormals = true});
  if (BackendUnderTest().name.starts_with("cuda")) return;  // A GPU has no such mode for f64.
  Expect("compare, direction=EQ", {"f64: 1e-310", "f64: 0"}, "pred: true", {.flush_subnormals = true});
}

TEST(Functions, HaveTheirSpecialValues) {
  Expect("power", {"f32: nan, 1, -8, -2, -0, -inf", "f32: 0, nan, 0.5, 3, -1, 0.5"}, "f32: 1, 1, nan, -8, -inf, inf",
         kNearF32);
  Expect("atan2", {"f32: 0, -0, 1", "f32: -0, -1, 1"}, "f32: 3.14159265, -3.14159265, 0.78539816", kNearF32);
  Expect("logistic", {"f32: -inf, 0, inf, -80"}, "f32: 0, 0.5, 1, 1.8048514e-35", kNearF32);
  Expect("rsqrt", {"f32: 4, -0, -1, inf"}, "f32: 0.5, -inf, nan, 0", kNearF32);
  Expect("log-plus-one", {"f32: -1, 1e-20"}, "f32: -inf, 1e-20", kNearF32);
  Expect("cbrt", {"f32: -27, 0"}, "f32: -3, 0", kNearF32);
  Expect("erf", {"f32: 1, -inf"}, "f32: 0.84270079, -1", kNearF32);
}

TEST(Conversions, SaturateToIntegers) {
  Expect("convert", {"f32: nan, inf, -inf, 2147483648, -1.9"}, "s32: 0, 2147483647, -2147483648, 2147483647, -1");
  Expect("convert", {"f64: -1, 1e30, 9223372036854777856"}, "u64: 0, 18446744073709551615, 9223372036854777856");
  Expect("convert", {"f16: 100, -100"}, "s4: 7, -8");
  Expect("convert", {"s32: 256, 0, -1"}, "pred: true, false, true");
  Expect("convert", {"c64: (0,1), (0,0)"}, "pred: true, false");
}

TEST(Conversions, RoundOnce) {
  // Each lies just above a tie, which a first rounding to a wider float would turn into one.
  Expect("convert", {"f64: 1.00048828126"}, "f16: 1.0009765625");
  Expect("convert", {"s64: 1152921573326323713"}, "f32: 1152921642045800448");
  Expect("convert", {"s32: 1077936129"}, "bf16: 1082130432");
  Expect("convert", {"f32: 1e9, 0.3"}, "f4e2m1fn: 6, 0.5");
}

// 31745 is a signaling NaN, which a processor's conversions would make quiet.
TEST(Conversions, LeaveMovedHalvesAsTheyAre) {
  ExpectValues(
      R"(bits = u16[3] constant({32256, 31745, 15360})  p = pred[3] constant({false, true, false})
      x = f16[3] bitcast-convert(bits)  sum = add(x, x)  finite = select(p, x, sum)  part = f16[2] slice(finite), slice={[1:3]}
      sorted = sort(x), dimensions={0}, to_apply=less
      a = u16[2] bitcast-convert(part)  b = u16[3] bitcast-convert(sorted)  t = tuple(a, b))",
      {"u16[2] {31745, 16384}", "u16[3] {15360, 31745, 32256}"}, {},
      "less { a = f16[] parameter(0)  b = f16[] parameter(1)  r = compare(a, b), direction=LT, type=TOTALORDER }");
}

TEST(Conversions, ReadBitsFromTheLowEnd) {
  Expect("bitcast-convert", {"f32: 1, -0"}, "u32: 1065353216, 2147483648");
  ExpectValues("x = u32[] constant(67305985)  y = u8[4] bitcast-convert(x)", {"u8[4] {1, 2, 3, 4}"});
  ExpectValues("x = s4[2,2] constant({{1, 2}, {-1, 0}})  y = u8[2] bitcast-convert(x)", {"u8[2] {33, 15}"});
}

TEST(ComplexNumbers, HaveArithmeticAndFunctions) {
  const Expectation near{ErrorSpec(0, 2e-6)};
  Expect("multiply", {"c64: (1,2)", "c64: (3,4)"}, "c64: (-5,10)");
  Expect("divide", {"c64: (-5,10), (3e30,4e30)", "c64: (3,4), (3e30,4e30)"}, "c64: (1,2), (1,0)", near);
  Expect("abs", {"c64: (3e30,4e30), (inf,nan)"}, "f32: 5e30, inf", near);
  Expect("sqrt", {"c64: (-4,0), (-4,-0), (3,4), (0,0)"}, "c64: (0,2), (0,-2), (2,1), (0,0)", near);
  Expect("log", {"c64: (-1,0)"}, "c64: (0,3.14159265)", near);
  Expect("exponential-minus-one", {"c64: (1e-10,2e-10)"}, "c64: (1e-10,2e-10)", near);
  Expect("log-plus-one", {"c64: (1e-10,2e-10)"}, "c64: (1e-10,2e-10)", near);
  Expect("power", {"c64: (0,0), (0,0), (0,1)", "c64: (0,0), (2,0), (2,0)"}, "c64: (1,0), (0,0), (-1,0)", near);
  Expect("sign", {"c128: (3,-4), (0,0)"}, "c128: (0.6,-0.8), (0,0)", near);
  Expect("maximum", {"c64: (1,5), (1,2)", "c64: (2,0), (1,3)"}, "c64: (2,0), (1,3)");
}

}  // namespace
}  // namespace xla
