#include "xla/passes/expand/dots.h"

#include <algorithm>
#include <utility>

#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

// Broadcasts `x` so that its dimension i becomes places[i].
HloInstruction* Spread(Emitter& e, HloInstruction* x, IntSpan dims, const Ints& places) {
  Ints order = Sequence(std::ssize(places));
  std::ranges::sort(order, {}, [&](int64_t i) { return places[i]; });
  return MakeBroadcast(e, MakeTranspose(e, x, order), dims, Pick(places, order));
}

HloInstruction* ExpandDot(const HloInstruction& dot, Emitter& e) {
  HloInstruction* lhs = dot.operand(0);
  HloInstruction* rhs = dot.operand(1);
  const IntSpan lhs_batch = dot.ints(Attr::kLhsBatchDims);
  const IntSpan rhs_batch = dot.ints(Attr::kRhsBatchDims);
  const IntSpan lhs_summed = dot.ints(Attr::kLhsContractingDims);
  const IntSpan rhs_summed = dot.ints(Attr::kRhsContractingDims);
  const Ints lhs_free = Complement(lhs->shape().rank(), Joined(lhs_batch, lhs_summed));
  const Ints rhs_free = Complement(rhs->shape().rank(), Joined(rhs_batch, rhs_summed));

  // The summed dimensions go where they lie in the operands, so that "along memory" means the same for the product.
  int64_t first_summed = dot.shape().rank();
  if (!lhs_summed.empty() && !rhs_free.empty() && rhs_summed[0] < rhs_free.back()) first_summed -= std::ssize(rhs_free);
  if (!lhs_summed.empty() && rhs_free.empty() && !lhs_free.empty() && lhs_summed[0] < lhs_free.back())
    first_summed -= std::ssize(lhs_free);
  // They also go outside the dimensions that they lie outside of in both, so that a long sum passes over memory once.
  const auto precedes = [](IntSpan first, IntSpan others) {
    return !first.empty() && std::ranges::all_of(others, [&](int64_t dim) { return first[0] < dim; });
  };
  if (precedes(lhs_summed, lhs_free) && precedes(rhs_summed, rhs_free))
    first_summed = precedes(lhs_summed, lhs_batch) && precedes(rhs_summed, rhs_batch) ? 0 : std::ssize(lhs_batch);
  Ints summed = Sequence(std::ssize(lhs_summed));
  for (int64_t& dim : summed) dim += first_summed;
  Ints dims = ToInts(dot.dims());
  const Ints summed_sizes = Pick(lhs->dims(), lhs_summed);
  dims.insert(dims.begin() + first_summed, summed_sizes.begin(), summed_sizes.end());
  const Ints kept = Complement(std::ssize(dims), summed);

  const auto spread = [&](HloInstruction* x, IntSpan batch, IntSpan free, size_t first_free, IntSpan contracted) {
    const Ints from = Joined(Joined(batch, free), contracted);
    const Ints to =
        Joined(Joined(IntSpan(kept).first(batch.size()), IntSpan(kept).subspan(first_free, free.size())), summed);
    return Spread(e, x, dims, Pick(to, InversePermutation(from)));
  };
  HloInstruction* product =
      MakeElementwise(e, HloOpcode::kMultiply,
                      {spread(lhs, lhs_batch, lhs_free, lhs_batch.size(), lhs_summed),
                       spread(rhs, rhs_batch, rhs_free, lhs_batch.size() + lhs_free.size(), rhs_summed)});
  if (summed.empty()) return product;
  return MakeReduce(e, {product, MakeConstant(e, Literal::FromInteger(dot.type(), 0))}, summed,
                    MakeBinaryComputation(e.module(), HloOpcode::kAdd, dot.type()));
}

bool IsPointwise(const HloInstruction& x) {
  const auto all_are = [&](Attr key, int64_t value) {
    return std::ranges::count(x.ints(key), value) == std::ssize(x.ints(key));
  };
  return x.Is(HloOpcode::kConvolution) && x.integer(Attr::kFeatureGroupCount) == 1 &&
         x.integer(Attr::kBatchGroupCount) == 1 && all_are(Attr::kWindowSizes, 1) && all_are(Attr::kWindowStrides, 1) &&
         all_are(Attr::kBaseDilations, 1) && all_are(Attr::kPadLow, 0) && all_are(Attr::kPadHigh, 0);
}

HloInstruction* AsDot(const HloInstruction& convolution, Emitter& e) {
  const IntSpan input = convolution.ints(Attr::kInputDims), kernel = convolution.ints(Attr::kKernelDims),
                output = convolution.ints(Attr::kOutputDims);
  HloInstruction *image = convolution.operand(0), *weights = convolution.operand(1);
  const Ints kept = Complement(std::ssize(input), {input[1]});
  const Ints features = Complement(std::ssize(kernel), kernel.subspan(2));
  weights = MakeReshape(e, weights, Pick(weights->dims(), features));
  const int64_t summed = PositionOf(features, kernel[1]), count = convolution.dims()[output[1]];
  // The dot's last dimension is the result's own, if it can be.
  const bool is_last = output[1] == convolution.shape().rank() - 1;
  const Ints positions = Pick(image->dims(), kept);
  Attributes attributes;
  attributes.SetInts(Attr::kLhsContractingDims, {is_last ? input[1] : summed});
  attributes.SetInts(Attr::kRhsContractingDims, {is_last ? summed : input[1]});
  HloInstruction* dot = e.Make(
      HloOpcode::kDot, Shape(convolution.type(), is_last ? Joined(positions, {count}) : Joined({count}, positions)),
      is_last ? Instructions{image, weights} : Instructions{weights, image}, std::move(attributes));
  Ints order(input.size());
  for (size_t i = 0; i < input.size(); ++i)
    order[output[i]] = i != 1 ? PositionOf(kept, input[i]) + !is_last : is_last ? std::ssize(kept) : 0;
  return MakeTranspose(e, dot, order);
}

}  // namespace

Pass PointwiseConvolutionsToDots() {
  return {"pointwise-convolutions-to-dots", [](HloModule& module) {
            return Rewrite(module,
                           [](HloInstruction& x, Emitter& e) { return IsPointwise(x) ? AsDot(x, e) : nullptr; });
          }};
}

Pass ExpandDots() {
  return {"expand-dots", [](HloModule& module) {
            return Rewrite(module, [](HloInstruction& x, Emitter& e) {
              return x.Is(HloOpcode::kDot) ? ExpandDot(x, e) : nullptr;
            });
          }};
}

}  // namespace xla
