#include "xla/backends/cuda/runtime/executable.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "xla/backends/cuda/runtime/bound_plan.h"
#include "xla/backends/cuda/runtime/graph_cache.h"
#include "xla/backends/cuda/runtime/platform.h"
#include "xla/base/status.h"
#include "xla/runtime/stream.h"

namespace xla::gpu {
namespace {

// What has been launched cannot be cancelled, so a counted loop stays at most twice this far ahead of the device.
constexpr int64_t kTripsAhead = 16;
constexpr size_t kDriverLogBytes = 4096;

using Pointers = absl::Span<void* const>;

// What an executable keeps on one device.
class Residence {
 public:
  Residence(Context& context, const BoundPlan& plan) : context_(context), graphs_(plan.graph_count) {}
  ~Residence() {
    graphs_.clear();
    if (module_) XLA_CU(context_, cuModuleUnload, module_).IgnoreError();
  }

  absl::Status LoadKernels(const BoundPlan& plan, const std::string& image) {
    if (plan.kernels.empty()) return absl::OkStatus();
    std::string log(kDriverLogBytes, '\0');
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1)};  // NOLINT(performance-no-int-to-ptr)
    CUmodule module = nullptr;
    const absl::Status status =
        XLA_CU(context_, cuModuleLoadDataEx, &module, image.c_str(), std::size(options), options, values);
    if (!status.ok()) return {status.code(), absl::StrCat(status.message(), "\n", log.c_str())};
    module_ = module;
    for (const std::string& kernel : plan.kernels) {
      CUfunction& function = functions_.emplace_back();
      const absl::Status found = XLA_CU(context_, cuModuleGetFunction, &function, module_, kernel.c_str());
      RETURN_IF_ERROR(WithPrefix(found, "kernel ", kernel, ": "));
    }
    return absl::OkStatus();
  }

  absl::Status LoadConstants(const BoundPlan& plan, Device& device) {
    if (plan.constant_bytes == 0) return absl::OkStatus();
    std::vector<std::byte> bytes(plan.constant_bytes);
    for (size_t i = 0; i < plan.constants.size(); ++i) {
      const Literal& constant = plan.constants[i];
      std::copy_n(constant.untyped_data(), constant.shape().bytes(), bytes.data() + plan.constant_offsets[i]);
    }
    const DeviceStream::Scope at_once(nullptr);  // Every stream will read them.
    ASSIGN_OR_RETURN(constants_,
                     CopyToDevice(device, std::make_shared<const Shape>(U8, Ints{plan.constant_bytes}), bytes.data()));
    return absl::OkStatus();
  }

  CUfunction function(int number) const { return functions_[number]; }
  std::byte* constants() const { return constants_ ? static_cast<std::byte*>(constants_->data()) : nullptr; }
  GraphCache& graphs(int number) { return graphs_[number]; }

 private:
  Context& context_;
  CUmodule module_ = nullptr;
  std::vector<CUfunction> functions_;
  BufferRef constants_;
  std::vector<GraphCache> graphs_;
};

// One run.
class Launcher {
 public:
  Launcher(const std::string& name, const BoundPlan& plan, Residence& residence, GpuStream& stream,
           const RunContext& run, Pointers arguments, Pointers results)
      : name_(name),
        plan_(plan),
        residence_(residence),
        stream_(stream),
        run_(run),
        arguments_(arguments),
        results_(results) {}

