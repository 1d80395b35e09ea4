// The CPU backend.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "xla/executable/executable.h"

namespace xla::cpu {

absl::StatusOr<std::unique_ptr<Executable>> Compile(std::unique_ptr<HloModule> module, const CompileOptions& options);

// For tests that put guard pages round every buffer. Each temporary, also one that would be on the stack, is an array
// of bytes after the leaves of the result. Only a tile's scratch stays hidden.
absl::StatusOr<std::unique_ptr<Executable>> CompileWithTemporariesAsResults(std::unique_ptr<HloModule> module,
                                                                            const CompileOptions& options);

// A Restorer.
absl::StatusOr<std::unique_ptr<Executable>> Restore(std::unique_ptr<HloModule> module, const CompileOptions& options,
                                                    std::string_view code);

}  // namespace xla::cpu
