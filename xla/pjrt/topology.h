// The devices of a job, apart from any client. It never changes once it is made.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/pjrt/c/pjrt_c_api.h"
#include "xla/runtime/device.h"

struct PJRT_DeviceDescription {
  int id;
  std::string short_name;
  std::string name;
  std::string kind;
  int process;
};

struct PJRT_TopologyDescription {
  // There is a count for each process of the job.
  PJRT_TopologyDescription(xla::Platform& platform, xla::Ints device_counts, std::string_view device_name);

  xla::Platform& platform;
  const xla::Ints device_counts;
  std::vector<PJRT_DeviceDescription*> devices;

 private:
  std::deque<PJRT_DeviceDescription> owned_devices_;
};

namespace xla::pjrt {

// For a GPU too. Under the name "cuda", JAX would call cuSOLVER through handlers that only XLA's plugin has.
inline constexpr std::string_view kPlatformName = "cpu";
// All are the device's own memory. The first is the default.
inline constexpr std::string_view kMemoryKinds[] = {"device", "pinned_host", "unpinned_host"};

std::string_view PlatformVersion();

// Null unless there is an option of that name and type.
const PJRT_NamedValue* FindOption(absl::Span<const PJRT_NamedValue> options, std::string_view name,
                                  PJRT_NamedValue_Type type);

// From the options that api.h lists.
absl::StatusOr<std::unique_ptr<PJRT_TopologyDescription>> MakeTopology(absl::Span<const PJRT_NamedValue> options);

}  // namespace xla::pjrt