  absl::Status RunSequence(int number) {
    RETURN_IF_ERROR(CheckCancelled());
    for (const Operation& operation : plan_.sequences[number]) {
      RETURN_IF_ERROR(std::visit([this](const auto& each) { return Run(each); }, operation));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckCancelled() const {
    if (!run_.cancelled->load(std::memory_order_relaxed)) return absl::OkStatus();
    return absl::CancelledError(absl::StrCat("the run of ", name_, " was cancelled"));
  }

  void* Resolve(BufferAddress address) const {
    switch (address.space) {
      case BufferAddress::kTemporary:
        return static_cast<std::byte*>(run_.temporaries) + address.index;
      case BufferAddress::kArgument:
        return arguments_[address.index];
      case BufferAddress::kResult:
        return results_[address.index];
      default:
        return residence_.constants() + plan_.constant_offsets[address.index];
    }
  }

  CUdeviceptr OnDevice(BufferAddress address) const { return DevicePointer(Resolve(address)); }

  absl::Status Put(const BoundLaunch& bound, CUstream target) {
    const Launch& launch = bound.launch;
    absl::InlinedVector<uint64_t, 16> values;
    for (BufferAddress buffer : launch.buffers) values.push_back(OnDevice(buffer));
    values.insert(values.end(), launch.scalars.begin(), launch.scalars.end());
    absl::InlinedVector<void*, 16> parameters;
    for (uint64_t& value : values) parameters.push_back(&value);
    const absl::Status status =
        XLA_CU(context_, cuLaunchKernel, residence_.function(bound.kernel), launch.blocks[0], launch.blocks[1],
               launch.blocks[2], launch.threads[0], launch.threads[1], launch.threads[2], /*dynamic_shared_bytes=*/0,
               target, parameters.data(), nullptr);
    return WithPrefix(status, "kernel ", launch.kernel, ": ");
  }

  absl::Status Put(const Copy& copy, CUstream target) {
    // The two sides of an alias have different names.
    if (Resolve(copy.to) == Resolve(copy.from)) return absl::OkStatus();
    return XLA_CU(context_, cuMemcpyDtoDAsync, OnDevice(copy.to), OnDevice(copy.from), copy.bytes, target);
  }

  absl::Status Put(const BoundCall& bound, CUstream target) {
    absl::InlinedVector<void*, 4> arrays;
    for (BufferAddress buffer : bound.buffers) arrays.push_back(Resolve(buffer));
    return context_.Within([&] { return bound.call->Launch(stream_, target, arrays); });
  }

  absl::Status Run(const Segment& segment) {
    const auto launch = [&](CUstream target) -> absl::Status {
      for (int64_t repeat = 0; repeat < segment.repeats; ++repeat) {
        for (const Segment::Action& action : segment.actions) {
          RETURN_IF_ERROR(std::visit([&](const auto& each) { return Put(each, target); }, action));
        }
      }
      return absl::OkStatus();
    };
    if (segment.graph < 0) return launch(stream_.handle());
    absl::InlinedVector<void*, 16> addresses;
    for (BufferAddress base : segment.bases) addresses.push_back(Resolve(base));
    return residence_.graphs(segment.graph).Launch(stream_, addresses, launch);
  }

  absl::Status Run(const Seed& step) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // Odd, so the seeds of a run never repeat.
    const uint64_t seed = run_.seed + kGoldenRatio * seeds_drawn_++;
    RETURN_IF_ERROR(XLA_CU(context_, cuMemsetD32Async, OnDevice(step.to), seed, 1, stream_.handle()));
    return XLA_CU(context_, cuMemsetD32Async, OnDevice(step.to) + 4, seed >> 32, 1, stream_.handle());
  }

  // Both ways wait for the stream, so that a loop holds only one block of pinned memory.
  absl::Status Exchange(absl::Span<const HostCall::Leaf> leaves, std::byte* block, bool is_upload) {
    absl::Status status;
    bool has_copied = false;
    for (const HostCall::Leaf& leaf : leaves) {
      if (leaf.bytes == 0) continue;
      has_copied = true;
      const CUdeviceptr device = OnDevice(leaf.address);
      std::byte* host = block + leaf.offset;
      status.Update(is_upload ? XLA_CU(context_, cuMemcpyHtoDAsync, device, host, leaf.bytes, stream_.handle())
                              : XLA_CU(context_, cuMemcpyDtoHAsync, host, device, leaf.bytes, stream_.handle()));
    }
    if (has_copied) status.Update(stream_.Synchronize());
    return status;
  }

  absl::Status Run(const HostCall& call) {
    ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> block, context_.AllocatePinned(call.bytes));
    RETURN_IF_ERROR(Exchange(call.operands, block.get(), /*is_upload=*/false));
    RETURN_IF_ERROR(CheckCancelled());
    absl::InlinedVector<void*, 8> operands;
    absl::InlinedVector<void*, 8> results;
    for (const HostCall::Leaf& leaf : call.operands) operands.push_back(block.get() + leaf.offset);
    for (const HostCall::Leaf& leaf : call.results) results.push_back(block.get() + leaf.offset);
    RETURN_IF_ERROR(RunOnHost(call, operands, results));
    return Exchange(call.results, block.get(), /*is_upload=*/true);
  }

