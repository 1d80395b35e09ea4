#include "xla/backends/cuda/passes/convolution_rewriter.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <utility>

#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

bool AllOnes(IntSpan values) { return values == Ints(values.size(), 1); }
IntSpan Spatial(IntSpan roles) { return roles.subspan(2); }
Ints WithFirstTwoSwapped(IntSpan roles) { return Joined({roles[1], roles[0]}, Spatial(roles)); }

HloInstruction* MakeReverse(Emitter& e, HloInstruction* x, IntSpan dims) {
  return dims.empty() ? x : e.Make(kReverse, x->shape(), {x}, Attributes().SetInts(Attr::kDimensions, dims));
}

// Pads with zeros. The lists are by spatial dimension.
HloInstruction* PadSpatial(Emitter& e, HloInstruction* x, IntSpan roles, IntSpan low, IntSpan high, IntSpan dilations) {
  const auto spread = [&](IntSpan values) { return Pick(Joined({0, 0}, values), InversePermutation(roles)); };
  Ints interior = ToInts(dilations);
  for (int64_t& holes : interior) --holes;
  return MakePad(e, x, MakeSplat(e, Shape(x->type(), {}), 0), spread(low), spread(high), spread(interior));
}

// The kernel with the window's reversals applied.
HloInstruction* PlainKernel(Emitter& e, const HloInstruction& convolution) {
  const IntSpan reversals = convolution.ints(Attr::kWindowReversals);
  Ints dims;
  for (size_t i = 0; i < reversals.size(); ++i) {
    if (reversals[i] != 0) dims.push_back(convolution.ints(Attr::kKernelDims)[i + 2]);
  }
  return MakeReverse(e, convolution.operand(1), dims);
}

class CallMaker {
 public:
  CallMaker(Emitter& e, const HloInstruction& convolution)
      : e_(e),
        conv_(convolution),
        input_dims_(convolution.ints(Attr::kInputDims)),
        kernel_dims_(convolution.ints(Attr::kKernelDims)),
        output_dims_(convolution.ints(Attr::kOutputDims)),
        taps_(convolution.ints(Attr::kWindowSizes)),
        strides_(convolution.ints(Attr::kWindowStrides)),
        dilations_(convolution.ints(Attr::kWindowDilations)),
        base_dilations_(convolution.ints(Attr::kBaseDilations)),
        outputs_(Pick(convolution.dims(), Spatial(output_dims_))) {}

  // Null if cuDNN cannot take it.
  HloInstruction* Run() {
    const bool has_feature_groups = conv_.integer(Attr::kFeatureGroupCount) > 1;
    if (conv_.integer(Attr::kBatchGroupCount) > 1) return BackwardFilter();
    const bool is_reversed = conv_.operand(1)->Is(kReverse) || Contains(conv_.ints(Attr::kWindowReversals), 1);
    if (!has_feature_groups && AllOnes(strides_) && (!AllOnes(base_dilations_) || is_reversed)) return BackwardInput();
    return !has_feature_groups && Product(taps_) > Product(outputs_) ? BackwardFilter() : Forward();
  }

 private:
  int64_t Reach(size_t i) const { return (taps_[i] - 1) * dilations_[i]; }

  // The input without base dilation, and the padding for both sides with which just the same windows fit, if they
  // move by `steps`.
  std::pair<HloInstruction*, Ints> EvenlyPadded(IntSpan steps) {
    Ints low, high, even;
    for (size_t i = 0; i < taps_.size(); ++i) {
      const int64_t size = (conv_.operand(0)->dims()[input_dims_[i + 2]] - 1) * base_dilations_[i] + 1;
      const int64_t before = conv_.ints(Attr::kPadLow)[i];
      const int64_t after = (outputs_[i] - 1) * strides_[i] + Reach(i) + 1 - size - before;
      const bool is_even = before >= 0 && before >= after && before - after < steps[i];
      even.push_back(is_even ? before : std::max<int64_t>(std::min(before, after), 0));
      low.push_back(before - even[i]);
      high.push_back(is_even ? 0 : after - even[i]);
    }
    return {PadSpatial(e_, conv_.operand(0), input_dims_, low, high, base_dilations_), even};
  }

  HloInstruction* Forward() {
    const auto [input, padding] = EvenlyPadded(strides_);
    Attributes forward = Describe(input_dims_, kernel_dims_, output_dims_, taps_, strides_, dilations_, padding);
    return Call(ConvolutionKind::kForward, conv_.shape(), {input, PlainKernel(e_, conv_)}, std::move(forward),
                conv_.integer(Attr::kFeatureGroupCount));
  }

