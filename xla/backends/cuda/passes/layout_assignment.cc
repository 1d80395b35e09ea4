#include "xla/backends/cuda/passes/layout_assignment.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "xla/backends/cuda/passes/layouts.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/base/status.h"
#include "xla/fusion/nest.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;
using TakesShape = absl::FunctionRef<bool(const Shape&)>;

bool NeedsAttention(const HloInstruction* x) { return HasLayout(x->shape()) || IsGemm(*x) || ConvolutionKindOf(*x); }

// The dimension of a complex number's parts, if there is one, stays last.
Shape AsRowMajorMatrices(const Shape& shape, const MatrixDimensions& dimensions) {
  const Ints order = Joined(Joined(dimensions.batch, dimensions.rows), dimensions.columns);
  return WithMajorToMinor(shape, Joined(order, Complement(shape.rank(), order)));
}

class LayoutAssigner {
 public:
  LayoutAssigner(HloModule& module, HloComputation& computation)
      : e_(module, computation), result_(&computation == module.entry_computation() ? computation.root() : nullptr) {
    const std::vector<Instructions> users = computation.Users();
    for (const HloInstruction* x : computation.instructions()) {
      if (x->Is(kBitcast) || (x == result_ && x->Is(kTuple))) stated_[x] = TupleOfShapes(x->operands());
      const Instructions& own = users[x->id()];
      if (IsGemm(*x) && own.size() == 1 && own[0]->Is(kTranspose)) {
        wanted_[x] = TransposedInPlace(own[0]->shape(), InversePermutation(own[0]->ints(Attr::kDimensions)));
      }
    }
  }

  absl::StatusOr<bool> Run() {
    absl::Status status;
    const bool replaced = Rewrite(e_, [&](HloInstruction& x, Emitter&) -> HloInstruction* {
      if (x.Is(kTranspose) &&
          SameMemoryOrder(x.shape(), TransposedInPlace(x.operand(0)->shape(), x.ints(Attr::kDimensions)))) {
        return MakeBitcast(e_, x.operand(0), x.shape());
      }
      status.Update(Assign(x));
      return nullptr;
    });
    RETURN_IF_ERROR(status);
    return replaced || changed_;
  }

 private:
  absl::Status Assign(HloInstruction& x) {
    if (IsGemm(x)) return AssignGemm(x);
    if (const std::optional<ConvolutionKind> kind = ConvolutionKindOf(x)) return AssignConvolution(x, *kind);
    if (x.Is(kGetTupleElement)) {
      SetShape(x, x.operand(0)->shape().tuple_shapes(x.integer(Attr::kIndex)));
    } else if (x.Is(kFusion)) {
      AssignFusion(x);
    } else if (IsUpdate(x)) {
      const std::vector<Shape> results = x.shape().Leaves();
      for (int64_t i = 0; i < std::ssize(results); ++i) Require(x, i, results[i]);
    } else if (!IsComputedByLoops(x)) {
      const auto stated = stated_.find(&x);
      for (int64_t i = 0; i < x.operand_count(); ++i) {
        Require(x, i,
                stated == stated_.end() ? x.operand(i)->shape().WithDefaultLayout() : stated->second.tuple_shapes(i));
      }
      if (x.Is(kTuple)) SetShape(x, TupleOfShapes(x.operands()));
    }
    return absl::OkStatus();
  }

  void AssignFusion(HloInstruction& fusion) {
    const InstructionSpan body = fusion.callee()->instructions();
    const auto* update = std::ranges::find_if(body, [](const HloInstruction* x) { return IsUpdate(*x); });
    if (update == body.end()) return;
    const std::vector<Shape> results = fusion.shape().Leaves();
    for (int64_t i = 0; i < std::min(ArrayCount(**update), std::ssize(results)); ++i) {
      const HloInstruction& array = *(*update)->operand(i);
      if (array.Is(kParameter) && array.shape().Compatible(results[i]))
        Require(fusion, array.integer(Attr::kIndex), results[i]);
    }
  }

