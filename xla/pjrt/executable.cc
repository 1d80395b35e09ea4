#include "xla/pjrt/executable.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_join.h"
#include "xla/base/status.h"
#include "xla/inspect/profile.h"
#include "xla/passes/sharding/partition.h"
#include "xla/pjrt/buffer.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"
#include "xla/pjrt/compile_request.h"
#include "xla/pjrt/entry.h"
#include "xla/pjrt/interrupts.h"
#include "xla/pjrt/wire_format.h"
#include "xla/text/parse.h"

namespace xla::pjrt {
namespace {

constexpr std::string_view kMlirFormat = "mlir";
constexpr std::string_view kBytecodeMagic = "ML\xefR";

const BytecodePrinter* print_bytecode = nullptr;
const OptionChecker* check_options = nullptr;

absl::Status AssignDevices(const PJRT_Client& client, const CompileRequest& request, PJRT_LoadedExecutable& loaded) {
  const ExecutableInfo& info = loaded.executable.program().info();
  if (request.grid != info.grid) {
    return InvalidArgument(info.name, " has ", info.grid.replicas, " replicas of ", info.grid.partitions,
                           " partitions, but its options say ", request.grid.replicas, " of ", request.grid.partitions);
  }
  Ints ids = request.device_ids;
  if (ids.empty())
    ids = info.grid.size() > 1 ? Sequence(info.grid.size()) : Ints{client.local_devices[0]->description.id};
  for (int number = 0; number < std::ssize(ids); ++number) {
    ASSIGN_OR_RETURN(PJRT_Device * device, client.FindDevice(ids[number]));
    loaded.places.push_back({device->description.id, device->local_id < 0 ? device->description.process : -1});
    if (device->local_id < 0) continue;
    const auto partitions = static_cast<int>(info.grid.partitions);
    loaded.local_devices.push_back(device);
    loaded.local_logical_ids.push_back({.replica = number / partitions, .partition = number % partitions});
  }
  return absl::OkStatus();
}

absl::Status Load(const PJRT_Client& client, PJRT_Executable executable, std::string_view options,
                  PJRT_LoadedExecutable*& result) {
  if (const Platform& platform = executable.program().platform(); &platform != &client.platform) {
    return InvalidArgument("a program for ", platform.Name(), " cannot be loaded on ", client.platform.Name());
  }
  ASSIGN_OR_RETURN(const CompileRequest request, ReadCompileRequest(options));
  auto loaded = std::make_unique<PJRT_LoadedExecutable>(std::move(executable));
  loaded->is_asynchronous = client.is_asynchronous;
  RETURN_IF_ERROR(AssignDevices(client, request, *loaded));
  result = loaded.release();
  return absl::OkStatus();
}

std::shared_ptr<const Shape> ShapeInLayout(const Shape& stored, std::string_view minor_to_major) {
  if (!stored.IsArray()) return std::make_shared<const Shape>(stored);
  const Ints order(minor_to_major.begin(), minor_to_major.end()), major_first(order.rbegin(), order.rend());
  return std::make_shared<const Shape>(
      stored.WithDimensions(Pick(stored.dimensions(), InversePermutation(major_first))).WithLayout(order));
}

// Notes the layouts and memory kinds that the program asks for, and gives its leaves.
absl::StatusOr<std::vector<Shape>> NotePlacement(const HloModule& module, Compilation& compilation) {
  auto [parameters, result] = module.entry_computation()->program_shape();
  parameters.push_back(std::move(result));
  std::vector<Shape> leaves = Shape(std::move(parameters)).Leaves();
  if (!std::ranges::all_of(leaves, &Shape::has_default_layout)) {
    for (const Shape& leaf : leaves) {
      const Ints order = leaf.minor_to_major();
      compilation.layouts.emplace_back(order.begin(), order.end());
    }
  }
  for (size_t i = 0; i < module.memory_kinds().size() && module.memory_kinds().size() == leaves.size(); ++i) {
    const std::string& name = module.memory_kinds()[i];
    const auto* kind = name.empty() ? kMemoryKinds : std::ranges::find(kMemoryKinds, name);
    if (kind == std::end(kMemoryKinds)) return InvalidArgument("there is no memory of the kind \"", name, "\"");
    if (kind == kMemoryKinds) continue;
    compilation.kinds.resize(leaves.size());
    compilation.kinds[i] = static_cast<char>(kind - kMemoryKinds);
  }
  return leaves;
}

// Adds what the C API lends out.
PJRT_Executable Describe(Compilation compilation) {
  const LoadedProgram& program = *compilation.program;
  compilation.fingerprint = absl::StrCat(absl::Hex(std::hash<std::string>()(compilation.source), absl::kZeroPad16));
  for (const auto* leaves : {&program.parameter_leaves(), &program.result_leaves()}) {
    for (const LoadedProgram::Leaf& leaf : *leaves) {
      const size_t number = compilation.shapes.size();
      const Shape& shape = *compilation.shapes.emplace_back(
          compilation.layouts.empty() ? leaf.shape : ShapeInLayout(*leaf.shape, compilation.layouts[number]));
      const std::string_view kind = kMemoryKinds[compilation.kinds.empty() ? 0 : compilation.kinds[number]];
      compilation.memory_kinds.push_back(kind.data());
      compilation.memory_kind_sizes.push_back(kind.size());
      const bool is_output = leaves == &program.result_leaves();
      (is_output ? compilation.output_layouts : compilation.parameter_layouts).Add(shape);
      if (!is_output) continue;
      compilation.output_types.push_back(ToBufferType(shape.element_type()));
      compilation.output_ranks.push_back(shape.rank());
      std::ranges::copy(shape.dimensions(), std::back_inserter(compilation.output_sizes));
    }
  }
  // An empty OpSharding says that each partition has the whole array.
  if (program.info().grid.partitions > 1)
    compilation.shardings.resize(program.parameter_leaves().size() + program.result_leaves().size());
  for (const std::string& sharding : compilation.shardings) {
    compilation.sharding_data.push_back(sharding.data());
    compilation.sharding_sizes.push_back(sharding.size());
  }
  return {std::make_shared<const Compilation>(std::move(compilation))};
}

ExecutableBuildOptions BuildOptions(const CompileRequest& request, const Platform& platform) {
  ExecutableBuildOptions options;
  for (const auto& [name, value] : request.flags) options.set_flag(name, value);
  return options.set_flush_subnormals(request.flush_subnormals && platform.has_host_memory());
}

absl::StatusOr<std::unique_ptr<HloModule>> ReadProgram(std::string_view source, const Platform& platform,
                                                       Compilation& compilation) {
  // As JAX documents its precisions.
  const auto precision = platform.has_host_memory() ? DefaultPrecision::kExact : DefaultPrecision::kTf32;
  std::string text;
  if (source.starts_with(kBytecodeMagic)) {
    ASSIGN_OR_RETURN(text, (*print_bytecode)(source));
    source = text;
  }
  compilation.source = absl::StrCat(std::hash<std::string_view>()(source));
  return ParseProgram(source, precision);
}

absl::StatusOr<PJRT_Executable> Compile(Platform& platform, const PJRT_Program& program, std::string_view options) {
  if (const std::string_view format(program.format, program.format_size); format != kMlirFormat) {
    return Unimplemented("ferrule takes programs in the format \"", kMlirFormat, "\", not \"", format, "\"");
  }
  const ScopedReading reading;
  Compilation compilation{.options = std::string(options)};
  ASSIGN_OR_RETURN(const CompileRequest request, ReadCompileRequest(compilation.options));
  if (check_options && !request.flags.empty()) RETURN_IF_ERROR((*check_options)(compilation.options).status());
  ASSIGN_OR_RETURN(std::unique_ptr<HloModule> module,
                   ReadProgram({program.code, program.code_size}, platform, compilation));
  // The serialised options are not the same from one time to the next.
  absl::StrAppend(&compilation.source, " ", platform.Name(), " ", request.flush_subnormals, " ",
                  absl::StrJoin(request.flags, " ", absl::PairFormatter("=")));
  ASSIGN_OR_RETURN(const std::vector<Shape> leaves, NotePlacement(*module, compilation));
  ASSIGN_OR_RETURN(const std::vector<Sharding> shardings, Partition(*module));
  StoreInLayouts(*module, leaves);
  std::ranges::transform(shardings, std::back_inserter(compilation.shardings), SerializeSharding);
  ASSIGN_OR_RETURN(compilation.program,
                   LoadedProgram::Compile(platform, std::move(module), BuildOptions(request, platform)));
  return Describe(std::move(compilation));
}

template <typename Args>
std::string_view OptionsIn(const Args& args) {
  return {args.compile_options, args.compile_options_size};
}

absl::Status CompileAndLoad(PJRT_Client_Compile_Args& args) {
  ASSIGN_OR_RETURN(PJRT_Executable executable, Compile(args.client->platform, *args.program, OptionsIn(args)));
  return Load(*args.client, std::move(executable), OptionsIn(args), args.executable);
}

absl::Status CompileForTopology(PJRT_Compile_Args& args) {
  ASSIGN_OR_RETURN(PJRT_Executable executable, Compile(args.topology->platform, *args.program, OptionsIn(args)));
  args.executable = new PJRT_Executable(std::move(executable));
  return absl::OkStatus();
}

// The saved program, which has its own checksum, travels in a message with what only the front end wants back.
enum EnvelopeField : uint8_t {
  kChecksum = 1,
  kOptions = 2,
  kSource = 3,
  kSavedProgram = 4,
  kShardings = 5,
  kLayouts = 6,
  kKinds = 7
};

uint32_t Checksum(const Compilation& compilation) {
  absl::crc32c_t checksum = absl::ExtendCrc32c(absl::ComputeCrc32c(compilation.options), compilation.source);
  for (const std::string& sharding : compilation.shardings) checksum = absl::ExtendCrc32c(checksum, sharding);
  for (const std::string& layout : compilation.layouts) checksum = absl::ExtendCrc32c(checksum, layout);
  return static_cast<uint32_t>(absl::ExtendCrc32c(checksum, compilation.kinds));
}

absl::Status Serialize(PJRT_Executable_Serialize_Args& args) {
  const Compilation& compilation = *args.executable->compilation;
  ASSIGN_OR_RETURN(const std::string saved, compilation.program->Serialize());
  std::string envelope;
  WriteInteger(envelope, kChecksum, Checksum(compilation));
  WriteBytes(envelope, kOptions, compilation.options);
  WriteBytes(envelope, kSource, compilation.source);
  for (const std::string& sharding : compilation.shardings) WriteBytes(envelope, kShardings, sharding);
  for (const std::string& layout : compilation.layouts) WriteBytes(envelope, kLayouts, layout);
  if (!compilation.kinds.empty()) WriteBytes(envelope, kKinds, compilation.kinds);
  WriteBytes(envelope, kSavedProgram, saved);
  Give(std::move(envelope), args.serialized_bytes, args.serialized_bytes_size, args.serialized_executable,
       args.serialized_executable_deleter);
  return absl::OkStatus();
}

absl::Status Deserialize(PJRT_Executable_DeserializeAndLoad_Args& args) {
  absl::Status damaged = absl::DataLossError("the executable is damaged, or was not serialized by ferrule");
  const absl::StatusOr<Message> envelope = Message::Read({args.serialized_executable, args.serialized_executable_size});
  if (!envelope.ok()) return damaged;
  Compilation compilation{.source = std::string(envelope->Bytes(kSource)),
                          .options = std::string(envelope->Bytes(kOptions))};
  for (const std::string_view sharding : envelope->RepeatedBytes(kShardings))
    compilation.shardings.emplace_back(sharding);
  for (const std::string_view layout : envelope->RepeatedBytes(kLayouts)) compilation.layouts.emplace_back(layout);
  compilation.kinds = envelope->Bytes(kKinds);
  if (Checksum(compilation) != envelope->Integer(kChecksum)) return damaged;
  if (args.overridden_serialized_compile_options_size > 0) {
    compilation.options = {args.overridden_serialized_compile_options, args.overridden_serialized_compile_options_size};
  }
  ASSIGN_OR_RETURN(const CompileRequest request, ReadCompileRequest(compilation.options));
  Platform& platform = args.client->platform;
  ASSIGN_OR_RETURN(compilation.program,
                   LoadedProgram::Load(envelope->Bytes(kSavedProgram), &platform, BuildOptions(request, platform)));
  const size_t leaves = compilation.program->parameter_leaves().size() + compilation.program->result_leaves().size();
  if (!compilation.layouts.empty() && compilation.layouts.size() != leaves) return damaged;
  const PJRT_Executable executable = Describe(std::move(compilation));
  return Load(*args.client, executable, executable.compilation->options, args.loaded_executable);
}

void GetMemoryStats(PJRT_Executable_GetCompiledMemoryStats_Args& args) {
  // The caller's struct may be older and shorter than ours.
  const size_t start = offsetof(PJRT_Executable_GetCompiledMemoryStats_Args, generated_code_size_in_bytes);
  std::memset(reinterpret_cast<char*>(&args) + start, 0, args.struct_size - start);
  const LoadedProgram& program = args.executable->program();
  for (const LoadedProgram::Leaf& leaf : program.parameter_leaves()) args.argument_size_in_bytes += leaf.shape->bytes();
  for (const LoadedProgram::Leaf& leaf : program.result_leaves()) {
    args.output_size_in_bytes += leaf.shape->bytes();
    if (leaf.alias >= 0) args.alias_size_in_bytes += leaf.shape->bytes();
  }
  args.generated_code_size_in_bytes = program.info().code_bytes;
  args.temp_size_in_bytes = program.info().temporary_bytes;
  args.peak_memory_in_bytes =
      args.argument_size_in_bytes + args.output_size_in_bytes - args.alias_size_in_bytes + args.temp_size_in_bytes;
}

template <typename Args>
void LendMemoryKinds(Args& args, size_t first) {
  args.memory_kinds = args.executable->compilation->memory_kinds.data() + first;
  args.memory_kind_sizes = args.executable->compilation->memory_kind_sizes.data() + first;
}

// Gives how many there are.
template <typename Args>
size_t LendShardings(Args& args, size_t first, size_t count) {
  const Compilation& compilation = *args.executable->compilation;
  args.shardings = nullptr;
  if (compilation.shardings.empty() || count == 0) return 0;  // jaxlib refuses an empty list.
  args.shardings = compilation.sharding_data.data() + first;
  args.sharding_sizes = compilation.sharding_sizes.data() + first;
  return count;
}

void DefineDescription(PJRT_Api& api) {
  Define(api.PJRT_Executable_Destroy, [](auto& args) { delete args.executable; });
  Define(api.PJRT_Executable_Name, [](auto& args) {
    Lend(args.executable->program().info().name, args.executable_name, args.executable_name_size);
  });
  Define(api.PJRT_Executable_NumReplicas,
         [](auto& args) { args.num_replicas = args.executable->program().info().grid.replicas; });
  Define(api.PJRT_Executable_NumPartitions,
         [](auto& args) { args.num_partitions = args.executable->program().info().grid.partitions; });
  Define(api.PJRT_Executable_NumOutputs,
         [](auto& args) { args.num_outputs = args.executable->program().result_leaves().size(); });
  Define(api.PJRT_Executable_OutputElementTypes, [](auto& args) {
    const std::vector<PJRT_Buffer_Type>& types = args.executable->compilation->output_types;
    args.output_types = const_cast<PJRT_Buffer_Type*>(types.data());
    args.num_output_types = types.size();
  });
  Define(api.PJRT_Executable_OutputDimensions, [](auto& args) {
    args.dims = args.executable->compilation->output_sizes.data();
    Lend(args.executable->compilation->output_ranks, args.dim_sizes, args.num_outputs);
  });
  Define(api.PJRT_Executable_OutputMemoryKinds, [](auto& args) {
    LendMemoryKinds(args, args.executable->program().parameter_leaves().size());
    args.num_outputs = args.executable->program().result_leaves().size();
  });
  Define(api.PJRT_Executable_ParameterMemoryKinds, [](auto& args) {
    LendMemoryKinds(args, 0);
    args.num_parameters = args.executable->program().parameter_leaves().size();
  });
  Define(api.PJRT_Executable_Fingerprint, [](auto& args) {
    Lend(args.executable->compilation->fingerprint, args.executable_fingerprint, args.executable_fingerprint_size);
  });
  Define(api.PJRT_Executable_GetCompileOptions, [](auto& args) {
    Give(args.executable->compilation->options, args.serialized_bytes, args.serialized_bytes_size,
         args.serialized_compile_options, args.serialized_compile_options_deleter);
  });
  Define(api.PJRT_Executable_GetCompiledMemoryStats, [](auto& args) { GetMemoryStats(args); });
  Define(api.PJRT_Executable_SizeOfGeneratedCodeInBytes,
         [](auto& args) { args.size_in_bytes = args.executable->program().info().code_bytes; });

  auto& shardings = AddExtension<PJRT_Shardings_Extension>(api, PJRT_Extension_Type_Shardings);
  Define(shardings.PJRT_Shardings_PJRT_Executable_ParameterShardings, [](auto& args) {
    args.num_parameters = LendShardings(args, 0, args.executable->program().parameter_leaves().size());
  });
  Define(shardings.PJRT_Shardings_PJRT_Executable_OutputShardings, [](auto& args) {
    const LoadedProgram& program = args.executable->program();
    args.num_outputs = LendShardings(args, program.parameter_leaves().size(), program.result_leaves().size());
  });
}

void DefineLoaded(PJRT_Api& api) {
  Define(api.PJRT_LoadedExecutable_Destroy, [](auto& args) { delete args.executable; });
  Define(api.PJRT_LoadedExecutable_Delete, [](auto& args) { args.executable->deleted = true; });
  Define(api.PJRT_LoadedExecutable_IsDeleted, [](auto& args) { args.is_deleted = args.executable->deleted; });
  Define(api.PJRT_LoadedExecutable_GetExecutable,
         [](auto& args) { args.executable = new PJRT_Executable(args.loaded_executable->executable); });
  Define(api.PJRT_LoadedExecutable_Fingerprint, [](auto& args) {
    Lend(args.executable->executable.compilation->fingerprint, args.executable_fingerprint,
         args.executable_fingerprint_size);
  });
  Define(api.PJRT_LoadedExecutable_AddressableDevices, [](auto& args) {
    Lend(args.executable->local_devices, args.addressable_devices, args.num_addressable_devices);
  });
  Define(api.PJRT_LoadedExecutable_AddressableDeviceLogicalIds, [](auto& args) {
    Lend(args.executable->local_logical_ids, args.addressable_device_logical_ids,
         args.num_addressable_device_logical_ids);
  });
  Define(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& args) {
    Ints ids;
    for (const DevicePlace& place : args.executable->places) ids.push_back(place.id);
    Give(SerializeDeviceAssignment(args.executable->executable.program().info().grid, ids), args.serialized_bytes,
         args.serialized_bytes_size, args.serialized_device_assignment, args.serialized_device_assignment_deleter);
  });
}

}  // namespace

void SetOptionChecker(OptionChecker checker) { check_options = new OptionChecker(std::move(checker)); }

void DefineExecutables(PJRT_Api& api, BytecodePrinter printer) {
  print_bytecode = new BytecodePrinter(std::move(printer));
  DefineWithLargeStack(api.PJRT_Client_Compile,
                       [](auto& args) { return CompileInterruptibly([&] { return CompileAndLoad(args); }); });
  DefineWithLargeStack(api.PJRT_Compile,
                       [](auto& args) { return CompileInterruptibly([&] { return CompileForTopology(args); }); });
  Define(api.PJRT_Client_Load, [](auto& args) {
    const std::string_view options = OptionsIn(args);
    return Load(*args.client, *args.executable, options.empty() ? args.executable->compilation->options : options,
                args.loaded_executable);
  });
  DefineWithLargeStack(api.PJRT_Executable_Serialize, [](auto& args) { return Serialize(args); });
  DefineWithLargeStack(api.PJRT_Executable_DeserializeAndLoad,
                       [](auto& args) { return CompileInterruptibly([&] { return Deserialize(args); }); });
  DefineDescription(api);
  DefineLoaded(api);
}

}  // namespace xla::pjrt
