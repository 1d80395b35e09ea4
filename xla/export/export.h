// Compiles a program ahead of time, into a static library that needs only the C library. See docs/embedding.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "xla/executable/compile_options.h"
#include "xla/ir/module.h"

namespace xla {

struct ExportedLibrary {
  std::string archive;
  std::string instruction_set;
  int64_t workspace_bytes = 0;
};

// The library defines `int function(arrays..., const Options*)` (format.h), and no other name that C can spell but
// those of the runtime. The arrays are the leaves of the parameters and then of the result, without the tokens; none is
// donated. `runtime` is the archive that runtime.bzl makes. The host need not have the instruction set.
//
// Takes a verified module, and changes it. Refuses feeds, custom calls and all else that needs a running ferrule.
absl::StatusOr<ExportedLibrary> Export(HloModule& module, std::string_view function, CompileOptions options,
                                       std::string_view runtime);

}  // namespace xla
