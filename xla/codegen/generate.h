// From the loop IR to LLVM IR, and on to machine code.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/loop_ir/loop_ir.h"
#include "xla/machine/machine.h"

namespace llvm {
class Module;
}

namespace xla {

struct NamedFunction {
  std::string name;
  const loops::Function* function;
};

struct GeneratedCode {
  std::string code;  // An object file.
  int64_t llvm_instructions = 0;
  std::string llvm_ir;  // This and the next only if they were asked for.
  std::string assembly;
};

// Gives an empty module the target and the functions.
void TranslateFunctions(absl::Span<const NamedFunction> functions, const Machine& target, llvm::Module& module);

// For a CPU. Threads may call at once.
absl::StatusOr<GeneratedCode> GenerateCode(absl::Span<const NamedFunction> functions, const Machine& target,
                                           bool with_text);

}  // namespace xla
