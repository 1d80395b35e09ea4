// What a backend tells a profiler while it runs a program that was compiled for one (see passes/compile_observer.h).
#pragma once

#include <cstdint>

#include "absl/types/span.h"

namespace xla {

// Serves one run, on the thread that makes it.
class RunObserver {
 public:
  struct Member {
    int64_t step;
    int64_t busy_time;  // Of all threads together.
  };

  virtual ~RunObserver() = default;

  // Around each step of the plan. Steps nest, because a loop in generated code asks for further ones.
  virtual void BeginStep(int64_t step) = 0;
  // If the step ran others at once, which are not reported by themselves, they are listed.
  virtual void EndStep(absl::Span<const Member> members) = 0;

  // Reading a clock would take longer than most inlined kernels do. So before inlined kernel k, generated code sets
  // marks[0] to k, for another thread to sample, and adds one to marks[1 + k].
  virtual int64_t* marks() = 0;
};

}  // namespace xla
