#include "xla/kernels/contraction.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/kernels/contraction_ukernel.h"

namespace xla::kernels {
namespace {

// The depth of a block. At the least, updating c costs a few percent of a tile; at the most, a strip of a still fits
// the level 1 cache.
constexpr int64_t kMinBlockDepth = 256;
constexpr int64_t kMaxBlockDepth = 768;
constexpr int64_t kMaxBlockColumns = 1024;
constexpr int64_t kMaxInnerProductColumns = 24;
// With no more rows than this, packing b would cost as much as using it. It is then read in place, as few rows at a
// time as the hardware's prefetcher can follow.
constexpr int64_t kMaxRowsForStreaming = 3 * kTileRows;
// A block's depth and the start of a part are multiples of this, the most lanes that a vector has.
constexpr int64_t kDepthUnit = 16;
// Rows whose offsets are worked out, and which are packed, together: whole tiles and whole cache lines.
constexpr int64_t kRowsTogether = 8 * kTileRows;
// A result of up to this many elements is too small to share among threads, so its sums are cut into parts.
constexpr int64_t kMaxElementsForSplitSums = 4096;
constexpr int64_t kMinPartDepth = 1024;
constexpr int64_t kMaxParts = 16;

int64_t Count(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

Axis Innermost(const Axes& axes) { return axes.empty() ? Axis{1, 0, 0, 0} : axes.back(); }

struct Offsets {
  int64_t a = 0, b = 0, c = 0;
};

// Calls visit(i, offsets) for `count` positions of `axes` from `first` on, with i counted from 0.
template <typename Visit>
void ForPositions(const Axes& axes, int64_t first, int64_t count, Visit visit) {
  const Axis inner = Innermost(axes);
  const int64_t outer_rank = std::max<int64_t>(0, std::ssize(axes) - 1);
  absl::InlinedVector<int64_t, 6> index(outer_rank);
  Offsets outer;
  int64_t position = first;
  if (first >= inner.size) {
    position = first % inner.size;
    for (int64_t d = outer_rank - 1, rest = first / inner.size; rest > 0; rest /= axes[d--].size) {
      index[d] = rest % axes[d].size;
      outer = {outer.a + index[d] * axes[d].a, outer.b + index[d] * axes[d].b, outer.c + index[d] * axes[d].c};
    }
  }
  for (int64_t i = 0; i < count; position = 0) {
    for (const int64_t end = std::min(count, i + inner.size - position); i < end; ++i, ++position) {
      visit(i, Offsets{outer.a + position * inner.a, outer.b + position * inner.b, outer.c + position * inner.c});
    }
    for (int64_t d = outer_rank - 1; d >= 0; --d) {
      const int64_t step = index[d] + 1 < axes[d].size ? 1 : -index[d];
      index[d] += step;
      outer = {outer.a + step * axes[d].a, outer.b + step * axes[d].b, outer.c + step * axes[d].c};
      if (step == 1) break;
    }
  }
}

bool AreEvenlySpaced(const int64_t* offsets, int64_t count, int64_t step) {
  int64_t differences = 0;
  for (int64_t i = 1; i < count; ++i) differences |= offsets[i] - offsets[i - 1] - step;
  return differences == 0;
}

// The size of the pieces, a multiple of `unit`, that cut `total` evenly into about `pieces`.
int64_t PieceSize(int64_t total, int64_t pieces, int64_t unit = 1) { return RoundUp(CeilDiv(total, pieces), unit); }

// A contraction as a batch of matrix products, over a range of the summed positions.
template <typename T>
struct Product {
  Axes batch, rows, columns, depth;
  int64_t first_depth = 0, depth_count = 0;
  const T* a;
  const T* b;
  T* c;

  Product(const Axes& axes, const T* a, const T* b, T* c) : a(a), b(b), c(c) {
    for (const Axis& axis : axes)
      (axis.c == 0 ? depth : axis.b == 0 ? rows : axis.a == 0 ? columns : batch).push_back(axis);
    depth_count = Count(depth);
  }

  void SwapOperands() {
    std::swap(a, b);
    std::swap(rows, columns);
    for (Axes* axes : {&batch, &rows, &columns, &depth}) {
      for (Axis& axis : *axes) std::swap(axis.a, axis.b);
    }
  }
};

// Estimates the cycles of one matrix product by tiles, with the vectors along `columns`. `a` and `b` name the
// strides of the operand that has the rows and of the one that has the columns.
double TileCycles(const Axes& rows, const Axes& columns, const Axes& depth, int64_t Axis::* a, int64_t Axis::* b,
                  int64_t lanes) {
  const double m = Count(rows), k = Count(depth), vectors = CeilDiv(Count(columns), lanes), n = vectors * lanes;
  const Axis column = Innermost(columns), step = Innermost(depth);
  // Two multiply-adds a cycle, but a tile that is one vector wide waits for its own results.
  const double multiply = RoundUp(Count(rows), 2) * std::max(vectors, 1.6) * k / 2;
  const double pack_b = k * (column.*b == 1 && (column.size >= lanes || columns.size() == 1) ? 2 * vectors
                             : step.*b == 1                                                  ? 4 * vectors
                                                                                             : n);
  const double pack_a = step.*a == 1 ? 0 : m * k / 3;
  const double store = m * CeilDiv(Count(depth), kMaxBlockDepth) * (column.c == 1 ? vectors : 2 * n);
  return multiply + pack_a + pack_b + store;
}

// The same with the vectors along the depth, which needs runs of whole vectors in `a`.
double InnerProductCycles(const Axes& rows, const Axes& columns, const Axes& depth, int64_t Axis::* a,
                          int64_t Axis::* b, int64_t lanes) {
  const Axis step = Innermost(depth);
  const double m = RoundUp(Count(rows), 4), n = Count(columns), vectors = CeilDiv(Count(depth), lanes);
  if (step.*a != 1 || step.size < lanes || (depth.size() > 1 && step.size % lanes != 0) ||
      n > kMaxInnerProductColumns) {
    return std::numeric_limits<double>::infinity();
  }
  // This tile has fewer multiply-adds to a load than the other, and ends by summing the lanes of each result.
  const double multiply = m * (std::max(n, 1.6) * vectors * 0.6 + 4 * n * CeilDiv(Count(depth), kMaxBlockDepth));
  return multiply + n * vectors * (step.*b == 1 ? 2 : 1.5 * lanes);
}

struct Method {
  enum Kind : uint8_t { kLines, kTiles, kInnerProducts } kind;
  double cycles;
};

// Multiplies by register tiles. A task is a range of rows and a block of columns of one product in the batch.
template <typename T>
class TiledProduct {
 public:
  TiledProduct(const Context& context, const Product<T>& product, Method method)
      : context_(context),
        loops_(TableFor<TileLoops<T>>(*context.machine)),
        product_(product),
        cycles_(method.cycles),
        along_depth_(method.kind == Method::kInnerProducts),
        batch_(Count(product.batch)),
        rows_(Count(product.rows)),
        columns_(Count(product.columns)) {
    // A block of b takes half of the level 2 cache. Its depth decides the order of the sums, so not the threads.
    const int64_t block_elements = context.machine->level2_bytes / 2 / sizeof(T);
    streams_b_ = !along_depth_ && rows_ <= kMaxRowsForStreaming && Innermost(product.columns).b == 1 &&
                 columns_ >= 8 * loops_.lanes;
    const int64_t max_depth = streams_b_ ? (rows_ <= kTileRows ? 16 : 32)
                                         : std::clamp(block_elements / columns_, kMinBlockDepth, kMaxBlockDepth);
    block_depth_ = PieceSize(product.depth_count, CeilDiv(product.depth_count, max_depth), kDepthUnit);
    const int64_t max_columns = std::min(block_elements / block_depth_, kMaxBlockColumns);
    ChooseTasks(CeilDiv(columns_, std::max<int64_t>(1, max_columns / loops_.panel_columns) * loops_.panel_columns));
  }

  absl::Status Run() const {
    return context_.TryEachRange(batch_ * column_blocks_ * row_ranges_, cycles_,
                                 [&](int64_t begin, int64_t end) { return RunTasks(begin, end); });
  }

 private:
  // The offsets of a block's columns and summed positions, which the products of a batch share.
  struct Tables {
    int64_t first_column = -1, first_depth = -1;
    int64_t *b_columns, *c_columns, *a_depth, *b_depth, *strip_depth;
    bool* panel_is_contiguous;
    bool b_is_matrix_row, b_has_even_depth;
    T *panels, *strips;
  };

  // Finds the cut that finishes first. Each range of rows packs b again, and each block of columns reads a again.
  void ChooseTasks(int64_t min_column_blocks) {
    // What packing a column and fetching a row cost, in multiply-adds of a whole tile row or column.
    constexpr int64_t kPackingRows = 8;
    const int64_t fetching_columns = loops_.lanes;
    const int64_t threads = context_.ThreadsFor(cycles_);
    block_columns_ = PieceSize(columns_, min_column_blocks, loops_.panel_columns);
    range_rows_ = rows_;
    double best = std::numeric_limits<double>::infinity();
    for (int64_t blocks = min_column_blocks; threads > 1 && blocks < min_column_blocks + threads; ++blocks) {
      const int64_t columns = PieceSize(columns_, blocks, loops_.panel_columns);
      const int64_t tasks = batch_ * CeilDiv(columns_, columns);
      for (const int64_t ranges : {int64_t{1}, std::max<int64_t>(1, threads / tasks), threads}) {
        const int64_t rows = PieceSize(rows_, ranges, kTileRows);
        const double time = static_cast<double>(CeilDiv(tasks * CeilDiv(rows_, rows), threads)) *
                            (std::min(rows, rows_) + kPackingRows) * (std::min(columns, columns_) + fetching_columns);
        if (time >= best) continue;
        best = time;
        block_columns_ = columns;
        range_rows_ = rows;
      }
    }
    column_blocks_ = CeilDiv(columns_, block_columns_);
    row_ranges_ = CeilDiv(rows_, range_rows_);
  }

  absl::Status RunTasks(int64_t begin, int64_t end) const {
    Scratch scratch((block_columns_ + kRowsTogether) * block_depth_ * sizeof(T) +
                    3 * (block_columns_ + block_depth_) * sizeof(int64_t));
    RETURN_IF_ERROR(scratch.status());
    Tables tables;
    tables.panels = scratch.Take<T>(block_columns_ * block_depth_);
    tables.strips = scratch.Take<T>(kRowsTogether * block_depth_);
    for (int64_t** table : {&tables.b_columns, &tables.c_columns}) *table = scratch.Take<int64_t>(block_columns_);
    for (int64_t** table : {&tables.a_depth, &tables.b_depth, &tables.strip_depth}) {
      *table = scratch.Take<int64_t>(block_depth_);
    }
    tables.panel_is_contiguous = scratch.Take<bool>(block_columns_);
    if (PacksRows()) {
      for (int64_t k = 0; k < block_depth_; ++k) tables.strip_depth[k] = k * kTileRows;
    }

    // Rows are the outer part of a task's number, as they are for the kernels that made a and that will read c.
    const int64_t tasks_each = column_blocks_ * row_ranges_;
    const int64_t first = begin / tasks_each;
    ForPositions(product_.batch, first, CeilDiv(end, tasks_each) - first, [&](int64_t i, Offsets offsets) {
      const int64_t base = (first + i) * tasks_each;
      for (int64_t task = std::max(begin, base) - base; task < std::min(end - base, tasks_each); ++task) {
        RunTask(offsets, task / column_blocks_ * range_rows_, task % column_blocks_ * block_columns_, tables);
      }
    });
    return absl::OkStatus();
  }

  // A strip whose every step is on another cache line crowds the cache. Copying it pays if enough tiles use it.
  bool PacksRows() const {
    constexpr int64_t kMinPanels = 6;
    return std::abs(Innermost(product_.depth).a) * sizeof(T) > 64 &&
           block_columns_ >= kMinPanels * loops_.panel_columns;
  }

  // Whether b can be read where it is, and is so compact or so little used that packing would not pay.
  bool ReadsInPlace(const BlockProduct<T>& block, const Tables& tables) const {
    constexpr int64_t kCompactBytes = 16 << 10;
    if (!tables.b_is_matrix_row || !tables.b_has_even_depth || block.columns % loops_.lanes != 0) return false;
    const int64_t step = std::abs(Innermost(product_.depth).b);
    if (rows_ > 2 * kRowsTogether && step != loops_.panel_columns) return false;
    return streams_b_ || step <= 2 * loops_.panel_columns || step * block.depth * sizeof(T) <= kCompactBytes;
  }

  void PrepareColumns(int64_t first, int64_t count, Tables& tables) const {
    if (std::exchange(tables.first_column, first) == first) return;
    ForPositions(product_.columns, first, count, [&](int64_t j, Offsets offsets) {
      tables.b_columns[j] = offsets.b;
      tables.c_columns[j] = offsets.c;
    });
    tables.b_is_matrix_row = AreEvenlySpaced(tables.b_columns, count, 1);
    for (int64_t j = 0, panel = 0; j < count; j += loops_.panel_columns) {
      tables.panel_is_contiguous[panel++] =
          AreEvenlySpaced(tables.c_columns + j, std::min(loops_.panel_columns, count - j), 1);
    }
  }

  void PrepareDepth(int64_t first, int64_t count, Tables& tables) const {
    if (std::exchange(tables.first_depth, first) == first) return;
    ForPositions(product_.depth, product_.first_depth + first, count, [&](int64_t k, Offsets offsets) {
      tables.a_depth[k] = offsets.a;
      tables.b_depth[k] = offsets.b;
    });
    tables.b_has_even_depth = AreEvenlySpaced(tables.b_depth, count, Innermost(product_.depth).b);
  }

  void RunTask(Offsets batch, int64_t first_row, int64_t first_column, Tables& tables) const {
    int64_t a_rows[kRowsTogether + kTileRows], c_rows[kRowsTogether + kTileRows];
    BlockProduct<T> block;
    block.columns = std::min(block_columns_, columns_ - first_column);
    PrepareColumns(first_column, block.columns, tables);
    block.a_rows = a_rows;
    block.c = product_.c + batch.c;
    block.c_rows = c_rows;
    block.c_columns = tables.c_columns;
    block.panel_is_contiguous = tables.panel_is_contiguous;
    const T* a = product_.a + batch.a;
    const T* b = product_.b + batch.b;
    const bool packs_rows = PacksRows();
    block.a = packs_rows ? tables.strips : a;
    const Axis step = Innermost(product_.depth);
    const bool has_even_groups = product_.depth.size() == 1 || step.size % kDepthGroup == 0;
    block.a_step = packs_rows ? kTileRows : has_even_groups ? step.a : 0;
    block.a_depth = packs_rows ? tables.strip_depth : tables.a_depth;

    block.lines_to_prefetch = CeilDiv(block_depth_ * sizeof(T) * loops_.panel_columns, 64 * block.columns);
    const int64_t end_row = std::min(rows_, first_row + range_rows_);
    for (int64_t k = 0; k < product_.depth_count; k += block_depth_) {
      block.depth = std::min(block_depth_, product_.depth_count - k);
      block.accumulate = k > 0;
      PrepareDepth(k, block.depth, tables);
      if (along_depth_) {
        loops_.pack_along_depth(b, tables.b_depth, block.depth, tables.b_columns, block.columns, tables.panels);
        block.b = tables.panels;
        block.b_step = RoundUp(block.depth, loops_.lanes);
      } else if (ReadsInPlace(block, tables)) {
        block.b = b + tables.b_depth[0] + tables.b_columns[0];
        block.b_step = Innermost(product_.depth).b;
        block.b_panel_step = loops_.panel_columns;
      } else {
        loops_.pack_columns(b, tables.b_depth, block.depth, tables.b_columns, block.columns, tables.panels);
        block.b = tables.panels;
        block.b_step = loops_.panel_columns;
        block.b_panel_step = loops_.panel_columns * block.depth;
      }
      for (int64_t row = first_row; row < end_row; row += kRowsTogether) {
        block.rows = std::min(kRowsTogether, end_row - row);
        block.rows_to_prefetch =
            Innermost(product_.depth).a == 1 ? std::min(kRowsTogether + kTileRows, end_row - row) : 0;
        ForPositions(product_.rows, row, std::max(block.rows, block.rows_to_prefetch), [&](int64_t i, Offsets offsets) {
          a_rows[i] = offsets.a;
          c_rows[i] = offsets.c;
        });
        if (packs_rows) {
          loops_.pack_rows(a, tables.a_depth, block.depth, a_rows, block.rows, tables.strips);
          for (int64_t i = 0; i < block.rows; ++i) a_rows[i] = i / kTileRows * kTileRows * block.depth + i % kTileRows;
        }
        (along_depth_ ? loops_.multiply_along_depth : loops_.multiply)(block);
      }
    }
  }

  const Context& context_;
  const TileLoops<T>& loops_;
  const Product<T>& product_;
  const double cycles_;
  const bool along_depth_;
  const int64_t batch_, rows_, columns_;
  bool streams_b_;
  int64_t block_depth_, block_columns_, range_rows_, column_blocks_, row_ranges_;
};

// The axes of the result, the outermost first.
template <typename T>
Axes ResultAxes(const Product<T>& product) {
  Axes axes = product.batch;
  axes.insert(axes.end(), product.rows.begin(), product.rows.end());
  axes.insert(axes.end(), product.columns.begin(), product.columns.end());
  std::ranges::sort(axes, std::greater(), &Axis::c);
  return axes;
}

// Multiplies one line of the result at a time. This suits what has no matrix to reuse, such as a filter for each
// channel, or a single one.
template <typename T>
absl::Status MultiplyByLines(const Context& context, Product<T> product, double cycles) {
  // Keeps a task's part of a within the cache. A multiple of every group of vectors, as the tail rounds differently.
  constexpr int64_t kTaskElements = 2048;
  if (Innermost(ResultAxes(product)).a != 1) product.SwapOperands();
  Axes outer = ResultAxes(product);
  const Axis inner = Innermost(outer);
  if (!outer.empty()) outer.pop_back();
  const int64_t pieces = CeilDiv(inner.size, kTaskElements);
  const auto multiply = TableFor<LineLoops<T>>(*context.machine).multiply;
  return context.TryEachRange(Count(outer) * pieces, cycles, [&](int64_t begin, int64_t end) {
    int64_t a_depth[kMinBlockDepth], b_depth[kMinBlockDepth];
    LineProduct<T> line = {0, 0, inner.a, inner.b, inner.c, a_depth, b_depth, false};
    for (int64_t k = 0; k == 0 || k < product.depth_count; k += kMinBlockDepth) {
      line.depth = std::min(kMinBlockDepth, product.depth_count - k);
      line.accumulate = k > 0;
      if (line.depth > 0) {
        ForPositions(product.depth, product.first_depth + k, line.depth, [&](int64_t i, Offsets offsets) {
          a_depth[i] = offsets.a;
          b_depth[i] = offsets.b;
        });
      }
      const int64_t first = begin / pieces;
      ForPositions(outer, first, CeilDiv(end, pieces) - first, [&](int64_t i, Offsets offsets) {
        const int64_t base = (first + i) * pieces;
        for (int64_t piece = std::max(begin, base) - base; piece < std::min(end - base, pieces); ++piece) {
          const int64_t start = piece * kTaskElements;
          line.count = std::min(kTaskElements, inner.size - start);
          multiply(line, product.a + offsets.a + start * inner.a, product.b + offsets.b + start * inner.b,
                   product.c + offsets.c + start * inner.c);
        }
      });
    }
    return absl::OkStatus();
  });
}

// Picks the cheapest method, and the operand that gives the columns.
template <typename T>
Method ChooseMethod(const Context& context, const Axes& axes, Product<T>& product) {
  const int64_t lanes = TableFor<LineLoops<T>>(*context.machine).lanes;
  const double batch = Count(product.batch), results = batch * Count(product.rows) * Count(product.columns);
  // A line loads both factors of every product, a vector or an element at a time.
  double loads_per_product = 2;
  for (const Axis& axis : axes) {
    if (axis.c == 1 && (axis.a | axis.b) == 1) {
      const int64_t steps = axis.size / lanes + axis.size % lanes;
      loads_per_product = 2.0 * steps / axis.size;
    }
  }
  Method best = {Method::kLines, results * (product.depth_count + 2) * loads_per_product};
  if (!std::is_floating_point_v<T> || product.depth_count == 0) return best;
  bool swaps = false;
  for (const Method::Kind kind : {Method::kTiles, Method::kInnerProducts}) {
    const auto estimate = kind == Method::kTiles ? TileCycles : InnerProductCycles;
    for (const bool swapped : {false, true}) {
      const double cycles =
          batch * (swapped ? estimate(product.columns, product.rows, product.depth, &Axis::b, &Axis::a, lanes)
                           : estimate(product.rows, product.columns, product.depth, &Axis::a, &Axis::b, lanes));
      if (cycles >= best.cycles) continue;
      best = {kind, cycles};
      swaps = swapped;
    }
  }
  if (swaps) product.SwapOperands();
  return best;
}

template <typename T>
absl::Status Multiply(const Context& context, const Product<T>& product, Method method) {
  if constexpr (std::is_floating_point_v<T>) {
    if (method.kind != Method::kLines) return TiledProduct<T>(context, product, method).Run();
  }
  return MultiplyByLines(context, product, method.cycles);
}

// Gives each of `parts` ranges of the summed positions its own dense result, and adds those up in order.
template <typename T>
absl::Status MultiplyInParts(const Context& context, const Product<T>& product, Method method, int64_t parts) {
  Product<T> dense = product;
  Axes copy;  // From a part's result, as a, to c.
  int64_t elements = 1;
  auto make_dense = [&](Axes& axes) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); elements *= axis++->size) {
      copy.insert(copy.begin(), {axis->size, elements, 0, std::exchange(axis->c, elements)});
    }
  };
  const bool batch_is_innermost = Innermost(dense.batch).c == 1 && method.kind == Method::kLines;
  if (batch_is_innermost) make_dense(dense.batch);
  if (Innermost(dense.rows).c == 1 && method.kind == Method::kLines) {
    make_dense(dense.rows);
    make_dense(dense.columns);
  } else {
    make_dense(dense.columns);
    make_dense(dense.rows);
  }
  if (!batch_is_innermost) make_dense(dense.batch);

