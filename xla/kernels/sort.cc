#include "xla/kernels/sort.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/kernels/sort_ukernel.h"
#include "xla/kernels/word_sort.h"

namespace xla::kernels {
namespace {

// Rough costs of an element, which decide whether threads are used.
constexpr double kKeySortCycles = 8;
constexpr double kComparatorSortCycles = 200;
// A shorter row is over before threads have shared it out.
constexpr int64_t kMinSharedLength = 8192;

template <typename W>
KeyCoding<W> CodingOf(const SortKey& key) {
  const bool is_float = key.order == KeyOrder::kTotal || key.order == KeyOrder::kNumeric;
  const W sign = key.order == KeyOrder::kUnsigned ? std::numeric_limits<W>::min() : 0;
  return {is_float ? std::numeric_limits<W>::max() : 0, key.descending ? ~sign : sign, key.order == KeyOrder::kNumeric};
}

template <typename W>
const SortLoops<W>& LoopsOf(const Context& context) {
  return TableFor<SortLoops<W>>(*context.machine);
}

template <typename T, typename Less>
void InsertionSort(T* items, int64_t count, Less less) {
  for (int64_t i = 1; i < count; ++i) {
    const T item = items[i];
    int64_t j = i;
    for (; j > 0 && less(item, items[j - 1]); --j) items[j] = items[j - 1];
    items[j] = item;
  }
}

// Short rows are worked on several at a time, so that vectors are full and calls are few.
int64_t RowsTogether(int64_t length) {
  return length <= kMaxShortRow ? RoundUp(CeilDiv(256, length), kShortRowsTogether) : 1;
}

// Calls body(context, begin, end) on ranges of rows. The context has threads if the rows are too few to occupy them.
absl::Status ForRows(const Context& context, int64_t rows, int64_t length, double cycles_each,
                     absl::FunctionRef<absl::Status(const Context&, int64_t, int64_t)> body) {
  const double cycles = cycles_each * rows * length;
  if (length >= kMinSharedLength && 2 * rows <= context.ThreadsFor(cycles)) return body(context, 0, rows);
  return context.TryEachRange(rows, cycles,
                              [&](int64_t begin, int64_t end) { return body(context.OneThread(), begin, end); });
}

// Canonical words lose the bits of zeros and NaNs. Those lie together in `sorted`, and go back in their first order.
template <typename W>
void RestoreZerosAndNans(KeyCoding<W> coding, const W* keys, int64_t count, W* sorted) {
  using Float = std::conditional_t<sizeof(W) == 4, float, double>;
  auto is_zero = [](W key) { return std::bit_cast<Float>(key) == 0; };
  auto is_nan = [](W key) { return std::isnan(std::bit_cast<Float>(key)); };
  W* zeros = std::find_if(sorted, sorted + count, is_zero);
  W* nans = coding.flip ? sorted : std::partition_point(sorted, sorted + count, std::not_fn(is_nan));
  for (int64_t i = 0; i < count; ++i) {
    if (is_zero(keys[i])) *zeros++ = keys[i];
    if (is_nan(keys[i])) *nans++ = keys[i];
  }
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
      RestoreZerosAndNans(coding, input + at, length, output + at);
    }
  }
  return absl::OkStatus();
}

// Finds the permutations that sort rows. It sorts words that hold the leading bits of the first key above each
// position, and then does the same within every run of equal leading bits, with the bits and keys that are left.
class Ranker {
 public:
  static int64_t ScratchBytes(int64_t keys, int64_t length) {
    return length * ((keys + 3) * sizeof(int64_t) + sizeof(int32_t));
  }

  Ranker(const Context& context, absl::Span<const SortKey> keys, int64_t length, Scratch& scratch)
      : context_(context), keys_(keys) {
    for (int64_t i = 0; i < keys.size(); ++i) words_[i] = scratch.Take<std::byte>(length * keys[i].bytes);
    tagged_ = scratch.Take<int64_t>(length);
    spare_ = scratch.Take<int64_t>(length);
    order_ = scratch.Take<int32_t>(length);
    runs_ = scratch.Take<int64_t>(length);
  }

  // Where the words of a key go.
  template <typename W>
  W* words(int64_t key) const {
    return static_cast<W*>(words_[key]);
  }

