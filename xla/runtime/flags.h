// The environment variable XLA_FLAGS, which ferrule shares with XLA.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace xla {

// The value of the last --NAME=VALUE in XLA_FLAGS, without the quotes that it may have. Other flags are left alone.
std::optional<std::string> XlaFlag(std::string_view name);
// The same for a flag that is true or false, where --NAME alone means --NAME=true.
std::optional<std::string> XlaSwitch(std::string_view name);

}  // namespace xla
