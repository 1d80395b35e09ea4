#include "xla/codegen/ptx_arithmetic.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "xla/ir/float_format.h"
#include "xla/ir/primitive_type.h"

namespace xla {
namespace {

// clang-format off
enum class Op : uint8_t {
  kAdd, kSub, kMul, kDiv, kFma, kRem, kRcp, kSqrt, kRsqrt, kExp2, kLog2, kSin, kCos, kAbs, kMin, kMax, kSaturate,
  kFloor, kCeil, kTrunc, kRint, kSelectIfEqualOrNan,
  kConvert, kLowWord, kHighWord, kJoinWords, kPermute, kMulHigh, kShiftAmount, kMulAdd32, kMulAdd64, kAdd128, kSub128,
};
// clang-format on

struct alignas(8) Instruction {
  Op op = {};
  PrimitiveType type = F32;  // Of the operands.
  PrimitiveType result = F32;
  bool ftz = false;
  bool approximate = false;
  bool has_addend = false;
  int16_t rounding = FE_TONEAREST;
};

template <typename T, size_t N>
std::optional<T> Lookup(const std::pair<std::string_view, T> (&table)[N], std::string_view name) {
  const auto* found = std::ranges::find(table, name, &std::pair<std::string_view, T>::first);
  return found == std::end(table) ? std::nullopt : std::optional(found->second);
}

// NVVM's "round" is cvt.rni, so it rounds halves to even.
// clang-format off
constexpr std::pair<std::string_view, Op> kOps[] = {
    {"add", Op::kAdd}, {"sub", Op::kSub}, {"mul", Op::kMul}, {"div", Op::kDiv}, {"fma", Op::kFma}, {"rem", Op::kRem},
    {"rcp", Op::kRcp}, {"sqrt", Op::kSqrt}, {"rsqrt", Op::kRsqrt}, {"ex2", Op::kExp2}, {"lg2", Op::kLog2},
    {"sin", Op::kSin}, {"cos", Op::kCos}, {"fabs", Op::kAbs}, {"fmin", Op::kMin}, {"fmax", Op::kMax},
    {"saturate", Op::kSaturate}, {"floor", Op::kFloor}, {"ceil", Op::kCeil}, {"trunc", Op::kTrunc},
    {"round", Op::kRint}, {"prmt", Op::kPermute}, {"mulhi", Op::kMulHigh}};
constexpr std::pair<std::string_view, PrimitiveType> kTypes[] = {
    {"f", F32}, {"f32", F32}, {"d", F64}, {"f64", F64}, {"h", F16}, {"bf16", BF16},
    {"i", S32}, {"ui", U32}, {"ll", S64}, {"ull", U64}};
constexpr std::pair<std::string_view, int16_t> kRoundings[] = {
    {"rn", FE_TONEAREST}, {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}};
// clang-format on

PtxInstruction Packed(Instruction instruction) { return std::bit_cast<PtxInstruction>(instruction); }

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <typename T>
T FromBits(uint64_t bits) {
  return std::bit_cast<T>(static_cast<BitsOf<T>>(bits));
}

template <typename T>
uint64_t ToBits(T value) {
  return std::bit_cast<BitsOf<T>>(value);
}

template <typename T>
T Flushed(T x, bool ftz) {
  return ftz && std::abs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
}

// A NaN loses, and -0 is less than +0.
template <typename T>
T Extreme(T a, T b, bool least) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  return (a == b ? std::signbit(a) : a < b) == least ? a : b;
}

template <typename T>
T Arithmetic(Op op, T a, T b, T c, T d) {
  const double wide = a;
  // clang-format off
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv: return a / b;
    case Op::kFma: return std::fma(a, b, c);
    case Op::kRem: return std::fmod(a, b);
    case Op::kRcp: return 1 / a;
    case Op::kSqrt: return std::sqrt(a);
    case Op::kRsqrt: return static_cast<T>(1 / std::sqrt(static_cast<long double>(a)));
    case Op::kExp2: return static_cast<T>(std::exp2(wide));
    case Op::kLog2: return static_cast<T>(std::log2(wide));
    case Op::kSin: return static_cast<T>(std::sin(wide));
    case Op::kCos: return static_cast<T>(std::cos(wide));
    case Op::kAbs: return std::abs(a);
    case Op::kMin: return Extreme(a, b, /*least=*/true);
    case Op::kMax: return Extreme(a, b, /*least=*/false);
    case Op::kSaturate: return a > 0 ? std::min(a, T{1}) : 0;
    case Op::kFloor: return std::floor(a);
    case Op::kCeil: return std::ceil(a);
    case Op::kTrunc: return std::trunc(a);
    case Op::kRint: return std::nearbyint(a);
    default: return a < b || a > b ? d : c;
  }
  // clang-format on
}

