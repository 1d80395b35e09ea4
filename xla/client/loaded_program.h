// A backend's executable joined to the runtime. Every run goes through here, from LocalExecutable or from Python.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/client/options.h"
#include "xla/executable/executable.h"
#include "xla/runtime/buffer.h"

namespace xla {

class Profile;

// Many threads may run it at once, on any devices of its platform. Compile, Load, Serialize and Optimized need a large
// stack (xla/base/stack.h); the rest see to that themselves.
class LoadedProgram : public std::enable_shared_from_this<LoadedProgram> {
 public:
  ~LoadedProgram();

  // Takes a verified module. One that has shardings is partitioned first, so it takes and gives shards.
  static absl::StatusOr<std::shared_ptr<const LoadedProgram>> Compile(Platform& platform,
                                                                      std::unique_ptr<HloModule> module,
                                                                      const ExecutableBuildOptions& options);
  // Takes what Serialize gave, in this or any earlier release (docs/saving.md). The default platform is the one that it
  // was compiled for. Damage is DATA_LOSS. Of `options`, only the flags count.
  static absl::StatusOr<std::shared_ptr<const LoadedProgram>> Load(std::string_view bytes, Platform* platform = nullptr,
                                                                   ExecutableBuildOptions options = {});
  absl::StatusOr<std::string> Serialize() const;
  // The program as the passes left it. It is not kept, so this runs them again.
  absl::StatusOr<std::unique_ptr<HloModule>> Optimized() const;

  struct Leaf {
    std::shared_ptr<const Shape> shape;
    int64_t parameter = 0;  // The number of the one that it is part of.
    int64_t alias = -1;     // The result leaf of a donated parameter leaf, and the other way round.
  };

  Platform& platform() const { return platform_; }
  const ExecutableInfo& info() const { return executable_->info(); }
  const std::vector<Leaf>& parameter_leaves() const { return parameter_leaves_; }
  const std::vector<Leaf>& result_leaves() const { return result_leaves_; }
  bool has_collectives() const { return has_collectives_; }
  bool has_feeds() const { return has_feeds_; }
  // If so, Enqueue blocks as Run does.
  bool needs_callers_thread() const { return needs_callers_thread_; }

  absl::Status CheckArgumentCount(int64_t count) const;
  // "argument 1 of main must be f32[2], but is GIVEN".
  absl::Status WrongArgument(int64_t parameter, std::string_view given) const;
  // Where these options and arguments, of which any may be null, ask to run.
  absl::StatusOr<Stream> ChooseStream(absl::Span<const BufferRef> arguments, const ExecutableRunOptions& options) const;

  // Both take a buffer for each parameter leaf (null will do for a token) and make one for each result leaf. Once the
  // arguments have been checked, they may take the references out of `arguments`. A donated argument is updated in
  // place if no other reference to it is left when the run starts, and is copied otherwise.
  //
  // Enqueue runs a brief program at once if nothing stands before it. Other work is queued, and its error goes to the
  // event, which is also that of the results. `wait` is for a program that needs its caller's thread, and for
  // Stream::Launch.
  absl::StatusOr<Event> Enqueue(const Stream& stream, absl::Span<BufferRef> arguments, absl::Span<BufferRef> results,
                                const ExecutableRunOptions& options = {}, const WaitOptions& wait = {}) const;
  // Run starts after the stream's earlier work and returns when the program has finished. Where `wait` allows, it uses
  // the calling thread and does not hold up the stream. If the wait ends early, the run is cancelled.
  absl::Status Run(const Stream& stream, absl::Span<BufferRef> arguments, absl::Span<BufferRef> results,
                   const ExecutableRunOptions& options = {}, const WaitOptions& wait = {}) const;

 private:
  friend class ReplicatedRun;

  explicit LoadedProgram(Platform& platform) : platform_(platform) {}

  // Compiles, unless there is saved `code` that suits this machine.
  static absl::StatusOr<std::shared_ptr<const LoadedProgram>> Make(Platform& platform,
                                                                   std::unique_ptr<HloModule> module,
                                                                   const ExecutableBuildOptions& options,
                                                                   std::string_view code);

  struct Resources {
    Device& device;
    DeviceMemoryAllocator& allocator;
    ThreadPool& thread_pool;
    int ordinal;  // What custom calls are told. A front end may make several devices of one.
    Communicator* communicator = nullptr;
    int64_t run_id = NewRunId();
  };

  static int64_t NewRunId();
  void Describe(const HloModule& module);
  void ListLeaves();
  // Checks the arguments, and makes results without memory.
  absl::StatusOr<Resources> Prepare(Device& device, absl::Span<const BufferRef> arguments,
                                    absl::Span<BufferRef> results, const ExecutableRunOptions& options,
                                    bool with_others = false) const;
  Event Submit(const Stream& stream, const Resources& resources, absl::Span<BufferRef> arguments,
               absl::Span<const BufferRef> results, const WaitOptions& wait) const;
  absl::Status Execute(const Resources& resources, absl::Span<BufferRef> arguments, absl::Span<const BufferRef> results,
                       const std::atomic<bool>& cancelled) const;
  absl::Status ExplainLackOfMemory(const absl::Status& status) const;

  Platform& platform_;
  std::unique_ptr<const HloModule> source_;
  ExecutableBuildOptions options_;
  std::unique_ptr<Executable> executable_;
  std::shared_ptr<Profile> profile_;  // Null unless profiling was on when it was compiled.
  std::vector<Leaf> parameter_leaves_;
  std::vector<Leaf> result_leaves_;
  bool has_feeds_ = false;
  bool has_effects_ = false;
  bool has_collectives_ = false;
  bool needs_seed_ = false;
  bool needs_callers_thread_ = false;
};

}  // namespace xla
