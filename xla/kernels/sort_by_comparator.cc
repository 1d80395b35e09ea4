// A merge sort of positions, for comparators that do not order by keys.
#include <algorithm>
#include <numeric>

#include "xla/base/status.h"
#include "xla/kernels/sort.h"
#include "xla/kernels/sort_rows.h"

namespace xla::kernels {
namespace {

constexpr double kComparatorSortCycles = 200;  // For each element, roughly.

// The output may lie just before `right`, in the same array.
template <typename Less>
void Merge(const int32_t* left, const int32_t* left_end, const int32_t* right, const int32_t* right_end,
           int32_t* merged, const Less& less) {
  while (left < left_end && right < right_end) {
    const bool takes_right = less(*right, *left);
    *merged++ = takes_right ? *right : *left;
    right += takes_right;
    left += !takes_right;
  }
  merged = std::copy(left, left_end, merged);
  if (merged != right) std::copy(right, right_end, merged);
}

// Splits a long merge in two at the middle of its longer input. Where it splits does not depend on the threads.
template <typename Less>
void MergeInParts(const Context& context, const int32_t* left, const int32_t* left_end, const int32_t* right,
                  const int32_t* right_end, int32_t* merged, const Less& less) {
  const int64_t count = (left_end - left) + (right_end - right);
  if (count < kMinSharedLength) return Merge(left, left_end, right, right_end, merged, less);
  // Unlike std::partition_point, this may be given any answers.
  auto search = [](const int32_t* low, const int32_t* high, auto is_before) {
    while (low < high) {
      const int32_t* middle = low + (high - low) / 2;
      is_before(*middle) ? low = middle + 1 : high = middle;
    }
    return low;
  };
  const int32_t *left_cut = left + (left_end - left) / 2, *right_cut = right + (right_end - right) / 2;
  if (left_end - left > right_end - right) {
    right_cut = search(right, right_end, [&](int32_t x) { return less(x, *left_cut); });
  } else {
    left_cut = search(left, left_end, [&](int32_t x) { return !less(*right_cut, x); });
  }
  context.ForEachRange(2, count * kComparatorSortCycles, [&](int64_t begin, int64_t end) {
    if (begin == 0) MergeInParts(context, left, left_cut, right, right_cut, merged, less);
    int32_t* rest = merged + (left_cut - left) + (right_cut - right);
    if (end == 2) MergeInParts(context, left_cut, left_end, right_cut, right_end, rest, less);
  });
}

// Sorts order[0, count), using as much of `spare`. Every step is bounded by positions, not by what `less` says.
template <typename Less>
void MergeSort(const Context& context, int32_t* order, int32_t* spare, int64_t count, const Less& less) {
  constexpr int64_t kMaxInsertionLength = 4;
  if (count <= kMaxInsertionLength) return InsertionSort(order, count, less);
  const int64_t half = count / 2;
  auto sort_halves = [&](int64_t begin, int64_t end) {
    if (begin == 0) MergeSort(context, order, spare, half, less);
    if (end == 2) MergeSort(context, order + half, spare + half, count - half, less);
  };
  if (count < kMinSharedLength) {
    sort_halves(0, 2);
    std::copy_n(order, half, spare);
    return Merge(spare, spare + half, order + half, order + count, order, less);
  }
  context.ForEachRange(2, count * kComparatorSortCycles, sort_halves);
  std::copy_n(order, count, spare);
  MergeInParts(context, spare, spare + half, spare + half, spare + count, order, less);
}

}  // namespace

absl::Status SortByComparator(const Context& context, int64_t rows, int64_t length,
                              absl::FunctionRef<bool(int64_t, int64_t)> less, absl::Span<const SortPayload> payloads) {
  return ForRows(context, rows, length, kComparatorSortCycles, [&](const Context& share, int64_t begin, int64_t end) {
    Scratch scratch(2 * length * sizeof(int32_t));
    RETURN_IF_ERROR(scratch.status());
    int32_t* order = scratch.Take<int32_t>(length);
    int32_t* spare = scratch.Take<int32_t>(length);
    for (int64_t offset = begin * length; offset < end * length; offset += length) {
      std::iota(order, order + length, 0);
      MergeSort(share, order, spare, length, [&](int32_t x, int32_t y) { return less(offset + x, offset + y); });
      PermuteRows(share, payloads, offset, length, order, length);
    }
    return absl::OkStatus();
  });
}

}  // namespace xla::kernels
