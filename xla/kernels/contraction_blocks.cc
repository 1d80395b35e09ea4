// Cuts a product into tasks and into blocks that stay in the caches, and packs those for the microkernel.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>

#include "xla/base/status.h"
#include "xla/kernels/contraction_product.h"
#include "xla/kernels/instruction_set.h"
#include "xla/machine/machine.h"

namespace xla::kernels::contraction {
namespace {

constexpr int64_t kMaxBlockColumns = 1024;
constexpr int64_t kMaxCachedRows = 256;
// Rows whose offsets are worked out, and which are packed, together: whole tiles and whole cache lines. The last ones
// take in up to two more.
constexpr int64_t kRowsTogether = 8 * kTileRows;
constexpr int64_t kMaxRowsTogether = kRowsTogether + kTileRows;

// Whether the offsets of `count` positions of `axes`, from `first` on, go up by `step`. `offsets` is their table for
// the array whose strides are `stride`.
bool AreEvenlySpaced(const Axes& axes, int64_t Axis::* stride, int64_t first, int64_t count, const int64_t* offsets,
                     int64_t step) {
  const Axis inner = Innermost(axes);
  // Within a run, every step is the axis's own.
  const int64_t skipped = inner.*stride == step ? inner.size : 1;
  for (int64_t i = skipped - (first < skipped ? first : first % skipped); i < count; i += skipped) {
    if (offsets[i] - offsets[i - 1] != step) return false;
  }
  return true;
}

// A task is a range of rows and a block of columns of one product in the batch. The columns are first cut evenly into
// bands for the threads, and those into blocks for the cache.
class TiledProduct {
 public:
  TiledProduct(const Context& context, const Product& product, bool along_depth, double cycles)
      : context_(context),
        kernel_(product.kernel),
        product_(product),
        cycles_(cycles),
        along_depth_(along_depth),
        word_bytes_(product.c.element_bytes()),
        batch_(Count(product.batch)),
        rows_(Count(product.rows)),
        columns_(Count(product.columns)) {
    ChooseTasks(ChooseBlocks());
    rows_layout_ = ChooseRowsLayout();
    int64_t span = 1;
    for (const Axes* axes : {&product.columns, &product.depth}) {
      for (const Axis& axis : *axes) span += (axis.size - 1) * std::abs(axis.b);
    }
    b_overlaps_ = 2 * span <= columns_ * Count(product.depth);
  }

  absl::Status Run() const {
    return context_.TryEachRange(batch_ * column_blocks_ * row_ranges_, cycles_,
                                 [&](int64_t begin, int64_t end) { return RunTasks(begin, end); });
  }

 private:
  enum class RowsLayout : uint8_t { kInPlace, kPairsInPlace, kLines, kStrips, kPanels };

  // The offsets of a block's columns and summed positions, which the products of a batch share.
  struct Tables {
    int64_t first_column = -1, first_depth = -1;
    int64_t *b_columns, *c_columns, *a_depth, *b_depth, *packed_depth;
    bool* panel_is_contiguous;
    int64_t b_panel_step;  // If b's columns lie in evenly spaced panels; or else 0.
    bool a_has_even_depth, b_has_even_depth;
    std::byte *panels, *packed_rows;
    const void** upcoming;  // Its lines end where those of an idle tile start.
  };

  // Sets the depth of a block, and returns the most panels that it may have. The depth decides the order of the sums,
  // so it does not depend on the threads.
  int64_t ChooseBlocks() {
    const Machine& machine = *context_.machine;
    int64_t words = machine.level2_bytes / 2 / word_bytes_;
    const int64_t depth = std::clamp(words / columns_, kMinBlockDepth, kMaxBlockDepth);
    // Few rows stay in the cache themselves. Smaller blocks leave room for them, and for the block that comes next.
    if (rows_ <= kMaxCachedRows) words /= 2;
    block_depth_ = PieceSize(product_.depth_count, CeilDiv(product_.depth_count, depth * kernel_.group), kDepthUnit);
    block_words_ = block_depth_ / kernel_.group;
    const int64_t panels = std::min(words / block_words_, kMaxBlockColumns) / kernel_.panel_columns;
    return std::max<int64_t>(panels, along_depth_ ? columns_ : 2);
  }

