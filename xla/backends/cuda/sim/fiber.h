// Stacks that code can be suspended on, and switched between at the cost of a few instructions. For x86-64.
//
// The sanitizers are not told of a switch. That is sound only while a stack stays with one thread, and no frame that is
// suspended or abandoned is instrumented. Instrumented code may run on such a stack, if it returns before the next
// switch and throws nothing.
#pragma once

#include <memory>

namespace xla::gpu::sim {

// Where suspended code goes on.
struct Continuation {
  void* stack_pointer = nullptr;
};

// Suspends the caller into `from`, until something switches to that.
void Switch(Continuation& from, Continuation to);

class FibreStack {
 public:
  // Null if the system has no memory for it.
  static std::unique_ptr<FibreStack> Make();
  ~FibreStack();

  // Abandons whatever was on the stack. `body` must never return.
  Continuation Start(void (*body)());

 private:
  explicit FibreStack(char* memory) : memory_(memory) {}

  char* memory_;
};

}  // namespace xla::gpu::sim
