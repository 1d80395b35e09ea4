#include "xla/kernels/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <memory>
#include <numbers>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/kernels/fft_ukernel.h"

namespace xla::kernels {
namespace {

// exp(-2 pi i k / n), from an angle of at most an eighth of a turn, so that it is exact on the axes.
std::complex<double> Root(int64_t k, int64_t n) {
  const int64_t quarter = (4 * k + n / 2) / n;
  const double angle = static_cast<double>(4 * k - quarter * n) / static_cast<double>(n) * (std::numbers::pi / 2);
  const double c = std::cos(angle), s = std::sin(angle);
  const std::complex<double> by_quarter[] = {{c, -s}, {-s, -c}, {-c, s}, {s, c}};
  return by_quarter[quarter % 4];
}

Ints Radices(int64_t length) {
  Ints radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= kMaxRadix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

// The forward transform of a length with small prime factors. It works on `width` interleaved lines at a time, and
// may swap `data` with `spare`.
template <typename T>
class Steps {
 public:
  explicit Steps(int64_t length) : length_(length), radices_(Radices(length)) {
    for (const int64_t radix : radices_) {
      length /= radix;
      for (int64_t j = 0; j < radix; ++j) factors_.emplace_back(Root(j, radix));
      for (int64_t p = 0; p < length; ++p) {
        for (int64_t j = 1; j < radix; ++j) factors_.emplace_back(Root(p * j, radix * length));
      }
    }
  }

  void Run(const FftLoops<T>& loops, int64_t width, SplitComplex<T>& data, SplitComplex<T>& spare) const {
    const T* factors = reinterpret_cast<const T*>(factors_.data());
    int64_t count = length_;
    for (const int64_t radix : radices_) {
      count /= radix;
      loops.step({radix, count, width, factors, factors + 2 * radix, data, spare});
      std::swap(data, spare);
      factors += 2 * (radix + count * (radix - 1));
      width *= radix;
    }
  }

 private:
  int64_t length_;
  Ints radices_;
  std::vector<std::complex<T>> factors_;  // For each step, its roots and then its twiddles.
};

// A number for each element of a line.
template <typename T>
class Factors {
 public:
  void Append(std::complex<double> factor) {
    real_.push_back(static_cast<T>(factor.real()));
    imag_.push_back(static_cast<T>(factor.imag()));
  }

  void Multiply(const FftLoops<T>& loops, int64_t width, SplitComplex<T> data) const {
    if (width == 1) return loops.multiply(data, real_.data(), imag_.data(), std::ssize(real_));
    T real[kStrands], imag[kStrands];
    for (int64_t i = 0; i < real_.size(); ++i) {
      std::ranges::fill(real, real_[i]);
      std::ranges::fill(imag, imag_[i]);
      loops.multiply({data.real + i * width, data.imag + i * width}, real, imag, width);
    }
  }

 private:
  std::vector<T> real_, imag_;
};

bool SplitsIntoStrands(int64_t length) { return length % kStrands == 0 && length >= kStrands * kStrands; }

// Like Steps, but with `stranded` it fills vectors from a single line: it transforms the line's strands side by side,
// and then across them (Cooley and Tukey's split).
template <typename T>
class SmoothPlan {
 public:
  SmoothPlan(int64_t length, bool stranded)
      : strand_length_(stranded ? length / kStrands : 0),
        along_(stranded ? strand_length_ : length),
        across_(kStrands) {
    for (int64_t i = 0; stranded && i < length; ++i) twiddles_.Append(Root(i / kStrands * (i % kStrands), length));
  }

  void Run(const FftLoops<T>& loops, int64_t width, SplitComplex<T>& data, SplitComplex<T>& spare) const {
    if (strand_length_ == 0) return along_.Run(loops, width, data, spare);
    along_.Run(loops, kStrands, data, spare);
    twiddles_.Multiply(loops, 1, data);
    loops.transpose_strands(data.real, strand_length_, spare.real);
    loops.transpose_strands(data.imag, strand_length_, spare.imag);
    std::swap(data, spare);
    across_.Run(loops, strand_length_, data, spare);
  }

 private:
  int64_t strand_length_;
  Steps<T> along_, across_;
  Factors<T> twiddles_;
};

// The length itself if its prime factors are small, and otherwise such a length for Bluestein's convolution.
int64_t PaddedLength(int64_t length) {
  int64_t rest = length;
  for (int64_t radix = 2; rest > 1 && radix <= kMaxRadix; ++radix) {
    while (rest % radix == 0) rest /= radix;
  }
  if (rest == 1) return length;
  const int64_t eighth = std::bit_ceil<uint64_t>(2 * length - 1) / 8;
  return RoundUp(2 * length - 1, eighth);
}

// The forward transform of any length. If `stranded`, it takes one line at a time.
template <typename T>
class Plan {
 public:
  Plan(int64_t length, bool stranded)
      : length_(length), padded_(PaddedLength(length)), stranded_(stranded), smooth_(padded_, stranded) {
    if (padded_ != length) PrepareConvolution();
  }

  std::pair<int64_t, bool> key() const { return {length_, stranded_}; }
  // The elements that each line needs in the arrays given to Run.
  int64_t padded() const { return padded_; }

  void Run(const FftLoops<T>& loops, int64_t width, SplitComplex<T>& data, SplitComplex<T>& spare) const {
    if (padded_ == length_) return smooth_.Run(loops, width, data, spare);
    // Bluestein's identity jk = (j^2 + k^2 - (j - k)^2) / 2 makes the transform a convolution.
    chirp_.Multiply(loops, width, data);
    for (T* part : {data.real, data.imag}) std::fill(part + length_ * width, part + padded_ * width, 0);
    smooth_.Run(loops, width, data, spare);
    chirp_spectrum_.Multiply(loops, width, data);
    std::swap(data.real, data.imag);  // With the parts swapped, a forward transform is an inverse one.
    smooth_.Run(loops, width, data, spare);
    std::swap(data.real, data.imag);
    chirp_.Multiply(loops, width, data);
  }

 private:
  void PrepareConvolution() {
    std::vector<double> memory(4 * padded_);
    SplitComplex<double> data = {&memory[0], &memory[padded_]}, spare = {&memory[2 * padded_], &memory[3 * padded_]};
    for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
      const std::complex<double> chirp = Root(square, 2 * length_);
      chirp_.Append(chirp);
      for (const int64_t at : {k, (padded_ - k) % padded_}) {
        data.real[at] = chirp.real() / padded_;
        data.imag[at] = -chirp.imag() / padded_;
      }
    }
    Steps<double>(padded_).Run(TableFor<FftLoops<double>>(HostMachine()), 1, data, spare);
    for (int64_t k = 0; k < padded_; ++k) chirp_spectrum_.Append({data.real[k], data.imag[k]});
  }

  int64_t length_, padded_;
  bool stranded_;
  SmoothPlan<T> smooth_;
  Factors<T> chirp_, chirp_spectrum_;
};

// Each thread keeps the plans that it used last, up to a bound on their size.
template <typename T>
std::shared_ptr<const Plan<T>> PlanFor(int64_t length, bool stranded) {
  constexpr int64_t kMaxPlans = 16;
  constexpr int64_t kMaxKeptElements = 1 << 22;
  thread_local std::vector<std::shared_ptr<const Plan<T>>> plans;  // The latest first.
  auto found = std::ranges::find(plans, std::pair(length, stranded), &Plan<T>::key);
  if (found != plans.end()) {
    std::rotate(plans.begin(), found, found + 1);
    return plans.front();
  }
  auto plan = std::make_shared<const Plan<T>>(length, stranded);
  plans.insert(plans.begin(), plan);
  int64_t kept = 0;
  for (int64_t elements = 0; kept < std::min(kMaxPlans, std::ssize(plans)); ++kept) {
    elements += plans[kept]->padded();
    if (elements > kMaxKeptElements) break;
  }
  plans.resize(kept);
  return plan;
}

// How an array holds the lines of a transform.
enum class Form : uint8_t { kComplex, kReal, kHalfSpectrum };

int64_t StoredLength(Form form, int64_t length) { return form == Form::kHalfSpectrum ? length / 2 + 1 : length; }

// Transforms the middle axis of [outer, length, inner]. The arrays may be the same if both are kComplex.
template <typename T>
struct AxisTransform {
  bool inverse;
  int64_t outer, length, inner;
  Form input_form, output_form;
  const T* input;
  T* output;

