#include "xla/backends/cuda/sim/grid.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "xla/base/fiber.h"
#include "xla/runtime/float_mode.h"

namespace xla::gpu::sim {
namespace {

using gpu_on_host::Access;
using gpu_on_host::Space;
using gpu_on_host::SpecialRegister;
using gpu_on_host::WarpOperation;

constexpr int kWarpSize = 32;

struct Region {
  uint64_t start = 0;
  uint64_t bytes = 0;
  char* host = nullptr;  // Of global memory.
  int64_t offset = 0;    // In the block's shared memory, or the thread's local memory.
  Space space = Space::kGlobal;
  bool is_read_only = false;
  bool was_written = false;
  bool was_cached = false;
};

struct Thread {
  enum State : uint8_t { kNew, kReady, kAtBarrier, kInWarpOperation, kExited };
  State state = kNew;
  int16_t number = 0;
  std::array<uint32_t, 3> position = {};
  Continuation continuation;
  Stack* stack = nullptr;
  uint32_t site = 0;  // The barrier, or the WarpOperation, that it waits at.
  uint32_t mask = 0;  // At a barrier, how many threads it is for; 0 for all.
  uint32_t value = 0;
  uint32_t lane_operand = 0;
  uint32_t bounds = 0;
  uint32_t result = 0;
};

// The last read or write of a byte of shared memory.
struct Touch {
  static constexpr int16_t kSeveral = -1;
  uint32_t phase = 0;  // Counts blocks and barriers.
  int16_t thread = 0;
  uint16_t warp_phase = 0;  // Counts bar.warp.sync.
};

// Stacks outlive a launch, since mapping a thousand costs more than most kernels.
constexpr size_t kStackBytes = 576 << 10;  // A thread's arrays are kept elsewhere, so this holds only spilled values.
thread_local std::vector<std::unique_ptr<Stack>> all_stacks;

class Grid;
thread_local Grid* running = nullptr;

// A fault abandons the stack that it happens on, so no frame there may own anything.
class Grid {
 public:
  Grid(const Launch& launch, MemoryFinder find, bool reverse)
      : launch_(launch), kernel_(*launch.kernel), find_(find), reverse_(reverse), arguments_(launch.arguments) {}

  std::optional<Fault> Run() {
    PlaceVariables();
    PlaceArguments();
    if (!fault_) CheckOverlaps();
    if (fault_) return fault_;
    const auto [x, y, z] = launch_.threads;
    threads_.resize(size_t{x} * y * z);
    for (uint32_t i = 0; i < threads_.size(); ++i)
      threads_[i] = {.number = static_cast<int16_t>(i), .position = {i % x, i / x % y, i / x / y}};
    local_.resize(local_bytes_ * (kernel_.synchronizes ? threads_.size() : 1));
    warp_phases_.resize((threads_.size() + kWarpSize - 1) / kWarpSize);
    for (const auto& stack : all_stacks) free_stacks_.push_back(stack.get());
    if (kernel_.synchronizes) {
      ForEachBlock([this] { RunBlock(); });
    } else if (Stack* stack = TakeStack()) {
      Switch(scheduler_, stack->Start([] { running->RunWithoutSwitching(); }));
    }
    return fault_;
  }

  void* Resolve(uint64_t address, uint64_t bytes, Access how) {
    const uint64_t number = gpu_on_host::RegionOf(address);
    if (number >= regions_.size()) return ResolveLoadedPointer(address, bytes, how);
    Region& region = regions_[number];
    const uint64_t offset = address - region.start;
    if (offset > region.bytes || bytes > region.bytes - offset)
      FailAccess(Fault::kIllegalAddress, "out of bounds", address, bytes, how);
    if (address & (how.alignment - 1)) FailAccess(Fault::kMisalignedAddress, "misaligned", address, bytes, how);
    if (how.space != region.space && how.space != Space::kGeneric)
      FailAccess(Fault::kIllegalAddress, "wrong address space", address, bytes, how);
    if (region.space == Space::kLocal) return thread_local_memory_ + region.offset + offset;
    if (region.space == Space::kShared) {
      CheckForRace(region.offset + static_cast<int64_t>(offset), address, bytes, how);
      return &shared_[region.offset + offset];
    }
    region.was_written |= how.writes();
    region.was_cached |= how.kind == Access::kCachedLoad;
    if (region.was_written && (region.is_read_only || region.was_cached)) {
      FailAccess(Fault::kIllegalAddress,
                 region.is_read_only ? "write to read-only memory" : "memory is both written and read as invariant",
                 address, bytes, how);
    }
    return region.host + offset;
  }