  // Finds the cut that finishes first. Each range of rows packs b again, and each block of columns reads a again.
  void ChooseTasks(int64_t max_block_panels) {
    // What packing a column and fetching a row cost, in multiply-adds of a whole tile row or column.
    constexpr int64_t kPackingRows = 8;
    // Threads that write parts of one row also take cache lines from each other, which a shallow product feels.
    constexpr int64_t kSharingProducts = 4096;
    const int64_t threads = context_.ThreadsFor(cycles_), width = kernel_.panel_columns;
    const int64_t panels = CeilDiv(columns_, width);
    double best = std::numeric_limits<double>::infinity();
    for (int64_t bands = 1; bands <= std::min(threads, panels); ++bands) {
      const int64_t band_panels = CeilDiv(panels, bands), blocks = CeilDiv(band_panels, max_block_panels);
      if (CeilDiv(panels, band_panels) < bands) continue;
      const int64_t block_columns = CeilDiv(band_panels, blocks) * width;
      for (const int64_t ranges : {int64_t{1}, std::max<int64_t>(1, threads / (batch_ * bands)), threads}) {
        const int64_t rows = PieceSize(rows_, ranges, 2);
        const int64_t share = CeilDiv(batch_ * bands * blocks * CeilDiv(rows_, rows), threads);
        const int64_t columns =
            share / blocks * std::min(band_panels * width, columns_) + share % blocks * block_columns;
        const int64_t sharing = ranges < threads && bands * blocks > 1 ? kSharingProducts / product_.depth_count : 0;
        const double time = static_cast<double>(std::min(rows, rows_) + kPackingRows) *
                            static_cast<double>(columns + share * (kernel_.lanes + sharing));
        if (time >= best) continue;
        best = time;
        band_columns_ = band_panels * width;
        band_blocks_ = blocks;
        block_columns_ = block_columns;
        column_blocks_ = bands * blocks;
        range_rows_ = rows;
      }
    }
    row_ranges_ = CeilDiv(rows_, range_rows_);
  }

  // Whether a's neighbours along the depth make aligned words as they lie.
  bool HoldsPairs() const {
    const auto is_even = [](const Axis& axis) { return axis.a % 2 == 0; };
    const Axis step = Innermost(product_.depth);
    return kernel_.group == 2 && product_.a.element_bytes() == 2 && step.a == 1 && step.size % 2 == 0 &&
           reinterpret_cast<uintptr_t>(product_.a.data) % word_bytes_ == 0 &&
           std::ranges::all_of(product_.batch, is_even) && std::ranges::all_of(product_.rows, is_even) &&
           std::all_of(product_.depth.begin(), product_.depth.end() - 1, is_even);
  }

  // A strip whose every step is on another cache line crowds the cache. Copying it pays if enough tiles use it.
  RowsLayout ChooseRowsLayout() const {
    const int64_t step = std::abs(Innermost(product_.depth).a);
    if (HoldsPairs()) return RowsLayout::kPairsInPlace;
    if (kernel_.group == 2 && step != 1 && Innermost(product_.rows).a == 1) return RowsLayout::kPanels;
    if (!product_.HoldsWords(product_.a))
      return step == 1 || kernel_.group > 1 ? RowsLayout::kLines : RowsLayout::kStrips;
    const bool is_crowded = step * word_bytes_ > context_.machine->cache_line_bytes;
    return is_crowded && !product_.ReadsRowsInPlace(block_columns_ / kernel_.lanes, *context_.machine)
               ? RowsLayout::kStrips
               : RowsLayout::kInPlace;
  }

