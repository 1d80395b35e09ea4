#include "xla/kernels/contraction_ukernel.h"

#include "xla/kernels/contraction_packers.h"
#include "xla/kernels/contraction_semirings.h"
#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

// A shorter tile is over before a prefetch arrives.
constexpr int64_t kMinDepthForPrefetching = 32;

constexpr int64_t kRowsAhead = 8;
constexpr bool kHasFastMasks = HWY_MAX_BYTES == 64;

// Sums of floats have code for every shape of tile. For the rest, it would not repay its size.
template <typename K>
constexpr bool kIsTuned = hwy::IsSame<K, PlusTimes<float>>() || hwy::IsSame<K, PlusTimes<double>>();

// Nor would the finer variants repay theirs on processors so old that they lack a multiply-add.
template <typename K>
constexpr bool kIsFinelyTuned = kIsTuned<K> && HWY_NATIVE_FMA;

// Narrow elements have some of those variants, but for bf16 in vectors so short that they serve only as an emulation.
template <typename K>
constexpr bool kIsTunedNarrow =
    K::kGroup > 1 && HWY_NATIVE_FMA && (!hwy::IsSame<K, Bf16Pairs>() || HWY_MAX_BYTES == 64);

// Stores a tile that is cut short, or whose columns lie apart. K is a semiring.
template <typename K, typename T>
[[gnu::noinline]] void StoreScattered(const BlockProduct& block, int64_t row, int64_t rows, int64_t column,
                                      const T* tile) {
  const int64_t columns = HWY_MIN(kPanelColumns<T>, block.columns - column);
  const int64_t* c_columns = block.c_columns + column;
  const bool accumulate = block.accumulate;
  for (int64_t j = 0; j < columns;) {
    const auto store = [&](auto d) XLA_INLINE_LAMBDA {
      for (int64_t i = 0; i < rows; ++i) {
        T* c = static_cast<T*>(block.c) + block.c_rows[row + i] + c_columns[j];
        auto sum = hn::LoadU(d, tile + i * kPanelColumns<T> + j);
        hn::StoreU(accumulate ? K::Merge(hn::LoadU(d, c), sum) : sum, d, c);
      }
      j += hn::MaxLanes(d);
    };
    // The offsets go up, so the last of a run tells whether it has gaps.
    const auto is_run = [&](int count) {
      return j + count <= columns && c_columns[j + count - 1] == c_columns[j] + count - 1;
    };
    if (is_run(kLanes<T>)) {
      store(kTag<T>);
    } else if (const int64_t rest = columns - j;
               kHasFastMasks && rest > 2 && j % kLanes<T> == 0 && rest < kLanes<T> && is_run(rest)) {
      for (int64_t i = 0; i < rows; ++i) {
        T* c = static_cast<T*>(block.c) + block.c_rows[row + i] + c_columns[j];
        Vector<T> sum = hn::LoadU(kTag<T>, tile + i * kPanelColumns<T> + j);
        hn::StoreN(accumulate ? K::Merge(hn::LoadN(kTag<T>, c, rest), sum) : sum, kTag<T>, c, rest);
      }
      return;
    } else if (is_run(kBlockLanes<T>)) {
      store(hn::Full128<T>());
    } else if (const int64_t back = columns - kBlockLanes<T>;
               !accumulate && back >= 0 && j > back && c_columns[columns - 1] == c_columns[back] + kBlockLanes<T> - 1) {
      j = back;  // The last columns, with some that are stored already.
      store(hn::Full128<T>());
    } else {
      store(hn::CappedTag<T, 1>());
    }
  }
}

