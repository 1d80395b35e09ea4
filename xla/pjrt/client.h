// A client, its devices and their memories. None of them changes once it is made.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/pjrt/c/pjrt_c_api.h"
#include "xla/runtime/device.h"

namespace xla::pjrt {

// All are the device's own memory. The first is the default.
inline constexpr std::string_view kMemoryKinds[] = {"device", "pinned_host", "unpinned_host"};

struct Memory : PJRT_Memory {
  PJRT_Device* device;
  int id;
  int kind;  // Its position in kMemoryKinds.
  std::string name;

  std::mutex mutex;  // Guards what the front end attaches.
  std::map<const void*, std::shared_ptr<void>> user_data;
};

inline PJRT_Device& DeviceOf(PJRT_Memory& memory) { return *static_cast<Memory&>(memory).device; }

}  // namespace xla::pjrt

struct PJRT_DeviceDescription {
  int id;
  std::string short_name;
  std::string name;
  std::string kind;
  int process;
};

struct PJRT_Device {
  PJRT_DeviceDescription description;
  xla::Device& device;  // Shared with others, if the client has more devices than the platform.
  int local_id;         // -1 in another process.
  std::vector<PJRT_Memory*> memories;
};

struct PJRT_TopologyDescription {
  std::vector<PJRT_DeviceDescription*> devices;
};

struct PJRT_Client {
  // There is a count for each process of the job.
  PJRT_Client(xla::Platform& platform, xla::IntSpan device_counts, int process);
  absl::StatusOr<PJRT_Device*> FindDevice(int64_t id) const;

  xla::Platform& platform;
  const int process;
  std::vector<PJRT_Device*> devices;
  std::vector<PJRT_Device*> local_devices;
  std::vector<PJRT_Memory*> local_memories;
  PJRT_TopologyDescription topology;

 private:
  std::deque<PJRT_Device> owned_devices_;
  std::deque<xla::pjrt::Memory> owned_memories_;
};
