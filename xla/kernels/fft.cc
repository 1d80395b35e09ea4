#include "xla/kernels/fft.h"

#include <algorithm>
#include <complex>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/base/status.h"
#include "xla/kernels/fft_lanes.h"
#include "xla/kernels/fft_long.h"
#include "xla/kernels/fft_method.h"
#include "xla/kernels/fft_roots.h"

namespace xla::kernels {
namespace {

// Everything that a plan depends on.
struct PlanKey {
  int microkernels, vector_bytes;
  int64_t level2_bytes;
  int64_t length;
  bool real;
  int64_t lines;  // Or 0 for lines that must go side by side.
  bool operator==(const PlanKey&) const = default;
};

// Transforms dense rows of one length. A real row of even length is read as half as many complex numbers. Two real rows
// are never read as one complex row, because a NaN or a large rounding error would pass from one to the other.
template <typename T>
class Plan {
 public:
  explicit Plan(const PlanKey& key)
      : key_(key), halves_(key.real && key.length % 2 == 0), length_(halves_ ? key.length / 2 : key.length) {}

  absl::Status Prepare(const Context& context) {
    const Machine& machine = *context.machine;
    loops_ = &TableFor<FftLoops<T>>(machine);
    method_ = key_.lines ? ChooseFftMethod(machine, loops_->lanes, length_, key_.lines) : FftMethod{length_, 0, 0};
    if (halves_) {
      const Roots roots(key_.length);
      untangling_.reserve(length_ / 2 + 1);
      for (int64_t k = 0; k <= length_ / 2; ++k) untangling_.emplace_back(roots[k].imag(), -roots[k].real());
    }
    if (method_.first) return long_.emplace(machine, length_, method_).Prepare(context);
    in_lanes_.emplace(machine, length_);
    return absl::OkStatus();
  }

  const PlanKey& key() const { return key_; }
  int64_t padded() const { return method_.padded; }
  const LaneFft<T>& in_lanes() const { return *in_lanes_; }

  // The arrays must not overlap.
  absl::Status TransformRows(const Context& context, bool inverse, int64_t rows, const T* input, T* output) const {
    const int64_t input_size = RowSize(!inverse), output_size = RowSize(inverse);
    if (in_lanes_) {
      return in_lanes_->ForEachStrip(context, 1, rows, false, [&](const Strip<T>& strip) {
        TransformStrip(inverse, strip, input + strip.first * input_size, output + strip.first * output_size);
      });
    }
    return context.TryEachJob(rows, rows * method_.cycles, [&](const Context& share, int64_t row, int64_t end) {
      for (; row < end; ++row) {
        RETURN_IF_ERROR(TransformLine(share, inverse, input + row * input_size, output + row * output_size));
      }
      return absl::OkStatus();
    });
  }

 private:
  // The Ts in a row of the signal or of the spectrum.
  int64_t RowSize(bool of_signal) const {
    return !key_.real ? 2 * key_.length : of_signal ? key_.length : 2 * (key_.length / 2 + 1);
  }

  // An inverse transform of odd length takes each conjugate pair as twice its first member, and keeps the real part.
  bool is_odd_real() const { return key_.real && !halves_; }
  T Scale(bool inverse) const { return inverse ? static_cast<T>((is_odd_real() ? 2.0 : 1.0) / length_) : 1; }

  void TransformStrip(bool inverse, const Strip<T>& strip, const T* input, T* output) const {
    const int64_t input_size = RowSize(!inverse), output_size = RowSize(inverse), lanes = loops_->lanes;
    LineGroups<T> groups = strip.groups;
    if (is_odd_real()) std::fill_n(groups.data, groups.count * groups.step, 0);
    loops_->read_rows(input, strip.lines, input_size, input_size, is_odd_real() && !inverse ? 2 : 1, groups);
    for (int64_t group = 0; is_odd_real() && inverse && group < groups.count; ++group) {
      T* first = groups.data + group * groups.step;
      for (int64_t lane = 0; lane < lanes; ++lane) first[lane] /= 2;
      std::fill_n(first + lanes, lanes, 0);
    }
    if (halves_ && inverse) loops_->untangle(groups, length_, Parts(untangling_), true);
    groups = in_lanes_->Transform(inverse, groups);
    if (halves_ && !inverse) loops_->untangle(groups, length_, Parts(untangling_), false);
    for (int64_t group = 0; is_odd_real() && !inverse && group < groups.count; ++group) {
      std::fill_n(groups.data + group * groups.step + lanes, lanes, 0);  // A convolution leaves rounding errors there.
    }
    loops_->write_rows(groups, strip.lines, output_size, output_size, is_odd_real() && inverse ? 2 : 1, Scale(inverse),
                       output);
  }

