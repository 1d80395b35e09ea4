#include "xla/client/loaded_program.h"

#include <algorithm>
#include <random>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/client/backends.h"
#include "xla/client/compile_flags.h"
#include "xla/collectives/communicator.h"
#include "xla/executable/custom_call.h"
#include "xla/executable/stored_program.h"
#include "xla/inspect/profile.h"
#include "xla/inspect/stages.h"
#include "xla/machine/machine.h"
#include "xla/passes/sharding/partition.h"
#include "xla/runtime/device_stream.h"
#include "xla/runtime/exit.h"
#include "xla/runtime/platform_manager.h"

namespace xla {
namespace {

constexpr int kMaxBuffersNamed = 3;
constexpr size_t kMaxShapeInMessage = 1000;

class DeviceFeeds final : public Feeds {
 public:
  DeviceFeeds(Device& device, const std::atomic<bool>& cancelled) : device_(device), cancelled_(cancelled) {}

  absl::Status Infeed(const Shape& shape, absl::Span<void* const> leaves) override {
    return device_.infeed().Pop(shape, leaves, Patience());
  }
  absl::Status Outfeed(const Shape& shape, absl::Span<void* const> leaves) override {
    return device_.outfeed().Push(shape, {leaves.data(), leaves.size()}, Patience());
  }

 private:
  WaitOptions Patience() const {
    return {.is_cancelled = [this] { return cancelled_.load(std::memory_order_relaxed) || FeedsAreAbandoned(); }};
  }

  Device& device_;
  const std::atomic<bool>& cancelled_;
};

uint64_t FreshSeed() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

bool IsLaunched(const BufferRef& buffer) {
  return !buffer || !buffer->ready().completion() || buffer->ready().completion()->launched();
}

bool IsReady(const BufferRef& buffer) { return !buffer || buffer->ready().HasSucceeded(); }

absl::Status Allocate(Buffer& buffer, DeviceMemoryAllocator& allocator, DeviceStream* stream) {
  return stream ? stream->Allocate(buffer, allocator) : buffer.Allocate(allocator);
}

std::string Abridged(std::string_view text) {
  return absl::StrCat(text.substr(0, kMaxShapeInMessage), text.size() > kMaxShapeInMessage ? "..." : "");
}

}  // namespace

LoadedProgram::~LoadedProgram() {
  WithLargeStack([this] { executable_.reset(); });  // A plan nests as its program does.
}

absl::StatusOr<std::shared_ptr<const LoadedProgram>> LoadedProgram::Compile(Platform& platform,
                                                                            std::unique_ptr<HloModule> module,
                                                                            const ExecutableBuildOptions& options) {
  RETURN_IF_ERROR(Partition(*module).status());
  return Make(platform, std::move(module), options, /*code=*/"");
}

absl::StatusOr<std::shared_ptr<const LoadedProgram>> LoadedProgram::Load(std::string_view bytes, Platform* platform,
                                                                         ExecutableBuildOptions options) {
  ASSIGN_OR_RETURN(StoredProgram stored, ReadStoredProgram(bytes));
  if (!platform) {
    ASSIGN_OR_RETURN(platform, se::MultiPlatformManager::PlatformWithName(stored.platform));
  }
  options.set_flush_subnormals(stored.flush_subnormals);
  if (platform->has_host_memory() && std::ranges::count(HostInstructionSets(), stored.instruction_set) > 0)
    options.set_instruction_set(stored.instruction_set);
  return Make(*platform, std::move(stored.source), options, stored.platform == platform->Name() ? stored.code : "");
}

absl::StatusOr<std::string> LoadedProgram::Serialize() const try {
  const std::string code = profile_ ? "" : executable_->SaveCode();  // Profiled code cannot run alone.
  return WriteStoredProgram({.source = source_->Clone(),
                             .platform = std::string(platform_.Name()),
                             .instruction_set = options_.instruction_set(),
                             .flush_subnormals = options_.flush_subnormals(),
                             .code = code});
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(absl::StrCat("Out of memory for a saved copy of ", info().name));
}

absl::StatusOr<std::unique_ptr<HloModule>> LoadedProgram::Optimized() const {
  ASSIGN_OR_RETURN(const Toolchain toolchain, ToolchainFor(platform_));
  ASSIGN_OR_RETURN(const CompileOptions options, CompileOptionsFor(platform_.Name(), options_));
  return OptimizedModule(toolchain.compile, *source_, options);
}

absl::StatusOr<std::shared_ptr<const LoadedProgram>> LoadedProgram::Make(Platform& platform,
                                                                         std::unique_ptr<HloModule> module,
                                                                         const ExecutableBuildOptions& options,
                                                                         std::string_view code) try {
  ASSIGN_OR_RETURN(const Toolchain toolchain, ToolchainFor(platform));
  if (module->grid().size() > 1 && platform.Name() != "cpu" && platform.Name() != "interpreter") {
    return Unimplemented(module->name(), " runs on ", module->grid().size(), " devices, but platform ", platform.Name(),
                         " has no collectives and runs a program on one device; use cpu");
  }
  std::shared_ptr<LoadedProgram> program(new LoadedProgram(platform));
  program->Describe(*module);
  program->options_ = options;
  program->source_ = std::move(module);
  // A backend changes its module. The copy shares the elements of constants.
  ASSIGN_OR_RETURN(CompileOptions all_options, CompileOptionsFor(platform.Name(), options));
  program->profile_ = Profile::ForNewProgram();
  all_options.observer = program->profile_.get();
  if (toolchain.restore && !code.empty() && !program->profile_) {
    ASSIGN_OR_RETURN(program->executable_, toolchain.restore(program->source_->Clone(), all_options, code));
  }
  if (!program->executable_) {
    ASSIGN_OR_RETURN(program->executable_, toolchain.compile(program->source_->Clone(), all_options));
  }
  program->ListLeaves();
  if (program->profile_) Profile::Publish(program->profile_, platform.Name(), program->info());
  return program;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory while compiling");
}

int64_t LoadedProgram::NewRunId() {
  static constinit std::atomic<int64_t> runs{0};
  return runs.fetch_add(1, std::memory_order_relaxed);
}

void LoadedProgram::Describe(const HloModule& module) {
  needs_callers_thread_ = NeedsCallersThread(module);
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* instruction : computation->instructions()) {
      has_feeds_ |= instruction->Is(HloOpcode::kInfeed) || instruction->Is(HloOpcode::kOutfeed);
      has_effects_ |= instruction->Is(HloOpcode::kCustomCall) && instruction->HasSideEffect();
      has_collectives_ |= HasTrait(instruction->opcode(), kCollective);
      needs_seed_ |= instruction->Is(HloOpcode::kRng);
    }
  }
}

