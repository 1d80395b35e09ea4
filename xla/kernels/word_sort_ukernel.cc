// The networks are Batcher's bitonic ones. Each lane is a column that runs through all the vectors, so that nearly
// every comparison is between whole vectors and needs no shuffle. The columns are merged last.
#include "xla/kernels/word_sort_ukernel.h"

#include "xla/kernels/simd.h"

namespace xla::kernels {
namespace {

template <typename W>
constexpr W kGreatest = static_cast<std::make_unsigned_t<W>>(-1) >> 1;
// A network has whole blocks of eight vectors, and whole squares to transpose.
template <typename W>
constexpr int64_t kMinVectors = kLanes<W> > 8 ? kLanes<W> : 8;

template <typename V>
XLA_INLINE void Order(V& low, V& high) {
  constexpr bool kHasMinimum = kVectorBytes == 64 || (kVectorBytes == 32 && sizeof(low[0]) == 4);
  if constexpr (kHasMinimum) {
    const V least = Min(low, high);
    high = Max(low, high);
    low = least;
  } else {
    // Bitwise operations have more ports than blends have.
    V swaps = low > high;
#ifdef __x86_64__
    asm("" : "+x"(swaps));  // Or the compiler turns them back into blends.
#endif
    const V difference = (low ^ high) & swaps;
    low ^= difference;
    high ^= difference;
  }
}

// Sorts the bitonic sequence in each lane of kCount vectors.
template <int kCount, typename V>
XLA_INLINE void CleanRegisters(V* x) {
  XLA_UNROLL for (int distance = kCount / 2; distance > 0; distance /= 2) {
    XLA_UNROLL for (int i = 0; i < kCount; ++i) {
      if (!(i & distance)) Order(x[i], x[i + distance]);
    }
  }
}

// The first log2(kCount) stages of sorting each bitonic run of `run` vectors.
template <int kCount, typename V>
XLA_INLINE void CleanPass(V* vectors, int64_t count, int64_t run) {
  const int64_t step = run / kCount;
  for (V* first = vectors; first < vectors + count; first += run) {
    for (V* at = first; at < first + step; ++at) {
      V x[kCount];
      XLA_UNROLL for (int i = 0; i < kCount; ++i) x[i] = at[i * step];
      CleanRegisters<kCount>(x);
      XLA_UNROLL for (int i = 0; i < kCount; ++i) at[i * step] = x[i];
    }
  }
}

// Sorts each bitonic run of `run` vectors, in as few passes over memory as the registers allow.
template <typename V>
void Clean(V* vectors, int64_t count, int64_t run) {
  for (; run > 16; run /= 8) CleanPass<8>(vectors, count, run);
  if (run == 16) CleanPass<16>(vectors, count, 16);
  if (run == 8) CleanPass<8>(vectors, count, 8);
  if (run == 4) CleanPass<4>(vectors, count, 4);
  if (run == 2) CleanPass<2>(vectors, count, 2);
}

// Merges pairs of sorted runs into runs of `run` vectors, but for the stages that Clean does on run / kCount.
template <int kCount, typename V>
XLA_INLINE void MergePass(V* vectors, int64_t count, int64_t run) {
  const int64_t step = run / kCount;
  for (V* first = vectors; first < vectors + count; first += run) {
    for (V *low = first, *high = first + run / 2 + step - 1; low < first + step; ++low, --high) {
      V x[kCount];
      XLA_UNROLL for (int i = 0; i < kCount / 2; ++i) {
        x[i] = low[i * step];
        x[kCount / 2 + i] = high[i * step];
      }
      XLA_UNROLL for (int i = 0; i < kCount / 2; ++i) Order(x[i], x[kCount - 1 - i]);
      CleanRegisters<kCount / 2>(x);
      CleanRegisters<kCount / 2>(x + kCount / 2);
      XLA_UNROLL for (int i = 0; i < kCount / 2; ++i) {
        low[i * step] = x[i];
        high[i * step] = x[kCount / 2 + i];
      }
    }
  }
}

// `count` is a power of two, and at least 8.
template <typename V>
void SortColumns(V* vectors, int64_t count) {
  // The odd-even merge sort of eight, which has the fewest comparisons.
  constexpr int kPairs[19][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6}, {5, 7}, {1, 2}, {5, 6},
                                 {0, 4}, {1, 5}, {2, 6}, {3, 7}, {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};
  for (V* first = vectors; first < vectors + count; first += 8) {
    V x[8];
    XLA_UNROLL for (int i = 0; i < 8; ++i) x[i] = first[i];
#pragma GCC unroll 19
    for (int i = 0; i < 19; ++i) Order(x[kPairs[i][0]], x[kPairs[i][1]]);
    XLA_UNROLL for (int i = 0; i < 8; ++i) first[i] = x[i];
  }
  if (count >= 16) MergePass<16>(vectors, count, 16);
  for (int64_t run = 32; run <= count; run *= 2) {
    MergePass<8>(vectors, count, run);
    Clean(vectors, count, run / 8);
  }
}

template <int kCount, int kBit>
constexpr int SecondWhere(int lane) {
  return lane & kBit ? kCount + lane : lane;
}

// Orders the lanes that are kDistance apart in each vector, then those half as far apart, and so on.
template <int kDistance, typename V>
XLA_INLINE void CleanLanes(V& a, V& b) {
  if constexpr (kDistance > 0) {
    SwapLanes<kDistance>(a, b);
    Order(a, b);
    SwapLanes<kDistance>(a, b);
    CleanLanes<kDistance / 2>(a, b);
  }
}

// Merges sorted sequences of kColumns / 2 columns into ones of kColumns, and so on until there is one.
template <typename W, int kColumns = 2>
XLA_INLINE void MergeColumns(Vector<W>* vectors, int64_t count) {
  using V = Vector<W>;
  for (V *top = vectors, *bottom = vectors + count - 1; top < bottom; ++top, --bottom) {
    V low = *top, high = Shuffle<Flipped<kColumns - 1>>(*bottom, *bottom);
    Order(low, high);
    V a = Shuffle<SecondWhere<kLanes<W>, kColumns / 2>>(low, high);
    V b = Shuffle<SecondWhere<kLanes<W>, kColumns / 2>>(high, low);
    b = Shuffle<Flipped<kColumns - 1>>(b, b);
    CleanLanes<kColumns / 4>(a, b);
    *top = a;
    *bottom = b;
  }
  Clean(vectors, count, count);
  if constexpr (kColumns < kLanes<W>) MergeColumns<W, 2 * kColumns>(vectors, count);
}

// Writes the first `length` vectors' column j to to[j * step], and up to a vector of anything after the last one.
template <typename W>
void StoreColumns(const Vector<W>* vectors, int64_t length, int64_t step, W* to) {
  // Backwards, so that what spills over the end of a column is overwritten by the next column's start.
  for (int64_t i = (length - 1) / kLanes<W> * kLanes<W>; i >= 0; i -= kLanes<W>) {
    Vector<W> square[kLanes<W>];
    XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) square[j] = vectors[i + j];
    Transpose(square);
    XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) Store(to + j * step + i, square[j]);
  }
}

