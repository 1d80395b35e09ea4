// Takes the steps of an exported program. runtime.bzl makes it and all that it calls into objects for a C linker.
#include <dlfcn.h>

#include <atomic>
#include <memory>
#include <new>

#include "absl/container/inlined_vector.h"
#include "xla/backends/cpu/runtime/library_kernels.h"
#include "xla/backends/cpu/runtime/steps.h"
#include "xla/base/integers.h"
#include "xla/base/stack.h"
#include "xla/codegen/math_library.h"
#include "xla/executable/calling_convention.h"
#include "xla/export/format.h"
#include "xla/machine/machine.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/thread_pool.h"

// Weak, so that no program needs libdl. One that lacks it cannot unload a library either.
#pragma weak dladdr
#pragma weak dlsym

namespace xla::exported {

using Kernel = absl::Status (*)(const cpu::Step::Action& action, const cpu::LibraryCall& call);

Outcome Run(const Header* header, const CpuFunction* functions, const Kernel* kernels, void* const* pointers,
            const Options* options) noexcept asm(XLA_EXPORT_RUN);

namespace {

constexpr std::atomic<bool> kNeverCancelled{false};

struct Call : CallContext {
  const Header& header;
  const CpuFunction* functions;
  const Kernel* kernels;
  void* const* pointers;
  std::byte* temporaries = nullptr;
  ThreadPool* pool = nullptr;
  uint64_t seed = 0;
  uint64_t seeds_drawn = 0;
  std::byte* locals = nullptr;
  kernels::Part part = {};
  absl::Status error = absl::OkStatus();
};

void* Resolve(const Call& call, cpu::BufferAddress address) {
  if (address.space == cpu::BufferAddress::kTemporary) return call.temporaries + address.index;
  if (address.space == cpu::BufferAddress::kLocal) return call.locals + address.index;
  if (address.space == cpu::BufferAddress::kConstant) return const_cast<char*>(call.header.block()) + address.index;
  return call.pointers[address.index];
}

CallStatus RunStep(CallContext* context, int64_t number) noexcept;

CallStatus Take(Call& call, const cpu::Step& step) {
  const char* block = call.header.block();
  if (const auto* loop = std::get_if<cpu::step::ParallelLoop>(&step.action)) {
    call.error = cpu::RunParallelLoop(*loop, loop->body.In(block), step.buffers.In(block)[0].index, call, &RunStep);
    return call.error.ok() ? CallStatus::kOk : CallStatus::kFailed;
  }
  if (const auto* concurrent = std::get_if<cpu::step::Concurrent>(&step.action)) {
    call.error = cpu::RunConcurrently(concurrent->members.In(block), call, &RunStep);
    return call.error.ok() ? CallStatus::kOk : CallStatus::kFailed;
  }
  absl::InlinedVector<void*, 32> buffers;
  for (const cpu::BufferAddress address : step.buffers.In(block)) buffers.push_back(Resolve(call, address));
  const auto call_function = [&](int function, auto... arguments) {
    return call.functions[function](&call, arguments...);
  };
  if (const auto* function = std::get_if<cpu::step::CallFunction>(&step.action)) {
    return cpu::RunTasks(*function, call, call.pool, call.part, [&](int64_t begin, int64_t end) {
      return call_function(function->function, buffers.data(), begin, end);
    });
  }
  if (const auto* copy = std::get_if<cpu::step::Copy>(&step.action)) {
    cpu::CopyInParallel(buffers[0], buffers[1], copy->bytes, call.pool);
  } else if (std::holds_alternative<cpu::step::Seed>(step.action)) {
    *static_cast<uint64_t*>(buffers[0]) = cpu::NthSeed(call.seed, call.seeds_drawn++);
  } else if (step.library_kernel() < 0) {
    call.error = absl::InternalError("");
  } else {
    call.error = call.kernels[step.library_kernel()](
        step.action, {block, buffers, call.pool, call.part, call.header.flush_subnormals != 0, call_function});
  }
  return call.error.ok() ? CallStatus::kOk : CallStatus::kFailed;
}

// Generated code has no unwind tables, so no exception may leave this.
CallStatus RunStep(CallContext* context, int64_t number) noexcept {
  Call& call = *static_cast<Call*>(context);
  try {
    return Take(call, call.header.steps.In(call.header.block())[number]);
  } catch (const std::bad_alloc&) {
    call.error = absl::ResourceExhaustedError("");
    return CallStatus::kFailed;
  }
}

// Worker threads never end, so a shared library that holds their code must stay in memory.
ThreadPool& PinAndStartPool() {
  // Naming dlopen would make the linker warn about a static program.
  const auto open = &dlsym ? reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_DEFAULT, "dlopen")) : nullptr;
  if (Dl_info library{}; open && dladdr(&kNeverCancelled, &library)) {
    open(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
  return ThreadPool::Default();
}

ThreadPool* PoolFor(const Options& options) {
  if (options.single_threaded) return nullptr;
  static ThreadPool& pool = PinAndStartPool();
  return &pool;
}

Outcome RunPlan(Call& call, const Options& options) {
  const Header& plan = call.header;
  if (!CpuMachines()[plan.target].runs_on_host()) return Outcome::kUnsupportedCpu;
  std::unique_ptr<std::byte[]> own;
  if (!options.workspace && plan.workspace_bytes > 0) {
    own = std::make_unique_for_overwrite<std::byte[]>(plan.workspace_bytes);
  }
  const auto workspace = reinterpret_cast<intptr_t>(own ? own.get() : options.workspace);
  call.temporaries = reinterpret_cast<std::byte*>(RoundUp(workspace, kAlignment));
  call.pool = PoolFor(options);
  call.seed = options.seed;
  const ScopedFloatMode mode(plan.flush_subnormals != 0);
  for (const int step : plan.main.In(plan.block())) {
    if (RunStep(&call, step) != CallStatus::kOk)
      return call.error.code() == absl::StatusCode::kResourceExhausted ? Outcome::kOutOfMemory : Outcome::kFailed;
  }
  return Outcome::kOk;
}

}  // namespace

Outcome Run(const Header* header, const CpuFunction* functions, const Kernel* kernels, void* const* pointers,
            const Options* options) noexcept {
  Call call = {{&kNeverCancelled, &RunStep, &ApplyMath}, *header, functions, kernels, pointers};
  try {
    return WithLargeStack([&] { return RunPlan(call, options ? *options : Options{}); });
  } catch (const std::bad_alloc&) {
    return Outcome::kOutOfMemory;
  }
}

}  // namespace xla::exported
