#include "xla/kernels/word_sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>
#include <vector>

#include "xla/base/integers.h"

namespace xla::kernels {
namespace {

// A network of more vectors than this is worth one more partition, unless it is at least this full (both measured).
constexpr int64_t kMaxSparseNetworkVectors = 64;
constexpr int64_t kMinFullPercent = 70;
// The last partitions aim to nearly fill a network, with a margin for the error of the samples.
constexpr int64_t kAimedFullPercent = 92;
// Threads take several buckets each, which evens out the errors of the samples.
constexpr int64_t kBucketsPerThread = 4;
constexpr int64_t kSamplesPerBucket = 32;
// A slice's part of a bucket should be some vectors long.
constexpr int64_t kMinWordsPerPiece = 32;

// One word from each of `count` even stretches, at a place in it that no regular pattern follows.
template <typename W>
void Sample(const W* words, int64_t length, W* samples, int64_t count) {
  const int64_t stretch = length / count;
  uint32_t place = 0;
  for (int64_t i = 0; i < count; ++i, place += 0x9E3779B9) samples[i] = words[i * stretch + (place * stretch >> 32)];
}

// Quicksort from one array to the other and back, down to pieces that fill a sorting network.
template <typename W>
class Quicksort {
 public:
  explicit Quicksort(const Context& context) : loops_(TableFor<WordSortLoops<W>>(*context.machine)) {}

  // `sorted` is one of the other two arrays.
  void Run(W* words, W* spare, W* sorted, int64_t count) const {
    Sort(words, spare, sorted, count, 2 * std::bit_width<uint64_t>(count));
  }

 private:
  void Sort(W* words, W* spare, W* sorted, int64_t count, int levels_left) const {
    for (; !SuitsNetwork(count); std::swap(words, spare)) {
      if (levels_left-- == 0) {  // Only an input made to defeat the samples gets here.
        std::sort(words, words + count);
        if (words != sorted) std::copy_n(words, count, sorted);
        return;
      }
      const W pivot = Pivot(words, count);
      int64_t front = loops_.partition(words, count, pivot, spare);
      if (front > 0) {
        Sort(spare, words, sorted, front, levels_left);
      } else {  // The pivot is the least word, so its copies are done with.
        front = pivot == std::numeric_limits<W>::max() ? count : loops_.partition(words, count, pivot + 1, spare);
        std::fill_n(sorted, front, pivot);
      }
      words += front;
      spare += front;
      sorted += front;
      count -= front;
    }
    if (count > 0) loops_.sort_by_network(words, count, sorted);
  }

  bool SuitsNetwork(int64_t count) const {
    const int64_t size = std::bit_ceil<uint64_t>(count);
    return size <= kMaxSparseNetworkVectors * loops_.lanes ||
           (size <= kMaxNetworkVectors * loops_.lanes && 100 * count >= kMinFullPercent * size);
  }

  W Pivot(const W* words, int64_t count) const {
    constexpr int64_t kSamples = 64;
    std::array<W, kSamples> samples;
    Sample(words, count, samples.data(), kSamples);
    loops_.sort_by_network(samples.data(), kSamples, samples.data());
    if (count > 2 * kMaxNetworkVectors * loops_.lanes) return samples[kSamples / 2];
    const int64_t wanted = std::bit_floor<uint64_t>(count - 1) * kAimedFullPercent / 100;
    return samples[kSamples * wanted / count];
  }

  const WordSortLoops<W>& loops_;
};

// A sample sort. Each thread partitions a slice of the row into buckets, as the first levels of a quicksort would. Then
// each bucket's pieces are brought together and sorted.
template <typename W>
class SampleSort {
 public:
  SampleSort(const Context& context, int64_t slices, int64_t length)
      : context_(context),
        loops_(TableFor<WordSortLoops<W>>(*context.machine)),
        slices_(slices),
        length_(length),
        buckets_(std::bit_floor<uint64_t>(
            std::clamp(length / (slices * kMinWordsPerPiece), int64_t{2}, 2 * slices * kBucketsPerThread - 1))),
        least_(buckets_),
        starts_(slices * (buckets_ + 1)) {}