  absl::Status TransformLine(const Context& context, bool inverse, const T* input, T* output) const {
    if (is_odd_real()) return TransformOddRealLine(context, inverse, input, output);
    auto untangle = [&](const T* from, T* to) {
      context.ForEachRange(length_ / 2 + 1, length_ * sizeof(T) / 4.0, [&](int64_t begin, int64_t end) {
        loops_->untangle_line(from, length_, Parts(untangling_), inverse, begin, end, to);
      });
    };
    if (halves_ && inverse) {
      Scratch scratch(2 * length_ * sizeof(T));
      RETURN_IF_ERROR(scratch.status());
      T* tangled = scratch.Take<T>(2 * length_);
      untangle(input, tangled);
      return long_->Transform(context, true, Scale(true), tangled, output);
    }
    RETURN_IF_ERROR(long_->Transform(context, inverse, Scale(inverse), input, output));
    if (halves_) untangle(output, output);
    return absl::OkStatus();
  }

  absl::Status TransformOddRealLine(const Context& context, bool inverse, const T* input, T* output) const {
    Scratch scratch(4 * length_ * sizeof(T));
    RETURN_IF_ERROR(scratch.status());
    T *from = scratch.Take<T>(2 * length_), *to = scratch.Take<T>(2 * length_);
    context.ForEachRange(length_, length_, [&](int64_t k, int64_t end) {
      std::fill(from + 2 * k, from + 2 * end, 0);
      if (!inverse) {
        for (; k < end; ++k) from[2 * k] = input[k];
      } else if (k <= length_ / 2) {
        std::copy(input + 2 * k, input + 2 * std::min(end, length_ / 2 + 1), from + 2 * k);
      }
    });
    if (inverse) from[0] /= 2, from[1] = 0;
    RETURN_IF_ERROR(long_->Transform(context, inverse, Scale(inverse), from, to));
    to[1] = 0;
    context.ForEachRange(RowSize(inverse), length_, [&](int64_t i, int64_t end) {
      if (!inverse) std::copy(to + i, to + end, output + i);
      for (; inverse && i < end; ++i) output[i] = to[2 * i];
    });
    return absl::OkStatus();
  }

