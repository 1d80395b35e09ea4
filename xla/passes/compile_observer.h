// What a compiler shows to the tools that explain a program, through CompileOptions::observer.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "xla/ir/module.h"

namespace xla {

struct BufferAssignment;

// A piece of a run's work: a fusion, a call, a feed, or copies that buffer assignment asks for.
struct PlannedKernel {
  const HloInstruction* instruction;  // For copies, the one that they come before, or else the root that they follow.
  int64_t copied_bytes = -1;          // Negative if it is not copies.
  int64_t tasks = 1;
  int64_t step = 0;         // The step of the plan that does it.
  bool is_inlined = false;  // Whether it shares that step's function with other kernels and with control flow.
};

// The calls come one at a time, and what they are given lasts only until they return.
class CompileObserver {
 public:
  // For any goal but kProfile the program will not run: a backend need not find its custom calls' targets or suit the
  // host, and may give null in place of an executable.
  enum class Goal : uint8_t {
    kModule,   // The program after the last pass.
    kTexts,    // All that a dump holds.
    kProfile,  // An executable that reports to a RunObserver, and that may not run without one.
  };

  explicit CompileObserver(Goal goal) : goal_(goal) {}
  virtual ~CompileObserver() = default;

  Goal goal() const { return goal_; }

  // When the phase has just ended.
  virtual void OnPhase(std::string_view /*name*/, absl::Duration /*time*/, std::string_view /*note*/) {}
  // Named as in a dump, without the number: "simplify.hlo", "llvm.ll".
  virtual void OnText(std::string_view /*name*/, std::string_view /*text*/) {}
  // After each list of passes.
  virtual void OnModule(const HloModule& /*module*/) {}
  // For kProfile, from a backend that reports its steps. `temporaries` are the buffers that lie in the arena.
  virtual void OnPlan(const HloModule& /*module*/, absl::Span<const PlannedKernel> /*kernels*/, int64_t /*steps*/,
                      const BufferAssignment& /*buffers*/, absl::Span<const int> /*temporaries*/) {}

 private:
  Goal goal_;
};

// `observer` may be null.
inline bool HasGoal(const CompileObserver* observer, CompileObserver::Goal goal) {
  return observer && observer->goal() == goal;
}
inline bool WillRun(const CompileObserver* observer) {
  return !observer || observer->goal() == CompileObserver::Goal::kProfile;
}

}  // namespace xla
