#include "xla/passes/host_calls.h"

#include "xla/base/status.h"
#include "xla/passes/compile_observer.h"

namespace xla {

ExecutableInfo InterfaceOf(const HloModule& module) {
  return {.name = module.name(),
          .shape = module.entry_computation()->program_shape(),
          .aliases = module.aliases(),
          .grid = module.grid()};
}

absl::Status AdmitProgram(HloModule& module) {
  for (const HloComputation* computation : module.computations()) {
    for (HloInstruction* op : computation->instructions()) {
      if (HasTrait(op->opcode(), kInternal))
        return InvalidArgument(op->Where(), ": ", OpcodeName(op->opcode()), " is an operation of the compiler's own");
      if (op->Is(HloOpcode::kWhile)) op->mutable_attributes() = {};
    }
  }
  return absl::OkStatus();
}

Instructions FindHostCalls(const HloModule& module, IsBuiltIn is_built_in) {
  Instructions sites;
  for (const HloComputation* computation : module.computations()) {
    for (HloInstruction* op : computation->instructions()) {
      if (is_built_in && is_built_in(*op)) continue;
      if (op->Is(HloOpcode::kCustomCall) || op->Is(HloOpcode::kInfeed) || op->Is(HloOpcode::kOutfeed))
        sites.push_back(op);
    }
  }
  return sites;
}

absl::StatusOr<HostCallTarget> BindHostCall(const HloInstruction& site) {
  if (site.Is(HloOpcode::kInfeed)) return site.shape().tuple_shapes(0);
  if (site.Is(HloOpcode::kOutfeed)) return site.operand(0)->shape();
  return PrepareCustomCall(site);
}

absl::Status BoundHostCalls::CheckRemaining(const HloModule& module) const {
  for (const HloInstruction* site : FindHostCalls(module)) {
    const int64_t number = site->integer(Attr::kSite);
    if (number > 0 && number <= std::ssize(failures)) RETURN_IF_ERROR(failures[number - 1]);
  }
  return absl::OkStatus();
}

absl::StatusOr<BoundHostCalls> BindHostCalls(HloModule& module, const CompileOptions& options, CompileLog& log,
                                             const PassList& answer, IsBuiltIn is_built_in) {
  RETURN_IF_ERROR(AdmitProgram(module));
  int64_t count = 0;
  for (HloInstruction* site : FindHostCalls(module, is_built_in))
    site->mutable_attributes().SetInt(Attr::kSite, ++count);
  RETURN_IF_ERROR(RunPasses(answer, module, options, log));
  BoundHostCalls bound = {std::vector<HostCallTarget>(count), std::vector<absl::Status>(count)};
  if (!WillRun(options.observer)) return bound;
  for (const HloInstruction* site : FindHostCalls(module, is_built_in)) {
    const int64_t index = site->integer(Attr::kSite) - 1;
    absl::StatusOr<HostCallTarget> target = BindHostCall(*site);
    bound.failures[index] = target.status();
    if (target.ok()) bound.sites[index] = *std::move(target);
  }
  return bound;
}

}  // namespace xla