  uint32_t ReadRegister(uint32_t number) const {
    if (number == static_cast<uint32_t>(SpecialRegister::kLane)) return thread_->number % kWarpSize;
    if (number == static_cast<uint32_t>(SpecialRegister::kWarpSize)) return kWarpSize;
    const std::array<uint32_t, 3>* groups[] = {&thread_->position, &launch_.threads, &block_, &launch_.blocks};
    return (*groups[number / 3])[number % 3];
  }

  void WaitAtBarrier(uint32_t site, uint32_t count) {
    if (count % kWarpSize != 0 || count > threads_.size()) Fail("a barrier's count is not whole warps of the block");
    thread_->mask = count;
    thread_->site = site;
    Suspend(Thread::kAtBarrier);
  }

  uint32_t WaitForWarp(uint32_t operation, uint32_t mask, uint32_t value, uint32_t lane, uint32_t bounds) {
    Thread& thread = *thread_;
    if (!(mask >> thread.number % kWarpSize & 1)) Fail("a warp operation's mask leaves out the thread that runs it");
    thread.site = operation;
    thread.mask = mask;
    thread.value = value;
    thread.lane_operand = lane;
    thread.bounds = bounds;
    Suspend(Thread::kInWarpOperation);
    return thread.result;
  }

  [[noreturn]] void Fail(const char* reason) {
    Record(Fault::kIllegalInstruction, *thread_, reason);
    Leave();
  }

 private:
  void PlaceVariables() {
    regions_.resize(launch_.module->variables.size() + kernel_.parameters.size());
    // Every array of dynamic size starts at the same place.
    int64_t shared_bytes = launch_.dynamic_shared_bytes;
    for (int number : kernel_.variables) {
      gpu_on_host::Variable& variable = launch_.module->variables[number];
      Region& region = regions_[number];
      region = {.start = gpu_on_host::RegionMiddle(number) + variable.alignment,
                .bytes = static_cast<uint64_t>(variable.is_dynamic ? launch_.dynamic_shared_bytes : variable.bytes),
                .host = variable.contents.data(),
                .space = variable.space,
                .is_read_only = variable.is_constant};
      if (variable.space == Space::kGlobal || variable.is_dynamic) continue;
      int64_t& used = variable.space == Space::kShared ? shared_bytes : local_bytes_;
      region.offset = std::exchange(used, used + variable.bytes);
    }
    shared_.resize(shared_bytes);
    reads_.resize(shared_bytes);
    writes_.resize(shared_bytes);
  }

  Region& ArgumentRegion(size_t i) { return regions_[launch_.module->variables.size() + i]; }

  void PlaceArguments() {
    for (size_t i = 0; i < arguments_.size() && !fault_; ++i) {
      const gpu_on_host::Parameter& parameter = kernel_.parameters[i];
      if (!parameter.is_pointer) continue;
      const uint64_t address = arguments_[i];
      const absl::Span<char> memory = find_(address);
      if (address != 0 && !memory.data()) {
        Refuse(Fault::kIllegalAddress, i, "is not device memory, or has been freed");
      } else if (memory.size() < parameter.dereferenceable) {
        Refuse(Fault::kIllegalAddress, i,
               absl::StrCat("is declared dereferenceable(", parameter.dereferenceable, "), but has ", memory.size(),
                            " bytes"));
      } else if (address % parameter.alignment != 0) {
        Refuse(Fault::kMisalignedAddress, i, absl::StrCat("is declared align ", parameter.alignment, ", but is not"));
      }
      // The low bits stay, and with them the alignment.
      arguments_[i] =
          gpu_on_host::RegionMiddle(static_cast<int64_t>(launch_.module->variables.size() + i)) + address % 4096;
      ArgumentRegion(i) = {.start = arguments_[i],
                           .bytes = parameter.dereferenceable > 0 ? parameter.dereferenceable : memory.size(),
                           .host = memory.data(),
                           .is_read_only = parameter.is_read_only};
    }
  }

