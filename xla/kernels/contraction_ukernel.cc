#include "xla/kernels/contraction_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

constexpr int kTileVectors = HWY_MAX_BYTES == 64 ? 4 : 2;
template <typename T>
constexpr int kPanelColumns = kTileVectors * kLanes<T>;

template <typename T>
constexpr int kLineElements = 64 / sizeof(T);
// A shorter tile is over before a prefetch arrives.
constexpr int64_t kMinDepthForPrefetching = 32;

XLA_INLINE bool AreConsecutive(const int64_t* offsets, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

// Writes kBlockLanes rows of a panel: lane j of row k is columns[j][offset + k].
template <typename T>
XLA_INLINE void PackTransposed(const T* const* columns, int64_t offset, T* to) {
  Vector<T> rows[kBlockLanes<T>];
  XLA_UNROLL for (int i = 0; i < kBlockLanes<T>; ++i) {
    rows[i] = LoadBlocks(kTag<T>, [&](int block) { return columns[block * kBlockLanes<T> + i] + offset; });
  }
  TransposeBlocks(rows);
  XLA_UNROLL for (int i = 0; i < kBlockLanes<T>; ++i) hn::StoreU(rows[i], kTag<T>, to + i * kPanelColumns<T>);
}

// Packs one vector of columns, of which `count` exist, from any places.
template <typename T>
void PackScattered(const T* b, const int64_t* b_depth, int64_t depth, const int64_t* b_columns, int64_t count, T* to) {
  const T* columns[kLanes<T>];
  for (int j = 0; j < kLanes<T>; ++j) columns[j] = b + b_columns[HWY_MIN(j, count - 1)];
  // An incomplete vector can be loaded whole wherever it ends before another row of it does.
  const bool consecutive = AreConsecutive(b_columns, count);
  for (int64_t k = 0; k < depth;) {
    if (consecutive && b_depth[k] + kLanes<T> <= b_depth[depth - 1] + count) {
      hn::StoreU(hn::LoadU(kTag<T>, columns[0] + b_depth[k]), kTag<T>, to + k * kPanelColumns<T>);
      ++k;
    } else if (k + kBlockLanes<T> <= depth && AreConsecutive(b_depth + k, kBlockLanes<T>)) {
      PackTransposed(columns, b_depth[k], to + k * kPanelColumns<T>);
      k += kBlockLanes<T>;
    } else {
      XLA_UNROLL for (int j = 0; j < kLanes<T>; ++j) to[k * kPanelColumns<T> + j] = columns[j][b_depth[k]];
      ++k;
    }
  }
}

template <typename T>
void PackColumns(const T* b, const int64_t* b_depth, int64_t depth, const int64_t* b_columns, int64_t columns,
                 T* panels) {
  constexpr int kWidth = kPanelColumns<T>;
  auto place = [&](int64_t j) { return panels + j / kWidth * kWidth * depth + j % kWidth; };
  for (int64_t begin = 0; begin < columns;) {
    int64_t end = begin;
    while (end + kLanes<T> <= columns && AreConsecutive(b_columns + end, kLanes<T>)) end += kLanes<T>;
    if (end == begin) {
      PackScattered(b, b_depth, depth, b_columns + begin, HWY_MIN(kLanes<T>, columns - begin), place(begin));
      begin += kLanes<T>;
      continue;
    }
    // A few rows at a time, from end to end, which the hardware's prefetcher can follow.
    constexpr int64_t kRowsTogether = 8;
    for (int64_t first = 0; first < depth; first += kRowsTogether) {
      const int64_t last = HWY_MIN(first + kRowsTogether, depth);
      for (int64_t j = begin; j < end; j += kLanes<T>) {
        const T* from = b + b_columns[j];
        T* to = place(j);
        if (first + 2 * kRowsTogether <= depth) {
          XLA_UNROLL for (int k = 0; k < kRowsTogether; ++k) {
            if (j % kLineElements<T> == 0) __builtin_prefetch(from + b_depth[last + k], 0, 2);
            hn::StoreU(hn::LoadU(kTag<T>, from + b_depth[first + k]), kTag<T>, to + (first + k) * kWidth);
          }
        } else {
          for (int64_t k = first; k < last; ++k)
            hn::StoreU(hn::LoadU(kTag<T>, from + b_depth[k]), kTag<T>, to + k * kWidth);
        }
      }
    }
    begin = end;
  }
}

template <typename T>
void PackRows(const T* a, const int64_t* a_depth, int64_t depth, const int64_t* a_rows, int64_t rows, T* strips) {
  const int64_t whole = AreConsecutive(a_rows, rows) ? rows / kTileRows * kTileRows : 0;
  for (int64_t k = 0; k < depth; ++k) {
    const T* from = a + a_rows[0] + a_depth[k];
    for (int64_t i = 0; i < whole; i += kTileRows) {
      __builtin_memcpy(strips + i * depth + k * kTileRows, from + i, kTileRows * sizeof(T));
    }
  }
  for (int64_t i = whole; i < rows; ++i) {
    const T* from = a + a_rows[i];
    T* to = strips + i / kTileRows * kTileRows * depth + i % kTileRows;
    for (int64_t k = 0; k < depth; ++k) to[k * kTileRows] = from[a_depth[k]];
  }
}

// Stores a tile that is cut short, or whose columns lie apart.
template <typename T>
[[gnu::noinline]] void StoreScattered(const BlockProduct<T>& block, int64_t row, int64_t column, const T* tile) {
  const int64_t rows = HWY_MIN(kTileRows, block.rows - row);
  const int64_t columns = HWY_MIN(kPanelColumns<T>, block.columns - column);
  const int64_t* c_columns = block.c_columns + column;
  const bool accumulate = block.accumulate;
  const int64_t whole = block.panel_is_contiguous[column / kPanelColumns<T>] ? columns / kLanes<T> * kLanes<T> : 0;
  for (int64_t i = 0; i < rows; ++i, tile += kPanelColumns<T>) {
    T* c = block.c + block.c_rows[row + i];
    for (int64_t j = 0; j < whole; j += kLanes<T>) {
      const auto sum = hn::LoadU(kTag<T>, tile + j);
      hn::StoreU(accumulate ? hn::LoadU(kTag<T>, c + c_columns[j]) + sum : sum, kTag<T>, c + c_columns[j]);
    }
    for (int64_t j = whole; j < columns; ++j) c[c_columns[j]] = accumulate ? c[c_columns[j]] + tile[j] : tile[j];
  }
}

// The tiles that start at `row`, for the columns [begin, end). Rows past the block's end repeat its last one.
// Unless kAStep is 0, it is block.a_step, the depth is whole groups, and b is packed. Constant steps leave a tenth
// fewer instructions, which counts on a core that another thread shares.
template <typename T, int kRows, int kVectors, int kAStep = 0>
void MultiplyTiles(const BlockProduct<T>& block, int64_t row, uint64_t begin, uint64_t end) {
  using V = Vector<T>;
  const T* a[kRows];
  T* c[kRows];
  XLA_UNROLL for (int i = 0; i < kRows; ++i) {
    a[i] = block.a + block.a_rows[HWY_MIN(row + i, block.rows - 1)];
    c[i] = block.c + block.c_rows[HWY_MIN(row + i, block.rows - 1)];
  }
  const uint64_t end_of_whole = row + kRows <= block.rows ? end : 0;
  const bool prefetches = block.depth >= kMinDepthForPrefetching;
  int64_t prefetched = row + kTileRows + kRows <= block.rows_to_prefetch ? 0 : block.depth;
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
        const T* next = block.a + block.a_depth[prefetched];
        XLA_UNROLL for (int i = 0; i < kRows; ++i) __builtin_prefetch(next + block.a_rows[row + kTileRows + i], 0, 2);
        prefetched += kLineElements<T>;
      }
    }

    V sums[kRows][kVectors];
    XLA_UNROLL for (int i = 0; i < kRows; ++i) {
      XLA_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(kTag<T>);
    }
    const T* b = block.b + panel * block.b_panel_step;
    const int64_t b_step = kAStep ? kPanelColumns<T> : block.b_step;
    auto step = [&](int64_t a_offset, int displacement) __attribute__((always_inline)) {
      V b_row[kVectors];
      XLA_UNROLL for (int j = 0; j < kVectors; ++j) b_row[j] = hn::LoadU(kTag<T>, b + j * kLanes<T>);
      XLA_UNROLL for (int i = 0; i < kRows; ++i) {
        V a_element = hn::Set(kTag<T>, (a[i] + displacement)[a_offset]);
        XLA_UNROLL for (int j = 0; j < kVectors; ++j) AddProduct(sums[i][j], a_element, b_row[j]);
      }
      b += b_step;
    };
    const int64_t* offset = block.a_depth;
    const int64_t* const last = offset + block.depth;
    if constexpr (kAStep) {
      do {
        XLA_UNROLL for (int k = 0; k < kDepthGroup; ++k) step(*offset, k * kAStep);
        offset += kDepthGroup;
      } while (offset != last);
    } else {
      if (block.depth % 2) step(*offset++, 0);
      for (; offset != last; offset += 2) {
        step(offset[0], 0);
        step(offset[1], 0);
      }
    }

    if (whole) {
      if (block.accumulate) {
        XLA_UNROLL for (int i = 0; i < kRows; ++i) {
          XLA_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] +=
              hn::LoadU(kTag<T>, c[i] + c_column + j * kLanes<T>);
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
      StoreScattered(block, row, column, tile[0]);
    }
  }
}

