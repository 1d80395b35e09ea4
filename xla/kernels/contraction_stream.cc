// Multiplies a few rows by a large matrix at the speed of memory. Threads share the depth, so that each reads whole
// rows of the matrix, and their sums are merged afterwards.
#include <algorithm>
#include <bit>
#include <cstring>

#include "xla/base/status.h"
#include "xla/kernels/contraction_product.h"

namespace xla::kernels::contraction {
namespace {

constexpr int64_t kMinRunBytes = 8 << 10;  // Of a row in one task. Shorter ones slow the hardware's prefetcher down.
// What a task reads for each sum, which it must clear and merge: usually, and at least if tasks would be few.
constexpr int64_t kBytesPerSum = 768;
constexpr int64_t kMinBytesPerSum = 192;
constexpr int64_t kFewTasks = 8;
constexpr int64_t kMinTaskBytes = 64 << 10;
// Of a task. Fewer would not repay reading the matrix again, and four or fewer add up in another order.
constexpr int64_t kMinRangeRows = 2 * kTileRows;

// With more rows, arithmetic takes over from memory as the limit.
int64_t SlabDepth(int64_t rows) {
  return std::clamp<int64_t>(std::bit_ceil<uint64_t>(2 * rows), kStreamDepth, kMaxSlabDepth);
}

class StreamedProduct {
 public:
  StreamedProduct(const Product& product, const Context& context, double cycles)
      : kernel_(product.kernel),
        product_(product),
        word_bytes_(product.c.element_bytes()),
        rows_(Count(product.rows)),
        even_rows_(RoundUp(rows_, 2)),
        column_(product.columns[0]) {
    const int64_t bytes = product.b.element_bytes();
    CutColumns(
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(1, column_.size * bytes / kMinRunBytes))));
    const auto parts_for = [&](int64_t bytes_per_sum) -> int64_t {
      return std::bit_floor<uint64_t>(product.depth_count * bytes /
                                      std::max(bytes_per_sum * rows_, kMinTaskBytes / block_columns_));
    };
    const int64_t parts =
        std::max({int64_t{1}, parts_for(kBytesPerSum),
                  std::min(parts_for(kMinBytesPerSum), kFewTasks / (Count(product.batch) * blocks_))});
    part_depth_ = PieceSize(product.depth_count, parts, kStreamDepth);
    parts_ = CeilDiv(product.depth_count, part_depth_);
    // Unlike the depth, the columns can be cut for the threads without changing a bit.
    const int64_t for_cache = CeilDiv(rows_ * column_.size * word_bytes_, context.machine->level2_bytes / 4);
    const int64_t tasks = Count(product.batch) * (context.part.count > 1 ? 1 : parts_);
    CutColumns(RoundUp(std::max(blocks_, for_cache), std::max<int64_t>(1, context.ThreadsFor(cycles) / tasks)));
    // So can the rows, for the threads that are still without a task.
    ranges_ = std::max<int64_t>(1, std::min(context.ThreadsFor(cycles) / (tasks * blocks_), rows_ / kMinRangeRows));
    // Rows of sums that are a multiple of a page apart would crowd one set of the cache.
    sums_step_ = block_columns_ + kDepthUnit;
  }

  absl::Status Run(const Context& context, double cycles) const {
    const int64_t units = Count(product_.batch) * blocks_, bytes = parts_ > 1 ? units * parts_ * SumsBytes() : 0;
    Scratch scratch(bytes);
    RETURN_IF_ERROR(scratch.status());
    std::byte* sums = scratch.Take<std::byte>(bytes);
    // A part cannot wait for the others, so it takes all the depth of its units.
    const int64_t first = context.part.Begin(units), own = context.part.End(units) - first;
    const Context threads = {context.machine, context.thread_pool};
    RETURN_IF_ERROR(threads.TryEachRange(own * parts_ * ranges_, cycles, [&](int64_t begin, int64_t end) {
      return Multiply(first * parts_ * ranges_ + begin, first * parts_ * ranges_ + end, sums);
    }));
    if (parts_ == 1) return absl::OkStatus();
    const int64_t pieces = CeilDiv(block_columns_, kMergedTogether);
    threads.ForEachRange(own * rows_ * pieces, static_cast<double>(bytes) / context.machine->written_bytes_per_cycle,
                         [&](int64_t begin, int64_t end) {
                           for (int64_t i = begin; i < end; ++i) {
                             const int64_t unit = first + i / pieces / rows_;
                             Merge(unit, i / pieces % rows_, i % pieces * kMergedTogether, kMergedTogether,
                                   sums + unit * parts_ * SumsBytes());
                           }
                         });
    return absl::OkStatus();
  }

 private:
  void CutColumns(int64_t blocks) {
    block_columns_ = PieceSize(column_.size, blocks, kStreamColumns);
    // The last block must fill a step.
    while (FloorMod(column_.size - 1, block_columns_) + 1 < kStreamColumns) block_columns_ += kStreamColumns;
    blocks_ = CeilDiv(column_.size, block_columns_);
  }

  // A unit is a block of columns of one product in the batch.
  int64_t ColumnsOf(int64_t unit) const {
    return std::min(block_columns_, column_.size - unit % blocks_ * block_columns_);
  }

