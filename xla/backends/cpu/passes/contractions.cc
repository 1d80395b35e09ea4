#include "xla/backends/cpu/passes/contractions.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/make.h"
#include "xla/kernels/contraction.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using formula::Term;
using kernels::Axes;

// A product with no more multiplications than this is over before a kernel has chosen its blocks.
constexpr int64_t kMaxInlineProduct = 16 * 16 * 16;
// In a loop, a few rows do not repay packing the other matrix on every trip, if it stays in the first-level cache.
constexpr int64_t kMaxInlineRows = 16;
constexpr int64_t kMaxInlineDepth = 4;           // Storing such a product takes longer than computing it.
constexpr int64_t kMaxInlineResult = 25;         // Less would leave most of a register tile empty.
constexpr int64_t kMaxDepthOfSmallMatrix = 256;  // A longer sum would be split.
constexpr int64_t kMaxRowsReadAcross = 64;       // Of a transposed left operand.
// With enough work, generated code also wins on these results, of any depth.
constexpr int64_t kMaxSmallResult = 60;
constexpr int64_t kMaxThinExtent = 3, kMaxThinResult = 256;
constexpr int64_t kMinWorkToCompile = 1 << 20;
constexpr int64_t kMinShortRows = 1024;
constexpr int64_t kMaxDepthForBlock = 32;  // This and the next are for rows of the result that fill no more.
constexpr int64_t kMaxDepthForLine = 12;
constexpr int64_t kMinIntegerExtent = 12;  // Of the columns and of the depth.
// A matrix that a vector multiplies is streamed if its rows are this long; and in a loop, if it is this large.
constexpr int64_t kMinStreamedColumns = 256;
constexpr int64_t kCachesInStreamedMatrix = 8;
constexpr int64_t kMaxExpandedTapsOfOneFilter = 9;  // The kernel does well on its long lines.
constexpr int64_t kMaxExpandedFilters = 4;          // For each channel.
constexpr int64_t kMaxStrideForFilters = 4;         // With a longer one, each of them would gather its inputs again.
// Along each side of a reduce. Generated code does as well on less, and fuses with what is around it.
constexpr int64_t kMinExtentOfReduce = 32;
// A dilated input is split into no more parts than this, after a search of no more taps. Beyond that, the holes are
// filled with zeros.
constexpr int64_t kMaxParts = 64;
constexpr int64_t kMaxTapsSearched = 1 << 24;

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

  void Mask(int64_t loop, HloInstruction* flags) {
    lists_[Attr::kMaskedLoop] = {loop};
    flags_ = flags;
  }

  HloInstruction* Contract(Emitter& e, const Shape& shape, const Sources& sources, HloOpcode combiner = kAdd) const {
    const auto& [a, b] = sources.of;
    const bool is_shifted = a.shift.get() || b.shift.get();
    Instructions operands = {a.array, b.array};
    for (const Source& source : sources.of) {
      if (is_shifted) operands.push_back(source.shift.get() ? source.shift.get() : MakeSplat(e, Shape(S64, {}), 0));
    }
    if (flags_) operands.push_back(flags_);
    Attributes attributes;
    for (const auto& [key, list] : lists_) attributes.SetInts(key, list);
    attributes.SetInt(Attr::kLhsFormat, a.format).SetInt(Attr::kRhsFormat, b.format);
    attributes.SetInt(Attr::kIsShifted, is_shifted).SetInt(Attr::kCombiner, combiner);
    return MakeConvert(e, e.Make(kContract, shape.WithType(sources.sum_type), operands, std::move(attributes)),
                       shape.element_type());
  }

 private:
  std::map<Attr, Ints> lists_;
  HloInstruction* flags_ = nullptr;
};

// Evenly spaced positions.
struct Progression {
  int64_t first, step, count;
};

