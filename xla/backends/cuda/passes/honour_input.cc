#include "xla/backends/cuda/passes/honour_input.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/backends/cuda/passes/instruction_fusion.h"
#include "xla/backends/cuda/passes/layouts.h"
#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/fusion/nest.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

constexpr int kMaxHiddenFusion = 4096;  // Each use of a shared body gets a copy.

HloInstruction* Pin(Emitter& e, HloInstruction* x, const Shape& shape, bool is_parameter = false) {
  return e.Make(
      kOptimizationBarrier, shape, {x},
      Attributes().SetInts(Attr::kResultLayouts, shape.minor_to_major()).SetInt(Attr::kPinsParameter, is_parameter));
}

// Recurses as deep as tuples nest.
HloInstruction* PinLeaves(Emitter& e, HloInstruction* x, const Shape& shape, bool is_parameter) {
  if (!shape.IsTuple()) {
    return (is_parameter ? shape.has_default_layout() : shape.rank() < 2) ? x : Pin(e, x, shape, is_parameter);
  }
  Instructions elements;
  for (int64_t i = 0; i < std::ssize(shape.tuple_shapes()); ++i)
    elements.push_back(PinLeaves(e, e.Element(x, i), shape.tuple_shapes(i), is_parameter));
  return e.Tuple(elements);
}

// JAX writes each transpose in the layout with which it moves no data, and hands that on to what follows. Those
// layouts ask for nothing.
bool AsksForLayout(const HloInstruction& x, bool is_in_entry) {
  if (!HasLayout(x.shape())) return false;
  if (x.Is(kParameter)) return is_in_entry;
  if (x.Is(kCopy) || x.Is(kBitcast) || x.Is(kFusion)) return true;
  if (!IsComputedByLoops(x) || std::ranges::any_of(x.operands(), HasLayout, &HloInstruction::shape)) return false;
  return !x.Is(kTranspose) || x.shape() != TransposedInPlace(x.operand(0)->shape(), x.ints(Attr::kDimensions));
}

bool CanHide(const HloInstruction& fusion) {
  const auto is_real_array = [](const Shape& shape) { return shape.IsArray() && !IsComplex(shape.element_type()); };
  const auto calls = [](const HloInstruction* x) {
    return IsControlFlow(*x) || x->Is(kCall) || x->Is(kFusion) || x->Is(kCustomCall) || x->Is(kPinnedFusion);
  };
  const Shape& result = fusion.shape();
  return (result.IsTuple() ? std::ranges::all_of(result.tuple_shapes(), is_real_array) : is_real_array(result)) &&
         std::ranges::all_of(fusion.operands(), is_real_array, &HloInstruction::shape) && !fusion.HasSideEffect() &&
         fusion.callee()->size() <= kMaxHiddenFusion && std::ranges::none_of(fusion.callee()->instructions(), calls);
}

// Keeps the slices that a computation ends in from sinking into their operands.
void FenceOffSlices(HloModule& module, HloComputation& body) {
  if (!body.root()->Is(kTuple)) return;
  const absl::flat_hash_set<const HloInstruction*> outputs(body.root()->operands().begin(),
                                                           body.root()->operands().end());
  Rewrite(module, body, [&](HloInstruction& x, Emitter& e) {
    if (x.Is(kSlice) && outputs.contains(&x) && !x.operand(0)->Is(kOptimizationBarrier))
      x.set_operand(0, e.Make(kOptimizationBarrier, x.operand(0)->shape(), {x.operand(0)}));
    return nullptr;
  });
}

HloInstruction* Hide(const HloInstruction& fusion, Emitter& e) {
  Ints layouts;
  for (const Shape& result : fusion.shape().Leaves())
    std::ranges::copy(result.minor_to_major(), back_inserter(layouts));
  if (fusion.as<FusionKind>(Attr::kFusionKind) == FusionKind::kInput) FenceOffSlices(e.module(), *fusion.callee());
  return e.Make(
      kPinnedFusion, fusion.shape(), fusion.operands(),
      Attributes().SetInt(Attr::kFusionKind, fusion.integer(Attr::kFusionKind)).SetInts(Attr::kResultLayouts, layouts),
      fusion.callees());
}

