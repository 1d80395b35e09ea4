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
constexpr int64_t kMergedTogether = 1024;

class StreamedProduct {
 public:
  StreamedProduct(const Product& product, int64_t threads)
      : kernel_(product.kernel),
        product_(product),
        word_bytes_(product.c.element_bytes()),
        rows_(Count(product.rows)),
        column_(product.columns[0]) {
    const int64_t bytes = product.b.element_bytes();
    CutColumns(
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(1, column_.size * bytes / kMinRunBytes))));
    const auto parts_for = [&](int64_t bytes_per_sum) -> int64_t {
      return std::bit_floor<uint64_t>(product.depth_count * bytes /
                                      std::max(bytes_per_sum * rows_, kMinTaskBytes / block_columns_));
    };
    const int64_t parts = std::max(
        {parts_for(kBytesPerSum), std::min(parts_for(kMinBytesPerSum), kFewTasks / (Count(product.batch) * blocks_)),
         static_cast<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(product.depth_count, kMaxBlockDepth)))});
    part_depth_ = PieceSize(product.depth_count, parts, kStreamDepth);
    parts_ = CeilDiv(product.depth_count, part_depth_);
    // Unlike the depth, the columns can be cut for the threads without changing a bit.
    CutColumns(std::max(blocks_, threads / (Count(product.batch) * parts_)));
    // Rows of sums that are a multiple of a page apart would crowd one set of the cache.
    sums_step_ = block_columns_ + kDepthUnit;
  }

  absl::Status Run(const Context& context, double cycles) const {
    const int64_t units = Count(product_.batch) * blocks_, bytes = units * parts_ * rows_ * sums_step_ * word_bytes_;
    Scratch scratch(bytes);
    RETURN_IF_ERROR(scratch.status());
    std::byte* sums = scratch.Take<std::byte>(bytes);
    RETURN_IF_ERROR(context.TryEachRange(units * parts_, cycles,
                                         [&](int64_t begin, int64_t end) { return Multiply(begin, end, sums); }));
    const int64_t pieces = CeilDiv(block_columns_, kMergedTogether);
    context.ForEachRange(units * rows_ * pieces, static_cast<double>(bytes) / context.machine->written_bytes_per_cycle,
                         [&](int64_t begin, int64_t end) {
                           for (int64_t i = begin; i < end; ++i)
                             Merge(i / pieces / rows_, i / pieces % rows_, i % pieces * kMergedTogether, sums);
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

  absl::Status Multiply(int64_t begin, int64_t end, std::byte* sums) const {
    const int64_t a_step = part_depth_ / kernel_.group + kernel_.lanes, a_bytes = rows_ * a_step * word_bytes_;
    const int64_t row_bytes = block_columns_ * product_.b.element_bytes(),
                  sums_bytes = rows_ * sums_step_ * word_bytes_;
    Scratch scratch(a_bytes + row_bytes + (rows_ + 2 * part_depth_) * sizeof(int64_t));
    RETURN_IF_ERROR(scratch.status());
    auto *a = scratch.Take<std::byte>(a_bytes), *zeros = scratch.Take<std::byte>(row_bytes);
    auto *a_rows = scratch.Take<int64_t>(rows_), *a_depth = scratch.Take<int64_t>(part_depth_),
         *b_depth = scratch.Take<int64_t>(part_depth_);
    ForPositions(product_.rows, 0, rows_, [&](int64_t i, Offsets offsets) { a_rows[i] = offsets.a; });
    for (int64_t task = begin; task < end; ++task) {
      const int64_t unit = task / parts_, first = task % parts_ * part_depth_,
                    depth = std::min(part_depth_, product_.depth_count - first);
      const Offsets batch = OffsetsAt(product_.batch, unit / blocks_);
      ForPositions(product_.depth, first, depth, [&](int64_t k, Offsets offsets) {
        a_depth[k] = offsets.a;
        b_depth[k] = offsets.b;
      });
      if (depth % kStreamDepth != 0) {
        std::memset(a, 0, a_bytes);
        std::memset(zeros, 0, row_bytes);
      }
      kernel_.packers[static_cast<int>(product_.a.element)].lines(
          {product_.a.At(batch.a), a_rows, rows_, a_depth, depth}, a, a_step);
      std::byte* own = sums + task * sums_bytes;
      std::memset(own, 0, sums_bytes);
      kernel_.stream[static_cast<int>(product_.b.element)]({rows_, ColumnsOf(unit), depth, a, a_step,
                                                            product_.b.At(batch.b + unit % blocks_ * block_columns_),
                                                            b_depth, zeros, own, sums_step_});
    }
    return absl::OkStatus();
  }

  void Merge(int64_t unit, int64_t row, int64_t first, const std::byte* sums) const {
    const int64_t columns = ColumnsOf(unit), end = std::min(first + kMergedTogether, columns);
    const int64_t c = OffsetsAt(product_.batch, unit / blocks_).c + OffsetsAt(product_.rows, row).c +
                      unit % blocks_ * block_columns_ * column_.c;
    const auto merge = [&](int64_t begin, int64_t count, int64_t moved) {
      const std::byte* parts = sums + ((unit * parts_ * rows_ + row) * sums_step_ + begin + moved) * word_bytes_;
      if (count > 0)
        kernel_.merge({parts, parts_, rows_ * sums_step_, count, product_.c.At(c + begin * column_.c), column_.c,
                       product_.accumulates});
    };
    const int64_t whole = std::min(end, columns - columns % kStreamColumns);
    merge(first, whole - first, 0);
    merge(std::max(whole, first), end - std::max(whole, first), RoundUp(columns, kStreamColumns) - columns);
  }

  const Microkernel& kernel_;
  const Product& product_;
  const int64_t word_bytes_, rows_;
  const Axis column_;
  int64_t blocks_, block_columns_, parts_, part_depth_, sums_step_;
};

}  // namespace

absl::Status MultiplyByStreaming(const Context& context, const Product& product, double cycles) {
  return StreamedProduct(product, context.ThreadsFor(cycles)).Run(context, cycles);
}

}  // namespace xla::kernels::contraction
