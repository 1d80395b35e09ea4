// Dots and convolutions both become loops of strides over their operands (see kernels/contraction.h).
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "xla/backends/cpu/passes/library_rules.h"
#include "xla/emit/make.h"
#include "xla/kernels/contraction.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using kernels::Axes;

// A product with no more multiplications than this is over before a kernel has chosen its blocks.
constexpr int64_t kMaxInlineProduct = 16 * 16 * 16;
// In a loop, a few rows do not repay packing the other matrix on every trip, if it stays in the first-level cache.
constexpr int64_t kMaxInlineRows = 16;
// How many operations an operand is read through, which keeps the pass linear.
constexpr int kMaxViewDepth = 8;
// A dilated input is split into no more phases than this. Beyond it, the holes are filled with zeros.
constexpr int64_t kMaxPhases = 64;

// Where the elements of an operand lie in the memory of `array`.
struct Source {
  HloInstruction* array;
  Ints strides;
  int64_t offset = 0;
};

// The strides that give the same elements the dimensions `to`, if any do.
std::optional<Ints> ReshapedStrides(IntSpan from, IntSpan strides, IntSpan to) {
  Ints result(to.size());
  int64_t next = std::ssize(from) - 1;
  int64_t left = 1, stride = 0;  // The evenly spaced elements that are not yet given out.
  for (int64_t d = std::ssize(to) - 1; d >= 0; --d) {
    for (; left % to[d] != 0; left *= from[next--]) {
      if (left == 1) stride = strides[next];
      if (from[next] > 1 && strides[next] != stride * left) return std::nullopt;
    }
    result[d] = stride;
    stride *= to[d];
    left /= to[d];
  }
  return result;
}

bool IsRearrangement(const HloInstruction& x) {
  return x.Is(kBroadcast) || x.Is(kTranspose) || x.Is(kReverse) || x.Is(kSlice);
}

// Turns the strides and the offset of its operand into its own.
void Rearrange(const HloInstruction& x, Ints& strides, int64_t& offset) {
  const IntSpan dimensions = x.ints(Attr::kDimensions);
  if (x.Is(kBroadcast)) {
    const Ints before = std::exchange(strides, Ints(x.dims().size()));
    for (size_t i = 0; i < before.size(); ++i) strides[dimensions[i]] = before[i];
  } else if (x.Is(kTranspose)) {
    strides = Pick(strides, dimensions);
  } else if (x.Is(kReverse)) {
    for (int64_t dim : dimensions) {
      offset += (x.dims()[dim] - 1) * strides[dim];
      strides[dim] = -strides[dim];
    }
  } else {
    for (size_t i = 0; i < strides.size(); ++i) {
      offset += x.ints(Attr::kSliceStarts)[i] * strides[i];
      if (x.dims()[i] > 1) strides[i] *= x.ints(Attr::kSliceStrides)[i];
    }
  }
}

Source SourceOf(HloInstruction* x, int depth = kMaxViewDepth) {
  if (depth == 0 || !(IsRearrangement(*x) || x->Is(kReshape))) return {x, x->shape().strides()};
  Source source = SourceOf(x->operand(0), depth - 1);
  if (IsRearrangement(*x)) {
    Rearrange(*x, source.strides, source.offset);
    return source;
  }
  std::optional<Ints> strides = ReshapedStrides(x->operand(0)->dims(), source.strides, x->dims());
  if (!strides) return {x, x->shape().strides()};
  return {source.array, *std::move(strides), source.offset};
}

// The strides of the dimensions `dims` in an array that holds them transposed by `permutation`.
Ints ResultStrides(IntSpan dims, IntSpan permutation) {
  return Pick(Shape(F32, Pick(dims, permutation)).strides(), InversePermutation(permutation));
}

// The attributes of a contract.
class Loops {
 public:
  void AddPart(int64_t a_offset, int64_t b_offset, int64_t c_offset, const Axes& axes) {
    for (const auto& [size, a, b, c] : axes) {
      lists_[Attr::kSizes].push_back(size);
      lists_[Attr::kLhsStrides].push_back(a);
      lists_[Attr::kRhsStrides].push_back(b);
      lists_[Attr::kResultStrides].push_back(c);
    }
    lists_[Attr::kLhsOffsets].push_back(a_offset);
    lists_[Attr::kRhsOffsets].push_back(b_offset);
    lists_[Attr::kResultOffsets].push_back(c_offset);
  }

  HloInstruction* Contract(Emitter& e, Shape shape, HloInstruction* a, HloInstruction* b) const {
    Attributes attributes;
    for (const auto& [key, list] : lists_) attributes.SetInts(key, list);
    return e.Make(kContract, std::move(shape), {a, b}, std::move(attributes));
  }