  void Encode(int64_t offset, int64_t count) {
    for (int64_t i = 0; i < keys_.size(); ++i) {
      keys_[i].bytes == 4 ? EncodeKey<int32_t>(i, offset, count) : EncodeKey<int64_t>(i, offset, count);
    }
  }

  // The positions of the first rows * length words, with each row sorted. Valid until the next call.
  const int32_t* Rank(int64_t rows, int64_t length) {
    length_ = length;
    keys_[0].bytes == 4 ? RankByFirstKey<int32_t>(rows * length) : RankByFirstKey<int64_t>(rows * length);
    return order_;
  }

 private:
  // With more positions than this, the bits left in 32 would tie too often.
  static constexpr int kMaxNarrowIndexBits = 12;
  static constexpr int64_t kMaxInsertedRun = 12;

  template <typename W>
  void EncodeKey(int64_t key, int64_t offset, int64_t count) {
    const W* input = static_cast<const W*>(keys_[key].data) + offset;
    LoopsOf<W>(context_).encode(CodingOf<W>(keys_[key]), input, count, words<W>(key));
  }

  int64_t Word(int64_t key, int32_t position) const {
    return keys_[key].bytes == 4 ? words<int32_t>(key)[position] : words<int64_t>(key)[position];
  }

  static int BitsOf(int64_t min, int64_t max) {
    return std::bit_width(static_cast<uint64_t>(max) - static_cast<uint64_t>(min));
  }

  template <typename W>
  void RankByFirstKey(int64_t count) {
    const W* first = words<W>(0);
    const WordRange<W> range = LoopsOf<W>(context_).range(first, count);
    const int bits = BitsOf(range.min, range.max), index_bits = BitsOf(0, count - 1);
    // The exponent of a 64-bit float would take more of the bits.
    const bool narrow = bits + index_bits <= 32 || index_bits <= kMaxNarrowIndexBits - (sizeof(W) == 8 ? 2 : 0);
    return narrow ? RankByTags<int32_t>(first, count, range.min, bits, index_bits)
                  : RankByTags<int64_t>(first, count, range.min, bits, index_bits);
  }

  template <typename Tag, typename W>
  void RankByTags(const W* first, int64_t count, W min, int bits, int index_bits) {
    const int shift = std::max<int>(0, bits + index_bits - 8 * sizeof(Tag));
    Tag* tagged = reinterpret_cast<Tag*>(tagged_);
    Tag* unsorted = reinterpret_cast<Tag*>(spare_);
    context_.ForEachRange(count, count, [&](int64_t begin, int64_t end) {
      const SortLoops<W>& loops = LoopsOf<W>(context_);
      if constexpr (sizeof(Tag) == 4) {
        loops.tag_narrow(first, begin, end, min, shift, index_bits, unsorted);
      } else {
        loops.tag_wide(first, begin, end, min, shift, index_bits, unsorted);
      }
    });
    SortWords(context_, count / length_, length_, unsorted, tagged, [&](int64_t begin, int64_t end) {
      LoopsOf<Tag>(context_).untag(tagged + begin, end - begin, index_bits, order_ + begin);
    });
    index_bits_ = index_bits;
    BreakTies(tagged, 0, count, shift > 0 ? 0 : 1);
  }

  // Sorts each run of equal leading bits in tagged[begin, end) by the keys from `key` on.
  template <typename Tag>
  void BreakTies(const Tag* tagged, int64_t begin, int64_t end, int64_t key) {
    if (key == keys_.size()) return;
    const auto find_tie = LoopsOf<Tag>(context_).find_tie;
    while ((begin = find_tie(tagged, begin, end, index_bits_)) < end) {
      const int64_t limit = end <= length_ ? end : std::min(end, RoundUp(begin + 1, length_));
      int64_t run_end = begin + 1;
      while (run_end < limit && (tagged[begin] ^ tagged[run_end]) >> index_bits_ == 0) ++run_end;
      SortRun(begin, run_end, key);
      begin = run_end;
    }
  }

