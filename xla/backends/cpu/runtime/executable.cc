#include "xla/backends/cpu/runtime/executable.h"

#include <utility>

#include "absl/container/inlined_vector.h"
#include "xla/backends/cpu/runtime/library_kernels.h"
#include "xla/backends/cpu/runtime/steps.h"
#include "xla/base/status.h"
#include "xla/codegen/machine_code.h"
#include "xla/codegen/math_library.h"
#include "xla/collectives/communicator.h"
#include "xla/executable/calling_convention.h"
#include "xla/executable/run_observer.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/thread_pool.h"

namespace xla::cpu {
namespace {

class CpuExecutable : public Executable {
 public:
  CpuExecutable(ExecutableInfo info, CompiledProgram program, std::vector<HostCallTarget> sites)
      : Executable(std::move(info)), program_(std::move(program)), sites_(std::move(sites)) {}

  absl::Status Load() {
    functions_.resize(plan_.function_names.size());
    for (const ObjectFile& object : program_.objects) {
      ASSIGN_OR_RETURN(code_.emplace_back(), LoadedCode::Load({&object.bytes, 1}));
      for (size_t i = 0; i < object.symbols.size(); ++i) {
        ASSIGN_OR_RETURN(void* address, code_.back()->Find(object.symbols[i]));
        functions_[object.functions[i]] = reinterpret_cast<CpuFunction>(address);
      }
    }
    for (const Step& step : plan_.steps) {
      kernels_.push_back(step.kind == Step::kLibrary ? FindLibraryKernel(step.target) : nullptr);
      if (step.kind == Step::kLibrary && !kernels_.back()) return Internal("there is no kernel named ", step.target);
    }
    return absl::OkStatus();
  }

  absl::Status Run(const RunContext& context, absl::Span<void* const> arguments,
                   absl::Span<void* const> results) const override {
    const ScopedFloatMode mode(plan_.flush_subnormals);
    Call call = {{context.cancelled, &RunStep, &ApplyMath}, this, context, arguments, results};
    if (context.observer) {
      call.run_step = &RunObservedStep;
      call.marks = context.observer->marks();
    }
    for (int step : plan_.main) {
      const CallStatus status =
          context.cancelled->load(std::memory_order_relaxed) ? CallStatus::kCancelled : call.run_step(&call, step);
      if (status == CallStatus::kCancelled)
        return absl::CancelledError(absl::StrCat("the run of ", info().name, " was cancelled"));
      if (status == CallStatus::kFailed) return call.error;
    }
    return absl::OkStatus();
  }

  std::string SaveCode() const override { return ToBytes(program_); }

 private:
  struct Call : CallContext {
    const CpuExecutable* executable;
    const RunContext& run;
    absl::Span<void* const> arguments;
    absl::Span<void* const> results;
    absl::Status error = absl::OkStatus();
    uint64_t seeds_drawn = 0;
  };

  void* Resolve(const Call& call, BufferAddress address) const {
    switch (address.space) {
      case BufferAddress::kTemporary:
        return static_cast<std::byte*>(call.run.temporaries) + address.index;
      case BufferAddress::kArgument:
        return call.arguments[address.index];
      case BufferAddress::kResult:
        return call.results[address.index];
      default:
        return const_cast<std::byte*>(plan_.constants[address.index].untyped_data());
    }
  }

  // Generated code has no unwind tables, so no exception may leave this.
  static CallStatus RunStep(CallContext* context, int64_t number) noexcept {
    Call& call = *static_cast<Call*>(context);
    const CpuExecutable& self = *call.executable;
    const Step& step = self.plan_.steps[number];
    try {
      absl::InlinedVector<void*, 32> buffers(step.buffers.size());
      for (size_t i = 0; i < buffers.size(); ++i) buffers[i] = self.Resolve(call, step.buffers[i]);
      if (step.kind == Step::kFunction) {
        return RunTasks(self.functions_[step.function], &call, buffers.data(), step.tasks, step.one_call_per_thread,
                        *call.run.thread_pool);
      }
      call.error = self.RunService(call, number, buffers);
    } catch (const std::bad_alloc&) {
      call.error = absl::ResourceExhaustedError("out of memory");
    } catch (const std::exception& exception) {
      call.error = Internal("a call from ", self.info().name, " threw an exception: ", exception.what());
    }
    return call.error.ok() ? CallStatus::kOk : CallStatus::kFailed;
  }

  static CallStatus RunObservedStep(CallContext* context, int64_t number) noexcept {
    RunObserver& observer = *static_cast<Call*>(context)->run.observer;
    observer.BeginStep(number);
    const CallStatus status = RunStep(context, number);
    observer.EndStep();
    return status;
  }

  absl::Status RunService(Call& call, int64_t number, absl::Span<void* const> buffers) const {
    const Step& step = plan_.steps[number];
    if (step.kind == Step::kLibrary) {
      return kernels_[number](
          {step.config, buffers, call.run.thread_pool, &call, step.function < 0 ? nullptr : functions_[step.function]});
    }
    if (step.kind == Step::kSeed) {
      *static_cast<uint64_t*>(buffers[0]) = NthSeed(call.run.seed, call.seeds_drawn++);
      return absl::OkStatus();
    }
    if (step.kind == Step::kCollective) {
      if (!call.run.communicator) return absl::FailedPreconditionError("this run has no other devices");
      return WithPrefix(
          call.run.communicator->Run(Collective(step.config), buffers.front(), buffers.back(), *call.run.thread_pool),
          step.target, ": ");
    }
    if (step.kind == Step::kCopy) {
      CopyInParallel(buffers[0], buffers[1], step.config[0], *call.run.thread_pool);
      return absl::OkStatus();
    }
    const HostCallTarget& site = sites_[step.config[0]];
    const absl::Span<void* const> operands = buffers.first(step.config[1]);
    const absl::Span<void* const> results = buffers.subspan(step.config[1]);
    if (step.kind == Step::kCustomCall) return std::get<CustomCall>(site).Run(call.run, operands, results);
    if (!call.run.feeds) return absl::FailedPreconditionError("this run has no infeed or outfeed");
    // The last leaf is the token.
    return step.kind == Step::kInfeed
               ? call.run.feeds->Infeed(std::get<Shape>(site), results.first(results.size() - 1))
               : call.run.feeds->Outfeed(std::get<Shape>(site), operands.first(operands.size() - 1));
  }

  const CompiledProgram program_;
  const Plan& plan_ = program_.plan;
  std::vector<HostCallTarget> sites_;
  std::vector<std::unique_ptr<LoadedCode>> code_;
  std::vector<CpuFunction> functions_;
  std::vector<LibraryKernel> kernels_;  // By step.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(ExecutableInfo info, CompiledProgram program,
                                                           std::vector<HostCallTarget> sites) {
  info.temporary_bytes = program.plan.temporary_bytes;
  info.largest_temporaries = program.plan.largest_temporaries;
  info.is_brief = program.is_brief;
  info.is_short = program.is_short;
  for (const ObjectFile& object : program.objects) info.code_bytes += std::ssize(object.bytes);
  auto executable = std::make_unique<CpuExecutable>(std::move(info), std::move(program), std::move(sites));
  RETURN_IF_ERROR(executable->Load());
  return executable;
}

}  // namespace xla::cpu
