#include "xla/pjrt/topology.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/escaping.h"
#include "xla/base/status.h"
#include "xla/collectives/processes.h"
#include "xla/executable/build_id.h"
#include "xla/pjrt/entry.h"
#include "xla/pjrt/wire_format.h"
#include "xla/runtime/platform_manager.h"

namespace xla::pjrt {
namespace {

// The plugin's name. jaxlib gives a serialised topology to the plugin that it names.
constexpr std::string_view kPluginName = "ferrule";
constexpr int64_t kMaxDevices = 4096;

// The numbers of fields: of PjRtTopologyDescriptionProto, of the Any in it, and of our own message in that.
enum TopologyField : uint8_t { kName = 2, kVersion = 3, kSpecifics = 9 };
enum AnyField : uint8_t { kTypeUrl = 1, kValue = 2 };
enum SpecificsField : uint8_t { kPlatform = 1, kDeviceCounts = 2 };
constexpr std::string_view kSpecificsType = "type.googleapis.com/ferrule.Topology";

absl::StatusOr<std::unique_ptr<PJRT_TopologyDescription>> MakeChecked(Platform& platform, Ints device_counts,
                                                                      std::string_view device_name = "") {
  if (device_counts.empty()) return InvalidArgument("a topology needs devices");
  const int64_t limit = device_counts.size() == 1 ? kMaxDevices : Processes::kMaxLocalDevices;
  for (const int64_t count : device_counts) {
    if (count < 1 || count > limit)
      return InvalidArgument("the number of devices must be from 1 to ", limit, ", not ", count);
  }
  return std::make_unique<PJRT_TopologyDescription>(platform, std::move(device_counts), device_name);
}

std::string Specifics(const PJRT_TopologyDescription& topology) {
  std::string message;
  WriteBytes(message, kPlatform, topology.platform.Name());
  for (const int64_t count : topology.device_counts) WriteInteger(message, kDeviceCounts, count);
  return message;
}

std::string SerializeTopology(const PJRT_TopologyDescription& topology) {
  std::string any;
  WriteBytes(any, kTypeUrl, kSpecificsType);
  WriteBytes(any, kValue, Specifics(topology));
  std::string message;
  WriteBytes(message, kName, kPluginName);
  WriteBytes(message, kVersion, PlatformVersion());
  WriteBytes(message, kSpecifics, any);
  return message;
}

absl::StatusOr<std::unique_ptr<PJRT_TopologyDescription>> DeserializeTopology(std::string_view bytes) {
  ASSIGN_OR_RETURN(const Message message, Message::Read(bytes));
  ASSIGN_OR_RETURN(const Message any, message.Child(kSpecifics));
  if (any.Bytes(kTypeUrl) != kSpecificsType) return InvalidArgument("the topology was not serialized by ferrule");
  ASSIGN_OR_RETURN(const Message specifics, any.Child(kValue));
  ASSIGN_OR_RETURN(Platform * platform, se::MultiPlatformManager::PlatformWithName(specifics.Bytes(kPlatform)));
  ASSIGN_OR_RETURN(Ints device_counts, specifics.RepeatedIntegers(kDeviceCounts));
  return MakeChecked(*platform, std::move(device_counts));
}

absl::Status HandOver(absl::StatusOr<std::unique_ptr<PJRT_TopologyDescription>> made,
                      PJRT_TopologyDescription*& topology) {
  if (made.ok()) topology = made->release();
  return made.status();
}

void DefineDeviceDescriptions(PJRT_Api& api) {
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
}

}  // namespace

// Front ends put this into the keys of their caches. An entry from another build would be compiled at every load.
std::string_view PlatformVersion() {
  static const auto* const version = new std::string(absl::StrCat(kPluginName, " ", absl::BytesToHexString(BuildId())));
  return *version;
}

const PJRT_NamedValue* FindOption(absl::Span<const PJRT_NamedValue> options, std::string_view name,
                                  PJRT_NamedValue_Type type) {
  const auto* found = std::ranges::find_if(options, [&](const PJRT_NamedValue& option) {
    return option.type == type && std::string_view(option.name, option.name_size) == name;
  });
  return found == options.end() ? nullptr : found;
}

absl::StatusOr<std::unique_ptr<PJRT_TopologyDescription>> MakeTopology(absl::Span<const PJRT_NamedValue> options) {
  const auto text = [&](std::string_view name, std::string_view otherwise) {
    const PJRT_NamedValue* option = FindOption(options, name, PJRT_NamedValue_kString);
    return option ? std::string_view(option->string_value, option->value_size) : otherwise;
  };
  ASSIGN_OR_RETURN(Platform * platform, se::MultiPlatformManager::PlatformWithName(text("platform", "cpu")));
  if (const PJRT_NamedValue* counts = FindOption(options, "device_counts", PJRT_NamedValue_kInt64List)) {
    return MakeChecked(*platform, ToInts({counts->int64_array_value, counts->value_size}), text("device_name", ""));
  }
  const PJRT_NamedValue* count = FindOption(options, "device_count", PJRT_NamedValue_kInt64);
  return MakeChecked(*platform, {count ? count->int64_value : platform->VisibleDeviceCount()}, text("device_name", ""));
}

void DefineTopologies(PJRT_Api& api) {
  DefineDeviceDescriptions(api);
  Define(api.PJRT_TopologyDescription_Create,
         [](auto& args) { return HandOver(MakeTopology({args.create_options, args.num_options}), args.topology); });
  Define(api.PJRT_TopologyDescription_Deserialize, [](auto& args) {
    return HandOver(DeserializeTopology({args.serialized_topology, args.serialized_topology_size}), args.topology);
  });
  Define(api.PJRT_TopologyDescription_Destroy, [](auto& args) { delete args.topology; });
  Define(api.PJRT_TopologyDescription_Serialize, [](auto& args) {
    Give(SerializeTopology(*args.topology), args.serialized_bytes, args.serialized_bytes_size, args.serialized_topology,
         args.serialized_topology_deleter);
  });
  Define(api.PJRT_TopologyDescription_PlatformName,
         [](auto& args) { Lend(kPlatformName, args.platform_name, args.platform_name_size); });
  Define(api.PJRT_TopologyDescription_PlatformVersion,
         [](auto& args) { Lend(PlatformVersion(), args.platform_version, args.platform_version_size); });
  Define(api.PJRT_TopologyDescription_GetDeviceDescriptions,
         [](auto& args) { Lend(args.topology->devices, args.descriptions, args.num_descriptions); });
  Define(api.PJRT_TopologyDescription_Attributes, [](auto& args) { args.num_attributes = 0; });
  Define(api.PJRT_TopologyDescription_Fingerprint,
         [](auto& args) { args.fingerprint = std::hash<std::string>()(Specifics(*args.topology)); });
  Define(api.PJRT_TopologyDescription_GetMemorySpaceKindIds, [](auto& args) {
    static constexpr int kIds[std::size(kMemoryKinds)] = {0, 1, 2};
    Lend(absl::MakeConstSpan(kIds), args.memory_space_kind_ids, args.num_memory_space_kind_ids);
  });
}

}  // namespace xla::pjrt

PJRT_TopologyDescription::PJRT_TopologyDescription(xla::Platform& platform, xla::Ints counts,
                                                   std::string_view device_name)
    : platform(platform), device_counts(std::move(counts)) {
  const std::string kind =
      absl::StrCat(xla::pjrt::kPluginName, platform.has_host_memory() ? "" : "_" + platform.Name());
  const std::string label = platform.has_host_memory() ? "" : platform.Name() + ", ";
  for (int process = 0; process < std::ssize(device_counts); ++process) {
    for (int64_t i = 0; i < device_counts[process]; ++i) {
      const auto id = static_cast<int>(devices.size());
      devices.push_back(&owned_devices_.emplace_back(
          PJRT_DeviceDescription{id, absl::StrCat(device_name.empty() ? kind : device_name, ":", id),
                                 absl::StrCat("FerruleDevice(", label, "id=", id, ")"), kind, process}));
    }
  }
}
