#include "xla/backends/cuda/tests/host_memory_adapter.h"

#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "xla/backends/cuda/compiler.h"
#include "xla/base/status.h"
#include "xla/runtime/platform_manager.h"

namespace xla::gpu {
namespace {

class HostMemoryAdapter final : public Executable {
 public:
  HostMemoryAdapter(Platform& platform, std::unique_ptr<Executable> on_device)
      : Executable(on_device->info()), platform_(platform), on_device_(std::move(on_device)) {}

  absl::Status Run(const RunContext& context, absl::Span<void* const> arguments,
                   absl::Span<void* const> results) const override {
    std::vector<std::pair<void*, int64_t>> allocations;
    const absl::Cleanup release = [&] {
      for (const auto& [memory, bytes] : allocations) platform_.allocator().Deallocate(0, memory, bytes);
    };
    const auto upload = [&](const void* source, int64_t bytes) -> absl::StatusOr<void*> {
      ASSIGN_OR_RETURN(void* memory, platform_.allocator().Allocate(0, bytes));
      allocations.emplace_back(memory, bytes);
      if (bytes > 0) RETURN_IF_ERROR(platform_.Copy(memory, source, bytes));
      return memory;
    };
    const std::vector<Shape> argument_shapes = Shape(info().shape.parameters).Leaves();
    const std::vector<Shape> result_shapes = info().shape.result.Leaves();
    std::vector<void*> in(arguments.size());
    std::vector<void*> out(results.size());
    for (size_t i = 0; i < in.size(); ++i) {
      ASSIGN_OR_RETURN(in[i], upload(arguments[i], argument_shapes[i].bytes()));
    }
    for (const auto [result, parameter] : info().aliases) out[result] = in[parameter];
    for (size_t i = 0; i < out.size(); ++i) {
      if (out[i]) continue;
      ASSIGN_OR_RETURN(out[i], upload(results[i], result_shapes[i].bytes()));
    }
    RunContext run = context;
    ASSIGN_OR_RETURN(run.temporaries, upload(context.temporaries, info().temporary_bytes));
    RETURN_IF_ERROR(on_device_->Run(run, in, out));
    for (size_t i = 0; i < out.size(); ++i) {
      if (result_shapes[i].bytes() > 0) RETURN_IF_ERROR(platform_.Copy(results[i], out[i], result_shapes[i].bytes()));
    }
    return absl::OkStatus();
  }

 private:
  Platform& platform_;
  std::unique_ptr<Executable> on_device_;
};

absl::StatusOr<std::unique_ptr<Executable>> Adapt(std::string_view name,
                                                  absl::StatusOr<std::unique_ptr<Executable>> executable) {
  RETURN_IF_ERROR(executable.status());
  ASSIGN_OR_RETURN(Platform * platform, se::MultiPlatformManager::PlatformWithName(name));
  return std::make_unique<HostMemoryAdapter>(*platform, *std::move(executable));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> CompileForSimulatorWithHostMemory(std::unique_ptr<HloModule> module,
                                                                              const CompileOptions& options) {
  return Adapt("cuda_sim", CompileForSimulator(std::move(module), options));
}

absl::StatusOr<std::unique_ptr<Executable>> CompileWithHostMemory(std::unique_ptr<HloModule> module,
                                                                  const CompileOptions& options) {
  return Adapt("cuda", Compile(std::move(module), options));
}

}  // namespace xla::gpu
