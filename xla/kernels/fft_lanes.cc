#include "xla/kernels/fft_lanes.h"

#include <algorithm>
#include <memory>

#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/kernels/fft_method.h"
#include "xla/kernels/fft_roots.h"

namespace xla::kernels {
namespace {

// Groups of short lines go through each loop together, up to so many bytes, so that calls are few.
constexpr int64_t kBytesTogether = 8 << 10;
// Shorter runs of a large array's rows waste the memory's bandwidth.
constexpr int64_t kMinRunBytes = 512;
// Such a strip may overflow the level 2 cache this many times, since its groups are transformed one by one.
constexpr int64_t kMaxStripInCaches = 4;
// Enough for the threads to even out their shares.
constexpr int64_t kStripsPerThread = 4;

}  // namespace

template <typename T>
LaneFft<T>::LaneFft(const Machine& machine, int64_t length)
    : loops_(TableFor<FftLoops<T>>(machine)),
      length_(length),
      padded_(PaddedInLanes(length)),
      cycles_(CyclesInLanes(machine, length)),
      together_(std::max<int64_t>(1, kBytesTogether / sizeof(T) / GroupSize(padded_))),
      work_size_((padded_ == length ? 1 : 2) * together_ * GroupSize(padded_)) {
  PreparePasses();
  if (padded_ != length) PrepareConvolution();
}

template <typename T>
void LaneFft<T>::PreparePasses() {
  const Ints radices = Radices(padded_);
  const Roots roots(padded_);
  factors_.reserve(padded_ + kMaxRadix * radices.size());  // The passes point into it.
  starts_ = {0};
  for (int64_t span = 1; const int64_t radix : radices) {
    const T* first = Parts(factors_) + 2 * factors_.size();
    pass_list_.push_back({radix, span, first, first + 2 * radix});
    for (int64_t j = 0; j < radix; ++j) factors_.emplace_back(Root(j, radix));
    const int64_t stride = padded_ / (span * radix), earlier = std::ssize(starts_);
    if (span > 1) {
      for (int64_t q = 0; q < span; ++q) {
        for (int64_t j = 1; j < radix; ++j) factors_.emplace_back(roots[q * j * stride]);
      }
      for (int64_t i = 0; i < (radix - 1) * earlier; ++i) starts_.push_back(starts_[i] + stride);
    }
    span *= radix;
  }
  passes_ = {padded_, pass_list_.data(), pass_list_.data() + pass_list_.size(), starts_.data()};
}

template <typename T>
void LaneFft<T>::PrepareConvolution() {
  chirp_.resize(length_);
  WriteChirp(Roots(2 * length_), length_, 0, length_, chirp_.data());
  chirp_spectrum_.resize(padded_);
  for (int64_t k = 0; k < length_; ++k) {
    chirp_spectrum_[k] = chirp_spectrum_[(padded_ - k) % padded_] = std::conj(chirp_[k]);
  }
  struct alignas(64) CacheLine {
    T values[64 / sizeof(T)];
  };
  const int64_t size = GroupSize(padded_);
  std::vector<CacheLine> memory(CeilDiv(2 * size * sizeof(T), sizeof(CacheLine)));
  const LineGroups<T> signal = {reinterpret_cast<T*>(memory.data()), 1, size}, spectrum = {signal.data + size, 1, size};
  T* line = reinterpret_cast<T*>(chirp_spectrum_.data());
  loops_.read_rows(line, 1, 0, 2 * padded_, 1, signal);
  loops_.transform(passes_, false, signal, spectrum);
  loops_.write_rows(spectrum, 1, 0, 2 * padded_, 1, T{1} / padded_, line);
}

template <typename T>
absl::Status LaneFft<T>::ForEachStrip(const Context& context, int64_t outer, int64_t lines, bool columns,
                                      absl::FunctionRef<void(const Strip<T>&)> body) const {
  const int64_t lanes = loops_.lanes, step = GroupSize(length_), whole = std::max<int64_t>(1, lines / lanes);
  const double cycles = cycles_ * outer * CeilDiv(lines, lanes);
  int64_t groups = together_;
  if (columns && lines * length_ * 2 * sizeof(T) > context.machine->level2_bytes) {
    const int64_t fitting = kMaxStripInCaches * context.machine->level2_bytes / (step * sizeof(T));
    groups = std::max(groups, std::min<int64_t>(fitting, kMinRunBytes / (2 * lanes * sizeof(T))));
  }
  if (const int64_t threads = context.ThreadsFor(cycles); threads > 1) {
    groups = std::clamp<int64_t>(outer * whole / (threads * kStripsPerThread), 1, groups);
  }
  // The last strip also takes the group that overlaps its neighbour, so that it reads both before it writes either.
  const int64_t strips = CeilDiv(whole, groups);
  return context.TryEachRange(outer * strips, cycles, [&](int64_t begin, int64_t end) {
    const int64_t size = work_size_ + std::min(groups + 1, CeilDiv(lines, lanes)) * step;
    Scratch scratch(size * sizeof(T));
    RETURN_IF_ERROR(scratch.status());
    T* data = scratch.Take<T>(size) + work_size_;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t strip = task % strips, first = strip * groups * lanes;
      const int64_t count = strip + 1 < strips ? groups * lanes : lines - first;
      body({task / strips, first, count, {data, CeilDiv(count, lanes), step}});
    }
    return absl::OkStatus();
  });
}