// The tiles that start at `row`, for the columns [begin, end). Rows past the block's end repeat its last one.
// Unless kAStep is 0, it is block.a_step, the depth has a whole group, and b is packed. Constant steps leave a tenth
// fewer instructions, which counts on a core that another thread shares.
// With kPacks it also fills b, whose stores then hide behind the arithmetic.
template <typename K, int kRows, int kVectors, int kAStep = 0, bool kPacks = false>
[[gnu::noinline]] void MultiplyTiles(const BlockProduct& block, int64_t row, uint64_t begin, uint64_t end) {
  using T = typename K::Word;
  using V = Vector<T>;
  const T* a[kRows];
  T* c[kRows];
  XLA_UNROLL for (int i = 0; i < kRows; ++i) {
    a[i] = static_cast<const T*>(block.a) + block.a_rows[HWY_MIN(row + i, block.rows - 1)];
    c[i] = static_cast<T*>(block.c) + block.c_rows[HWY_MIN(row + i, block.rows - 1)];
  }
  const uint64_t end_of_whole = row + kRows <= block.rows ? end : 0;
  const bool prefetches = block.depth >= kMinDepthForPrefetching;
  int64_t prefetched = row + 2 * kRows <= block.rows_to_prefetch ? 0 : block.depth;
  // A lone narrow tile would wait for the whole next strip, so it fetches that as it goes.
  constexpr bool kMayBeLone = kAStep == 1 && 2 * kVectors <= kTileVectors;
  int64_t ahead = 0;
  if (kMayBeLone && begin == 0 && prefetched == 0) {
    ahead = block.a_rows[row + kRows] - block.a_rows[row];
    prefetched = block.depth;
  }
  for (uint64_t column = begin; column < end; column += kPanelColumns<T>) {
    const uint64_t panel = column / kPanelColumns<T>;
    const bool whole = column + kVectors * kLanes<T> <= end_of_whole && block.panel_is_contiguous[panel];
    const int64_t c_column = block.c_columns[column];
    if (prefetches) {
      XLA_UNROLL for (int i = 0; i < kRows; ++i) {
        XLA_UNROLL for (int j = 0; j < kVectors * kLanes<T>; j += kLineElements<T>) {
          __builtin_prefetch(c[i] + c_column + j, 1);
        }
      }
      // Each tile fetches its share of the next strip, which would otherwise stall that strip's first tile.
      for (int64_t lines = block.lines_to_prefetch; lines > 0 && prefetched < block.depth; --lines) {
        const T* next = static_cast<const T*>(block.a) + block.a_depth[prefetched];
        XLA_UNROLL for (int i = 0; i < kRows; ++i) __builtin_prefetch(next + block.a_rows[row + kRows + i], 0, 2);
        prefetched += kLineElements<T>;
      }
    }

    V sums[kRows][kVectors];
    XLA_UNROLL for (int i = 0; i < kRows; ++i) {
      XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = K::kBias ? hn::Set(kTag<T>, a[i][block.depth]) : K::Identity();
      }
    }
    const T* b = static_cast<const T*>(block.b) + panel * block.b_panel_step;
    const int64_t b_step = kAStep ? kPanelColumns<T> : block.b_step;
    const T* unpacked = kPacks ? static_cast<const T*>(block.unpacked) + column : nullptr;
    const int64_t unpacked_step = block.unpacked_step;
    auto step = [&](int64_t a_offset, int displacement) XLA_INLINE_LAMBDA {
      V b_row[kVectors];
      XLA_UNROLL for (int j = 0; j < kVectors; ++j) b_row[j] =
          hn::LoadU(kTag<T>, (kPacks ? unpacked : b) + j * kLanes<T>);
      if constexpr (kPacks) {
        XLA_UNROLL for (int j = 0; j < kVectors; ++j) hn::Store(b_row[j], kTag<T>, const_cast<T*>(b) + j * kLanes<T>);
        XLA_UNROLL for (int j = 0; j < kPanelColumns<T>; j += kLineElements<T>)
            __builtin_prefetch(unpacked + kRowsAhead * unpacked_step + j);
        unpacked += unpacked_step;
      }
      XLA_UNROLL for (int i = 0; i < kRows; ++i) {
        V a_word = hn::Set(kTag<T>, (a[i] + displacement)[a_offset]);
        XLA_UNROLL for (int j = 0; j < kVectors; ++j) K::Add(sums[i][j], a_word, b_row[j]);
      }
      b += b_step;
    };
    const int64_t* offset = block.a_depth;
    const int64_t* const last = offset + block.depth;
    if constexpr (kAStep) {
      const void* const* line = block.upcoming->next;
      const int64_t* const end_of_groups = last - block.depth % kDepthGroup;
      do {
        __builtin_prefetch(*line++, 0, 2);
        if (kMayBeLone && (offset - block.a_depth) % kLineElements<T> == 0) {
          XLA_UNROLL for (int i = 0; i < kRows; ++i) __builtin_prefetch(a[i] + *offset + ahead);
        }
        XLA_UNROLL for (int k = 0; k < kDepthGroup; ++k) step(*offset, k * kAStep);
        offset += kDepthGroup;
      } while (offset != end_of_groups);
      for (; offset != last; ++offset) step(*offset, 0);
      block.upcoming->next = HWY_MIN(line, block.upcoming->end);
    } else if constexpr (kIsTuned<K>) {
      if (block.depth % 2) step(*offset++, 0);
      for (; offset != last; offset += 2) {
        step(offset[0], 0);
        step(offset[1], 0);
      }
    } else {
      do step(*offset, 0);
      while (++offset != last);
    }

    if (whole) {
      if (block.accumulate) {
        XLA_UNROLL for (int i = 0; i < kRows; ++i) {
          XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
            sums[i][j] = K::Merge(hn::LoadU(kTag<T>, c[i] + c_column + j * kLanes<T>), sums[i][j]);
          }
        }
      }
      XLA_UNROLL for (int i = 0; i < kRows; ++i) {
        XLA_UNROLL for (int j = 0; j < kVectors; ++j) hn::StoreU(sums[i][j], kTag<T>, c[i] + c_column + j * kLanes<T>);
      }
    } else {
      HWY_ALIGN T tile[kRows][kPanelColumns<T>];
      XLA_UNROLL for (int i = 0; i < kRows; ++i) {
        XLA_UNROLL for (int j = 0; j < kVectors; ++j) hn::Store(sums[i][j], kTag<T>, tile[i] + j * kLanes<T>);
      }
      StoreScattered<K>(block, row, HWY_MIN(kRows, block.rows - row), column, tile[0]);
    }
  }
}

