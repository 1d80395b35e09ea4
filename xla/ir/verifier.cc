#include "xla/ir/verifier.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "xla/base/interruption.h"
#include "xla/ir/limits.h"
#include "xla/ir/participants.h"
#include "xla/ir/program_size.h"
#include "xla/ir/shape_inference.h"
#include "xla/ir/shape_rules.h"
#include "xla/ir/sharding.h"

namespace xla {
namespace {

// For each verified computation, the longest chain of calls that starts with it.
using CallDepths = absl::flat_hash_map<const HloComputation*, int>;

bool IsAmong(const HloInstruction* instruction, InstructionSpan instructions) {
  return instruction && static_cast<size_t>(instruction->id()) < instructions.size() &&
         instructions[instruction->id()] == instruction;
}

absl::Status VerifyInstruction(const HloInstruction& instruction, const HloComputation& computation,
                               const CallDepths& depths, int& depth) {
  for (const HloInstruction* operand : instruction.operands()) {
    REQUIRE(IsAmong(operand, computation.instructions().first(instruction.id())),
            "an operand is not an earlier instruction of computation '", computation.name(), "'");
  }
  for (const HloComputation* callee : instruction.callees()) {
    const auto found = depths.find(callee);
    REQUIRE(found != depths.end(), "a callee is not an earlier computation of the module");
    depth = std::max(depth, found->second + 1);
    REQUIRE(depth <= kMaxCallDepth, "calls are nested more than ", kMaxCallDepth, " deep");
  }
  if (instruction.Is(HloOpcode::kParameter)) {
    const size_t number = instruction.integer(Attr::kIndex);
    REQUIRE(number < computation.parameters().size() && computation.parameter(number) == &instruction,
            "the parameter number ", number, " is used twice");
    REQUIRE(number == 0 || computation.parameter(number - 1), "parameter ", number - 1, " is missing");
  }
  ASSIGN_OR_RETURN(const Shape inferred, InferShape(instruction));
  REQUIRE(inferred.Compatible(instruction.shape()), "the declared shape is ", instruction.shape(),
          ", but the result has shape ", inferred.WithDefaultLayout());
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const HloModule& module) {
  RETURN_IF_ERROR(ValidateGrid(module.grid()));
  CallDepths depths;
  ProgramSize size;
  for (const HloComputation* computation : module.computations()) {
    REQUIRE(computation->size() > 0, "computation '", computation->name(), "' is empty");
    REQUIRE(IsAmong(computation->root(), computation->instructions()), "the root of computation '", computation->name(),
            "' is not one of its instructions");
    int depth = 1;
    for (const HloInstruction* instruction : computation->instructions()) {
      StopIfInterrupted();
      RETURN_IF_ERROR(Blame(*instruction, VerifyInstruction(*instruction, *computation, depths, depth)));
      RETURN_IF_ERROR(Blame(*instruction, size.Add(instruction->shape())));
      if (HasTrait(instruction->opcode(), kCollective))
        RETURN_IF_ERROR(Blame(*instruction, FindParticipants(*instruction, module.grid()).status()));
      if (!instruction->ints(Attr::kPieces).empty())
        RETURN_IF_ERROR(Blame(*instruction, ShardingsOf(*instruction, module.grid().partitions).status()));
    }
    depths[computation] = depth;
  }
  REQUIRE(depths.contains(module.entry_computation()), "the module has no entry computation");
  if (module.aliases().empty()) return absl::OkStatus();
  ProgramShape program = module.entry_computation()->program_shape();
  return WithPrefix(
      ValidateAliases(module.aliases(), program.result.Leaves(), Shape(std::move(program.parameters)).Leaves()),
      "input_output_alias: ");
}

absl::Status Blame(const HloInstruction& instruction, const absl::Status& status) {
  if (status.ok()) return status;
  constexpr size_t kMaxMessage = 2000;  // A tuple's shape can fill pages.
  return {status.code(),
          absl::StrCat(instruction.Where(), ": ", OpcodeName(instruction.opcode()), ": ",
                       status.message().substr(0, kMaxMessage), status.message().size() > kMaxMessage ? "..." : "")};
}

}  // namespace xla