void LoadedProgram::ListLeaves() {
  const auto append = [](const Shape& shape, int64_t parameter, std::vector<Leaf>& leaves) {
    for (const Shape& leaf : shape.Leaves()) {
      leaves.push_back({std::make_shared<const Shape>(leaf.WithDefaultLayout()), parameter});
    }
  };
  for (int64_t i = 0; i < info().shape.parameters.size(); ++i) append(info().shape.parameters[i], i, parameter_leaves_);
  append(info().shape.result, 0, result_leaves_);
  for (const InputOutputAlias& alias : info().aliases) {
    parameter_leaves_[alias.parameter_leaf].alias = alias.result_leaf;
    result_leaves_[alias.result_leaf].alias = alias.parameter_leaf;
  }
}

absl::Status LoadedProgram::CheckArgumentCount(int64_t count) const {
  const int64_t expected = std::ssize(info().shape.parameters);
  if (count == expected) return absl::OkStatus();
  return InvalidArgument(info().name, " takes ", expected, expected == 1 ? " argument" : " arguments", ", but got ",
                         count);
}

absl::Status LoadedProgram::WrongArgument(int64_t parameter, std::string_view given) const {
  return InvalidArgument("argument ", parameter, " of ", info().name, " must be ",
                         Abridged(info().shape.parameters[parameter].WithDefaultLayout().ToString()), ", but is ",
                         Abridged(given));
}

absl::StatusOr<Stream> LoadedProgram::ChooseStream(absl::Span<const BufferRef> arguments,
                                                   const ExecutableRunOptions& options) const {
  if (const std::optional<Stream>& stream = options.stream()) {
    const int ordinal = options.device_ordinal().value_or(stream->device().ordinal());
    if (&stream->platform() == &platform_ && ordinal == stream->device().ordinal()) return *stream;
    return InvalidArgument("a stream of ", stream->device().ToString(), " cannot run ", info().name, " on ",
                           platform_.Name(), ":", ordinal);
  }
  if (options.device_ordinal()) {
    ASSIGN_OR_RETURN(Device * device, platform_.FindDevice(*options.device_ordinal()));
    return CurrentStream(*device);
  }
  for (const BufferRef& argument : arguments) {
    if (argument && &argument->device().platform() == &platform_) return CurrentStream(argument->device());
  }
  return CurrentStream(CurrentDevice(platform_));
}

