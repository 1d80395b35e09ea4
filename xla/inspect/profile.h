// Where the time of one program's compilation and runs went. While profiling is on, each new program gets a Profile.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "xla/executable/executable.h"
#include "xla/inspect/cost.h"
#include "xla/passes/compile_observer.h"
#include "xla/runtime/threads.h"

namespace xla {

// Times are nanoseconds of the monotonic clock.
struct ProfileData {
  struct Span {
    int64_t start = 0;
    int64_t duration = 0;
  };
  struct Phase {
    std::string name;
    std::string note;
    Span span;
  };
  struct Kernel {
    PlannedKernel planned;  // Its instruction is in `module`.
    Cost cost;              // Of one call.
    // These two are for an inlined kernel. Any other has its step's figures.
    int64_t calls = 0;
    int64_t samples = 0;
  };
  struct Step {
    int64_t calls = 0;
    int64_t time = 0;     // Without that of the steps that it asked for.
    int64_t samples = 0;  // Those in none of its inlined kernels.
  };
  // A temporary, in the arena. Its lifetime is in buffer assignment's order of instructions.
  struct Buffer {
    const HloInstruction* instruction;  // What first needed it, in `module`. May be null.
    int64_t offset;
    int64_t bytes;
    int first;
    int last;
  };
  struct Event {
    int64_t step;
    int depth;
    Span span;
  };
  struct Run {
    Span span;
    int64_t thread = 0;
    std::vector<Event> events;  // Each before those that it asked for. A long run keeps only its first ones.
    bool has_all_events = true;
  };

  std::string platform;
  int modelled_cores = 0;
  ExecutableInfo info;
  std::shared_ptr<const HloModule> module;  // Optimised. Null if the backend reports no steps.
  Span compilation;
  int64_t compiling_thread = 0;
  std::vector<Phase> phases;
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;

  int64_t run_count = 0;
  int64_t run_time = 0;
  std::vector<Run> first_runs;
  Run fastest_run;
};

// Any thread may use one that has been published.
class Profile final : public CompileObserver {
 public:
  // For the programs that the process compiles from now on. Those from before stay as they are.
  // With `modelled_cores`, they run on one thread, and their times are those of core_model.h.
  static void SetEnabled(bool enabled, int modelled_cores = 0);
  // Null unless profiling is on. It is to observe the compilation.
  static std::shared_ptr<Profile> ForNewProgram();
  // In the order in which their compilations ended.
  static std::vector<std::shared_ptr<const Profile>> Published();
  static void Publish(std::shared_ptr<Profile> profile, std::string_view platform, const ExecutableInfo& info);

  Profile();

  // Executable::Run, observed. `executable` is what this saw being compiled.
  absl::Status Run(const Executable& executable, RunContext context, absl::Span<void* const> arguments,
                   absl::Span<void* const> results);
  ProfileData Snapshot() const;

  void OnPhase(std::string_view name, absl::Duration time, std::string_view note) override;
  void OnPlan(const HloModule& module, absl::Span<const PlannedKernel> kernels, int64_t steps,
              const BufferAssignment& buffers, absl::Span<const int> temporaries) override;

 private:
  mutable ForkSafeMutex mutex_;
  ProfileData data_;
  bool inlines_kernels_ = false;
  size_t kept_events_ = 0;
  int64_t own_time_ = 0;  // Spent in here during the current phase.
};

// Has the time until this thread starts a compilation count as its first phase.
class ScopedReading {
 public:
  ScopedReading();
  ~ScopedReading();
};

}  // namespace xla
