// Where fewer elements are left than a vector has, it reaches into those that come later in the scan. Their lanes do
// not affect the earlier ones, and their results are written again.
#include "xla/kernels/scan_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

using enum ScanOperation;

// A stretch is so many terms, which are added one after another. That sets the error, which is then near a pairwise
// sum's.
constexpr int64_t kStretch = 32;

// A minimum is a maximum of inverted bits, which saves much code in exported libraries.
template <ScanOperation kOperation, typename T>
struct Operator {
  // A float sum starts afresh in each stretch, from what rounding lost at the end of the one before. So its error does
  // not grow with the number of stretches.
  static constexpr bool kIsCompensated = kOperation == kAdd && hwy::IsFloat<T>();
  static constexpr bool kRounds = (kOperation == kAdd || kOperation == kMultiply) && hwy::IsFloat<T>();
  // Floats are compared as integers in their total order, which is rotated so that the NaNs of both signs win.
  static constexpr bool kUsesKeys = !kRounds && hwy::IsFloat<T>();
  static constexpr hwy::MakeSigned<T> kNans = (int64_t{1} << (sizeof(T) == 4 ? 23 : 52)) - 1;

  hwy::MakeSigned<T> inverted = 0;  // All ones for a minimum.

  template <typename V>
  XLA_INLINE static V FlipNegatives(V x) {
    return x ^ (hn::BroadcastSignBit(x) & hn::Set(hn::DFromV<V>(), hwy::LimitsMax<hn::TFromV<V>>()));
  }
  // From elements to what Combine takes, and back.
  template <typename V>
  XLA_INLINE auto Encode(V x) const {
    if constexpr (kUsesKeys) {
      constexpr hn::RebindToSigned<hn::DFromV<V>> d;
      return (FlipNegatives(hn::BitCast(d, x)) ^ hn::Set(d, inverted)) - hn::Set(d, kNans);
    } else {
      return kOperation == kMaximum ? x ^ hn::Set(hn::DFromV<V>(), inverted) : x;
    }
  }
  template <typename V>
  XLA_INLINE auto Decode(V x) const {
    if constexpr (kUsesKeys) {
      constexpr hn::DFromV<V> d;
      return hn::BitCast(hn::Rebind<T, decltype(d)>(), FlipNegatives((x + hn::Set(d, kNans)) ^ hn::Set(d, inverted)));
    } else {
      return Encode(x);
    }
  }

  template <typename V>
  XLA_INLINE static V Combine(V a, V b) {
    if constexpr (kOperation == kAdd) return a + b;
    if constexpr (kOperation == kMultiply) return a * b;
    return hn::Max(a, b);
  }

  template <typename V>
  XLA_INLINE static bool IsReliable(V total) {
    if constexpr (kRounds) {
      constexpr hn::DFromV<V> d;
      constexpr T kMinReliable = kOperation == kAdd ? 0 : sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
      return hn::AllTrue(d, hn::And(hn::IsFinite(total), hn::Abs(total) >= hn::Set(d, kMinReliable)));
    }
    return true;
  }
};

// A total so far. Unless the operator is compensated, it is all in `recent`.
template <typename Op, typename V>
struct Running {
  V earlier, recent;

  XLA_INLINE static Running From(V total, V lost) { return {total, Op::kIsCompensated ? lost : total}; }

  // The result for an element, given its total with those since the last Add.
  XLA_INLINE auto ResultWith(Op op, V x) const {
    return op.Decode(Op::kIsCompensated ? earlier + (recent + x) : Op::Combine(recent, x));
  }
  XLA_INLINE void Add(V x) { recent = Op::Combine(recent, x); }

  // Knuth's TwoSum leaves the exact sum less the rounded one, or here 0 if that is not finite.
  XLA_INLINE void EndStretch() {
    if constexpr (Op::kIsCompensated) {
      V sum = earlier + recent, of_recent = sum - earlier;
      V error = (earlier - (sum - of_recent)) + (recent - of_recent);
      earlier = sum;
      recent = hn::IfThenZeroElse(hn::IsNaN(error), error);
    }
  }
};

// Copies the first `count` lanes of a vector of `lanes`, or the last. This is rare, and so is kept out of line.
template <typename T>
[[gnu::noinline, gnu::cold]] void CopySome(const T* from, int64_t lanes, int64_t count, bool reverse, T* to) {
  const int64_t first = reverse ? lanes - count : 0;
  __builtin_memcpy(to + first, from + first, count * sizeof(T));
}