absl::StatusOr<LoadedProgram::Resources> LoadedProgram::Prepare(Device& device, absl::Span<const BufferRef> arguments,
                                                                absl::Span<BufferRef> results,
                                                                const ExecutableRunOptions& options,
                                                                bool with_others) const {
  if (!with_others && info().grid.size() > 1) {
    return InvalidArgument(info().name, " runs on ", info().grid.size(),
                           " devices together; use run_replicated, or in C++ RunReplicated");
  }
  if (arguments.size() != parameter_leaves_.size() || results.size() != result_leaves_.size()) {
    return InvalidArgument(info().name, " needs ", parameter_leaves_.size(), " argument and ", result_leaves_.size(),
                           " result buffers, but got ", arguments.size(), " and ", results.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Leaf& leaf = parameter_leaves_[i];
    if (!arguments[i]) {
      if (leaf.shape->IsToken()) continue;
      return WrongArgument(leaf.parameter, "null");
    }
    const Shape& given = arguments[i]->shape();
    if (given.element_type() != leaf.shape->element_type() || given.dimensions() != leaf.shape->dimensions()) {
      if (!info().shape.parameters[leaf.parameter].IsTuple()) return WrongArgument(leaf.parameter, given.ToString());
      return WrongArgument(leaf.parameter, absl::StrCat("a tuple with ", given, " in place of ", *leaf.shape));
    }
    // The host's memory is the same to every host platform, which lets one result be checked on another.
    const Device& home = arguments[i]->device();
    if (&home != &device &&
        (&home.platform() == &platform_ || !home.platform().has_host_memory() || !platform_.has_host_memory())) {
      return InvalidArgument("argument ", leaf.parameter, " of ", info().name, " is on ", home.ToString(),
                             ", but the program runs on ", device.ToString(), "; copy it there first");
    }
  }
  for (size_t i = 0; i < results.size(); ++i) results[i] = std::make_shared<Buffer>(result_leaves_[i].shape, device);
  return Resources{device, options.allocator() ? *options.allocator() : platform_.allocator(),
                   options.intra_op_thread_pool() ? *options.intra_op_thread_pool() : ThreadPool::Default(),
                   options.device_ordinal().value_or(device.ordinal())};
}

absl::StatusOr<Event> LoadedProgram::Enqueue(const Stream& stream, absl::Span<BufferRef> arguments,
                                             absl::Span<BufferRef> results, const ExecutableRunOptions& options,
                                             const WaitOptions& wait) const {
  if (needs_callers_thread_) {
    RETURN_IF_ERROR(Run(stream, arguments, results, options, wait));
    return Event();
  }
  ASSIGN_OR_RETURN(const Resources resources, Prepare(stream.device(), arguments, results, options));
  if (info().is_brief && platform_.has_host_memory() && std::ranges::all_of(arguments, IsReady) && stream.Query()) {
    static constinit const std::atomic<bool> never{false};
    RETURN_IF_ERROR(WithLargeStack([&] { return Execute(resources, arguments, results, never); }));
    return Event();
  }
  return Submit(stream, resources, arguments, results, wait);
}

absl::Status LoadedProgram::Run(const Stream& stream, absl::Span<BufferRef> arguments, absl::Span<BufferRef> results,
                                const ExecutableRunOptions& options, const WaitOptions& wait) const {
  ASSIGN_OR_RETURN(const Resources resources, Prepare(stream.device(), arguments, results, options));
  if (!wait.allows_work() && !needs_callers_thread_) {
    const Event event = Submit(stream, resources, arguments, results, wait);
    const absl::Status status = event.Wait(wait);
    event.Cancel();
    return status;
  }
  RETURN_IF_ERROR(stream.Drain(wait));
  for (const BufferRef& argument : arguments) {
    if (!IsReady(argument)) RETURN_IF_ERROR(argument->ready().Wait(wait));
  }
  std::atomic<bool> cancelled{false};
  const Interrupter::Link link(wait.interrupter, cancelled);
  const ScopedJobPriority priority(stream.priority());
  return WithLargeStack([&] { return Execute(resources, arguments, results, cancelled); });
}

Event LoadedProgram::Submit(const Stream& stream, const Resources& resources, absl::Span<BufferRef> arguments,
                            absl::Span<const BufferRef> results, const WaitOptions& wait) const {
  const bool is_short = info().is_short && std::ranges::all_of(arguments, IsReady);
  const bool is_brief = info().is_brief && std::ranges::all_of(arguments, IsLaunched);
  auto run = [self = shared_from_this(), resources,
              arguments = std::vector(std::move_iterator(arguments.begin()), std::move_iterator(arguments.end())),
              results = std::vector(results.begin(), results.end())](const std::atomic<bool>& cancelled) mutable {
    for (const BufferRef& argument : arguments) {
      if (!IsReady(argument)) RETURN_IF_ERROR(Follow(argument->ready(), WaitOptions::Unless(cancelled)));
    }
    RETURN_IF_ERROR(self->Execute(resources, absl::MakeSpan(arguments), results, cancelled));
    if (DeviceStream* device_stream = DeviceStream::Current()) {
      for (BufferRef& argument : arguments) device_stream->Hold(std::move(argument));
      for (BufferRef& result : results) device_stream->Hold(std::move(result));
    }
    return absl::OkStatus();
  };
  // Whoever queues a program with feeds usually goes on to serve them, so it starts at once.
  Event event = stream.Launch({.run = std::move(run),
                               .waiter_may_run = !has_feeds_,
                               .is_short = is_short,
                               .has_effects = has_effects_,
                               .is_brief = is_brief},
                              wait);
  for (const BufferRef& result : results) result->set_ready(event);
  return event;
}

absl::Status LoadedProgram::Execute(const Resources& resources, absl::Span<BufferRef> arguments,
                                    absl::Span<const BufferRef> results, const std::atomic<bool>& cancelled) const {
  if (cancelled.load(std::memory_order_relaxed))
    return absl::CancelledError(absl::StrCat(info().name, " was cancelled"));
  DeviceFeeds feeds(resources.device, cancelled);
  RunContext context{.thread_pool = &resources.thread_pool, .feeds = &feeds, .cancelled = &cancelled};
  context.run_id = resources.run_id;
  context.device_ordinal = resources.ordinal;
  context.stream = DeviceStream::Current();
  context.communicator = resources.communicator;
  if (needs_seed_) context.seed = FreshSeed();

  // Everything is allocated before any argument is given up, so that lack of memory harms none.
  const int ordinal = resources.device.ordinal();
  const int64_t temporary_bytes = info().temporary_bytes;
  BufferRef held_temporaries;
  if (temporary_bytes > 0 && context.stream) {
    held_temporaries =
        std::make_shared<Buffer>(std::make_shared<const Shape>(U8, Ints{temporary_bytes}), resources.device);
    const absl::Status status = context.stream->Allocate(*held_temporaries, resources.allocator);
    if (!status.ok()) return ExplainLackOfMemory(status);
    context.temporaries = held_temporaries->data();
    context.stream->Hold(held_temporaries);
  } else if (temporary_bytes > 0) {
    const absl::StatusOr<void*> memory = resources.allocator.Allocate(ordinal, temporary_bytes);
    if (!memory.ok()) return ExplainLackOfMemory(memory.status());
    context.temporaries = *memory;
  }
  const absl::Cleanup free_temporaries = [&] {
    if (context.temporaries && !held_temporaries)
      resources.allocator.Deallocate(ordinal, context.temporaries, temporary_bytes);
  };
  for (size_t i = 0; i < results.size(); ++i) {
    const int64_t alias = result_leaves_[i].alias;
    if (alias >= 0 && arguments[alias] && context.stream) context.stream->Forget(*arguments[alias]);
    if (alias >= 0 && results[i]->CanTakeMemoryOf(arguments[alias])) continue;
    if (const absl::Status status = Allocate(*results[i], resources.allocator, context.stream); !status.ok()) {
      return ExplainLackOfMemory(status);
    }
  }

  absl::InlinedVector<void*, 128> pointers(arguments.size() + results.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i]) continue;
    pointers[i] = arguments[i]->data();
    if (parameter_leaves_[i].alias < 0) continue;
    Buffer& result = *results[parameter_leaves_[i].alias];
    if (result.data()) {
      RETURN_IF_ERROR(platform_.Copy(result.data(), pointers[i], result.shape().bytes()));
      pointers[i] = result.data();
    } else {
      result.TakeMemoryOf(std::move(arguments[i]));
    }
  }
  for (size_t i = 0; i < results.size(); ++i) pointers[arguments.size() + i] = results[i]->data();
  const absl::Span<void* const> all = pointers;
  absl::Status status =
      profile_ ? profile_->Run(*executable_, context, all.first(arguments.size()), all.last(results.size()))
               : executable_->Run(context, all.first(arguments.size()), all.last(results.size()));
  if (!status.ok() && context.communicator && context.communicator->HasAbandonedBuffers()) {
    // The temporaries, the constants, the arguments and the results all stay with MPI.
    context.temporaries = nullptr;
    std::ignore = new std::tuple(shared_from_this(), std::vector(arguments.begin(), arguments.end()),
                                 std::vector(results.begin(), results.end()));
  }
  return status;
}

absl::Status LoadedProgram::ExplainLackOfMemory(const absl::Status& status) const {
  std::vector<const Shape*> largest;
  for (const Leaf& leaf : result_leaves_) largest.push_back(leaf.shape.get());
  std::ranges::stable_sort(largest, std::greater(), &Shape::bytes);
  std::string message =
      absl::StrCat(status.message(), "; ", info().name, " needs ", info().temporary_bytes, " bytes of temporaries");
  if (!info().largest_temporaries.empty()) absl::StrAppend(&message, " [", info().largest_temporaries, "]");
  for (size_t i = 0; i < largest.size() && i < kMaxBuffersNamed; ++i) {
    absl::StrAppend(&message, ", ", largest[i]->bytes(), " bytes for a result ", *largest[i]);
  }
  return {status.code(), message};
}

}  // namespace xla
