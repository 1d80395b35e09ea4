#include "xla/backends/cpu/runtime/executable.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "xla/backends/cpu/runtime/library_kernels.h"
#include "xla/backends/cpu/runtime/steps.h"
#include "xla/base/status.h"
#include "xla/codegen/machine_code.h"
#include "xla/codegen/math_library.h"
#include "xla/collectives/communicator.h"
#include "xla/executable/calling_convention.h"
#include "xla/executable/run_observer.h"
#include "xla/kernels/small_matrices.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/thread_pool.h"

namespace xla::cpu {
namespace {

class CpuExecutable : public Executable {
 public:
  CpuExecutable(ExecutableInfo info, CompiledProgram program, InterpretedCode interpreted,
                std::vector<HostCallTarget> sites)
      : Executable(std::move(info)),
        program_(std::move(program)),
        sites_(std::move(sites)),
        functions_(std::make_shared<Functions>(plan_.function_names.size(), std::move(interpreted))) {}

  absl::Status Load() { return functions_->Load(program_.objects); }

  absl::Status Run(const RunContext& context, absl::Span<void* const> arguments,
                   absl::Span<void* const> results) const override {
    functions_->CountRun();
    const ScopedFloatMode mode(plan_.flush_subnormals);
    Call call = {{context.cancelled, &RunStep, &ApplyMath}, this, context, arguments, results, context.thread_pool};
    const bool is_traced = Trace::IsOn();
    const int64_t start = is_traced ? Trace::Now() : 0;
    const absl::Cleanup trace_run = [&] {
      if (is_traced) Trace::Record(info().name, {info().name}, start);
    };
    if (context.observer || is_traced) call.run_step = &RunObservedStep;
    if (context.observer) call.marks = context.observer->marks();
    for (int step : plan_[plan_.main]) {
      const CallStatus status =
          context.cancelled->load(std::memory_order_relaxed) ? CallStatus::kCancelled : call.run_step(&call, step);
      if (status == CallStatus::kCancelled)
        return absl::CancelledError(absl::StrCat("the run of ", info().name, " was cancelled"));
      if (status == CallStatus::kFailed) return call.error;
    }
    return absl::OkStatus();
  }

  std::string SaveCode() const override {
    const absl::StatusOr<std::vector<ObjectFile>> rest = functions_->CompileTheRest();
    if (!rest.ok()) return {};
    CompiledProgram whole = program_;
    whole.objects.insert(whole.objects.end(), rest->begin(), rest->end());
    return ToBytes(whole);
  }

 private:
  struct Call : CallContext {
    const CpuExecutable* executable;
    const RunContext& run;
    absl::Span<void* const> arguments;
    absl::Span<void* const> results;
    ThreadPool* pool;
    std::byte* locals = nullptr;
    kernels::Part part = {};
    absl::Span<RunObserver::Member> members = {};  // Of the concurrent step at hand, if it is observed.
    absl::Status error = absl::OkStatus();
    uint64_t seeds_drawn = 0;
  };

  void* Resolve(const Call& call, BufferAddress address) const {
    switch (address.space) {
      case BufferAddress::kTemporary:
        return static_cast<std::byte*>(call.run.temporaries) + address.index;
      case BufferAddress::kLocal:
        return call.locals + address.index;
      case BufferAddress::kArgument:
        return call.arguments[address.index];
      case BufferAddress::kResult:
        return call.results[address.index];
      default:
        return const_cast<std::byte*>(plan_.constants[address.index].untyped_data());
    }
  }

  static CallStatus Outcome(const Call& call) {
    return !call.error.ok() ? CallStatus::kFailed : call.cancelled->load() ? CallStatus::kCancelled : CallStatus::kOk;
  }

  // Generated code has no unwind tables, so no exception may leave this.
  static CallStatus RunStep(CallContext* context, int64_t number) noexcept {
    Call& call = *static_cast<Call*>(context);
    const CpuExecutable& self = *call.executable;
    const Step& step = self.plan_[self.plan_.steps][number];
    try {
      const absl::Span<const BufferAddress> addresses = self.plan_[step.buffers];
      if (const auto* loop = std::get_if<step::ParallelLoop>(&step.action)) {
        call.error = RunParallelLoop(*loop, self.plan_[loop->body], addresses[0].index, call, &RunStep);
        return Outcome(call);
      }
      if (const auto* concurrent = std::get_if<step::Concurrent>(&step.action)) {
        call.error = RunConcurrently(self.plan_[concurrent->members], call,
                                     call.members.empty() ? &RunStep : &RunObservedMember);
        return Outcome(call);
      }
      absl::InlinedVector<void*, 32> buffers(addresses.size());
      for (size_t i = 0; i < buffers.size(); ++i) buffers[i] = self.Resolve(call, addresses[i]);
      if (const auto* function = std::get_if<step::CallFunction>(&step.action)) {
        return RunTasks(*function, call, call.pool, call.part, [&](int64_t begin, int64_t end) {
          return self.functions_->Call(function->function, &call, buffers.data(), begin, end);
        });
      }
      call.error = self.Take(call, step.action, buffers);
    } catch (const std::bad_alloc&) {
      call.error = absl::ResourceExhaustedError("out of memory");
    } catch (const std::exception& exception) {
      call.error = Internal("a call from ", self.info().name, " threw an exception: ", exception.what());
    }
    return call.error.ok() ? CallStatus::kOk : CallStatus::kFailed;
  }