  PlanKey key_;
  bool halves_;
  int64_t length_;  // Of the complex transform.
  const FftLoops<T>* loops_ = nullptr;
  FftMethod method_ = {};
  std::optional<LaneFft<T>> in_lanes_;
  std::optional<LongFft<T>> long_;
  std::vector<std::complex<T>> untangling_;
};

// Each thread keeps the plans that it used last, up to a bound on their size.
template <typename T>
absl::StatusOr<std::shared_ptr<const Plan<T>>> PlanFor(const Context& context, int64_t length, bool real,
                                                       int64_t lines) {
  constexpr int64_t kMaxPlans = 16;
  constexpr int64_t kMaxKeptElements = 1 << 23;
  constexpr int64_t kMaxLines = 256;                               // More do not change the choice of method.
  thread_local std::vector<std::shared_ptr<const Plan<T>>> plans;  // The latest first.
  const Machine& machine = *context.machine;
  const PlanKey key = {machine.microkernels,      machine.vector_bytes, machine.level2_bytes, length, real,
                       std::min(lines, kMaxLines)};
  auto found = std::ranges::find(plans, key, &Plan<T>::key);
  if (found != plans.end()) {
    std::rotate(plans.begin(), found, found + 1);
    return plans.front();
  }
  auto plan = std::make_shared<Plan<T>>(key);
  RETURN_IF_ERROR(plan->Prepare(context));
  plans.insert(plans.begin(), plan);
  int64_t kept = 0, elements = 0;
  std::erase_if(plans, [&](const auto& x) {
    if (kept == kMaxPlans || elements + x->padded() > kMaxKeptElements) return true;
    ++kept;
    elements += x->padded();
    return false;
  });
  return plan;
}

template <typename T>
absl::Status TransformRows(const Context& context, bool inverse, bool real, int64_t rows, int64_t length,
                           const T* input, T* output) {
  ASSIGN_OR_RETURN(const auto plan, PlanFor<T>(context, length, real, rows));
  return plan->TransformRows(context, inverse, rows, input, output);
}

// Transforms the middle axis of a complex [outer, length, inner]. The arrays may be the same.
template <typename T>
absl::Status TransformColumns(const Context& context, bool inverse, int64_t outer, int64_t length, int64_t inner,
                              const T* input, T* output) {
  const Machine& machine = *context.machine;
  if (length * 2 * machine.vector_bytes <= machine.level2_bytes) {
    ASSIGN_OR_RETURN(const auto plan, PlanFor<T>(context, length, false, 0));
    const T scale = inverse ? static_cast<T>(1.0 / length) : 1;
    return plan->in_lanes().TransformColumns(context, inverse, outer, inner, scale, input, output);
  }
  // A group would overflow the cache, so columns become rows, as many at a time as share a cache line.
  using Number = std::complex<T>;
  const int64_t together = std::min<int64_t>(inner, 64 / sizeof(Number)), blocks = CeilDiv(inner, together);
  ASSIGN_OR_RETURN(const auto plan, PlanFor<T>(context, length, false, together));
  const double cycles = CyclesInLanes(machine, length) * outer * blocks;
  return context.TryEachJob(outer * blocks, cycles, [&](const Context& share, int64_t task, int64_t last) {
    Scratch scratch(2 * together * length * sizeof(Number));
    RETURN_IF_ERROR(scratch.status());
    Number *from = scratch.Take<Number>(together * length), *to = scratch.Take<Number>(together * length);
    for (; task < last; ++task) {
      const int64_t first = task % blocks * together, count = std::min(together, inner - first);
      auto for_each_number = [&](auto move) {
        share.ForEachRange(length, 2.0 * count * length, [&](int64_t k, int64_t end) {
          for (; k < end; ++k) {
            for (int64_t i = 0; i < count; ++i) move((task / blocks * length + k) * inner + first + i, i * length + k);
          }
        });
      };
      for_each_number([&](int64_t at, int64_t in_rows) { from[in_rows] = reinterpret_cast<const Number*>(input)[at]; });
      RETURN_IF_ERROR(plan->TransformRows(share, inverse, count, reinterpret_cast<T*>(from), reinterpret_cast<T*>(to)));
      for_each_number([&](int64_t at, int64_t in_rows) { reinterpret_cast<Number*>(output)[at] = to[in_rows]; });
    }
    return absl::OkStatus();
  });
}

// One axis after the other, each for the whole batch.
template <typename T>
absl::Status TransformAxes(const Context& context, bool inverse, bool real, int64_t batch, IntSpan lengths,
                           const T* input, T* output) {
  const IntSpan leading = lengths.first(lengths.size() - 1);
  const int64_t rows = batch * Product(leading), stored = real ? lengths.back() / 2 + 1 : lengths.back();
  // The leading axes are transformed on the side of the spectrum, where the arrays are complex.
  auto transform_leading = [&](const T* from, T* to) {
    int64_t outer = batch, inner = Product(leading) * stored;
    for (const int64_t length : leading) {
      inner /= length;
      RETURN_IF_ERROR(TransformColumns(context, inverse, outer, length, inner, from, to));
      outer *= length;
      from = to;
    }
    return absl::OkStatus();
  };
  if (!inverse || !real || leading.empty()) {
    RETURN_IF_ERROR(TransformRows(context, inverse, real, rows, lengths.back(), input, output));
    return transform_leading(output, output);
  }
  Scratch scratch(2 * rows * stored * sizeof(T));
  RETURN_IF_ERROR(scratch.status());
  T* between = scratch.Take<T>(2 * rows * stored);
  RETURN_IF_ERROR(transform_leading(input, between));
  return TransformRows(context, true, true, rows, lengths.back(), between, output);
}

}  // namespace

template <typename T>
absl::Status Fft(const Context& context, bool inverse, bool real, int64_t batch, IntSpan lengths, const T* input,
                 T* output) {
  constexpr int64_t kMinLines = 32;  // Of one array, along each axis. Fewer would leave lanes idle.
  constexpr double kCyclesPerByteAndAxis = 0.25;
  const int64_t elements = Product(lengths), lines = elements / std::max<int64_t>(std::ranges::max(lengths), 1);
  if (batch * elements == 0) return absl::OkStatus();
  if (batch == 1 || lines < kMinLines) return TransformAxes(context, inverse, real, batch, lengths, input, output);
  // An array stays in one thread's cache from axis to axis.
  const int64_t signal = real ? elements : 2 * elements;
  const int64_t spectrum = real ? elements / lengths.back() * (lengths.back() / 2 + 1) * 2 : signal;
  const double cycles = kCyclesPerByteAndAxis * static_cast<double>(batch * signal * sizeof(T) * lengths.size());
  return context.TryEachJob(batch, cycles, [&](const Context& share, int64_t i, int64_t end) {
    for (; i < end; ++i) {
      RETURN_IF_ERROR(TransformAxes(share, inverse, real, 1, lengths, input + i * (inverse ? spectrum : signal),
                                    output + i * (inverse ? signal : spectrum)));
    }
    return absl::OkStatus();
  });
}

template absl::Status Fft(const Context&, bool, bool, int64_t, IntSpan, const float*, float*);
template absl::Status Fft(const Context&, bool, bool, int64_t, IntSpan, const double*, double*);

}  // namespace xla::kernels