template <typename W>
XLA_INLINE int64_t NetworkSize(int64_t vectors) {
  return vectors <= kMinVectors<W> ? kMinVectors<W> : int64_t{2} << (63 - __builtin_clzll(vectors - 1));
}

template <typename W>
void SortByNetwork(const W* words, int64_t count, W* sorted) {
  Vector<W> vectors[kMaxNetworkVectors];
  const int64_t size = NetworkSize<W>((count + kLanes<W> - 1) / kLanes<W>);
  for (int64_t i = count / kLanes<W>; i < size; ++i) vectors[i] = Splat(kGreatest<W>);
  __builtin_memcpy(vectors, words, count * sizeof(W));
  SortColumns(vectors, size);
  MergeColumns<W>(vectors, size);
  if (count == size * kLanes<W>) return StoreColumns(vectors, size, size, sorted);
  alignas(kVectorBytes) W padded[kMaxNetworkVectors * kLanes<W>];
  StoreColumns(vectors, size, size, padded);
  __builtin_memcpy(sorted, padded, count * sizeof(W));
}

template <typename W>
void SortShortRows(const W* words, int64_t rows, int64_t length, W* sorted) {
  Vector<W> vectors[kMaxShortRow];
  // Squares reach past the end of a row, so the rows pass through here.
  alignas(kVectorBytes) W staged[(kMaxShortRow + 1) * kLanes<W>];
  const int64_t size = NetworkSize<W>(length);
  for (int64_t row = 0; row < rows; row += kLanes<W>) {
    const int64_t count = Min<int64_t>(kLanes<W>, rows - row) * length;
    const W* from = words + row * length;
    if ((row + kLanes<W>)*length + kLanes<W> > rows * length) {
      __builtin_memcpy(staged, from, count * sizeof(W));
      __builtin_memset(staged + count, 0, ((length + 1) * kLanes<W> - count) * sizeof(W));
      from = staged;
    }
    for (int64_t i = 0; i < length; i += kLanes<W>) {
      Vector<W> square[kLanes<W>];
      XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) square[j] = Load<Vector<W>>(from + j * length + i);
      Transpose(square);
      XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) vectors[i + j] = square[j];
    }
    for (int64_t i = length; i < size; ++i) vectors[i] = Splat(kGreatest<W>);
    SortColumns(vectors, size);
    StoreColumns(vectors, length, length, staged);
    __builtin_memcpy(sorted + row * length, staged, count * sizeof(W));
  }
}