template <typename K>
XLA_INLINE bool HasConstantSteps(const BlockProduct& block) {
  return block.b_step == kPanelColumns<typename K::Word> && block.depth >= kDepthGroup;
}

// The last panel, with as few vectors as cover it.
template <typename K, int kRows, int kVectors = kTileVectors>
XLA_INLINE void MultiplyLastTile(const BlockProduct& block, int64_t row, int64_t column) {
  if constexpr (kVectors > 1) {
    if (block.columns - column <= (kVectors - 1) * kLanes<typename K::Word>) {
      return MultiplyLastTile<K, kRows, kVectors - 1>(block, row, column);
    }
  }
  if constexpr (kIsFinelyTuned<K> && kRows == kTileRows) {
    if (HasConstantSteps<K>(block) && block.a_step == 1)
      return MultiplyTiles<K, kRows, kVectors, 1>(block, row, column, block.columns);
  }
  MultiplyTiles<K, kRows, kVectors>(block, row, column, block.columns);
}

template <typename K, int kRows>
XLA_INLINE void MultiplyStrip(const BlockProduct& block, int64_t row) {
  constexpr int kWidth = kPanelColumns<typename K::Word>;
  constexpr bool kHasHalfTiles = kIsTunedNarrow<K> && kTileVectors > 2 && kRows == kTileRows;
  const int64_t rest = block.columns % kWidth;
  const int64_t whole = block.columns - (kIsTuned<K> || (kHasHalfTiles && 2 * rest <= kWidth) ? rest : 0);
  if (whole > 0) {
    auto multiply = MultiplyTiles<K, kRows, kTileVectors>;
    if constexpr (kRows > 2 && (kIsFinelyTuned<K> || kIsTunedNarrow<K>)) {
      if (HasConstantSteps<K>(block)) {
        if (block.a_step == 1) multiply = MultiplyTiles<K, kRows, kTileVectors, 1>;
        if constexpr (kRows == kTileRows && hwy::IsSame<K, Bf16Pairs>()) {
          if (block.a_step == kWidth) multiply = MultiplyTiles<K, kRows, kTileVectors, kWidth>;
        }
        if constexpr (kIsFinelyTuned<K>) {
          if (block.a_step == kTileRows) multiply = MultiplyTiles<K, kRows, kTileVectors, kTileRows>;
        }
      }
    }
    if constexpr (kIsFinelyTuned<K> && kRows == kTileRows) {
      if (block.unpacked && row == 0) multiply = MultiplyTiles<K, kRows, kTileVectors, 1, true>;
    }
    multiply(block, row, 0, whole);
  }
  if constexpr (kIsTuned<K>) {
    if (whole < block.columns) MultiplyLastTile<K, kRows>(block, row, whole);
  } else if constexpr (kHasHalfTiles) {
    const bool is_even = HasConstantSteps<K>(block) && block.a_step == 1;
    if (whole < block.columns)
      (is_even ? MultiplyTiles<K, kRows, 2, 1> : MultiplyTiles<K, kRows, 2>)(block, row, whole, block.columns);
  }
}

// Two rows have too few sums to hide their latency, so seven or eight go as four and four.
constexpr int64_t RowsOfNextTile(int64_t left) {
  return left <= 2 ? 2 : left <= 4 || left == 7 || left == 8 ? 4 : kTileRows;
}

// A strip of a stays in the level 1 cache while the panels of b stream by from level 2.
template <typename K>
void MultiplyBlock(const BlockProduct& block) {
  for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
    rows = RowsOfNextTile(block.rows - row);
    if constexpr (kIsTuned<K> || kIsTunedNarrow<K>) {
      if (rows == 4) MultiplyStrip<K, 4>(block, row);
    } else if (rows == 4) {
      rows = 2;
    }
    if (rows == 2) MultiplyStrip<K, 2>(block, row);
    if (rows == kTileRows) MultiplyStrip<K, kTileRows>(block, row);
  }
}

template <typename K>
void MergeParts(const PartialSums& sums) {
  using T = typename K::Word;
  const auto [parts, part_count, part_step, count, c, c_step, accumulate] = sums;
  const auto merge = [&](auto d, int64_t i) XLA_INLINE_LAMBDA {
    const T* part = static_cast<const T*>(parts) + i;
    T* to = static_cast<T*>(c) + i * c_step;
    auto sum = hn::LoadU(d, part);
    for (int64_t p = 1; p < part_count; ++p) sum = K::Merge(sum, hn::LoadU(d, part + p * part_step));
    hn::StoreU(accumulate ? K::Merge(hn::LoadU(d, to), sum) : sum, d, to);
  };
  int64_t i = 0;
  for (; c_step == 1 && i + kLanes<T> <= count; i += kLanes<T>) merge(kTag<T>, i);
  for (; i < count; ++i) merge(hn::CappedTag<T, 1>(), i);
}

