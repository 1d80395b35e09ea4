// Top-k. It bounds the keys that can be among the first k, and sorts only those.
#include <algorithm>

#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/kernels/sort.h"
#include "xla/kernels/sort_ranker.h"
#include "xla/kernels/sort_rows.h"
#include "xla/kernels/word_sort.h"

namespace xla::kernels {
namespace {

double TopKCycles(int64_t length, int64_t k) { return length / 2.0 + 4 * k * kCyclesPerWord; }

// Takes the top k of rows [begin, end).
template <typename W>
struct TopKRows {
  Context context;
  int64_t length;
  SortKey key;
  int64_t k;
  W* values;
  int32_t* positions;

  void Write(int64_t row, auto position_of) const {
    auto write = [&](int64_t rank, int64_t end) {
      for (; rank < end; ++rank) {
        const int64_t position = position_of(rank);
        positions[row * k + rank] = static_cast<int32_t>(position);
        values[row * k + rank] = static_cast<const W*>(key.data)[row * length + position];
      }
    };
    k < kMinSharedLength ? write(0, k) : context.ForEachRange(k, 4.0 * k, write);
  }

  absl::Status BySorting(int64_t begin, int64_t end) const {
    const int64_t together = RowsTogether(length);
    Scratch scratch(Ranker::ScratchBytes(1, together * length));
    RETURN_IF_ERROR(scratch.status());
    Ranker ranker(context, {&key, 1}, together * length, scratch);
    for (int64_t first = begin; first < end; first += together) {
      const int64_t rows = std::min(together, end - first);
      ranker.Encode(first * length, rows * length);
      const int32_t* order = ranker.Rank(rows, length);
      for (int64_t row = 0; row < rows; ++row) {
        Write(first + row, [&](int64_t i) { return order[row * length + i] - row * length; });
      }
    }
    return absl::OkStatus();
  }

  // The k-th least of the minima of 2k groups bounds the k least words, and in random data lets about 1.4k through.
  absl::Status Run(int64_t begin, int64_t end) const {
    constexpr int64_t kMaxBlock = 8;
    const SortLoops<W>& loops = LoopsOf<W>(context);
    const int64_t group_count = RoundUp(2 * k, loops.lanes);
    const int64_t block = std::min(length / (2 * group_count), kMaxBlock);
    if (block == 0 || length <= kMaxShortRow) return BySorting(begin, end);
    // Enough for a row that is already in order, which has each block's keys close together.
    const int64_t room = std::min(length, 2 * kMaxBlock * (group_count + loops.lanes));
    Scratch scratch(Ranker::ScratchBytes(1, room) + room * sizeof(int32_t) +
                    (length / block + 2 * group_count) * sizeof(W));
    RETURN_IF_ERROR(scratch.status());
    Ranker ranker(context, {&key, 1}, room, scratch);
    int32_t* listed = scratch.Take<int32_t>(room);
    W *groups = scratch.Take<W>(group_count), *sorted_groups = scratch.Take<W>(group_count);
    W* minima = scratch.Take<W>(length / block);
    const KeyCoding<W> coding = CodingOf<W>(key);
    for (int64_t row = begin; row < end; ++row) {
      const W* keys = static_cast<const W*>(key.data) + row * length;
      loops.find_minima(coding, keys, length, block, minima, group_count, groups);
      SortWords(context, 1, group_count, groups, sorted_groups, [](int64_t, int64_t) {});
      const int64_t count = loops.list_up_to(coding, keys, length, block, minima, sorted_groups[k - 1], k, room,
                                             ranker.words<W>(0), listed);
      if (count < 0) {
        RETURN_IF_ERROR(BySorting(row, row + 1));
        continue;
      }
      const int32_t* order = ranker.Rank(1, count);
      Write(row, [&](int64_t i) { return listed[order[i]]; });
    }
    return absl::OkStatus();
  }

  // Threads take the top k of a part each, and then the top k of those. Equal keys stay in order throughout.
  absl::Status InParts(int64_t row, int64_t parts) const {
    Scratch scratch(parts * k * (sizeof(W) + sizeof(int32_t)));
    RETURN_IF_ERROR(scratch.status());
    W* candidates = scratch.Take<W>(parts * k);
    int32_t* in_part = scratch.Take<int32_t>(parts * k);
    auto start = [&](int64_t part) { return part * length / parts; };
    RETURN_IF_ERROR(context.TryEachRange(parts, TopKCycles(length, k), [&](int64_t part, int64_t end) {
      for (SortKey keys = key; part < end; ++part) {
        keys.data = static_cast<const W*>(key.data) + row * length + start(part);
        const TopKRows of_part = {context.OneThread(), start(part + 1) - start(part), keys, k, candidates + part * k,
                                  in_part + part * k};
        RETURN_IF_ERROR(of_part.Run(0, 1));
      }
      return absl::OkStatus();
    }));
    int32_t* chosen = positions + row * k;
    const SortKey keys = {candidates, key.bytes, key.order, key.descending};
    RETURN_IF_ERROR((TopKRows{context, parts * k, keys, k, values + row * k, chosen}.Run(0, 1)));
    for (int64_t i = 0; i < k; ++i) chosen[i] = static_cast<int32_t>(start(chosen[i] / k) + in_part[chosen[i]]);
    return absl::OkStatus();
  }

  absl::Status WithThreads(int64_t begin, int64_t end) const {
    constexpr int64_t kMinPartInKs = 32;  // In shorter parts, sorting the candidates takes most of the time.
    const int64_t parts = std::min(context.ThreadsFor(TopKCycles(length, k)), length / (kMinPartInKs * k));
    if (parts < 2) return Run(begin, end);
    for (int64_t row = begin; row < end; ++row) RETURN_IF_ERROR(InParts(row, parts));
    return absl::OkStatus();
  }
};

}  // namespace

absl::Status TopK(const Context& context, int64_t rows, int64_t length, const SortKey& key, int64_t k, void* values,
                  int32_t* positions) {
  if (k == 0) return absl::OkStatus();
  return ForRows(
      context, rows, length, TopKCycles(length, k) / length, [&](const Context& share, int64_t begin, int64_t end) {
        return key.bytes == 4
                   ? TopKRows<int32_t>{share, length, key, k, static_cast<int32_t*>(values), positions}.WithThreads(
                         begin, end)
                   : TopKRows<int64_t>{share, length, key, k, static_cast<int64_t*>(values), positions}.WithThreads(
                         begin, end);
      });
}

}  // namespace xla::kernels