  bool PacksRows() const { return rows_layout_ != RowsLayout::kInPlace && rows_layout_ != RowsLayout::kPairsInPlace; }
  int64_t PackedRowStep() const { return block_words_ + kernel_.lanes; }
  int64_t MaxUpcoming() const {
    return 2 * block_columns_ * block_words_ * word_bytes_ / context_.machine->cache_line_bytes;
  }

  absl::Status RunTasks(int64_t begin, int64_t end) const {
    const int64_t panel_bytes = block_columns_ * block_words_ * word_bytes_;
    const int64_t row_bytes = RoundUp(kMaxRowsTogether, kernel_.panel_columns) * PackedRowStep() * word_bytes_;
    const int64_t idle_lines = block_words_ / kDepthGroup;
    Scratch scratch(panel_bytes + row_bytes +
                    (3 * (block_columns_ + block_depth_ + 2 * kMaxExtraOffsets) + MaxUpcoming() + idle_lines) *
                        sizeof(int64_t));
    RETURN_IF_ERROR(scratch.status());
    Tables tables;
    tables.panels = scratch.Take<std::byte>(panel_bytes);
    tables.packed_rows = scratch.Take<std::byte>(row_bytes);
    for (int64_t** table : {&tables.b_columns, &tables.c_columns})
      *table = scratch.Take<int64_t>(block_columns_ + kMaxExtraOffsets);
    for (int64_t** table : {&tables.a_depth, &tables.b_depth, &tables.packed_depth}) {
      *table = scratch.Take<int64_t>(block_depth_ + kMaxExtraOffsets);
    }
    tables.upcoming = scratch.Take<const void*>(MaxUpcoming() + idle_lines) + MaxUpcoming();
    std::fill_n(tables.upcoming, idle_lines, tables.upcoming);
    tables.panel_is_contiguous = scratch.Take<bool>(block_columns_);
    if (PacksRows())
      FillOffsets(0,
                  rows_layout_ == RowsLayout::kStrips   ? kTileRows
                  : rows_layout_ == RowsLayout::kPanels ? kernel_.panel_columns
                                                        : 1,
                  block_words_, tables.packed_depth);

    // Rows are the outer part of a task's number, as they are for the kernels that made a and that will read c.
    const int64_t tasks_each = column_blocks_ * row_ranges_;
    const int64_t first = begin / tasks_each;
    ForPositions(product_.batch, first, CeilDiv(end, tasks_each) - first, [&](int64_t i, Offsets offsets) {
      const int64_t base = (first + i) * tasks_each;
      for (int64_t task = std::max(begin, base) - base; task < std::min(end - base, tasks_each); ++task) {
        const int64_t block = task % column_blocks_, band = block / band_blocks_ * band_columns_;
        const int64_t column = band + block % band_blocks_ * block_columns_;
        const int64_t columns = std::min({column + block_columns_, band + band_columns_, columns_}) - column;
        if (columns > 0) RunTask(offsets, task / column_blocks_ * range_rows_, column, columns, tables);
      }
    });
    return absl::OkStatus();
  }

  // Whether b can be read where it is, and is packed already, or so compact or little used that packing would not pay.
  bool ReadsInPlace(const BlockProduct& block, const Tables& tables) const {
    const int64_t read_together = kernel_.multiply_along_depth ? kernel_.lanes : kernel_.panel_columns;
    if (!product_.HoldsWords(product_.b) || tables.b_panel_step == 0 || !tables.b_has_even_depth ||
        block.columns % read_together != 0) {
      return false;
    }
    const int64_t step = std::abs(Innermost(product_.depth).b);
    if (rows_ > 2 * kRowsTogether && step != kernel_.panel_columns) return false;
    return step <= 2 * kernel_.panel_columns || step * block.depth * word_bytes_ <= context_.machine->level1_bytes / 2;
  }

