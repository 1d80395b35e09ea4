#include "xla/backends/cuda/passes/pipeline.h"

#include <algorithm>
#include <initializer_list>
#include <memory>

#include "xla/backends/cuda/passes/attention_rewriter.h"
#include "xla/backends/cuda/passes/convolution_rewriter.h"
#include "xla/backends/cuda/passes/gemm_rewriter.h"
#include "xla/backends/cuda/passes/honour_input.h"
#include "xla/backends/cuda/passes/instruction_fusion.h"
#include "xla/backends/cuda/passes/layout_assignment.h"
#include "xla/backends/cuda/passes/layouts.h"
#include "xla/backends/cuda/passes/reduction_rewriters.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/base/status.h"
#include "xla/passes/driver.h"
#include "xla/passes/expand/dots.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/memory/pieces_in_place.h"
#include "xla/passes/rewriter.h"
#include "xla/passes/simplify/flatten_tuples.h"
#include "xla/passes/simplify/inline_calls.h"
#include "xla/passes/simplify/multiply_adds.h"
#include "xla/passes/simplify/simplify.h"
#include "xla/passes/types/legalize_types.h"
#include "xla/passes/while/trip_counts.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

PassList Concatenated(std::initializer_list<PassList> parts) {
  PassList passes;
  for (const PassList& part : parts) passes.insert(passes.end(), part.begin(), part.end());
  return passes;
}

// A GPU has no floats wider than f64.
Pass CheckAccuracy() {
  return {"check-accuracy", [](HloModule& module) -> absl::StatusOr<bool> {
            for (const HloComputation* computation : module.computations()) {
              for (const HloInstruction* x : computation->instructions()) {
                if (x->as<Accuracy>(Attr::kAccuracy) == Accuracy::kOneUlp)
                  return Unimplemented(x->Where(), ": a GPU cannot meet a result_accuracy under 4 ULPs in f64");
              }
            }
            return false;
          }};
}

// From any module to the operations that loops and calls are made of, with optimisations in the given places.
PassList Lowering(const Pass& simplify, const PassList& on_source_types, const PassList& on_loops) {
  const PassList flatten = {InlineCalls(), FlattenTuples()};
  return Concatenated({{CheckAccuracy(), PinInput()},
                       flatten,
                       ExpandOperations(),
                       flatten,
                       {simplify},
                       on_source_types,
                       LegalizeTypes(F16Conversions::kInHardware),
                       flatten,
                       {simplify, ExpandConvolutions(), ExpandDots()},
                       on_loops,
                       {RestoreInput()}});
}

Pass SimplifyFor(const CompileOptions& options) { return Simplify(options.flush_subnormals || options.gpu.ftz); }

// The simplifier is what removes arrays without elements.
Pass OnlyWithEmptyArrays(const Pass& pass) {
  return {pass.name, [pass](HloModule& module) -> absl::StatusOr<bool> {
            const auto is_empty = [](const HloInstruction* x) { return Contains(x->dims(), 0); };
            const bool needed = std::ranges::any_of(module.computations(), [&](const HloComputation* computation) {
              return std::ranges::any_of(computation->instructions(), is_empty);
            });
            return needed ? pass.run(module) : false;
          }};
}

// An origin of its own keeps the copy out of every other kernel.
HloInstruction* AcrossBoundary(Emitter& e, HloInstruction* x, const Shape& shape) {
  e.set_origin(std::make_shared<Origin>(Origin{.name = "boundary_layout"}));
  return MakeRelayout(e, x, shape);
}

void MakeBoundaryRowMajor(HloModule& module) {
  HloComputation& entry = *module.entry_computation();
  const HloInstruction* root = entry.root();
  if (!HasLayout(root->shape()) && std::ranges::none_of(entry.parameters(), HasLayout, &HloInstruction::shape)) return;
  Rewrite(module, entry, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    if (x.Is(kParameter))
      return AcrossBoundary(e, e.Make(kParameter, x.shape().WithDefaultLayout(), {}, x.attributes()), x.shape());
    if (&x != root) return nullptr;
    Instructions results;
    for (HloInstruction* result : x.operands())
      results.push_back(AcrossBoundary(e, result, result->shape().WithDefaultLayout()));
    return e.Tuple(results);
  });
}

// Buffer assignment copies where it must, so what moves no element is only another name for memory.
void NameWithoutCopying(HloModule& module, HloComputation& computation) {
  const auto is_free = [](const HloInstruction* x) {
    if (x->Is(kCopy)) return SameMemoryOrder(x->shape(), x->operand(0)->shape());
    return x->Is(kReshape) && x->shape().has_default_layout() && x->operand(0)->shape().has_default_layout();
  };
  if (std::ranges::none_of(computation.instructions(), is_free)) return;
  Rewrite(module, computation, [&](HloInstruction& x, Emitter& e) {
    return is_free(&x) ? MakeBitcast(e, x.operand(0), x.shape()) : nullptr;
  });
}

Pass WrapInFusions() {
  return {"wrap-in-fusions", [](HloModule& module) {
            MakeBoundaryRowMajor(module);
            for (HloComputation* computation : ArrayComputations(module)) {
              NameWithoutCopying(module, *computation);
              Fuse(module, *computation, FuseNothing());
            }
            module.RemoveDeadComputations();
            return true;
          }};
}

}  // namespace

PassList GpuPasses(const CompileOptions& options, const Target& target) {
  return Concatenated({
      Lowering(SimplifyFor(options),
               {AttentionRewriter(), GemmRewriter(target), GpuConvRewriter(target.compute_capability)},
               {NoteTripCounts(), WritePiecesInPlace(IsWrittenInPieces), FormMultiplyAdds()}),
      // Grouping needs the order of memory, and the tree needs the groups.
      {LayoutAssignment(), ReductionDegenerateDimRemover(), ReductionLayoutNormalizer(), ReductionDimensionGrouper()},
      options.gpu.deterministic_reductions ? PassList{GpuTreeReductionRewriter()} : PassList{},
      {GpuInstructionFusion(/*may_duplicate=*/true).AsPass()},
  });
}

absl::Status PrepareForEmission(HloModule& module, const CompileOptions& options) {
  PassList passes = Lowering(OnlyWithEmptyArrays(SimplifyFor(options)), {}, {});
  if (std::ranges::all_of(passes, [&](const Pass& pass) { return IsEnabled(pass.name, options); })) passes.clear();
  passes.insert(passes.end(), {LayoutAssignment(), WrapInFusions()});
  const CompileOptions all_enabled = {.verify_passes = options.verify_passes};
  CompileLog silent(all_enabled, module.name());
  return RunPasses(passes, module, all_enabled, silent);
}

}  // namespace xla::gpu
