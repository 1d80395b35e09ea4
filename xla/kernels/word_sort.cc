#include "xla/kernels/word_sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

namespace xla::kernels {
namespace {

constexpr double kCyclesPerWord = 8;
// Each thread that shares a row reads all of it three times, which outweighs its part of the sort beyond this many.
constexpr int64_t kMaxThreadsPerRow = 16;
// A network of more vectors than this is worth one more partition, unless it is at least this full (both measured).
constexpr int64_t kMaxSparseNetworkVectors = 64;
constexpr int64_t kMinFullPercent = 70;
// The last partitions aim to nearly fill a network, with a margin for the error of the samples.
constexpr int64_t kAimedFullPercent = 92;
// The shares of two threads then differ by about 3%.
constexpr int64_t kSamplesForThreads = 1024;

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

// Each thread picks out one range of values, and then sorts it.
template <typename W>
void SortTogether(const Context& context, int64_t pieces, int64_t length, W* words, W* sorted,
                  absl::FunctionRef<void(int64_t, int64_t)> finish) {
  const WordSortLoops<W>& loops = TableFor<WordSortLoops<W>>(*context.machine);
  const Quicksort<W> quicksort(context);
  std::array<W, kSamplesForThreads> samples, spare;
  Sample(words, length, samples.data(), kSamplesForThreads);
  quicksort.Run(samples.data(), spare.data(), samples.data(), kSamplesForThreads);
  auto least_of = [&](int64_t piece) {
    return piece > 0 ? samples[piece * kSamplesForThreads / pieces] : std::numeric_limits<W>::min();
  };
  std::array<int64_t, kMaxThreadsPerRow + 1> starts;
  starts[pieces] = length;
  const double cycles = length * kCyclesPerWord;
  context.ForEachRange(pieces, cycles, [&](int64_t piece, int64_t last) {
    for (int64_t begin = piece > 0 ? loops.count_below(words, length, least_of(piece)) : 0; piece < last; ++piece) {
      const bool is_last = piece + 1 == pieces;
      const int64_t end = is_last ? length : loops.count_below(words, length, least_of(piece + 1));
      if (end > begin) {
        const W greatest = is_last ? std::numeric_limits<W>::max() : least_of(piece + 1) - 1;
        loops.copy_within(words, length, least_of(piece), greatest, sorted + begin, end - begin);
      }
      starts[piece] = std::exchange(begin, end);
    }
  });
  context.ForEachRange(pieces, cycles, [&](int64_t piece, int64_t last) {
    for (; piece < last; ++piece) {
      const int64_t begin = starts[piece], end = starts[piece + 1];
      quicksort.Run(sorted + begin, words + begin, sorted + begin, end - begin);
      finish(begin, end);
    }
  });
}

}  // namespace

template <typename W>
void SortWords(const Context& context, int64_t rows, int64_t length, W* words, W* sorted,
               absl::FunctionRef<void(int64_t, int64_t)> finish) {
  const WordSortLoops<W>& loops = TableFor<WordSortLoops<W>>(*context.machine);
  if (length <= kMaxShortRow && (2 * rows >= loops.lanes || length <= 8)) {
    loops.sort_short_rows(words, rows, length, sorted);
    return finish(0, rows * length);
  }
  const int64_t pieces = std::min(context.ThreadsFor(length * kCyclesPerWord), kMaxThreadsPerRow);
  for (int64_t at = 0; at < rows * length; at += length) {
    if (pieces > 1 && length >= kSamplesForThreads) {
      SortTogether(context, pieces, length, words + at, sorted + at,
                   [&](int64_t begin, int64_t end) { finish(at + begin, at + end); });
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