  // The result is the filter of a convolution from the input to the kernel, in which batch and feature change places,
  // as do stride and dilation.
  HloInstruction* BackwardFilter() {
    const auto [input, padding] = EvenlyPadded(dilations_);
    Attributes forward = Describe(WithFirstTwoSwapped(input_dims_), WithFirstTwoSwapped(output_dims_),
                                  WithFirstTwoSwapped(kernel_dims_), outputs_, dilations_, strides_, padding);
    return Call(ConvolutionKind::kBackwardFilter, conv_.shape(), {input, PlainKernel(e_, conv_)}, std::move(forward),
                conv_.integer(Attr::kBatchGroupCount));
  }

  // The result is the input of a convolution with the reversed kernel, whose strides are the base dilations. Where its
  // padding would be uneven or negative, a nearby result is made and then padded or cropped.
  HloInstruction* BackwardInput() {
    Ints dims = ToInts(conv_.dims());
    Ints padding, low, high;
    for (size_t i = 0; i < taps_.size(); ++i) {
      const int64_t before = conv_.ints(Attr::kPadLow)[i];
      const int64_t after = conv_.ints(Attr::kPadHigh)[i];
      const bool is_even = before >= 0 && before <= Reach(i) && after >= before && after - before < base_dilations_[i];
      const int64_t used = is_even ? before : std::clamp<int64_t>(std::max(before, after), 0, Reach(i));
      padding.push_back(Reach(i) - used);
      low.push_back(before - used);
      high.push_back(is_even ? 0 : after - used);
      dims[output_dims_[i + 2]] -= low[i] + high[i];
    }
    Attributes forward = Describe(output_dims_, WithFirstTwoSwapped(kernel_dims_), input_dims_, taps_, base_dilations_,
                                  dilations_, padding);
    HloInstruction* filter = MakeReverse(e_, PlainKernel(e_, conv_), Spatial(kernel_dims_));
    HloInstruction* result = Call(ConvolutionKind::kBackwardInput, Shape(conv_.type(), dims),
                                  {conv_.operand(0), filter}, std::move(forward), 1);
    return result ? PadSpatial(e_, result, output_dims_, low, high, Ints(taps_.size(), 1)) : nullptr;
  }

  static Attributes Describe(IntSpan input, IntSpan filter, IntSpan output, IntSpan taps, IntSpan strides,
                             IntSpan dilations, IntSpan padding) {
    return Attributes()
        .SetInts(Attr::kInputDims, input)
        .SetInts(Attr::kKernelDims, filter)
        .SetInts(Attr::kOutputDims, output)
        .SetInts(Attr::kWindowSizes, taps)
        .SetInts(Attr::kWindowStrides, strides)
        .SetInts(Attr::kWindowDilations, dilations)
        .SetInts(Attr::kBaseDilations, Ints(taps.size(), 1))
        .SetInts(Attr::kPadLow, padding)
        .SetInts(Attr::kPadHigh, padding);
  }

  HloInstruction* Call(ConvolutionKind kind, const Shape& result, InstructionSpan operands, Attributes attributes,
                       int64_t groups) {
    attributes.SetString(Attr::kTarget, TargetOf(kind))
        .SetString(Attr::kBackendConfig, ToBackendConfig(ConvolutionConfig{
                                             .element_type = conv_.type(),
                                             .allows_tf32 = conv_.type() == F32 && conv_.integer(Attr::kAllowsTf32)}))
        .SetInt(Attr::kFeatureGroupCount, groups > 1 ? groups : 0);
    HloInstruction* call = e_.Make(kCustomCall, Shape({result, Shape(U8, {0})}), operands, std::move(attributes));
    return ReadConvolutionConfig(*call).ok() ? e_.Element(call, 0) : nullptr;
  }

  Emitter& e_;
  const HloInstruction& conv_;
  const IntSpan input_dims_, kernel_dims_, output_dims_;
  const IntSpan taps_, strides_, dilations_, base_dilations_;
  const Ints outputs_;  // This and the four before it are by spatial dimension.
};

// Replaces dimension `dim` of `x` by two: the window, and the tap in it.
HloInstruction* Windows(Emitter& e, HloInstruction* x, int64_t dim, IntSpan counts, IntSpan steps) {
  const Shape shape(x->dims()[dim] <= std::numeric_limits<int32_t>::max() ? S32 : S64, counts);
  Instructions terms;
  for (const int i : {0, 1}) {
    HloInstruction* step = MakeSplat(e, Literal::FromInteger(shape.element_type(), steps[i]), counts);
    terms.push_back(MakeElementwise(e, kMultiply, {MakeIota(e, shape, i), step}));
  }
  Ints sizes = ToInts(x->dims());
  sizes[dim] = 1;
  const Ints dims = Joined(Joined(x->dims().first(dim), counts), x->dims().subspan(dim + 1));
  return e.Make(kGather, Shape(x->type(), dims), {x, MakeElementwise(e, kAdd, terms)},
                Attributes()
                    .SetInts(Attr::kWindowDims, Complement(std::ssize(dims), {dim, dim + 1}))
                    .SetInts(Attr::kCollapsedDims, {dim})
                    .SetInts(Attr::kIndexMap, {dim})
                    .SetInt(Attr::kIndexVectorDim, 2)
                    .SetInts(Attr::kSliceSizes, sizes));
}

