#include "xla/inspect/profile.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <limits>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "xla/executable/run_observer.h"
#include "xla/inspect/core_model.h"
#include "xla/passes/memory/buffer_assignment.h"

namespace xla {
namespace {

// A sample takes a core for some microseconds, which is 1 or 2 percent of this.
constexpr std::chrono::microseconds kSamplingPeriod(200);
constexpr int kIdleSamplesBeforeExit = 1000;
// These bound a profile's memory, and keep its timeline small enough for a browser. The totals have no limit.
constexpr size_t kMaxEventsInRun = 5'000;
constexpr size_t kMaxKeptEvents = 20'000;
constexpr size_t kMaxKeptRuns = 500;

constinit std::atomic<bool> is_enabled{false};
constinit std::atomic<int> cores_to_model{0};
constinit thread_local int64_t reading_start = 0;

int64_t Now() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

int64_t ThreadNumber() {
  thread_local const int64_t number = syscall(SYS_gettid);
  return number;
}

// Notes one run. In marks[0], a step is ~step, which keeps it apart from the kernels.
class Recorder final : public RunObserver {
 public:
  Recorder(size_t kernel_count, size_t step_count, const ReplayedCores& clock)
      : steps(step_count), kernel_samples(kernel_count), clock_(clock), marks_(1 + kernel_count) {
    SetMark(kNowhere);
  }

  void BeginStep(int64_t step) override {
    run.has_all_events = run.events.size() < kMaxEventsInRun;
    Frame& frame = frames_.emplace_back(Frame{step, run.events.size()});
    if (run.has_all_events) run.events.push_back({step, static_cast<int>(frames_.size()) - 1, {}});
    SetMark(~step);
    frame.start = clock_.Now();
  }

  void EndStep(absl::Span<const Member> members) override {
    const Frame frame = frames_.back();
    const int64_t duration = clock_.Now() - frame.start;
    frames_.pop_back();
    SetMark(frames_.empty() ? kNowhere : ~frames_.back().step);
    ++steps[frame.step].calls;
    steps[frame.step].time += duration - frame.nested_time - Apportion(members, {frame.start, duration});
    if (!frames_.empty()) frames_.back().nested_time += duration;
    if (frame.event < run.events.size()) run.events[frame.event].span = {frame.start, duration};
  }

  int64_t* marks() override { return marks_.data(); }
  int64_t calls(size_t kernel) const { return marks_[1 + kernel]; }

  // On the sampler's thread.
  void Sample() {
    const int64_t mark = std::atomic_ref(marks_[0]).load(std::memory_order_relaxed);
    if (mark != kNowhere) ++(mark < 0 ? steps[~mark].samples : kernel_samples[mark]);
  }

  ProfileData::Run run;
  std::vector<ProfileData::Step> steps;
  std::vector<int64_t> kernel_samples;

 private:
  static constexpr int64_t kNowhere = std::numeric_limits<int64_t>::min();

  struct Frame {
    int64_t step;
    size_t event;
    int64_t start = 0;
    int64_t nested_time = 0;
  };

  // Shares the time of a concurrent step among its members, as if they had run in turn. Returns how much they got.
  int64_t Apportion(absl::Span<const Member> members, ProfileData::Span span) {
    double busy_time = 1;
    for (const Member& member : members) busy_time += static_cast<double>(member.busy_time);
    int64_t given = 0;
    for (const auto [step, own_time] : members) {
      const auto time =
          static_cast<int64_t>(static_cast<double>(span.duration) * static_cast<double>(own_time) / busy_time);
      ++steps[step].calls;
      steps[step].time += time;
      if (run.has_all_events)
        run.events.push_back({step, static_cast<int>(frames_.size()) + 1, {span.start + given, time}});
      given += time;
    }
    return given;
  }

  void SetMark(int64_t mark) { std::atomic_ref(marks_[0]).store(mark, std::memory_order_relaxed); }

  const ReplayedCores& clock_;  // It is the real one while it is given no jobs.
  std::vector<int64_t> marks_;
  std::vector<Frame> frames_;
};

// What the process's profiles share. The sampler's thread outlasts a run, so that runs shorter than its period are hit
// in proportion to their length.
struct Profiler {
  static Profiler& Get() {
    static auto* profiler = new Profiler;
    return *profiler;
  }

  void Watch(Recorder& recorder) {
    {
      const std::scoped_lock lock(mutex);
      if (std::exchange(generation, ForkGeneration()) != ForkGeneration()) {
        watched.clear();
        is_sampling = false;
      }
      watched.push_back(&recorder);
      idle_samples = 0;
      if (std::exchange(is_sampling, true)) return;
    }
    // Without the thread there are no samples, and the report says so.
    const absl::StatusOr<pthread_t> thread = StartThread("ferrule-sampler", [this] { SampleUntilIdle(); });
    if (thread.ok()) pthread_detach(*thread);
  }

  void Forget(Recorder& recorder) {
    const std::scoped_lock lock(mutex);
    std::erase(watched, &recorder);
  }

  void SampleUntilIdle() {
    for (bool goes_on = true; goes_on;) {
      std::this_thread::sleep_for(kSamplingPeriod);
      const std::scoped_lock lock(mutex);
      for (Recorder* recorder : watched) recorder->Sample();
      goes_on = is_sampling = !watched.empty() || ++idle_samples < kIdleSamplesBeforeExit;
    }
  }