  // order_[begin, end) ascends on entry. Each level of recursion uses up at least 33 bits of a key, or the rest of it.
  void SortRun(int64_t begin, int64_t end, int64_t key) {
    if (end - begin <= kMaxInsertedRun) {
      return InsertionSort(order_ + begin, end - begin, [&](int32_t x, int32_t y) {
        for (int64_t i = key; i < keys_.size(); ++i) {
          if (Word(i, x) != Word(i, y)) return Word(i, x) < Word(i, y);
        }
        return false;
      });
    }
    for (int64_t i = begin; i < end; ++i) spare_[i] = Word(key, order_[i]);
    const auto [min, max] = LoopsOf<int64_t>(context_).range(spare_ + begin, end - begin);
    if (min == max) return key + 1 < keys_.size() ? SortRun(begin, end, key + 1) : void();
    const int shift = std::max(0, BitsOf(min, max) + index_bits_ - 64);
    for (int64_t i = begin; i < end; ++i) {
      spare_[i] = static_cast<int64_t>((static_cast<uint64_t>(spare_[i]) - min) >> shift << index_bits_ | order_[i]) ^
                  std::numeric_limits<int64_t>::min();
    }
    SortWords(context_, 1, end - begin, spare_ + begin, runs_ + begin, [](int64_t, int64_t) {});
    LoopsOf<int64_t>(context_).untag(runs_ + begin, end - begin, index_bits_, order_ + begin);
    BreakTies(runs_, begin, end, shift > 0 ? key : key + 1);
  }

  const Context& context_;
  absl::Span<const SortKey> keys_;
  std::array<void*, kMaxSortKeys> words_;
  int64_t *tagged_, *runs_, *spare_;
  int32_t* order_;
  int64_t length_ = 0;
  int index_bits_ = 0;
};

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

void PermuteRows(const Context& context, absl::Span<const SortPayload> payloads, int64_t offset, int64_t length,
                 const int32_t* order, int64_t count) {
  constexpr std::array kByWidth = {Permute<int8_t>, Permute<int16_t>, Permute<int32_t>, Permute<int64_t>};
  context.ForEachRange(count, 2 * count * payloads.size(), [&](int64_t begin, int64_t end) {
    for (const SortPayload& payload : payloads) {
      kByWidth[std::countr_zero<uint64_t>(payload.bytes)](payload, offset, length, order, begin, end);
    }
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
  count < kMinSharedLength ? sort_halves(0, 2) : context.ForEachRange(2, count * kComparatorSortCycles, sort_halves);
  std::copy_n(order, half, spare);
  int64_t left = 0, right = half, merged = 0;
  while (left < half && right < count) {
    const bool takes_right = less(order[right], spare[left]);
    order[merged++] = takes_right ? order[right] : spare[left];
    right += takes_right;
    left += !takes_right;
  }
  std::copy(spare + left, spare + half, order + merged);
}

// Takes the top k of rows [begin, end).
template <typename W>
struct TopKRows {
  Context context;
  int64_t length;
  SortKey key;
  int64_t k;
  W* values;
  int32_t* positions;

  void Write(int64_t row, int64_t rank, int64_t position) const {
    positions[row * k + rank] = static_cast<int32_t>(position);
    values[row * k + rank] = static_cast<const W*>(key.data)[row * length + position];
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
        for (int64_t i = 0; i < k; ++i) Write(first + row, i, order[row * length + i] - row * length);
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
      for (int64_t i = 0; i < k; ++i) Write(row, i, listed[order[i]]);
    }
    return absl::OkStatus();
  }
};

}  // namespace

absl::Status SortByKeys(const Context& context, int64_t rows, int64_t length, absl::Span<const SortKey> keys,
                        absl::Span<const SortPayload> payloads) {
  const bool key_alone = keys.size() == 1 && payloads.size() == 1 && payloads[0].input == keys[0].data &&
                         payloads[0].bytes == keys[0].bytes;
  return ForRows(context, rows, length, kKeySortCycles, [&](const Context& share, int64_t begin, int64_t end) {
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

absl::Status TopK(const Context& context, int64_t rows, int64_t length, const SortKey& key, int64_t k, void* values,
                  int32_t* positions) {
  const double cycles = rows * (length + 4 * k * kKeySortCycles);
  return context.TryEachRange(rows, cycles, [&](int64_t begin, int64_t end) {
    const Context share = context.OneThread();
    return key.bytes == 4
               ? TopKRows<int32_t>{share, length, key, k, static_cast<int32_t*>(values), positions}.Run(begin, end)
               : TopKRows<int64_t>{share, length, key, k, static_cast<int64_t*>(values), positions}.Run(begin, end);
  });
}

}  // namespace xla::kernels
