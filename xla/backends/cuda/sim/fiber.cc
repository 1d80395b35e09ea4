#include "xla/backends/cuda/sim/fiber.h"

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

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

namespace xla::gpu::sim {
namespace {

constexpr size_t kSavedRegisters = 6;
constexpr size_t kGuardBytes = 4096;
// A thread's arrays are kept elsewhere, so this holds only spilled values. Untouched pages cost nothing.
constexpr size_t kStackBytes = size_t{512} << 10;

}  // namespace

void Switch(Continuation& from, Continuation to) { ferrule_switch_stacks(&from.stack_pointer, to.stack_pointer); }

std::unique_ptr<FibreStack> FibreStack::Make() {
  void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  mprotect(memory, kGuardBytes, PROT_NONE);
  return std::unique_ptr<FibreStack>(new FibreStack(static_cast<char*>(memory)));
}

FibreStack::~FibreStack() { munmap(memory_, kGuardBytes + kStackBytes); }

Continuation FibreStack::Start(void (*body)()) {
  // Stacks start at different places in their pages, or their tops would all share a few sets of the cache.
  const size_t stagger = reinterpret_cast<uintptr_t>(memory_) / kGuardBytes % 8 * 256;
  auto* top = reinterpret_cast<void**>(memory_ + kGuardBytes + kStackBytes - stagger);
  top[-1] = nullptr;  // Where a call would have left its return address.
  top[-2] = reinterpret_cast<void*>(body);
  return {top - 2 - kSavedRegisters};
}

}  // namespace xla::gpu::sim
