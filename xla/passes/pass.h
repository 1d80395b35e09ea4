// A pass is a named function from a module to an equivalent one. One driver runs, times, dumps and verifies them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/ir/module.h"

namespace xla {

struct Pass {
  std::string name;
  std::function<absl::StatusOr<bool>(HloModule&)> run;  // Says whether it changed the module.
};
using PassList = std::vector<Pass>;

}  // namespace xla
