#include "xla/backends/cpu/schedule/lower_program.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "xla/analysis/match.h"
#include "xla/backends/cpu/schedule/kernel.h"
#include "xla/backends/cpu/schedule/library_steps.h"
#include "xla/backends/cpu/schedule/program_schedule.h"
#include "xla/backends/cpu/schedule/waves.h"
#include "xla/base/interruption.h"
#include "xla/base/status.h"
#include "xla/fusion/elements.h"
#include "xla/fusion/fusion_groups.h"
#include "xla/passes/compile_observer.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/memory/buffer_assignment.h"

namespace xla::cpu {
namespace {

// LLVM's time for a function grows faster than its size.
constexpr int kMaxFunctionOps = 1200;
constexpr int64_t kMaxStackBufferBytes = 4 << 10;
constexpr int64_t kMaxStackBytes = 64 << 10;
constexpr int kMaxFramesWithBuffers = 8;  // Nested bodies call each other, so their frames add up.
constexpr int64_t kMaxInlineCopyBytes = 256 << 10;
constexpr double kComparisonsPerElement = 10;

// A function in the making.
struct FunctionBuilder {
  Builder builder{};
  double cycles = 0;                                // In one run of the program.
  absl::flat_hash_map<int, Value> values = {};      // By planned buffer.
  std::vector<std::pair<int, int64_t>> slots = {};  // The planned buffers, with their places among the function's.
  std::vector<size_t> marked = {};                  // The kernels that it marks for a profiler.
  const HloInstruction* first = nullptr;            // Of the kernels that are inlined in it.

  Value Buffer(int planned) {
    auto [place, is_new] = values.try_emplace(planned);
    if (is_new) {
      place->second = builder.AddBuffer();
      slots.emplace_back(planned, builder.op(place->second).numbers[0]);
    }
    return place->second;
  }
};

// A step, before its buffers have addresses.
struct PendingStep {
  Step::Action action;
  std::vector<int> buffers = {};
  std::optional<loops::Function> function = {};
  std::vector<int64_t> slots = {};  // For inline code, the place of each buffer among the function's.
  std::string name = {};
  TraceLabel label = {};
  double cycles = 0;
  bool is_in_loop = false;
  int parallel_loop = -1;  // The one whose trips take it, if any.
  int callers = 0;         // For inline code, the functions that are on the stack below it.
};

// Where code goes: into the function of an enclosing loop or branch, or else into a list of steps.
struct Sink {
  FunctionBuilder* enclosing = nullptr;
  std::unique_ptr<FunctionBuilder> open = nullptr;
  std::vector<int> steps = {};
};

std::string FunctionName(std::string_view hint, size_t number) {
  constexpr size_t kMaxHint = 40;
  std::string name(hint.substr(0, kMaxHint));
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return absl::StrCat("f", number, "_", name);
}

class ProgramLowering {
 public:
  ProgramLowering(const HloModule& module, const Machine& machine, const LoweringOptions& options)
      : module_(module),
        machine_(machine),
        is_packed_(options.temporaries == Temporaries::kPacked),
        prints_schedules_(options.prints_schedules),
        profiler_(options.profiler) {}

  absl::StatusOr<LoweredProgram> Run() {
    RETURN_IF_ERROR(schedule_.Make(module_));
    Sink sink;
    Lower(*module_.entry_computation(), sink);
    Close(sink);
    program_.plan.main = program_.plan.Append<int>(sink.steps);
    program_.cycles = schedule_.TotalsOf(*module_.entry_computation()).cycles;
    Link();
    return std::move(program_);
  }

 private:
  FunctionBuilder& Inline(Sink& sink) {
    if (sink.enclosing) return *sink.enclosing;
    if (sink.open && sink.open->builder.op_count() > kMaxFunctionOps) Close(sink);
    if (!sink.open) sink.open = std::make_unique<FunctionBuilder>();
    return *sink.open;
  }

