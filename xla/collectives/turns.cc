#include "xla/collectives/turns.h"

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

struct Fibre {
  ~Fibre() {
    if (stack) munmap(stack, kStackBytes);
  }

  void* stack = nullptr;
  bool is_alive = true;
  ucontext_t context;  // Points into itself, so it never moves.
};

thread_local std::deque<Fibre> fibres;
thread_local Turns* running = nullptr;

}  // namespace

bool Turns::CanRun(int count) {
  if (!kCanSwitchStacks) return false;
  if (fibres.empty()) fibres.emplace_back();
  while (std::ssize(fibres) < count) {
    void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return false;
    mprotect(stack, kGuardBytes, PROT_NONE);
    Fibre& fibre = fibres.emplace_back();
    fibre.stack = stack;
    getcontext(&fibre.context);
  }
  return true;
}

void Turns::Run() {
  running = this;
  TakeCalls();
  while (alive_ > 1) Pass();
}

void Turns::TakeCalls() {
  while (next_call_ < count_) body_(next_call_++);
}

int Turns::NextAlive() const {
  int next = (current_ + 1) % fibres_;
  while (!fibres[next].is_alive) next = (next + 1) % fibres_;
  return next;
}

void Turns::Pass() {
  const int from = current_;
  if (next_call_ < count_) {
    current_ = fibres_++;
    ++alive_;
    Fibre& fresh = fibres[current_];
    fresh.is_alive = true;
    fresh.context.uc_stack = {.ss_sp = fresh.stack, .ss_flags = 0, .ss_size = kStackBytes};
    fresh.context.uc_link = nullptr;
    makecontext(&fresh.context, Start, 0);
  } else {
    current_ = NextAlive();
  }
  if (current_ != from) swapcontext(&fibres[from].context, &fibres[current_].context);
}

void Turns::Start() {
  Turns& turns = *running;
  turns.TakeCalls();
  fibres[turns.current_].is_alive = false;
  --turns.alive_;
  turns.current_ = turns.NextAlive();
  setcontext(&fibres[turns.current_].context);
}

}  // namespace xla
