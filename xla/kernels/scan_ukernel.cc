#include "xla/kernels/scan_ukernel.h"

#include "xla/kernels/simd.h"

namespace xla::kernels {
namespace {

// V is T or a vector of T.
template <ScanOperation kOperation, typename T, typename V>
XLA_INLINE V Combine(V a, V b) {
  using Lane = std::make_unsigned_t<Bits<T>>;
  using U = std::conditional_t<std::is_same_v<V, T>, Lane, Vector<Lane>>;
  const U a_bits = __builtin_bit_cast(U, a), b_bits = __builtin_bit_cast(U, b);
  constexpr bool kFloat = std::is_floating_point_v<T>;
  if constexpr (kOperation == ScanOperation::kAdd) {
    return kFloat ? a + b : __builtin_bit_cast(V, a_bits + b_bits);
  } else if constexpr (kOperation == ScanOperation::kMultiply) {
    return kFloat ? a * b : __builtin_bit_cast(V, a_bits * b_bits);
  } else {
    constexpr bool kMaximum = kOperation == ScanOperation::kMaximum;
    const V picked = kMaximum ? Max(a, b) : Min(a, b);  // b, if either is NaN.
    if constexpr (!kFloat) return picked;
    const V of_equals = __builtin_bit_cast(V, kMaximum ? a_bits & b_bits : a_bits | b_bits);
    return IsNan(a) ? a : a == b ? of_equals : picked;
  }
}

// In the step that joins runs of kRun lanes, the later run of each pair takes the total of the earlier one.
template <typename T, bool kReverse, int kRun>
constexpr int EarlierTotal(int lane) {
  const int pair = lane / (2 * kRun) * (2 * kRun);
  const bool is_later = (lane - pair >= kRun) != kReverse;
  return is_later ? pair + kRun - !kReverse : kLanes<T> + lane;
}

template <typename T, bool kReverse>
constexpr int LastLane(int /*lane*/) {
  return kReverse ? 0 : kLanes<T> - 1;
}

template <ScanOperation kOperation, typename T, bool kReverse, int kRun = 1>
XLA_INLINE Vector<T> ScanLanes(Vector<T> x, Vector<T> initial) {
  if constexpr (kRun == kLanes<T>) {
    return x;
  } else {
    x = Combine<kOperation, T>(Shuffle<EarlierTotal<T, kReverse, kRun>>(x, initial), x);
    return ScanLanes<kOperation, T, kReverse, 2 * kRun>(x, initial);
  }
}

// A float sum starts afresh in each block, from what rounding lost at the end of the one before. So its error does not
// grow with the number of blocks.
template <ScanOperation kOperation, typename T>
constexpr bool kIsBlocked = kOperation == ScanOperation::kAdd && std::is_floating_point_v<T>;

// Knuth's TwoSum: the exact sum less the rounded one, or 0 if that is not finite.
template <typename V>
XLA_INLINE V RoundingError(V a, V b) {
  const V sum = a + b;
  const V of_b = sum - a;
  const V error = (a - (sum - of_b)) + (b - of_b);
  return IsNan(error) ? V{} : error;
}

template <ScanOperation kOperation, typename T, bool kReverse>
void ScanRows(const T* input, T* output, int64_t rows, int64_t length, T initial) {
  using V = Vector<T>;
  constexpr bool kBlocked = kIsBlocked<kOperation, T>;
  constexpr int64_t kBlockElements = 1024;
  const V initials = Splat(initial);
  const int64_t whole = length / kLanes<T> * kLanes<T>;
  for (int64_t row = 0; row < rows; ++row, input += length, output += length) {
    V before_block = initials;
    V total = initials;
    for (int64_t i = 0; i < whole;) {
      for (const int64_t end = Min(whole, i + kBlockElements); i < end; i += kLanes<T>) {
        const int64_t at = kReverse ? length - kLanes<T> - i : i;
        const V scanned = ScanLanes<kOperation, T, kReverse>(Load<V>(input + at), initials);
        const V in_block = Combine<kOperation, T>(total, scanned);
        Store(output + at, kBlocked ? before_block + in_block : in_block);
        total = Combine<kOperation, T>(total, Shuffle<LastLane<T, kReverse>>(scanned, scanned));
      }
      const V after_block = kBlocked ? before_block + total : total;
      if constexpr (kBlocked) total = RoundingError(before_block, total);
      before_block = after_block;
    }
    T in_tail = total[0];
    for (int64_t i = whole; i < length; ++i) {
      const int64_t at = kReverse ? length - 1 - i : i;
      in_tail = Combine<kOperation, T>(in_tail, input[at]);
      output[at] = kBlocked ? before_block[0] + in_tail : in_tail;
    }
  }
}

template <ScanOperation kOperation, typename T>
void ScanAcross(const T* input, T* output, int64_t length, int64_t step, int64_t width, T initial) {
  using V = Vector<T>;
  constexpr int64_t kBlockLines = 64;
  const int64_t first_lines = kIsBlocked<kOperation, T> ? Min(length, kBlockLines) : length;
  for (int64_t line = 0; line < first_lines; ++line, input += step, output += step) {
    int64_t i = 0;
    for (; i + kLanes<T> <= width; i += kLanes<T>) {
      const V before = line > 0 ? Load<V>(output + i - step) : Splat(initial);
      Store(output + i, Combine<kOperation, T>(before, Load<V>(input + i)));
    }
    for (; i < width; ++i) output[i] = Combine<kOperation, T>(line > 0 ? output[i - step] : initial, input[i]);
  }
  if constexpr (kIsBlocked<kOperation, T>) {
    if (length == first_lines) return;
    T in_block[kMaxScanWidth];
    for (int64_t i = 0; i < width; ++i) in_block[i] = 0;
    for (int64_t line = first_lines; line < length;) {
      const T* before = output - step;
      for (const int64_t end = Min(length, line + kBlockLines); line < end; ++line, input += step, output += step) {
        ForEach<T>(width, [&]<typename U>(int64_t i, U) {
          const U total = Load<U>(in_block + i) + Load<U>(input + i);
          Store(in_block + i, total);
          Store(output + i, Load<U>(before + i) + total);
        });
      }
      ForEach<T>(width, [&]<typename U>(int64_t i, U) {
        Store(in_block + i, RoundingError(Load<U>(before + i), Load<U>(in_block + i)));
      });
    }
  }
}

template <typename T, ScanOperation... kOperation>
constexpr ScanLoops<T> kLoopsOf = {
    {{ScanRows<kOperation, T, false>, ScanRows<kOperation, T, true>, ScanAcross<kOperation, T>}...}};
template <typename T>
constexpr ScanLoops<T> kLoops =
    kLoopsOf<T, ScanOperation::kAdd, ScanOperation::kMultiply, ScanOperation::kMaximum, ScanOperation::kMinimum>;

}  // namespace

XLA_DEFINE_TABLE(ScanLoops<float>, kLoops<float>);
XLA_DEFINE_TABLE(ScanLoops<double>, kLoops<double>);
XLA_DEFINE_TABLE(ScanLoops<int32_t>, kLoops<int32_t>);
XLA_DEFINE_TABLE(ScanLoops<int64_t>, kLoops<int64_t>);

}  // namespace xla::kernels