  void Close(Sink& sink) {
    if (!sink.open) return;
    const std::unique_ptr<FunctionBuilder> function = std::move(sink.open);
    PendingStep pending = {.action = step::CallFunction(),
                           .function = function->builder.Finish(),
                           .name = "inline",
                           .label = function->first ? TraceLabel::Of(*function->first) : TraceLabel(),
                           .cycles = function->cycles,
                           .is_in_loop = loop_depth_ > 0,
                           .callers = callers_};
    pending.label.name = "inlined kernels";
    for (const auto& [buffer, slot] : function->slots) {
      pending.buffers.push_back(buffer);
      pending.slots.push_back(slot);
    }
    for (size_t kernel : function->marked) profiled_[kernel].step = std::ssize(steps_);
    AddStep(sink, std::move(pending));
  }

  // Whether the code at hand is within a loop that any thread may run.
  bool IsOnWorker() const { return parallel_loop_ >= 0 || is_in_concurrent_loop_; }

  // For a profiler: the kernel is the latest step.
  void NoteStep(const HloInstruction& kernel, int64_t copied_bytes = -1) {
    steps_.back().label = TraceLabel::Of(kernel);
    if (copied_bytes >= 0) steps_.back().label.name = "copy";
    const auto* call = std::get_if<step::CallFunction>(&steps_.back().action);
    const auto* loop = std::get_if<step::ParallelLoop>(&steps_.back().action);
    if (profiler_ && !IsOnWorker())
      profiled_.push_back({&kernel, copied_bytes, call ? call->tasks : loop ? loop->trips : 1, std::ssize(steps_) - 1});
  }

  // For a profiler: the kernel comes next in the function. Copies in a row count as one.
  FunctionBuilder& Mark(FunctionBuilder& function, const HloInstruction& kernel, int64_t copied_bytes = -1) {
    if (!function.first) function.first = &kernel;
    if (!profiler_ || IsOnWorker()) return function;
    if (PlannedKernel* last = function.marked.empty() ? nullptr : &profiled_[function.marked.back()];
        last && last->instruction == &kernel && last->copied_bytes >= 0 && copied_bytes >= 0) {
      last->copied_bytes += copied_bytes;
      return function;
    }
    function.builder.Append({.kind = OpKind::kMark, .numbers = {std::ssize(profiled_)}});
    function.marked.push_back(profiled_.size());
    profiled_.push_back({.instruction = &kernel, .copied_bytes = copied_bytes, .is_inlined = true});
    return function;
  }

  void AddStep(Sink& sink, PendingStep pending) {
    Close(sink);
    const auto number = static_cast<int>(steps_.size());
    pending.parallel_loop = parallel_loop_;
    steps_.push_back(std::move(pending));
    sink.enclosing ? CallStep(*sink.enclosing, number) : sink.steps.push_back(number);
  }

  // Makes a step of a function that holds all of `kernel` and nothing else.
  void AddOwnFunction(const HloInstruction& kernel, FunctionBuilder& function, step::CallFunction call, Sink& sink) {
    PendingStep pending = {.action = call,
                           .function = function.builder.Finish(),
                           .name = std::string(kernel.name()),
                           .cycles = function.cycles};
    for (const auto& [buffer, slot] : function.slots) pending.buffers.push_back(buffer);
    AddStep(sink, std::move(pending));
    NoteStep(kernel);
  }

  static void CallStep(FunctionBuilder& function, int step) {
    function.builder.Append({.kind = OpKind::kRunStep, .numbers = {step}});
  }

  void Copy(absl::Span<const BufferCopy> copies, const HloInstruction& beside, Sink& sink) {
    // A constant may wait. After the copies that are steps, it is in one function with its loop, and so in a register.
    std::vector<BufferCopy> ordered(copies.begin(), copies.end());
    std::ranges::stable_sort(ordered, {}, [&](const BufferCopy& copy) {
      return buffers_.buffers[copy.from].constant && buffers_.buffers[copy.to].bytes <= kMaxInlineCopyBytes;
    });
    for (const auto [to, from] : ordered) {
      const int64_t bytes = buffers_.buffers[to].bytes;
      if (bytes > kMaxInlineCopyBytes && (bytes > machine_.level2_bytes || !schedule_.IsSerialUpdate(beside))) {
        AddStep(sink, {.action = step::Copy{bytes}, .buffers = {to, from}});
        NoteStep(beside, bytes);
      } else if (const HloInstruction* constant = buffers_.buffers[from].constant;
                 constant && constant->shape().elements() == 1) {
        FunctionBuilder& function = Mark(Inline(sink), beside, bytes);
        function.builder.Store(function.Buffer(to), Index::kZero,
                               function.builder.Constant({constant->type()}, constant->literal().GetBits(0)));
      } else {
        FunctionBuilder& function = Mark(Inline(sink), beside, bytes);
        function.builder.Append({OpKind::kCopy, {}, {function.Buffer(to), function.Buffer(from)}, {bytes}});
      }
    }
  }