HloInstruction* SplitOffGroups(Emitter& e, HloInstruction* x, int64_t dim, int64_t groups) {
  Ints dims = ToInts(x->dims());
  dims[dim] /= groups;
  dims.insert(dims.begin() + dim, groups);
  return MakeReshape(e, x, dims);
}

HloInstruction* Expand(const HloInstruction& convolution, Emitter& e) {
  const IntSpan input_dims = convolution.ints(Attr::kInputDims);
  const Ints result = Pick(convolution.dims(), convolution.ints(Attr::kOutputDims));
  const IntSpan taps = convolution.ints(Attr::kWindowSizes);
  const int64_t spatial = std::ssize(taps);
  const int64_t groups = convolution.integer(Attr::kFeatureGroupCount) * convolution.integer(Attr::kBatchGroupCount);
  const int64_t group_dim = convolution.integer(Attr::kBatchGroupCount) > 1 ? 0 : 1;

  // {batch, feature, window 0, tap 0, ...}, with the groups put before the dimension that they split.
  HloInstruction* input = PadSpatial(e, convolution.operand(0), input_dims, convolution.ints(Attr::kPadLow),
                                     convolution.ints(Attr::kPadHigh), convolution.ints(Attr::kBaseDilations));
  input = MakeTranspose(e, input, input_dims);
  Ints input_summed = {2};
  Ints kernel_summed = {2};
  for (int64_t i = 0; i < spatial; ++i) {
    input = Windows(e, input, 2 + 2 * i, {result[2 + i], taps[i]},
                    {convolution.ints(Attr::kWindowStrides)[i], convolution.ints(Attr::kWindowDilations)[i]});
    input_summed.push_back(4 + 2 * i);
    kernel_summed.push_back(3 + i);
  }
  HloInstruction* kernel = MakeTranspose(e, PlainKernel(e, convolution), convolution.ints(Attr::kKernelDims));

  const Ints dims = Joined(Joined({groups, result[0]}, Spatial(result)), {result[1] / groups});
  HloInstruction* dot = e.Make(kDot, Shape(convolution.type(), dims),
                               {SplitOffGroups(e, input, group_dim, groups), SplitOffGroups(e, kernel, 0, groups)},
                               Attributes()
                                   .SetInts(Attr::kLhsBatchDims, {group_dim})
                                   .SetInts(Attr::kRhsBatchDims, {0})
                                   .SetInts(Attr::kLhsContractingDims, input_summed)
                                   .SetInts(Attr::kRhsContractingDims, kernel_summed));
  const Ints features = {1, 0, spatial + 2};
  dot = MakeReshape(e, MakeTranspose(e, dot, Joined(features, Complement(spatial + 3, features))), result);
  return MakeTranspose(e, dot, InversePermutation(convolution.ints(Attr::kOutputDims)));
}

Pass OnConvolutions(std::string name, const std::function<HloInstruction*(const HloInstruction&, Emitter&)>& rule) {
  return {std::move(name), [rule](HloModule& module) -> absl::StatusOr<bool> {
            const auto matches = [](const HloInstruction* x) {
              return x->Is(kConvolution) && x->shape().elements() > 0 && x->operand(0)->shape().elements() > 0 &&
                     x->operand(1)->shape().elements() > 0;
            };
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (std::ranges::none_of(computation->instructions(), matches)) continue;
              changed |= Rewrite(module, *computation,
                                 [&](HloInstruction& x, Emitter& e) { return matches(&x) ? rule(x, e) : nullptr; });
            }
            return changed;
          }};
}

}  // namespace

Pass GpuConvRewriter(int compute_capability) {
  return OnConvolutions("gpu-conv-rewriter", [=](const HloInstruction& x, Emitter& e) {
    const bool has_type = Contains({F16, F32, F64}, x.type()) || (x.type() == BF16 && compute_capability >= 80);
    return has_type ? CallMaker(e, x).Run() : nullptr;
  });
}

Pass ExpandConvolutions() { return OnConvolutions("expand-convolutions", Expand); }

}  // namespace xla::gpu
