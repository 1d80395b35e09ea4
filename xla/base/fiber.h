// Stacks of our own, and switching between them at the cost of a few instructions. All the assembly is in fiber.cc.
#pragma once

#include <cstddef>
#include <memory>

namespace xla {

// Where suspended code goes on.
struct Continuation {
  void* stack_pointer = nullptr;
};

// Suspends the caller into `from`, until something switches to that. The floating-point mode is not saved.
//
// The sanitizers are not told of a switch. That is sound only while a stack stays with one thread, and no frame that is
// suspended or abandoned is instrumented. Instrumented code may run on such a stack, if it returns before the next
// switch and throws nothing.
void Switch(Continuation& from, Continuation to);

// Only the pages that are touched take memory. The lowest are a guard.
class Stack {
 public:
  // Null if the system has no memory for it.
  static std::unique_ptr<Stack> Make(size_t bytes);
  ~Stack();

  char* bottom() const { return memory_; }
  // Abandons whatever was on the stack. `body` must never return.
  Continuation Start(void (*body)());
  // An ordinary call, which exceptions may leave.
  void Call(void (*function)(void*), void* argument);

 private:
  Stack(char* memory, size_t bytes) : memory_(memory), bytes_(bytes) {}

  char* memory_;
  size_t bytes_;
};

}  // namespace xla