 private:
  std::map<Attr, Ints> lists_;
};

// Evenly spaced positions.
struct Progression {
  int64_t first, step, count;
};

// Along one spatial dimension, the outputs that meet the elements of a dilated input with the same taps of the window.
// Output outputs[i] and tap taps[j] meet input first_input + i * input_per_output + j * input_per_tap.
struct Phase {
  Progression outputs, taps;
  int64_t first_input, input_per_output, input_per_tap;
  int64_t last_input() const {
    return first_input + (outputs.count - 1) * input_per_output + (taps.count - 1) * input_per_tap;
  }
};

struct SpatialDimension {
  int64_t outputs, taps, stride, tap_dilation, input_dilation, pad_low;

  int64_t output_period() const { return input_dilation / std::gcd(stride, input_dilation); }
  int64_t phase_count() const { return std::min(outputs, output_period()); }

  Phase PhaseAt(int64_t output) const {
    const int64_t tap_period = input_dilation / std::gcd(tap_dilation, input_dilation);
    auto position = [&](int64_t tap) { return output * stride + tap * tap_dilation - pad_low; };
    int64_t tap = 0;
    while (tap < taps && position(tap) % input_dilation != 0) ++tap;
    Phase phase = {{output, output_period(), CeilDiv(outputs - output, output_period())},
                   {tap, tap_period, CeilDiv(taps - tap, tap_period)},
                   position(tap) / input_dilation,
                   stride / std::gcd(stride, input_dilation),
                   tap_dilation / std::gcd(tap_dilation, input_dilation)};
    // No array bounds a step that is never taken, so it could overflow once it is multiplied by a stride.
    if (phase.outputs.count <= 1) phase.outputs.step = phase.input_per_output = 0;
    if (phase.taps.count <= 1) phase.taps.step = phase.input_per_tap = 0;
    return phase;
  }
};

// The phases of each spatial dimension, and the input padded so that they all stay within it.
struct Phases {
  std::vector<std::vector<Phase>> by_dimension;
  HloInstruction* input;
};

Phases SplitIntoPhases(Emitter& e, const HloInstruction& convolution, HloInstruction* input) {
  Phases phases;
  Ints low(input->shape().rank()), high = low, interior = low;
  int64_t combinations = 1;
  for (int64_t i = 0; i + 2 < input->shape().rank(); ++i) {
    const int64_t d = convolution.ints(Attr::kInputDims)[i + 2];
    SpatialDimension spatial = {convolution.dims()[convolution.ints(Attr::kOutputDims)[i + 2]],
                                convolution.ints(Attr::kWindowSizes)[i],
                                convolution.ints(Attr::kWindowStrides)[i],
                                convolution.ints(Attr::kWindowDilations)[i],
                                convolution.ints(Attr::kBaseDilations)[i],
                                convolution.ints(Attr::kPadLow)[i]};
    if (spatial.phase_count() > kMaxPhases / combinations) interior[d] = std::exchange(spatial.input_dilation, 1) - 1;
    combinations *= spatial.phase_count();
    const int64_t last_element = (input->dims()[d] - 1) * (interior[d] + 1);
    std::vector<Phase>& list = phases.by_dimension.emplace_back();
    for (int64_t output = 0; output < spatial.phase_count(); ++output) {
      const Phase& phase = list.emplace_back(spatial.PhaseAt(output));
      if (phase.taps.count == 0) continue;
      low[d] = std::max(low[d], -phase.first_input);
      high[d] = std::max(high[d], phase.last_input() - last_element);
    }
    for (Phase& phase : list) phase.first_input += low[d];
  }
  phases.input = MakePad(e, input, MakeSplat(e, Shape(input->type(), {}), 0), low, high, interior);
  return phases;
}

}  // namespace