// Calls scan(from, to) on a vector at `at`, of which only the first `room` lanes in the scan's order may be touched.
template <int kCount, typename T, typename Step>
XLA_INLINE void WithinRoom(const ScanBlock<T>& block, int64_t at, int64_t room, T* staged, Step scan) {
  const T* from = block.input + at;
  T* to = block.output + at;
  if (HWY_UNLIKELY(room < kCount)) {
    CopySome(from, kCount, room, block.reverse, staged);
    from = to = staged;
  }
  scan(from, to);
  if (HWY_UNLIKELY(room < kCount)) CopySome(staged, kCount, room, block.reverse, block.output + at);
}

// Scans each block, and then joins runs of blocks. An element is kInner lanes. Returns the total in every element.
template <typename Op, bool kReverse, int kInner, typename V>
XLA_INLINE V ScanLanes(V& x, V initial) {
  constexpr hn::DFromV<V> d;
  constexpr int kBlock = kBlockLanes<hn::TFromV<V>>;
  Unrolled<kBlock / kInner / 2>([&](auto step) XLA_INLINE_LAMBDA {
    x = Op::Combine(kReverse ? hn::CombineShiftRightLanes<kInner << step>(d, initial, x)
                             : hn::CombineShiftRightLanes<kBlock - (kInner << step)>(d, x, initial),
                    x);
  });
  V total = x;
  if constexpr (kInner < kBlock) {
    constexpr hn::Repartition<hwy::UnsignedFromSize<kInner * sizeof(hn::TFromV<V>)>, decltype(d)> elements;
    total = hn::BitCast(d, hn::Broadcast<kReverse ? 0 : kBlock / kInner - 1>(hn::BitCast(elements, x)));
  }
  Unrolled<d.MaxBlocks() / 2>([&](auto step) XLA_INLINE_LAMBDA {
    constexpr int kRun = kBlock << step;
    V other = step == 0 ? hn::SwapAdjacentBlocks(total) : hn::ConcatLowerUpper(d, total, total);
    x = Op::Combine(kReverse ? OddEvenRuns<kRun>(initial, other) : OddEvenRuns<kRun>(other, initial), x);
    total = Op::Combine(total, other);
  });
  return total;
}

template <bool kReverse, int kInner, typename Op, typename V, typename T>
XLA_INLINE void ScanVector(Op op, Running<Op, V>& running, V initial, const T* from, T* to) {
  constexpr hn::Rebind<T, hn::DFromV<V>> d;
  V x = op.Encode(hn::LoadU(d, from)), total = ScanLanes<Op, kReverse, kInner>(x, initial);
  hn::StoreU(running.ResultWith(op, x), d, to);
  running.Add(total);
}

// For an `inner` of 1 or 2. Offsets count from the end if kReverse.
template <bool kReverse, int kInner, typename Op, typename T>
[[gnu::noinline]] void ScanRows(Op op, const ScanBlock<T> block) {
  constexpr auto d = kTag<T>;
  constexpr int64_t kCount = kLanes<T>;
  const int64_t length = block.length * kInner, size = block.count * length;
  int64_t row = 0;
  // Rows that fit in a block need no loop, and no shuffles across blocks. A lone row, which may have a carry, skips
  // this.
  for (const int64_t end = length <= kBlockLanes<T> ? size - kBlockLanes<T> : 0; row < end; row += length) {
    const int64_t at = kReverse ? size - kBlockLanes<T> - row : row;
    auto initial = op.Encode(hn::Set(hn::Full128<T>(), block.initial));
    auto running = Running<Op, decltype(initial)>::From(initial, initial);
    ScanVector<kReverse, kInner>(op, running, initial, block.input + at, block.output + at);
  }
  auto initial = op.Encode(hn::Set(d, block.initial));
  auto carried = [&](int at) XLA_INLINE_LAMBDA {
    if (!block.carry) return initial;
    return op.Encode(hn::OddEven(hn::Set(d, block.carry[at + kInner - 1]), hn::Set(d, block.carry[at])));
  };
  auto start = Running<Op, decltype(initial)>::From(carried(0), carried(kInner));
  auto place = [&](int64_t offset) { return kReverse ? size - kCount - offset : offset; };
  T staged[kCount] = {};
  for (; row < size; row += length) {
    auto running = start;
    int64_t offset = row;
    for (const int64_t last = row + length - kCount; offset < last; running.EndStretch()) {
      for (const int64_t end = HWY_MIN(last, offset + kStretch * kCount); offset < end; offset += kCount) {
        ScanVector<kReverse, kInner>(op, running, initial, block.input + place(offset), block.output + place(offset));
      }
      if (offset >= last) break;
    }
    WithinRoom<kCount>(block, place(offset), size - offset, staged, [&](const T* from, T* to) XLA_INLINE_LAMBDA {
      ScanVector<kReverse, kInner>(op, running, initial, from, to);
    });
  }
}

