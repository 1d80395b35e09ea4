#include "xla/passes/simplify/multiply_adds.h"

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

bool IsFloatProduct(const HloInstruction& x) { return x.Is(HloOpcode::kMultiply) && IsFloat(x.type()); }

const HloInstruction& BeforeBarriers(const HloInstruction& x) {
  const HloInstruction* source = &x;
  while (source->Is(HloOpcode::kOptimizationBarrier) || source->Is(HloOpcode::kAddDependency))
    source = source->operand(0);
  return *source;
}

// The simplifier moves a product of broadcasts ahead of them, and likewise one of reshapes.
const HloInstruction& BeforeMoves(const HloInstruction& x) {
  const HloInstruction* source = &x;
  while (source->Is(HloOpcode::kBroadcast) || source->Is(HloOpcode::kReshape)) source = source->operand(0);
  return *source;
}

bool FormMultiplyAddsIn(HloModule& module, HloComputation& computation) {
  const std::vector<Instructions> users = computation.Users();
  absl::flat_hash_set<const HloInstruction*> products;
  for (const HloInstruction* x : computation.instructions()) {
    if (IsFloatProduct(*x) && users[x->id()].size() == 1 && x != computation.root() && !x->integer(Attr::kIsRepeated))
      products.insert(x);
  }
  return Rewrite(module, computation, [&](HloInstruction& sum, Emitter& e) -> HloInstruction* {
    // A nest fuses a product into the sum over it, and cannot see its other users. A copy keeps the two apart.
    if (IsReduction(sum) && IsFloatProduct(BeforeBarriers(*sum.operand(0))) && !products.contains(sum.operand(0)) &&
        PlainReducer(*sum.callee()) == HloOpcode::kAdd) {
      sum.set_operand(0, e.Make(HloOpcode::kCopy, sum.operand(0)->shape(), {sum.operand(0)}));
    }
    const bool subtracts = sum.Is(HloOpcode::kSubtract);
    if (!subtracts && !sum.Is(HloOpcode::kAdd)) return nullptr;
    // Two products round alike, so that equal ones cancel, as in a cross product or a number times its conjugate.
    if (IsFloatProduct(BeforeMoves(*sum.operand(0))) && IsFloatProduct(BeforeMoves(*sum.operand(1)))) return nullptr;
    const bool takes_second = IsFloatProduct(*sum.operand(1));
    const HloInstruction* product = sum.operand(takes_second);
    if (!products.contains(product)) return nullptr;
    Instructions operands = {product->operand(0), product->operand(1), sum.operand(!takes_second)};
    HloInstruction*& negated = operands[takes_second ? 0 : 2];
    if (subtracts) negated = MakeElementwise(e, HloOpcode::kNegate, {negated});
    return MakeElementwise(e, HloOpcode::kFma, operands);
  });
}

}  // namespace

Pass FormMultiplyAdds() {
  return {"form-multiply-adds", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module))
              changed |= FormMultiplyAddsIn(module, *computation);
            return changed;
          }};
}

}  // namespace xla
