// What ferrule takes from XLA's CompileOptionsProto, and the protocol buffers with which it answers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "xla/ir/sharding.h"

namespace xla::pjrt {

struct CompileRequest {
  DeviceGrid grid;
  Ints device_ids;                           // By their numbers in the grid. Empty if the client may choose.
  bool flush_subnormals = true;              // xla_cpu_ftz, as a compiler option or in XLA_FLAGS.
  std::map<std::string, std::string> flags;  // The compiler options, spelt as in XLA_FLAGS.
};

// Refuses an option that is not XLA's.
absl::StatusOr<CompileRequest> ReadCompileRequest(std::string_view serialized);

// A DeviceAssignmentProto.
std::string SerializeDeviceAssignment(DeviceGrid grid, IntSpan device_ids);

// An OpSharding.
std::string SerializeSharding(const Sharding& sharding);

}  // namespace xla::pjrt
