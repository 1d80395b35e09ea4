// The places where a program meets the outside. Passes change element types and tuples, so what the outside must see
// is noted before they run.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "xla/executable/custom_call.h"
#include "xla/executable/executable.h"
#include "xla/passes/driver.h"

namespace xla {

ExecutableInfo InterfaceOf(const HloModule& module);

// Passes trust what earlier ones made, so this refuses internal operations in the input, and drops its trip counts.
absl::Status AdmitProgram(HloModule& module);

// Whether a backend serves a custom call by itself, so that it is no site.
using IsBuiltIn = bool (*)(const HloInstruction& call);

// The feeds and custom calls. A site's number is its place in this list for the source.
Instructions FindHostCalls(const HloModule& module, IsBuiltIn is_built_in = nullptr);
absl::StatusOr<HostCallTarget> BindHostCall(const HloInstruction& site);

struct BoundHostCalls {
  // For after the passes. A call needs no target if they remove it, as in a branch for another platform.
  absl::Status CheckRemaining(const HloModule& module) const;

  std::vector<HostCallTarget> sites;  // Both are by number.
  std::vector<absl::Status> failures;
};

// Admits the program, sets each Attr::kSite, lets the passes in `answer` replace the calls that the compiler answers
// itself, which need no target, and binds the rest.
absl::StatusOr<BoundHostCalls> BindHostCalls(HloModule& module, const CompileOptions& options, CompileLog& log,
                                             const PassList& answer, IsBuiltIn is_built_in = nullptr);

}  // namespace xla
