// Finds platforms by name.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "xla/runtime/device.h"

// XLA's names for these.
namespace xla::se {

using Platform = xla::Platform;

struct MultiPlatformManager {
  // "cpu" (also "Host"), "interpreter", "cuda" or "cuda_sim", in any case. A platform starts on first use, when
  // --xla_force_host_platform_device_count in XLA_FLAGS says how many devices the first two have.
  static absl::StatusOr<Platform*> PlatformWithName(std::string_view name);

  // A backend gives the way to start its platform, before `main`.
  using Starter = absl::StatusOr<std::unique_ptr<Platform>> (*)(std::string_view name);
  static void SetStarter(std::string_view name, Starter start);
};

}  // namespace xla::se