  void Lower(const HloComputation& computation, Sink& sink) {
    for (const Wave& wave : IsOnWorker() ? InProgramOrder(computation) : FormWaves(computation, schedule_)) {
      StopIfInterrupted();
      wave.size() == 1 ? Lower(wave[0], sink) : LowerTogether(wave, sink);
    }
    Copy(schedule_.CopiesAfter(computation), *computation.root(), sink);
  }

  void Lower(const Work& work, Sink& sink) {
    const HloInstruction& x = *work.instruction;
    if (work.has_copies) Copy(schedule_.CopiesBefore(x), x, sink);
    if (!work.has_instruction) return;
    if (x.Is(HloOpcode::kFusion)) LowerFusion(x, sink);
    if (x.Is(HloOpcode::kWhile) && !LowerAsTasks(x, sink)) LowerWhile(x, Inline(sink));
    if (x.Is(HloOpcode::kConditional)) LowerConditional(x, Inline(sink));
    if (const Step::Action* action = schedule_.ActionOf(x)) LowerToStep(x, *action, sink);
  }

  void LowerTogether(const Wave& wave, Sink& sink) {
    Sink own;
    std::vector<step::Concurrent::Member> members;
    for (const Work& work : wave) {
      work.instruction->Is(HloOpcode::kWhile) ? LowerConcurrentLoop(work, own) : Lower(work, own);
      members.emplace_back(work.member).step = own.steps.back();
    }
    AddStep(sink, {.action = step::Concurrent{program_.plan.Append<step::Concurrent::Member>(members)},
                   .label = {"concurrent kernels"}});
  }

  // With its copies, as one step.
  void LowerConcurrentLoop(const Work& work, Sink& sink) {
    is_in_concurrent_loop_ = true;
    Sink inside = {&Inline(sink)};
    Lower(work, inside);
    Close(sink);
    is_in_concurrent_loop_ = false;
    NoteStep(*work.instruction);
  }

  void LowerInside(const HloComputation& computation, FunctionBuilder& function) {
    const bool fits = schedule_.TotalsOf(computation).size < ProgramSchedule::kMaxInlineSize &&
                      function.builder.op_count() < 8 * kMaxFunctionOps;
    Sink sink = {fits ? &function : nullptr};
    callers_ += !fits;
    Lower(computation, sink);
    Close(sink);
    callers_ -= !fits;
    for (int step : sink.steps) CallStep(function, step);
  }

  Value LoadScalar(const HloInstruction& scalar, FunctionBuilder& function) {
    function.builder.Fence();
    return function.builder.Load(function.Buffer(schedule_.BuffersOf(scalar)[0]), scalar.type(), Index::kZero);
  }

  void LowerWhile(const HloInstruction& loop, FunctionBuilder& function) {
    ++loop_depth_;
    const double outer_repeats = std::exchange(repeats_, repeats_ * TripsOf(loop));
    function.cycles += repeats_;
    function.builder.While([&] {
      LowerInside(*loop.callee(0), function);
      function.builder.Append({OpKind::kBreakUnless, {}, {LoadScalar(*loop.callee(0)->root(), function)}});
      LowerInside(*loop.callee(1), function);
    });
    repeats_ = outer_repeats;
    --loop_depth_;
  }

