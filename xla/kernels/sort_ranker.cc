#include "xla/kernels/sort_ranker.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "xla/base/integers.h"
#include "xla/kernels/sort_rows.h"
#include "xla/kernels/word_sort.h"

namespace xla::kernels {
namespace {

// With more positions than this, the bits left in 32 would tie too often.
constexpr int kMaxNarrowIndexBits = 12;
constexpr int64_t kMaxInsertedRun = 12;
constexpr int64_t kPartsPerThread = 8;  // Ties may be spread unevenly.

int BitsOf(int64_t min, int64_t max) { return std::bit_width(static_cast<uint64_t>(max) - static_cast<uint64_t>(min)); }

template <typename W>
WordRange<W> RangeOf(const Context& context, const W* words, int64_t count) {
  if (count < kMinSharedLength) return LoopsOf<W>(context).range(words, count);
  WordRange<W> range = {words[0], words[0]};
  std::mutex mutex;
  context.ForEachRange(count, count / 2.0, [&](int64_t begin, int64_t end) {
    const auto [min, max] = LoopsOf<W>(context).range(words + begin, end - begin);
    const std::lock_guard lock(mutex);
    range = {std::min(range.min, min), std::max(range.max, max)};
  });
  return range;
}

}  // namespace

int64_t Ranker::ScratchBytes(int64_t keys, int64_t capacity) {
  return capacity * ((keys + 3) * sizeof(int64_t) + sizeof(int32_t));
}

Ranker::Ranker(const Context& context, absl::Span<const SortKey> keys, int64_t capacity, Scratch& scratch)
    : context_(context), keys_(keys) {
  for (int64_t i = 0; i < keys.size(); ++i) words_[i] = scratch.Take<std::byte>(capacity * keys[i].bytes);
  tagged_ = scratch.Take<int64_t>(capacity);
  spare_ = scratch.Take<int64_t>(capacity);
  order_ = scratch.Take<int32_t>(capacity);
  runs_ = scratch.Take<int64_t>(capacity);
}

void Ranker::Encode(int64_t offset, int64_t count) {
  context_.ForEachRange(count, count * keys_.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = 0; i < keys_.size(); ++i) {
      keys_[i].bytes == 4 ? EncodeKey<int32_t>(i, offset, begin, end) : EncodeKey<int64_t>(i, offset, begin, end);
    }
  });
}

const int32_t* Ranker::Rank(int64_t rows, int64_t length) {
  length_ = length;
  keys_[0].bytes == 4 ? RankByFirstKey<int32_t>(rows * length) : RankByFirstKey<int64_t>(rows * length);
  return order_;
}

template <typename W>
void Ranker::EncodeKey(int64_t key, int64_t offset, int64_t begin, int64_t end) {
  const W* input = static_cast<const W*>(keys_[key].data) + offset;
  LoopsOf<W>(context_).encode(CodingOf<W>(keys_[key]), input + begin, end - begin, words<W>(key) + begin);
}

int64_t Ranker::Word(int64_t key, int32_t position) const {
  return keys_[key].bytes == 4 ? words<int32_t>(key)[position] : words<int64_t>(key)[position];
}

template <typename W>
void Ranker::RankByFirstKey(int64_t count) {
  const W* first = words<W>(0);
  const WordRange<W> range = RangeOf(context_, first, count);
  const int bits = BitsOf(range.min, range.max);
  index_bits_ = BitsOf(0, count - 1);
  // The exponent of a 64-bit float would take more of the bits.
  const bool narrow = bits + index_bits_ <= 32 || index_bits_ <= kMaxNarrowIndexBits - (sizeof(W) == 8 ? 2 : 0);
  return narrow ? RankByTags<int32_t>(first, count, range.min, bits)
                : RankByTags<int64_t>(first, count, range.min, bits);
}

