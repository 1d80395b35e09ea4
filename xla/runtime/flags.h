// The environment variable XLA_FLAGS, which ferrule shares with XLA. It holds flags, or the path of a file of them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace xla {

// Fails if the file cannot be read. The functions below then find no flags.
absl::Status CheckXlaFlags();

// The value of the last --NAME=VALUE in XLA_FLAGS, without the quotes that it may have. Other flags are left alone.
std::optional<std::string> XlaFlag(std::string_view name);
// The same for a flag that is true or false, where --NAME alone means --NAME=true.
std::optional<std::string> XlaSwitch(std::string_view name);

}  // namespace xla