// Along one spatial dimension, the outputs that meet the elements of a dilated input with the same taps of the window.
// Output outputs[i] and tap taps[j] meet input first_input + i * input_per_output + j * input_per_tap. The phases of
// the next outputs are its repeats, if they differ only in where their taps and inputs start, and evenly so.
struct Phase {
  Progression outputs, taps;
  int64_t first_input, input_per_output, input_per_tap;
  int64_t repeats = 1, tap_per_repeat = 0, input_per_repeat = 0;

  int64_t lowest_input() const { return first_input + std::min<int64_t>((repeats - 1) * input_per_repeat, 0); }
  int64_t highest_input() const {
    return first_input + (outputs.count - 1) * input_per_output + (taps.count - 1) * input_per_tap +
           std::max<int64_t>((repeats - 1) * input_per_repeat, 0);
  }

  bool TryRepeat(const Phase& next) {
    if (next.outputs.count != outputs.count || next.taps.count != taps.count) return false;
    const int64_t tap = next.taps.first - taps.first, input = next.first_input - first_input;
    if (taps.count > 0 && repeats > 1 && (tap != repeats * tap_per_repeat || input != repeats * input_per_repeat))
      return false;
    if (taps.count > 0 && repeats == 1) std::tie(tap_per_repeat, input_per_repeat) = std::pair(tap, input);
    ++repeats;
    return true;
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
    while (tap < taps && position(tap) % input_dilation != 0) tap = tap + 1 < tap_period ? tap + 1 : taps;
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

  // None if there would be more than `most`.
  std::vector<Phase> Phases(int64_t most) const {
    std::vector<Phase> phases;
    if (phase_count() > 1 && phase_count() > kMaxTapsSearched / std::min(taps, input_dilation)) return {};
    for (int64_t output = 0; output < phase_count(); ++output) {
      const Phase phase = PhaseAt(output);
      if (phases.empty() || !phases.back().TryRepeat(phase)) phases.push_back(phase);
      if (std::ssize(phases) > most) return {};
    }
    return phases;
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
    std::vector<Phase>& list = phases.by_dimension.emplace_back(spatial.Phases(kMaxParts / combinations));
    if (list.empty()) {
      interior[d] = std::exchange(spatial.input_dilation, 1) - 1;
      list = spatial.Phases(1);
    }
    combinations *= std::ssize(list);
    const int64_t last_element = (input->dims()[d] - 1) * (interior[d] + 1);
    for (const Phase& phase : list) {
      if (phase.taps.count == 0) continue;
      low[d] = std::max(low[d], -phase.lowest_input());
      high[d] = std::max(high[d], phase.highest_input() - last_element);
    }
    for (Phase& phase : list) phase.first_input += low[d];
  }
  phases.input = MakePad(e, input, MakeSplat(e, Shape(input->type(), {}), 0), low, high, interior);
  return phases;
}

// With each element along `dim` so many times in a row.
HloInstruction* Repeated(Emitter& e, HloInstruction* x, int64_t dim, int64_t times) {
  if (times == 1) return x;
  Ints spread = ToInts(x->dims()), joined = spread;
  spread.insert(spread.begin() + dim + 1, times);
  joined[dim] *= times;
  return MakeReshape(e, MakeBroadcast(e, x, spread, Complement(std::ssize(spread), {dim + 1})), joined);
}

// A filter for each channel has no matrix to reuse. As a sum of shifted inputs it fuses with what follows it.
HloInstruction* ExpandDepthwise(Emitter& e, const HloInstruction& convolution, const Phases& phases, int64_t filters,
                                IntSpan permutation) {
  const IntSpan input_dims = convolution.ints(Attr::kInputDims), kernel_dims = convolution.ints(Attr::kKernelDims);
  const IntSpan output_dims = convolution.ints(Attr::kOutputDims), window = convolution.ints(Attr::kWindowSizes);
  // For each dimension of the transposed result, the input's.
  const Ints order = Pick(Pick(input_dims, InversePermutation(output_dims)), permutation);
  Term sum;
  for (int64_t tap = 0; tap < Product(window); ++tap) {
    Ints starts(order.size()), limits = ToInts(phases.input->dims()), strides(order.size(), 1);
    Term weights(e, convolution.operand(1));
    for (int64_t i = std::ssize(window) - 1, rest = tap; i >= 0; rest /= window[i--]) {
      const Phase& phase = phases.by_dimension[i][0];
      const int64_t d = input_dims[i + 2], position = rest % window[i];
      starts[d] = phase.first_input + position * phase.input_per_tap;
      strides[d] = std::max<int64_t>(phase.input_per_output, 1);
      limits[d] = starts[d] + (phase.outputs.count - 1) * strides[d] + 1;
      const int64_t own = convolution.ints(Attr::kWindowReversals)[i] ? window[i] - 1 - position : position;
      weights = Slice(weights, kernel_dims[i + 2], own, own + 1);
    }
    HloInstruction* shifted = MakeSlice(e, phases.input, starts, limits, strides);
    const Term inputs(e, MakeTranspose(e, Repeated(e, shifted, input_dims[1], filters), order));
    sum = inputs * Broadcast(Flatten(weights), inputs.dims(), {PositionOf(order, input_dims[1])}) +
          (tap == 0 ? Term(0) : sum);
  }
  return sum.get();
}

// A view in which `dim` becomes the taps of a window and then its positions. Copies of the dimension, one after the
// other, are cut into rows that are longer by one tap's step.
Term SlidingWindows(Term x, int64_t dim, const Phase& phase) {
  const int64_t length = x.dims()[dim], row = length + phase.input_per_tap, taps = phase.taps.count;
  const int64_t count = CeilDiv(taps * row, length);
  const auto with = [&](const Ints& extents) {
    return Joined(Joined(x.dims().first(dim), extents), x.dims().subspan(dim + 1));
  };
  const Term copies = Broadcast(x, with({count, length}), Complement(x.rank() + 1, {dim}));
  const Term rows = Reshape(Slice(Reshape(copies, with({count * length})), dim, 0, taps * row), with({taps, row}));
  Ints starts(rows.rank()), limits = ToInts(rows.dims()), strides(rows.rank(), 1);
  starts[dim + 1] = phase.first_input;
  strides[dim + 1] = std::max<int64_t>(phase.input_per_output, 1);
  limits[dim + 1] = phase.first_input + (phase.outputs.count - 1) * strides[dim + 1] + 1;
  return x.With(MakeSlice(x.emitter(), rows.get(), starts, limits, strides));
}

// A convolution without groups or holes, as a dot of its input's windows.
HloInstruction* AsDotOfWindows(Emitter& e, const HloInstruction& convolution, const Phases& phases,
                               IntSpan permutation) {
  const int64_t rank = convolution.shape().rank(), spatial = rank - 2;
  const Ints spatial_first = Joined(IntSpan(Sequence(rank)).subspan(2), {1, 0});
  const Ints channels_last = Joined({0}, IntSpan(spatial_first).first(rank - 1));
  Term windows(e, MakeTranspose(e, phases.input, Pick(convolution.ints(Attr::kInputDims), channels_last)));
  Ints summed;
  for (int64_t i = 0; i < spatial; ++i) {
    summed.push_back(1 + 2 * i);
    windows = SlidingWindows(windows, summed.back(), phases.by_dimension[i][0]);
  }
  summed.push_back(windows.rank() - 1);
  const Ints order = Joined(Complement(windows.rank(), summed), summed);
  const Ints outputs = Pick(convolution.ints(Attr::kOutputDims), channels_last);
  Attributes attributes;
  attributes.SetInts(Attr::kLhsContractingDims, IntSpan(Sequence(windows.rank())).last(rank - 1));
  attributes.SetInts(Attr::kRhsContractingDims, Sequence(rank - 1));
  HloInstruction* dot =
      e.Make(kDot, Shape(convolution.type(), Pick(convolution.dims(), outputs)),
             {MakeTranspose(e, windows.get(), order),
              MakeTranspose(e, convolution.operand(1), Pick(convolution.ints(Attr::kKernelDims), spatial_first))},
             std::move(attributes));
  return MakeTranspose(e, dot, Pick(InversePermutation(outputs), permutation));
}

IntSpan BatchDims(const HloInstruction& dot, int side) {
  return dot.ints(side == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims);
}
IntSpan SummedDims(const HloInstruction& dot, int side) {
  return dot.ints(side == 0 ? Attr::kLhsContractingDims : Attr::kRhsContractingDims);
}

// Whether generated code can keep a matrix in registers, while the rows of the other go by.
bool FitsRegisters(PrimitiveType type, int64_t depth, int64_t columns, const Machine& machine) {
  return depth * CeilDiv(columns * ByteWidth(type), machine.vector_bytes) < machine.vector_registers * 3 / 4;
}

// Whether the kernel would spend longer on storing each short row of the result than generated code on all of it.
bool HasShortRows(PrimitiveType type, int64_t depth, int64_t columns, const Machine& machine) {
  const int64_t bytes = columns * ByteWidth(type);
  return bytes < machine.cache_line_bytes &&
         depth <= (bytes <= kShuffleBlockBytes ? kMaxDepthForBlock : kMaxDepthForLine);
}

// For a dot or a convolution with a right operand or a result so small that packing gains nothing. Generated code has
// the register tile that suits its shape, and fuses what follows, but needs enough work to repay compiling it.
bool SuitsRegisterTile(const HloInstruction& x, int64_t depth, const Surroundings& where) {
  const auto is_widened = [](const HloInstruction* operand) { return NarrowOperandOf(*operand) != nullptr; };
  return IsFloat(x.type()) && std::ranges::none_of(x.operands(), is_widened) &&
         (where.is_in_loop || x.shape().elements() * depth >= kMinWorkToCompile);
}

// Whether the operands have the summed dimensions in the same places, so that one pass reads both in order.
bool SumsAlike(const HloInstruction& dot) {
  return SummedDims(dot, 0) == SummedDims(dot, 1) && dot.operand(0)->shape().rank() == dot.operand(1)->shape().rank();
}

// Whether generated code can read a matrix again and again, beside the rows of the other operand.
bool StaysInLevel1(const HloInstruction& matrix, const Machine& machine) {
  return matrix.shape().bytes() <= machine.level1_bytes * 3 / 4;
}

// Whether the matrix of a matrix-vector product is large, lies in memory already, and has its results side by side.
// Generated code does as well on other layouts, and fuses with what computes the matrix.
bool IsWorthStreaming(const HloInstruction& dot, int side, const Surroundings& where) {
  const HloInstruction* matrix = dot.operand(side);
  const Ints free = FreeDims(dot, side);
  if (BitWidth(dot.type()) == 64 && !IsFloat(dot.type())) return false;
  if (DepthOf(dot) <= where.machine.prefetched_rows) return false;
  if (free.back() != matrix->shape().rank() - 1 || matrix->dims().back() < kMinStreamedColumns) return false;
  if (const HloInstruction* narrow = NarrowOperandOf(*matrix)) matrix = narrow;
  const int64_t bytes = matrix->shape().bytes() / Product(Pick(dot.operand(side)->dims(), BatchDims(dot, side)));
  while (matrix->Is(kReshape) || matrix->Is(kBitcastConvert) || matrix->Is(kDynamicSlice)) matrix = matrix->operand(0);
  // In a loop, a small one stays in the threads' own caches.
  return bytes >= (where.is_in_loop ? where.machine.level2_bytes * kCachesInStreamedMatrix
                                    : where.machine.level2_bytes / 2) &&
         (matrix->Is(kParameter) || matrix->Is(kConstant) || SlotRead(*matrix) >= 0);
}

}  // namespace