  absl::Status Run(const Context& context) const {
    const FftLoops<T>& loops = TableFor<FftLoops<T>>(*context.machine);
    const int64_t lines = outer * inner, padded = PaddedLength(length);
    // A vector holds one element of each of several lines, unless those would overflow the cache, or each line is
    // contiguous and can fill vectors by itself.
    const bool fits = loops.lanes * padded * sizeof(T) <= context.machine->level2_bytes;
    const bool stranded = SplitsIntoStrands(padded) && (inner == 1 || !fits || lines < loops.lanes);
    const int64_t together = !stranded && fits && lines >= loops.lanes ? loops.lanes : 1;
    const std::shared_ptr<const Plan<T>> plan = PlanFor<T>(length, stranded);
    const double cycles = 0.5 * lines * padded * std::bit_width<uint64_t>(length);
    return context.TryEachRange(CeilDiv(lines, together), cycles, [&](int64_t begin, int64_t end) {
      // The extra cache lines keep the four arrays out of each other's cache sets.
      const int64_t elements = padded * together + 80;
      Scratch scratch(4 * elements * sizeof(T));
      RETURN_IF_ERROR(scratch.status());
      SplitComplex<T> data = {scratch.Take<T>(elements), scratch.Take<T>(elements)};
      SplitComplex<T> spare = {scratch.Take<T>(elements), scratch.Take<T>(elements)};
      for (int64_t first = begin * together; first < std::min(lines, end * together); first += together) {
        const int64_t width = std::min(together, lines - first);
        Read(loops, first, width, data);
        if (inverse) std::swap(data.real, data.imag);
        plan->Run(loops, width, data, spare);
        if (inverse) std::swap(data.real, data.imag);
        Write(loops, first, width, data);
      }
      return absl::OkStatus();
    });
  }