  void CheckOverlaps() {
    const auto end_of = [&](size_t i) {
      return launch_.arguments[i] + std::max<int64_t>(kernel_.parameters[i].dereferenceable, 1);
    };
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const gpu_on_host::Parameter& written = kernel_.parameters[i];
      if (!written.is_pointer || written.is_read_only || launch_.arguments[i] == 0) continue;
      for (size_t j = 0; j < arguments_.size(); ++j) {
        const gpu_on_host::Parameter& other = kernel_.parameters[j];
        if (j != i && other.is_pointer && (written.is_noalias || other.is_noalias) &&
            launch_.arguments[i] < end_of(j) && launch_.arguments[j] < end_of(i))
          return Refuse(Fault::kIllegalAddress, i,
                        absl::StrCat("may be written and overlaps argument ", j, ", despite noalias"));
      }
    }
  }

  void Refuse(Fault::Kind kind, size_t argument, std::string_view why) {
    fault_ = {kind, absl::StrCat("kernel ", kernel_.name, ": argument ", argument, " ", why)};
  }

  void Record(Fault::Kind kind, const Thread& thread, std::string_view what) {
    fault_ = {kind, absl::StrCat("kernel ", kernel_.name, ", block (", absl::StrJoin(block_, ","), "), thread (",
                                 absl::StrJoin(thread.position, ","), "): ", what)};
  }

  [[noreturn]] void Leave() {
    Continuation abandoned;
    Switch(abandoned, scheduler_);
    __builtin_unreachable();
  }

  std::string Describe(uint64_t address) const {
    const uint64_t number = gpu_on_host::RegionOf(address);
    if (number >= regions_.size()) return absl::StrCat("address 0x", absl::Hex(address));
    const Region& region = regions_[number];
    const std::vector<gpu_on_host::Variable>& variables = launch_.module->variables;
    const char* space = region.space == Space::kShared ? "shared" : region.space == Space::kLocal ? "local" : "global";
    return absl::StrCat("offset ", static_cast<int64_t>(address - region.start), " of ",
                        number < variables.size() ? absl::StrCat(space, " variable '", variables[number].name, "'")
                                                  : absl::StrCat("argument ", number - variables.size()),
                        ", which has ", region.bytes, " bytes");
  }

  [[noreturn, gnu::cold]] void FailAccess(Fault::Kind kind, const char* what, uint64_t address, uint64_t bytes,
                                          Access how, int other_thread = Touch::kSeveral) {
    Record(kind, *thread_,
           absl::StrCat(what, other_thread >= 0 ? absl::StrCat(" with thread ", other_thread) : "", ": a ",
                        how.writes() ? "write" : "read", " of ", bytes, " bytes aligned to ", how.alignment, " at ",
                        Describe(address)));
    Leave();
  }

  // For an address that the kernel read from memory, or made up.
  void* ResolveLoadedPointer(uint64_t address, uint64_t bytes, Access how) {
    const absl::Span<char> memory = find_(address);
    if (memory.size() < bytes || how.space == Space::kShared || how.space == Space::kLocal)
      FailAccess(Fault::kIllegalAddress, "out of bounds", address, bytes, how);
    if (address & (how.alignment - 1)) FailAccess(Fault::kMisalignedAddress, "misaligned", address, bytes, how);
    return memory.data();
  }

  // Two writes are not compared, since threads may rightly store one value; the order of threads exposes the rest.
  void CheckForRace(int64_t offset, uint64_t address, uint64_t bytes, Access how) {
    if (how.kind == Access::kAtomic || how.kind == Access::kAtomicLoad) return;
    const int warp = thread_->number / kWarpSize;
    const Touch now = {phase_, thread_->number, warp_phases_[warp]};
    const auto is_unordered = [&](Touch earlier) {
      if (earlier.phase != now.phase || earlier.thread == now.thread) return false;
      const bool may_share_warp = earlier.thread == Touch::kSeveral || earlier.thread / kWarpSize == warp;
      return !may_share_warp || earlier.warp_phase == now.warp_phase;
    };
    Touch* same = (how.writes() ? writes_ : reads_).data() + offset;
    const Touch* opposite = (how.writes() ? reads_ : writes_).data() + offset;
    for (uint64_t i = 0; i < bytes; ++i) {
      if (is_unordered(opposite[i])) FailAccess(Fault::kLaunchFailed, "race", address, bytes, how, opposite[i].thread);
      const bool has_other_readers = !how.writes() && is_unordered(same[i]);
      same[i] = now;
      if (has_other_readers) same[i].thread = Touch::kSeveral;
    }
  }

