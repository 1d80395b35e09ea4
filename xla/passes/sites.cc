#include "xla/passes/sites.h"

#include "xla/base/status.h"
#include "xla/passes/compile_observer.h"
#include "xla/passes/expand_lapack.h"

namespace xla {

ExecutableInfo InterfaceOf(const HloModule& module) {
  return {.name = module.name(),
          .shape = module.entry_computation()->program_shape(),
          .aliases = module.aliases(),
          .grid = module.grid()};
}

Instructions FindSites(const HloModule& module, IsBuiltIn is_built_in) {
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

absl::StatusOr<Site> BindSite(const HloInstruction& site) {
  if (site.Is(HloOpcode::kInfeed)) return site.shape().tuple_shapes(0);
  if (site.Is(HloOpcode::kOutfeed)) return site.operand(0)->shape();
  return PrepareCustomCall(site);
}

absl::StatusOr<std::vector<Site>> BindSites(HloModule& module, const CompileOptions& options, CompileLog& log,
                                            IsBuiltIn is_built_in) {
  int64_t count = 0;
  for (HloInstruction* site : FindSites(module, is_built_in))
    site->mutable_attributes().SetInts(Attr::kIntegerConfig, {count++});
  RETURN_IF_ERROR(RunPasses({ExpandSmallLapackCalls()}, module, options, log));
  std::vector<Site> sites(count);
  if (!WillRun(options.observer)) return sites;
  for (const HloInstruction* site : FindSites(module, is_built_in)) {
    ASSIGN_OR_RETURN(sites[site->ints(Attr::kIntegerConfig)[0]], BindSite(*site));
  }
  return sites;
}

}  // namespace xla
