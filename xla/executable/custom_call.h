// Functions outside the compiler that a program calls by name.
//
// A target has two stages, as an XLA FFI handler does. It is bound to each instruction that names it when the program
// is compiled, which is where it checks shapes and reads its configuration; the kernel that this gives runs many times.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/executable/executable.h"
#include "xla/ir/module.h"

namespace xla {

// What one custom-call instruction asks for.
struct CustomCallSite {
  std::vector<Shape> operands;
  Shape result;
  std::string backend_config;
  int64_t api_version = 0;
};

// Gets a pointer to each row-major leaf of the operands and of the result. A result that the instruction aliases to an
// operand has that operand's pointer. Many threads may call at once.
using CustomCallKernel = std::function<absl::Status(const RunContext& context, absl::Span<void* const> operand_leaves,
                                                    absl::Span<void* const> result_leaves)>;

struct CustomCallTarget {
  std::function<absl::StatusOr<CustomCallKernel>(const CustomCallSite& site)> bind;
  // For a kernel that may itself run programs and wait for them, such as a Python function. A program that calls it
  // runs at once on the caller's thread, and holds up no stream.
  bool needs_callers_thread = false;
  // The kernel's pointers are to memory in the layouts that the instruction states, and not always row-major.
  bool follows_layouts = false;
};

// Replaces any target of that name, for programs compiled from now on. Names that begin with "__" are refused: they
// belong to the backends. Any thread may call.
absl::Status RegisterCustomCall(std::string_view name, CustomCallTarget target);

// Whether `module` names a target that needs its caller's thread.
bool NeedsCallersThread(const HloModule& module);

// Whether `instruction` is a custom call that states a layout other than row-major, for a target that follows layouts.
// A backend must then arrange the memory (see NormalizeLayouts), or refuse.
bool NeedsLayouts(const HloInstruction& instruction);

// An instruction bound to its target. It does not refer to the instruction.
class CustomCall {
 public:
  // An error names the target and the instruction.
  absl::Status Run(const RunContext& context, absl::Span<void* const> operand_leaves,
                   absl::Span<void* const> result_leaves) const;

 private:
  friend absl::StatusOr<CustomCall> PrepareCustomCall(const HloInstruction& instruction);

  struct Binding;
  std::shared_ptr<const Binding> binding_;
};

// Refuses a target that is not registered, and a call that its target refuses. (`class`, because the builder
// has a function of that name.)
absl::StatusOr<class CustomCall> PrepareCustomCall(const HloInstruction& instruction);

// A custom call, or the shape of a feed, as the input had it.
using HostCallTarget = std::variant<class CustomCall, Shape>;

}  // namespace xla
