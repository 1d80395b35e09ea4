// Sorts of plain integers, on which every sort by keys rests.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "xla/kernels/context.h"
#include "xla/kernels/word_sort_ukernel.h"

namespace xla::kernels {

// The rough cost of sorting, which decides whether threads are used.
inline constexpr double kCyclesPerWord = 8;

// Short rows are best sorted so many at a time, so that vectors are full and calls are few.
int64_t RowsTogether(int64_t length);

// Sorts each row of `words` into another array, in ascending order. Leaves anything in `words`. The context's threads
// share one row at a time. `finish` is called on ranges that cover `sorted`, each by the thread that has just sorted
// it. W is int32_t or int64_t.
template <typename W>
void SortWords(const Context& context, int64_t rows, int64_t length, W* words, W* sorted,
               absl::FunctionRef<void(int64_t begin, int64_t end)> finish);

}  // namespace xla::kernels
