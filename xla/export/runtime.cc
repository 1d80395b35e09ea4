// Takes the steps of an exported program. runtime.bzl makes it and all that it calls into one object for a C linker.
#include <dlfcn.h>

#include <atomic>
#include <memory>
#include <new>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "xla/backends/cpu/runtime/library_kernels.h"
#include "xla/backends/cpu/runtime/steps.h"
#include "xla/base/integers.h"
#include "xla/base/stack.h"
#include "xla/codegen/math_library.h"
#include "xla/machine/machine.h"
#include "xla/executable/calling_convention.h"
#include "xla/export/format.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/thread_pool.h"

// Weak, so that no program needs libdl. One that lacks it cannot unload a library either.
#pragma weak dladdr
#pragma weak dlsym

namespace xla::exported {

using KernelFinder = cpu::LibraryKernel (*)(std::string_view target);

// A program without library calls does not name the first, so a linker can leave the kernels out.
cpu::LibraryKernel FindKernel(std::string_view target) asm(XLA_EXPORT_FIND_KERNEL);
Outcome Run(const std::byte* block, const CpuFunction* functions, KernelFinder find_kernel, void* const* pointers,
            const Options* options) noexcept asm(XLA_EXPORT_RUN);

namespace {

constexpr std::atomic<bool> kNeverCancelled{false};

struct Call : CallContext {
  const std::byte* block;
  const CpuFunction* functions;
  KernelFinder find_kernel;
  void* const* pointers;
  std::byte* temporaries = nullptr;
  ThreadPool* pool = nullptr;
  uint64_t seed = 0;
  uint64_t seeds_drawn = 0;
  Outcome failure = Outcome::kFailed;
};

const Plan& PlanOf(const std::byte* block) { return *reinterpret_cast<const Plan*>(block); }

void* Resolve(const Call& call, Address address) {
  if (address.space == Address::kCaller) return call.pointers[address.index];
  return (address.space == Address::kTemporary ? call.temporaries : const_cast<std::byte*>(call.block)) + address.index;
}

CallStatus Fail(Call& call, Outcome failure) {
  call.failure = failure;
  return CallStatus::kFailed;
}

CallStatus Take(Call& call, const Step& step) {
  absl::InlinedVector<void*, 32> buffers;
  for (const Address address : step.buffers.In(call.block)) buffers.push_back(Resolve(call, address));
  const CpuFunction function = step.function < 0 ? nullptr : call.functions[step.function];
  const IntSpan config = step.config.In(call.block);
  switch (step.kind) {
    case Step::kFunction:
      return cpu::RunTasks(function, &call, buffers.data(), step.tasks, step.one_call_per_thread, *call.pool);
    case Step::kLibrary: {
      const absl::Span<const char> target = step.target.In(call.block);
      const absl::Status status =
          call.find_kernel({target.data(), target.size()})({config, buffers, call.pool, &call, function});
      if (status.ok()) break;
      return Fail(call,
                  status.code() == absl::StatusCode::kResourceExhausted ? Outcome::kOutOfMemory : Outcome::kFailed);
    }
    case Step::kSeed:
      *static_cast<uint64_t*>(buffers[0]) = cpu::NthSeed(call.seed, call.seeds_drawn++);
      break;
    case Step::kCopy:
      cpu::CopyInParallel(buffers[0], buffers[1], config[0], *call.pool);
      break;
  }
  return CallStatus::kOk;
}

// Generated code has no unwind tables, so no exception may leave this.
CallStatus RunStep(CallContext* context, int64_t number) noexcept {
  Call& call = *static_cast<Call*>(context);
  try {
    return Take(call, PlanOf(call.block).steps.In(call.block)[number]);
  } catch (const std::bad_alloc&) {
    return Fail(call, Outcome::kOutOfMemory);
  }
}

bool HostCanRun(int64_t target) {
  // A Target::Kind is the place of its instruction set in that list.
  static const int64_t count = std::ssize(HostInstructionSets());
  return target < count;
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

ThreadPool& PoolFor(const Options& options) {
  if (!options.single_threaded) {
    static ThreadPool& pool = PinAndStartPool();
    return pool;
  }
  static auto* const without_workers = new ThreadPool(1);
  return *without_workers;
}

Outcome RunPlan(Call& call, const Options& options) {
  const Plan& plan = PlanOf(call.block);
  if (!HostCanRun(plan.target)) return Outcome::kUnsupportedCpu;
  std::unique_ptr<std::byte[]> own;
  if (!options.workspace && plan.workspace_bytes > 0) {
    own = std::make_unique_for_overwrite<std::byte[]>(plan.workspace_bytes);
  }
  const auto workspace = reinterpret_cast<intptr_t>(own ? own.get() : options.workspace);
  call.temporaries = reinterpret_cast<std::byte*>(RoundUp(workspace, kAlignment));
  call.pool = &PoolFor(options);
  call.seed = options.seed;
  const ScopedFloatMode mode(plan.flush_subnormals != 0);
  for (const int64_t step : plan.main.In(call.block)) {
    if (RunStep(&call, step) != CallStatus::kOk) return call.failure;
  }
  return Outcome::kOk;
}

}  // namespace

cpu::LibraryKernel FindKernel(std::string_view target) { return cpu::FindLibraryKernel(target); }

Outcome Run(const std::byte* block, const CpuFunction* functions, KernelFinder find_kernel, void* const* pointers,
            const Options* options) noexcept {
  Call call = {{&kNeverCancelled, &RunStep, &ApplyMath}, block, functions, find_kernel, pointers};
  try {
    return WithLargeStack([&] { return RunPlan(call, options ? *options : Options{}); });
  } catch (const std::bad_alloc&) {
    return Outcome::kOutOfMemory;
  }
}

}  // namespace xla::exported
