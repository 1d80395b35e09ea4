#include "xla/kernels/scan_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

template <ScanOperation kOperation, typename V>
XLA_INLINE V Combine(V a, V b) {
  if constexpr (kOperation == ScanOperation::kAdd) return a + b;
  if constexpr (kOperation == ScanOperation::kMultiply) return a * b;
  return Extremum<kOperation == ScanOperation::kMaximum>(a, b);
}

// In each run of kRun lanes, every lane takes the value of lane kLane.
template <int kRun, int kLane, typename V>
XLA_INLINE V BroadcastInRuns(V x) {
  using T = hn::TFromV<V>;
  if constexpr (kRun == 2) {
    return kLane ? hn::DupOdd(x) : hn::DupEven(x);
  } else if constexpr (kRun == kBlockLanes<T>) {
    return hn::Broadcast<kLane>(x);
  } else {
    constexpr auto d = kTag<hwy::MakeSigned<T>>;
    const auto lanes = (hn::Iota(d, 0) & hn::Set(d, -kRun)) + hn::Set(d, kLane);
    return hn::TableLookupLanes(x, hn::IndicesFromVec(kTag<T>, lanes));
  }
}

// Sklansky's scan: in the step that joins runs of kRun lanes, the later of each pair takes the total of the earlier.
template <ScanOperation kOperation, bool kReverse, int kRun = 1, typename V>
XLA_INLINE V ScanLanes(V x, V initial) {
  if constexpr (kRun == kLanes<hn::TFromV<V>>) {
    return x;
  } else {
    const V total = BroadcastInRuns<2 * kRun, kRun - !kReverse>(x);
    x = Combine<kOperation>(kReverse ? OddEvenRuns<kRun>(initial, total) : OddEvenRuns<kRun>(total, initial), x);
    return ScanLanes<kOperation, kReverse, 2 * kRun>(x, initial);
  }
}

// A float sum starts afresh in each block, from what rounding lost at the end of the one before. So its error does not
// grow with the number of blocks.
template <ScanOperation kOperation, typename T>
constexpr bool kIsBlocked = kOperation == ScanOperation::kAdd && hwy::IsFloat<T>();

// Knuth's TwoSum: the exact sum less the rounded one, or 0 if that is not finite.
template <typename V>
XLA_INLINE V RoundingError(V a, V b) {
  const V sum = a + b;
  const V of_b = sum - a;
  const V error = (a - (sum - of_b)) + (b - of_b);
  return hn::IfThenZeroElse(hn::IsNaN(error), error);
}

template <ScanOperation kOperation, typename T, bool kReverse>
void ScanRows(const T* input, T* output, int64_t rows, int64_t length, T initial) {
  using V = Vector<T>;
  constexpr auto d = kTag<T>;
  constexpr hn::CappedTag<T, 1> one;
  constexpr bool kBlocked = kIsBlocked<kOperation, T>;
  constexpr int64_t kBlockElements = 1024;
  const V initials = hn::Set(d, initial);
  const int64_t whole = length / kLanes<T> * kLanes<T>;
  for (int64_t row = 0; row < rows; ++row, input += length, output += length) {
    V before_block = initials;
    V total = initials;
    for (int64_t i = 0; i < whole;) {
      for (const int64_t end = HWY_MIN(whole, i + kBlockElements); i < end; i += kLanes<T>) {
        const int64_t at = kReverse ? length - kLanes<T> - i : i;
        const V scanned = ScanLanes<kOperation, kReverse>(hn::LoadU(d, input + at), initials);
        const V in_block = Combine<kOperation>(total, scanned);
        hn::StoreU(kBlocked ? before_block + in_block : in_block, d, output + at);
        total = Combine<kOperation>(total, BroadcastInRuns<kLanes<T>, kReverse ? 0 : kLanes<T> - 1>(scanned));
      }
      const V after_block = kBlocked ? before_block + total : total;
      if constexpr (kBlocked) total = RoundingError(before_block, total);
      before_block = after_block;
    }
    auto in_tail = hn::ResizeBitCast(one, total);
    for (int64_t i = whole; i < length; ++i) {
      const int64_t at = kReverse ? length - 1 - i : i;
      in_tail = Combine<kOperation>(in_tail, hn::LoadU(one, input + at));
      hn::StoreU(kBlocked ? hn::ResizeBitCast(one, before_block) + in_tail : in_tail, one, output + at);
    }
  }
}

template <ScanOperation kOperation, typename T>
void ScanAcross(const T* input, T* output, int64_t length, int64_t step, int64_t width, T initial) {
  constexpr int64_t kBlockLines = 64;
  const int64_t first_lines = kIsBlocked<kOperation, T> ? HWY_MIN(length, kBlockLines) : length;
  for (int64_t line = 0; line < first_lines; ++line, input += step, output += step) {
    ForEach<T>(width, [&](auto d, int64_t i) {
      const auto before = line > 0 ? hn::LoadU(d, output + i - step) : hn::Set(d, initial);
      hn::StoreU(Combine<kOperation>(before, hn::LoadU(d, input + i)), d, output + i);
    });
  }
  if constexpr (kIsBlocked<kOperation, T>) {
    if (length == first_lines) return;
    T in_block[kMaxScanWidth];
    for (int64_t i = 0; i < width; ++i) in_block[i] = 0;
    for (int64_t line = first_lines; line < length;) {
      const T* before = output - step;
      for (const int64_t end = HWY_MIN(length, line + kBlockLines); line < end; ++line, input += step, output += step) {
        ForEach<T>(width, [&](auto d, int64_t i) {
          const auto total = hn::LoadU(d, in_block + i) + hn::LoadU(d, input + i);
          hn::StoreU(total, d, in_block + i);
          hn::StoreU(hn::LoadU(d, before + i) + total, d, output + i);
        });
      }
      ForEach<T>(width, [&](auto d, int64_t i) {
        hn::StoreU(RoundingError(hn::LoadU(d, before + i), hn::LoadU(d, in_block + i)), d, in_block + i);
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
