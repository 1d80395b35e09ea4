// The networks are Batcher's bitonic ones. Each lane is a column that runs through all the vectors, so that nearly
// every comparison is between whole vectors and needs no shuffle. The columns are merged last.
#include "xla/kernels/word_sort_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

// A network has whole blocks of eight vectors, and whole squares to transpose.
template <typename W>
constexpr int64_t kMinVectors = kLanes<W> > 8 ? kLanes<W> : 8;

// A vector in memory. GCC copies Highway's own as structures, which leaves dead stores to the stack.
template <typename W>
struct alignas(HWY_MAX_BYTES) Stored {
  XLA_INLINE operator Vector<W>() const { return hn::Load(kTag<W>, lanes); }
  XLA_INLINE Stored& operator=(Vector<W> x) {
    hn::Store(x, kTag<W>, lanes);
    return *this;
  }
  W lanes[kLanes<W>];
};

template <typename V>
XLA_INLINE void Order(V& low, V& high) {
  if constexpr (HWY_TARGET == HWY_SSE2) {  // It has no minima, and no blends to make them from.
    const V difference = hn::IfThenElseZero(low > high, low ^ high);
    low ^= difference;
    high ^= difference;
  } else {
    V least = hn::Min(low, high);
    high = hn::Max(low, high);
    low = least;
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
template <int kCount, typename W>
XLA_INLINE void CleanPass(Stored<W>* vectors, int64_t count, int64_t run) {
  const int64_t step = run / kCount;
  for (Stored<W>* first = vectors; first < vectors + count; first += run) {
    for (Stored<W>* at = first; at < first + step; ++at) {
      Vector<W> x[kCount];
      XLA_UNROLL for (int i = 0; i < kCount; ++i) x[i] = at[i * step];
      CleanRegisters<kCount>(x);
      XLA_UNROLL for (int i = 0; i < kCount; ++i) at[i * step] = x[i];
    }
  }
}

// Sorts each bitonic run of `run` vectors, in as few passes over memory as the registers allow.
template <typename W>
void Clean(Stored<W>* vectors, int64_t count, int64_t run) {
  for (; run > 16; run /= 8) CleanPass<8>(vectors, count, run);
  if (run == 16) CleanPass<16>(vectors, count, 16);
  if (run == 8) CleanPass<8>(vectors, count, 8);
  if (run == 4) CleanPass<4>(vectors, count, 4);
  if (run == 2) CleanPass<2>(vectors, count, 2);
}

// Merges pairs of sorted runs into runs of `run` vectors, but for the stages that Clean does on run / kCount.
template <int kCount, typename W>
XLA_INLINE void MergePass(Stored<W>* vectors, int64_t count, int64_t run) {
  const int64_t step = run / kCount;
  for (Stored<W>* first = vectors; first < vectors + count; first += run) {
    for (Stored<W>*low = first, *high = first + run / 2 + step - 1; low < first + step; ++low, --high) {
      Vector<W> x[kCount];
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
template <typename W>
void SortColumns(Stored<W>* vectors, int64_t count) {
  // The odd-even merge sort of eight, which has the fewest comparisons.
  constexpr int kPairs[19][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {0, 2}, {1, 3}, {4, 6}, {5, 7}, {1, 2}, {5, 6},
                                 {0, 4}, {1, 5}, {2, 6}, {3, 7}, {2, 4}, {3, 5}, {1, 2}, {3, 4}, {5, 6}};
  for (Stored<W>* first = vectors; first < vectors + count; first += 8) {
    Vector<W> x[8];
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

// Reverses each run of kRun lanes.
template <int kRun, typename V>
XLA_INLINE V ReverseRuns(V x) {
  constexpr hn::DFromV<V> d;
  if constexpr (kRun == hn::MaxLanes(d))
    return hn::Reverse(d, x);
  else if constexpr (kRun == 2)
    return hn::Reverse2(d, x);
  else if constexpr (kRun == 4)
    return hn::Reverse4(d, x);
  else
    return hn::Reverse8(d, x);
}

// Orders the lanes that are kDistance apart in each vector, then those half as far apart, and so on.
template <int kDistance, typename V>
XLA_INLINE void CleanLanes(V& a, V& b) {
  if constexpr (kDistance > 0) {
    SwapRuns<kDistance>(a, b);
    Order(a, b);
    SwapRuns<kDistance>(a, b);
    CleanLanes<kDistance / 2>(a, b);
  }
}

// Merges sorted sequences of kColumns / 2 columns into ones of kColumns, and so on until there is one.
template <typename W, int kColumns = 2>
XLA_INLINE void MergeColumns(Stored<W>* vectors, int64_t count) {
  using V = Vector<W>;
  for (auto *top = vectors, *bottom = vectors + count - 1; top < bottom; ++top, --bottom) {
    V low = *top, high = ReverseRuns<kColumns, V>(*bottom);
    Order(low, high);
    V a = OddEvenRuns<kColumns / 2>(high, low), b = ReverseRuns<kColumns>(OddEvenRuns<kColumns / 2>(low, high));
    CleanLanes<kColumns / 4>(a, b);
    *top = a;
    *bottom = b;
  }
  Clean(vectors, count, count);
  if constexpr (kColumns < kLanes<W>) MergeColumns<W, 2 * kColumns>(vectors, count);
}

// Writes the first `length` vectors' column j to to[j * step], and up to a vector of anything after the last one.
template <typename W>
void StoreColumns(const Stored<W>* vectors, int64_t length, int64_t step, W* to) {
  // Backwards, so that what spills over the end of a column is overwritten by the next column's start.
  for (int64_t i = (length - 1) / kLanes<W> * kLanes<W>; i >= 0; i -= kLanes<W>) {
    Vector<W> square[kLanes<W>];
    XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) square[j] = vectors[i + j];
    Transpose(square);
    XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) hn::StoreU(square[j], kTag<W>, to + j * step + i);
  }
}

template <typename W>
XLA_INLINE int64_t NetworkSize(int64_t vectors) {
  return vectors <= kMinVectors<W> ? kMinVectors<W> : int64_t{2} << (63 - __builtin_clzll(vectors - 1));
}

template <typename W>
void SortByNetwork(const W* words, int64_t count, W* sorted) {
  Stored<W> vectors[kMaxNetworkVectors];
  const int64_t size = NetworkSize<W>((count + kLanes<W> - 1) / kLanes<W>);
  for (int64_t i = count / kLanes<W>; i < size; ++i) vectors[i] = hn::Set(kTag<W>, hwy::LimitsMax<W>());
  __builtin_memcpy(vectors, words, count * sizeof(W));
  SortColumns(vectors, size);
  MergeColumns<W>(vectors, size);
  if (count == size * kLanes<W>) return StoreColumns(vectors, size, size, sorted);
  HWY_ALIGN W padded[kMaxNetworkVectors * kLanes<W>];
  StoreColumns(vectors, size, size, padded);
  __builtin_memcpy(sorted, padded, count * sizeof(W));
}

template <typename W>
void SortShortRows(const W* words, int64_t rows, int64_t length, W* sorted) {
  Stored<W> vectors[kMaxShortRow];
  // Squares reach past the end of a row, so the rows pass through here.
  HWY_ALIGN W staged[(kMaxShortRow + 1) * kLanes<W>];
  const int64_t size = NetworkSize<W>(length);
  for (int64_t row = 0; row < rows; row += kLanes<W>) {
    const int64_t count = HWY_MIN(kLanes<W>, rows - row) * length;
    const W* from = words + row * length;
    if ((row + kLanes<W>)*length + kLanes<W> > rows * length) {
      __builtin_memcpy(staged, from, count * sizeof(W));
      __builtin_memset(staged + count, 0, ((length + 1) * kLanes<W> - count) * sizeof(W));
      from = staged;
    }
    for (int64_t i = 0; i < length; i += kLanes<W>) {
      Vector<W> square[kLanes<W>];
      XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) square[j] = hn::LoadU(kTag<W>, from + j * length + i);
      Transpose(square);
      XLA_UNROLL for (int j = 0; j < kLanes<W>; ++j) vectors[i + j] = square[j];
    }
    for (int64_t i = length; i < size; ++i) vectors[i] = hn::Set(kTag<W>, hwy::LimitsMax<W>());
    SortColumns(vectors, size);
    StoreColumns(vectors, length, length, staged);
    __builtin_memcpy(sorted + row * length, staged, count * sizeof(W));
  }
}

// SSE2 has no shuffle by a table, without which single words are faster.
constexpr bool kCompresses = HWY_TARGET != HWY_SSE2;

template <typename W>
int64_t Partition(const W* words, int64_t count, W pivot, W* parts) {
  constexpr auto d = kTag<W>;
  W *front = parts, *back = parts + count;
  // The odd words go first. The gap is then whole vectors, so the two stores of a vector coincide or do not overlap.
  const W* const odd_end = words + (kCompresses ? count % kLanes<W> : count);
  const W* word = words;
  for (; word < odd_end; ++word) {
    const W x = *word;
    *front = back[-1] = x;
    front += x < pivot;
    back -= x >= pivot;
  }
  HWY_UNROLL(2) for (; word < words + count; word += kLanes<W>) {
    const Vector<W> x = hn::LoadU(d, word);
    const auto is_below = x < hn::Set(d, pivot);
    const int64_t below = hn::CountTrue(d, is_below);
    const Vector<W> compressed = hn::Compress(x, is_below);
    hn::StoreU(compressed, d, front);
    if constexpr (hn::CompressIsPartition<W>::value) {
      hn::StoreU(compressed, d, back - kLanes<W>);
    } else {
      hn::StoreN(hn::CompressNot(x, is_below), d, back + below - kLanes<W>, kLanes<W> - below);
    }
    front += below;
    back += below - kLanes<W>;
  }
  return front - parts;
}

template <typename W>
constexpr WordSortLoops<W> kLoops = {kLanes<W>, SortByNetwork<W>, SortShortRows<W>, Partition<W>};

}  // namespace

XLA_DEFINE_TABLE(WordSortLoops<int32_t>, kLoops<int32_t>);
XLA_DEFINE_TABLE(WordSortLoops<int64_t>, kLoops<int64_t>);

}  // namespace xla::kernels