// One panel of a slab of b.
template <typename T>
struct Slab {
  T* words;
  int64_t depth;  // In words.
  // If not null, the first tile fills `words` from this column of these rows.
  const T* const* unpacked;
  int64_t column;
  // The cache lines to prefetch meanwhile, evenly: in bursts, they would leave memory idle in between.
  const char* upcoming;
  const int64_t *next_line, *end_of_lines;
  int64_t lines_per_group;
};

template <typename K, int kRows, bool kPacks, typename T>
[[gnu::noinline]] void AddSlab(const T* a, int64_t a_step, Slab<T>& slab, T* c, int64_t c_step) {
  Vector<T> sums[kRows][kTileVectors];
  XLA_UNROLL for (int i = 0; i < kRows; ++i) {
    XLA_UNROLL for (int j = 0; j < kTileVectors; ++j) sums[i][j] = K::Identity();
  }
  auto [b, depth, unpacked, column, upcoming, line, end_of_lines, lines_per_group] = slab;
  const T* const end = a + depth;
  do {
    for (const int64_t* last = HWY_MIN(line + lines_per_group, end_of_lines); line != last; ++line)
      __builtin_prefetch(upcoming + *line, 0, 2);
    HWY_UNROLL(2) for (int k = 0; k < kDepthGroup; ++k, ++a, b += kPanelColumns<T>) {
      const T* from = kPacks ? *unpacked++ + column : b;
      Vector<T> b_row[kTileVectors];
      XLA_UNROLL for (int j = 0; j < kTileVectors; ++j) {
        b_row[j] = hn::LoadU(kTag<T>, from + j * kLanes<T>);
        if constexpr (kPacks) hn::Store(b_row[j], kTag<T>, b + j * kLanes<T>);
      }
      XLA_UNROLL for (int i = 0; i < kRows; ++i) {
        Vector<T> a_word = hn::Set(kTag<T>, a[i * a_step]);
        XLA_UNROLL for (int j = 0; j < kTileVectors; ++j) K::Add(sums[i][j], a_word, b_row[j]);
      }
    }
  } while (a != end);
  slab.next_line = line;
  XLA_UNROLL for (int i = 0; i < kRows; ++i, c += c_step) {
    XLA_UNROLL for (int j = 0; j < kTileVectors; ++j)
        hn::StoreU(K::Merge(hn::LoadU(kTag<T>, c + j * kLanes<T>), sums[i][j]), kTag<T>, c + j * kLanes<T>);
  }
}

template <typename K, bool kPacks, typename T>
constexpr decltype(&AddSlab<K, 2, kPacks, T>) kAddSlabByPairsOfRows[] = {
    AddSlab<K, 2, kPacks, T>, AddSlab<K, 4, kPacks, T>, AddSlab<K, kTileRows, kPacks, T>};

template <typename K, typename T>
[[gnu::noinline]] void AddSlabToRows(int64_t rows, const T* a, int64_t a_step, Slab<T>& slab, T* c, int64_t c_step) {
  for (int64_t row = 0, count = 0; row < rows; row += count) {
    count = RowsOfNextTile(rows - row);
    const auto* add =
        row == 0 && slab.unpacked ? kAddSlabByPairsOfRows<K, kIsFinelyTuned<K>, T> : kAddSlabByPairsOfRows<K, false, T>;
    add[count / 2 - 1](a + row * a_step, a_step, slab, c + row * c_step, c_step);
  }
}

// Each cache line of b is used up at once, since the rows often share a set of the cache and evict each other.
template <typename S, typename T>
constexpr int kStreamedWidth = HWY_MAX(kLineElements<S>, kPanelColumns<T>);

template <typename K, typename S>
XLA_INLINE auto WordsAt(const S* const* rows, int64_t column) {
  return Words<K>([&](int g) XLA_INLINE_LAMBDA { return LoadWidened(kTag<Wide<K>>, rows[g] + column); });
}

