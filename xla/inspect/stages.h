// Compiles a program only to look at it. Its custom calls need no targets, and the host need not be able to run it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/executable/executable.h"

namespace xla {

// The program as the backend's last pass leaves it.
absl::StatusOr<std::unique_ptr<HloModule>> OptimizedModule(Compiler compile, const HloModule& module,
                                                           CompileOptions options);

// A phase that has ended, or a text under its name in a dump.
struct CompileStage {
  std::string name;
  std::optional<std::string> text;
};

// In order. If compiling fails, `stages` has what came before.
absl::Status ListStages(Compiler compile, const HloModule& module, CompileOptions options,
                        std::vector<CompileStage>& stages);

}  // namespace xla
