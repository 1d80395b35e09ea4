#include "xla/backends/cpu/passes/minor_batches.h"

#include <algorithm>

#include "xla/analysis/match.h"
#include "xla/backends/cpu/passes/contractions.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;

// Smaller matrices do better with the vectors along the batch.
constexpr int64_t kMinExtent = 24;
constexpr int64_t kMaxFewChannels = 7;
constexpr int64_t kMinUsesOfPixel = 4;

bool IsLargeBatchedDot(const HloInstruction& x) {
  if (!x.Is(kDot) || x.ints(Attr::kLhsBatchDims).empty()) return false;
  const auto free = [&](int side) { return Product(Pick(x.operand(side)->dims(), FreeDims(x, side))); };
  Ints extents = {free(0), free(1), DepthOf(x)};
  std::ranges::sort(extents);
  return extents[0] >= kMinExtent / 3 && extents[1] >= kMinExtent &&
         Product(extents) >= kMinExtent * kMinExtent * kMinExtent;
}

// The last of `dims`, taken in `order`, that has more than one element.
int64_t MinorDim(IntSpan dims, Ints order) {
  while (order.size() > 1 && dims[order.back()] == 1) order.pop_back();
  return order.back();
}

HloInstruction* Barrier(Emitter& e, HloInstruction* x) { return e.Make(kOptimizationBarrier, x->shape(), {x}); }

HloInstruction* TransposeOperands(const HloInstruction& dot, Emitter& e) {
  Instructions operands = {dot.operand(0), dot.operand(1)};
  Attributes attributes = dot.attributes();
  for (const int side : {0, 1}) {
    const Attr batch = side == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims;
    const Attr summed = side == 0 ? Attr::kLhsContractingDims : Attr::kRhsContractingDims;
    HloInstruction* x = operands[side];
    const Ints stored =
        x->Is(kTranspose) ? InversePermutation(x->ints(Attr::kDimensions)) : Sequence(x->shape().rank());
    if (x->Is(kBroadcast) || !Contains(dot.ints(batch), MinorDim(x->dims(), stored))) continue;
    const Ints order = Joined(dot.ints(batch), Complement(x->shape().rank(), dot.ints(batch)));
    operands[side] = Barrier(e, MakeTranspose(e, x, order));
    for (const Attr list : {batch, summed}) attributes.SetInts(list, Pick(InversePermutation(order), dot.ints(list)));
  }
  return InstructionSpan(operands) == dot.operands() ? nullptr : e.Make(kDot, dot.shape(), operands, attributes);
}

// The channels of an image do not fill the vectors of a depthwise convolution or of its filters' gradient, as rows do.
bool HasFewMinorChannels(const HloInstruction& x) {
  if (!x.Is(kConvolution) || Product(x.ints(Attr::kWindowSizes)) <= kMaxExpandedTaps) return false;
  if (Product(x.ints(Attr::kWindowSizes)) < kMinUsesOfPixel * Product(x.ints(Attr::kWindowStrides))) return false;
  const IntSpan dims = x.operand(0)->dims();
  const int64_t groups = x.integer(Attr::kFeatureGroupCount) * x.integer(Attr::kBatchGroupCount);
  const int64_t channel = x.ints(Attr::kInputDims)[x.integer(Attr::kBatchGroupCount) > 1 ? 0 : 1];
  return groups > 1 && groups <= kMaxFewChannels && dims[channel] == groups &&
         x.dims()[x.ints(Attr::kOutputDims)[1]] == groups && channel == MinorDim(dims, Sequence(std::ssize(dims)));
}

HloInstruction* WithChannelsFirst(const HloInstruction& convolution, Emitter& e) {
  const IntSpan outputs = convolution.ints(Attr::kOutputDims);
  Attributes attributes = convolution.attributes();
  Instructions operands;
  for (const Attr dims : {Attr::kInputDims, Attr::kKernelDims})
    operands.push_back(Barrier(e, MakeTranspose(e, convolution.operand(std::ssize(operands)), convolution.ints(dims))));
  for (const Attr dims : {Attr::kInputDims, Attr::kKernelDims, Attr::kOutputDims})
    attributes.SetInts(dims, Sequence(std::ssize(outputs)));
  const Shape shape(convolution.type(), Pick(convolution.dims(), outputs));
  return MakeTranspose(e, Barrier(e, e.Make(kConvolution, shape, operands, attributes)), InversePermutation(outputs));
}

HloInstruction* Transposed(HloInstruction& x, Emitter& e) {
  if (HasFewMinorChannels(x)) return WithChannelsFirst(x, e);
  if (IsLargeBatchedDot(x)) return TransposeOperands(x, e);
  if (!x.Is(kTranspose) || !IsLargeBatchedDot(*x.operand(0))) return nullptr;
  HloInstruction* dot = x.operand(0);
  const IntSpan permutation = x.ints(Attr::kDimensions);
  if (MinorDim(dot->dims(), ToInts(permutation)) >= std::ssize(dot->ints(Attr::kLhsBatchDims))) return nullptr;
  return MakeTranspose(e, Barrier(e, dot), permutation);
}

}  // namespace

Pass TransposeMinorBatches() {
  return {"transpose-minor-batches", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module))
              changed |= Rewrite(module, *computation, Transposed);
            return changed;
          }};
}

}  // namespace xla::cpu
