#include "xla/testing/pass_test_base.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "xla/analysis/match.h"
#include "xla/emit/emitter.h"
#include "xla/evaluator/evaluator.h"
#include "xla/evaluator/leaves.h"
#include "xla/ir/printer.h"
#include "xla/ir/verifier.h"

namespace xla {
namespace {

std::vector<Literal> LeavesOf(const Literal& literal) {
  std::vector<Literal> leaves;
  evaluator::AppendLeaves(literal, leaves);
  return leaves;
}

Literal FlatTuple(const Literal& literal) { return Literal::Tuple(LeavesOf(literal)); }

void ExpectSameResults(const HloModule& before, const HloModule& after, const std::vector<Literal>& arguments,
                       const ValueCheck& check) {
  const bool same_parameters = Shape(before.entry_computation()->program_shape().parameters)
                                   .Compatible(Shape(after.entry_computation()->program_shape().parameters));
  const absl::StatusOr<Literal> expected = Evaluate(*before.entry_computation(), arguments);
  const absl::StatusOr<Literal> actual =
      Evaluate(*after.entry_computation(), same_parameters ? arguments : LeavesOf(Literal::Tuple(arguments)));
  ASSERT_TRUE(expected.ok()) << expected.status();
  ASSERT_TRUE(actual.ok()) << actual.status();
  EXPECT_TRUE(check.tolerance ? Near(FlatTuple(*expected), FlatTuple(*actual), *check.tolerance)
                              : Equal(FlatTuple(*expected), FlatTuple(*actual)))
      << ToString(before) << "became\n"
      << ToString(after);
}

}  // namespace

bool RunAndCompare(const PassList& passes, HloModule& module, const ValueCheck& check) {
  const std::unique_ptr<HloModule> before = module.Clone();
  bool changed = false;
  for (const Pass& pass : passes) {
    const absl::StatusOr<bool> result = pass.run(module);
    const absl::Status status = result.ok() ? Verify(module) : result.status();
    if (!status.ok()) {
      ADD_FAILURE() << pass.name << ": " << status << "\n" << ToString(*before) << "became\n" << ToString(module);
      return changed;
    }
    changed = changed || *result;
  }
  for (const std::vector<Literal>& arguments : check.arguments) ExpectSameResults(*before, module, arguments, check);
  for (int seed = 0; seed < check.seeds; ++seed) {
    const ProgramShape shape = before->entry_computation()->program_shape();
    ExpectSameResults(*before, module, RandomArguments(shape, seed, check.values), check);
  }
  return changed;
}

int64_t LargestArray(const HloModule& module) {
  int64_t largest = 0;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) {
      if (x->shape().IsArray()) largest = std::max(largest, x->shape().elements());
    }
  }
  return largest;
}

bool KeepExactResults(RandomProgram& program, int64_t max_elements) {
  HloModule& module = *program.module;
  if (CountInstructions(module, HloOpcode::kBitcast) > 0 || LargestArray(module) > max_elements) return false;
  std::erase_if(program.results, [&](const HloInstruction* x) {
    const Tolerance& tolerance = program.tolerances.at(x);
    return tolerance && (tolerance->abs > 0 || tolerance->rel > 0);
  });
  Emitter e(module, *module.entry_computation());
  e.computation().set_root(e.Tuple(program.results));
  module.set_aliases({});
  return true;
}

std::string Expression(const HloInstruction& instruction) {
  if (instruction.Is(HloOpcode::kParameter)) return std::string(instruction.name());
  if (const Literal* value = SplatValue(instruction)) {
    const std::string text = ToString(*value);
    return text.substr(text.find(' ') + 1);
  }
  std::vector<std::string> operands;
  for (const HloInstruction* operand : instruction.operands()) operands.push_back(Expression(*operand));
  return absl::StrCat(OpcodeName(instruction.opcode()), "(", absl::StrJoin(operands, ", "), ")");
}

}  // namespace xla
