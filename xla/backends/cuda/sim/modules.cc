#include "xla/backends/cuda/sim/modules.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "xla/backends/cuda/sim/grid.h"
#include "xla/backends/cuda/sim/machine.h"
#include "xla/backends/cuda/sim/module_image.h"
#include "xla/base/integers.h"
#include "xla/base/status.h"

namespace xla::gpu::sim {
namespace {

struct LoadedModule {
  int device;
  std::unique_ptr<gpu_on_host::Module> code;  // Null once it is unloaded.
  absl::flat_hash_map<std::string, CUfunction> functions = {};
};

struct Function {
  std::shared_ptr<LoadedModule> module;
  const gpu_on_host::Kernel* kernel;
  int64_t most_dynamic_shared_bytes;
};

int64_t StaticSharedBytes(const gpu_on_host::Module& module, const gpu_on_host::Kernel& kernel) {
  int64_t bytes = 0;
  for (int number : kernel.variables) {
    const gpu_on_host::Variable& variable = module.variables[number];
    if (variable.space == gpu_on_host::Space::kShared) bytes = RoundUp(bytes, variable.alignment) + variable.bytes;
  }
  return bytes;
}

// Refuses what NVIDIA's assembler would, as far as limits go.
absl::StatusOr<std::unique_ptr<gpu_on_host::Module>> Assemble(std::string_view text) {
  ASSIGN_OR_RETURN(const ModuleImage image, SplitImage(text));
  constexpr std::string_view kTarget = ".target sm_";
  const size_t place = image.ptx.find(kTarget);
  if (place == std::string_view::npos) return InvalidArgument("the PTX names no target");
  if (const int64_t target = std::strtol(text.data() + place + kTarget.size(), nullptr, 10);
      target > Machine::Get().settings.compute_capability)
    return InvalidArgument("the PTX is for sm_", target, ", and the device is sm_",
                           Machine::Get().settings.compute_capability);
  ASSIGN_OR_RETURN(std::unique_ptr<gpu_on_host::Module> module, gpu_on_host::Translate(image.bitcode, GridHooks()));
  for (const gpu_on_host::Kernel& kernel : module->kernels) {
    int64_t bytes = 0;
    for (const gpu_on_host::Parameter& parameter : kernel.parameters)
      bytes = RoundUp(bytes, parameter.bytes) + parameter.bytes;
    if (bytes > kMaxParameterBytes)
      return InvalidArgument("kernel ", kernel.name, " has ", bytes, " bytes of parameters, over ", kMaxParameterBytes);
    if (bytes = StaticSharedBytes(*module, kernel); bytes > kDefaultSharedBytes)
      return InvalidArgument("kernel ", kernel.name, " has ", bytes, " bytes of shared memory, over ",
                             kDefaultSharedBytes);
  }
  return module;
}

CUresult CheckLaunch(const Launch& launch, const Function& function) {
  const gpu_on_host::Kernel& kernel = *function.kernel;
  const auto refuse = [&](std::string_view why) {
    return Fail(CUDA_ERROR_INVALID_VALUE, "kernel ", kernel.name, " on a grid of (", absl::StrJoin(launch.blocks, ","),
                ") blocks of (", absl::StrJoin(launch.threads, ","), ") threads: ", why);
  };
  int64_t threads = 1;
  for (size_t i = 0; i < 3; ++i) {
    if (launch.blocks[i] == 0 || launch.blocks[i] > kMaxGrid[i]) return refuse("no such grid is possible");
    threads *= launch.threads[i];
    if (threads == 0 || threads > kMaxThreads || launch.threads[i] > kMaxBlock[i])
      return refuse("no such block is possible");
    if (kernel.required_threads[i] != 0 && kernel.required_threads[i] != launch.threads[i])
      return refuse("the kernel requires another size of block");
  }
  if (kernel.max_threads != 0 && threads > kernel.max_threads) return refuse("the kernel allows fewer threads");
  if (launch.dynamic_shared_bytes > function.most_dynamic_shared_bytes)
    return refuse(absl::StrCat("it may have ", function.most_dynamic_shared_bytes, " bytes of dynamic shared memory"));
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned int count, CUjit_option* options,
                            void** values) {
  int device = 0;
  RETURN_IF_FAILED(Machine::Get().CurrentDevice(device));
  if (!image) return Invalid("there is no image");
  absl::StatusOr<std::unique_ptr<gpu_on_host::Module>> code = Assemble(static_cast<const char*>(image));
  if (!code.ok()) {
    char* log = nullptr;
    size_t log_bytes = 0;
    for (unsigned int i = 0; i < count; ++i) {
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = static_cast<char*>(values[i]);
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        log_bytes = static_cast<unsigned int>(DevicePointer(values[i]));
    }
    const std::string message(code.status().message());
    if (log) std::snprintf(log, log_bytes, "%s", message.c_str());
    return Fail(CUDA_ERROR_INVALID_PTX, message);
  }
  const auto module = std::make_shared<LoadedModule>(LoadedModule{device, *std::move(code)});
  for (const gpu_on_host::Kernel& kernel : module->code->kernels) {
    const int64_t shared = StaticSharedBytes(*module->code, kernel);
    module->functions[kernel.name] = All<CUfunction, Function>().Add(
        std::make_shared<Function>(Function{module, &kernel, kDefaultSharedBytes - shared}));
  }
  *handle = All<CUmodule, LoadedModule>().Add(module);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle) {
  const std::shared_ptr<LoadedModule> module = All<CUmodule, LoadedModule>().Find(handle);
  if (!module) return Stale("a module");
  Machine::Get().RunAll(module->device);
  for (const auto& [name, function] : module->functions) All<CUfunction, Function>().Remove(function);
  module->code.reset();
  All<CUmodule, LoadedModule>().Remove(handle);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  const std::shared_ptr<LoadedModule> module = All<CUmodule, LoadedModule>().Find(handle);
  if (!module) return Stale("a module");
  const auto found = module->functions.find(name);
  if (found == module->functions.end()) return Fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel ", name);
  *function = found->second;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,
                        unsigned int block_x, unsigned int block_y, unsigned int block_z, unsigned int shared_bytes,
                        CUstream stream_handle, void** arguments, void** extra) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(Machine::Get().FindCurrentStream(stream_handle, stream));
  const std::shared_ptr<Function> function = All<CUfunction, Function>().Find(handle);
  if (!function) return Stale("a function");
  if (function->module->device != stream->device)
    return Fail(CUDA_ERROR_INVALID_HANDLE, "kernel ", function->kernel->name, " was loaded into another context");
  if (extra) return Fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator takes arguments only as an array of pointers");
  Launch launch = {function->module->code.get(),
                   function->kernel,
                   {grid_x, grid_y, grid_z},
                   {block_x, block_y, block_z},
                   shared_bytes};
  RETURN_IF_FAILED(CheckLaunch(launch, *function));
  for (const gpu_on_host::Parameter& parameter : function->kernel->parameters) {
    if (!arguments) return Invalid("the kernel has parameters, and the launch no arguments");
    std::memcpy(&launch.arguments.emplace_back(), *arguments++, parameter.bytes);
  }
  return Machine::Get().Submit(stream, [launch = std::move(launch), module = function->module] {
    if (!module->code) return Fail(CUDA_ERROR_LAUNCH_FAILED, "a graph launches a kernel whose module was unloaded");
    const auto find = [&](uint64_t address) { return Machine::Get().Find(module->device, address); };
    const std::optional<Fault> fault = RunGrid(launch, find, Machine::Get().settings.reverse);
    constexpr CUresult kCodes[] = {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                   CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_LAUNCH_FAILED};
    return fault ? Fail(kCodes[fault->kind], fault->message) : CUDA_SUCCESS;
  });
}

}  // namespace xla::gpu::sim
