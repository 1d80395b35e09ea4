#include "xla/pjrt/compile_request.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "xla/base/status.h"
#include "xla/ir/participants.h"
#include "xla/pjrt/wire_format.h"
#include "xla/runtime/flags.h"

namespace xla::pjrt {
namespace {

// The numbers of fields, by message.
enum CompileOptionsField : uint8_t { kBuildOptions = 3, kOverrides = 7 };
enum BuildOptionsField : uint8_t { kReplicas = 4, kPartitions = 5, kAssignment = 9 };
enum AssignmentField : uint8_t { kReplicaCount = 1, kComputationCount = 2, kComputationDevices = 3 };
enum ComputationDevicesField : uint8_t { kDeviceIds = 1 };
enum MapEntryField : uint8_t { kKey = 1, kValue = 2 };
enum OverrideField : uint8_t { kString = 1, kBoolean = 2, kInteger = 3 };
enum ShardingField : uint8_t { kType = 1, kTileCounts = 3, kTileDevices = 4, kLastDimIsCopies = 6, kLastDims = 8 };
enum ShardingType : uint8_t { kReplicated = 0, kTiled = 3, kUnreduced = 6 };

constexpr std::string_view kFlushOption = "xla_cpu_ftz";

absl::Status SetFlush(std::string_view text, CompileRequest& request) {
  if (absl::SimpleAtob(text, &request.flush_subnormals)) return absl::OkStatus();
  return InvalidArgument("'", text, "' is not a valid bool value for ", kFlushOption);
}

absl::Status ReadDevices(const Message& build, CompileRequest& request) {
  const auto count = [&](int field) { return std::max<int64_t>(static_cast<int64_t>(build.Integer(field)), 1); };
  const DeviceGrid grid = request.grid = {count(kReplicas), count(kPartitions)};
  RETURN_IF_ERROR(ValidateGrid(grid));
  ASSIGN_OR_RETURN(const Message assignment, build.Child(kAssignment));
  const std::vector<std::string_view> partitions = assignment.RepeatedBytes(kComputationDevices);
  if (partitions.empty()) return absl::OkStatus();
  request.device_ids.resize(grid.size());
  for (int64_t partition = 0; partition < std::ssize(partitions); ++partition) {
    ASSIGN_OR_RETURN(const Message devices, Message::Read(partitions[partition]));
    ASSIGN_OR_RETURN(const Ints ids, devices.RepeatedIntegers(kDeviceIds));
    if (std::ssize(ids) != grid.replicas || std::ssize(partitions) != grid.partitions)
      return InvalidArgument("expected devices for ", grid.replicas, " replicas of ", grid.partitions, " partitions");
    for (int64_t replica = 0; replica < grid.replicas; ++replica)
      request.device_ids[replica * grid.partitions + partition] = ids[replica];
  }
  return absl::OkStatus();
}

absl::Status ApplyOverride(std::string_view serialized, CompileRequest& request) {
  ASSIGN_OR_RETURN(const Message entry, Message::Read(serialized));
  ASSIGN_OR_RETURN(const Message value, entry.Child(kValue));
  const std::string_view name = entry.Bytes(kKey);
  if (!name.starts_with("xla_")) return InvalidArgument("No such compile option: '", name, "'");
  const bool is_text = !value.RepeatedBytes(kString).empty();
  std::string& text = request.flags[std::string(name)];
  text = is_text ? std::string(value.Bytes(kString))
                 : absl::StrCat(static_cast<int64_t>(value.Integer(kBoolean) | value.Integer(kInteger)));
  return name == kFlushOption ? SetFlush(text, request) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<CompileRequest> ReadCompileRequest(std::string_view serialized) {
  ASSIGN_OR_RETURN(const Message options, Message::Read(serialized));
  ASSIGN_OR_RETURN(const Message build, options.Child(kBuildOptions));
  CompileRequest request;
  RETURN_IF_ERROR(ReadDevices(build, request));
  RETURN_IF_ERROR(SetFlush(XlaSwitch(kFlushOption).value_or("true"), request));
  for (const std::string_view entry : options.RepeatedBytes(kOverrides)) RETURN_IF_ERROR(ApplyOverride(entry, request));
  return request;
}

std::string SerializeDeviceAssignment(DeviceGrid grid, IntSpan device_ids) {
  std::string assignment;
  WriteInteger(assignment, kReplicaCount, grid.replicas);
  WriteInteger(assignment, kComputationCount, grid.partitions);
  for (int64_t partition = 0; partition < grid.partitions; ++partition) {
    std::string devices;
    for (int64_t replica = 0; replica < grid.replicas; ++replica)
      WriteInteger(devices, kDeviceIds, device_ids[replica * grid.partitions + partition]);
    WriteBytes(assignment, kComputationDevices, devices);
  }
  return assignment;
}

// The partitions are listed by tile, then by summand, and then as copies.
std::string SerializeSharding(const Sharding& sharding) {
  const Split tiles = sharding.Tiles();
  const Split all = Combined(tiles, sharding.summands);
  const int64_t copies = std::ssize(all.piece_of) / all.pieces;
  const bool is_sum = !sharding.summands.is_whole();
  std::string message;
  WriteInteger(message, kType, all.is_whole() ? kReplicated : tiles.is_whole() && copies == 1 ? kUnreduced : kTiled);
  if (tiles.is_whole() && copies <= 1) return message;
  for (const Split& split : sharding.dims) WriteInteger(message, kTileCounts, split.pieces);
  if (is_sum) {
    WriteInteger(message, kTileCounts, sharding.summands.pieces);
    WriteInteger(message, kLastDims, kUnreduced);
  }
  if (copies > 1) {
    WriteInteger(message, kTileCounts, copies);
    is_sum ? WriteInteger(message, kLastDims, kReplicated) : WriteInteger(message, kLastDimIsCopies, true);
  }
  Ints partitions = Sequence(std::ssize(all.piece_of));
  std::ranges::stable_sort(partitions, {}, [&](int64_t partition) { return all.piece_of[partition]; });
  for (const int64_t partition : partitions) WriteInteger(message, kTileDevices, partition);
  return message;
}

}  // namespace xla::pjrt
