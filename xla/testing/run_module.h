// Runs a module on a backend as strictly as the backend interface allows.
#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/executable/executable.h"

namespace xla {

// Each buffer touches a guard page, with canaries on its other side, and arguments that are not donated are read-only.
// Results and temporaries start as garbage. There are two runs: on one thread with the guards above, and on three
// threads with the guards below and other garbage. They must give the same bits. A stray access ends the process.
absl::StatusOr<Literal> RunGuarded(const Executable& executable, absl::Span<const Literal> arguments);

// Compiles a copy of `module`, verifying it after each pass, and calls RunGuarded.
absl::StatusOr<Literal> CompileAndRun(Compiler compiler, const HloModule& module, absl::Span<const Literal> arguments,
                                      CompileOptions options = {});

}  // namespace xla
