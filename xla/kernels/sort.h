// Stable sorts of the rows of dense [rows, length] arrays, and top-k. Rows have fewer than 2^31 elements.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "xla/kernels/context.h"

namespace xla::kernels {

enum class KeyOrder : uint8_t {
  kSigned,
  kUnsigned,
  kTotal,    // Of floats: -NaN < -inf < -0 < +0 < +inf < +NaN.
  kNumeric,  // Of floats: zeros are equal; NaNs are equal, and greater than any number.
};

struct SortKey {
  const void* data;
  int64_t bytes;  // Of an element: 4 or 8; or 1, for the only key of SortByKeys, which then counts them.
  KeyOrder order;
  bool descending;
};

// An array that is permuted as the keys say.
struct SortPayload {
  const void* input;  // Null stands for each element's position in its row.
  void* output;
  int64_t bytes;  // Of an element: 1, 2, 4 or 8.
};

inline constexpr int64_t kMaxSortKeys = 16;

// Each key breaks the ties of those before it.
absl::Status SortByKeys(const Context& context, int64_t rows, int64_t length, absl::Span<const SortKey> keys,
                        absl::Span<const SortPayload> payloads);

// `less` takes the offsets of two elements, and is called from many threads. Whatever it answers, each row comes out as
// some permutation of itself.
absl::Status SortByComparator(const Context& context, int64_t rows, int64_t length,
                              absl::FunctionRef<bool(int64_t, int64_t)> less, absl::Span<const SortPayload> payloads);

// The first `k` elements of each sorted row, and their positions. The order must not be kNumeric.
absl::Status TopK(const Context& context, int64_t rows, int64_t length, const SortKey& key, int64_t k, void* values,
                  int32_t* positions);

}  // namespace xla::kernels
