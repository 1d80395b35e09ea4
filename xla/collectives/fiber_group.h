// Fibers that share one thread, and yield it where they would otherwise wait for each other.
#pragma once

#include "absl/functional/function_ref.h"

namespace xla {

class FiberGroup {
 public:
  // Gets the calling thread the stacks for so many calls. False if it cannot, and under a sanitizer.
  static bool CanRun(int count);

  // `body` must outlive this, must not throw, and must not make another FiberGroup.
  FiberGroup(int count, absl::FunctionRef<void(int)> body) : count_(count), body_(body) {}

  // Calls `body` with each number below `count`. A stack is switched only if a call yields.
  void Run();
  // From inside a call: returns after each of the others has yielded or ended.
  void Yield();

 private:
  static void Start();
  void TakeCalls();
  int NextAlive() const;

  const int count_;
  const absl::FunctionRef<void(int)> body_;
  int next_call_ = 0;
  int fibers_ = 1;  // The first is the caller's own.
  int alive_ = 1;
  int current_ = 0;
};

}  // namespace xla
