// Reads StableHLO text, in its pretty form or in MLIR's generic one.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "xla/ir/module.h"

namespace xla::text {

// Whether `text` starts as MLIR does, and as HLO does not.
bool IsMlir(std::string_view text);

// The entry is the function `main`, or else the only public one. It gives a tuple unless it has exactly one result.
// The module is in dependency order, but is not verified. Its products allow TF32 wherever their precision does.
absl::StatusOr<std::unique_ptr<HloModule>> ParseStableHlo(std::string_view text);

}  // namespace xla::text
