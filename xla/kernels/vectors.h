// Highway, for the one instruction set that this translation unit is compiled for (see instruction_sets.bzl), and the
// few operations that it lacks. Vectors are kept in arrays, so their size must be fixed, as on x86 and NEON.
//
// All code that uses this must have internal linkage and call no library templates, or the linker could pick the
// AVX-512 copy of an inline function for every caller. linkage_test checks that.
//
// GCC keeps a const vector on the stack if it is copied, so such variables are not const here.
#pragma once

#include <cstdint>
#include <utility>

#include "hwy/highway.h"
#include "xla/kernels/instruction_set.h"

#define XLA_INLINE [[gnu::always_inline]] inline
#define XLA_INLINE_LAMBDA __attribute__((always_inline))
#define XLA_UNROLL HWY_UNROLL(16)
#define XLA_DEFINE_TABLE(Table, ...) \
  template <>                        \
  constinit const Table Compiled<Table, XLA_INSTRUCTION_SET>::kTable = __VA_ARGS__

namespace xla::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(!HWY_ARCH_X86 || HWY_MAX_BYTES == 16 << XLA_INSTRUCTION_SET, "Highway chose another target");

template <typename T>
constexpr hn::ScalableTag<T> kTag;
template <typename T>
using Vector = hn::Vec<hn::ScalableTag<T>>;
template <typename T>
constexpr int kLanes = hn::MaxLanes(kTag<T>);
// A block is 16 bytes. Shuffles within blocks are the cheap ones in every instruction set.
template <typename T>
constexpr int kBlockLanes = 16 / sizeof(T);

// Calls step(d, i) with the tag of a whole vector of T where one fits below `count`, and of one lane for the rest.
template <typename T, typename Step>
XLA_INLINE void ForEach(int64_t count, Step step) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) step(kTag<T>, i);
  for (; i < count; ++i) step(hn::CappedTag<T, 1>(), i);
}

// Calls step(i) for each constant i below kCount. Unlike an unrolled loop, this keeps arrays of vectors in registers.
template <int kCount, typename Step>
XLA_INLINE void Unrolled(Step step) {
  [&]<int... kI>(std::integer_sequence<int, kI...>)
      XLA_INLINE_LAMBDA { (step(std::integral_constant<int, kI>()), ...); }(std::make_integer_sequence<int, kCount>());
}

// sum += a * b, as MulAdd rounds it. Given MulAdd, GCC may overwrite a factor instead of the sum, and a tile that fills
// the registers then spends moves and spills to get its sums back.
template <typename V>
XLA_INLINE void AddProduct(V& sum, V a, V b) {
  if constexpr (!HWY_ARCH_X86 || !HWY_NATIVE_FMA || !hwy::IsFloat<hn::TFromV<V>>()) {
    sum = hn::MulAdd(a, b, sum);
  } else if constexpr (sizeof(hn::TFromV<V>) == 4) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
}

// Keeps GCC from regrouping a chain of integer additions at this value, which would spill a tile's sums.
template <typename V>
XLA_INLINE void Pin([[maybe_unused]] V& x) {
#if HWY_ARCH_X86
  asm("" : "+v"(x.raw));
#endif
}

// Highway's OddEven, for runs of kRun lanes.
template <int kRun, typename V>
XLA_INLINE V OddEvenRuns(V odd, V even) {
  constexpr hn::DFromV<V> d;
  constexpr int kBytes = kRun * sizeof(hn::TFromV<V>);
  if constexpr (kBytes <= 8) {
    constexpr hn::Repartition<hwy::FloatFromSize<kBytes>, decltype(d)> runs;
    return hn::BitCast(d, hn::OddEven(hn::BitCast(runs, odd), hn::BitCast(runs, even)));
  } else {
    return kBytes == 16 ? hn::OddEvenBlocks(odd, even) : hn::ConcatUpperLower(d, odd, even);
  }
}