// ToFront(x, lanes) moves the chosen lanes to the front. With AVX2, the others follow them.
#if defined(__AVX512F__)
template <typename V>
XLA_INLINE V ToFront(V x, uint32_t lanes) {
  const auto bits = reinterpret_cast<__m512i>(x);
  // The merging forms, because the zeroing ones wait for their destination on Zen 4 and 5.
  return reinterpret_cast<V>(sizeof(x[0]) == 4 ? _mm512_mask_compress_epi32(bits, lanes, bits)
                                               : _mm512_mask_compress_epi64(bits, lanes, bits));
}

// Stores the lanes that were not chosen so that they end at `end`.
template <typename W>
XLA_INLINE void StoreOthersBefore(W* end, Vector<W> x, uint32_t lanes) {
  const int count = kLanes<W> - __builtin_popcount(lanes);
  _mm512_mask_storeu_epi32(end - count, (1 << (count * sizeof(W) / 4)) - 1,
                           reinterpret_cast<__m512i>(ToFront(x, ~lanes)));
}
#elif defined(__AVX2__)
// For each choice of kCount lanes, where the 32-bit parts of the result come from.
template <int kCount>
struct Permutations {
  alignas(32) int32_t parts[1 << kCount][8] = {};
  constexpr Permutations() {
    for (int lanes = 0; lanes < 1 << kCount; ++lanes) {
      for (int chosen = 1, next = 0; chosen >= 0; --chosen) {
        for (int part = 0; part < 8; ++part) {
          if ((lanes >> (part * kCount / 8) & 1) == chosen) parts[lanes][next++] = part;
        }
      }
    }
  }
};

template <typename V>
XLA_INLINE V ToFront(V x, uint32_t lanes) {
  static constexpr Permutations<sizeof(V) / sizeof(x[0])> kTable;
  return reinterpret_cast<V>(
      _mm256_permutevar8x32_epi32(reinterpret_cast<__m256i>(x), Load<__m256i>(kTable.parts[lanes])));
}

// Stores the lanes that were not chosen so that they end at `end`, and fills the rest of that vector.
template <typename W>
XLA_INLINE void StoreOthersBefore(W* end, Vector<W> x, uint32_t lanes) {
  Store(end - kLanes<W>, ToFront(x, lanes));
}
#endif

template <typename W>
int64_t Partition(const W* words, int64_t count, W pivot, W* parts) {
  W *front = parts, *back = parts + count;
  // The odd words go first. The gap is then whole vectors, so the two stores of a vector coincide or do not overlap.
  const W* const odd_end = words + (kVectorBytes > 16 ? count % kLanes<W> : count);
  const W* word = words;
  for (; word < odd_end; ++word) {
    const W x = *word;
    *front = back[-1] = x;
    front += x < pivot;
    back -= x >= pivot;
  }
#ifdef __AVX2__
#pragma GCC unroll 2
  for (; word < words + count; word += kLanes<W>) {
    const auto x = Load<Vector<W>>(word);
    const uint32_t lanes = TrueLanes(x < pivot);
    Store(front, ToFront(x, lanes));
    StoreOthersBefore(back, x, lanes);
    const int64_t below = __builtin_popcountll(lanes);
    front += below;
    back += below - kLanes<W>;
  }
#endif
  return front - parts;
}

template <typename W>
int64_t CountBelow(const W* words, int64_t count, W bound) {
  Vector<W> counts = {};
  int64_t i = 0, total = 0;
  for (; i + kLanes<W> <= count; i += kLanes<W>) counts -= Load<Vector<W>>(words + i) < bound;
  for (; i < count; ++i) total += words[i] < bound;
  for (int lane = 0; lane < kLanes<W>; ++lane) total += counts[lane];
  return total;
}

template <typename W>
void CopyWithin(const W* words, int64_t count, W min, W max, W* to, int64_t found) {
  int64_t i = 0, copied = 0;
#ifdef __AVX2__
  for (; i + kLanes<W> <= count && copied + kLanes<W> <= found; i += kLanes<W>) {
    const auto x = Load<Vector<W>>(words + i);
    const uint32_t lanes = TrueLanes((x < min) | (x > max)) ^ ((1 << kLanes<W>)-1);
    Store(to + copied, ToFront(x, lanes));
    copied += __builtin_popcount(lanes);
  }
#endif
  for (; i < count && copied < found; ++i) {
    to[copied] = words[i];
    copied += (words[i] >= min) & (words[i] <= max);
  }
}

template <typename W>
constexpr WordSortLoops<W> kLoops = {kLanes<W>,    SortByNetwork<W>, SortShortRows<W>,
                                     Partition<W>, CountBelow<W>,    CopyWithin<W>};

}  // namespace

XLA_DEFINE_TABLE(WordSortLoops<int32_t>, kLoops<int32_t>);
XLA_DEFINE_TABLE(WordSortLoops<int64_t>, kLoops<int64_t>);

}  // namespace xla::kernels