// Adds a slab to rows so few that all their sums fit in registers, where each vector of b is used as it is loaded.
// Returns false if they do not.
template <typename K, int kRows, typename S, typename T>
bool AddToFewRows(const StreamProduct& product, const T* a, const S* const* b_rows, int64_t slab_step,
                  int64_t columns_ahead) {
  constexpr int kWidth = kStreamedWidth<S, T>, kVectors = kWidth / kLanes<T>, kLines = kWidth / kLineElements<S>;
  constexpr int kMaxSums = HWY_TARGET <= HWY_AVX3 ? 16 : 8;
  if constexpr (!HWY_NATIVE_FMA || kRows * kVectors > kMaxSums) {
    return false;
  } else {
    if (product.rows > kRows) return false;
    const int64_t columns = product.columns, a_step = product.a_step, c_step = product.sums_step;
    const int64_t whole = columns - columns % kStreamColumns, padded = whole < columns ? whole + kStreamColumns : whole;
    T* c = static_cast<T*>(product.sums);
    for (int64_t j = 0; j < padded; j += kWidth, c += kWidth) {
      const int64_t at = j < whole ? j : j - (padded - columns);
      const int64_t ahead = j + columns_ahead < padded ? j + columns_ahead : j + columns_ahead - padded + slab_step;
      const auto place = [&](int n) XLA_INLINE_LAMBDA { return c + n / kVectors * c_step + n % kVectors * kLanes<T>; };
      Vector<T> sums[kRows * kVectors];
      Unrolled<kRows * kVectors>([&](auto n) XLA_INLINE_LAMBDA { sums[n] = hn::LoadU(kTag<T>, place(n)); });
      HWY_UNROLL(1) for (int i = 0; i < kStreamDepth; i += K::kGroup) {
        XLA_UNROLL for (int line = 0; line < K::kGroup * kLines; ++line)
            __builtin_prefetch(b_rows[i + line / kLines] + ahead + line % kLines * kLineElements<S>, 0, 2);
        Unrolled<kVectors>([&](auto n) XLA_INLINE_LAMBDA {
          const Vector<T> words = WordsAt<K>(b_rows + i, at + n * kLanes<T>);
          XLA_UNROLL for (int row = 0; row < kRows; ++row)
              K::Add(sums[row * kVectors + n], hn::Set(kTag<T>, a[row * a_step + i / K::kGroup]), words);
        });
      }
      Unrolled<kRows * kVectors>([&](auto n) XLA_INLINE_LAMBDA { hn::StoreU(sums[n], kTag<T>, place(n)); });
    }
    return true;
  }
}

template <typename K, typename S>
void Stream(const StreamProduct& product) {
  using T = typename K::Word;
  constexpr int kWidth = kStreamedWidth<S, T>, kVectors = kWidth / kLanes<T>;
  constexpr int kLines = kWidth / kLineElements<S>, kPanels = kWidth / kPanelColumns<T>;
  constexpr int64_t kBytesAhead = 32 << 10;
  const auto [rows, columns, depth, slab_depth, a, a_step, b, b_depth, zeros, sums, sums_step, ends_b] = product;
  const int64_t whole = columns - columns % kStreamColumns, padded = whole < columns ? whole + kStreamColumns : whole;

  // Prefetching takes every slab to have the form of the first. A wrong guess only wastes it.
  const int64_t fetched_rows = HWY_MIN(slab_depth, depth),
                usual_step = slab_depth < depth ? b_depth[slab_depth] - b_depth[0] : 0;
  int64_t lines[kMaxSlabDepth * kLines];
  for (int64_t i = 0; i < fetched_rows * kLines; ++i)
    lines[i] = (b_depth[i / kLines] - b_depth[0] + i % kLines * kLineElements<S>)*sizeof(S);
  const int64_t columns_ahead = HWY_MIN(padded, kBytesAhead / slab_depth / sizeof(S) / kWidth * kWidth);
  const int64_t groups_per_row = (rows + kTileRows - 1) / kTileRows * kPanels;
  const int64_t lines_per_group = (kLines * kDepthGroup * K::kGroup + groups_per_row - 1) / groups_per_row;

  HWY_ALIGN T words[kPanels][kMaxSlabDepth / K::kGroup][kPanelColumns<T>];
  const S* b_rows[kMaxSlabDepth];
  for (int64_t k = 0; k < depth; k += slab_depth) {
    const int64_t taken = HWY_MIN(slab_depth, (depth - k + kStreamDepth - 1) / kStreamDepth * kStreamDepth);
    for (int i = 0; i < taken; ++i)
      b_rows[i] = k + i < depth ? static_cast<const S*>(b) + b_depth[k + i] : static_cast<const S*>(zeros);
    const T* factors = static_cast<const T*>(a) + k / K::kGroup;
    const int64_t slab_step = ends_b && k + slab_depth >= depth ? 0 : usual_step;
    if (taken == kStreamDepth && (AddToFewRows<K, 1>(product, factors, b_rows, slab_step, padded) ||
                                  AddToFewRows<K, 2>(product, factors, b_rows, slab_step, columns_ahead) ||
                                  AddToFewRows<K, 4>(product, factors, b_rows, slab_step, columns_ahead)))
      continue;
    for (int64_t j = 0; j < padded; j += kWidth) {
      const int64_t at = j < whole ? j : j - (padded - columns);
      T* c = static_cast<T*>(sums) + j;
      const int64_t ahead = j + columns_ahead < padded ? j + columns_ahead : j + columns_ahead - padded + slab_step;
      Slab<T> slab = {.words = nullptr,
                      .depth = taken / K::kGroup,
                      .unpacked = nullptr,
                      .column = at,
                      .upcoming = reinterpret_cast<const char*>(b_rows[0] + ahead),
                      .next_line = lines,
                      .end_of_lines = lines + fetched_rows * kLines,
                      .lines_per_group = lines_per_group};
      if constexpr (kIsFinelyTuned<K> && hwy::IsSame<S, T>() && kPanels == 1) {
        slab.unpacked = b_rows;
      } else {
        for (int i = 0; i < taken; i += K::kGroup) {
          Unrolled<kVectors>([&](auto n) XLA_INLINE_LAMBDA {
            hn::Store(WordsAt<K>(b_rows + i, at + n * kLanes<T>), kTag<T>,
                      words[n / kTileVectors][i / K::kGroup] + n % kTileVectors * kLanes<T>);
          });
        }
      }
      for (int panel = 0; panel < kPanels; ++panel) {
        slab.words = words[panel][0];
        AddSlabToRows<K>(rows, factors, a_step, slab, c + panel * kPanelColumns<T>, sums_step);
      }
    }
  }
}

