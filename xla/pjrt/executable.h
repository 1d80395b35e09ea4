// A compiled program, as a front end sees it.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "xla/client/loaded_program.h"
#include "xla/collectives/communicator.h"
#include "xla/pjrt/client.h"
#include "xla/pjrt/layouts.h"

namespace xla::pjrt {

// Never changes once it is made. The front end sees one argument or output for each leaf.
struct Compilation {
  std::shared_ptr<const LoadedProgram> program;
  std::string source;                  // Tells programs apart: a hash of the text, and the options that count.
  std::string options;                 // A CompileOptionsProto.
  std::vector<std::string> shardings;  // An OpSharding for each argument and then each output, if it has partitions.
  // For each of those too, unless all have the default: a byte for each dimension, from minor to major; and a byte
  // with its position in kMemoryKinds.
  std::vector<std::string> layouts;
  std::string kinds;

  // What the C API lends out.
  std::string fingerprint;
  std::vector<std::shared_ptr<const Shape>> shapes;  // Of the arguments and then the outputs, with their layouts.
  std::vector<PJRT_Buffer_Type> output_types;
  std::vector<int64_t> output_sizes;
  std::vector<size_t> output_ranks;
  Layouts parameter_layouts;
  Layouts output_layouts;
  std::vector<const char*> memory_kinds;  // Likewise.
  std::vector<size_t> memory_kind_sizes;
  std::vector<const char*> sharding_data;
  std::vector<size_t> sharding_sizes;

  // Each is set once, when it is first asked for (see analysis.h).
  mutable std::unique_ptr<const std::string> optimized;
  mutable std::unique_ptr<const std::vector<PJRT_NamedValue>> costs;
};

}  // namespace xla::pjrt

struct PJRT_Executable {
  const xla::LoadedProgram& program() const { return *compilation->program; }

  std::shared_ptr<const xla::pjrt::Compilation> compilation;
};

struct PJRT_LoadedExecutable {
  PJRT_Executable executable;
  std::vector<xla::DevicePlace> places = {};  // Of all its devices, by number.
  std::vector<PJRT_Device*> local_devices = {};
  std::vector<PJRT_LogicalDeviceIds> local_logical_ids = {};
  bool is_asynchronous = true;
  std::atomic<bool> deleted{false};
};
