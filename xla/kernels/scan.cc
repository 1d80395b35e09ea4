#include "xla/kernels/scan.h"

#include <algorithm>

#include "xla/base/integers.h"

namespace xla::kernels {

template <typename T>
void Scan(const Context& context, ScanOperation operation, bool reverse, int64_t outer, int64_t length, int64_t inner,
          T initial, const T* input, T* output) {
  const auto& loops = TableFor<ScanLoops<T>>(*context.machine).by_operation[static_cast<int>(operation)];
  const double cycles = static_cast<double>(outer) * length * inner * sizeof(T) / 8;
  if (inner == 1) {
    return context.ForEachRange(outer, cycles, [&](int64_t begin, int64_t end) {
      (reverse ? loops.backward : loops.forward)(input + begin * length, output + begin * length, end - begin, length,
                                                 initial);
    });
  }
  // Wide strips stream best, so there are only as many as give each thread one, or let the last line stay in cache.
  const int64_t wanted = std::max(CeilDiv(inner, kMaxScanWidth), CeilDiv(context.ThreadsFor(cycles), outer));
  const int64_t width = RoundUp(CeilDiv(inner, wanted), 64 / sizeof(T));
  const int64_t strips = CeilDiv(inner, width);
  context.ForEachRange(outer * strips, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * width;
      const int64_t start = (task / strips * length + (reverse ? length - 1 : 0)) * inner + column;
      loops.across(input + start, output + start, length, reverse ? -inner : inner, std::min(width, inner - column),
                   initial);
    }
  });
}

template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, float, const float*, float*);
template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, double, const double*, double*);
template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, int32_t, const int32_t*, int32_t*);
template void Scan(const Context&, ScanOperation, bool, int64_t, int64_t, int64_t, int64_t, const int64_t*, int64_t*);

}  // namespace xla::kernels