// The last panel, with as few vectors as cover it.
template <typename T, int kRows, int kVectors = kTileVectors>
XLA_INLINE void MultiplyLastTile(const BlockProduct<T>& block, int64_t row, int64_t column) {
  if constexpr (kVectors > 1) {
    if (block.columns - column <= (kVectors - 1) * kLanes<T>) {
      return MultiplyLastTile<T, kRows, kVectors - 1>(block, row, column);
    }
  }
  MultiplyTiles<T, kRows, kVectors>(block, row, column, block.columns);
}

template <typename T, int kRows>
XLA_INLINE void MultiplyStrip(const BlockProduct<T>& block, int64_t row) {
  const int64_t whole = block.columns / kPanelColumns<T> * kPanelColumns<T>;
  if (whole > 0) {
    auto multiply = MultiplyTiles<T, kRows, kTileVectors>;
    if (kRows == kTileRows && block.b_step == kPanelColumns<T> && block.depth % kDepthGroup == 0) {
      if (block.a_step == 1) multiply = MultiplyTiles<T, kTileRows, kTileVectors, 1>;
      if (block.a_step == kTileRows) multiply = MultiplyTiles<T, kTileRows, kTileVectors, kTileRows>;
    }
    multiply(block, row, 0, whole);
  }
  if (whole < block.columns) MultiplyLastTile<T, kRows>(block, row, whole);
}

