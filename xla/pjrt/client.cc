#include "xla/pjrt/client.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "xla/base/status.h"
#include "xla/collectives/processes.h"
#include "xla/pjrt/entry.h"

namespace xla::pjrt {
namespace {

Memory& AsMemory(PJRT_Memory* memory) { return *static_cast<Memory*>(memory); }

const PJRT_Memory_FunctionTable kMemoryFunctions = {
    .struct_size = sizeof(PJRT_Memory_FunctionTable),
    .instance_struct_size = sizeof(PJRT_Memory),
    .get_user_data = [](PJRT_Memory* memory, const void* key) -> void* {
      const std::lock_guard lock(AsMemory(memory).mutex);
      return AsMemory(memory).user_data[key].get();
    },
    .set_user_data =
        [](PJRT_Memory* memory, const void* key, void* data, void (*destroy)(void*)) {
          std::shared_ptr<void> owner(data, destroy ? destroy : +[](void*) {});
          const std::lock_guard lock(AsMemory(memory).mutex);
          AsMemory(memory).user_data[key].swap(owner);
        },
};

absl::Status CreateClient(PJRT_Client_Create_Args& args) {
  const absl::Span<const PJRT_NamedValue> options(args.create_options, args.num_options);
  ASSIGN_OR_RETURN(std::unique_ptr<PJRT_TopologyDescription> topology, MakeTopology(options));
  const auto integer = [&](std::string_view name) {
    const PJRT_NamedValue* option = FindOption(options, name, PJRT_NamedValue_kInt64);
    return option ? option->int64_value : 0;
  };
  const int64_t process = integer("node_id");
  const int64_t processes = std::ssize(topology->device_counts);
  if (integer("num_nodes") > 1 && processes == 1)
    return Unimplemented("platform ", topology->platform.Name(), " runs in one process");
  if (process < 0 || process >= processes || (processes > 1 && !Processes::Joined()))
    return InvalidArgument("process ", process, " has not joined a job of ", processes);
  args.client = new PJRT_Client(std::move(topology), static_cast<int>(process));
  args.client->is_asynchronous = integer("synchronous") == 0;
  return absl::OkStatus();
}

void DefineClient(PJRT_Api& api) {
  Define(api.PJRT_Client_Create, [](auto& args) { return CreateClient(args); });
  Define(api.PJRT_Client_Destroy, [](auto& args) { delete args.client; });
  Define(api.PJRT_Client_PlatformName,
         [](auto& args) { Lend(kPlatformName, args.platform_name, args.platform_name_size); });
  Define(api.PJRT_Client_PlatformVersion,
         [](auto& args) { Lend(PlatformVersion(), args.platform_version, args.platform_version_size); });
  Define(api.PJRT_Client_ProcessIndex, [](auto& args) { args.process_index = args.client->process; });
  Define(api.PJRT_Client_UpdateGlobalProcessInfo, [](auto&) {});
  Define(api.PJRT_Client_Devices, [](auto& args) { Lend(args.client->devices, args.devices, args.num_devices); });
  Define(api.PJRT_Client_AddressableDevices,
         [](auto& args) { Lend(args.client->local_devices, args.addressable_devices, args.num_addressable_devices); });
  Define(api.PJRT_Client_AddressableMemories, [](auto& args) {
    Lend(args.client->local_memories, args.addressable_memories, args.num_addressable_memories);
  });
  Define(api.PJRT_Client_LookupDevice, [](auto& args) -> absl::Status {
    ASSIGN_OR_RETURN(args.device, args.client->FindDevice(args.id));
    return absl::OkStatus();
  });
  Define(api.PJRT_Client_LookupAddressableDevice, [](auto& args) -> absl::Status {
    if (args.local_hardware_id < 0 || args.local_hardware_id >= std::ssize(args.client->local_devices))
      return InvalidArgument("there is no local device ", args.local_hardware_id);
    args.addressable_device = args.client->local_devices[args.local_hardware_id];
    return absl::OkStatus();
  });
  Define(api.PJRT_Client_DefaultDeviceAssignment, [](auto& args) {
    std::iota(args.default_assignment, args.default_assignment + args.default_assignment_size, 0);
  });
  Define(api.PJRT_Client_TopologyDescription, [](auto& args) { args.topology = args.client->topology.get(); });
}

void DefineDevice(PJRT_Api& api) {
  Define(api.PJRT_Device_GetDescription, [](auto& args) { args.device_description = &args.device->description; });
  Define(api.PJRT_Device_IsAddressable, [](auto& args) { args.is_addressable = args.device->local_id >= 0; });
  Define(api.PJRT_Device_LocalHardwareId, [](auto& args) { args.local_hardware_id = args.device->local_id; });
  Define(api.PJRT_Device_AddressableMemories,
         [](auto& args) { Lend(args.device->memories, args.memories, args.num_memories); });
  Define(api.PJRT_Device_DefaultMemory, [](auto& args) { args.memory = args.device->memories[0]; });
  Define(api.PJRT_Device_GetAttributes, [](auto& args) {
    args.num_attributes = 0;
    args.device_attributes = nullptr;
    args.attributes_deleter = [](PJRT_Device_Attributes*) {};
  });
  Define(api.PJRT_Device_MemoryStats, [](auto& args) {
    const MemoryStats stats = args.device->device.memory_stats();
    // What is not set below is unknown. The caller's struct may be older and shorter than ours.
    const size_t start = offsetof(PJRT_Device_MemoryStats_Args, bytes_in_use);
    std::memset(reinterpret_cast<char*>(&args) + start, 0, args.struct_size - start);
    args.bytes_in_use = stats.bytes_in_use;
    args.peak_bytes_in_use = stats.peak_bytes_in_use;
    args.num_allocs = stats.allocations;
    args.peak_bytes_in_use_is_set = args.num_allocs_is_set = true;
  });
  Define(api.PJRT_Device_ClearMemoryStats, [](auto& args) {
    const Device& device = args.device->device;
    device.platform().allocator().ResetPeak(device.ordinal());
  });
}

void DefineMemory(PJRT_Api& api) {
  Define(api.PJRT_Memory_Id, [](auto& args) { args.id = AsMemory(args.memory).id; });
  Define(api.PJRT_Memory_Kind_Id, [](auto& args) { args.kind_id = AsMemory(args.memory).kind; });
  Define(api.PJRT_Memory_Kind,
         [](auto& args) { Lend(kMemoryKinds[AsMemory(args.memory).kind], args.kind, args.kind_size); });
  Define(api.PJRT_Memory_DebugString,
         [](auto& args) { Lend(AsMemory(args.memory).name, args.debug_string, args.debug_string_size); });
  Define(api.PJRT_Memory_ToString,
         [](auto& args) { Lend(AsMemory(args.memory).name, args.to_string, args.to_string_size); });
  Define(api.PJRT_Memory_AddressableByDevices, [](auto& args) {
    args.devices = &AsMemory(args.memory).device;
    args.num_devices = 1;
  });
}

}  // namespace

Stream ThisThreadsStream(Device& device) {
  thread_local const bool is_first_thread = syscall(SYS_gettid) == getpid();
  if (is_first_thread) return Stream::Default(device);
  thread_local absl::flat_hash_map<const Device*, std::shared_ptr<Queue>> queues;
  std::shared_ptr<Queue>& queue = queues[&device];
  if (!queue) queue = device.platform().MakeQueue(device.ordinal(), kDefaultPriority);
  return Stream::External(device, queue);
}

void DefineClients(PJRT_Api& api) {
  DefineClient(api);
  DefineDevice(api);
  DefineMemory(api);
}

}  // namespace xla::pjrt

