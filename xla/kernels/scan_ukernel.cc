// Where fewer elements are left than a vector has, it reaches into those that come later in the scan. Their lanes do
// not affect the earlier ones, and their results are written again.
#include "xla/kernels/scan_ukernel.h"

#include <type_traits>

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

using enum ScanOperation;

// A stretch is so many terms, which are added one after another. That sets the error, which is then near a pairwise
// sum's.
constexpr int64_t kStretch = 32;

template <ScanOperation kOperation, typename T>
struct Operator {
  using Element = T;
  // A float sum starts afresh in each stretch, from what rounding lost at the end of the one before. So its error does
  // not grow with the number of stretches.
  static constexpr bool kIsCompensated = kOperation == kAdd && hwy::IsFloat<T>();
  static constexpr bool kRounds = (kOperation == kAdd || kOperation == kMultiply) && hwy::IsFloat<T>();
  // Floats are compared as integers in their total order, which is rotated so that the NaNs of both signs win.
  static constexpr bool kUsesKeys = !kRounds && hwy::IsFloat<T>();
  static constexpr hwy::MakeSigned<T> kNans = (int64_t{1} << (sizeof(T) == 4 ? 23 : 52)) - 1;

  template <typename V>
  XLA_INLINE static V FlipNegatives(V x) {
    return x ^ (hn::BroadcastSignBit(x) & hn::Set(hn::DFromV<V>(), hwy::LimitsMax<hn::TFromV<V>>()));
  }
  // From elements to what Combine takes, and back.
  template <typename V>
  XLA_INLINE static auto Encode(V x) {
    if constexpr (kUsesKeys) {
      constexpr hn::RebindToSigned<hn::DFromV<V>> d;
      return FlipNegatives(hn::BitCast(d, x)) + hn::Set(d, kOperation == kMaximum ? -kNans : kNans);
    } else {
      return x;
    }
  }
  template <typename V>
  XLA_INLINE static auto Decode(V x) {
    if constexpr (kUsesKeys) {
      constexpr hn::DFromV<V> d;
      return hn::BitCast(hn::Rebind<T, decltype(d)>(),
                         FlipNegatives(x - hn::Set(d, kOperation == kMaximum ? -kNans : kNans)));
    } else {
      return x;
    }
  }