  size_t InOrder(size_t i, size_t count) const { return reverse_ ? count - 1 - i : i; }

  template <typename Body>
  void ForEachBlock(Body body) {
    const auto [x, y, z] = launch_.blocks;
    const uint64_t count = uint64_t{x} * y * z;
    for (uint64_t i = 0; i < count && !fault_; ++i) {
      const uint64_t n = InOrder(i, count);
      block_ = {static_cast<uint32_t>(n % x), static_cast<uint32_t>(n / x % y), static_cast<uint32_t>(n / x / y)};
      std::ranges::fill(shared_, kPoison);
      ++phase_;
      body();
    }
  }

  void Enter(Thread& thread) {
    thread_ = &thread;
    thread_local_memory_ = local_.data() + (kernel_.synchronizes ? thread.number * local_bytes_ : 0);
  }

  void RunThread() {
    std::fill_n(thread_local_memory_, local_bytes_, kPoison);
    kernel_.run(arguments_.data());
  }

  [[noreturn]] void RunWithoutSwitching() {
    ForEachBlock([this] {
      for (size_t i = 0; i < threads_.size(); ++i) {
        Enter(threads_[InOrder(i, threads_.size())]);
        RunThread();
      }
    });
    Leave();
  }

  Stack* TakeStack() {
    if (!free_stacks_.empty()) {
      Stack* stack = free_stacks_.back();
      free_stacks_.pop_back();
      return stack;
    }
    if (std::unique_ptr<Stack> stack = Stack::Make(kStackBytes)) return all_stacks.emplace_back(std::move(stack)).get();
    fault_ = {Fault::kLaunchFailed, absl::StrCat("kernel ", kernel_.name, ": the host has no memory for its stacks")};
    return nullptr;
  }

  void Suspend(Thread::State state) {
    thread_->state = state;
    Switch(thread_->continuation, scheduler_);
  }

  void Resume(Thread& thread) {
    if (thread.state == Thread::kNew) {
      thread.stack = TakeStack();
      if (!thread.stack) return;
      thread.continuation = thread.stack->Start([] {
        running->RunThread();
        running->Suspend(Thread::kExited);
      });
    }
    Enter(thread);
    Switch(scheduler_, thread.continuation);
    if (thread.state == Thread::kExited) free_stacks_.push_back(thread.stack);
  }

  void RunBlock() {
    for (Thread& thread : threads_) thread.state = Thread::kNew;
    do {
      for (size_t i = 0; i < warp_phases_.size() && !fault_; ++i)
        RunWarp(absl::MakeSpan(threads_).subspan(InOrder(i, warp_phases_.size()) * kWarpSize, kWarpSize));
    } while (!fault_ && PassBarrier());
  }

  // False once every thread has exited.
  bool PassBarrier() {
    const auto waiting = std::ranges::find(threads_, Thread::kAtBarrier, &Thread::state);
    if (waiting == threads_.end()) return false;
    // Kernels use a barrier with a count only for their first threads.
    for (Thread& thread : absl::MakeSpan(threads_).first(waiting->mask > 0 ? waiting->mask : threads_.size())) {
      if (thread.state == Thread::kExited || thread.site != waiting->site) {
        Record(Fault::kIllegalInstruction, thread,
               absl::StrCat("divergent barrier: it ", thread.state == Thread::kExited ? "exited" : "is at another",
                            " while thread ", waiting->number, " waits"));
        return false;
      }
      thread.state = Thread::kReady;
    }
    ++phase_;
    return true;
  }

  // Leaves each thread at a barrier, or exited.
  void RunWarp(absl::Span<Thread> warp) {
    for (bool progress = true; progress;) {
      for (size_t i = 0; i < warp.size(); ++i) {
        if (Thread& thread = warp[InOrder(i, warp.size())]; thread.state <= Thread::kReady) Resume(thread);
        if (fault_) return;
      }
      progress = false;
      for (const Thread& thread : warp)
        progress |= thread.state == Thread::kInWarpOperation && TryWarpOperation(warp, thread.site, thread.mask);
    }
    const auto stuck = std::ranges::find(warp, Thread::kInWarpOperation, &Thread::state);
    if (stuck != warp.end())
      Record(Fault::kIllegalInstruction, *stuck, "divergent shuffle: not every thread in its mask reaches it");
  }