void PinComputation(HloModule& module, HloComputation& computation, bool has_layouts) {
  const bool is_entry = &computation == module.entry_computation();
  const Shape result = computation.root()->shape();
  Emitter emitter(module, computation);
  Rewrite(emitter, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    const Shape& shape = x.shape();
    if (x.Is(kFusion) && CanHide(x)) return Hide(x, e);
    if (!has_layouts) return nullptr;
    if (x.Is(kCopy) && shape.IsArray() && shape != x.operand(0)->shape()) return Pin(e, x.operand(0), shape);
    if (!HasLayout(shape)) return nullptr;
    if (x.Is(kParameter) && is_entry) return PinLeaves(e, e.Copy(x, {}), shape, /*is_parameter=*/true);
    // What is seldom stored has no use for a layout, and the simplifier needs to see it.
    if (shape.IsTuple() || x.Is(kConstant) || x.Is(kBroadcast) || x.Is(kIota)) return nullptr;
    return Pin(e, e.Copy(x, x.operands()), shape);
  });
  if (!is_entry || !has_layouts) return;
  emitter.set_origin(computation.root()->origin());
  computation.set_root(PinLeaves(emitter, computation.root(), result, /*is_parameter=*/false));
}

// Gives values their layouts, each at most once.
class LayoutGiver {
 public:
  explicit LayoutGiver(Emitter& e) : e_(e) {}

  HloInstruction* Give(HloInstruction* x, IntSpan layout, bool may_change) {
    const Shape shape = x->shape().WithLayout(layout);
    HloInstruction* maker = x->Is(kGetTupleElement) ? x->operand(0) : x;
    const bool is_free = given_.insert(x).second && may_change;
    if (!is_free || !IsComputedByLoops(*maker)) return Given(MakeRelayout(e_, x, shape));
    if (maker != x) {
      std::vector<Shape> results = maker->shape().tuple_shapes();
      results[x->integer(Attr::kIndex)] = shape;
      maker->set_shape(Shape(std::move(results)));
    }
    x->set_shape(shape);
    return x;
  }

 private:
  HloInstruction* Given(HloInstruction* x) {
    given_.insert(x);
    return x;
  }

  Emitter& e_;
  absl::flat_hash_set<const HloInstruction*> given_;
};

// Makes `body` a fusion of slices, if its root is a tuple that can be one. An output of the unsliced size becomes a
// slice of all of it.
bool BringToSlices(Emitter& e) {
  HloComputation& body = e.computation();
  Instructions outputs(body.root()->operands().begin(), body.root()->operands().end());
  const auto first = std::ranges::find(outputs, kSlice, &HloInstruction::opcode);
  if (first == outputs.end() || outputs.size() + body.parameters().size() > kMaxOperandsAndOutputsPerFusion)
    return false;
  const Ints whole = ToInts((*first)->operand(0)->dims());
  const Ints ones(whole.size(), 1);
  const auto is_slice = [&](const HloInstruction* x) {
    return x->Is(kSlice) && x->operand(0)->dims() == whole && x->ints(Attr::kSliceStrides) == ones;
  };
  const auto fits = [&](const HloInstruction* x) { return is_slice(x) || x->dims() == whole; };
  const auto is_plain = [](const HloInstruction* x) {
    if (x->Is(kConstant)) return x->shape().elements() == 1;
    return x->Is(kParameter) || x->Is(kTuple) || (IsComputedByLoops(*x) && !IsReduction(*x) && !IsUpdate(*x));
  };
  const auto is_self_contained = [&](const loops::Stage& stage) {
    return std::ranges::all_of(stage.reads, [](const auto& read) { return read.first->Is(kParameter); });
  };
  if (!std::ranges::all_of(outputs, fits) || !std::ranges::all_of(body.instructions(), is_plain) ||
      !std::ranges::all_of(loops::FindStages(body, FuseEverything()).stages, is_self_contained)) {
    return false;
  }
  for (HloInstruction*& output : outputs) {
    if (is_slice(output)) continue;
    output = e.Make(kSlice, output->shape(), {output},
                    Attributes()
                        .SetInts(Attr::kSliceStarts, Ints(whole.size()))
                        .SetInts(Attr::kSliceLimits, whole)
                        .SetInts(Attr::kSliceStrides, ones));
  }
  body.set_root(e.Tuple(outputs));
  body.RemoveDeadInstructions();
  return true;
}