constexpr int kInnerProductRows = 4;

// The sum of a vector's blocks.
template <typename V>
XLA_INLINE auto SumBlocks(V x) {
  if constexpr (hn::DFromV<V>().MaxBlocks() == 1) {
    return x;
  } else {
    constexpr hn::Half<hn::DFromV<V>> half;
    return SumBlocks(hn::LowerHalf(half, x) + hn::UpperHalf(half, x));
  }
}

// sums[i] is the sum of the lanes of x[i].
template <typename T>
XLA_INLINE void SumLanes(Vector<T> (&x)[kInnerProductRows], T* sums) {
  XLA_UNROLL for (int i = 0; i < kInnerProductRows; i += kBlockLanes<T>) {
    TransposeBlocks(x + i);
    Vector<T> total = x[i] + x[i + 1];
    if constexpr (kBlockLanes<T> == 4) total += x[2] + x[3];
    hn::StoreU(SumBlocks(total), hn::Full128<T>(), sums + i);
  }
}

// Rows past the block's end repeat its last one.
template <typename T, int kColumns>
XLA_INLINE void MultiplyInnerProducts(const BlockProduct& block, int64_t row, int64_t column,
                                      hn::Mask<hn::ScalableTag<T>> repeated) {
  using V = Vector<T>;
  const T* a[kInnerProductRows];
  V sums[kColumns][kInnerProductRows];
  XLA_UNROLL for (int i = 0; i < kInnerProductRows; ++i) {
    a[i] = static_cast<const T*>(block.a) + block.a_rows[HWY_MIN(row + i, block.rows - 1)];
    XLA_UNROLL for (int j = 0; j < kColumns; ++j) sums[j][i] = hn::Zero(kTag<T>);
  }
  const T* b = static_cast<const T*>(block.b) + column * block.b_step;
  // The hardware does not follow rows that end so soon. They are taken to be evenly spaced.
  constexpr int64_t kElementsAhead = 2048;
  const int64_t ahead = (block.a_rows[HWY_MIN(1, block.rows - 1)] - block.a_rows[0]) * kInnerProductRows *
                        HWY_MAX(1, kElementsAhead / kInnerProductRows / block.depth);
  auto step = [&](int64_t k, int64_t a_offset, bool is_tail) __attribute__((always_inline)) {
    V b_part[kColumns];
    XLA_UNROLL for (int j = 0; j < kColumns; ++j) b_part[j] = hn::LoadU(kTag<T>, b + j * block.b_step + k);
    XLA_UNROLL for (int i = 0; i < kInnerProductRows; ++i) {
      V a_part = hn::LoadU(kTag<T>, a[i] + a_offset);
      if (column == 0) __builtin_prefetch(a[i] + a_offset + ahead, 0, 2);
      if (is_tail) a_part = hn::IfThenZeroElse(repeated, a_part);
      XLA_UNROLL for (int j = 0; j < kColumns; ++j) AddProduct(sums[j][i], a_part, b_part[j]);
    }
  };
  int64_t k = 0;
  for (; k + kLanes<T> <= block.depth; k += kLanes<T>) step(k, block.a_depth[k], false);
  if (k < block.depth) step(k, block.a_depth[block.depth - 1] + 1 - kLanes<T>, true);

  T totals[kColumns][kInnerProductRows];
  XLA_UNROLL for (int j = 0; j < kColumns; ++j) SumLanes(sums[j], totals[j]);
  for (int64_t i = 0; i < HWY_MIN(kInnerProductRows, block.rows - row); ++i) {
    XLA_UNROLL for (int j = 0; j < kColumns; ++j) {
      T& result = static_cast<T*>(block.c)[block.c_rows[row + i] + block.c_columns[column + j]];
      result = block.accumulate ? result + totals[j][i] : totals[j][i];
    }
  }
}

