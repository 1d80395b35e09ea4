#include "xla/text/precision.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "xla/ir/float_format.h"
#include "xla/text/elements.h"

namespace xla::text {
namespace {

using enum HloOpcode;
using formula::Term;

constexpr int kTf32MantissaBits = 10;
// In units in the last place: what every function is within by default, and a wider one's result once it is rounded.
constexpr double kDefaultUlps = 4;
constexpr double kRoundedUlps = 0.501;

// The type that holds numbers of the given precision, if `x` can have it.
std::optional<PrimitiveType> HolderOf(std::string_view precision, PrimitiveType x) {
  if (precision == "any_f8") return IsFloat(x) && BitWidth(x) == 8 ? std::optional(x) : std::nullopt;
  const std::optional<PrimitiveType> type = precision == "tf32" ? F32 : TypeNamed(absl::AsciiStrToLower(precision));
  if (!type || !IsFloat(*type)) return std::nullopt;
  if (!IsComplex(x)) return type;
  return precision == "f32" ? std::optional(C64) : precision == "f64" ? std::optional(C128) : std::nullopt;
}

Term Rounded(Term x, std::string_view precision) {
  x = Convert(x, *HolderOf(precision, x.type()));
  if (precision != "tf32") return x;
  return x.With(
      x.emitter().Make(kReducePrecision, x.get()->shape(), {x.get()},
                       Attributes().SetInt(Attr::kExponentBits, 8).SetInt(Attr::kMantissaBits, kTf32MantissaBits)));
}

Term OrZero(Term x) { return Select(IsFinite(x), x, 0); }

// Numbers of the precision that add up to nearly `x`, the largest first. All but the last are cut short, not rounded,
// so that none overflows.
std::vector<Term> Components(Term x, std::string_view precision, int count) {
  std::vector<Term> components;
  if (count > 1) x = Convert(x, F32);
  for (; count > 1; --count) {
    const int kept_bits = precision == "tf32" ? kTf32MantissaBits : FormatOf(BF16).mantissa_bits;
    const Term bits = Bitcast(x, U32);
    const Term high = Bitcast((bits & Like(bits, ~uint32_t{0} << (FormatOf(F32).mantissa_bits - kept_bits))), F32);
    components.push_back(Rounded(Select(x == x, high, x), precision));
    x = OrZero(x - high);
  }
  components.push_back(Rounded(x, precision));
  return components;
}

// A bound on the function's size, so that an absolute tolerance implies a relative one.
double LargestResult(HloOpcode function) {
  if (function == kSin || function == kCos || function == kTanh || function == kLogistic || function == kErf) return 1;
  if (function == kAsin || function == kAcos) return 4;
  const bool is_logarithmic = function == kLog || function == kLog1p || function == kLog2 || function == kAsinh ||
                              function == kAcosh || function == kAtanh;
  return is_logarithmic ? 1075 : std::numeric_limits<double>::infinity();
}

}  // namespace

std::optional<DotAlgorithm> DotAlgorithm::Named(std::string_view name) {
  if (!absl::ConsumePrefix(&name, "dot_")) return std::nullopt;
  absl::ConsumeSuffix(&name, "_fast_accum");  // It allows a less precise sum, and does not ask for one.
  if (name == "any_f8_any_f8_f32") return DotAlgorithm{{"any_f8", "any_f8"}, "f32"};
  const std::vector<std::string_view> parts = absl::StrSplit(name, '_');
  if (parts.size() != 3 && parts.size() != 4) return std::nullopt;
  DotAlgorithm algorithm = {{parts[0], parts[1]}, parts[2]};
  if (parts.size() == 4 && !absl::SimpleAtoi(absl::StripPrefix(parts[3], "x"), &algorithm.products))
    return std::nullopt;
  return algorithm;
}

HloInstruction* WithAlgorithm(const Maker& maker, HloInstruction* product, const DotAlgorithm& algorithm) {
  const auto& [types, accumulation, products] = algorithm;
  const int count = products == 1 ? 1 : products == 3 ? 2 : 3;
  const auto can_split = [](std::string_view type) { return type == "bf16" || type == "tf32"; };
  if (products != 1 && !((products == 3 || products == 6 || products == 9) && std::ranges::all_of(types, can_split)))
    return maker.Fail(Unimplemented("an algorithm is one product, or 3, 6 or 9 products of bf16 or tf32 parts"));
  const std::optional<PrimitiveType> sum_type = HolderOf(accumulation, product->type());
  if (!sum_type || accumulation == "tf32")
    return maker.Fail(Unimplemented("an algorithm cannot sum ", product->shape(), " in ", Quote(accumulation)));
  std::vector<Term> parts[2];
  for (const int side : {0, 1}) {
    const Term x = maker.AsTerm(product->operand(side));
    if (!HolderOf(types[side], x.type()))
      return maker.Fail(Unimplemented("an algorithm cannot round ", TypeName(x.type()), " to ", Quote(types[side])));
    parts[side] = Components(x, types[side], count);
  }
  const Attributes attributes =
      Attributes(product->attributes()).SetInt(Attr::kAllowsTf32, types[0] == "tf32" && types[1] == "tf32");
  const auto multiply = [&](int i, int j) {
    return maker.AsTerm(maker.MakeAs(Shape(*sum_type, product->dims()), product->opcode(),
                                     {parts[0][i].get(), parts[1][j].get()}, attributes));
  };
  std::optional<Term> low;
  for (int order = products == 9 ? 4 : count - 1; order > 0; --order) {
    for (int i = std::max(0, order - count + 1); i <= std::min(order, count - 1); ++i)
      low = low ? *low + multiply(i, order - i) : multiply(i, order - i);
  }
  // An infinite operand times the other's zero part is NaN, which the leading product has no need of.
  return Convert((low ? OrZero(*low) + multiply(0, 0) : multiply(0, 0)), product->type()).get();
}

void ReadTolerance(Scanner& in, std::string_view key, ResultAccuracy& accuracy) {
  if (key != "atol" && key != "rtol" && key != "ulps") return in.Fail("a result_accuracy has no field ", Quote(key));
  Literal number(Shape(F64, {}));
  ReadElement(in, number, 0);
  (key == "atol" ? accuracy.absolute : key == "rtol" ? accuracy.relative : accuracy.ulps) = number.GetDouble(0);
}

HloInstruction* WithAccuracy(const Maker& maker, HloInstruction* function, const ResultAccuracy& accuracy) {
  const PrimitiveType type = function->type();
  if (accuracy.mode == ResultAccuracy::kDefault) return function;
  if (!HasTrait(function->opcode(), kCostly) || function->operand_count() != 1)
    return maker.Fail(InvalidArgument("only a math function of one operand can have a result_accuracy"));
  if (accuracy.mode == ResultAccuracy::kTolerance) {
    const double relative = std::max(accuracy.relative, accuracy.absolute / LargestResult(function->opcode()));
    const double ulps = std::max(accuracy.ulps, std::ldexp(relative, FormatOf(ComponentType(type)).mantissa_bits));
    if (ulps >= kDefaultUlps) return function;
    const double best = type == C128 ? kDefaultUlps : function->Is(kSqrt) ? 0.5 : kRoundedUlps;
    if (ulps == 0 && accuracy.absolute > 0)
      return maker.Fail(
          Unimplemented("the result_accuracy cannot be met: an unbounded function needs rtol or ulps, not atol alone"));
    if (!(ulps >= best)) {
      return maker.Fail(Unimplemented("the result_accuracy cannot be met: it allows an error of ", ulps,
                                      " units in the last place of ", TypeName(type), ", and the least is ", best));
    }
  }
  // A real root is rounded correctly. Narrower floats are computed in f32 anyway, and the other functions of c64 in
  // f64.
  if (type == (function->Is(kSqrt) ? C64 : F32)) {
    const Term wide = Convert(maker.AsTerm(function->operand(0)), type == F32 ? F64 : C128);
    return Convert(formula::Apply(function->opcode(), {wide}), type).get();
  }
  if (function->Is(kSqrt) || type != F64) return function;
  function->mutable_attributes().SetInt(
      Attr::kAccuracy, accuracy.mode == ResultAccuracy::kHighest ? Accuracy::kHighest : Accuracy::kOneUlp);
  return function;
}

bool ReadOperandPrecisions(Scanner& in) {
  const size_t start = in.Offset();
  const std::string_view list = in.Group();
  if (absl::StrContainsIgnoreCase(list, "packed_nibble"))
    in.FailAt(start, Unimplemented("the precision packed_nibble is not supported; use s4 or u4"));
  return absl::StrContainsIgnoreCase(list, "highest");
}

}  // namespace xla::text