  int64_t Start(Form form, int64_t line) const {
    return (line / inner * StoredLength(form, length) * inner + line % inner) * (form == Form::kReal ? 1 : 2);
  }

  void Read(const FftLoops<T>& loops, int64_t first, int64_t width, SplitComplex<T> to) const {
    const T* from = input + Start(input_form, first);
    const int64_t stored = StoredLength(input_form, length);
    const bool is_real = input_form == Form::kReal;
    if (is_real) std::fill_n(to.imag, length * width, 0);
    if (inner == 1 && width == 1) {
      is_real ? static_cast<void>(std::copy_n(from, length, to.real)) : loops.split(from, 1, stored, 0, to);
    } else if (first % inner + width <= inner && !is_real) {
      loops.split(from, stored, width, 2 * inner, to);
    } else {
      const int64_t step = is_real ? inner : 2 * inner;
      for (int64_t q = 0; q < width; ++q) {
        from = input + Start(input_form, first + q);
        for (int64_t i = 0; i < stored; ++i) {
          to.real[i * width + q] = from[i * step];
          if (!is_real) to.imag[i * width + q] = from[i * step + 1];
        }
      }
    }
    if (input_form != Form::kHalfSpectrum) return;
    for (int64_t q = 0; q < width; ++q) {
      to.imag[q] = 0;
      if (length % 2 == 0) to.imag[length / 2 * width + q] = 0;
      for (int64_t i = stored; i < length; ++i) {
        to.real[i * width + q] = to.real[(length - i) * width + q];
        to.imag[i * width + q] = -to.imag[(length - i) * width + q];
      }
    }
  }

  void Write(const FftLoops<T>& loops, int64_t first, int64_t width, SplitComplex<T> from) const {
    const int64_t stored = StoredLength(output_form, length);
    const T scale = inverse ? T{1} / static_cast<T>(length) : 1;
    const bool is_real = output_form == Form::kReal;
    T* to = output + Start(output_form, first);
    if (!is_real && inner == 1 && width == 1) return loops.join(from, 1, stored, 0, scale, to);
    if (!is_real && first % inner + width <= inner) return loops.join(from, stored, width, 2 * inner, scale, to);
    const int64_t step = is_real ? inner : 2 * inner;
    for (int64_t q = 0; q < width; ++q) {
      to = output + Start(output_form, first + q);
      for (int64_t i = 0; i < stored; ++i) {
        to[i * step] = from.real[i * width + q] * scale;
        if (!is_real) to[i * step + 1] = from.imag[i * width + q] * scale;
      }
    }
  }
};

}  // namespace

template <typename T>
absl::Status Fft(const Context& context, bool inverse, bool real, int64_t batch, IntSpan lengths, const T* input,
                 T* output) {
  const Form signal = real ? Form::kReal : Form::kComplex, spectrum = real ? Form::kHalfSpectrum : Form::kComplex;
  const IntSpan leading = lengths.first(lengths.size() - 1);
  const int64_t lines = batch * Product(leading), stored = StoredLength(spectrum, lengths.back());
  // The leading axes are transformed on the side of the spectrum, where the arrays are complex.
  auto transform_leading = [&](const T* from, T* to) {
    int64_t outer = batch, inner = Product(leading) * stored;
    for (const int64_t length : leading) {
      inner /= length;
      RETURN_IF_ERROR(
          AxisTransform<T>{inverse, outer, length, inner, Form::kComplex, Form::kComplex, from, to}.Run(context));
      outer *= length;
      from = to;
    }
    return absl::OkStatus();
  };
  if (!inverse || !real) {
    RETURN_IF_ERROR(AxisTransform<T>{inverse, lines, lengths.back(), 1, signal, spectrum, input, output}.Run(context));
    return transform_leading(output, output);
  }
  const int64_t elements = leading.empty() ? 0 : 2 * lines * stored;
  Scratch scratch(elements * sizeof(T));
  RETURN_IF_ERROR(scratch.status());
  T* between = scratch.Take<T>(elements);
  RETURN_IF_ERROR(transform_leading(input, between));
  return AxisTransform<T>{true, lines, lengths.back(), 1, spectrum, signal, leading.empty() ? input : between, output}
      .Run(context);
}

template absl::Status Fft(const Context&, bool, bool, int64_t, IntSpan, const float*, float*);
template absl::Status Fft(const Context&, bool, bool, int64_t, IntSpan, const double*, double*);

}  // namespace xla::kernels
