#include "xla/collectives/fiber_group.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstddef>
#include <deque>
#include <utility>

namespace xla {
namespace {

// Twice what generated code can take. Only the pages that are touched cost anything.
constexpr size_t kStackBytes = 2 << 20;
constexpr size_t kGuardBytes = 64 << 10;

#if defined(XLA_ADDRESS_SANITIZER) || defined(XLA_THREAD_SANITIZER)
constexpr bool kCanSwitchStacks = false;
#else
constexpr bool kCanSwitchStacks = true;
#endif

struct Fiber {
  ~Fiber() {
    if (stack) munmap(stack, kStackBytes);
  }

  void* stack = nullptr;
  bool is_alive = true;
  ucontext_t context;  // Points into itself, so it never moves.
};

thread_local std::deque<Fiber> fibers;
thread_local FiberGroup* running = nullptr;

}  // namespace

bool FiberGroup::CanRun(int count) {
  if (!kCanSwitchStacks) return false;
  if (fibers.empty()) fibers.emplace_back();
  while (std::ssize(fibers) < count) {
    void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return false;
    mprotect(stack, kGuardBytes, PROT_NONE);
    Fiber& fiber = fibers.emplace_back();
    fiber.stack = stack;
    getcontext(&fiber.context);
  }
  return true;
}

void FiberGroup::Run() {
  running = this;
  TakeCalls();
  while (alive_ > 1) Yield();
}

void FiberGroup::TakeCalls() {
  while (next_call_ < count_) body_(next_call_++);
}

int FiberGroup::NextAlive() const {
  int next = (current_ + 1) % fibers_;
  while (!fibers[next].is_alive) next = (next + 1) % fibers_;
  return next;
}

void FiberGroup::Yield() {
  const int from = current_;
  if (next_call_ < count_) {
    current_ = fibers_++;
    ++alive_;
    Fiber& fresh = fibers[current_];
    fresh.is_alive = true;
    fresh.context.uc_stack = {.ss_sp = fresh.stack, .ss_flags = 0, .ss_size = kStackBytes};
    fresh.context.uc_link = nullptr;
    makecontext(&fresh.context, Start, 0);
  } else {
    current_ = NextAlive();
  }
  if (current_ != from) swapcontext(&fibers[from].context, &fibers[current_].context);
}

void FiberGroup::Start() {
  FiberGroup& group = *running;
  group.TakeCalls();
  fibers[group.current_].is_alive = false;
  --group.alive_;
  group.current_ = group.NextAlive();
  setcontext(&fibers[group.current_].context);
}

}  // namespace xla