template <typename T>
void MultiplyAlongDepth(const BlockProduct& block) {
  // The last vector is moved back to end with the depth.
  const auto repeated = hn::FirstN(kTag<T>, kLanes<T> - block.depth % kLanes<T>);
  for (int64_t row = 0; row < block.rows; row += kInnerProductRows) {
    int64_t column = 0;
    // Twelve sums fill 16 registers. Four columns go as two and two, since a single one is bound by its loads.
    for (; column + 3 <= block.columns && column + 4 != block.columns; column += 3)
      MultiplyInnerProducts<T, 3>(block, row, column, repeated);
    for (; column + 2 <= block.columns; column += 2) MultiplyInnerProducts<T, 2>(block, row, column, repeated);
    if (column < block.columns) MultiplyInnerProducts<T, 1>(block, row, column, repeated);
  }
}

// Does kVectors vectors from element `first` on. With kMayPassEnd, those that would are moved back to end with the
// line.
template <typename T, int kVectors, bool kSplatB, bool kMayPassEnd>
XLA_INLINE void MultiplyLineVectors(const LineProduct& line, const T* a, const T* b, T* c, int64_t first) {
  using V = Vector<T>;
  const int64_t last = line.count - kLanes<T>;
  const auto start = [&](int j) XLA_INLINE_LAMBDA {
    return kMayPassEnd ? HWY_MIN(first + j * kLanes<T>, last) : first + j * kLanes<T>;
  };
  V sums[kVectors];
  XLA_UNROLL for (int j = 0; j < kVectors; ++j) sums[j] = hn::Zero(kTag<T>);
  for (int64_t k = 0; k < line.depth; ++k) {
    const T *a_line = a + line.a_depth[k], *b_line = b + line.b_depth[k];
    XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
      const V factor = kSplatB ? hn::Set(kTag<T>, *b_line) : hn::LoadU(kTag<T>, b_line + start(j));
      AddProduct(sums[j], hn::LoadU(kTag<T>, a_line + start(j)), factor);
    }
  }
  XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
    if (line.accumulate) {
      const V old = hn::LoadU(kTag<T>, c + start(j));
      sums[j] = hn::IfThenElse(hn::FirstN(kTag<T>, first + j * kLanes<T> - start(j)), old, old + sums[j]);
    }
    hn::StoreU(sums[j], kTag<T>, c + start(j));
  }
}

// For a line of at least one vector.
template <typename T, bool kSplatB>
void MultiplyContiguousLine(const LineProduct& line, const T* a, const T* b, T* c) {
  constexpr int kMany = 8, kFew = 4;
  int64_t i = 0;
  if constexpr (hwy::IsFloat<T>()) {
    for (; i + kMany * kLanes<T> <= line.count; i += kMany * kLanes<T>)
      MultiplyLineVectors<T, kMany, kSplatB, false>(line, a, b, c, i);
    for (; i + kLanes<T> < line.count; i += kFew * kLanes<T>)
      MultiplyLineVectors<T, kFew, kSplatB, true>(line, a, b, c, i);
  }
  for (; i < line.count; i += kLanes<T>) MultiplyLineVectors<T, 1, kSplatB, true>(line, a, b, c, i);
}

template <typename T>
void MultiplyLine(const LineProduct& line, const void* a_data, const void* b_data, void* c_data) {
  const T *a = static_cast<const T*>(a_data), *b = static_cast<const T*>(b_data);
  T* c = static_cast<T*>(c_data);
  if (line.a_step == 1 && line.c_step == 1 && line.count >= kLanes<T>) {
    if (line.b_step == 0) return MultiplyContiguousLine<T, true>(line, a, b, c);
    if (line.b_step == 1) return MultiplyContiguousLine<T, false>(line, a, b, c);
  }
  for (int64_t i = 0; i < line.count; ++i) {
    auto term = [&](int64_t k) { return a[i * line.a_step + line.a_depth[k]] * b[i * line.b_step + line.b_depth[k]]; };
    T even = 0, odd = 0;  // Two sums hide the latency of an addition.
    for (int64_t k = 0; k + 1 < line.depth; k += 2) {
      even += term(k);
      odd += term(k + 1);
    }
    if (line.depth % 2) even += term(line.depth - 1);
    T& result = c[i * line.c_step];
    result = line.accumulate ? result + (even + odd) : even + odd;
  }
}

// Leaves the first `done` lanes as they are.
template <typename T, int kVectors>
XLA_INLINE void MultiplySharedVectors(const SharedLines& lines, int64_t first, int64_t done) {
  const T* a[kSharedLines];
  Vector<T> sums[kSharedLines][kVectors];
  XLA_UNROLL for (int i = 0; i < kSharedLines; ++i) {
    a[i] = static_cast<const T*>(lines.a) + lines.a_lines[HWY_MIN(i, lines.lines - 1)] + first;
    XLA_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(kTag<T>);
  }
  const T* b = static_cast<const T*>(lines.b) + first;
  for (int64_t k = 0; k < lines.depth; ++k) {
    XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Vector<T> factor = hn::LoadU(kTag<T>, b + lines.b_depth[k] + j * kLanes<T>);
      XLA_UNROLL for (int i = 0; i < kSharedLines; ++i)
          AddProduct(sums[i][j], hn::LoadU(kTag<T>, a[i] + lines.a_depth[k] + j * kLanes<T>), factor);
    }
  }
  XLA_UNROLL for (int i = 0; i < kSharedLines; ++i) {
    if (i == lines.lines) break;
    XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
      T* c = static_cast<T*>(lines.c) + lines.c_lines[i] + first + j * kLanes<T>;
      if (lines.accumulate) {
        const Vector<T> old = hn::LoadU(kTag<T>, c);
        sums[i][j] = hn::IfThenElse(hn::FirstN(kTag<T>, done), old, old + sums[i][j]);
      }
      hn::StoreU(sums[i][j], kTag<T>, c);
    }
  }
}