  absl::Status RunOnHost(const HostCall& call, Pointers operands, Pointers results) const {
    if (const auto* custom = std::get_if<CustomCall>(&call.site)) {
      const DeviceStream::Scope no_stream(nullptr);  // It may run other programs.
      RunContext on_host = run_;
      on_host.stream = nullptr;
      on_host.temporaries = nullptr;
      return custom->Run(on_host, operands, results);
    }
    const auto* shape = std::get_if<Shape>(&call.site);
    if (!shape) return Unimplemented("a GPU cannot run ", OpcodeName(call.opcode));
    if (!run_.feeds) return absl::FailedPreconditionError("this run has no infeed or outfeed");
    // The last leaf is the token.
    return call.opcode == HloOpcode::kInfeed ? run_.feeds->Infeed(*shape, results.first(results.size() - 1))
                                             : run_.feeds->Outfeed(*shape, operands.first(operands.size() - 1));
  }

  // A pred or an s32.
  absl::StatusOr<int32_t> Read(BufferAddress address, int64_t bytes) {
    if (!scalar_) {
      ASSIGN_OR_RETURN(scalar_, context_.AllocatePinned(sizeof(int32_t)));
    }
    RETURN_IF_ERROR(Exchange({{address, bytes, 0}}, scalar_.get(), /*is_upload=*/false));
    int32_t value = 0;
    std::memcpy(&value, scalar_.get(), bytes);
    return value;
  }

  absl::Status Run(const While& loop) {
    if (loop.trip_count) return Repeat(loop.body, *loop.trip_count);
    while (true) {
      RETURN_IF_ERROR(RunSequence(loop.condition));
      ASSIGN_OR_RETURN(const int32_t goes_on, Read(loop.predicate, 1));
      if (!goes_on) return absl::OkStatus();
      RETURN_IF_ERROR(RunSequence(loop.body));
    }
  }

  absl::Status Repeat(int body, int64_t trips) {
    Marker behind;
    for (int64_t trip = 0; trip < trips; ++trip) {
      if (trip > 0 && trip % kTripsAhead == 0) {
        if (behind) RETURN_IF_ERROR(context_.Wait(behind));
        ASSIGN_OR_RETURN(behind, context_.Mark(stream_.handle()));
      }
      RETURN_IF_ERROR(RunSequence(body));
    }
    return absl::OkStatus();
  }

  absl::Status Run(const Conditional& choice) {
    ASSIGN_OR_RETURN(int32_t index, Read(choice.selector, choice.selector_is_pred ? 1 : sizeof(int32_t)));
    if (choice.selector_is_pred) index = index ? 0 : 1;
    return RunSequence(index >= 0 && index < std::ssize(choice.branches) ? choice.branches[index]
                                                                         : choice.branches.back());
  }

  const std::string& name_;
  const BoundPlan& plan_;
  Residence& residence_;
  GpuStream& stream_;
  Context& context_ = stream_.context();
  const RunContext& run_;
  const Pointers arguments_;
  const Pointers results_;
  uint64_t seeds_drawn_ = 0;
  std::shared_ptr<std::byte> scalar_;
};