Ints FreeDims(const HloInstruction& dot, int side) {
  return Complement(dot.operand(side)->shape().rank(), Joined(BatchDims(dot, side), SummedDims(dot, side)));
}

int64_t DepthOf(const HloInstruction& dot) { return Product(Pick(dot.operand(0)->dims(), SummedDims(dot, 0))); }

bool IsKernelDot(const HloInstruction& x, const Surroundings& where) {
  if (!x.Is(kDot) || x.integer(Attr::kIsRepeated)) return x.Is(kDot);
  const int64_t m = Product(Pick(x.operand(0)->dims(), FreeDims(x, 0))),
                n = Product(Pick(x.operand(1)->dims(), FreeDims(x, 1))), k = DepthOf(x);
  if (k > 1 && (m == 1) != (n == 1)) return IsWorthStreaming(x, m == 1, where);
  if (std::min({m, n, k}) <= 1 || m * n <= kMaxInlineProduct / k) return false;
  if (k <= kMaxInlineDepth || m * n <= kMaxInlineResult || FitsRegisters(x.type(), k, n, where.machine)) return false;
  const bool reads_rows = Contains(SummedDims(x, 0), x.operand(0)->shape().rank() - 1);
  // Rows that end within a block take several loads, which the kernel's packing spares a deep product.
  const int64_t row_bytes = n * ByteWidth(x.type()),
                most_depth = kMaxDepthOfSmallMatrix / (row_bytes % kShuffleBlockBytes == 0 ? 1 : 2);
  const bool has_small_matrix =
      (reads_rows || m <= kMaxRowsReadAcross) && k <= most_depth && k * row_bytes <= where.machine.level1_bytes / 4;
  const bool has_few_results =
      m * n <= (std::min(m, n) <= kMaxThinExtent ? kMaxThinResult : kMaxSmallResult) && SumsAlike(x);
  if ((has_small_matrix || has_few_results) && SuitsRegisterTile(x, k, where)) return false;
  if (reads_rows && m >= kMinShortRows && HasShortRows(x.type(), k, n, where.machine)) return false;
  // Integers have no kernels for narrow tiles, and are packed a row at a time.
  if (!IsFloat(x.type()) && std::min(n, k) < kMinIntegerExtent) return false;
  return !where.is_in_loop || m > kMaxInlineRows || m > n || !StaysInLevel1(*x.operand(1), where.machine);
}

