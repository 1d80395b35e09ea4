#include "xla/collectives/fiber_group.h"

#include <cstddef>
#include <deque>
#include <utility>

#include "xla/base/fiber.h"
#include "xla/runtime/float_mode.h"

namespace xla {
namespace {

// Twice what generated code can take. Only the pages that are touched cost anything.
constexpr size_t kStackBytes = 2 << 20;

#if defined(XLA_ADDRESS_SANITIZER) || defined(XLA_THREAD_SANITIZER)
constexpr bool kCanSwitchStacks = false;
#else
constexpr bool kCanSwitchStacks = true;
#endif

struct Fiber {
  std::unique_ptr<Stack> stack;
  bool is_alive = true;
  Continuation continuation;
};

thread_local std::deque<Fiber> fibers;
thread_local FiberGroup* running = nullptr;

}  // namespace

bool FiberGroup::CanRun(int count) {
  if (!kCanSwitchStacks) return false;
  if (fibers.empty()) fibers.emplace_back();
  while (std::ssize(fibers) < count) {
    std::unique_ptr<Stack> stack = Stack::Make(kStackBytes);
    if (!stack) return false;
    fibers.push_back({std::move(stack)});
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
    fibers[current_].is_alive = true;
    fibers[current_].continuation = fibers[current_].stack->Start(Start);
  } else {
    current_ = NextAlive();
  }
  const ScopedFloatMode keep(ScopedFloatMode::Current());
  if (current_ != from) Switch(fibers[from].continuation, fibers[current_].continuation);
}

void FiberGroup::Start() {
  FiberGroup& group = *running;
  group.TakeCalls();
  fibers[group.current_].is_alive = false;
  --group.alive_;
  group.current_ = group.NextAlive();
  Continuation abandoned;
  Switch(abandoned, fibers[group.current_].continuation);
}

}  // namespace xla