  int64_t SumsBytes() const { return even_rows_ * sums_step_ * word_bytes_; }

  // A task that has all of the depth keeps its sums to itself, and stores them while they are in its cache.
  absl::Status Multiply(int64_t begin, int64_t end, std::byte* shared_sums) const {
    const int64_t block_depth = PieceSize(part_depth_, CeilDiv(part_depth_, kMaxBlockDepth), kMaxSlabDepth);
    const int64_t a_step = block_depth / kernel_.group + kernel_.lanes, a_bytes = even_rows_ * a_step * word_bytes_;
    const int64_t row_bytes = block_columns_ * product_.b.element_bytes(), own_bytes = parts_ == 1 ? SumsBytes() : 0;
    Scratch scratch(a_bytes + row_bytes + own_bytes + (rows_ + 2 * block_depth) * sizeof(int64_t));
    RETURN_IF_ERROR(scratch.status());
    auto *a = scratch.Take<std::byte>(a_bytes), *zeros = scratch.Take<std::byte>(row_bytes),
         *own_sums = scratch.Take<std::byte>(own_bytes);
    auto *a_rows = scratch.Take<int64_t>(rows_), *a_depth = scratch.Take<int64_t>(block_depth),
         *b_depth = scratch.Take<int64_t>(block_depth);
    ForPositions(product_.rows, 0, rows_, [&](int64_t i, Offsets offsets) { a_rows[i] = offsets.a; });
    std::memset(a + rows_ * a_step * word_bytes_, 0, (even_rows_ - rows_) * a_step * word_bytes_);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task / ranges_, unit = part / parts_, first = part % parts_ * part_depth_,
                    last = std::min(first + part_depth_, product_.depth_count);
      const Part range = {task % ranges_, ranges_};
      const int64_t first_row = 2 * range.Begin(even_rows_ / 2), end_row = 2 * range.End(even_rows_ / 2);
      const int64_t rows = std::min(end_row, rows_) - first_row, sums_offset = first_row * sums_step_ * word_bytes_;
      const Offsets batch = OffsetsAt(product_.batch, unit / blocks_);
      std::byte* sums = parts_ == 1 ? own_sums : shared_sums + part * SumsBytes();
      std::memset(sums + sums_offset, 0, (end_row - first_row) * sums_step_ * word_bytes_);
      std::byte* own_a = a + first_row * a_step * word_bytes_;
      for (int64_t k = first; k < last; k += block_depth) {
        const int64_t depth = std::min(block_depth, last - k);
        ForPositions(product_.depth, k, depth, [&](int64_t i, Offsets offsets) {
          a_depth[i] = offsets.a;
          b_depth[i] = offsets.b;
        });
        if (depth % kStreamDepth != 0) {
          std::memset(a, 0, a_bytes);
          std::memset(zeros, 0, row_bytes);
        }
        kernel_.packers[static_cast<int>(product_.a.element)].lines(
            {product_.a.At(batch.a), a_rows + first_row, rows, a_depth, depth}, own_a, a_step);
        kernel_.stream[static_cast<int>(product_.b.element)](
            {rows, ColumnsOf(unit), depth, SlabDepth(rows_), own_a, a_step,
             product_.b.At(batch.b + unit % blocks_ * block_columns_), b_depth, zeros, sums + sums_offset, sums_step_,
             k + depth == product_.depth_count});
      }
      for (int64_t row = first_row; row < first_row + rows && parts_ == 1; ++row)
        Merge(unit, row, 0, block_columns_, sums);
    }
    return absl::OkStatus();
  }

  // Stores up to `count` results of a row, from the unit's sums.
  void Merge(int64_t unit, int64_t row, int64_t first, int64_t count, const std::byte* sums) const {
    const int64_t columns = ColumnsOf(unit), end = std::min(first + count, columns);
    const int64_t c = OffsetsAt(product_.batch, unit / blocks_).c + OffsetsAt(product_.rows, row).c +
                      unit % blocks_ * block_columns_ * column_.c;
    const auto merge = [&](int64_t begin, int64_t length, int64_t moved) {
      const std::byte* parts = sums + (row * sums_step_ + begin + moved) * word_bytes_;
      if (length > 0)
        kernel_.merge({parts, parts_, even_rows_ * sums_step_, length, product_.c.At(c + begin * column_.c), column_.c,
                       product_.accumulates});
    };
    const int64_t whole = std::min(end, columns - columns % kStreamColumns);
    merge(first, whole - first, 0);
    merge(std::max(whole, first), end - std::max(whole, first), RoundUp(columns, kStreamColumns) - columns);
  }

  const Microkernel& kernel_;
  const Product& product_;
  const int64_t word_bytes_, rows_, even_rows_;
  const Axis column_;
  int64_t blocks_, block_columns_, parts_, part_depth_, ranges_, sums_step_;
};

}  // namespace

absl::Status MultiplyByStreaming(const Context& context, const Product& product, double cycles) {
  return StreamedProduct(product, context, cycles).Run(context, cycles);
}

}  // namespace xla::kernels::contraction