HloInstruction* RewriteDot(Emitter& e, const HloInstruction& dot, IntSpan permutation, const Surroundings& where,
                           DotMask mask) {
  if (!IsKernelDot(dot, where)) return nullptr;
  Sources sources = SourcesOf(e, {dot.operand(0), dot.operand(1)}, DepthOf(dot), true, where.overwritten);
  const Ints c_strides = ResultStrides(dot.dims(), permutation);
  Loops loops;
  Axes axes;
  // Takes the dimension in each operand, or -1.
  const auto add = [&](std::array<int64_t, 2> dims) {
    if (mask.flags && dims[mask.side] == mask.dim) loops.Mask(std::ssize(axes), mask.flags);
    const auto stride = [&](int side) { return dims[side] < 0 ? 0 : sources.of[side].strides[dims[side]]; };
    axes.push_back({dot.operand(dims[0] < 0)->dims()[dims[dims[0] < 0]], stride(0), stride(1),
                    axes.size() < c_strides.size() ? c_strides[axes.size()] : 0});
  };
  for (size_t i = 0; i < BatchDims(dot, 0).size(); ++i) add({BatchDims(dot, 0)[i], BatchDims(dot, 1)[i]});
  for (const int64_t d : FreeDims(dot, 0)) add({d, -1});
  for (const int64_t d : FreeDims(dot, 1)) add({-1, d});
  for (size_t i = 0; i < SummedDims(dot, 0).size(); ++i) add({SummedDims(dot, 0)[i], SummedDims(dot, 1)[i]});
  if (mask.flags && mask.side == 1) {  // The kernel looks for zeros in its first operand.
    std::swap(sources.of[0], sources.of[1]);
    for (kernels::Axis& axis : axes) std::swap(axis.a, axis.b);
  }
  loops.AddPart(sources.of[0].offset, sources.of[1].offset, 0, axes);
  HloInstruction* result = loops.Contract(e, Shape(dot.type(), Pick(dot.dims(), permutation)), sources);
  if (result->Is(kContract)) result->mutable_attributes().SetInt(Attr::kIsRepeated, dot.integer(Attr::kIsRepeated));
  return result;
}

