// From LLVM IR to code that runs.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/machine/machine.h"

namespace llvm {
class Module;
}

namespace xla {

// Gives an empty module the target's triple and data layout.
void SetModuleTarget(llvm::Module& module, const Machine& target);

enum class CodeFormat : uint8_t { kObject, kAssembly };  // PTX is assembly.

// Sets the target's features on the module's functions, promotes stack slots to registers, and runs LLVM's back end.
// Changes the module. Threads may call at once, with modules of different LLVM contexts.
absl::StatusOr<std::string> CompileModule(llvm::Module& module, const Machine& target, CodeFormat format);

// Object files, mapped as executable memory until this is destroyed. Their data is read-only.
class LoadedCode {
 public:
  static absl::StatusOr<std::unique_ptr<LoadedCode>> Load(absl::Span<const std::string> objects);
  virtual ~LoadedCode() = default;
  virtual absl::StatusOr<void*> Find(std::string_view function) const = 0;
};

}  // namespace xla