  // Makes each of a loop's trips a task, to which all that it writes, but for the loop's results, is local.
  bool LowerAsTasks(const HloInstruction& loop, Sink& sink) {
    const HloComputation& body = *loop.callee(1);
    if (!loop.integer(Attr::kIndependentTrips) || IsOnWorker() || !schedule_.TotalsOf(body).is_pure) return false;
    ProgramSchedule::Writes writes;
    schedule_.CollectWrites(body, writes);
    const std::vector<int>& state = schedule_.BuffersOf(loop);
    const InstructionSpan test = loop.callee(0)->instructions();
    const auto count = std::ranges::find_if(test, [](auto* x) { return SlotRead(*x) >= 0; });
    if (count == test.end() || loop.integer(Attr::kTripCount) == 0) return false;
    const size_t counter = SlotRead(**count);
    std::set<int> owned = writes.computed;
    owned.insert(writes.copied.begin(), writes.copied.end());
    for (size_t slot = 0; slot < state.size(); ++slot) {
      if (slot == counter) continue;
      // A trip that wrote all of a result would undo the work of the others.
      if (writes.copied.contains(state[slot]) || writes.replaced.contains(state[slot])) return false;
      owned.erase(state[slot]);
    }
    Close(sink);
    parallel_loop_ = static_cast<int>(locals_.size());
    locals_.push_back(std::move(owned));
    const int outer_depth = std::exchange(loop_depth_, 0);  // No local outlives a trip.
    const double outer_repeats = std::exchange(repeats_, repeats_ * TripsOf(loop));
    Sink trip;
    Lower(body, trip);
    Close(trip);
    repeats_ = outer_repeats;
    loop_depth_ = outer_depth;

    const int64_t trips = loop.integer(Attr::kTripCount);
    const step::ParallelLoop action = {trips, static_cast<double>(trips) * schedule_.TotalsOf(body).cycles,
                                       program_.plan.Append<int>(trip.steps)};
    AddStep(sink, {.action = action, .buffers = {state[counter]}});
    parallel_loop_ = -1;
    NoteStep(loop);
    return true;
  }

  void LowerConditional(const HloInstruction& conditional, FunctionBuilder& function) {
    Builder& b = function.builder;
    const int64_t last = std::ssize(conditional.callees()) - 1;
    Value chosen = LoadScalar(*conditional.operand(0), function);
    if (conditional.operand(0)->type() == PRED) chosen = b.Elementwise(HloOpcode::kNot, PRED, {chosen});
    // A negative index is a huge unsigned one, and takes the last branch too.
    chosen = b.Binary(HloOpcode::kMinimum, b.Convert(chosen, U32), b.Constant({U32}, last));
    LowerBranches(conditional.callees(), chosen, function);
  }

  // A binary search. Each half counts from 0 again, since LLVM is quadratic in the comparisons of one value.
  void LowerBranches(absl::Span<HloComputation* const> branches, Value chosen, FunctionBuilder& function) {
    if (branches.size() == 1) return LowerInside(*branches[0], function);
    Builder& b = function.builder;
    const size_t half = branches.size() / 2;
    const Value middle = b.Constant({U32}, half);
    for (const bool is_upper : {false, true}) {
      b.If(b.Compare(is_upper ? ComparisonDirection::kGe : ComparisonDirection::kLt, chosen, middle), [&] {
        const Value within = b.Append(
            {OpKind::kElementwise, {U32}, {chosen, b.Constant({U32}, is_upper ? half : 0)}, {}, HloOpcode::kSubtract});
        LowerBranches(is_upper ? branches.subspan(half) : branches.first(half), within, function);
      });
    }
  }

  void LowerFusion(const HloInstruction& fusion, Sink& sink) {
    const Kernel& kernel = schedule_.KernelOf(fusion);
    const auto lower = [&](FunctionBuilder& function) {
      std::vector<Value> operands;
      std::vector<Value> outputs;
      for (int buffer : schedule_.OperandBuffers(fusion)) operands.push_back(function.Buffer(buffer));
      for (int buffer : schedule_.BuffersOf(fusion)) outputs.push_back(function.Buffer(buffer));
      const int before = function.builder.op_count();
      kernel.Lower(function.builder, operands, outputs);
      function.cycles += repeats_ * (kernel.schedule().cycles + function.builder.op_count() - before);
    };
    if (prints_schedules_) absl::StrAppend(&program_.schedules, fusion.name(), ": ", ToString(kernel.schedule()));
    if (!kernel.needs_own_function()) return lower(Mark(Inline(sink), fusion));
    FunctionBuilder function;
    lower(function);
    AddOwnFunction(fusion, function,
                   {.tasks = kernel.task_count(),
                    .cycles = kernel.schedule().cycles,
                    .one_call_per_thread = kernel.wants_one_call_per_thread()},
                   sink);
  }

