// A client, its devices and their memories. None of them changes once it is made.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/pjrt/c/pjrt_c_api.h"
#include "xla/pjrt/topology.h"
#include "xla/runtime/stream.h"

namespace xla::pjrt {

struct Memory : PJRT_Memory {
  PJRT_Device* device;
  int id;
  int kind;  // Its position in kMemoryKinds.
  std::string name;

  std::mutex mutex;  // Guards what the front end attaches.
  std::map<const void*, std::shared_ptr<void>> user_data;
};

inline PJRT_Device& DeviceOf(PJRT_Memory& memory) { return *static_cast<Memory&>(memory).device; }

// Where the calling thread's work goes. Each thread has its own, so that its work waits for another's only through the
// buffers that it reads. The process's first thread has the default stream.
Stream ThisThreadsStream(Device& device);

}  // namespace xla::pjrt

struct PJRT_Device {
  PJRT_DeviceDescription& description;
  xla::Device& device;  // Shared with others, if the client has more devices than the platform.
  int local_id;         // -1 in another process.
  std::vector<PJRT_Memory*> memories;
};

struct PJRT_Client {
  PJRT_Client(std::unique_ptr<PJRT_TopologyDescription> topology, int process);
  absl::StatusOr<PJRT_Device*> FindDevice(int64_t id) const;

  const std::unique_ptr<PJRT_TopologyDescription> topology;
  xla::Platform& platform;
  const int process;
  bool is_asynchronous = true;
  std::vector<PJRT_Device*> devices;
  std::vector<PJRT_Device*> local_devices;
  std::vector<PJRT_Memory*> local_memories;

 private:
  std::deque<PJRT_Device> owned_devices_;
  std::deque<xla::pjrt::Memory> owned_memories_;
};