template <typename T>
uint64_t FloatOperation(Instruction in, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  // The two f64 approximations that flush read and write only the upper word.
  const uint64_t kept = sizeof(T) == 8 && in.approximate && in.ftz ? ~uint64_t{0} << 32 : ~uint64_t{0};
  const auto operand = [&](uint64_t bits) { return Flushed(FromBits<T>(bits), in.ftz); };
  if (kept != ~uint64_t{0} && std::isnan(FromBits<T>(a))) return 0x7fffffff00000000;
  return ToBits(Flushed(Arithmetic(in.op, operand(a & kept), operand(b), operand(c), operand(d)), in.ftz)) & kept;
}

template <typename T>
uint64_t Saturated(long double x) {
  // PTX turns a NaN into 0 from f32 to 32 bits; no caller relies on the other cases.
  if (std::isnan(x)) return 0;
  using Limits = std::numeric_limits<T>;
  return ToBits(static_cast<T>(std::clamp<long double>(std::nearbyint(x), Limits::min(), Limits::max())));
}

uint64_t Convert(Instruction in, uint64_t bits) {
  long double x;  // Holds every operand exactly.
  // clang-format off
  switch (in.type) {
    case F32: x = Flushed(FromBits<float>(bits), in.ftz); break;
    case F64: x = FromBits<double>(bits); break;
    case S32: x = static_cast<int32_t>(bits); break;
    case S64: x = static_cast<int64_t>(bits); break;
    case U32: case U64: x = bits; break;
    default: x = DecodeNarrowFloat(in.type, bits);
  }
  switch (in.result) {
    case F32: return ToBits(Flushed(static_cast<float>(x), in.ftz));
    case F64: return ToBits(static_cast<double>(x));
    case S32: return Saturated<int32_t>(x);
    case U32: return Saturated<uint32_t>(x);
    case S64: return Saturated<int64_t>(x);
    case U64: return Saturated<uint64_t>(x);
    default: return EncodeNarrowFloat(in.result, static_cast<double>(x));
  }
  // clang-format on
}

uint64_t Permute(uint64_t bytes, uint64_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint64_t byte = bytes >> 8 * (selectors & 7) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

uint64_t MulHigh(PrimitiveType type, uint64_t a, uint64_t b) {
  if (type == U32) return a * b >> 32;
  if (type == S32) return static_cast<uint32_t>(int64_t{FromBits<int32_t>(a)} * FromBits<int32_t>(b) >> 32);
  if (type == U64) return __uint128_t{a} * b >> 64;
  return __int128_t{FromBits<int64_t>(a)} * FromBits<int64_t>(b) >> 64;
}

PtxResult Halves(__uint128_t value) { return {static_cast<uint64_t>(value), static_cast<uint64_t>(value >> 64)}; }

// Out of line, so that the compiler cannot move its arithmetic past a change of the rounding mode.
[[gnu::noinline]] PtxResult Apply(const volatile uint64_t& packed, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  const auto in = std::bit_cast<Instruction>(uint64_t{packed});
  const auto joined = [](uint64_t low, uint64_t high) { return __uint128_t{high} << 64 | low; };
  // clang-format off
  switch (in.op) {
    case Op::kConvert: return {Convert(in, a)};
    case Op::kLowWord: return {a & 0xffffffff};
    case Op::kHighWord: return {a >> 32};
    case Op::kJoinWords: return {a | b << 32};
    case Op::kPermute: return {Permute(a | b << 32, c)};
    case Op::kMulHigh: return {MulHigh(in.type, a, b)};
    case Op::kShiftAmount: return {a == 0 ? ~0U : std::countl_zero(static_cast<uint32_t>(a))};
    case Op::kMulAdd32: return {(a * b + c) & 0xffffffff, (a * b + c) >> 32};
    case Op::kMulAdd64: return Halves(__uint128_t{a} * b + (in.has_addend ? c : 0));
    case Op::kAdd128: return Halves(joined(a, b) + joined(c, d));
    case Op::kSub128: return Halves(joined(a, b) - joined(c, d));
    default: return {in.type == F32 ? FloatOperation<float>(in, a, b, c, d) : FloatOperation<double>(in, a, b, c, d)};
  }
  // clang-format on
}

}  // namespace