template <typename Tag, typename W>
void Ranker::RankByTags(const W* first, int64_t count, W min, int bits) {
  const int shift = std::max<int>(0, bits + index_bits_ - 8 * sizeof(Tag));
  Tag* tagged = reinterpret_cast<Tag*>(tagged_);
  Tag* unsorted = reinterpret_cast<Tag*>(spare_);
  context_.ForEachRange(count, count, [&](int64_t begin, int64_t end) {
    const SortLoops<W>& loops = LoopsOf<W>(context_);
    if constexpr (sizeof(Tag) == 4) {
      loops.tag_narrow(first, begin, end, min, shift, index_bits_, unsorted);
    } else {
      loops.tag_wide(first, begin, end, min, shift, index_bits_, unsorted);
    }
  });
  SortWords(context_, count / length_, length_, unsorted, tagged, [&](int64_t begin, int64_t end) {
    LoopsOf<Tag>(context_).untag(tagged + begin, end - begin, index_bits_, order_ + begin);
  });
  BreakTies(tagged, 0, count, shift > 0 ? 0 : 1);
}

template <typename Tag>
void Ranker::BreakTies(const Tag* tagged, int64_t begin, int64_t end, int64_t key) {
  if (key == keys_.size()) return;
  if (end - begin < kMinSharedLength) return BreakTiesAlone(tagged, begin, end, key);
  // All the parts are found first, since sorting a run may overwrite its words.
  const int64_t parts = kPartsPerThread * context_.ThreadsFor(kCyclesPerWord * (end - begin));
  Ints starts = {begin};
  for (int64_t part = 1; part <= parts; ++part) {
    const Tag* last = tagged + begin + part * (end - begin) / parts - 1;
    auto ties = [&](Tag tag) { return (tag ^ *last) >> index_bits_ == 0; };
    starts.push_back(std::partition_point(last, tagged + end, ties) - tagged);
  }
  context_.ForEachRange(parts, kCyclesPerWord * (end - begin),
                        [&](int64_t first, int64_t last) { BreakTiesAlone(tagged, starts[first], starts[last], key); });
}

template <typename Tag>
void Ranker::BreakTiesAlone(const Tag* tagged, int64_t begin, int64_t end, int64_t key) {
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
void Ranker::SortRun(int64_t begin, int64_t end, int64_t key) {
  if (end - begin <= kMaxInsertedRun) {
    return InsertionSort(order_ + begin, end - begin, [&](int32_t x, int32_t y) {
      for (int64_t i = key; i < keys_.size(); ++i) {
        if (Word(i, x) != Word(i, y)) return Word(i, x) < Word(i, y);
      }
      return false;
    });
  }
  auto for_each = [&](auto step) {
    context_.ForEachRange(end - begin, 2.0 * (end - begin), [&](int64_t from, int64_t to) {
      for (int64_t i = begin + from; i < begin + to; ++i) step(i);
    });
  };
  for_each([&](int64_t i) { spare_[i] = Word(key, order_[i]); });
  const WordRange<int64_t> range = RangeOf(context_, spare_ + begin, end - begin);
  if (range.min == range.max) return key + 1 < keys_.size() ? SortRun(begin, end, key + 1) : void();
  const int shift = std::max(0, BitsOf(range.min, range.max) + index_bits_ - 64);
  for_each([&](int64_t i) {
    const uint64_t leading = (static_cast<uint64_t>(spare_[i]) - range.min) >> shift;
    spare_[i] = static_cast<int64_t>(leading << index_bits_ | order_[i]) ^ std::numeric_limits<int64_t>::min();
  });
  SortWords(context_, 1, end - begin, spare_ + begin, runs_ + begin, [&](int64_t from, int64_t to) {
    LoopsOf<int64_t>(context_).untag(runs_ + begin + from, to - from, index_bits_, order_ + begin + from);
  });
  BreakTies(runs_, begin, end, shift > 0 ? key : key + 1);
}

}  // namespace xla::kernels
