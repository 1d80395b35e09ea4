#include "xla/kernels/scan.h"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "xla/base/integers.h"

namespace xla::kernels {
namespace {

constexpr double kCyclesPerByte = 1.0 / 6;
// Enough to repay a carry.
constexpr int64_t kChunkBytes = 16 << 10;
// Chunks are read twice. Threads do not make up for that on fewer chunks, or if each array has fewer threads.
constexpr int64_t kMinChunks = 32;
constexpr int64_t kMinThreadsPerArray = 8;
// Strips are multiples of this, so that threads share few cache lines.
constexpr int64_t kStripBytes = 256;

// Scans one array in two levels: threads reduce its chunks, one of them scans the totals, and then they scan the
// chunks. This goes in rounds, so that a chunk is still in the cache when it is read again.
template <typename T, typename Loops>
void ScanInChunks(const Context& context, const Loops& loops, const ScanBlock<T>& array, int64_t chunk_lines) {
  const int64_t inner = array.inner, chunks = CeilDiv(array.length, chunk_lines);
  const int64_t chunk_bytes = chunk_lines * inner * sizeof(T);
  const int64_t threads = context.ThreadsFor(kCyclesPerByte * chunk_bytes * chunks);
  const int64_t each = threads == 1 ? 1 : CeilDiv(context.machine->level2_bytes / 4, chunk_bytes);
  const int64_t round = CeilDiv(chunks, CeilDiv(chunks, threads * each));
  std::vector<T> totals(round * inner), carries((round + 1) * 2 * inner, array.initial);
  std::vector<uint8_t> is_reliable(round);
  for (int64_t first = 0; first < chunks; first += round) {
    const int64_t count = std::min(round, chunks - first);
    const double cycles = kCyclesPerByte * chunk_bytes * count;
    auto chunk = [&](int64_t i) {
      const int64_t line = (first + i) * chunk_lines, length = std::min(chunk_lines, array.length - line);
      const int64_t start = (array.reverse ? array.length - line - length : line) * inner;
      return ScanBlock<T>{array.input + start, array.output + start,   1, length, inner, inner, array.reverse,
                          array.initial,       &carries[i * 2 * inner]};
    };
    auto is_last = [&](int64_t i) { return first + i + 1 == chunks; };
    context.ForEachRange(count, cycles, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        is_reliable[i] = is_last(i) || loops.reduce(chunk(i).input, chunk_lines, inner, &totals[i * inner]);
      }
    });
    for (int64_t i = 0; i < count && !is_last(i); ++i) {
      T* next = &carries[(i + 1) * 2 * inner];
      if (is_reliable[i]) {
        loops.advance(chunk(i).carry, &totals[i * inner], inner, next);
      } else {  // The carry comes from the chunk's results instead.
        loops.scan(chunk(i));
        std::copy_n(chunk(i).output + (array.reverse ? 0 : (chunk_lines - 1) * inner), inner, next);
        std::fill_n(next + inner, inner, array.initial);
      }
    }
    context.ForEachRange(count, cycles, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        if (is_reliable[i]) loops.scan(chunk(i));
      }
    });
    std::copy_n(&carries[count * 2 * inner], 2 * inner, carries.begin());
  }
}

// Wide strips stream best, so there are only as many as give each thread one, or let their totals stay in the cache.
template <typename T, typename Loops>
void ScanInStrips(const Context& context, const Loops& loops, const ScanBlock<T>& all, double cycles) {
  constexpr int64_t kUnit = kStripBytes / sizeof(T);
  const int64_t units = std::max<int64_t>(1, all.inner / kUnit), size = all.length * all.inner;
  const int64_t wanted =
      std::max(CeilDiv(all.inner, kMaxScanWidth - 2 * kUnit), CeilDiv(context.ThreadsFor(cycles), all.count));
  const int64_t strips = std::min(units, wanted);
  context.ForEachRange(all.count * strips, cycles, [&](int64_t task, int64_t end) {
    auto column = [&](int64_t strip) { return strip == strips ? all.inner : strip * units / strips * kUnit; };
    for (ScanBlock<T> block = all; task < end; task += block.count) {
      const int64_t strip = task % strips, start = task / strips * size + column(strip);
      block.input = all.input + start;
      block.output = all.output + start;
      block.count = strips == 1 ? end - task : 1;
      block.width = column(strip + 1) - column(strip);
      loops.scan(block);
    }
  });
}

}  // namespace

template <typename T>
void Scan(const Context& context, ScanOperation operation, bool reverse, int64_t outer, int64_t length, int64_t inner,
          T initial, const T* input, T* output) {
  const int64_t size = length * inner;
  if (outer == 0 || size == 0) return;
  const auto& loops = TableFor<ScanLoops<T>>(*context.machine).by_operation[static_cast<int>(operation)];
  const double cycles = kCyclesPerByte * outer * size * sizeof(T);
  const int64_t chunk_lines = RoundUp(CeilDiv(kChunkBytes, inner * sizeof(T)), kChunkLines);
  // Where chunks change the rounding, their use must not depend on the threads.
  const bool rounds = std::is_floating_point_v<T> && operation <= ScanOperation::kMultiply;
  const bool are_few =
      rounds ? outer * kMinThreadsPerArray < context.machine->cores : outer < context.ThreadsFor(cycles);
  if (!are_few || inner > kMaxChunkWidth || length < kMinChunks * chunk_lines) {
    return ScanInStrips<T>(context, loops, {input, output, outer, length, inner, inner, reverse, initial}, cycles);
  }
  auto scan_arrays = [&](const Context& share, int64_t i, int64_t end) {
    for (; i < end; ++i) {
      ScanInChunks<T>(share, loops, {input + i * size, output + i * size, 1, length, inner, inner, reverse, initial},
                      chunk_lines);
    }
    return absl::OkStatus();
  };
  context.TryEachJob(outer, cycles, scan_arrays).IgnoreError();
}

template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, float, const float*, float*);
template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, double, const double*, double*);
template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, int32_t, const int32_t*, int32_t*);
template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, int64_t, const int64_t*, int64_t*);

}  // namespace xla::kernels
