#include "xla/kernels/sort_ukernel.h"

#include "xla/kernels/simd.h"

namespace xla::kernels {
namespace {

template <typename W>
using Unsigned = std::make_unsigned_t<W>;
template <typename W>
using Float = std::conditional_t<sizeof(W) == 4, float, double>;
// The type of lanes L that matches V, which is W or a vector of W.
template <typename V, typename L>
using Like = std::conditional_t<std::is_integral_v<V>, L, Vector<L>>;

template <typename W, typename V>
XLA_INLINE V FlipNegatives(KeyCoding<W> coding, V x) {
  return x ^ ((x >> (8 * sizeof(W) - 1)) & coding.flip_if_negative);
}

template <typename W, typename V>
XLA_INLINE V Word(KeyCoding<W> coding, V key) {
  return FlipNegatives(coding, key) ^ coding.flip;
}

template <typename W>
bool Encode(KeyCoding<W> coding, const W* keys, int64_t count, W* words) {
  if (!coding.canonicalize) {
    ForEach<W>(count, [&]<typename V>(int64_t i, V) { Store(words + i, Word(coding, Load<V>(keys + i))); });
    return false;
  }
  constexpr W kNan = __builtin_bit_cast(W, static_cast<Float<W>>(__builtin_nan("")));
  Vector<W> changes = {};
  ForEach<W>(count, [&]<typename V>(int64_t i, V zero) {
    // Compared as floats, so that subnormals count as zero exactly when the program's own comparisons say so.
    const auto value = Load<Like<V, Float<W>>>(keys + i);
    const V key = Load<V>(keys + i);
    const V canonical = IsNan(value) ? zero + kNan : value == 0 ? zero : key;
    changes |= canonical ^ key;
    Store(words + i, Word(coding, canonical));
  });
  return TrueLanes(changes != 0) != 0;
}

template <typename W>
void Decode(KeyCoding<W> coding, const W* words, int64_t count, W* keys) {
  ForEach<W>(count, [&]<typename V>(int64_t i, V) {
    Store(keys + i, FlipNegatives<W, V>(coding, Load<V>(words + i) ^ coding.flip));
  });
}

template <typename W>
WordRange<W> Range(const W* words, int64_t count) {
  Vector<W> low = Splat(words[0]), high = low;
  ForEach<W>(count, [&]<typename V>(int64_t i, V) {
    const Vector<W> x = Vector<W>{} + Load<V>(words + i);
    low = Min(low, x);
    high = Max(high, x);
  });
  WordRange<W> range = {low[0], high[0]};
  for (int i = 1; i < kLanes<W>; ++i) range = {Min<W>(range.min, low[i]), Max<W>(range.max, high[i])};
  return range;
}

template <typename W, typename Tagged>
void Tag(const W* words, int64_t begin, int64_t end, W min, int shift, int index_bits, Tagged* tagged) {
  using U = Unsigned<Tagged>;
  constexpr U kSign = U{1} << (8 * sizeof(U) - 1);
  constexpr int kStep = kLanes<W> < kLanes<U> ? kLanes<W> : kLanes<U>;
  using From = Vector<Unsigned<W>, kStep * sizeof(W)>;
  using To = Vector<U, kStep * sizeof(U)>;
  const auto least = static_cast<Unsigned<W>>(min);
  To positions = {};
  for (int lane = 0; lane < kStep; ++lane) positions[lane] = (begin + lane) ^ kSign;
  int64_t i = begin;
  for (; i + kStep <= end; i += kStep, positions += kStep) {
    Store(tagged + i,
          (__builtin_convertvector((Load<From>(words + i) - least) >> shift, To) << index_bits) ^ positions);
  }
  for (; i < end; ++i) tagged[i] = (static_cast<U>((words[i] - least) >> shift) << index_bits | i) ^ kSign;
}

template <typename W>
void Untag(const W* tagged, int64_t count, int index_bits, int32_t* positions) {
  const auto mask = static_cast<int32_t>((int64_t{1} << index_bits) - 1);
  int64_t i = 0;
  for (; i + kLanes<W> <= count; i += kLanes<W>) {
    Store(positions + i, __builtin_convertvector(Load<Vector<W>>(tagged + i), Vector<int32_t, 4 * kLanes<W>>) & mask);
  }
  for (; i < count; ++i) positions[i] = static_cast<int32_t>(tagged[i]) & mask;
}

template <typename W>
int64_t FindTie(const W* tagged, int64_t begin, int64_t count, int index_bits) {
  using V = Vector<Unsigned<W>>;
  int64_t i = begin;
  for (; i + kLanes<W> < count; i += kLanes<W>) {
    const uint32_t ties = TrueLanes((Load<V>(tagged + i) ^ Load<V>(tagged + i + 1)) >> index_bits == 0);
    if (ties) return i + __builtin_ctz(ties);
  }
  for (; i + 1 < count; ++i) {
    if ((tagged[i] ^ tagged[i + 1]) >> index_bits == 0) return i;
  }
  return count;
}

template <typename W>
void FindMinima(KeyCoding<W> coding, const W* keys, int64_t count, int64_t block, W* minima, int64_t group_count,
                W* groups) {
  using V = Vector<W>;
  const int64_t blocks = count / (block * kLanes<W>);
  for (int64_t i = 0, group = 0; i < blocks * kLanes<W>; i += kLanes<W>) {
    const W* from = keys + i * block;
    V least = Word(coding, Load<V>(from));
#pragma GCC unroll 8
    for (int64_t j = 1; j < block; ++j) least = Min(least, Word(coding, Load<V>(from + j * kLanes<W>)));
    Store(minima + i, least);
    Store(groups + group, i < group_count ? least : Min(least, Load<V>(groups + group)));
    group = group + kLanes<W> < group_count ? group + kLanes<W> : 0;
  }
}

template <typename W>
int64_t ListUpTo(KeyCoding<W> coding, const W* keys, int64_t count, int64_t block, const W* minima, W bound,
                 int64_t ties, int64_t room, W* words, int32_t* positions) {
  using V = Vector<W>;
  int64_t listed = 0;
  auto consider = [&](int64_t i) {
    const W word = Word(coding, keys[i]);
    if (word > bound || (word == bound && ties-- <= 0)) return;
    words[listed] = word;
    positions[listed++] = static_cast<int32_t>(i);
  };
  const int64_t step = block * kLanes<W>;
  int64_t i = 0;
  for (; i + step <= count; i += step, minima += kLanes<W>) {
    if (!TrueLanes(ties > 0 ? Load<V>(minima) <= bound : Load<V>(minima) < bound)) continue;
    if (listed + step > room) return -1;
    // One mask for many vectors leaves one branch to mispredict.
    for (int64_t first = i; first < i + step; first += 64) {
      uint64_t lanes = 0;
      for (int64_t j = 0; j < Min<int64_t>(64, i + step - first); j += kLanes<W>) {
        lanes |= uint64_t{TrueLanes(Word(coding, Load<V>(keys + first + j)) <= bound)} << j;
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