  static loops::Function Comparator(const HloComputation& less) {
    Builder b;
    constexpr loops::Range kAnyOffset = {0, int64_t{1} << 56};
    const std::array positions = {b.Bind(kAnyOffset, b.Pure({OpKind::kTaskBound, {S64}, {}, {0}})),
                                  b.Bind(kAnyOffset, b.Pure({OpKind::kTaskBound, {S64}, {}, {1}}))};
    Values arguments;
    for (int64_t i = 0; i < less.parameters().size(); i += 2) {
      const Value array = b.AddBuffer();
      for (Index position : positions) arguments.push_back(b.Load(array, less.parameter(i)->type(), position));
    }
    b.Store(b.AddBuffer(), Index::kZero, loops::Apply(b, less, arguments)[0]);
    return b.Finish();
  }

  void LowerToStep(const HloInstruction& x, const Step::Action& action, Sink& sink) {
    PendingStep pending = {.action = action,
                           .buffers = schedule_.OperandBuffers(x),
                           .name = "less",
                           .cycles = repeats_ * CyclesOfStep(x, machine_) * kComparisonsPerElement};
    pending.buffers.insert(pending.buffers.end(), schedule_.BuffersOf(x).begin(), schedule_.BuffersOf(x).end());
    if (x.Is(HloOpcode::kSort)) pending.function = Comparator(*x.callee());
    AddStep(sink, std::move(pending));
    NoteStep(x);
  }

  void MoveBuffersToStack(PendingStep& pending, const std::vector<int>& step_counts) const {
    std::vector<int> passed;
    int64_t stack = 0;
    for (size_t i = 0; i < pending.slots.size(); ++i) {
      const AssignedBuffer& buffer = buffers_.buffers[pending.buffers[i]];
      // A stack forgets between calls, so it cannot hold the state of a loop that is outside the function.
      if (buffer.kind == AssignedBuffer::kTemporary && step_counts[pending.buffers[i]] == 1 && buffer.bytes > 0 &&
          buffer.bytes <= kMaxStackBufferBytes && stack + buffer.bytes <= kMaxStackBytes &&
          !(pending.is_in_loop && buffer.is_loop_state)) {
        stack += pending.function->buffers[pending.slots[i]].stack_bytes = buffer.bytes;
      } else {
        passed.push_back(pending.buffers[i]);
      }
    }
    pending.buffers = std::move(passed);
  }

  int Intern(loops::Function function, std::string_view hint) {
    std::vector<int>& alike = functions_by_hash_[absl::HashOf(function)];
    for (int number : alike) {
      if (program_.functions[number] == function) return number;
    }
    alike.push_back(static_cast<int>(program_.functions.size()));
    program_.plan.function_names.push_back(FunctionName(hint, program_.functions.size()));
    program_.functions.push_back(std::move(function));
    return alike.back();
  }

  // Sets the offset of each buffer, and returns the size of them all.
  int64_t PackLocals(std::map<int, int64_t>& offsets) {
    std::vector<int> buffers;
    for (const auto& [buffer, offset] : offsets) buffers.push_back(buffer);
    const int64_t bytes = PackTemporaries(buffers_, buffers);
    for (auto& [buffer, offset] : offsets) offset = buffers_.buffers[buffer].index;
    return bytes;
  }

