// Sorts of plain integers, on which every sort by keys rests.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "xla/kernels/context.h"
#include "xla/kernels/word_sort_ukernel.h"

namespace xla::kernels {

// Rows of up to kMaxShortRow words sort fastest in multiples of this, the most lanes that a vector has.
inline constexpr int64_t kShortRowsTogether = 16;

// Sorts each row of `words` into another array, in ascending order. Leaves anything in `words`. The context's threads
// share one row at a time. `finish` is called on ranges that cover `sorted`, each by the thread that has just sorted
// it. W is int32_t or int64_t.
template <typename W>
void SortWords(const Context& context, int64_t rows, int64_t length, W* words, W* sorted,
               absl::FunctionRef<void(int64_t begin, int64_t end)> finish);

}  // namespace xla::kernels