  bool CanPackInPassing(const BlockProduct& block, const Tables& tables) const {
    return kernel_.packs_in_passing && product_.HoldsWords(product_.b) && tables.b_has_even_depth &&
           tables.b_panel_step == kernel_.panel_columns && block.columns % kernel_.panel_columns == 0 &&
           block.a_step == 1 && block.depth >= kDepthGroup && block.rows >= 2 * kTileRows;
  }

  void FillOffsets(int64_t first, int64_t step, int64_t count, int64_t* to) const {
    constexpr int64_t kShortRun = 4;  // The tables have room for a whole vector after their last entry.
    if (count > kShortRun) return fill_offsets_(first, step, count, to);
    for (int64_t i = 0; i < kShortRun; ++i) to[i] = first + i * step;
  }

  void PrepareColumns(int64_t first, int64_t count, Tables& tables) const {
    if (std::exchange(tables.first_column, first) == first) return;
    const Axis column = Innermost(product_.columns);
    ForRuns(product_.columns, first, count, [&](int64_t j, Offsets offsets, int64_t length) {
      FillOffsets(offsets.b, column.b, length, tables.b_columns + j);
      FillOffsets(offsets.c, column.c, length, tables.c_columns + j);
    });
    const int64_t width = kernel_.panel_columns;
    tables.b_panel_step = count > width ? tables.b_columns[width] - tables.b_columns[0] : width;
    for (int64_t j = 0, panel = 0; j < count; j += width, ++panel) {
      const auto is_contiguous = [&](int64_t Axis::* stride, const int64_t* offsets) {
        return AreEvenlySpaced(product_.columns, stride, first + j, std::min(width, count - j), offsets + j, 1);
      };
      tables.panel_is_contiguous[panel] = is_contiguous(&Axis::c, tables.c_columns);
      if (tables.b_columns[j] != tables.b_columns[0] + panel * tables.b_panel_step ||
          !is_contiguous(&Axis::b, tables.b_columns)) {
        tables.b_panel_step = 0;
      }
    }
  }

  void PrepareDepth(int64_t first, int64_t count, Tables& tables) const {
    if (std::exchange(tables.first_depth, first) == first) return;
    const Axis step = Innermost(product_.depth);
    first += product_.first_depth;
    ForRuns(product_.depth, first, count, [&](int64_t k, Offsets offsets, int64_t length) {
      FillOffsets(offsets.a, step.a, length, tables.a_depth + k);
      FillOffsets(offsets.b, step.b, length, tables.b_depth + k);
    });
    tables.a_has_even_depth = AreEvenlySpaced(product_.depth, &Axis::a, first, count, tables.a_depth, step.a);
    for (int64_t k = 0; rows_layout_ == RowsLayout::kPairsInPlace && k < count / 2; ++k)
      tables.a_depth[k] = tables.a_depth[2 * k] / 2;
    tables.b_has_even_depth = AreEvenlySpaced(product_.depth, &Axis::b, first, count, tables.b_depth, step.b);
  }

  // Lists the cache lines of the block of b that follows this one, taking it to have the same form. A wrong guess only
  // wastes the prefetches.
  Upcoming ListUpcoming(const Block& block, int64_t first_column, int64_t k, const Tables& tables) const {
    Upcoming upcoming = {tables.upcoming, tables.upcoming};
    const bool is_last = k + block.depth == product_.depth_count;
    // The hardware follows panels by itself.
    if (along_depth_ || b_overlaps_ || tables.b_panel_step > kernel_.panel_columns ||
        (is_last && first_column + block.count == columns_))
      return upcoming;
    const int64_t shift = OffsetsAt(product_.depth, product_.first_depth + (is_last ? 0 : k + block.depth)).b +
                          OffsetsAt(product_.columns, first_column + (is_last ? block.count : 0)).b - block.lines[0] -
                          block.depths[0];
    // In the order of memory. The inner of the two directions has an entry for each line, and one for its end.
    const int64_t bytes = product_.b.element_bytes(), line = context_.machine->cache_line_bytes / bytes;
    absl::Span<const int64_t> outer(block.depths, block.depth), inner(block.lines, block.count);
    if (Innermost(product_.columns).b != 1) std::swap(outer, inner);
    const int64_t lines = (CeilDiv(std::ssize(inner), line) + 1) * std::ssize(outer);
    if (lines > MaxUpcoming()) return upcoming;
    const void** to = tables.upcoming - lines;
    upcoming.next = to;
    for (const int64_t offset : outer) {
      const std::byte* first = static_cast<const std::byte*>(block.data) + (shift + offset) * bytes;
      for (int64_t j = 0; j < std::ssize(inner); j += line) *to++ = first + inner[j] * bytes;
      *to++ = first + inner.back() * bytes;
    }
    return upcoming;
  }

