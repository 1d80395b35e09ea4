#include "xla/inspect/cost.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "xla/analysis/match.h"
#include "xla/backends/cuda/runtime/library_calls.h"

namespace xla {
namespace {

using enum HloOpcode;

double Elements(const HloInstruction& x) { return static_cast<double>(x.shape().elements()); }

double Bytes(const Shape& shape) {
  double bytes = 0;
  for (const Shape& leaf : shape.Leaves()) bytes += static_cast<double>(leaf.bytes());
  return bytes;
}

Cost Flops(PrimitiveType type, double count) { return {.flops = count, .double_flops = type == F64 ? count : 0}; }

// Of an update: how many arrays it changes, and how many elements of each.
int64_t UpdatedArrays(const HloInstruction& x) { return x.Is(kScatter) ? x.operand_count() / 2 : 1; }
double UpdatedElements(const HloInstruction& x) {
  return Elements(*(x.Is(kScatter) ? x.operands().back() : x.operand(1)));
}

// How many elements of an operand make `needed` elements of `x`.
double OperandElements(const HloInstruction& x, int64_t operand, double needed) {
  const double all = Elements(*x.operand(operand));
  return x.IsElementwise() || HasTrait(x.opcode(), kMovesData) ? std::min(all, needed) : all;
}

// An operand may be a view of part of an array.
Cost ContractionCost(const HloInstruction& call) {
  Cost cost = {.bytes = Bytes(call.shape())};
  double read[2] = {};
  const IntSpan sizes = call.ints(Attr::kSizes),
                strides[2] = {call.ints(Attr::kLhsStrides), call.ints(Attr::kRhsStrides)};
  const size_t loops = sizes.size() / call.ints(Attr::kResultOffsets).size();
  for (size_t first = 0; first < sizes.size(); first += loops) {
    double products = 1, spans[2] = {1, 1};
    for (size_t i = first; i < first + loops; ++i) {
      products *= static_cast<double>(sizes[i]);
      for (int side : {0, 1}) spans[side] *= strides[side][i] == 0 ? 1 : static_cast<double>(sizes[i]);
    }
    cost.Add(Flops(call.type(), 2 * products));
    for (int side : {0, 1}) read[side] += spans[side];
  }
  for (int side : {0, 1})
    cost.bytes += std::min(read[side], Elements(*call.operand(side))) * ByteWidth(call.operand(side)->type());
  return cost;
}

// The customary count: 5 n log n for n complex points, and half of that for real ones.
Cost FourierFlops(const HloInstruction& fft) {
  const auto type = fft.as<FftType>(Attr::kFftType);
  const double reals = Elements(type == FftType::RFFT ? *fft.operand(0) : fft);
  return Flops(fft.type(), 2.5 * reals * std::log2(std::max<int64_t>(Product(fft.ints(Attr::kFftLength)), 1)));
}

// Of a call of cuBLAS or cuDNN; nothing for any other.
Cost GpuLibraryFlops(const HloInstruction& call) {
  const auto product = [](IntSpan sizes) { return static_cast<double>(Product(sizes)); };
  if (gpu::IsGemm(call)) {
    const absl::StatusOr<gpu::GemmProblem> gemm = gpu::DescribeGemm(call);
    if (!gemm.ok()) return {};
    const double terms = Elements(call) * static_cast<double>(gemm->lhs.columns);
    return Flops(ComponentType(call.type()), (IsComplex(call.type()) ? 8 : 2) * terms);
  }
  if (gpu::IsAttention(call)) {
    const auto keys = static_cast<double>(call.operand(1)->shape().dimensions()[2]);
    return Flops(call.type(), 2 * keys * (Elements(*call.operand(0)) + Elements(call)));
  }
  if (!gpu::ConvolutionKindOf(call)) return {};
  const absl::StatusOr<gpu::ConvolutionProblem> convolution = gpu::DescribeConvolution(call);
  if (!convolution.ok()) return {};
  return Flops(convolution->element_type, 2 * product(convolution->output.dimensions) *
                                              product(IntSpan(convolution->filter.dimensions).subspan(1)));
}

}  // namespace

void Cost::Add(const Cost& other, double times) {
  flops += times * other.flops;
  double_flops += times * other.double_flops;
  transcendentals += times * other.transcendentals;
  bytes += times * other.bytes;
}

CostModel::CostModel(const HloModule& module, Trips trips) : trips_(trips) {
  for (const HloComputation* computation : module.computations()) {
    Summary summary;
    for (const HloInstruction* x : computation->instructions()) summary.in_sequence.Add(Of(*x));
    Fuse(*computation, summary);
    summaries_[computation] = std::move(summary);
  }
}

Cost CostModel::Arithmetic(const HloInstruction& x, double needed) const {
  const auto applied = [&](double times) {
    Cost cost;
    cost.Add(summaries_.at(x.callee()).fused, times);
    cost.bytes = 0;
    return cost;
  };
  switch (x.opcode()) {
    case kBitcastConvert:
      return {};
    case kFma:
      return Flops(x.type(), 2 * needed);
    case kDivide:
    case kRemainder:
      return Flops(x.type(), needed);
    case kFusion:
      return applied(1);
    case kMap:
      return applied(needed);
    case kReduce:
      return applied(Elements(*x.operand(0)));
    case kReduceWindow:
      return applied(static_cast<double>(x.shape().Leaves()[0].elements()) *
                     static_cast<double>(Product(x.ints(Attr::kWindowSizes))));
    case kScatter:
      return applied(UpdatedElements(x));
    case kDot:
      return Flops(
          x.type(),
          2 * needed * static_cast<double>(Product(Pick(x.operand(0)->dims(), x.ints(Attr::kLhsContractingDims)))));
    case kConvolution:
      return Flops(
          x.type(),
          2 * needed * static_cast<double>(Product(Pick(x.operand(1)->dims(), x.ints(Attr::kKernelDims).subspan(1)))));
    case kPrefixScan:
      return Flops(x.type(), needed);
    case kPackedFft:
      return FourierFlops(x);
    case kCustomCall:
      return GpuLibraryFlops(x);
    default:
      if (!x.IsElementwise()) return {};
      return HasTrait(x.opcode(), kCostly) ? Cost{.transcendentals = needed} : Flops(x.type(), needed);
  }
}

// Walks back from the results, with the number of elements that each value must give.
void CostModel::Fuse(const HloComputation& computation, Summary& summary) const {
  const HloInstruction* root = computation.root();
  std::vector<double> demands(computation.size());
  std::vector<bool> is_in_place(computation.size());
  for (const HloInstruction* result :
       root->Is(kTuple) ? root->operands() : computation.instructions().subspan(root->id(), 1)) {
    demands[result->id()] = Elements(*result);
    is_in_place[result->id()] = IsUpdate(*result);
    for (const Shape& leaf : result->shape().Leaves()) {
      summary.fused.bytes += IsUpdate(*result) ? UpdatedElements(*result) * ByteWidth(leaf.element_type())
                                               : static_cast<double>(leaf.bytes());
    }
  }
  summary.parameters.resize(computation.parameters().size());
  for (int id = computation.size() - 1; id >= 0; --id) {
    const HloInstruction& x = *computation.instructions()[id];
    const double needed = std::min(demands[id], Elements(x));
    summary.fused.Add(Arithmetic(x, needed));
    if (x.Is(kParameter)) summary.parameters[x.integer(Attr::kIndex)] = needed;
    if (x.shape().IsArray() && (x.Is(kParameter) || (x.Is(kConstant) && Elements(x) > 1)))
      summary.fused.bytes += needed * ByteWidth(x.type());
    for (int64_t i = 0; i < x.operand_count(); ++i) {
      if (i > 0 && x.IsElementwise() && x.operand(i) == x.operand(i - 1)) continue;
      double demand = x.Is(kFusion) ? summaries_.at(x.callee()).parameters[i] : OperandElements(x, i, needed);
      if (is_in_place[id] && i < UpdatedArrays(x)) demand = x.Is(kScatter) ? UpdatedElements(x) : 0;
      demands[x.operand(i)->id()] += demand;
    }
  }
}

Cost CostModel::Of(const HloInstruction& x) const {
  Cost cost;
  switch (x.opcode()) {
    case kParameter:
    case kConstant:
    case kTuple:
    case kGetTupleElement:
    case kReshape:
    case kBitcast:
    case kUninitialized:
    case kAfterAll:
      return cost;
    case kFusion:
      return summaries_.at(x.callee()).fused;
    case kCall:
    case kWhile: {
      // A loop over the blocks of a batch is not the program's own, so it always counts whole.
      const int64_t known = x.integer(Attr::kTripCount);
      const bool is_whole = known > 0 && (trips_ == Trips::kKnown || x.integer(Attr::kIndependentTrips));
      for (const HloComputation* callee : x.callees()) cost.Add(Of(*callee), is_whole ? static_cast<double>(known) : 1);
      return cost;
    }
    case kConditional:
      for (const HloComputation* branch : x.callees()) {
        if (Of(*branch).flops + Of(*branch).bytes > cost.flops + cost.bytes) cost = Of(*branch);
      }
      return cost;
    case kContract:
      return ContractionCost(x);
    default:
      break;
  }
  cost = Arithmetic(x, Elements(x));
  cost.bytes = Bytes(x.shape());
  const bool only_moves = HasTrait(x.opcode(), kMovesData);
  for (const HloInstruction* operand : x.operands()) {
    cost.bytes += only_moves ? std::min(Bytes(operand->shape()), Bytes(x.shape())) : Bytes(operand->shape());
  }
  return cost;
}

}  // namespace xla