std::optional<PtxInstruction> FindNvvmIntrinsic(std::string_view name) {
  if (name == "d2i.lo") return Packed({.op = Op::kLowWord});
  if (name == "d2i.hi") return Packed({.op = Op::kHighWord});
  if (name == "lohi.i2d") return Packed({.op = Op::kJoinWords});
  const std::vector<std::string_view> words = absl::StrSplit(name, '.');
  Instruction in;
  if (const auto op = Lookup(kOps, words[0])) {
    in.op = *op;
  } else {
    const std::pair<std::string_view, std::string_view> types = absl::StrSplit(words[0], absl::MaxSplits('2', 1));
    const auto from = Lookup(kTypes, types.first);
    const auto to = Lookup(kTypes, types.second);
    if (!from || !to) return std::nullopt;
    in = {.op = Op::kConvert, .type = *from, .result = *to};
  }
  for (size_t i = 1; i < words.size(); ++i) {
    const auto type = Lookup(kTypes, words[i]);
    if (words[i] == "ftz") {
      in.ftz = true;
    } else if (words[i] == "approx" || words[i] == "full") {
      in.approximate = true;
    } else if (const auto rounding = Lookup(kRoundings, words[i])) {
      in.rounding = *rounding;
    } else if (type && (in.op == Op::kMulHigh || *type == F32 || *type == F64)) {
      in.type = *type;
    } else {
      return std::nullopt;
    }
  }
  if (ByteWidth(in.result) == 2 && in.rounding != FE_TONEAREST) return std::nullopt;
  return Packed(in);
}

std::optional<PtxInstruction> FindInlinePtx(std::string_view text) {
  const auto has = [&](std::string_view part) { return absl::StrContains(text, part); };
  if (text.starts_with("bfind.shiftamt.u32")) return Packed({.op = Op::kShiftAmount});
  if (!text.starts_with("{")) {
    return text.find(';') + 1 == text.size() ? FindNvvmIntrinsic(text.substr(0, text.find(' '))) : std::nullopt;
  }
  if (has("setp.equ.f64") && has("selp.f64")) return Packed({.op = Op::kSelectIfEqualOrNan, .type = F64});
  if (has("{alo,ahi}") && has("madc.hi.u32")) return Packed({.op = Op::kMulAdd64, .has_addend = has("{clo,chi}")});
  if (has("{b2,b3}") && has("addc.cc.u32")) return Packed({.op = Op::kAdd128});
  if (has("{b2,b3}") && has("subc.cc.u32")) return Packed({.op = Op::kSub128});
  if (has("mad.lo.cc.u32   $0, $2, $3, $4;")) return Packed({.op = Op::kMulAdd32});
  return std::nullopt;
}

PtxResult ApplyPtx(PtxInstruction instruction, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  const volatile auto packed = static_cast<uint64_t>(instruction);
  const int rounding = std::bit_cast<Instruction>(instruction).rounding;
  if (rounding == FE_TONEAREST) return Apply(packed, a, b, c, d);
  std::fesetround(rounding);
  const PtxResult result = Apply(packed, a, b, c, d);
  std::fesetround(FE_TONEAREST);
  return result;
}

}  // namespace xla