  absl::Status AssignGemm(HloInstruction& call) {
    ASSIGN_OR_RETURN(const GemmConfig config, ReadGemmConfig(call));
    for (const int i : {0, 1}) {
      const MatrixDimensions dimensions = MatrixDimensionsOf(call, config, i);
      if (config.has_byte_operands()) Require(call, i, call.operand(i)->shape().WithDefaultLayout());
      RequireOneOf(call, i, AsRowMajorMatrices(call.operand(i)->shape(), dimensions), [&](const Shape& shape) {
        return config.has_byte_operands() ? shape.has_default_layout() : AsMatrices(shape, dimensions).has_value();
      });
    }
    const MatrixDimensions dimensions = MatrixDimensionsOf(call, config, 2);
    const auto takes = [&](const Shape& shape) {
      const std::optional<MatrixLayout> layout = AsMatrices(shape, dimensions);
      return layout && (layout->is_row_major || !(config.has_bias_vector || config.has_byte_operands()));
    };
    if (const auto wanted = wanted_.find(&call); wanted != wanted_.end() && takes(wanted->second)) {
      SetShape(call, wanted->second);
    } else if (!takes(call.shape())) {
      SetShape(call, call.shape().WithDefaultLayout());
    }
    if (config.beta != 0) Require(call, 2, call.shape());
    return absl::OkStatus();
  }

  absl::Status AssignConvolution(HloInstruction& call, ConvolutionKind kind) {
    ASSIGN_OR_RETURN(const ConvolutionConfig config, ReadConvolutionConfig(call));
    // cuDNN has no NHWC for f64, and next to none with three spatial dimensions.
    const bool has_nhwc = config.element_type != F64 && call.ints(Attr::kWindowSizes).size() < 3;
    const absl::StatusOr<ConvolutionProblem> as_given = DescribeConvolution(call);
    if (as_given.ok() && (has_nhwc || !as_given->features_are_minor)) return absl::OkStatus();
    const auto in_format = [&](const Shape& shape, int array, bool features_are_minor) {
      return InConvolutionFormat(shape, call.ints(ConvolutionRole(kind, array)), features_are_minor);
    };
    // The first operand is usually the largest. Tensor cores, which narrow floats and TF32 run on, work in NHWC.
    const Shape first = call.operand(0)->shape();
    const bool features_are_minor = has_nhwc && (IsNarrowFloat(config.element_type) || config.allows_tf32 ||
                                                 SameMemoryOrder(first, in_format(first, 0, true)) ||
                                                 !SameMemoryOrder(first, in_format(first, 0, false)));
    for (const int i : {0, 1}) {
      const Shape wanted = in_format(call.operand(i)->shape(), i, features_are_minor);
      RequireOneOf(call, i, wanted, [&](const Shape& shape) { return SameMemoryOrder(shape, wanted); });
    }
    SetShape(call,
             Shape({in_format(call.shape().tuple_shapes(0), 2, features_are_minor), call.shape().tuple_shapes(1)}));
    return absl::OkStatus();
  }

  // Looks through a transpose if the user `takes` what is under it, and falls back on a copy to `otherwise`.
  void RequireOneOf(HloInstruction& user, int64_t operand, const Shape& otherwise, TakesShape takes) {
    const HloInstruction& x = *user.operand(operand);
    if (x.Is(kTranspose)) {
      if (const Shape view = TransposedInPlace(x.operand(0)->shape(), x.ints(Attr::kDimensions)); takes(view)) {
        user.set_operand(operand, MakeBitcast(e_, x.operand(0), view));
        changed_ = true;
        return;
      }
    }
    if (!takes(x.shape())) Require(user, operand, otherwise);
  }

  void Require(HloInstruction& user, int64_t operand, const Shape& model) {
    HloInstruction* x = user.operand(operand);
    if (!x->shape().IsArray() || x->shape().minor_to_major() == model.minor_to_major()) return;
    HloInstruction*& copy = copies_[{x, model.minor_to_major()}];
    if (!copy) copy = MakeRelayout(e_, x, model);
    user.set_operand(operand, copy);
    changed_ = true;
  }

  void SetShape(HloInstruction& x, Shape shape) {
    changed_ = changed_ || x.shape() != shape;
    x.set_shape(std::move(shape));
  }

  Emitter e_;
  const HloInstruction* result_;
  // The operands' shapes before the pass, for the users to which they matter.
  absl::flat_hash_map<const HloInstruction*, Shape> stated_;
  // For a gemm, the shape with which the transpose after it would be free.
  absl::flat_hash_map<const HloInstruction*, Shape> wanted_;
  absl::flat_hash_map<std::pair<const HloInstruction*, Ints>, HloInstruction*> copies_;
  bool changed_ = false;
};

}  // namespace

Pass LayoutAssignment() {
  return {"layout-assignment", [](HloModule& module) -> absl::StatusOr<bool> {
            bool changed = false;
            for (HloComputation* computation : ArrayComputations(module)) {
              if (std::ranges::none_of(computation->instructions(), NeedsAttention)) continue;
              ASSIGN_OR_RETURN(const bool assigned, LayoutAssigner(module, *computation).Run());
              changed = changed || assigned;
            }
            return changed;
          }};
}

}  // namespace xla::gpu
