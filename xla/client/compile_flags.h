// What a compile takes from its options, XLA_FLAGS and the rest of the environment.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "xla/client/options.h"
#include "xla/executable/compile_options.h"

namespace xla {

absl::StatusOr<CompileOptions> CompileOptionsFor(std::string_view platform, const ExecutableBuildOptions& options);

}  // namespace xla