  void Link() {
    std::vector<int> step_counts(buffers_.buffers.size());
    for (const PendingStep& pending : steps_) {
      for (int buffer : pending.buffers) ++step_counts[buffer];
    }
    std::vector<bool> is_passed(buffers_.buffers.size()), is_local(is_passed.size());
    std::vector<std::map<int, int64_t>> local_offsets(locals_.size());
    for (PendingStep& pending : steps_) {
      if (is_packed_ && !pending.slots.empty() && pending.callers < kMaxFramesWithBuffers)
        MoveBuffersToStack(pending, step_counts);
      for (int buffer : pending.buffers) {
        const bool is_own = pending.parallel_loop >= 0 && locals_[pending.parallel_loop].contains(buffer);
        (is_own ? is_local : is_passed)[buffer] = true;
        if (is_own) local_offsets[pending.parallel_loop][buffer] = 0;
      }
      if (auto* loop = std::get_if<step::ParallelLoop>(&pending.action))  // It follows its body's steps.
        loop->local_bytes = PackLocals(local_offsets[pending.parallel_loop]);
    }
    Plan& plan = program_.plan;
    std::vector<int> temporaries;
    for (int number = 0; number < is_passed.size(); ++number) {
      AssignedBuffer& buffer = buffers_.buffers[number];
      if (!is_packed_ && buffer.kind == AssignedBuffer::kTemporary && (is_passed[number] || !is_local[number])) {
        buffer.kind = AssignedBuffer::kResult;
        buffer.index = module_.entry_computation()->root()->operand_count() + std::ssize(program_.extra_results);
        program_.extra_results.push_back(buffer.bytes);
      }
      if (is_passed[number] && buffer.kind == AssignedBuffer::kTemporary) temporaries.push_back(number);
      if (is_passed[number] && buffer.kind == AssignedBuffer::kConstant) {
        buffer.index = std::ssize(plan.constants);
        plan.constants.push_back(buffer.constant->literal());
      }
    }
    plan.temporary_bytes = PackTemporaries(buffers_, temporaries);
    plan.largest_temporaries = DescribeLargest(buffers_, temporaries);
    if (profiler_) profiler_->OnPlan(module_, profiled_, std::ssize(steps_), buffers_, temporaries);
    std::vector<Step> steps;
    for (PendingStep& pending : steps_) {
      constexpr std::array kSpaces = {BufferAddress::kTemporary, BufferAddress::kArgument, BufferAddress::kResult,
                                      BufferAddress::kConstant};
      std::vector<BufferAddress> addresses;
      for (int buffer : pending.buffers) {
        const bool is_own = pending.parallel_loop >= 0 && local_offsets[pending.parallel_loop].contains(buffer);
        addresses.push_back(
            is_own ? BufferAddress{BufferAddress::kLocal, local_offsets[pending.parallel_loop][buffer]}
                   : BufferAddress{kSpaces[buffers_.buffers[buffer].kind], buffers_.buffers[buffer].index});
      }
      if (pending.function) {
        const int number = Intern(*std::move(pending.function), pending.name);
        program_.function_cycles.resize(program_.functions.size());
        program_.function_cycles[number] += pending.cycles;
        auto* sort = std::get_if<step::Sort>(&pending.action);
        (sort ? sort->function : std::get<step::CallFunction>(pending.action).function) = number;
      }
      plan.labels.push_back(std::move(pending.label));
      steps.push_back({pending.action, plan.Append<BufferAddress>(addresses)});
    }
    plan.steps = plan.Append<Step>(steps);
  }

  const HloModule& module_;
  const Machine& machine_;
  bool is_packed_;
  bool prints_schedules_;
  CompileObserver* profiler_;  // May be null.
  std::vector<PlannedKernel> profiled_;
  std::vector<PendingStep> steps_;
  absl::flat_hash_map<size_t, std::vector<int>> functions_by_hash_;
  std::vector<std::set<int>> locals_;  // By parallel loop.
  int parallel_loop_ = -1;
  bool is_in_concurrent_loop_ = false;
  int loop_depth_ = 0;
  int callers_ = 0;
  double repeats_ = 1;  // How often the code at hand runs.
  LoweredProgram program_;
  ProgramSchedule schedule_{machine_, program_.plan};
  BufferAssignment& buffers_ = schedule_.buffers();
};

}  // namespace

absl::StatusOr<LoweredProgram> LowerProgram(const HloModule& module, const Machine& machine,
                                            const LoweringOptions& options) {
  return ProgramLowering(module, machine, options).Run();
}

}  // namespace xla::cpu