HloInstruction* RewriteDot(Emitter& e, const HloInstruction& dot, IntSpan permutation, const Machine& machine,
                           bool is_in_loop) {
  const IntSpan a_dims = dot.operand(0)->dims(), b_dims = dot.operand(1)->dims();
  const IntSpan a_batch = dot.ints(Attr::kLhsBatchDims), a_summed = dot.ints(Attr::kLhsContractingDims);
  const IntSpan b_batch = dot.ints(Attr::kRhsBatchDims), b_summed = dot.ints(Attr::kRhsContractingDims);
  const Ints a_free = Complement(std::ssize(a_dims), Joined(a_batch, a_summed));
  const Ints b_free = Complement(std::ssize(b_dims), Joined(b_batch, b_summed));
  const int64_t m = Product(Pick(a_dims, a_free)), n = Product(Pick(b_dims, b_free)),
                k = Product(Pick(a_dims, a_summed));
  if (!IsFloat(dot.type()) || std::min({m, n, k}) == 1 || m * n <= kMaxInlineProduct / k) return nullptr;

  const int64_t b_bytes = dot.operand(1)->shape().bytes();
  if (is_in_loop && m <= kMaxInlineRows && m <= n && b_bytes <= machine.level1_bytes * 3 / 4) return nullptr;

  const Source a = SourceOf(dot.operand(0)), b = SourceOf(dot.operand(1));
  const Ints c_strides = ResultStrides(dot.dims(), permutation);
  auto c = c_strides.begin();
  Axes axes;
  for (int64_t i = 0; i < a_batch.size(); ++i) {
    axes.push_back({a_dims[a_batch[i]], a.strides[a_batch[i]], b.strides[b_batch[i]], *c++});
  }
  for (const int64_t d : a_free) axes.push_back({a_dims[d], a.strides[d], 0, *c++});
  for (const int64_t d : b_free) axes.push_back({b_dims[d], 0, b.strides[d], *c++});
  for (int64_t i = 0; i < a_summed.size(); ++i) {
    axes.push_back({a_dims[a_summed[i]], a.strides[a_summed[i]], b.strides[b_summed[i]], 0});
  }
  Loops loops;
  loops.AddPart(a.offset, b.offset, 0, axes);
  return loops.Contract(e, Shape(dot.type(), Pick(dot.dims(), permutation)), a.array, b.array);
}

HloInstruction* RewriteConvolution(Emitter& e, const HloInstruction& convolution, IntSpan permutation) {
  const PrimitiveType type = BitWidth(convolution.type()) < 32 ? S32 : convolution.type();
  const Phases phases = SplitIntoPhases(e, convolution, MakeConvert(e, convolution.operand(0), type));
  const Source input = SourceOf(phases.input), kernel = SourceOf(MakeConvert(e, convolution.operand(1), type));
  // From here on, every list has the order {batch or output feature, feature, spatial...}.
  const Ints a = Pick(input.strides, convolution.ints(Attr::kInputDims));
  const Ints b = Pick(kernel.strides, convolution.ints(Attr::kKernelDims));
  const Ints c = Pick(ResultStrides(convolution.dims(), permutation), convolution.ints(Attr::kOutputDims));
  const Ints kernel_dims = Pick(convolution.operand(1)->dims(), convolution.ints(Attr::kKernelDims));
  const int64_t batch = convolution.dims()[convolution.ints(Attr::kOutputDims)[0]];
  const int64_t feature_groups = convolution.integer(Attr::kFeatureGroupCount);
  const int64_t groups = feature_groups * convolution.integer(Attr::kBatchGroupCount);
  const int64_t group_outputs = kernel_dims[0] / groups;
  const int64_t group_step = feature_groups > 1 ? kernel_dims[1] * a[1] : batch * a[0];
  const Axes shared = {{batch, a[0], 0, c[0]},
                       {groups, group_step, group_outputs * b[0], group_outputs * c[1]},
                       {group_outputs, 0, b[0], c[1]},
                       {kernel_dims[1], a[1], b[1], 0}};

  int64_t combinations = 1;
  for (const std::vector<Phase>& list : phases.by_dimension) combinations *= std::ssize(list);
  Loops loops;
  for (int64_t combination = 0; combination < combinations; ++combination) {
    Axes axes = shared;
    int64_t a_offset = input.offset, b_offset = kernel.offset, c_offset = 0;
    for (int64_t d = 2, rest = combination; d < a.size(); ++d) {
      const std::vector<Phase>& list = phases.by_dimension[d - 2];
      const Phase& phase = list[rest % list.size()];
      rest /= std::ssize(list);
      const bool reversed = convolution.ints(Attr::kWindowReversals)[d - 2];
      axes.push_back({phase.outputs.count, phase.input_per_output * a[d], 0, phase.outputs.step * c[d]});
      axes.push_back({phase.taps.count, phase.input_per_tap * a[d], phase.taps.step * (reversed ? -b[d] : b[d]), 0});
      c_offset += phase.outputs.first * c[d];
      if (phase.taps.count == 0) continue;
      a_offset += phase.first_input * a[d];
      b_offset += (reversed ? kernel_dims[d] - 1 - phase.taps.first : phase.taps.first) * b[d];
    }
    loops.AddPart(a_offset, b_offset, c_offset, axes);
  }
  const Shape shape(type, Pick(convolution.dims(), permutation));
  return MakeConvert(e, loops.Contract(e, shape, input.array, kernel.array), convolution.type());
}

}  // namespace xla::cpu