  void PlaceColumns(const Block& columns, BlockProduct& block, const Tables& tables) const {
    const void* first = static_cast<const std::byte*>(columns.data) +
                        (columns.depths[0] + columns.lines[0]) * product_.b.element_bytes();
    const Packers& pack = kernel_.packers[static_cast<int>(product_.b.element)];
    block.b = tables.panels;
    if (along_depth_) {
      const int64_t rest = columns.depth % kernel_.lanes, whole = columns.depth - rest;
      block.b_step = RoundUp(columns.depth, kernel_.lanes);
      pack.lines({columns.data, columns.lines, columns.count, columns.depths, whole}, tables.panels, block.b_step);
      for (int64_t j = 0; j < columns.count && rest > 0; ++j)
        std::memset(tables.panels + (j * block.b_step + whole) * word_bytes_, 0, kernel_.lanes * word_bytes_);
      pack.lines({columns.data, columns.lines, columns.count, columns.depths + whole, rest},
                 tables.panels + (block.b_step - rest) * word_bytes_, block.b_step);
    } else if (ReadsInPlace(block, tables)) {
      block.b = first;
      block.b_step = Innermost(product_.depth).b;
      block.b_panel_step = tables.b_panel_step;
    } else {
      if (CanPackInPassing(block, tables)) {
        block.unpacked = first;
        block.unpacked_step = Innermost(product_.depth).b;
      } else {
        pack.panels(columns, tables.panels);
      }
      block.b_step = kernel_.panel_columns;
      block.b_panel_step = kernel_.panel_columns * block.depth;
    }
  }

  // Afterwards `offsets` are those of the packed rows.
  void PackRows(const Block& rows, int64_t* offsets, const Tables& tables) const {
    const Packers& pack = kernel_.packers[static_cast<int>(product_.a.element)];
    if (rows_layout_ == RowsLayout::kLines) {
      pack.lines(rows, tables.packed_rows, PackedRowStep());
      for (int64_t i = 0; i < rows.count; ++i) offsets[i] = i * PackedRowStep();
    } else if (rows_layout_ == RowsLayout::kPanels) {
      pack.panels(rows, tables.packed_rows);
      const int64_t width = kernel_.panel_columns, words = CeilDiv(rows.depth, kernel_.group);
      for (int64_t first = 0; first < rows.count; first += width)
        FillOffsets(first * words, 1, std::min(width, rows.count - first), offsets + first);
    } else {
      pack.strips(rows, tables.packed_rows);
      for (int64_t i = 0; i < rows.count; ++i) offsets[i] = i / kTileRows * kTileRows * rows.depth + i % kTileRows;
    }
  }

