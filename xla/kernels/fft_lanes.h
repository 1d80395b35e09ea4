// Fourier transforms of lines that lie side by side in vectors.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "xla/kernels/context.h"
#include "xla/kernels/fft_ukernel.h"

namespace xla::kernels {

// Adjacent lines that one thread has in its cache together.
template <typename T>
struct Strip {
  int64_t outer, first, lines;  // They start at line `first` of array `outer`.
  LineGroups<T> groups;         // Room for them, after the memory that the transform works in.
};

// Any length works, but a group of lines should fit in the cache. Threads may share one of these.
template <typename T>
class LaneFft {
 public:
  LaneFft(const Machine& machine, int64_t length);
  LaneFft(const LaneFft&) = delete;
  LaneFft& operator=(const LaneFft&) = delete;

  int64_t length() const { return length_; }
  const FftLoops<T>& loops() const { return loops_; }

  // Calls `body` on strips that cover the `lines` of each of `outer` arrays. Lines that are `columns` of their array
  // come in wider strips. The strips depend on the threads, but the groups in them do not.
  absl::Status ForEachStrip(const Context& context, int64_t outer, int64_t lines, bool columns,
                            absl::FunctionRef<void(const Strip<T>&)> body) const;
  // Transforms a strip's groups, without scaling, and returns where they then are.
  LineGroups<T> Transform(bool inverse, LineGroups<T> groups) const;
  // Transforms the middle axis of [outer, length, inner]. The arrays may be the same.
  absl::Status TransformColumns(const Context& context, bool inverse, int64_t outer, int64_t inner, T scale,
                                const T* input, T* output) const;

 private:
  void PreparePasses();
  void PrepareConvolution();
  void Convolve(bool inverse, LineGroups<T> groups, T* work) const;
  // For lines of `length`.
  int64_t GroupSize(int64_t length) const { return (length + 1) * 2 * loops_.lanes; }

  const FftLoops<T>& loops_;
  int64_t length_, padded_;
  double cycles_;     // Of one group.
  int64_t together_;  // So many groups go through the passes at once.
  int64_t work_size_;
  std::vector<std::complex<T>> factors_;  // For each pass, its roots and then its twiddles.
  std::vector<FftPass<T>> pass_list_;
  std::vector<int32_t> starts_;
  FftPasses<T> passes_;
  std::vector<std::complex<T>> chirp_, chirp_spectrum_;
};

template <typename T>
const T* Parts(const std::vector<std::complex<T>>& numbers) {
  return reinterpret_cast<const T*>(numbers.data());
}

}  // namespace xla::kernels
