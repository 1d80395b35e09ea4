#include "xla/kernels/sort_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

template <typename W, typename V>
XLA_INLINE V FlipNegatives(KeyCoding<W> coding, V x) {
  return x ^ (hn::BroadcastSignBit(x) & hn::Set(hn::DFromV<V>(), coding.flip_if_negative));
}

template <typename W, typename V>
XLA_INLINE V Word(KeyCoding<W> coding, V key) {
  return FlipNegatives(coding, key) ^ hn::Set(hn::DFromV<V>(), coding.flip);
}

template <typename W>
bool Encode(KeyCoding<W> coding, const W* keys, int64_t count, W* words) {
  if (!coding.canonicalize) {
    ForEach<W>(count, [&](auto d, int64_t i) { hn::StoreU(Word(coding, hn::LoadU(d, keys + i)), d, words + i); });
    return false;
  }
  Vector<W> changes = hn::Zero(kTag<W>);
  ForEach<W>(count, [&](auto d, int64_t i) {
    // Compared as floats, so that subnormals count as zero exactly when the program's own comparisons say so.
    constexpr hn::RebindToFloat<decltype(d)> floats;
    const auto key = hn::LoadU(d, keys + i);
    const auto value = hn::BitCast(floats, key), nan = hn::Set(floats, __builtin_nan(""));
    const auto canonical =
        hn::BitCast(d, hn::IfThenElse(hn::IsNaN(value), nan, hn::IfThenZeroElse(value == hn::Zero(floats), value)));
    changes |= hn::ZeroExtendResizeBitCast(kTag<W>, d, canonical ^ key);
    hn::StoreU(Word(coding, canonical), d, words + i);
  });
  return !hn::AllBits0(kTag<W>, changes);
}

template <typename W>
void Decode(KeyCoding<W> coding, const W* words, int64_t count, W* keys) {
  ForEach<W>(count, [&](auto d, int64_t i) {
    hn::StoreU(FlipNegatives(coding, hn::LoadU(d, words + i) ^ hn::Set(d, coding.flip)), d, keys + i);
  });
}

template <typename W>
WordRange<W> Range(const W* words, int64_t count) {
  Vector<W> low = hn::Set(kTag<W>, words[0]), high = low;
  ForEach<W>(count, [&](auto d, int64_t i) {
    const Vector<W> x = hn::MaxLanes(d) == 1 ? hn::Set(kTag<W>, words[i]) : hn::LoadU(kTag<W>, words + i);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
  });
  return {hn::ReduceMin(kTag<W>, low), hn::ReduceMax(kTag<W>, high)};
}

// Zero-extends or truncates each unsigned lane.
template <typename D, typename V>
XLA_INLINE hn::Vec<D> ResizeLanes(D d, V x) {
  if constexpr (sizeof(hn::TFromD<D>) > sizeof(hn::TFromV<V>)) {
    return hn::PromoteTo(d, x);
  } else if constexpr (sizeof(hn::TFromD<D>) < sizeof(hn::TFromV<V>)) {
    return hn::TruncateTo(d, x);
  } else {
    return x;
  }
}

template <typename W, typename Tagged>
void Tag(const W* words, int64_t begin, int64_t end, W min, int shift, int index_bits, Tagged* tagged) {
  using From = hwy::MakeUnsigned<W>;
  using To = hwy::MakeUnsigned<Tagged>;
  constexpr hn::CappedTag<From, kLanes<To>> from;
  constexpr hn::Rebind<To, decltype(from)> to;
  constexpr int kStep = hn::MaxLanes(to);
  auto positions = hn::Iota(to, begin ^ hwy::SignMask<To>());
  int64_t i = begin;
  for (; i + kStep <= end; i += kStep, positions += hn::Set(to, kStep)) {
    const auto above_min = hn::LoadU(from, reinterpret_cast<const From*>(words + i)) - hn::Set(from, min);
    const auto leading = hn::ShiftLeftSame(ResizeLanes(to, hn::ShiftRightSame(above_min, shift)), index_bits);
    hn::StoreU(leading ^ positions, to, reinterpret_cast<To*>(tagged + i));
  }
  for (; i < end; ++i) {
    tagged[i] = (static_cast<To>((words[i] - static_cast<From>(min)) >> shift) << index_bits | i) ^ hwy::SignMask<To>();
  }
}