template <typename T>
void MultiplySharedLines(const SharedLines& lines) {
  int64_t i = 0;
  for (; i + 2 * kLanes<T> <= lines.count; i += 2 * kLanes<T>) MultiplySharedVectors<T, 2>(lines, i, 0);
  for (; i < lines.count; i += kLanes<T>) {
    const int64_t first = HWY_MIN(i, lines.count - kLanes<T>);
    MultiplySharedVectors<T, 1>(lines, first, i - first);
  }
}

template <typename K>
constexpr Microkernel MicrokernelOf() {
  using T = typename K::Word;
  Microkernel kernel = {kLanes<T>,
                        kPanelColumns<T>,
                        K::kGroup,
                        kPackers<typename K::Words>.from,
                        MultiplyBlock<K>,
                        MergeParts<K>,
                        {},
                        nullptr,
                        nullptr,
                        nullptr,
                        kIsFinelyTuned<K>};
  if constexpr (kIsTuned<K> || hwy::IsSame<K, S16Pairs>() || (hwy::IsSame<K, Bf16Pairs>() && HWY_MAX_BYTES == 64) ||
                hwy::IsSame<K, PlusTimes<int32_t>>()) {
    ForEachSource<typename K::Unit>(
        [&]<typename S>(Element element, S) { kernel.stream[static_cast<int>(element)] = Stream<K, S>; });
  }
  if constexpr (kIsTuned<K>) {
    kernel.multiply_along_depth = MultiplyAlongDepth<T>;
    kernel.multiply_line = MultiplyLine<T>;
    if constexpr (kIsFinelyTuned<K>) kernel.multiply_shared_lines = MultiplySharedLines<T>;
  } else if constexpr (hwy::IsSame<K, PlusTimes<T>>()) {
    kernel.multiply_line = MultiplyLine<hwy::MakeUnsigned<T>>;
  }
  return kernel;
}

bool IsClear(const void* data, int64_t bytes, uint64_t pattern) {
  const auto* first = static_cast<const uint8_t*>(data);
  Vector<uint8_t> all = hn::Zero(kTag<uint8_t>);
  int64_t i = 0;
  HWY_UNROLL(4)
  for (; i + kLanes<uint8_t> <= bytes; i += kLanes<uint8_t>) all = hn::Or(all, hn::LoadU(kTag<uint8_t>, first + i));
  for (; i < bytes; ++i) {
    if (first[i] & (pattern >> (i % 8 * 8))) return false;
  }
  return hn::AllTrue(kTag<uint64_t>, hn::And(hn::BitCast(kTag<uint64_t>, all), hn::Set(kTag<uint64_t>, pattern)) ==
                                         hn::Zero(kTag<uint64_t>));
}

void FillOffsets(int64_t first, int64_t step, int64_t count, int64_t* to) {
  Vector<int64_t> offsets = hn::Set(kTag<int64_t>, first) + hn::Iota(kTag<int64_t>, 0) * hn::Set(kTag<int64_t>, step);
  for (int64_t i = 0; i < count; i += kLanes<int64_t>, offsets += hn::Set(kTag<int64_t>, step * kLanes<int64_t>))
    hn::StoreU(offsets, kTag<int64_t>, to + i);
}

constexpr Microkernels kMicrokernels = {
    .plus_times = {MicrokernelOf<PlusTimes<float>>(), MicrokernelOf<PlusTimes<double>>(),
                   MicrokernelOf<PlusTimes<int32_t>>(), MicrokernelOf<PlusTimes<int64_t>>()},
    .min_plus = {MicrokernelOf<Tropical<float, true>>(), MicrokernelOf<Tropical<double, true>>()},
    .max_plus = {MicrokernelOf<Tropical<float, false>>(), MicrokernelOf<Tropical<double, false>>()},
    .s16_pairs = MicrokernelOf<S16Pairs>(),
    .s8_quads = MicrokernelOf<S8Quads>(),
    .bf16_pairs = MicrokernelOf<Bf16Pairs>(),
    .is_clear = IsClear,
    .fill_offsets = FillOffsets,
};

}  // namespace

XLA_DEFINE_TABLE(Microkernels, kMicrokernels);

}  // namespace xla::kernels