int AccumulatedOperand(const HloInstruction& sum, const std::vector<Instructions>& users) {
  for (int side = 0; side < 2 && sum.Is(kAdd); ++side) {
    const HloInstruction *product = sum.operand(side), *accumulator = sum.operand(1 - side);
    if (product->Is(kTranspose) && users[product->id()].size() == 1) product = product->operand(0);
    if ((product->Is(kDot) || product->Is(kConvolution) || product->Is(kContract)) &&
        users[product->id()].size() == 1 && SlotRead(*accumulator) >= 0 && users[accumulator->id()].size() == 1 &&
        users[sum.id()].size() == 1 && users[sum.id()][0]->Is(kTuple)) {
      return side;
    }
  }
  return -1;
}

HloInstruction* RewriteAccumulation(Emitter& e, const HloInstruction& sum, int side) {
  const HloInstruction& product = *sum.operand(side);
  if (!product.Is(kContract) || product.ints(Attr::kResultOffsets).size() > 1) return nullptr;
  Instructions operands(product.operands().begin(), product.operands().end());
  operands.push_back(sum.operand(1 - side));
  Attributes attributes = product.attributes();
  e.set_origin(product.origin());
  return e.Make(kContract, sum.shape(), operands,
                attributes.SetInts(Attr::kOutputAliases, {0, product.operand_count()}));
}

