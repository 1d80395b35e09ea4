#include "xla/pjrt/client.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "absl/strings/escaping.h"
#include "xla/base/status.h"
#include "xla/collectives/processes.h"
#include "xla/executable/build_id.h"
#include "xla/pjrt/entry.h"
#include "xla/runtime/platform_manager.h"

namespace xla::pjrt {
namespace {

// For a GPU too. Under the name "cuda", JAX would call cuSOLVER through handlers that only XLA's plugin has.
constexpr std::string_view kPlatformName = "cpu";
constexpr std::string_view kDeviceKind = "ferrule";
constexpr int64_t kMaxDevices = 4096;

// Front ends put this into the keys of their caches. An entry from another build would be compiled at every load.
std::string_view PlatformVersion() {
  static const auto* const version = new std::string("ferrule " + absl::BytesToHexString(BuildId()));
  return *version;
}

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
  std::string_view platform_name = "cpu";
  for (const PJRT_NamedValue& option : absl::MakeSpan(args.create_options, args.num_options)) {
    if (option.type == PJRT_NamedValue_kString && std::string_view(option.name, option.name_size) == "platform") {
      platform_name = {option.string_value, option.value_size};
    }
  }
  ASSIGN_OR_RETURN(Platform * platform, se::MultiPlatformManager::PlatformWithName(platform_name));
  Ints device_counts = {platform->VisibleDeviceCount()};
  int64_t process = 0;
  int64_t process_count = 1;
  for (const PJRT_NamedValue& option : absl::MakeSpan(args.create_options, args.num_options)) {
    const std::string_view name(option.name, option.name_size);
    if (name == "device_counts" && option.type == PJRT_NamedValue_kInt64List)
      device_counts = ToInts({option.int64_array_value, option.value_size});
    if (option.type != PJRT_NamedValue_kInt64) continue;
    if (name == "device_count") device_counts = {option.int64_value};
    if (name == "num_nodes") process_count = option.int64_value;
    if (name == "node_id") process = option.int64_value;
  }
  const bool is_alone = device_counts.size() == 1;
  if (process_count > 1 && is_alone) return Unimplemented("platform ", platform_name, " runs in one process");
  if (process < 0 || process >= std::ssize(device_counts) || (!is_alone && !Processes::Joined()))
    return InvalidArgument("process ", process, " has not joined a job of ", device_counts.size());
  const int64_t most = is_alone ? kMaxDevices : Processes::kMaxLocalDevices;
  for (const int64_t count : device_counts) {
    if (count < 1 || count > most)
      return InvalidArgument("the number of devices must be from 1 to ", most, ", not ", count);
  }
  args.client = new PJRT_Client(*platform, device_counts, static_cast<int>(process));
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
  Define(api.PJRT_Client_TopologyDescription, [](auto& args) { args.topology = &args.client->topology; });
}

std::string Describe(const PJRT_TopologyDescription& topology) {
  return absl::StrCat(topology.devices[0]->kind, " x ", topology.devices.size());
}

void DefineTopology(PJRT_Api& api) {
  Define(api.PJRT_TopologyDescription_PlatformName,
         [](auto& args) { Lend(kPlatformName, args.platform_name, args.platform_name_size); });
  Define(api.PJRT_TopologyDescription_PlatformVersion,
         [](auto& args) { Lend(PlatformVersion(), args.platform_version, args.platform_version_size); });
  Define(api.PJRT_TopologyDescription_GetDeviceDescriptions,
         [](auto& args) { Lend(args.topology->devices, args.descriptions, args.num_descriptions); });
  Define(api.PJRT_TopologyDescription_Attributes, [](auto& args) { args.num_attributes = 0; });
  Define(api.PJRT_TopologyDescription_Fingerprint,
         [](auto& args) { args.fingerprint = std::hash<std::string>()(Describe(*args.topology)); });
  Define(api.PJRT_TopologyDescription_Serialize, [](auto& args) {
    Give(Describe(*args.topology), args.serialized_bytes, args.serialized_bytes_size, args.serialized_topology,
         args.serialized_topology_deleter);
  });
}

void DefineDevice(PJRT_Api& api) {
  Define(api.PJRT_DeviceDescription_Id, [](auto& args) { args.id = args.device_description->id; });
  Define(api.PJRT_DeviceDescription_ProcessIndex,
         [](auto& args) { args.process_index = args.device_description->process; });
  Define(api.PJRT_DeviceDescription_Attributes, [](auto& args) { args.num_attributes = 0; });
  Define(api.PJRT_DeviceDescription_Kind,
         [](auto& args) { Lend(args.device_description->kind, args.device_kind, args.device_kind_size); });
  Define(api.PJRT_DeviceDescription_DebugString,
         [](auto& args) { Lend(args.device_description->short_name, args.debug_string, args.debug_string_size); });
  Define(api.PJRT_DeviceDescription_ToString,
         [](auto& args) { Lend(args.device_description->name, args.to_string, args.to_string_size); });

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

void DefineClients(PJRT_Api& api) {
  DefineClient(api);
  DefineTopology(api);
  DefineDevice(api);
  DefineMemory(api);
}

}  // namespace xla::pjrt

PJRT_Client::PJRT_Client(xla::Platform& platform, xla::IntSpan device_counts, int process)
    : platform(platform), process(process) {
  const std::string suffix = platform.has_host_memory() ? "" : "_" + platform.Name();
  const std::string kind_name = absl::StrCat(xla::pjrt::kDeviceKind, suffix);
  const std::string label = platform.has_host_memory() ? "" : platform.Name() + ", ";
  std::vector<int> owners;
  for (int owner = 0; owner < std::ssize(device_counts); ++owner)
    owners.insert(owners.end(), device_counts[owner], owner);
  for (int id = 0; id < std::ssize(owners); ++id) {
    const int local_id = owners[id] == process ? static_cast<int>(local_devices.size()) : -1;
    PJRT_Device& device = owned_devices_.emplace_back(
        PJRT_DeviceDescription{id, absl::StrCat(kind_name, ":", id),
                               absl::StrCat("FerruleDevice(", label, "id=", id, ")"), kind_name, owners[id]},
        platform.device(std::max(local_id, 0) % platform.VisibleDeviceCount()), local_id);
    if (local_id >= 0) local_devices.push_back(&device);
    devices.push_back(&device);
    topology.devices.push_back(&device.description);
    for (int kind = 0; kind < std::size(xla::pjrt::kMemoryKinds); ++kind) {
      xla::pjrt::Memory& memory = owned_memories_.emplace_back();
      memory.vtable = &xla::pjrt::kMemoryFunctions;
      memory.device = &device;
      memory.id = static_cast<int>(owned_memories_.size()) - 1;
      memory.kind = kind;
      memory.name = absl::StrCat("FerruleMemory(device=", id, ", kind=", xla::pjrt::kMemoryKinds[kind], ")");
      if (local_id >= 0) local_memories.push_back(&memory);
      device.memories.push_back(&memory);
    }
  }
}

absl::StatusOr<PJRT_Device*> PJRT_Client::FindDevice(int64_t id) const {
  if (id < 0 || id >= std::ssize(devices)) return xla::InvalidArgument("there is no device ", id);
  return devices[id];
}
