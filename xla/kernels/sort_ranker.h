// The permutations that sort rows by keys.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "absl/types/span.h"
#include "xla/kernels/context.h"
#include "xla/kernels/sort.h"
#include "xla/kernels/sort_ukernel.h"

namespace xla::kernels {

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

// It sorts words that hold the leading bits of the first key above each position, and then does the same within every
// run of equal leading bits, with the bits and keys that are left.
class Ranker {
 public:
  // `capacity` is the most elements that are ranked together.
  static int64_t ScratchBytes(int64_t keys, int64_t capacity);
  Ranker(const Context& context, absl::Span<const SortKey> keys, int64_t capacity, Scratch& scratch);

  // Where the words of a key go.
  template <typename W>
  W* words(int64_t key) const {
    return static_cast<W*>(words_[key]);
  }
  // Makes the words from `count` elements of each key, from `offset` on.
  void Encode(int64_t offset, int64_t count);
  // The positions of the first rows * length words, with each row sorted. Valid until the next call.
  const int32_t* Rank(int64_t rows, int64_t length);

 private:
  template <typename W>
  void EncodeKey(int64_t key, int64_t offset, int64_t begin, int64_t end);
  int64_t Word(int64_t key, int32_t position) const;
  template <typename W>
  void RankByFirstKey(int64_t count);
  template <typename Tag, typename W>
  void RankByTags(const W* first, int64_t count, W min, int bits);
  // Sorts each run of equal leading bits in tagged[begin, end) by the keys from `key` on.
  template <typename Tag>
  void BreakTies(const Tag* tagged, int64_t begin, int64_t end, int64_t key);
  template <typename Tag>
  void BreakTiesAlone(const Tag* tagged, int64_t begin, int64_t end, int64_t key);
  void SortRun(int64_t begin, int64_t end, int64_t key);

  const Context& context_;
  absl::Span<const SortKey> keys_;
  std::array<void*, kMaxSortKeys> words_;
  int64_t *tagged_, *runs_, *spare_;
  int32_t* order_;
  int64_t length_ = 0;
  int index_bits_ = 0;
};

}  // namespace xla::kernels