HloInstruction* RewriteReduce(Emitter& e, const HloInstruction& reduce, const Surroundings& where) {
  const HloInstruction& terms = *reduce.operand(0);
  const std::optional<HloOpcode> combiner = PlainReducer(*reduce.callee());
  const bool is_tropical = (combiner == kMinimum || combiner == kMaximum) && IsFloat(reduce.type());
  if (combiner == kAdd ? !terms.Is(kMultiply) : !is_tropical || !terms.Is(kAdd)) return nullptr;
  const IntSpan dims = terms.dims(), summed = reduce.ints(Attr::kDimensions);
  const Ints kept = Complement(std::ssize(dims), summed);
  for (const int side : {0, 1}) {
    const HloInstruction &own = *terms.operand(side), &other = *terms.operand(1 - side);
    if (!own.Is(kBroadcast) || !other.Is(kBroadcast)) return nullptr;
    int64_t free = 1, depth = 1;
    for (const int64_t d : own.ints(Attr::kDimensions))
      (Contains(summed, d) ? depth : free) *=
          Contains(summed, d) == Contains(other.ints(Attr::kDimensions), d) ? dims[d] : 1;
    if (std::min(free, depth) < kMinExtentOfReduce) return nullptr;
  }

  const Sources sources =
      SourcesOf(e, {terms.operand(0), terms.operand(1)}, Product(Pick(dims, summed)), !is_tropical, where.overwritten);
  const Ints c_strides = Shape(F32, reduce.dims()).strides();
  Axes axes;
  for (int64_t d = 0; d < std::ssize(dims); ++d)
    axes.push_back({dims[d], sources.of[0].strides[d], sources.of[1].strides[d],
                    Contains(kept, d) ? c_strides[PositionOf(kept, d)] : 0});
  Loops loops;
  loops.AddPart(sources.of[0].offset, sources.of[1].offset, 0, axes);
  const Term result(e, loops.Contract(e, Shape(reduce.type(), reduce.dims()), sources, *combiner));
  const HloInstruction& initial = *reduce.operand(1);
  const Literal identity = is_tropical ? IdentityOf(*combiner, reduce.type()) : Literal::FromInteger(reduce.type(), 0);
  if (initial.Is(kConstant) && initial.literal() == identity) return result.get();
  return formula::Apply(*combiner, {result.With(reduce.operand(1)), result}).get();
}

