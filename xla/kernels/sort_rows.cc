#include "xla/kernels/sort_rows.h"

#include <algorithm>
#include <array>
#include <bit>

namespace xla::kernels {
namespace {

// Writes the elements [begin, end) of the rows that start at `offset`.
template <typename T>
void Permute(const SortPayload& payload, int64_t offset, int64_t length, const int32_t* order, int64_t begin,
             int64_t end) {
  T* output = static_cast<T*>(payload.output) + offset;
  if (payload.input) {
    const T* input = static_cast<const T*>(payload.input) + offset;
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; ++i) output[i] = input[order[i]];
  } else if (end <= length) {
    std::copy(order + begin, order + end, output + begin);
  } else {
    for (int64_t i = begin, row = begin / length * length; i < end; row += length) {
      for (; i < std::min(end, row + length); ++i) output[i] = order[i] - row;
    }
  }
}

}  // namespace

absl::Status ForRows(const Context& context, int64_t rows, int64_t length, double cycles_each,
                     absl::FunctionRef<absl::Status(const Context&, int64_t, int64_t)> body) {
  const double cycles = cycles_each * rows * length;
  if (length >= kMinSharedLength) return context.TryEachJob(rows, cycles, body);
  return context.TryEachRange(rows, cycles,
                              [&](int64_t begin, int64_t end) { return body(context.OneThread(), begin, end); });
}

void PermuteRows(const Context& context, absl::Span<const SortPayload> payloads, int64_t offset, int64_t length,
                 const int32_t* order, int64_t count) {
  constexpr std::array kByWidth = {Permute<int8_t>, Permute<int16_t>, Permute<int32_t>, Permute<int64_t>};
  context.ForEachRange(count, 2 * count * payloads.size(), [&](int64_t begin, int64_t end) {
    for (const SortPayload& payload : payloads) {
      kByWidth[std::countr_zero<uint64_t>(payload.bytes)](payload, offset, length, order, begin, end);
    }
  });
}

}  // namespace xla::kernels