template <typename T>
LineGroups<T> LaneFft<T>::Transform(bool inverse, LineGroups<T> groups) const {
  T* work = groups.data - work_size_;
  for (int64_t first = 0; first < groups.count; first += together_) {
    const LineGroups<T> some = {groups.data + first * groups.step, std::min(together_, groups.count - first),
                                groups.step};
    // Each result takes the place that the groups before it have left.
    padded_ == length_ ? loops_.transform(passes_, inverse, some, {some.data - work_size_, some.count, some.step})
                       : Convolve(inverse, some, work);
  }
  return {padded_ == length_ ? work : groups.data, groups.count, groups.step};
}

// The chirp is even, so the spectrum of its conjugate is the conjugate of its spectrum.
template <typename T>
void LaneFft<T>::Convolve(bool inverse, LineGroups<T> groups, T* work) const {
  const int64_t step = GroupSize(padded_), element = 2 * loops_.lanes;
  const LineGroups<T> signal = {work, groups.count, step}, spectrum = {work + work_size_ / 2, groups.count, step};
  loops_.multiply(groups, Parts(chirp_), length_, inverse, signal);
  for (int64_t group = 0; group < groups.count; ++group) {
    std::fill_n(signal.data + group * step + length_ * element, (padded_ - length_) * element, 0);
  }
  loops_.transform(passes_, false, signal, spectrum);
  loops_.multiply(spectrum, Parts(chirp_spectrum_), padded_, inverse, spectrum);
  loops_.transform(passes_, true, spectrum, signal);
  loops_.multiply(signal, Parts(chirp_), length_, inverse, groups);
}

template <typename T>
absl::Status LaneFft<T>::TransformColumns(const Context& context, bool inverse, int64_t outer, int64_t inner, T scale,
                                          const T* input, T* output) const {
  const int64_t lanes = loops_.lanes;
  if (inner >= lanes) {
    return ForEachStrip(context, outer, inner, true, [&](const Strip<T>& strip) {
      const int64_t start = 2 * (strip.outer * length_ * inner + strip.first);
      loops_.read_columns(input + start, strip.lines, 2 * inner, length_, strip.groups);
      loops_.write_columns(Transform(inverse, strip.groups), strip.lines, 2 * inner, length_, scale, output + start);
    });
  }
  // A group takes its lines from several arrays, number by number.
  return ForEachStrip(context, 1, outer * inner, false, [&](const Strip<T>& strip) {
    auto for_each_part = [&](LineGroups<T> groups, auto move) {
      for (int64_t i = 0; i < groups.count * lanes; ++i) {
        const int64_t line = strip.first + std::min(i, strip.lines - 1);
        T* lane = groups.data + i / lanes * groups.step + i % lanes;
        for (int64_t k = 0, at = 2 * (line / inner * length_ * inner + line % inner); k < length_; ++k) {
          move(lane[2 * k * lanes], at + 2 * k * inner);
          move(lane[(2 * k + 1) * lanes], at + 2 * k * inner + 1);
        }
      }
    };
    for_each_part(strip.groups, [&](T& part, int64_t at) { part = input[at]; });
    for_each_part(Transform(inverse, strip.groups), [&](T part, int64_t at) { output[at] = part * scale; });
  });
}

template class LaneFft<float>;
template class LaneFft<double>;

}  // namespace xla::kernels
