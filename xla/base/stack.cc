#include "xla/base/stack.h"

#include <pthread.h>

#include <cstddef>
#include <cstdint>

#include "absl/cleanup/cleanup.h"
#include "xla/base/fiber.h"

#ifdef XLA_ADDRESS_SANITIZER
#include <sanitizer/common_interface_defs.h>
#endif

namespace xla::stack_internal {
namespace {

// Enough for a program at every limit of nesting. A thread with Linux's default of 8 MiB keeps its own stack.
constexpr size_t kMinFreeBytes = 7 << 20;
// Room for calls back into ferrule too. Only the pages that are touched take memory.
constexpr size_t kStackBytes = 32 << 20;

struct Bounds {
  uintptr_t low = 0;
  uintptr_t high = 0;  // 0 until they have been looked up.
};
constinit thread_local Bounds current_bounds;

// The stack that this thread was last lent, while it is not in use.
thread_local std::unique_ptr<Stack> spare;

Bounds FindThreadBounds() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {1, 1};  // Nothing lies within these.
  void* low = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &low, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + bytes};
}

void CallOn(Stack& stack, absl::FunctionRef<void()> body) {
#ifdef XLA_ADDRESS_SANITIZER
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, stack.bottom(), kStackBytes);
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
  stack.Call([](void* given) { (*static_cast<decltype(call)*>(given))(); }, &call);
}

}  // namespace

void CallOnAnotherStack(absl::FunctionRef<void()> body) {
  std::unique_ptr<Stack> stack = spare ? std::move(spare) : Stack::Make(kStackBytes);
  if (!stack) return body();  // Out of address space. Most programs need little stack, and can report that.
  const auto low = reinterpret_cast<uintptr_t>(stack->bottom());
  const absl::Cleanup restore = [&stack, outer = std::exchange(current_bounds, {low, low + kStackBytes})] {
    current_bounds = outer;
    spare = std::move(stack);
  };
  CallOn(*stack, body);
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
