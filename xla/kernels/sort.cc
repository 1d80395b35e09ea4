#include "xla/kernels/sort.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <type_traits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "xla/base/status.h"
#include "xla/kernels/sort_ranker.h"
#include "xla/kernels/sort_rows.h"
#include "xla/kernels/word_sort.h"

namespace xla::kernels {
namespace {

// Canonical words lose the bits of zeros and NaNs. Those lie together in `sorted`, and go back in their first order.
template <typename W>
void RestoreZerosAndNans(const Context& context, KeyCoding<W> coding, const W* keys, int64_t count, W* sorted) {
  using Float = std::conditional_t<sizeof(W) == 4, float, double>;
  auto is_zero = [](W key) { return std::bit_cast<Float>(key) == 0; };
  auto is_nan = [](W key) { return std::isnan(std::bit_cast<Float>(key)); };
  auto precedes_zero = [&](W key) { return (coding.flip ? key > 0 : key < 0) && !is_zero(key); };
  struct Places {
    int64_t zeros, nans;
  };
  const int64_t parts = context.ThreadsFor(2.0 * count);
  absl::InlinedVector<Places, 2> places(parts);
  places[0] = {std::partition_point(sorted, sorted + count, precedes_zero) - sorted,
               coding.flip ? 0 : std::partition_point(sorted, sorted + count, std::not_fn(is_nan)) - sorted};
  auto keys_of = [&](int64_t part) {
    return std::ranges::subrange(keys + part * count / parts, keys + (part + 1) * count / parts);
  };
  context.ForEachRange(parts - 1, 2.0 * count, [&](int64_t part, int64_t end) {
    for (; part < end; ++part)
      places[part + 1] = {std::ranges::count_if(keys_of(part), is_zero), std::ranges::count_if(keys_of(part), is_nan)};
  });
  for (int64_t part = 1; part < parts; ++part) {
    places[part] = {places[part - 1].zeros + places[part].zeros, places[part - 1].nans + places[part].nans};
  }
  context.ForEachRange(parts, 2.0 * count, [&](int64_t part, int64_t end) {
    for (auto [zeros, nans] = places[part]; part < end; ++part) {
      for (const W key : keys_of(part)) {
        if (is_zero(key)) sorted[zeros++] = key;
        if (is_nan(key)) sorted[nans++] = key;
      }
    }
  });
}

// The sort of a key that is also the only payload, which needs no positions.
template <typename W>
absl::Status SortKeyRows(const Context& context, int64_t begin, int64_t end, int64_t length, const SortKey& key,
                         W* output) {
  const SortLoops<W>& loops = LoopsOf<W>(context);
  const KeyCoding<W> coding = CodingOf<W>(key);
  const W* input = static_cast<const W*>(key.data);
  const int64_t step = RowsTogether(length) * length;
  Scratch scratch(step * sizeof(W));
  RETURN_IF_ERROR(scratch.status());
  W* words = scratch.Take<W>(step);
  for (int64_t first = begin * length; first < end * length; first += step) {
    const int64_t count = std::min(step, end * length - first);
    std::atomic<bool> changed = false;
    context.ForEachRange(count, count, [&](int64_t from, int64_t to) {
      if (loops.encode(coding, input + first + from, to - from, words + from)) changed = true;
    });
    W* sorted = output + first;
    SortWords(context, count / length, length, words, sorted,
              [&](int64_t from, int64_t to) { loops.decode(coding, sorted + from, to - from, sorted + from); });
    for (int64_t at = first; changed && at < first + count; at += length) {
      RestoreZerosAndNans(context, coding, input + at, length, output + at);
    }
  }
  return absl::OkStatus();
}

constexpr int kByteValues = 256;
using Histogram = std::array<int32_t, kByteValues>;

Histogram CountBytes(const uint8_t* bytes, int64_t count) {
  constexpr int kWays = 4;  // Equal neighbours would wait for each other's counts.
  constexpr int64_t kMinCountForWays = 16 * kByteValues;
  Histogram total = {};
  int64_t i = 0;
  if (count >= kMinCountForWays) {
    Histogram ways[kWays] = {};
    for (; i + kWays <= count; i += kWays) {
#pragma GCC unroll kWays
      for (int way = 0; way < kWays; ++way) ++ways[way][bytes[i + way]];
    }
    for (const Histogram& way : ways) std::ranges::transform(total, way, total.begin(), std::plus());
  }
  for (; i < count; ++i) ++total[bytes[i]];
  return total;
}

// A counting sort. Without `order`, the key is the only payload.
void SortByteRow(const Context& context, const SortKey& key, absl::Span<const SortPayload> payloads, int64_t first,
                 int64_t length, int32_t* order) {
  const uint8_t* bytes = static_cast<const uint8_t*>(key.data) + first;
  const int flip = (key.order == KeyOrder::kSigned ? 0x80 : 0) ^ (key.descending ? 0xff : 0);
  Histogram counts = CountBytes(bytes, length);
  if (!order) {
    constexpr int kShortRun = 16;  // One store, which the next runs overwrite.
    uint8_t *to = static_cast<uint8_t*>(payloads[0].output) + first, *const end = to + length;
    for (int rank = 0; to < end; to += counts[rank++ ^ flip]) {
      const int value = rank ^ flip;
      if (counts[value] <= kShortRun && end - to >= kShortRun) {
        std::memset(to, value, kShortRun);
      } else {
        std::memset(to, value, counts[value]);
      }
    }
    return;
  }
  for (int32_t rank = 0, start = 0; rank < kByteValues; ++rank) start += std::exchange(counts[rank ^ flip], start);
  for (int32_t i = 0; i < length; ++i) order[counts[bytes[i]]++] = i;
  PermuteRows(context, payloads, first, length, order, length);
}

}  // namespace

absl::Status SortByKeys(const Context& context, int64_t rows, int64_t length, absl::Span<const SortKey> keys,
                        absl::Span<const SortPayload> payloads) {
  const bool key_alone = keys.size() == 1 && payloads.size() == 1 && payloads[0].input == keys[0].data &&
                         payloads[0].bytes == keys[0].bytes;
  return ForRows(context, rows, length, kCyclesPerWord, [&](const Context& share, int64_t begin, int64_t end) {
    if (keys[0].bytes == 1) {
      Scratch scratch(key_alone ? 0 : length * sizeof(int32_t));
      RETURN_IF_ERROR(scratch.status());
      int32_t* order = key_alone ? nullptr : scratch.Take<int32_t>(length);
      for (int64_t row = begin; row < end; ++row) SortByteRow(share, keys[0], payloads, row * length, length, order);
      return absl::OkStatus();
    }
    if (key_alone) {
      void* output = payloads[0].output;
      return keys[0].bytes == 4 ? SortKeyRows(share, begin, end, length, keys[0], static_cast<int32_t*>(output))
                                : SortKeyRows(share, begin, end, length, keys[0], static_cast<int64_t*>(output));
    }
    const int64_t step = RowsTogether(length) * length;
    Scratch scratch(Ranker::ScratchBytes(keys.size(), step));
    RETURN_IF_ERROR(scratch.status());
    Ranker ranker(share, keys, step, scratch);
    for (int64_t first = begin * length; first < end * length; first += step) {
      const int64_t count = std::min(step, end * length - first);
      ranker.Encode(first, count);
      PermuteRows(share, payloads, first, length, ranker.Rank(count / length, length), count);
    }
    return absl::OkStatus();
  });
}

}  // namespace xla::kernels