  const int64_t part_depth = PieceSize(product.depth_count, parts, kDepthUnit);
  Scratch scratch(parts * elements * sizeof(T));
  RETURN_IF_ERROR(scratch.status());
  T* results = scratch.Take<T>(parts * elements);
  RETURN_IF_ERROR(context.TryEachRange(parts, method.cycles, [&](int64_t begin, int64_t end) {
    Product<T> part = dense;
    for (int64_t i = begin; i < end; ++i) {
      part.first_depth = i * part_depth;
      part.depth_count = std::min(part_depth, product.depth_count - part.first_depth);
      part.c = results + i * elements;
      RETURN_IF_ERROR(Multiply(context.OneThread(), part, method));
    }
    return absl::OkStatus();
  }));
  ForPositions(copy, 0, elements, [&](int64_t, Offsets offsets) {
    T sum = results[offsets.a];
    for (int64_t i = 1; i < parts; ++i) sum += results[i * elements + offsets.a];
    product.c[offsets.c] = sum;
  });
  return absl::OkStatus();
}

}  // namespace

Axes Simplified(Axes axes) {
  auto is_outside = [](const Axis& x, const Axis& y) {
    if (x.c != y.c) return x.c > y.c;
    return std::tuple(std::abs(x.a) + std::abs(x.b), x.a, x.size) >
           std::tuple(std::abs(y.a) + std::abs(y.b), y.a, y.size);
  };
  std::ranges::sort(axes, is_outside);
  Axes merged;
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    const Axis whole = {Innermost(merged).size, axis.a * axis.size, axis.b * axis.size, axis.c * axis.size};
    if (!merged.empty() && merged.back() == whole) {
      merged.back() = {whole.size * axis.size, axis.a, axis.b, axis.c};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

template <typename T>
absl::Status Contract(const Context& context, const Axes& axes, const T* a, const T* b, T* c) {
  Product<T> product(axes, a, b, c);
  const Method method = ChooseMethod(context, axes, product);
  const int64_t parts = std::min<int64_t>(kMaxParts, std::bit_floor<uint64_t>(product.depth_count / kMinPartDepth));
  if (parts > 1 && Count(product.batch) * Count(product.rows) * Count(product.columns) <= kMaxElementsForSplitSums) {
    return MultiplyInParts(context, product, method, parts);
  }
  return Multiply(context, product, method);
}

template absl::Status Contract(const Context&, const Axes&, const float*, const float*, float*);
template absl::Status Contract(const Context&, const Axes&, const double*, const double*, double*);
template absl::Status Contract(const Context&, const Axes&, const uint32_t*, const uint32_t*, uint32_t*);
template absl::Status Contract(const Context&, const Axes&, const uint64_t*, const uint64_t*, uint64_t*);

}  // namespace xla::kernels
