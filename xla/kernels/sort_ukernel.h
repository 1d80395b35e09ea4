// The innermost loops of sorts. They work on words: signed integers that ascend in the order wanted of the keys.
#pragma once

#include <cstdint>

namespace xla::kernels {

// W is int32_t or int64_t, as wide as the keys. The word of a key x is x ^ (x < 0 ? flip_if_negative : 0) ^ flip.
template <typename W>
struct KeyCoding {
  W flip_if_negative;  // Never has the sign bit.
  W flip;
  // The keys are floats, of which every zero is first made +0 and every NaN one positive NaN.
  bool canonicalize;
};

template <typename W>
struct WordRange {
  W min, max;
};

// Keys are passed as their bits.
template <typename W>
struct SortLoops {
  // Returns whether canonicalizing changed the bits of a key.
  bool (*encode)(KeyCoding<W> coding, const W* keys, int64_t count, W* words);
  void (*decode)(KeyCoding<W> coding, const W* words, int64_t count, W* keys);
  WordRange<W> (*range)(const W* words, int64_t count);
  // For i in [begin, end): tagged[i] = (words[i] - min) >> shift << index_bits | i, offset to sort as a signed number.
  void (*tag_narrow)(const W* words, int64_t begin, int64_t end, W min, int shift, int index_bits, int32_t* tagged);
  void (*tag_wide)(const W* words, int64_t begin, int64_t end, W min, int shift, int index_bits, int64_t* tagged);
  void (*untag)(const W* tagged, int64_t count, int index_bits, int32_t* positions);
  // The first i from `begin` on whose word has the same bits above `index_bits` as the next one, or else `count`.
  int64_t (*find_tie)(const W* tagged, int64_t begin, int64_t count, int index_bits);

  // The rest do not canonicalize. They take the keys in blocks of `block` vectors, and a block's minima are one vector.
  int64_t lanes;
  // Writes the minima of each whole block's words, and to groups[g] the least of the minima g, g + group_count, and so
  // on. `group_count` is whole vectors, and no more than the minima.
  void (*find_minima)(KeyCoding<W> coding, const W* keys, int64_t count, int64_t block, W* minima, int64_t group_count,
                      W* groups);
  // Lists in order the keys whose word is below `bound`, and the first `ties` of those that equal it. Returns how many,
  // or -1 if there is no room for them.
  int64_t (*list_up_to)(KeyCoding<W> coding, const W* keys, int64_t count, int64_t block, const W* minima, W bound,
                        int64_t ties, int64_t room, W* words, int32_t* positions);
};

}  // namespace xla::kernels
