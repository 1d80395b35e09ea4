#include "xla/backends/cpu/passes/library_calls.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/backends/cpu/passes/library_rules.h"
#include "xla/emit/make.h"
#include "xla/kernels/large_triangles.h"
#include "xla/kernels/small_matrices.h"
#include "xla/passes/expand/jax_calls.h"
#include "xla/passes/expand/lapack.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using kernels::MatrixProblem;

constexpr int64_t kFirstVectors = 2;  // Among the kernel's results, after the values and `info`.

// In a loop, the code of ExpandSmallLapackCalls saves a step of the plan on every trip, and a batch stays in its lanes
// between trips. That is up to three times as fast, as far as these sides. Elsewhere it only takes longer to compile.
constexpr int64_t kMaxInlineSide = 12;
constexpr int64_t kMaxInlineSideInBatch = 5;

bool RepaysInlining(const HloInstruction& call, const MatrixProblem& problem) {
  return IsLapackCallOnSmallMatrices(call) &&
         call.operand(0)->dims().back() <= (problem.batch == 1 ? kMaxInlineSide : kMaxInlineSideInBatch);
}

absl::flat_hash_set<const HloComputation*> ComputationsInLoops(const HloModule& module) {
  std::vector<const HloComputation*> pending;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) {
      if (x->Is(HloOpcode::kWhile)) pending.insert(pending.end(), x->callees().begin(), x->callees().end());
    }
  }
  absl::flat_hash_set<const HloComputation*> found;
  while (!pending.empty()) {
    const HloComputation* computation = pending.back();
    pending.pop_back();
    if (!found.insert(computation).second) continue;
    for (const HloInstruction* x : computation->instructions())
      pending.insert(pending.end(), x->callees().begin(), x->callees().end());
  }
  return found;
}

// For each of the kernel's results, which of LAPACK's it is.
Ints PlacesOfResults(const MatrixProblem& problem, int64_t count) {
  if (problem.routine != kernels::MatrixRoutine::kEigh && problem.routine != kernels::MatrixRoutine::kSvd)
    return Sequence(count);
  Ints places = problem.routine == kernels::MatrixRoutine::kEigh ? Ints{1, 2, 0} : Ints{1, 4, 2, 3};
  if (problem.vectors == MatrixProblem::kNone) places.resize(kFirstVectors);
  return places;
}

Attributes AttributesOf(const MatrixProblem& problem) {
  using enum TransposeMode;
  return Attributes()
      .SetInt(Attr::kRoutine, problem.routine)
      .SetInt(Attr::kVectors, problem.vectors)
      .SetInt(Attr::kIsComplex, problem.is_complex)
      .SetInt(Attr::kLower, problem.lower)
      .SetInt(Attr::kLeftSide, problem.left_side)
      .SetInt(Attr::kUnitDiagonal, problem.unit_diagonal)
      .SetInt(Attr::kTransposeA, problem.conjugate   ? kAdjoint
                                 : problem.transpose ? kTranspose
                                                     : kNoTranspose);
}

HloInstruction* MakeRoutine(Emitter& e, const HloInstruction& call, const Shape& shape, const Attributes& attributes) {
  return e.Make(HloOpcode::kMatrixRoutine, shape.WithDefaultLayout(), call.operands(), attributes);
}

// The kernel gives the results of `call` that are in `places`. The others mean nothing, and are zeros.
HloInstruction* CallForSome(Emitter& e, const HloInstruction& call, const Attributes& attributes, IntSpan places) {
  std::vector<Shape> shapes;
  for (const int64_t place : places) shapes.push_back(call.shape().tuple_shapes(place));
  HloInstruction* kernel = MakeRoutine(e, call, Shape(std::move(shapes)), attributes);
  Instructions results;
  for (const Shape& shape : call.shape().tuple_shapes()) {
    const auto found = std::ranges::find(places, std::ssize(results));
    results.push_back(found == places.end() ? MakeSplat(e, shape.WithDefaultLayout(), 0)
                                            : e.Element(kernel, found - places.begin()));
  }
  return e.Tuple(results);
}

// The transposes around it fuse with their neighbours, as those for LAPACK's order would.
HloInstruction* UseBlocks(Emitter& e, const HloInstruction& call, MatrixProblem problem) {
  const bool is_solve = problem.routine == kernels::MatrixRoutine::kTriangularSolve;
  const bool flips = is_solve ? !problem.left_side : problem.lower;
  if (flips) (is_solve ? problem.transpose : problem.lower) ^= true;
  problem.left_side = is_solve;
  problem.conjugate = false;
  if (!kernels::CanRunInBlocks(problem)) return nullptr;
  const auto flipped = [&](HloInstruction* x) {
    Ints order = Sequence(x->shape().rank());
    if (flips) std::swap(order.end()[-1], order.end()[-2]);
    return MakeTranspose(e, x, order);
  };
  Instructions operands(call.operands().begin(), call.operands().end());
  operands.back() = flipped(operands.back());
  const Shape shape = is_solve ? operands.back()->shape() : call.shape();
  HloInstruction* routine =
      e.Make(HloOpcode::kMatrixRoutine, shape.WithDefaultLayout(), operands, AttributesOf(problem));
  return is_solve ? flipped(routine) : e.Tuple({flipped(e.Element(routine, 0)), e.Element(routine, 1)});
}

HloInstruction* UseKernel(Emitter& e, const HloInstruction& call, const Machine& machine, bool is_in_loop) {
  if (IsSparseProduct(call)) return e.Make(HloOpcode::kCsrProduct, call.shape(), call.operands());
  const std::optional<MatrixProblem> problem = ReadLapackCall(call);
  if (!problem || (is_in_loop && RepaysInlining(call, *problem))) return nullptr;
  if (!kernels::SuitsLanes(*problem, machine)) return UseBlocks(e, call, *problem);
  if (!call.shape().IsTuple()) return MakeRoutine(e, call, call.shape(), AttributesOf(*problem));
  return CallForSome(e, call, AttributesOf(*problem),
                     PlacesOfResults(*problem, std::ssize(call.shape().tuple_shapes())));
}

}  // namespace

HloInstruction* DropUnusedVectors(Emitter& e, const HloInstruction& routine, const std::vector<bool>& used) {
  if (routine.as<MatrixVectors>(Attr::kVectors) == MatrixVectors::kNone ||
      std::find(used.begin() + kFirstVectors, used.end(), true) != used.end())
    return nullptr;
  return CallForSome(e, routine, Attributes(routine.attributes()).SetInt(Attr::kVectors, MatrixVectors::kNone),
                     Sequence(kFirstVectors));
}

Pass UseKernelsForCalls(const Machine& machine) {
  return {"use-kernels-for-calls", [machine](HloModule& module) -> absl::StatusOr<bool> {
            const absl::flat_hash_set<const HloComputation*> in_loops = ComputationsInLoops(module);
            const auto is_call = [](const HloInstruction* x) { return x->Is(HloOpcode::kCustomCall); };
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (std::ranges::none_of(computation->instructions(), is_call)) continue;
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) {
                return UseKernel(e, x, machine, in_loops.contains(computation));
              });
            }
            return changed;
          }};
}

}  // namespace xla::cpu
