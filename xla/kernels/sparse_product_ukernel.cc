#include "xla/kernels/sparse_product_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

// A wide result takes several passes over the sparse rows, which stay in the cache if there are few.
constexpr int64_t kRowsInBlock = 64;
constexpr int kMaxVectors = 4;

// Widths count real numbers here, so a complex element is two.
template <typename T, typename Index, int kParts>
struct Rows {
  // Sums kVectors vectors of each row, from `first` on. Those that would pass the row's end are moved back.
  template <int kLength, int kVectors>
  [[gnu::noinline]] void SumTile(int64_t first) const {
    constexpr hn::CappedTag<T, kLength> d;
    const Rows rows = *this;
    const int64_t pitch = kLength == 1 ? 1 : width;
    int64_t offsets[kVectors];
    XLA_UNROLL for (int i = 0; i < kVectors; ++i) offsets[i] = HWY_MIN(first + i * kLength, pitch - kLength);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      hn::Vec<decltype(d)> sums[kVectors][kParts];
      XLA_UNROLL for (int i = 0; i < kVectors * kParts; ++i) sums[i / kParts][i % kParts] = hn::Zero(d);
      const int64_t stop = HWY_MIN(int64_t{rows.starts[row + 1]}, rows.entries);
      for (int64_t entry = HWY_MAX(int64_t{rows.starts[row]}, 0); entry < stop; ++entry) {
        const int64_t column = rows.columns[entry];
        if (static_cast<uint64_t>(column) >= static_cast<uint64_t>(rows.depth)) [[unlikely]] {
          continue;
        }
        XLA_UNROLL for (int i = 0; i < kVectors; ++i) {
          auto x = hn::LoadU(d, rows.dense + column * pitch + offsets[i]);
          XLA_UNROLL for (int part = 0; part < kParts; ++part) {
            // Apart from its product, an addition is the shorter chain.
            sums[i][part] = sums[i][part] + hn::Set(d, rows.values[entry * kParts + part]) * x;
          }
        }
      }
      XLA_UNROLL for (int i = 0; i < kVectors; ++i) {
        if constexpr (kParts == 2) {
          auto swapped = hn::Reverse2(d, sums[i][1]);
          sums[i][0] = hn::OddEven(sums[i][0] + swapped, sums[i][0] - swapped);
        }
        hn::StoreU(sums[i][0], d, rows.result + row * pitch + offsets[i]);
      }
    }
  }

  // In the longest vectors that a row can hold.
  template <int kLength = kLanes<T>>
  void Sum() const {
    if constexpr (kLength > kParts) {
      if (width < kLength) return Sum<kLength / 2>();
    }
    int64_t first = 0;
    if constexpr (kLength == kLanes<T>) {
      for (; width - first > 2 * kLength; first += kMaxVectors * kLength) SumTile<kLength, kMaxVectors>(first);
    }
    if constexpr (kLength > kParts || kLength == kLanes<T>) {
      if (width - first > kLength) return SumTile<kLength, 2>(first);
    }
    if (width > first) SumTile<kLength, 1>(first);
  }

  const T* values;
  const Index *starts, *columns;
  const T* dense;
  T* result;
  int64_t depth, width, entries, begin, end;
};

template <typename T, typename Index, int kParts>
void MultiplyAs(const SparseProblem& problem, void* const* buffers, int64_t begin, int64_t end) {
  const int64_t width = problem.width * kParts, block = width > kMaxVectors * kLanes<T> ? kRowsInBlock : end - begin;
  for (; begin < end; begin += block) {
    Rows<T, Index, kParts>{static_cast<const T*>(buffers[0]),
                           static_cast<const Index*>(buffers[1]),
                           static_cast<const Index*>(buffers[2]),
                           static_cast<const T*>(buffers[3]),
                           static_cast<T*>(buffers[4]),
                           problem.depth,
                           width,
                           problem.entries,
                           begin,
                           HWY_MIN(begin + block, end)}
        .Sum();
  }
}

template <typename T, int kParts = 1>
void Multiply(const SparseProblem& problem, void* const* buffers, int64_t begin, int64_t end) {
  if constexpr (hwy::IsFloat<T>() && kParts == 1) {
    if (problem.is_complex) return Multiply<T, 2>(problem, buffers, begin, end);
  }
  (problem.has_wide_indices ? MultiplyAs<T, int64_t, kParts> : MultiplyAs<T, int32_t, kParts>)(problem, buffers, begin,
                                                                                               end);
}

}  // namespace

XLA_DEFINE_TABLE(SparseLoops, {{Multiply<float>, Multiply<double>, Multiply<uint32_t>, Multiply<uint64_t>}});

}  // namespace xla::kernels
