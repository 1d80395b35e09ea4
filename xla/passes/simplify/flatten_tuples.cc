#include "xla/passes/simplify/flatten_tuples.h"

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/passes/copy_budget.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

// Recursion in this file follows the nesting of tuple shapes, which the verifier limits.

enum class Role : uint8_t { kEntry, kCondition, kBodyOrBranch, kApplied };
struct Use {
  HloComputation* computation;
  Role role;
};

HloComputation* ShallowCopy(HloModule& module, const HloComputation& original) {
  HloComputation* copy = module.AddComputation(original.name());
  Instructions parameters;
  for (const HloInstruction* parameter : original.parameters()) {
    parameters.push_back(copy->AddParameter(parameter->shape()));
  }
  copy->set_root(Emitter(module, *copy).Inline(original, parameters));
  return copy;
}

// Copies callees until each has one role, and those of control flow have one caller.
std::vector<Use> SeparateUses(HloModule& module) {
  absl::flat_hash_set<const HloComputation*> taken;
  std::vector<Use> uses = {{module.entry_computation(), Role::kEntry}};
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* instruction : computation->instructions()) {
      if (IsControlFlow(*instruction)) continue;
      for (HloComputation* callee : instruction->callees()) {
        if (taken.insert(callee).second) uses.push_back({callee, Role::kApplied});
      }
    }
  }
  for (size_t next = 0; next < uses.size(); ++next) {
    for (HloInstruction* instruction : uses[next].computation->instructions()) {
      if (!IsControlFlow(*instruction)) continue;
      for (int64_t i = 0; i < std::ssize(instruction->callees()); ++i) {
        if (!taken.insert(instruction->callee(i)).second) {
          instruction->set_callee(i, ShallowCopy(module, *instruction->callee(i)));
        }
        const bool is_condition = instruction->Is(HloOpcode::kWhile) && i == 0;
        uses.push_back({instruction->callee(i), is_condition ? Role::kCondition : Role::kBodyOrBranch});
      }
    }
  }
  return uses;
}

void AppendLeaves(Emitter& e, HloInstruction* value, Instructions& leaves) {
  if (!value->shape().IsTuple()) return leaves.push_back(value);
  for (int64_t i = 0; i < std::ssize(value->shape().tuple_shapes()); ++i) AppendLeaves(e, e.Element(value, i), leaves);
}

HloInstruction* FlatTuple(Emitter& e, HloInstruction* value) {
  Instructions leaves;
  AppendLeaves(e, value, leaves);
  return e.Tuple(leaves);
}

// A value of `shape`, made of `tuple` instructions and of the leaves that `next_leaf` gives.
HloInstruction* Assemble(Emitter& e, const Shape& shape, absl::FunctionRef<HloInstruction*(const Shape&)> next_leaf) {
  if (!shape.IsTuple()) return next_leaf(shape);
  Instructions elements;
  for (const Shape& element : shape.tuple_shapes()) elements.push_back(Assemble(e, element, next_leaf));
  return e.Tuple(elements);
}

HloInstruction* Unflatten(Emitter& e, const Shape& shape, HloInstruction* flat) {
  int64_t next = 0;
  return Assemble(e, shape, [&](const Shape&) { return e.Element(flat, next++); });
}

HloInstruction* MapLeaves(Emitter& e, HloInstruction* value, absl::FunctionRef<HloInstruction*(HloInstruction*)> map) {
  Instructions leaves;
  AppendLeaves(e, value, leaves);
  auto next = leaves.begin();
  return Assemble(e, value->shape(), [&](const Shape&) { return map(*next++); });
}

HloInstruction* AsTupleInstructions(Emitter& e, HloInstruction* value) {
  return value->shape().IsTuple() ? MapLeaves(e, value, [](HloInstruction* leaf) { return leaf; }) : value;
}

HloInstruction* MakeParameter(Emitter& e, const Shape& shape, int64_t number) {
  return e.Make(HloOpcode::kParameter, shape, {}, Attributes().SetInt(Attr::kIndex, number));
}

// Tuples of the original shapes stand between what is flattened and its users, and die as those look through them.
HloInstruction* FlattenOperation(HloInstruction& instruction, Emitter& e) {
  const Shape& shape = instruction.shape();
  switch (instruction.opcode()) {
    case HloOpcode::kTuple:
      return nullptr;
    case HloOpcode::kGetTupleElement:
      return instruction.operand(0)->Is(HloOpcode::kTuple)
                 ? instruction.operand(0)->operand(instruction.integer(Attr::kIndex))
                 : nullptr;
    case HloOpcode::kConstant:
      return shape.IsTuple() ? MakeConstants(e, instruction.literal()) : nullptr;
    case HloOpcode::kWhile:
    case HloOpcode::kConditional: {
      Instructions operands(instruction.operands().begin(), instruction.operands().end());
      for (size_t i = instruction.Is(HloOpcode::kWhile) ? 0 : 1; i < operands.size(); ++i) {
        operands[i] = FlatTuple(e, operands[i]);
      }
      return Unflatten(e, shape,
                       e.Make(instruction.opcode(), Shape(shape.Leaves()), operands, instruction.attributes(),
                              instruction.callees()));
    }
    case HloOpcode::kAddDependency:
    case HloOpcode::kCopy:
    case HloOpcode::kOptimizationBarrier: {
      if (!shape.IsTuple()) return nullptr;
      Instructions operands(instruction.operands().begin(), instruction.operands().end());
      return MapLeaves(e, instruction.operand(0), [&](HloInstruction* leaf) {
        operands[0] = leaf;
        return e.Make(instruction.opcode(), leaf->shape(), operands);
      });
    }
    default:
      for (int64_t i = 0; i < instruction.operand_count(); ++i) {
        instruction.set_operand(i, AsTupleInstructions(e, instruction.operand(i)));
      }
      return nullptr;
  }
}

void Flatten(HloModule& module, HloComputation& computation, Role role) {
  Ints first_leaf = {0};
  for (const HloInstruction* parameter : computation.parameters()) {
    first_leaf.push_back(first_leaf.back() + std::ssize(parameter->shape().Leaves()));
  }
  Emitter emitter(module, computation);
  Rewrite(emitter, [&](HloInstruction& instruction, Emitter& e) -> HloInstruction* {
    if (!instruction.Is(HloOpcode::kParameter)) return FlattenOperation(instruction, e);
    const Shape& shape = instruction.shape();
    if (role == Role::kApplied) return nullptr;
    if (role != Role::kEntry) return Unflatten(e, shape, MakeParameter(e, Shape(shape.Leaves()), 0));
    int64_t number = first_leaf[instruction.integer(Attr::kIndex)];
    return Assemble(e, shape, [&](const Shape& leaf) { return MakeParameter(e, leaf, number++); });
  });
  if (role == Role::kCondition) return;
  HloInstruction* root = computation.root();
  emitter.set_origin(root->origin());
  computation.set_root(role == Role::kApplied ? AsTupleInstructions(emitter, root) : FlatTuple(emitter, root));
  computation.RemoveDeadInstructions();
}

absl::StatusOr<bool> FlattenModule(HloModule& module) {
  module.RemoveDeadComputations();
  RETURN_IF_ERROR(CheckCopyBudget(module, IsControlFlow));
  for (const Use& use : SeparateUses(module)) Flatten(module, *use.computation, use.role);
  module.RemoveDeadComputations();
  return true;  // The entry's root is always made anew.
}

}  // namespace

Pass FlattenTuples() { return {"flatten-tuples", FlattenModule}; }

}  // namespace xla
