#include "xla/kernels/combine_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

template <typename T, auto kOperation>
void Combine(void* out, const void* a, const void* b, int64_t bytes) {
  ForEach<T>(bytes / sizeof(T), [&](auto d, int64_t i) {
    const auto x = hn::LoadU(d, static_cast<const T*>(a) + i), y = hn::LoadU(d, static_cast<const T*>(b) + i);
    hn::StoreU(kOperation(x, y), d, static_cast<T*>(out) + i);
  });
}

// HLO's maximum or minimum: a NaN wins, and -0 is less than +0.
template <bool kMaximum, typename V>
XLA_INLINE V Extremum(V a, V b) {
  V picked = kMaximum ? hn::Max(a, b) : hn::Min(a, b);  // On x86 it is b, if either is NaN.
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    if constexpr (!HWY_ARCH_X86) picked = hn::IfThenElse(hn::IsNaN(b), b, picked);
    return hn::IfThenElse(hn::IsNaN(a), a, hn::IfThenElse(a == b, kMaximum ? hn::And(a, b) : hn::Or(a, b), picked));
  }
  return picked;
}

constexpr auto kAdd = [](auto x, auto y) { return x + y; };
constexpr auto kMultiply = [](auto x, auto y) { return x * y; };
constexpr auto kMaximum = [](auto x, auto y) { return Extremum<true>(x, y); };
constexpr auto kMinimum = [](auto x, auto y) { return Extremum<false>(x, y); };
constexpr auto kAnd = [](auto x, auto y) { return x & y; };
constexpr auto kOr = [](auto x, auto y) { return x | y; };
constexpr auto kXor = [](auto x, auto y) { return x ^ y; };

// Signed integers add and multiply as unsigned ones do.
template <typename T, typename Ring = T>
constexpr ArithmeticLoops<T> kLoops = {Combine<Ring, kAdd>, Combine<Ring, kMultiply>, Combine<T, kMaximum>,
                                       Combine<T, kMinimum>};

}  // namespace

XLA_DEFINE_TABLE(ArithmeticLoops<int8_t>, kLoops<int8_t, uint8_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<int16_t>, kLoops<int16_t, uint16_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<int32_t>, kLoops<int32_t, uint32_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<int64_t>, kLoops<int64_t, uint64_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<uint8_t>, kLoops<uint8_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<uint16_t>, kLoops<uint16_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<uint32_t>, kLoops<uint32_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<uint64_t>, kLoops<uint64_t>);
XLA_DEFINE_TABLE(ArithmeticLoops<float>, kLoops<float>);
XLA_DEFINE_TABLE(ArithmeticLoops<double>, kLoops<double>);
XLA_DEFINE_TABLE(BitwiseLoops, {Combine<uint8_t, kAnd>, Combine<uint8_t, kOr>, Combine<uint8_t, kXor>});

}  // namespace xla::kernels