template <typename W>
void Untag(const W* tagged, int64_t count, int index_bits, int32_t* positions) {
  using U = hwy::MakeUnsigned<W>;
  ForEach<U>(count, [&](auto d, int64_t i) {
    constexpr hn::Rebind<uint32_t, decltype(d)> narrow;
    const auto low = ResizeLanes(narrow, hn::LoadU(d, reinterpret_cast<const U*>(tagged + i)));
    hn::StoreU(low & hn::Set(narrow, (1U << index_bits) - 1), narrow, reinterpret_cast<uint32_t*>(positions + i));
  });
}

template <typename W>
int64_t FindTie(const W* tagged, int64_t begin, int64_t count, int index_bits) {
  constexpr auto d = kTag<W>;
  const Vector<W> leading = hn::Set(d, -(int64_t{1} << index_bits));
  int64_t i = begin;
  for (; i + kLanes<W> < count; i += kLanes<W>) {
    const auto ties = ((hn::LoadU(d, tagged + i) ^ hn::LoadU(d, tagged + i + 1)) & leading) == hn::Zero(d);
    if (!hn::AllFalse(d, ties)) return i + hn::FindKnownFirstTrue(d, ties);
  }
  for (; i + 1 < count; ++i) {
    if ((tagged[i] ^ tagged[i + 1]) >> index_bits == 0) return i;
  }
  return count;
}

template <typename W>
void FindMinima(KeyCoding<W> coding, const W* keys, int64_t count, int64_t block, W* minima, int64_t group_count,
                W* groups) {
  constexpr auto d = kTag<W>;
  const int64_t blocks = count / (block * kLanes<W>);
  for (int64_t i = 0, group = 0; i < blocks * kLanes<W>; i += kLanes<W>) {
    const W* from = keys + i * block;
    Vector<W> least = Word(coding, hn::LoadU(d, from));
#pragma GCC unroll 8
    for (int64_t j = 1; j < block; ++j) least = hn::Min(least, Word(coding, hn::LoadU(d, from + j * kLanes<W>)));
    hn::StoreU(least, d, minima + i);
    hn::StoreU(i < group_count ? least : hn::Min(least, hn::LoadU(d, groups + group)), d, groups + group);
    group = group + kLanes<W> < group_count ? group + kLanes<W> : 0;
  }
}

template <typename W>
int64_t ListUpTo(KeyCoding<W> coding, const W* keys, int64_t count, int64_t block, const W* minima, W bound,
                 int64_t ties, int64_t room, W* words, int32_t* positions) {
  constexpr auto d = kTag<W>;
  const Vector<W> bounds = hn::Set(d, bound);
  int64_t listed = 0;
  auto consider = [&](int64_t i) {
    const W word = keys[i] ^ (keys[i] < 0 ? coding.flip_if_negative : 0) ^ coding.flip;
    if (word > bound || (word == bound && ties-- <= 0)) return;
    words[listed] = word;
    positions[listed++] = static_cast<int32_t>(i);
  };
  const int64_t step = block * kLanes<W>;
  int64_t i = 0;
  for (; i + step <= count; i += step, minima += kLanes<W>) {
    if (ties > 0 ? hn::AllTrue(d, hn::LoadU(d, minima) > bounds) : hn::AllFalse(d, hn::LoadU(d, minima) < bounds))
      continue;
    if (listed + step > room) return -1;
    // One mask for many vectors leaves one branch to mispredict.
    for (int64_t first = i; first < i + step; first += 64) {
      uint64_t lanes = 0;
      for (int64_t j = 0; j < HWY_MIN(64, i + step - first); j += kLanes<W>) {
        lanes |= hn::BitsFromMask(d, Word(coding, hn::LoadU(d, keys + first + j)) <= bounds) << j;
      }
      for (; lanes; lanes &= lanes - 1) consider(first + __builtin_ctzll(lanes));
    }
  }
  if (listed + count - i > room) return -1;
  for (; i < count; ++i) consider(i);
  return listed;
}

template <typename W>
constexpr SortLoops<W> kLoops = {Encode<W>, Decode<W>,  Range<W>,  Tag<W, int32_t>, Tag<W, int64_t>,
                                 Untag<W>,  FindTie<W>, kLanes<W>, FindMinima<W>,   ListUpTo<W>};

}  // namespace

XLA_DEFINE_TABLE(SortLoops<int32_t>, kLoops<int32_t>);
XLA_DEFINE_TABLE(SortLoops<int64_t>, kLoops<int64_t>);

}  // namespace xla::kernels