// A vector of columns keeps its totals in registers for so many lines, each of which is a stream from memory.
constexpr int kTileLines = 4;

template <typename Op, typename D, typename T>
XLA_INLINE auto StartOfColumns(Op op, D d, const ScanBlock<T>& block, int64_t column) {
  auto total = op.Encode(hn::Set(d, block.initial)), lost = total;
  if (block.carry) {
    total = op.Encode(hn::LoadU(d, block.carry + column));
    lost = op.Encode(hn::LoadU(d, block.carry + block.inner + column));
  }
  return Running<Op, decltype(total)>::From(total, lost);
}

// For lines that fit in one vector. Offsets count from the end if the scan does.
template <typename Op, typename T>
[[gnu::noinline]] void ScanShortLines(Op op, ScanBlock<T> block) {
  constexpr auto d = kTag<T>;
  constexpr int64_t kCount = kLanes<T>;
  const int64_t inner = block.inner, size = block.count * block.length * inner;
  T staged[3 * kCount] = {};
  if (block.carry) {  // It needs room on both sides, since whole vectors are read.
    __builtin_memcpy(staged + kCount, block.carry, 2 * inner * sizeof(T));
    block.carry = staged + (block.reverse ? inner : kCount);
  }
  auto start = StartOfColumns(op, d, block, 0);
  const int64_t step = block.reverse ? -inner : inner;
  for (int64_t offset = 0, at = block.reverse ? size - kCount : 0; offset < size;) {
    auto running = start;
    for (const int64_t end = offset + block.length * inner;; running.EndStretch()) {
      for (const int64_t stop = HWY_MIN(end, offset + kStretch * inner); offset < stop; offset += inner, at += step) {
        WithinRoom<kCount>(block, at, size - offset, staged, [&](const T* from, T* to) XLA_INLINE_LAMBDA {
          auto x = op.Encode(hn::LoadU(d, from));
          hn::StoreU(running.ResultWith(op, x), d, to);
          running.Add(x);
        });
      }
      if (offset == end) break;
    }
  }
}

// For lines of at least one vector. The last vector of each is moved back to end with it.
template <typename Op, typename T>
[[gnu::noinline]] void ScanLongLines(Op op, const ScanBlock<T> block) {
  constexpr auto d = kTag<T>;
  using Total = decltype(StartOfColumns(op, d, block, 0));
  constexpr hn::DFromV<decltype(Total::recent)> encoded;
  HWY_ALIGN hn::TFromD<decltype(encoded)> earlier[kMaxScanWidth], recent[kMaxScanWidth];
  const int64_t step = block.reverse ? -block.inner : block.inner, last = block.width - kLanes<T>;
  for (int64_t array = 0; array < block.count; ++array) {
    int64_t line = 0, at = (array * block.length + (block.reverse ? block.length - 1 : 0)) * block.inner;
    auto scan_lines = [&]<size_t kLines>(hwy::SizeTag<kLines>) XLA_INLINE_LAMBDA {
      const bool starts_stretch = Op::kIsCompensated && line % kStretch == 0;
      for (int64_t next = 0; next < block.width; next += kLanes<T>) {
        const int64_t column = HWY_MIN(next, last);
        Total running = line == 0 ? StartOfColumns(op, d, block, column)
                                  : Total{hn::Load(encoded, earlier + next), hn::Load(encoded, recent + next)};
        if (starts_stretch) {
          if (line > 0) running.EndStretch();
          hn::Store(running.earlier, encoded, earlier + next);
        }
        Unrolled<kLines>([&](auto i) XLA_INLINE_LAMBDA {
          auto x = op.Encode(hn::LoadU(d, block.input + at + i * step + column));
          hn::StoreU(running.ResultWith(op, x), d, block.output + at + i * step + column);
          running.Add(x);
        });
        hn::Store(running.recent, encoded, recent + next);
      }
      line += kLines;
      at += int64_t{kLines} * step;
    };
    while (line + kTileLines <= block.length) scan_lines(hwy::SizeTag<kTileLines>());
    while (line < block.length) scan_lines(hwy::SizeTag<1>());
  }
}

template <typename Op, typename T>
void Scan(Op op, const ScanBlock<T>& block) {
  if (block.inner == 1 && !block.reverse) return ScanRows<false, 1>(op, block);
  // Only float sums are often reversed (in gradients) or complex. Other scans do not repay more code.
  if constexpr (Op::kIsCompensated) {
    if (block.inner == 1) return ScanRows<true, 1>(op, block);
    if (block.inner == 2 && !block.reverse) return ScanRows<false, 2>(op, block);
  }
  block.inner <= kLanes<T> ? ScanShortLines(op, block) : ScanLongLines(op, block);
}