  template <typename V>
  XLA_INLINE static V Combine(V a, V b) {
    if constexpr (kOperation == kAdd) return a + b;
    if constexpr (kOperation == kMultiply) return a * b;
    return kOperation == kMaximum ? hn::Max(a, b) : hn::Min(a, b);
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
  XLA_INLINE auto ResultWith(V x) const {
    return Op::Decode(Op::kIsCompensated ? earlier + (recent + x) : Op::Combine(recent, x));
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

// A vector of which only the first `count` lanes (the last, if kReverse) lie in memory that may be touched.
template <bool kReverse, typename D, typename T>
XLA_INLINE hn::Vec<D> LoadSome(D d, const T* vector, int64_t count) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  if (HWY_LIKELY(count >= kCount)) return hn::LoadU(d, vector);
  T lanes[kCount] = {};
  XLA_UNROLL for (int64_t i = 0; i < kCount - 1; ++i) {
    if (i < count) lanes[kReverse ? kCount - 1 - i : i] = vector[kReverse ? kCount - 1 - i : i];
  }
  return hn::LoadU(d, lanes);
}

template <bool kReverse, typename V, typename T>
XLA_INLINE void StoreSome(V x, T* vector, int64_t count) {
  constexpr hn::DFromV<V> d;
  constexpr int64_t kCount = hn::MaxLanes(d);
  if (HWY_LIKELY(count >= kCount)) return hn::StoreU(x, d, vector);
  T lanes[kCount];
  hn::StoreU(x, d, lanes);
  XLA_UNROLL for (int64_t i = 0; i < kCount - 1; ++i) {
    if (i < count) vector[kReverse ? kCount - 1 - i : i] = lanes[kReverse ? kCount - 1 - i : i];
  }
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

// For an `inner` of 1 or 2. Offsets count from the end if kReverse.
template <typename Op, bool kReverse, int kInner, typename D, typename T = Op::Element>
void ScanRows(ScanBlock<T> block) {
  block.length *= kInner;
  constexpr D d;
  constexpr int64_t kCount = hn::MaxLanes(d);
  const int64_t size = block.count * block.length;
  auto initial = Op::Encode(hn::Set(d, block.initial));
  auto carried = [&](int at) {
    if (!block.carry) return initial;
    return Op::Encode(hn::OddEven(hn::Set(d, block.carry[at + kInner - 1]), hn::Set(d, block.carry[at])));
  };
  auto start = Running<Op, decltype(initial)>::From(carried(0), carried(kInner));
  auto step = [&](auto& running, int64_t offset, int64_t room) XLA_INLINE_LAMBDA {
    const int64_t at = kReverse ? size - kCount - offset : offset;
    auto x = Op::Encode(LoadSome<kReverse>(d, block.input + at, room));
    auto total = ScanLanes<Op, kReverse, kInner>(x, initial);
    StoreSome<kReverse>(running.ResultWith(x), block.output + at, room);
    running.Add(total);
  };
  int64_t row = 0;
  // Rows that fit in a vector need no inner loop.
  for (const int64_t end = block.length <= kCount ? size - kCount : 0; row < end; row += block.length) {
    auto running = start;
    step(running, row, kCount);
  }
  for (; row < size; row += block.length) {
    auto running = start;
    int64_t offset = row;
    const int64_t last = row + block.length - kCount;
    for (; offset + kStretch * kCount < last; running.EndStretch()) {
      for (const int64_t end = offset + kStretch * kCount; offset < end; offset += kCount)
        step(running, offset, kCount);
    }
    for (; offset < last; offset += kCount) step(running, offset, kCount);
    step(running, offset, size - offset);
  }
}

// A vector of columns keeps its totals in registers for so many lines, each of which is a stream from memory.
constexpr int kTileLines = 4;

template <typename Op, typename D, typename T>
XLA_INLINE auto StartOfColumns(D d, const ScanBlock<T>& block, int64_t column) {
  auto total = Op::Encode(hn::Set(d, block.initial)), lost = total;
  if (block.carry) {
    total = Op::Encode(hn::LoadU(d, block.carry + column));
    lost = Op::Encode(hn::LoadU(d, block.carry + block.inner + column));
  }
  return Running<Op, decltype(total)>::From(total, lost);
}

// For lines that fit in one vector of D.
template <typename Op, bool kReverse, typename D, typename T = Op::Element>
void ScanShortLines(ScanBlock<T> block) {
  constexpr D d;
  constexpr int64_t kCount = hn::MaxLanes(d);
  const int64_t inner = block.inner, size = block.count * block.length * inner;
  T carry[3 * kCount] = {};  // With room on both sides, since whole vectors are read.
  if (block.carry) {
    __builtin_memcpy(carry + kCount, block.carry, 2 * inner * sizeof(T));
    block.carry = carry + (kReverse ? inner : kCount);
  }
  auto start = StartOfColumns<Op>(d, block, 0);
  for (int64_t offset = 0; offset < size;) {
    auto running = start;
    for (const int64_t end = offset + block.length * inner;; running.EndStretch()) {
      for (const int64_t stop = HWY_MIN(end, offset + kStretch * inner); offset < stop; offset += inner) {
        const int64_t at = kReverse ? size - kCount - offset : offset;
        auto x = Op::Encode(LoadSome<kReverse>(d, block.input + at, size - offset));
        StoreSome<kReverse>(running.ResultWith(x), block.output + at, size - offset);
        running.Add(x);
      }
      if (offset == end) break;
    }
  }
}

// For lines of at least one vector. The last vector of each is moved back to end with it.
template <typename Op, typename T = Op::Element>
void ScanLongLines(const ScanBlock<T> block) {
  constexpr auto d = kTag<T>;
  using Total = decltype(StartOfColumns<Op>(d, block, 0));
  constexpr hn::DFromV<decltype(Total::recent)> encoded;
  HWY_ALIGN hn::TFromD<decltype(encoded)> earlier[kMaxScanWidth], recent[kMaxScanWidth];
  const int64_t step = block.reverse ? -block.inner : block.inner, last = block.width - kLanes<T>;
  for (int64_t array = 0; array < block.count; ++array) {
    int64_t line = 0, at = (array * block.length + (block.reverse ? block.length - 1 : 0)) * block.inner;
    auto scan_lines = [&]<size_t kLines, bool kIsFirst>(hwy::SizeTag<kLines>,
                                                        std::bool_constant<kIsFirst>) XLA_INLINE_LAMBDA {
      const bool starts_stretch = Op::kIsCompensated && line % kStretch == 0;
      for (int64_t next = 0; next < block.width; next += kLanes<T>) {
        const int64_t column = HWY_MIN(next, last);
        Total running = kIsFirst ? StartOfColumns<Op>(d, block, column)
                                 : Total{hn::Load(encoded, earlier + next), hn::Load(encoded, recent + next)};
        if (starts_stretch) {
          if (!kIsFirst) running.EndStretch();
          hn::Store(running.earlier, encoded, earlier + next);
        }
        Unrolled<kLines>([&](auto i) XLA_INLINE_LAMBDA {
          auto x = Op::Encode(hn::LoadU(d, block.input + at + i * step + column));
          hn::StoreU(running.ResultWith(x), d, block.output + at + i * step + column);
          running.Add(x);
        });
        hn::Store(running.recent, encoded, recent + next);
      }
      line += kLines;
      at += int64_t{kLines} * step;
    };
    constexpr hwy::SizeTag<kTileLines> tile;
    constexpr hwy::SizeTag<1> one;
    block.length >= kTileLines ? scan_lines(tile, std::true_type()) : scan_lines(one, std::true_type());
    while (line + kTileLines <= block.length) scan_lines(tile, std::false_type());
    while (line < block.length) scan_lines(one, std::false_type());
  }
}

template <typename Op, typename T = Op::Element>
void Scan(const ScanBlock<T>& block) {
  if (block.inner > kLanes<T> || block.width < block.inner) return ScanLongLines<Op>(block);
  if constexpr (Op::kIsCompensated) {  // Complex sums are common enough for code of their own.
    using D = hn::ScalableTag<T>;
    if (block.inner == 2) return block.reverse ? ScanRows<Op, true, 2, D>(block) : ScanRows<Op, false, 2, D>(block);
  }
  auto scan = [&]<typename D>(D) {
    if (block.inner == 1) return block.reverse ? ScanRows<Op, true, 1, D>(block) : ScanRows<Op, false, 1, D>(block);
    block.reverse ? ScanShortLines<Op, true, D>(block) : ScanShortLines<Op, false, D>(block);
  };
  (block.inner == 1 ? block.length : block.inner) <= kBlockLanes<T> ? scan(hn::Full128<T>()) : scan(kTag<T>);
}

template <typename Op, typename T = Op::Element>
bool Reduce(const T* input, int64_t length, int64_t inner, T* totals) {
  constexpr auto d = kTag<T>;
  constexpr int kVectors = 4;  // To hide the latency.
  static_assert(kChunkLines % (kVectors * kLanes<T>) == 0);
  // Lines are taken so many at a time that they are whole vectors, and those are then folded in halves.
  T partial[kVectors * kLanes<T> * kMaxChunkWidth];
  int64_t width = kVectors * kLanes<T> * inner;
  for (int64_t column = 0; column < width; column += kVectors * kLanes<T>) {
    auto load = [&](const T* from, int i) XLA_INLINE_LAMBDA { return Op::Encode(hn::LoadU(d, from + i * kLanes<T>)); };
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
        hn::StoreU(Op::Decode(x[i]), d, partial + column + i * kLanes<T>);
      });
    }
  }
  bool is_reliable = true;
  while ((width /= 2) >= inner) {
    ForEach<T>(width, [&](auto some, int64_t i) {
      auto a = hn::LoadU(some, partial + i), b = hn::LoadU(some, partial + width + i);
      auto total = Op::Decode(Op::Combine(Op::Encode(a), Op::Encode(b)));
      is_reliable &= Op::IsReliable(a) && Op::IsReliable(b) && Op::IsReliable(total);
      hn::StoreU(total, some, (width == inner ? totals : partial) + i);
    });
  }
  return is_reliable;
}

