// What a backend tells a profiler while it runs a program that was compiled for one (see passes/compile_observer.h).
#pragma once

#include <cstdint>

namespace xla {

// Serves one run, on the thread that makes it.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  // Around each step of the plan. Steps nest, because a loop in generated code asks for further ones.
  virtual void BeginStep(int64_t step) = 0;
  virtual void EndStep() = 0;

  // Reading a clock would take longer than most inlined kernels do. So before inlined kernel k, generated code sets
  // marks[0] to k, for another thread to sample, and adds one to marks[1 + k].
  virtual int64_t* marks() = 0;
};

}  // namespace xla
