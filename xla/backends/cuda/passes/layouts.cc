#include "xla/backends/cuda/passes/layouts.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/index_maps.h"
#include "xla/analysis/match.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/fusion/nest.h"

namespace xla::gpu {

std::vector<HloComputation*> ArrayComputations(const HloModule& module) {
  std::vector<HloComputation*> found;
  absl::flat_hash_set<const HloComputation*> reached = {module.entry_computation()};
  for (HloComputation* computation : std::views::reverse(module.computations())) {
    if (!reached.contains(computation)) continue;
    found.push_back(computation);
    for (const HloInstruction* x : computation->instructions()) {
      if (IsControlFlow(*x) || x->Is(HloOpcode::kCall)) reached.insert(x->callees().begin(), x->callees().end());
    }
  }
  return found;
}

bool HasLayout(const Shape& shape) {
  return !shape.has_default_layout() || std::ranges::any_of(shape.tuple_shapes(), HasLayout);
}

Ints MajorToMinor(const Shape& shape) {
  Ints order = shape.minor_to_major();
  std::ranges::reverse(order);
  return order;
}

Shape WithMajorToMinor(const Shape& shape, IntSpan major_to_minor) {
  return shape.WithLayout(Ints(major_to_minor.rbegin(), major_to_minor.rend()));
}

Shape TransposedInPlace(const Shape& shape, IntSpan permutation) {
  return shape.WithDimensions(Pick(shape.dimensions(), permutation))
      .WithLayout(Pick(InversePermutation(permutation), shape.minor_to_major()));
}

HloInstruction* MakeBitcast(Emitter& e, HloInstruction* x, const Shape& shape) {
  if (x->shape() == shape) return x;
  if (x->Is(HloOpcode::kBitcast)) x = x->operand(0);
  return x->shape() == shape ? x : e.Make(HloOpcode::kBitcast, shape, {x});
}

HloInstruction* MakeRelayout(Emitter& e, HloInstruction* x, const Shape& model) {
  const Shape shape = model.WithType(x->type());
  return SameMemoryOrder(x->shape(), shape) ? MakeBitcast(e, x, shape) : e.Make(HloOpcode::kCopy, shape, {x});
}

bool IsComputedByLoops(const HloInstruction& instruction) {
  if (instruction.Is(HloOpcode::kBitcast)) return false;
  return instruction.IsElementwise() || loops::IsView(instruction) || IsUpdate(instruction) ||
         instruction.Is(HloOpcode::kConcatenate) || instruction.Is(HloOpcode::kIota) || IsReduction(instruction);
}

}  // namespace xla::gpu
