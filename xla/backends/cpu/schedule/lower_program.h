// From a fused module to loop IR functions and the plan that calls them.
//
// Control flow and small fusions are written inline, one after another, into functions of bounded size; what only one
// such function touches lives on its stack, and from there in registers. A fusion that is worth threads, a library
// call, a feed and a custom call are each a step of the plan. Equal functions are kept once.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cpu/runtime/plan.h"
#include "xla/ir/module.h"
#include "xla/loop_ir/loop_ir.h"
#include "xla/machine/machine.h"

namespace xla {
class CompileObserver;
}

namespace xla::cpu {

struct LoweredProgram {
  Plan plan;
  std::vector<loops::Function> functions;  // As Plan::function_names.
  std::vector<double> function_cycles;     // An estimate of what each takes in one run.
  std::string schedules;                   // As text, if asked for.
  double cycles = 0;                       // An estimate; infinite if a run may block or has no known bound.
  Ints extra_results;                      // The bytes of each temporary that became a result.
};

enum class Temporaries : uint8_t { kPacked, kAsResults };

struct LoweringOptions {
  Temporaries temporaries = Temporaries::kPacked;
  bool prints_schedules = false;
  CompileObserver* profiler = nullptr;  // If there is one, the code marks each inlined kernel.
};

absl::StatusOr<LoweredProgram> LowerProgram(const HloModule& module, const Machine& machine,
                                            const LoweringOptions& options = {});

}  // namespace xla::cpu