HloInstruction* RestoreFusion(const HloInstruction& call, Emitter& e) {
  HloComputation& body = *e.module().AddDeepCopy(*call.callee());
  for (int64_t i = 0; i < call.operand_count(); ++i) body.parameter(i)->set_shape(call.operand(i)->shape());
  Emitter inner(e.module(), body);
  inner.set_origin(call.origin());
  LayoutGiver giver(inner);
  HloInstruction* root = body.root();
  const std::vector<Shape> shapes = call.shape().Leaves();
  IntSpan layouts = call.ints(Attr::kResultLayouts);
  Instructions outputs;
  for (int64_t i = 0; i < std::ssize(shapes); layouts.remove_prefix(shapes[i++].rank())) {
    if (shapes[i].elements() == 0) continue;
    HloInstruction* output = call.shape().IsTuple() ? inner.Element(root, i) : root;
    // A kernel writes it even if it is only another name for an operand.
    const HloInstruction* source = output->Is(kReshape) ? output->operand(0) : output;
    if (source->Is(kParameter)) output = inner.Make(kCopy, output->shape(), {output});
    outputs.push_back(giver.Give(output, layouts.first(shapes[i].rank()), /*may_change=*/true));
  }
  body.set_root(inner.Tuple(outputs));
  body.RemoveDeadInstructions();

  HloInstruction* made = nullptr;
  if (call.as<FusionKind>(Attr::kFusionKind) == FusionKind::kInput && BringToSlices(inner)) {
    made = e.Make(kFusion, body.root()->shape(), call.operands(),
                  Attributes().SetInt(Attr::kFusionKind, FusionKind::kInput), {&body});
  } else {
    Fuse(e.module(), body, FuseEverything());
    for (HloInstruction* x : body.instructions()) {
      if (x->Is(kFusion)) x->set_origin(call.origin());
    }
    made = e.Inline(body, call.operands());
  }
  Instructions results;
  for (int64_t next = 0; const Shape& shape : shapes)
    results.push_back(shape.elements() == 0 ? MakeConstant(e, Literal(shape)) : e.Element(made, next++));
  return call.shape().IsTuple() ? e.Tuple(results) : results[0];
}

bool IsBarrier(const HloInstruction* x) { return x->Is(kOptimizationBarrier) || x->Is(kAddDependency); }

bool RestoreComputation(HloModule& module, HloComputation& computation) {
  if (std::ranges::none_of(computation.instructions(), [](auto* x) { return IsBarrier(x) || x->Is(kPinnedFusion); }))
    return false;
  const std::vector<Instructions> users = computation.Users();
  std::vector<bool> is_only_user;
  for (const HloInstruction* x : computation.instructions())
    is_only_user.push_back(IsBarrier(x) && users[x->operand(0)->id()].size() == 1);
  Emitter emitter(module, computation);
  LayoutGiver giver(emitter);
  return Rewrite(emitter, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    if (x.Is(kPinnedFusion)) return RestoreFusion(x, e);
    if (x.Is(kGetTupleElement) && x.operand(0)->Is(kTuple)) return x.operand(0)->operand(x.integer(Attr::kIndex));
    if (x.Is(kTuple)) x.set_shape(TupleOfShapes(x.operands()));
    if (!IsBarrier(&x)) return nullptr;
    HloInstruction* value = x.operand(0);
    const IntSpan layout = x.ints(Attr::kResultLayouts);
    if (layout.empty()) return value;
    if (x.integer(Attr::kPinsParameter) && value->Is(kParameter)) value->set_shape(value->shape().WithLayout(layout));
    return giver.Give(value, layout, is_only_user[x.id()]);
  });
}

}  // namespace

Pass PinInput() {
  return {"pin-input", [](HloModule& module) -> absl::StatusOr<bool> {
            const std::vector<HloComputation*> computations = ArrayComputations(module);
            bool has_layouts = false;
            bool has_fusions = false;
            for (const HloComputation* computation : computations) {
              for (const HloInstruction* x : computation->instructions()) {
                has_layouts = has_layouts || AsksForLayout(*x, computation == module.entry_computation());
                has_fusions = has_fusions || x->Is(kFusion);
              }
            }
            if (has_layouts || has_fusions) {
              for (HloComputation* computation : computations) PinComputation(module, *computation, has_layouts);
            }
            ASSIGN_OR_RETURN(const bool normalized, NormalizeLayouts().run(module));
            return has_layouts || has_fusions || normalized;
          }};
}

Pass RestoreInput() {
  return {"restore-input", [](HloModule& module) -> absl::StatusOr<bool> {
            bool changed = false;
            for (size_t i = 0, count = module.computations().size(); i < count; ++i)
              changed = RestoreComputation(module, *module.computations()[i]) || changed;
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla::gpu