  void Run(W* words, W* sorted, absl::FunctionRef<void(int64_t, int64_t)> finish) {
    ChooseSplitters(words, sorted);
    const double cycles = length_ * kCyclesPerWord;
    context_.ForEachRange(slices_, cycles, [&](int64_t slice, int64_t end) {
      for (; slice < end; ++slice) {
        int64_t* starts = StartsIn(slice);
        starts[0] = slice * length_ / slices_;
        starts[buckets_] = (slice + 1) * length_ / slices_;
        Partition(words, sorted, starts, 0, buckets_);
      }
    });
    // Each level of partitions went from one array to the other.
    W *pieces = words, *gathered = sorted;
    if (std::countr_zero<uint64_t>(buckets_) % 2) std::swap(pieces, gathered);
    context_.ForEachRange(buckets_, cycles, [&](int64_t bucket, int64_t end) {
      for (W* to = gathered + StartOf(bucket); bucket < end; ++bucket) {
        for (int64_t slice = 0; slice < slices_; ++slice) {
          to = std::copy(pieces + StartsIn(slice)[bucket], pieces + StartsIn(slice)[bucket + 1], to);
        }
      }
    });
    context_.ForEachRange(buckets_, cycles, [&](int64_t bucket, int64_t last) {
      for (; bucket < last; ++bucket) {
        const int64_t begin = StartOf(bucket), end = StartOf(bucket + 1);
        Quicksort<W>(context_).Run(gathered + begin, pieces + begin, sorted + begin, end - begin);
        finish(begin, end);
      }
    });
  }

 private:
  // Where each bucket's piece starts in a slice, and where the last ends.
  int64_t* StartsIn(int64_t slice) { return &starts_[slice * (buckets_ + 1)]; }

  int64_t StartOf(int64_t bucket) {
    int64_t start = 0;
    for (int64_t slice = 0; slice < slices_; ++slice) start += StartsIn(slice)[bucket] - StartsIn(slice)[0];
    return start;
  }

  void ChooseSplitters(const W* words, W* samples) {
    const int64_t count = buckets_ * kSamplesPerBucket;
    Sample(words, length_, samples, count);
    Quicksort<W>(context_).Run(samples, samples + count, samples, count);
    for (int64_t bucket = 1; bucket < buckets_; ++bucket) {
      // A frequent word gets a bucket to itself, which is quick to sort.
      const W word = samples[bucket * kSamplesPerBucket];
      const bool repeats = bucket > 1 && word <= least_[bucket - 1] && word < std::numeric_limits<W>::max();
      least_[bucket] = repeats ? std::max<W>(word + 1, least_[bucket - 1]) : word;
    }
  }

  // Of the words that belong in the buckets [first, end).
  void Partition(W* from, W* to, int64_t* starts, int64_t first, int64_t end) const {
    if (end - first == 1) return;
    const int64_t middle = (first + end) / 2, start = starts[first];
    starts[middle] = start + loops_.partition(from + start, starts[end] - start, least_[middle], to + start);
    Partition(to, from, starts, first, middle);
    Partition(to, from, starts, middle, end);
  }

  const Context& context_;
  const WordSortLoops<W>& loops_;
  int64_t slices_, length_, buckets_;
  std::vector<W> least_;  // Of each bucket but the first.
  Ints starts_;
};

}  // namespace

int64_t RowsTogether(int64_t length) {
  constexpr int64_t kMaxLanes = 16, kMinWords = 256;
  return length <= kMaxShortRow ? RoundUp(CeilDiv(kMinWords, length), kMaxLanes) : 1;
}

template <typename W>
void SortWords(const Context& context, int64_t rows, int64_t length, W* words, W* sorted,
               absl::FunctionRef<void(int64_t, int64_t)> finish) {
  const WordSortLoops<W>& loops = TableFor<WordSortLoops<W>>(*context.machine);
  if (length <= kMaxShortRow && (2 * rows >= loops.lanes || length <= 8)) {
    loops.sort_short_rows(words, rows, length, sorted);
    return finish(0, rows * length);
  }
  const int64_t slices = std::min(context.ThreadsFor(length * kCyclesPerWord), length / (2 * kMinWordsPerPiece));
  for (int64_t at = 0; at < rows * length; at += length) {
    if (slices > 1) {
      SampleSort<W>(context, slices, length).Run(words + at, sorted + at, [&](int64_t begin, int64_t end) {
        finish(at + begin, at + end);
      });
    } else {
      Quicksort<W>(context).Run(words + at, sorted + at, sorted + at, length);
      finish(at, at + length);
    }
  }
}

template void SortWords(const Context&, int64_t, int64_t, int32_t*, int32_t*,
                        absl::FunctionRef<void(int64_t, int64_t)>);
template void SortWords(const Context&, int64_t, int64_t, int64_t*, int64_t*,
                        absl::FunctionRef<void(int64_t, int64_t)>);

}  // namespace xla::kernels
