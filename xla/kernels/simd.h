// Vectors of the instruction set that this translation unit is compiled for (see instruction_sets.bzl).
//
// Everything here has internal linkage, and so must all code that uses it: the linker could otherwise pick the AVX-512
// copy of an inline function for every caller. For the same reason such code calls no library templates.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "xla/kernels/instruction_set.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define XLA_INLINE [[gnu::always_inline]] inline
#define XLA_UNROLL _Pragma("GCC unroll 16")
#define XLA_DEFINE_TABLE(Table, value) \
  template <>                          \
  constinit const Table Compiled<Table, kThisSet>::kTable = value

namespace xla::kernels {
namespace {

constexpr int kThisSet = XLA_INSTRUCTION_SET;
#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <typename T, int kBytes>
struct VectorType {
  typedef T Type __attribute__((vector_size(kBytes)));  // NOLINT(modernize-use-using): an alias drops the attribute.
};
template <typename T, int kBytes = kVectorBytes>
using Vector = typename VectorType<T, kBytes>::Type;

template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(T);
// The signed integer as wide as T, which is also the lane of a comparison's result.
template <typename T>
using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// V is a vector or a scalar.
template <typename V>
XLA_INLINE V Load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof(V));
  return value;
}
template <typename V>
XLA_INLINE void Store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof(V));
}
template <typename V>
XLA_INLINE V Min(V a, V b) {
  return a < b ? a : b;
}
template <typename V>
XLA_INLINE V Max(V a, V b) {
  return a > b ? a : b;
}

template <typename V>
XLA_INLINE auto IsNan(V x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// Calls step(i, V{}) with V a vector of T where one fits below `count`, and T for the rest.
template <typename T, typename Step>
XLA_INLINE void ForEach(int64_t count, Step step) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) step(i, Vector<T>{});
  for (; i < count; ++i) step(i, T{});
}

template <typename T, int... kLane>
XLA_INLINE Vector<T> SplatLanes(T value, std::integer_sequence<int, kLane...>) {
  return Vector<T>{(static_cast<void>(kLane), value)...};
}
template <typename T>
XLA_INLINE Vector<T> Splat(T value) {
  return SplatLanes(value, std::make_integer_sequence<int, kLanes<T>>());
}

// sum + a * b, with one rounding where the instruction set has that.
template <typename V>
XLA_INLINE V MultiplyAdd(V a, V b, V sum) {
#ifdef __FMA__
  // Given the intrinsic, GCC may overwrite a factor instead, and then spends moves and spills to get the sums back.
  if constexpr (std::is_same_v<V, Vector<float>>) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  } else if constexpr (std::is_same_v<V, Vector<double>>) {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#endif
  return sum + a * b;
}

template <auto kSource, typename V, int... kLane>
XLA_INLINE V ShuffleLanes(V a, V b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, kSource(kLane)...);
}
// Lane i of the result is lane kSource(i) of `a` followed by `b`.
template <auto kSource, typename V>
XLA_INLINE V Shuffle(V a, V b) {
  return ShuffleLanes<kSource>(a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>());
}

template <int kMask>
constexpr int Flipped(int lane) {
  return lane ^ kMask;
}

template <int kCount, int kBit, bool kUpper>
constexpr int WithBitSwapped(int lane) {
  return (lane & kBit ? kCount : 0) + (lane & ~kBit) + (kUpper ? kBit : 0);
}

// Trades the lanes of `a` whose number has `kBit` for the lanes of `b` whose number lacks it.
template <int kBit, typename V>
XLA_INLINE void SwapLanes(V& a, V& b) {
  constexpr int kCount = sizeof(V) / sizeof(a[0]);
  const V lower = Shuffle<WithBitSwapped<kCount, kBit, false>>(a, b);
  b = Shuffle<WithBitSwapped<kCount, kBit, true>>(a, b);
  a = lower;
}

// Of as many vectors as each has lanes.
template <int kBit = 1, typename V, int kCount>
XLA_INLINE void Transpose(V (&rows)[kCount]) {
  if constexpr (kBit < kCount) {
    XLA_UNROLL for (int i = 0; i < kCount; ++i) {
      if (!(i & kBit)) SwapLanes<kBit>(rows[i], rows[i + kBit]);
    }
    Transpose<2 * kBit>(rows);
  }
}

// Bit i says whether lane i of a comparison's result is true.
template <typename V>
XLA_INLINE uint32_t TrueLanes(V mask) {
#if defined(__AVX512F__)
  const auto bits = reinterpret_cast<__m512i>(mask);
  return sizeof(mask[0]) == 4 ? _mm512_movepi32_mask(bits) : _mm512_movepi64_mask(bits);
#elif defined(__AVX2__)
  return sizeof(mask[0]) == 4 ? _mm256_movemask_ps(reinterpret_cast<__m256>(mask))
                              : _mm256_movemask_pd(reinterpret_cast<__m256d>(mask));
#else
  uint32_t bits = 0;
  XLA_UNROLL for (unsigned i = 0; i < sizeof(V) / sizeof(mask[0]); ++i) bits |= mask[i] & (1 << i);
  return bits;
#endif
}

}  // namespace
}  // namespace xla::kernels