  ForkSafeMutex mutex;
  std::vector<std::shared_ptr<const Profile>> published;
  std::vector<Recorder*> watched;
  uint32_t generation = 0;
  int idle_samples = 0;
  bool is_sampling = false;
};

using Twins = absl::flat_hash_map<const HloInstruction*, const HloInstruction*>;

// From each instruction of a module to that of its clone, whose computations may be in another order.
Twins MatchInstructions(const HloModule& module, const HloModule& clone) {
  Twins twins;
  std::vector<std::pair<const HloComputation*, const HloComputation*>> pending = {
      {module.entry_computation(), clone.entry_computation()}};
  while (!pending.empty()) {
    const auto [computation, copy] = pending.back();
    pending.pop_back();
    if (twins.contains(computation->root())) continue;
    for (const HloInstruction* x : computation->instructions()) {
      const HloInstruction* twin = twins[x] = copy->instructions()[x->id()];
      for (int64_t i = 0; i < x->callees().size(); ++i) pending.emplace_back(x->callee(i), twin->callee(i));
    }
  }
  return twins;
}

}  // namespace

ScopedReading::ScopedReading() { reading_start = is_enabled.load(std::memory_order_relaxed) ? Now() : 0; }
ScopedReading::~ScopedReading() { reading_start = 0; }

void Profile::SetEnabled(bool enabled, int modelled_cores) {
  cores_to_model = modelled_cores;
  is_enabled = enabled;
}

std::shared_ptr<Profile> Profile::ForNewProgram() { return is_enabled ? std::make_shared<Profile>() : nullptr; }

std::vector<std::shared_ptr<const Profile>> Profile::Published() {
  const std::scoped_lock lock(Profiler::Get().mutex);
  return Profiler::Get().published;
}

void Profile::Publish(std::shared_ptr<Profile> profile, std::string_view platform, const ExecutableInfo& info) {
  ProfileData& data = profile->data_;
  data.platform = platform;
  data.info = info;
  data.compilation.duration = Now() - data.compilation.start;
  const std::scoped_lock lock(Profiler::Get().mutex);
  Profiler::Get().published.push_back(std::move(profile));
}

Profile::Profile() : CompileObserver(Goal::kProfile) {
  data_.modelled_cores = cores_to_model;
  data_.compiling_thread = ThreadNumber();
  data_.compilation.start = reading_start ? reading_start : Now();
  if (reading_start) data_.phases.push_back({"read", "", {reading_start, Now() - reading_start}});
  reading_start = 0;
}

void Profile::OnPhase(std::string_view name, absl::Duration time, std::string_view note) {
  const int64_t duration = absl::ToInt64Nanoseconds(time);
  // The backend may have used another clock, and phases must not overlap in a trace.
  const ProfileData::Span last = data_.phases.empty() ? data_.compilation : data_.phases.back().span;
  const int64_t end = Now();
  const int64_t start = std::max(end - duration, last.start + last.duration);
  data_.phases.push_back(
      {std::string(name), std::string(note), {start, std::max<int64_t>(0, end - start - own_time_)}});
  own_time_ = 0;
}

void Profile::OnPlan(const HloModule& module, absl::Span<const PlannedKernel> kernels, int64_t steps,
                     const BufferAssignment& buffers, absl::Span<const int> temporaries) {
  const int64_t start = Now();
  data_.module = module.Clone();
  const Twins twins = MatchInstructions(module, *data_.module);
  const CostModel costs(*data_.module, CostModel::Trips::kKnown);
  for (PlannedKernel kernel : kernels) {
    kernel.instruction = twins.at(kernel.instruction);
    const Cost copying = {.bytes = 2 * static_cast<double>(kernel.copied_bytes)};
    data_.kernels.push_back({kernel, kernel.copied_bytes < 0 ? costs.Of(*kernel.instruction) : copying});
    inlines_kernels_ |= kernel.is_inlined;
  }
  data_.steps.resize(steps);
  for (int number : temporaries) {
    const AssignedBuffer& buffer = buffers.buffers[number];
    data_.buffers.push_back({buffer.maker ? twins.at(buffer.maker) : nullptr, buffer.index, buffer.bytes,
                             buffer.first_time, buffer.last_time});
  }
  own_time_ += Now() - start;
}

absl::Status Profile::Run(const Executable& executable, RunContext context, absl::Span<void* const> arguments,
                          absl::Span<void* const> results) {
  ReplayedCores model(data_.modelled_cores);
  std::optional<ThreadPool> modelled_pool;
  if (data_.modelled_cores > 0) context.thread_pool = &modelled_pool.emplace(model);
  Recorder recorder(data_.kernels.size(), data_.steps.size(), model);
  ProfileData::Run& run = recorder.run;
  context.observer = &recorder;
  if (inlines_kernels_) Profiler::Get().Watch(recorder);
  run.span.start = Now();
  absl::Status status = executable.Run(context, arguments, results);
  run.span.duration = model.Now() - run.span.start;
  if (inlines_kernels_) Profiler::Get().Forget(recorder);
  run.thread = ThreadNumber();

  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < data_.kernels.size(); ++i) {
    data_.kernels[i].calls += recorder.calls(i);
    data_.kernels[i].samples += recorder.kernel_samples[i];
  }
  for (size_t i = 0; i < data_.steps.size(); ++i) {
    data_.steps[i].calls += recorder.steps[i].calls;
    data_.steps[i].time += recorder.steps[i].time;
    data_.steps[i].samples += recorder.steps[i].samples;
  }
  data_.run_time += run.span.duration;
  if (data_.run_count++ == 0 || run.span.duration < data_.fastest_run.span.duration) data_.fastest_run = run;
  if (data_.first_runs.size() < kMaxKeptRuns) {
    kept_events_ += run.events.size();
    if (kept_events_ > kMaxKeptEvents) run = {run.span, run.thread, {}, false};
    data_.first_runs.push_back(std::move(run));
  }
  return status;
}

ProfileData Profile::Snapshot() const {
  const std::scoped_lock lock(mutex_);
  return data_;
}

}  // namespace xla
