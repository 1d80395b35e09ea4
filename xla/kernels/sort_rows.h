// What all sorts do with rows: sharing them among threads, and permuting them.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "xla/kernels/context.h"
#include "xla/kernels/sort.h"

namespace xla::kernels {

// A shorter row is over before threads have shared it out.
inline constexpr int64_t kMinSharedLength = 8192;

// Calls body(context, begin, end) on ranges of rows. The context has threads if the rows are too few to occupy them.
absl::Status ForRows(const Context& context, int64_t rows, int64_t length, double cycles_each,
                     absl::FunctionRef<absl::Status(const Context&, int64_t, int64_t)> body);

// Writes `count` elements of each payload, in whole rows from `offset` on. `order` has their sources, from `offset`.
void PermuteRows(const Context& context, absl::Span<const SortPayload> payloads, int64_t offset, int64_t length,
                 const int32_t* order, int64_t count);

template <typename T, typename Less>
void InsertionSort(T* items, int64_t count, Less less) {
  for (int64_t i = 1; i < count; ++i) {
    const T item = items[i];
    int64_t j = i;
    for (; j > 0 && less(item, items[j - 1]); --j) items[j] = items[j - 1];
    items[j] = item;
  }
}

}  // namespace xla::kernels
