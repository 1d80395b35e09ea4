#include "xla/base/fiber.h"

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#ifndef __x86_64__
#error "Switching stacks is written only for x86-64."
#endif

// Saves and restores the registers that the System V convention has a callee keep.
extern "C" void ferrule_switch_stacks(void** from, void* to);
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
  .popsection
)");

// Its unwind information lets exceptions through.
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

namespace xla {

constexpr size_t kSavedRegisters = 6;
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
  auto* top = reinterpret_cast<void**>(memory_ + bytes_ - stagger);
  top[-1] = nullptr;  // Where a call would have left its return address.
  top[-2] = reinterpret_cast<void*>(body);
  return {top - 2 - kSavedRegisters};
}

void Stack::Call(void (*function)(void*), void* argument) {
  ferrule_call_on_stack(argument, function, memory_ + bytes_);
}

}  // namespace xla