HloInstruction* RewriteConvolution(Emitter& e, const HloInstruction& convolution, IntSpan permutation,
                                   const Surroundings& where) {
  const Ints kernel_dims = Pick(convolution.operand(1)->dims(), convolution.ints(Attr::kKernelDims));
  const int64_t feature_groups = convolution.integer(Attr::kFeatureGroupCount);
  const int64_t groups = feature_groups * convolution.integer(Attr::kBatchGroupCount);
  const int64_t group_outputs = kernel_dims[0] / groups;
  const Phases phases = SplitIntoPhases(e, convolution, convolution.operand(0));
  const auto is_short = [](int64_t stride) { return stride <= kMaxStrideForFilters; };
  const bool may_repeat = groups > 1 && std::ranges::all_of(convolution.ints(Attr::kWindowStrides), is_short);
  if (groups == feature_groups && group_outputs <= (may_repeat ? kMaxExpandedFilters : 1) && kernel_dims[1] == 1 &&
      Product(convolution.ints(Attr::kBaseDilations)) == 1 &&
      Product(convolution.ints(Attr::kWindowSizes)) <= (groups > 1 ? kMaxExpandedTaps : kMaxExpandedTapsOfOneFilter)) {
    return ExpandDepthwise(e, convolution, phases, group_outputs, permutation);
  }
  const int64_t depth = Product(IntSpan(kernel_dims).subspan(1));
  const bool has_vectors_of_channels = permutation.back() == convolution.ints(Attr::kOutputDims)[1] &&
                                       group_outputs * ByteWidth(convolution.type()) >= kShuffleBlockBytes;
  if (groups == 1 && has_vectors_of_channels && Product(convolution.ints(Attr::kBaseDilations)) == 1 &&
      !Contains(convolution.ints(Attr::kWindowReversals), 1) && StaysInLevel1(*convolution.operand(1), where.machine) &&
      depth <= kMaxDepthOfSmallMatrix && SuitsRegisterTile(convolution, depth, where)) {
    return AsDotOfWindows(e, convolution, phases, permutation);
  }
  // Widening is part of packing, which one filter does not repay.
  const Sources sources =
      SourcesOf(e, {phases.input, convolution.operand(1)}, depth, group_outputs > 1, where.overwritten);
  const auto& [input, kernel] = sources.of;
  // From here on, every list has the order {batch or output feature, feature, spatial...}.
  const Ints a = Pick(input.strides, convolution.ints(Attr::kInputDims));
  const Ints b = Pick(kernel.strides, convolution.ints(Attr::kKernelDims));
  const Ints c = Pick(ResultStrides(convolution.dims(), permutation), convolution.ints(Attr::kOutputDims));
  const int64_t batch = convolution.dims()[convolution.ints(Attr::kOutputDims)[0]];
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
      axes.push_back(
          {phase.repeats, phase.input_per_repeat * a[d], phase.tap_per_repeat * (reversed ? -b[d] : b[d]), c[d]});
      c_offset += phase.outputs.first * c[d];
      if (phase.taps.count == 0) continue;
      a_offset += phase.first_input * a[d];
      b_offset += (reversed ? kernel_dims[d] - 1 - phase.taps.first : phase.taps.first) * b[d];
    }
    loops.AddPart(a_offset, b_offset, c_offset, axes);
  }
  return loops.Contract(e, Shape(convolution.type(), Pick(convolution.dims(), permutation)), sources);
}

}  // namespace xla::cpu