  static CallStatus RunObservedStep(CallContext* context, int64_t number) noexcept {
    Call& call = *static_cast<Call*>(context);
    const Plan& plan = call.executable->plan_;
    std::vector<RunObserver::Member> members;
    if (const auto* concurrent = std::get_if<step::Concurrent>(&plan[plan.steps][number].action)) {
      for (const step::Concurrent::Member& member : plan[concurrent->members]) members.push_back({member.step, 0});
    }
    call.members = absl::MakeSpan(members);
    const int64_t start = Trace::IsOn() ? Trace::Now() : 0;
    if (call.run.observer) call.run.observer->BeginStep(number);
    const CallStatus status = RunStep(context, number);
    if (call.run.observer) call.run.observer->EndStep(members);
    if (start && members.empty()) Trace::Record(call.executable->info().name, plan.labels[number], start);
    return status;
  }

  // On any thread.
  static CallStatus RunObservedMember(CallContext* context, int64_t number) noexcept {
    Call& call = *static_cast<Call*>(context);
    RunObserver::Member& member = *std::ranges::find(call.members, number, &RunObserver::Member::step);
    call.run_step = &RunStep;
    const int64_t start = Trace::Now();
    const CallStatus status = RunStep(context, number);
    std::atomic_ref(member.busy_time).fetch_add(Trace::Now() - start, std::memory_order_relaxed);
    if (Trace::IsOn()) Trace::Record(call.executable->info().name, call.executable->plan_.labels[number], start);
    return status;
  }

  absl::Status Take(Call& call, const Step::Action& action, absl::Span<void* const> buffers) const {
    const RunContext& run = call.run;
    if (const auto* copy = std::get_if<step::Copy>(&action)) {
      CopyInParallel(buffers[0], buffers[1], copy->bytes, call.pool);
    } else if (std::holds_alternative<step::Seed>(action)) {
      *static_cast<uint64_t*>(buffers[0]) = NthSeed(run.seed, call.seeds_drawn++);
    } else if (std::holds_alternative<step::DeviceId>(action)) {
      *static_cast<uint32_t*>(buffers[0]) = run.communicator ? run.communicator->number() : 0;
    } else if (const auto* host = std::get_if<step::HostCall>(&action)) {
      return CallHost(*host, run, buffers);
    } else if (const auto* with_others = std::get_if<step::Communicate>(&action)) {
      if (!run.communicator) return absl::FailedPreconditionError("this run has no other devices");
      const Collective collective(plan_[with_others->collective]);
      return WithPrefix(run.communicator->Run(collective, buffers[0], buffers[1], *run.thread_pool),
                        std::string_view(plan_[with_others->place].data(), with_others->place.size), ": ");
    } else if (const auto* matrices = std::get_if<step::Matrices>(&action)) {
      return kernels::RunOnMatrices({.thread_pool = call.pool}, *matrices, buffers.data());
    } else if (const auto* product = std::get_if<step::SparseProduct>(&action)) {
      kernels::MultiplySparse({.thread_pool = call.pool}, *product, buffers.data());
    } else {
      const auto call_function = [&](int function, auto... arguments) {
        return functions_->Call(function, &call, arguments...);
      };
      const LibraryCall arguments = {plan_.block.data(),     buffers,      call.pool, call.part,
                                     plan_.flush_subnormals, call_function};
      const auto run_kernel = [&](const auto& step) {
        if constexpr (requires { RunKernel(step, arguments); }) return RunKernel(step, arguments);
        return absl::InternalError("no kernel takes this step");
      };
      return std::visit(run_kernel, action);
    }
    return absl::OkStatus();
  }

  absl::Status CallHost(const step::HostCall& host, const RunContext& run, absl::Span<void* const> buffers) const {
    const HostCallTarget& site = sites_[host.site];
    const absl::Span<void* const> operands = buffers.first(host.operands), results = buffers.subspan(host.operands);
    if (host.opcode == HloOpcode::kCustomCall) return std::get<CustomCall>(site).Run(run, operands, results);
    if (!run.feeds) return absl::FailedPreconditionError("this run has no infeed or outfeed");
    // The last leaf is the token.
    return host.opcode == HloOpcode::kInfeed
               ? run.feeds->Infeed(std::get<Shape>(site), results.first(results.size() - 1))
               : run.feeds->Outfeed(std::get<Shape>(site), operands.first(operands.size() - 1));
  }

  const CompiledProgram program_;
  const Plan& plan_ = program_.plan;
  std::vector<HostCallTarget> sites_;
  std::shared_ptr<Functions> functions_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(ExecutableInfo info, CompiledProgram program,
                                                           InterpretedCode interpreted,
                                                           std::vector<HostCallTarget> sites) {
  info.temporary_bytes = program.plan.temporary_bytes;
  info.largest_temporaries = program.plan.largest_temporaries;
  info.is_brief = program.is_brief;
  info.is_short = program.is_short;
  for (const ObjectFile& object : program.objects) info.code_bytes += std::ssize(object.bytes);
  auto executable =
      std::make_unique<CpuExecutable>(std::move(info), std::move(program), std::move(interpreted), std::move(sites));
  RETURN_IF_ERROR(executable->Load());
  return executable;
}

}  // namespace xla::cpu
