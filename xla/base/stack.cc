#include "xla/base/stack.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "absl/cleanup/cleanup.h"

#ifdef XLA_ADDRESS_SANITIZER
#include <sanitizer/common_interface_defs.h>
#endif

// Unlike swapcontext, this makes no system call, and its unwind information lets exceptions through.
extern "C" void ferrule_call_on_stack(void* argument, void (*function)(void*), void* top);
asm(R"(
  .pushsection .text
  .type ferrule_call_on_stack, @function
ferrule_call_on_stack:
  .cfi_startproc
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  movq %rdx, %rsp
  callq *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size ferrule_call_on_stack, . - ferrule_call_on_stack
  .popsection
)");

namespace xla::stack_internal {
namespace {

// Enough for a program at every limit of nesting. A thread with Linux's default of 8 MiB keeps its own stack.
constexpr size_t kMinFreeBytes = 7 << 20;
// Room for calls back into ferrule too. Only the pages that are touched take memory.
constexpr size_t kStackBytes = 32 << 20;
constexpr size_t kGuardBytes = 64 << 10;

struct Bounds {
  uintptr_t low = 0;
  uintptr_t high = 0;  // 0 until they have been looked up.
};
constinit thread_local Bounds current_bounds;

// The stack that this thread was last lent, while it is not in use.
struct SpareStack {
  ~SpareStack() {
    if (void* stack = std::exchange(memory, nullptr)) munmap(stack, kStackBytes);
  }
  void* memory = nullptr;
};
thread_local SpareStack spare;

Bounds FindThreadBounds() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {1, 1};  // Nothing lies within these.
  void* low = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &low, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + bytes};
}

void* TakeStack() {
  if (spare.memory) return std::exchange(spare.memory, nullptr);
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return nullptr;
  mprotect(stack, kGuardBytes, PROT_NONE);
  madvise(stack, kStackBytes, MADV_NOHUGEPAGE);
  return stack;
}

void GiveBack(void* stack) {
  if (void* other = std::exchange(spare.memory, stack)) munmap(other, kStackBytes);
}

void CallOn(void* stack, absl::FunctionRef<void()> body) {
#ifdef XLA_ADDRESS_SANITIZER
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, stack, kStackBytes);
  const absl::Cleanup come_back = [&] { __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr); };
  auto call = [&] {
    const void* outer = nullptr;
    size_t outer_bytes = 0;
    __sanitizer_finish_switch_fiber(fake_stack, &outer, &outer_bytes);
    const absl::Cleanup leave = [&] { __sanitizer_start_switch_fiber(&fake_stack, outer, outer_bytes); };
    body();
  };
#else
  auto call = body;
#endif
  ferrule_call_on_stack(
      &call, [](void* given) { (*static_cast<decltype(call)*>(given))(); },
      static_cast<std::byte*>(stack) + kStackBytes);
}

}  // namespace

void CallOnAnotherStack(absl::FunctionRef<void()> body) {
  void* stack = TakeStack();
  if (!stack) return body();  // Out of address space. Most programs need little stack, and can report that.
  const auto low = reinterpret_cast<uintptr_t>(stack);
  const absl::Cleanup restore = [stack, outer = std::exchange(current_bounds, {low, low + kStackBytes})] {
    current_bounds = outer;
    GiveBack(stack);
  };
  CallOn(stack, body);
}

bool HasLargeStack() {
  Bounds& bounds = current_bounds;
  if (bounds.high == 0) [[unlikely]] {
    bounds = FindThreadBounds();
  }
  // Outside the bounds is a coroutine's stack, whose size is unknown.
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return here >= bounds.low + kMinFreeBytes && here < bounds.high;
}

}  // namespace xla::stack_internal