template <typename Op, typename T = Op::Element>
void Advance(const T* carry, const T* totals, int64_t inner, T* next_carry) {
  ForEach<T>(inner, [&](auto d, int64_t i) {
    auto running = StartOfColumns<Op>(d, ScanBlock<T>{.inner = inner, .carry = carry}, i);
    running.Add(Op::Encode(hn::LoadU(d, totals + i)));
    running.EndStretch();
    hn::StoreU(Op::Decode(Op::kIsCompensated ? running.earlier : running.recent), d, next_carry + i);
    hn::StoreU(Op::Decode(running.recent), d, next_carry + inner + i);
  });
}

template <typename T, ScanOperation... kOperation>
constexpr ScanLoops<T> kLoopsOf = {
    {{Scan<Operator<kOperation, T>>, Reduce<Operator<kOperation, T>>, Advance<Operator<kOperation, T>>}...}};
template <typename T>
constexpr ScanLoops<T> kLoops = kLoopsOf<T, kAdd, kMultiply, kMaximum, kMinimum>;

}  // namespace

XLA_DEFINE_TABLE(ScanLoops<float>, kLoops<float>);
XLA_DEFINE_TABLE(ScanLoops<double>, kLoops<double>);
XLA_DEFINE_TABLE(ScanLoops<int32_t>, kLoops<int32_t>);
XLA_DEFINE_TABLE(ScanLoops<int64_t>, kLoops<int64_t>);

}  // namespace xla::kernels