// The positions of the leaves that have memory.
Ints FilledLeaves(const Shape& shape) {
  Ints positions;
  int64_t position = 0;
  for (const Shape& leaf : shape.Leaves()) {
    if (leaf.bytes() > 0) positions.push_back(position);
    ++position;
  }
  return positions;
}

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(ExecutableInfo info, GpuPlatform& platform, BoundPlan plan, std::string image)
      : Executable(std::move(info)),
        platform_(platform),
        plan_(std::move(plan)),
        image_(std::move(image)),
        filled_arguments_(FilledLeaves(Shape(this->info().shape.parameters))),
        filled_results_(FilledLeaves(this->info().shape.result)),
        residences_(platform.VisibleDeviceCount()) {}

  absl::StatusOr<std::shared_ptr<Residence>> ResidenceOn(int ordinal) const {
    RETURN_IF_ERROR(platform_.context(ordinal).CheckProcess());
    const std::lock_guard lock(mutex_);
    if (residences_[ordinal]) return residences_[ordinal];
    auto residence = std::make_shared<Residence>(platform_.context(ordinal), plan_);
    RETURN_IF_ERROR(residence->LoadKernels(plan_, image_));
    RETURN_IF_ERROR(residence->LoadConstants(plan_, platform_.device(ordinal)));
    return residences_[ordinal] = std::move(residence);
  }

  absl::Status Run(const RunContext& context, Pointers arguments, Pointers results) const override {
    RETURN_IF_ERROR(CheckAlignment(context, arguments, results));
    RETURN_IF_ERROR(platform_.FindDevice(context.device_ordinal).status());
    ASSIGN_OR_RETURN(const std::shared_ptr<Residence> residence, ResidenceOn(context.device_ordinal));
    const auto run = [&](GpuStream& stream) {
      stream.HoldObject(residence);
      return Launcher(info().name, plan_, *residence, stream, context, arguments, results).RunSequence(plan_.main);
    };
    if (!context.stream) return platform_.WithStream(context.device_ordinal, run);
    auto* stream = dynamic_cast<GpuStream*>(context.stream);
    if (stream && &stream->context() == &platform_.context(context.device_ordinal)) {
      RETURN_IF_ERROR(run(*stream));
      return context.observer ? stream->Synchronize() : absl::OkStatus();  // Or only the launches would be timed.
    }
    return InvalidArgument(info().name, " cannot run on ", platform_.device(context.device_ordinal).ToString(),
                           " from the queue of another device");
  }

 private:
  // A misaligned access would end all use of the device in this process.
  absl::Status CheckAlignment(const RunContext& context, Pointers arguments, Pointers results) const {
    bool is_aligned = DevicePointer(context.temporaries) % kBufferAlignment == 0;
    for (int64_t leaf : filled_arguments_) is_aligned &= DevicePointer(arguments[leaf]) % kParameterAlignment == 0;
    for (int64_t leaf : filled_results_) is_aligned &= DevicePointer(results[leaf]) % kBufferAlignment == 0;
    if (is_aligned) return absl::OkStatus();
    return InvalidArgument("on a GPU, the arguments of ", info().name, " must be aligned to ", kParameterAlignment,
                           " bytes, and what its allocator gives to ", kBufferAlignment);
  }

  GpuPlatform& platform_;
  const BoundPlan plan_;
  const std::string image_;
  const Ints filled_arguments_;
  const Ints filled_results_;

  mutable std::mutex mutex_;  // Guards the rest.
  mutable std::vector<std::shared_ptr<Residence>> residences_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(const Target& target, ExecutableInfo info, Plan plan,
                                                           std::string image, std::vector<HostCallTarget> sites) {
  info.temporary_bytes = plan.temporary_bytes;
  if (!target.platform) return InvalidArgument("code for no platform cannot be loaded");
  GpuPlatform& platform = *target.platform;
  const int ordinal = CurrentDevice(platform).ordinal();
  ASSIGN_OR_RETURN(BoundPlan bound, Bind(std::move(plan), std::move(sites), platform.context(ordinal)));
  info.is_brief = bound.is_brief;
  info.code_bytes = std::ssize(image);
  auto executable = std::make_unique<GpuExecutable>(std::move(info), platform, std::move(bound), std::move(image));
  // The driver compiles the PTX now, and for any other device when that first runs it.
  RETURN_IF_ERROR(executable->ResidenceOn(ordinal).status());
  return executable;
}

}  // namespace xla::gpu
