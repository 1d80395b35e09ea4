#include "xla/backends/cpu/generic_arithmetic.h"

#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>

namespace xla::cpu {
namespace {

using enum HloOpcode;
using Pred = uint8_t;  // Any byte but 0 is true.

// `element(i)` for each i. The compiler vectorises only a loop whose length it knows, and which overwrites nothing.
template <typename R, typename Element>
void Fill(int64_t count, void* result, Element element) {
  constexpr int64_t kBlock = 16;
  int64_t first = 0;
  for (std::array<R, kBlock> block; first + kBlock <= count; first += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) block[i] = element(first + i);
    std::memcpy(static_cast<R*>(result) + first, block.data(), sizeof(block));
  }
  for (; first < count; ++first) static_cast<R*>(result)[first] = element(first);
}

template <typename T>
T At(const void* array, int64_t i) {
  const T value = static_cast<const T*>(array)[i];
  return std::is_same_v<T, Pred> ? value != 0 : value;
}

template <typename T, typename R, typename Function>
ArithmeticLoop Unary(Function /*function*/) {
  return [](int64_t count, void* result, const void* a, const void*, const void*) {
    Fill<R>(count, result, [a](int64_t i) { return Function()(At<T>(a, i)); });
  };
}

template <typename T, typename R, typename Function>
ArithmeticLoop Binary(Function /*function*/) {
  return [](int64_t count, void* result, const void* a, const void* b, const void*) {
    Fill<R>(count, result, [a, b](int64_t i) { return Function()(At<T>(a, i), At<T>(b, i)); });
  };
}

template <typename T>
void Select(int64_t count, void* result, const void* a, const void* b, const void* c) {
  Fill<T>(count, result, [=](int64_t i) {
    const T if_true = At<T>(b, i), if_false = At<T>(c, i);
    return At<Pred>(a, i) ? if_true : if_false;
  });
}

template <typename T, bool kIsMaximum>
T Extreme(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isunordered(a, b)) return a + b;
    if (a == b) return std::signbit(a) == kIsMaximum ? b : a;
  }
  return (a < b) == kIsMaximum ? b : a;
}

template <typename From, typename To>
To Converted(From x) {
  if constexpr (std::is_same_v<To, Pred>) return x != 0;
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

template <typename Visit>
ArithmeticLoop ForType(PrimitiveType type, Visit visit) {
  switch (type) {
    case PRED:
      return visit(Pred());
    case S32:
      return visit(int32_t());
    case S64:
      return visit(int64_t());
    case F32:
      return visit(float());
    case F64:
      return visit(double());
    default:
      return nullptr;
  }
}

template <typename T>
ArithmeticLoop Comparison(ComparisonDirection direction) {
  switch (direction) {
    case ComparisonDirection::kEq:
      return Binary<T, Pred>(std::equal_to());
    case ComparisonDirection::kNe:
      return Binary<T, Pred>(std::not_equal_to());
    case ComparisonDirection::kGe:
      return Binary<T, Pred>(std::greater_equal());
    case ComparisonDirection::kGt:
      return Binary<T, Pred>(std::greater());
    case ComparisonDirection::kLe:
      return Binary<T, Pred>(std::less_equal());
    default:
      return Binary<T, Pred>(std::less());
  }
}

// For floats, and for unsigned integers, which wrap.
template <typename T>
ArithmeticLoop RingOperation(HloOpcode opcode) {
  if (opcode == kAdd) return Binary<T, T>(std::plus());
  if (opcode == kSubtract) return Binary<T, T>(std::minus());
  if (opcode == kMultiply) return Binary<T, T>(std::multiplies());
  return opcode == kNegate ? Unary<T, T>(std::negate()) : nullptr;
}

template <typename T>
ArithmeticLoop LoopFor(const Arithmetic& operation) {
  const HloOpcode opcode = operation.opcode;
  if (opcode == kCompare) return Comparison<T>(operation.direction);
  if (opcode == kSelect) return Select<T>;
  if (opcode == kMaximum) return Binary<T, T>([](T a, T b) { return Extreme<T, true>(a, b); });
  if (opcode == kMinimum) return Binary<T, T>([](T a, T b) { return Extreme<T, false>(a, b); });
  if (opcode == kConvert) {
    return ForType(operation.result_type,
                   []<typename To>(To) { return Unary<T, To>([](T x) { return Converted<T, To>(x); }); });
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (opcode == kDivide) return Binary<T, T>(std::divides());
    if (opcode == kAbs) return Unary<T, T>([](T x) { return std::abs(x); });
    if (opcode == kSqrt) return Unary<T, T>([](T x) { return std::sqrt(x); });
    return RingOperation<T>(opcode);
  } else {
    if (opcode == kAnd) return Binary<T, T>(std::bit_and());
    if (opcode == kOr) return Binary<T, T>(std::bit_or());
    if (opcode == kXor) return Binary<T, T>(std::bit_xor());
    if (opcode == kNot) return Unary<T, T>([](T x) -> T { return std::is_same_v<T, Pred> ? x ^ 1 : ~x; });
    return std::is_same_v<T, Pred> ? nullptr : RingOperation<std::make_unsigned_t<T>>(opcode);
  }
}

}  // namespace

ArithmeticLoop FindArithmeticLoop(const Arithmetic& operation) {
  return ForType(operation.operand_type, [&]<typename T>(T) { return LoopFor<T>(operation); });
}

}  // namespace xla::cpu