template <typename Op, typename T>
[[gnu::noinline]] bool Reduce(Op op, const T* input, int64_t length, int64_t inner, T* totals) {
  constexpr auto d = kTag<T>;
  constexpr int kVectors = 4;  // To hide the latency.
  static_assert(kChunkLines % (kVectors * kLanes<T>) == 0);
  // Lines are taken so many at a time that they are whole vectors, and those are then folded in halves.
  T partial[kVectors * kLanes<T> * kMaxChunkWidth];
  int64_t width = kVectors * kLanes<T> * inner;
  for (int64_t column = 0; column < width; column += kVectors * kLanes<T>) {
    auto load = [&](const T* from, int i) XLA_INLINE_LAMBDA { return op.Encode(hn::LoadU(d, from + i * kLanes<T>)); };
    for (int64_t at = column; at < length * inner;) {
      const bool is_first = at == column;
      const int64_t end = HWY_MIN(at + kStretch * width, length * inner);
      decltype(load(input, 0)) x[kVectors];
      Unrolled<kVectors>([&](auto i) XLA_INLINE_LAMBDA { x[i] = load(input + at, i); });
      for (at += width; at < end; at += width) {
        Unrolled<kVectors>([&](auto i) XLA_INLINE_LAMBDA { x[i] = Op::Combine(x[i], load(input + at, i)); });
      }
      Unrolled<kVectors>([&](auto i) XLA_INLINE_LAMBDA {
        if (!is_first) x[i] = Op::Combine(x[i], load(partial + column, i));
        hn::StoreU(op.Decode(x[i]), d, partial + column + i * kLanes<T>);
      });
    }
  }
  bool is_reliable = true;
  while ((width /= 2) >= inner) {
    ForEach<T>(width, [&](auto some, int64_t i) {
      auto a = hn::LoadU(some, partial + i), b = hn::LoadU(some, partial + width + i);
      auto total = op.Decode(Op::Combine(op.Encode(a), op.Encode(b)));
      is_reliable &= Op::IsReliable(a) && Op::IsReliable(b) && Op::IsReliable(total);
      hn::StoreU(total, some, (width == inner ? totals : partial) + i);
    });
  }
  return is_reliable;
}

template <typename Op, typename T>
[[gnu::noinline]] void Advance(Op op, const T* carry, const T* totals, int64_t inner, T* next_carry) {
  constexpr hn::CappedTag<T, 1> d;
  for (int64_t i = 0; i < inner; ++i) {
    auto running = StartOfColumns(op, d, ScanBlock<T>{.inner = inner, .carry = carry}, i);
    running.Add(op.Encode(hn::LoadU(d, totals + i)));
    running.EndStretch();
    hn::StoreU(op.Decode(Op::kIsCompensated ? running.earlier : running.recent), d, next_carry + i);
    hn::StoreU(op.Decode(running.recent), d, next_carry + inner + i);
  }
}

template <typename T, ScanOperation kOperation>
struct Entries {
  static constexpr Operator<kOperation == kMinimum ? kMaximum : kOperation, T> kOp = {kOperation == kMinimum ? -1 : 0};
  static void ScanOf(const ScanBlock<T>& block) { Scan(kOp, block); }
  static bool ReduceOf(const T* input, int64_t length, int64_t inner, T* totals) {
    return Reduce(kOp, input, length, inner, totals);
  }
  static void AdvanceOf(const T* carry, const T* totals, int64_t inner, T* next) {
    Advance(kOp, carry, totals, inner, next);
  }
};

template <typename T, ScanOperation... kOperation>
constexpr ScanLoops<T> kLoopsOf = {
    {{Entries<T, kOperation>::ScanOf, Entries<T, kOperation>::ReduceOf, Entries<T, kOperation>::AdvanceOf}...}};
template <typename T>
constexpr ScanLoops<T> kLoops = kLoopsOf<T, kAdd, kMultiply, kMaximum, kMinimum>;

}  // namespace

XLA_DEFINE_TABLE(ScanLoops<float>, kLoops<float>);
XLA_DEFINE_TABLE(ScanLoops<double>, kLoops<double>);
XLA_DEFINE_TABLE(ScanLoops<int32_t>, kLoops<int32_t>);
XLA_DEFINE_TABLE(ScanLoops<int64_t>, kLoops<int64_t>);

}  // namespace xla::kernels