  void RunTask(Offsets batch, int64_t first_row, int64_t first_column, int64_t columns, Tables& tables) const {
    int64_t a_rows[kMaxRowsTogether + kMaxExtraOffsets], c_rows[kMaxRowsTogether + kMaxExtraOffsets];
    BlockProduct block = {};
    block.columns = columns;
    PrepareColumns(first_column, block.columns, tables);
    block.a_rows = a_rows;
    block.c = product_.c.At(batch.c);
    block.c_rows = c_rows;
    block.c_columns = tables.c_columns;
    block.panel_is_contiguous = tables.panel_is_contiguous;
    const std::byte* a = product_.a.At(batch.a);
    const bool packs_rows = PacksRows();
    const int shift = rows_layout_ == RowsLayout::kPairsInPlace;  // From a's elements to words.
    const Axis step = Innermost(product_.depth);
    block.a = packs_rows ? tables.packed_rows : a;
    block.a_depth = packs_rows ? tables.packed_depth : tables.a_depth;
    block.lines_to_prefetch =
        CeilDiv(block_words_ * word_bytes_ * kernel_.panel_columns, context_.machine->cache_line_bytes * block.columns);

    const int64_t end_row = std::min(rows_, first_row + range_rows_);
    for (int64_t k = 0; k < product_.depth_count; k += block_depth_) {
      const int64_t depth = std::min(block_depth_, product_.depth_count - k);
      block.depth = CeilDiv(depth, kernel_.group);
      block.accumulate = k > 0 || product_.accumulates;
      PrepareDepth(k, depth, tables);
      const bool has_even_groups = tables.a_has_even_depth || step.size % (kDepthGroup << shift) == 0;
      block.a_step = packs_rows ? tables.packed_depth[1] : has_even_groups ? step.a : 0;
      const Block b = {product_.b.At(batch.b), tables.b_columns, block.columns, tables.b_depth, depth};
      block.rows = end_row - first_row;
      PlaceColumns(b, block, tables);
      Upcoming idle = {tables.upcoming, tables.upcoming}, upcoming = ListUpcoming(b, first_column, k, tables);
      // As late as will do, since the lines would be evicted again.
      const int64_t lines_per_strip = CeilDiv(columns, kernel_.panel_columns) * CeilDiv(block.depth, kDepthGroup);
      const int64_t prefetching_rows = (upcoming.end - upcoming.next) / lines_per_strip * kTileRows + kRowsTogether;
      for (int64_t row = first_row; row < end_row; row += block.rows) {
        const int64_t left = end_row - row;
        block.rows = left <= kRowsTogether + 2 ? left : kRowsTogether;
        block.rows_to_prefetch = step.a == 1 && !packs_rows ? std::min(kMaxRowsTogether, left) : 0;
        block.upcoming = left <= prefetching_rows ? &upcoming : &idle;
        ForRuns(product_.rows, row, std::max(block.rows, block.rows_to_prefetch),
                [&](int64_t i, Offsets offsets, int64_t length) {
                  FillOffsets(offsets.a >> shift, Innermost(product_.rows).a >> shift, length, a_rows + i);
                  FillOffsets(offsets.c, Innermost(product_.rows).c, length, c_rows + i);
                });
        if (packs_rows) PackRows({a, a_rows, block.rows, tables.a_depth, depth}, a_rows, tables);
        (along_depth_ ? kernel_.multiply_along_depth : kernel_.multiply)(block);
        block.unpacked = nullptr;
      }
    }
  }

  const Context& context_;
  const Microkernel& kernel_;
  const Product& product_;
  const decltype(Microkernels::fill_offsets) fill_offsets_ = TableFor<Microkernels>(*context_.machine).fill_offsets;
  const double cycles_;
  const bool along_depth_;
  const int64_t word_bytes_, batch_, rows_, columns_;
  RowsLayout rows_layout_;
  bool b_overlaps_;  // As windows do, so that most of a block is in the cache already.
  int64_t block_depth_, block_words_, block_columns_, band_columns_, band_blocks_, range_rows_, column_blocks_,
      row_ranges_;
};

}  // namespace

absl::Status MultiplyByTiles(const Context& context, const Product& product, bool along_depth, double cycles) {
  return TiledProduct(context, product, along_depth, cycles).Run();
}

}  // namespace xla::kernels::contraction
