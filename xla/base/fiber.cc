#include "xla/base/fiber.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

// Saves and restores the registers that the calling convention has a callee keep.
extern "C" void ferrule_switch_stacks(void** from, void* to);
// Its unwind information lets exceptions through.
extern "C" void ferrule_call_on_stack(void* argument, void (*function)(void*), void* top);

#if defined(__x86_64__)

// Of a suspended fiber: the registers, the address at which it goes on, and room for one that it would return to.
constexpr size_t kFrameWords = 8, kResumeWord = 6;

asm(R"(
  .pushsection .text
  .type ferrule_switch_stacks, @function
ferrule_switch_stacks:
  pushq %rbp
  pushq %rbx
  pushq %r12
  pushq %r13
  pushq %r14
  pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15
  popq %r14
  popq %r13
  popq %r12
  popq %rbx
  popq %rbp
  ret
  .size ferrule_switch_stacks, . - ferrule_switch_stacks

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

#elif defined(__aarch64__)

constexpr size_t kFrameWords = 20, kResumeWord = 1;

// It goes on through another register than x30, so that a new fiber has no caller.
asm(R"(
  .pushsection .text
  .balign 4
  .type ferrule_switch_stacks, %function
ferrule_switch_stacks:
  stp x29, x30, [sp, -160]!
  stp x19, x20, [sp, 16]
  stp x21, x22, [sp, 32]
  stp x23, x24, [sp, 48]
  stp x25, x26, [sp, 64]
  stp x27, x28, [sp, 80]
  stp d8, d9, [sp, 96]
  stp d10, d11, [sp, 112]
  stp d12, d13, [sp, 128]
  stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, 16]
  ldp x21, x22, [sp, 32]
  ldp x23, x24, [sp, 48]
  ldp x25, x26, [sp, 64]
  ldp x27, x28, [sp, 80]
  ldp d8, d9, [sp, 96]
  ldp d10, d11, [sp, 112]
  ldp d12, d13, [sp, 128]
  ldp d14, d15, [sp, 144]
  ldp x29, x2, [sp], 160
  mov x30, xzr
  ret x2
  .size ferrule_switch_stacks, . - ferrule_switch_stacks

  .type ferrule_call_on_stack, %function
ferrule_call_on_stack:
  .cfi_startproc
  stp x29, x30, [sp, -16]!
  mov x29, sp
  .cfi_def_cfa x29, 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov sp, x2
  blr x1
  mov sp, x29
  ldp x29, x30, [sp], 16
  .cfi_def_cfa sp, 0
  .cfi_restore x29
  .cfi_restore x30
  ret
  .cfi_endproc
  .size ferrule_call_on_stack, . - ferrule_call_on_stack
  .popsection
)");

#else
#error "Switching stacks is not written for this processor."
#endif

namespace xla {

constexpr size_t kGuardBytes = 64 << 10;

void Switch(Continuation& from, Continuation to) { ferrule_switch_stacks(&from.stack_pointer, to.stack_pointer); }

std::unique_ptr<Stack> Stack::Make(size_t bytes) {
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  mprotect(memory, kGuardBytes, PROT_NONE);
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return std::unique_ptr<Stack>(new Stack(static_cast<char*>(memory), bytes));
}

Stack::~Stack() { munmap(memory_, bytes_); }

Continuation Stack::Start(void (*body)()) {
  // Stacks start at different places in their pages, or their tops would all share a few sets of the cache.
  const size_t stagger = reinterpret_cast<uintptr_t>(memory_) / bytes_ % 8 * 256;
  void** frame = reinterpret_cast<void**>(memory_ + bytes_ - stagger) - kFrameWords;
  std::fill_n(frame, kFrameWords, nullptr);
  frame[kResumeWord] = reinterpret_cast<void*>(body);
  return {frame};
}

void Stack::Call(void (*function)(void*), void* argument) {
  ferrule_call_on_stack(argument, function, memory_ + bytes_);
}

}  // namespace xla