  // As in PTX, threads that have exited are not waited for, and their values are undefined.
  bool TryWarpOperation(absl::Span<Thread> warp, uint32_t site, uint32_t mask) {
    uint32_t members = 0;
    uint32_t ballot = 0;
    for (size_t lane = 0; lane < warp.size(); ++lane) {
      const Thread& thread = warp[lane];
      if (!(mask >> lane & 1) || thread.state == Thread::kExited) continue;
      if (thread.state != Thread::kInWarpOperation || thread.site != site || thread.mask != mask) return false;
      members |= 1U << lane;
      ballot |= (thread.value & 1) << lane;
    }
    const auto operation = static_cast<WarpOperation>(site);
    if (operation == WarpOperation::kSync) ++warp_phases_[warp[0].number / kWarpSize];
    for (int lane = 0; lane < warp.size(); ++lane) {
      if (!(members >> lane & 1)) continue;
      Thread& thread = warp[lane];
      thread.state = Thread::kReady;
      if (operation <= WarpOperation::kIndex) {
        const int source = SourceLane(operation, lane, thread.lane_operand, thread.bounds);
        thread.result = members >> source & 1 ? warp[source].value : ~0U;
      } else {
        thread.result = operation == WarpOperation::kAny   ? ballot != 0
                        : operation == WarpOperation::kAll ? ballot == members
                                                           : ballot;
      }
    }
    return true;
  }

  // The rule of shfl.sync in the PTX manual.
  static int SourceLane(WarpOperation operation, int lane, uint32_t operand, uint32_t bounds) {
    const auto distance = static_cast<int>(operand & 31);
    const auto segment = static_cast<int>(bounds >> 8 & 31);
    const int limit = (lane & segment) | (static_cast<int>(bounds & 31) & ~segment);
    if (operation == WarpOperation::kUp) return lane - distance >= limit ? lane - distance : lane;
    const int source = operation == WarpOperation::kDown        ? lane + distance
                       : operation == WarpOperation::kButterfly ? lane ^ distance
                                                                : (lane & segment) | (distance & ~segment);
    return source <= limit ? source : lane;
  }

  const Launch& launch_;
  const gpu_on_host::Kernel& kernel_;
  MemoryFinder find_;
  bool reverse_;
  std::vector<uint64_t> arguments_;
  std::vector<Region> regions_;  // The module's variables, then the arguments.
  std::optional<Fault> fault_;

  std::vector<Thread> threads_;
  std::vector<Stack*> free_stacks_;
  Continuation scheduler_;
  std::array<uint32_t, 3> block_ = {};
  Thread* thread_ = nullptr;

  int64_t local_bytes_ = 0;
  std::vector<char> local_;
  char* thread_local_memory_ = nullptr;
  std::vector<char> shared_;
  std::vector<Touch> reads_;
  std::vector<Touch> writes_;
  uint32_t phase_ = 0;
  std::vector<uint16_t> warp_phases_;
};

}  // namespace

const gpu_on_host::Hooks& GridHooks() {
  static constexpr gpu_on_host::Hooks kHooks = {
      .access = [](uint64_t address, uint64_t bytes, Access how) { return running->Resolve(address, bytes, how); },
      .read_register = [](uint32_t number) { return running->ReadRegister(number); },
      .barrier = [](uint32_t site, uint32_t count) { running->WaitAtBarrier(site, count); },
      .warp = [](uint32_t operation, uint32_t mask, uint32_t value, uint32_t lane,
                 uint32_t bounds) { return running->WaitForWarp(operation, mask, value, lane, bounds); },
      .fail_if =
          [](uint32_t condition, const char* reason) {
            if (condition) running->Fail(reason);
          },
  };
  return kHooks;
}

std::optional<Fault> RunGrid(const Launch& launch, MemoryFinder find, bool reverse) {
  const ScopedFloatMode mode(/*flush_subnormals=*/false);
  Grid grid(launch, find, reverse);
  running = &grid;
  std::optional<Fault> fault = grid.Run();
  running = nullptr;
  return fault;
}

}  // namespace xla::gpu::sim
