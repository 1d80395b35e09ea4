// The arithmetic of the microkernels, on vectors of words (see contraction_ukernel.h).
#pragma once

#include <cstdint>

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

// A word of type W that holds elements of type U. The packed columns have kBias added to each.
template <typename W, typename U = W, uint32_t kBiases = 0>
struct Format {
  using Word = W;
  using Unit = U;
  static constexpr int kGroup = sizeof(W) / sizeof(U);  // NOLINT(bugprone-sizeof-expression)
  static constexpr uint32_t kBias = kBiases;
};

template <typename F>
struct Sums : F {
  XLA_INLINE static auto Identity() { return hn::Zero(kTag<typename F::Word>); }
  template <typename V>
  XLA_INLINE static V Merge(V x, V y) {
    return x + y;
  }
};

template <typename T>
struct PlusTimes : Sums<Format<T>> {
  using Words = Format<T>;
  XLA_INLINE static void Add(Vector<T>& sum, Vector<T> a, Vector<T> b) {
    AddProduct(sum, a, b);
    if constexpr (!hwy::IsFloat<T>()) Pin(sum);
  }
};

// A NaN wins, and -0 is below 0.
template <typename T, bool kIsMinimum>
struct Tropical : Format<T> {
  using Words = Format<T>;
  XLA_INLINE static auto Identity() { return kIsMinimum ? hn::Inf(kTag<T>) : hn::Neg(hn::Inf(kTag<T>)); }
  // x86 gives the second operand for a NaN and for two zeros. Both orders together have the bits of both operands.
  // NEON passes over a NaN.
  template <typename V>
  XLA_INLINE static V Merge(V x, V y) {
    V both = kIsMinimum ? hn::Or(hn::Min(x, y), hn::Min(y, x)) : hn::And(hn::Max(x, y), hn::Max(y, x));
    if constexpr (kIsMinimum && HWY_ARCH_X86) return both;
    return hn::Or(both, hn::VecFromMask(hn::DFromV<V>(), hn::IsEitherNaN(x, y)));
  }
  XLA_INLINE static void Add(Vector<T>& sum, Vector<T> a, Vector<T> b) { sum = Merge(sum, a + b); }
};

struct S16Pairs : Sums<Format<int32_t, int16_t>> {
  using Words = Format<int32_t, int16_t>;
  XLA_INLINE static void Add(Vector<int32_t>& sum, Vector<int32_t> a, Vector<int32_t> b) {
    sum += hn::WidenMulPairwiseAdd(kTag<int32_t>, hn::BitCast(kTag<int16_t>, a), hn::BitCast(kTag<int16_t>, b));
    Pin(sum);
  }
};

// The instruction multiplies unsigned bytes by signed ones. So the columns are packed with 128 added, and each packed
// row ends with a word that takes this back out.
//
// These two instructions are not part of any build's level of x86-64, so Highway does not offer them there.
struct S8Quads : Sums<Format<int32_t, int8_t, 0x80808080>> {
  using Words = Format<int32_t, int8_t, 0x80808080>;
  XLA_INLINE static void Add(Vector<int32_t>& sum, Vector<int32_t> a, Vector<int32_t> b) {
#if HWY_ARCH_X86 && HWY_MAX_BYTES == 64
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(b.raw), "v"(a.raw));
#elif HWY_ARCH_X86 && HWY_MAX_BYTES == 32
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(b.raw), "x"(a.raw));
#else
    sum = hn::SumOfMulQuadAccumulate(kTag<int32_t>, hn::BitCast(kTag<uint8_t>, b), hn::BitCast(kTag<int8_t>, a), sum);
#endif
  }
};

struct Bf16Pairs : Sums<Format<float, uint16_t>> {
  using Words = Format<float, uint16_t>;
  XLA_INLINE static void Add(Vector<float>& sum, Vector<float> a, Vector<float> b) {
#if HWY_ARCH_X86 && HWY_MAX_BYTES == 64
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    constexpr auto halves = kTag<hwy::bfloat16_t>;
    sum += hn::WidenMulPairwiseAdd(kTag<float>, hn::BitCast(halves, a), hn::BitCast(halves, b));
#endif
  }
};

}  // namespace
}  // namespace xla::kernels