// A strip of a stays in the level 1 cache while the panels of b stream by from level 2.
template <typename T>
void MultiplyBlock(const BlockProduct<T>& block) {
  for (int64_t row = 0; row < block.rows; row += kTileRows) {
    const int64_t left = block.rows - row;
    if (left > 4) {
      MultiplyStrip<T, kTileRows>(block, row);
    } else if (left > 2) {
      MultiplyStrip<T, 4>(block, row);
    } else {
      MultiplyStrip<T, 2>(block, row);
    }
  }
}

template <typename T>
void PackAlongDepth(const T* b, const int64_t* b_depth, int64_t depth, const int64_t* b_columns, int64_t columns,
                    T* packed) {
  const int64_t whole = depth / kLanes<T> * kLanes<T>, step = whole < depth ? whole + kLanes<T> : whole;
  const int64_t copied = AreConsecutive(b_depth, whole) ? whole : 0;
  for (int64_t j = 0; j < columns; ++j, packed += step) {
    const T* from = b + b_columns[j];
    __builtin_memcpy(packed, from + b_depth[0], copied * sizeof(T));
#pragma GCC unroll 4
    for (int64_t k = copied; k < whole; ++k) packed[k] = from[b_depth[k]];
    if (whole < depth) hn::StoreU(hn::Zero(kTag<T>), kTag<T>, packed + whole);
    for (int64_t k = whole; k < depth; ++k) packed[k + step - depth] = from[b_depth[k]];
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
XLA_INLINE void MultiplyInnerProducts(const BlockProduct<T>& block, int64_t row, int64_t column,
                                      hn::Mask<hn::ScalableTag<T>> repeated) {
  using V = Vector<T>;
  const T* a[kInnerProductRows];
  V sums[kColumns][kInnerProductRows];
  XLA_UNROLL for (int i = 0; i < kInnerProductRows; ++i) {
    a[i] = block.a + block.a_rows[HWY_MIN(row + i, block.rows - 1)];
    XLA_UNROLL for (int j = 0; j < kColumns; ++j) sums[j][i] = hn::Zero(kTag<T>);
  }
  const T* b = block.b + column * block.b_step;
  auto step = [&](int64_t k, int64_t a_offset, bool is_tail) __attribute__((always_inline)) {
    V b_part[kColumns];
    XLA_UNROLL for (int j = 0; j < kColumns; ++j) b_part[j] = hn::LoadU(kTag<T>, b + j * block.b_step + k);
    XLA_UNROLL for (int i = 0; i < kInnerProductRows; ++i) {
      V a_part = hn::LoadU(kTag<T>, a[i] + a_offset);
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
      T& result = block.c[block.c_rows[row + i] + block.c_columns[column + j]];
      result = block.accumulate ? result + totals[j][i] : totals[j][i];
    }
  }
}

template <typename T>
void MultiplyAlongDepth(const BlockProduct<T>& block) {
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

// Does groups of kVectors vectors from element `i` on, and returns the first element that is left.
template <typename T, int kVectors, bool kSplatB>
XLA_INLINE int64_t MultiplyLineVectors(const LineProduct<T>& line, const T* a, const T* b, T* c, int64_t i) {
  using V = Vector<T>;
  for (; i + kVectors * kLanes<T> <= line.count; i += kVectors * kLanes<T>) {
    V sums[kVectors];
    XLA_UNROLL for (int j = 0; j < kVectors; ++j) sums[j] = hn::Zero(kTag<T>);
    for (int64_t k = 0; k < line.depth; ++k) {
      const T* a_line = a + line.a_depth[k] + i;
      const T* b_line = b + line.b_depth[k];
      XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
        const V factor = kSplatB ? hn::Set(kTag<T>, *b_line) : hn::LoadU(kTag<T>, b_line + i + j * kLanes<T>);
        AddProduct(sums[j], hn::LoadU(kTag<T>, a_line + j * kLanes<T>), factor);
      }
    }
    XLA_UNROLL for (int j = 0; j < kVectors; ++j) {
      T* to = c + i + j * kLanes<T>;
      hn::StoreU(line.accumulate ? hn::LoadU(kTag<T>, to) + sums[j] : sums[j], kTag<T>, to);
    }
  }
  return i;
}

template <typename T, bool kSplatB>
int64_t MultiplyContiguousLine(const LineProduct<T>& line, const T* a, const T* b, T* c) {
  int64_t i = 0;
  if constexpr (hwy::IsFloat<T>()) {
    i = MultiplyLineVectors<T, 8, kSplatB>(line, a, b, c, i);
    i = MultiplyLineVectors<T, 4, kSplatB>(line, a, b, c, i);
  }
  return MultiplyLineVectors<T, 1, kSplatB>(line, a, b, c, i);
}

template <typename T>
void MultiplyLine(const LineProduct<T>& line, const T* a, const T* b, T* c) {
  int64_t i = 0;
  if (line.a_step == 1 && line.c_step == 1) {
    if (line.b_step == 0) i = MultiplyContiguousLine<T, true>(line, a, b, c);
    if (line.b_step == 1) i = MultiplyContiguousLine<T, false>(line, a, b, c);
  }
  for (; i < line.count; ++i) {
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

template <typename T>
constexpr TileLoops<T> kTileLoops = {kLanes<T>,        kPanelColumns<T>,  PackColumns<T>,       PackRows<T>,
                                     MultiplyBlock<T>, PackAlongDepth<T>, MultiplyAlongDepth<T>};
template <typename T>
constexpr LineLoops<T> kLineLoops = {kLanes<T>, MultiplyLine<T>};

}  // namespace

XLA_DEFINE_TABLE(TileLoops<float>, kTileLoops<float>);
XLA_DEFINE_TABLE(TileLoops<double>, kTileLoops<double>);
XLA_DEFINE_TABLE(LineLoops<float>, kLineLoops<float>);
XLA_DEFINE_TABLE(LineLoops<double>, kLineLoops<double>);
XLA_DEFINE_TABLE(LineLoops<uint32_t>, kLineLoops<uint32_t>);
XLA_DEFINE_TABLE(LineLoops<uint64_t>, kLineLoops<uint64_t>);

}  // namespace xla::kernels
