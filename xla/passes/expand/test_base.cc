#include "xla/passes/expand/test_base.h"

#include <algorithm>

#include "xla/base/status.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/verifier.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/types/legalize_types.h"

namespace xla {
namespace {

using enum HloOpcode;

bool IsAnyOf(const HloInstruction& x, std::initializer_list<HloOpcode> opcodes) {
  return std::ranges::count(opcodes, x.opcode()) > 0;
}

bool IsScalarOnly(const HloComputation& callee) {
  return std::ranges::all_of(callee.instructions(), [&](const HloInstruction* x) {
    return (x->Is(kTuple) && x == callee.root()) ||
           (x->dims().empty() && (x->IsElementwise() || IsAnyOf(*x, {kParameter, kConstant})));
  });
}

bool IsInCore(const HloInstruction& x) {
  if (x.type() == BF16 || x.type() == F16) return IsAnyOf(x, {kConvert, kBitcastConvert});
  for (const Shape& leaf : x.shape().Leaves()) {
    const PrimitiveType type = leaf.element_type();
    const bool legal =
        type == PRED || type == TOKEN || type == F32 || type == F64 || (IsInteger(type) && BitWidth(type) >= 8);
    if (!legal || !leaf.has_default_layout()) return false;
  }
  if (x.IsElementwise()) {
    return !IsAnyOf(x, {kComplex, kReal, kImag, kReducePrecision}) &&
           (x.type() != PRED || IsAnyOf(x, {kAnd, kOr, kXor, kNot, kCompare, kSelect, kConvert, kIsFinite}));
  }
  if (IsAnyOf(x, {kDot, kConvolution})) {
    return x.type() != PRED && x.operand(0)->type() == x.type() && x.operand(1)->type() == x.type();
  }
  if (x.Is(kReduceWindow)) {
    const bool padded = std::ranges::any_of(Joined(x.ints(Attr::kPadLow), x.ints(Attr::kPadHigh)), std::identity());
    if (padded || Product(x.ints(Attr::kBaseDilations)) != 1) return false;
  }
  if (IsAnyOf(x, {kReduce, kReduceWindow, kScatter, kSort})) return IsScalarOnly(*x.callee());
  return HasTrait(x.opcode(), kMovesData) ||
         IsAnyOf(x, {kParameter, kConstant, kIota, kTuple, kGetTupleElement, kWhile, kConditional, kTopK, kInfeed,
                     kOutfeed, kAfterAll, kAddDependency, kOptimizationBarrier, kCustomCall, kPrefixScan, kSeed,
                     kPackedFft, kCommunicate, kDeviceId});
}

Literal Retyped(const Literal& literal, const Shape& shape) {
  if (!shape.IsTuple()) {
    EXPECT_EQ(literal.shape().bytes(), shape.bytes());
    return literal.Reinterpreted(shape);
  }
  std::vector<Literal> elements;
  for (const Shape& element : shape.tuple_shapes()) {
    elements.push_back(Retyped(literal.tuple_elements().at(elements.size()), element));
  }
  return Literal::Tuple(elements);
}

Literal EvaluateOrFail(const HloModule& module, const std::vector<Literal>& arguments) {
  const absl::StatusOr<Literal> result = Evaluate(*module.entry_computation(), arguments);
  EXPECT_EQ(result.status(), absl::OkStatus());
  return result.value_or(Literal(module.entry_computation()->root()->shape()));
}

}  // namespace

absl::Status BringToCore(HloModule& module) {
  for (const PassList& passes : {PassList{NormalizeLayouts()}, ExpandOperations(), LegalizeTypes()}) {
    for (const Pass& pass : passes) {
      RETURN_IF_ERROR(pass.run(module).status());
      RETURN_IF_ERROR(WithPrefix(Verify(module), "after ", pass.name, ": "));
    }
  }
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) {
      if (!IsInCore(*x)) return Internal("not in the core: ", x->shape(), " ", OpcodeName(x->opcode()));
    }
  }
  return absl::OkStatus();
}

std::unique_ptr<HloModule> InCore(std::string_view body, std::string_view computations) {
  std::unique_ptr<HloModule> module = ParseEntryOrDie(body, computations);
  EXPECT_EQ(BringToCore(*module), absl::OkStatus());
  return module;
}

Literal EvaluateInCore(const HloModule& module, const std::vector<Literal>& arguments) {
  const Shape& result = module.entry_computation()->root()->shape();
  const std::unique_ptr<HloModule> core = module.Clone();
  if (const absl::Status status = BringToCore(*core); !status.ok()) {
    ADD_FAILURE() << status;
    return Literal(result);
  }
  std::vector<Literal> retyped;
  for (const HloInstruction* parameter : core->entry_computation()->parameters()) {
    retyped.push_back(Retyped(arguments[retyped.size()], parameter->shape()));
  }
  return Retyped(EvaluateOrFail(*core, retyped), result);
}

void ExpectSameValues(std::string_view body, std::string_view computations, const Inputs& inputs) {
  SCOPED_TRACE(body);
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, computations);
  ASSERT_EQ(BringToCore(*module->Clone()), absl::OkStatus());
  for (int seed = 0; seed < (inputs.arguments.empty() ? 2 : 1); ++seed) {
    const std::vector<Literal> arguments =
        inputs.arguments.empty() ? RandomArguments(module->entry_computation()->program_shape(), seed, inputs.values)
                                 : inputs.arguments;
    const Literal expected = EvaluateOrFail(*module, arguments);
    const Literal actual = EvaluateInCore(*module, arguments);
    ASSERT_TRUE(inputs.tolerance ? Near(expected, actual, *inputs.tolerance) : Equal(expected, actual));
  }
}

}  // namespace xla