PJRT_Client::PJRT_Client(std::unique_ptr<PJRT_TopologyDescription> given, int process)
    : topology(std::move(given)), platform(topology->platform), process(process) {
  for (PJRT_DeviceDescription* description : topology->devices) {
    const int local_id = description->process == process ? static_cast<int>(local_devices.size()) : -1;
    PJRT_Device& device = owned_devices_.emplace_back(
        *description, platform.device(std::max(local_id, 0) % platform.VisibleDeviceCount()), local_id);
    if (local_id >= 0) local_devices.push_back(&device);
    devices.push_back(&device);
    for (int kind = 0; kind < std::size(xla::pjrt::kMemoryKinds); ++kind) {
      xla::pjrt::Memory& memory = owned_memories_.emplace_back();
      memory.vtable = &xla::pjrt::kMemoryFunctions;
      memory.device = &device;
      memory.id = static_cast<int>(owned_memories_.size()) - 1;
      memory.kind = kind;
      memory.name =
          absl::StrCat("FerruleMemory(device=", description->id, ", kind=", xla::pjrt::kMemoryKinds[kind], ")");
      if (local_id >= 0) local_memories.push_back(&memory);
      device.memories.push_back(&memory);
    }
  }
}

absl::StatusOr<PJRT_Device*> PJRT_Client::FindDevice(int64_t id) const {
  if (id < 0 || id >= std::ssize(devices)) return xla::InvalidArgument("there is no device ", id);
  return devices[id];
}