// Trades the odd runs of kRun lanes in `a` for the even ones in `b`.
template <int kRun, typename V>
XLA_INLINE void SwapRuns(V& a, V& b) {
  constexpr hn::DFromV<V> d;
  constexpr int kBytes = kRun * sizeof(hn::TFromV<V>);
  V x = a, y = b;
  if constexpr (kBytes <= 8) {
    constexpr hn::Repartition<hwy::UnsignedFromSize<kBytes>, decltype(d)> runs;
    a = hn::BitCast(d, hn::InterleaveEven(runs, hn::BitCast(runs, x), hn::BitCast(runs, y)));
    b = hn::BitCast(d, hn::InterleaveOdd(runs, hn::BitCast(runs, x), hn::BitCast(runs, y)));
  } else if constexpr (2 * kRun == hn::MaxLanes(d)) {
    a = hn::ConcatLowerLower(d, y, x);
    b = hn::ConcatUpperUpper(d, y, x);
  } else {
    a = hn::InterleaveEvenBlocks(d, x, y);
    b = hn::InterleaveOddBlocks(d, x, y);
  }
}

// Transposes the square that each block forms across kBlockLanes vectors.
template <typename V>
XLA_INLINE void TransposeBlocks(V* rows) {
  constexpr hn::DFromV<V> d;
  if constexpr (sizeof(hn::TFromV<V>) == 4) {
    V low01 = hn::InterleaveLower(d, rows[0], rows[1]), high01 = hn::InterleaveUpper(d, rows[0], rows[1]);
    rows[1] = hn::InterleaveLower(d, rows[2], rows[3]);
    rows[3] = hn::InterleaveUpper(d, rows[2], rows[3]);
    rows[0] = low01;
    rows[2] = high01;
    SwapRuns<2>(rows[2], rows[3]);
  }
  SwapRuns<kBlockLanes<hn::TFromV<V>> / 2>(rows[0], rows[1]);
}

// Loads as many elements as `d` has lanes, and converts them to its type, which holds them exactly.
template <typename D, typename S>
XLA_INLINE hn::Vec<D> LoadWidened(D d, const S* from) {
  auto stored = hn::LoadU(hn::Rebind<S, D>(), from);
  if constexpr (hwy::IsSame<S, hn::TFromD<D>>()) {
    return stored;
  } else if constexpr (hwy::IsFloat<hn::TFromD<D>>() && sizeof(S) == 1) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), stored));
  } else {
    return hn::PromoteTo(d, stored);
  }
}

// Block i of the result is made of the elements at block(i).
template <typename D, typename Block>
XLA_INLINE hn::Vec<D> LoadBlocks(D d, Block block, int first = 0) {
  if constexpr (D().MaxBlocks() == 1) {
    return LoadWidened(d, block(first));
  } else {
    constexpr hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, block, first + half.MaxBlocks()), LoadBlocks(half, block, first));
  }
}

template <typename V, typename Block>
XLA_INLINE void StoreBlocks(V x, Block block, int first = 0) {
  if constexpr (hn::DFromV<V>().MaxBlocks() == 1) {
    hn::StoreU(x, hn::DFromV<V>(), block(first));
  } else {
    constexpr hn::Half<hn::DFromV<V>> half;
    StoreBlocks(hn::LowerHalf(half, x), block, first);
    StoreBlocks(hn::UpperHalf(half, x), block, first + half.MaxBlocks());
  }
}

// Of as many vectors as each has lanes.
template <int kRun = 1, typename V, int kCount>
XLA_INLINE void Transpose(V (&rows)[kCount]) {
  if constexpr (kRun == 1) {
    XLA_UNROLL for (int i = 0; i < kCount; i += kBlockLanes<hn::TFromV<V>>) TransposeBlocks(rows + i);
    Transpose<kBlockLanes<hn::TFromV<V>>>(rows);
  } else if constexpr (kRun < kCount) {
    XLA_UNROLL for (int i = 0; i < kCount; ++i) {
      if (!(i & kRun)) SwapRuns<kRun>(rows[i], rows[i + kRun]);
    }
    Transpose<2 * kRun>(rows);
  }
}

}  // namespace
}  // namespace xla::kernels
