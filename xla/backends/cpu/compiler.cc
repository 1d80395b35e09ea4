#include "xla/backends/cpu/compiler.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "xla/backends/cpu/generate_objects.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/backends/cpu/runtime/executable.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/base/status.h"
#include "xla/passes/compile_observer.h"
#include "xla/passes/driver.h"
#include "xla/passes/host_calls.h"

namespace xla::cpu {
namespace {

constexpr double kMaxBriefCycles = 3e5;
constexpr double kMaxShortCycles = 1e8;

absl::StatusOr<std::unique_ptr<Executable>> CompileWithLog(HloModule& module, const CompileOptions& options,
                                                           Temporaries temporaries, CompileLog& log) {
  ASSIGN_OR_RETURN(const Machine target, CpuMachine(options.instruction_set));
  if (WillRun(options.observer) && !target.runs_on_host())
    return InvalidArgument("this CPU cannot run ", target.name, " code");
  ExecutableInfo info = InterfaceOf(module);
  ASSIGN_OR_RETURN(BoundHostCalls bound, BindHostCalls(module, options, log, AnswerCustomCalls(target)));
  RETURN_IF_ERROR(RunPasses(CpuPasses(target, options.flush_subnormals), module, options, log));
  RETURN_IF_ERROR(bound.CheckRemaining(module));
  if (HasGoal(options.observer, CompileObserver::Goal::kModule)) return nullptr;

  absl::Time start = absl::Now();
  CompileObserver* profiler = HasGoal(options.observer, CompileObserver::Goal::kProfile) ? options.observer : nullptr;
  ASSIGN_OR_RETURN(LoweredProgram program, LowerProgram(module, target, {temporaries, log.enabled(), profiler}));
  std::vector<Shape> extra;
  for (int64_t bytes : program.extra_results) extra.emplace_back(U8, Ints{bytes});
  if (!extra.empty()) info.shape.result = Shape(std::vector{info.shape.result, Shape(std::move(extra))});
  log.Record("buffers and loops", absl::Now() - start);
  if (log.enabled()) {
    std::string text;
    for (size_t i = 0; i < program.functions.size(); ++i)
      text += ToString(program.functions[i], program.plan.function_names[i]);
    log.Dump("schedule.txt", program.schedules);
    log.Dump("plan.txt", ToString(program.plan));
    log.Dump("loops.txt", text);
  }
  Ints functions = Sequence(std::ssize(program.functions));
  InterpretedCode interpreted =
      ChooseInterpreted(program, functions, target, log.enabled() || profiler ? Tier::kCompiled : options.tier);
  ASSIGN_OR_RETURN(std::vector<ObjectFile> objects,
                   GenerateObjects(program, functions, target, ThreadPool::Default(), options.interruption, log));
  if (!WillRun(options.observer)) return nullptr;

  start = absl::Now();
  program.plan.flush_subnormals = options.flush_subnormals;
  auto executable = LoadExecutable(std::move(info),
                                   {std::string(target.name), program.cycles <= kMaxBriefCycles,
                                    program.cycles <= kMaxShortCycles, std::move(program.plan), std::move(objects)},
                                   std::move(interpreted), std::move(bound.sites));
  log.Record("load", absl::Now() - start);
  return executable;
}

absl::StatusOr<std::unique_ptr<Executable>> CompileWith(HloModule& module, const CompileOptions& options,
                                                        Temporaries temporaries) {
  CompileLog log(options, module.name());
  absl::StatusOr<std::unique_ptr<Executable>> executable = CompileWithLog(module, options, temporaries, log);
  const absl::Status written = log.Finish();
  if (executable.ok()) RETURN_IF_ERROR(written);
  return executable;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> Compile(std::unique_ptr<HloModule> module, const CompileOptions& options) {
  return CompileWith(*module, options, Temporaries::kPacked);
}

absl::StatusOr<std::unique_ptr<Executable>> CompileWithTemporariesAsResults(std::unique_ptr<HloModule> module,
                                                                            const CompileOptions& options) {
  return CompileWith(*module, options, Temporaries::kAsResults);
}

absl::StatusOr<std::unique_ptr<Executable>> Restore(std::unique_ptr<HloModule> module, const CompileOptions& options,
                                                    std::string_view code) {
  ASSIGN_OR_RETURN(const Machine target, CpuMachine(options.instruction_set));
  std::optional<CompiledProgram> program = FromBytes(code);
  if (!program || program->target != target.name) return nullptr;
  const Instructions found = FindHostCalls(*module);
  std::vector<HostCallTarget> sites(found.size());
  for (const Step& each : program->plan[program->plan.steps]) {
    const auto* host = std::get_if<step::HostCall>(&each.action);
    if (!host) continue;
    if (host->site >= std::ssize(found)) return nullptr;
    ASSIGN_OR_RETURN(sites[host->site], BindHostCall(*found[host->site]));
  }
  return LoadExecutable(InterfaceOf(*module), *std::move(program), {}, std::move(sites));
}

}  // namespace xla::cpu
