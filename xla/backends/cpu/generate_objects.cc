#include "xla/backends/cpu/generate_objects.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <utility>

#include "absl/time/clock.h"
#include "xla/base/interruption.h"
#include "xla/base/status.h"
#include "xla/codegen/generate.h"
#include "xla/runtime/thread_pool.h"

namespace xla::cpu {
namespace {

// LLVM cannot be interrupted, and takes a few tenths of a second for this many.
constexpr size_t kMaxModuleOps = 4'000;

// LLVM takes about twice this long, so a program that runs only once gains at least half of the time.
constexpr double kCompileCyclesPerOp = 20'000;
constexpr double kOverheadInOps = 100;
constexpr double kInterpreterSlowdown = 30;
// A longer program would run slowly for tens of milliseconds while it waits for its code.
constexpr size_t kMaxInterpretedOps = 1'500;
// Compiling in the background delays nobody, so it starts once interpreting has wasted this share of its cost.
constexpr double kWasteBeforeCompiling = 0.05;

// Shares the functions among modules of about equal size, to be compiled side by side.
std::vector<Ints> SplitIntoModules(const LoweredProgram& program, Ints order, size_t threads) {
  constexpr size_t kFunctionOverhead = 30;  // An empty function costs LLVM as much as this many operations.
  const auto size_of = [&](int64_t function) { return program.functions[function].ops.size() + kFunctionOverhead; };
  std::ranges::stable_sort(order, std::greater(), size_of);
  size_t total = 0;
  for (int64_t function : order) total += size_of(function);
  std::vector<Ints> modules(std::min(order.size(), threads * (1 + total / (threads * kMaxModuleOps))));
  std::vector<size_t> sizes(modules.size());
  for (int64_t function : order) {
    const auto smallest = std::ranges::min_element(sizes);
    *smallest += size_of(function);
    modules[smallest - sizes.begin()].push_back(function);
  }
  return modules;
}

}  // namespace

absl::StatusOr<std::vector<ObjectFile>> GenerateObjects(const LoweredProgram& program, IntSpan functions,
                                                        const Machine& target, ThreadPool& pool,
                                                        Interruption* interruption, CompileLog& log) {
  const absl::Time start = absl::Now();
  const std::vector<Ints> modules = SplitIntoModules(program, ToInts(functions), pool.size());
  std::vector<absl::StatusOr<GeneratedCode>> generated(modules.size(), absl::CancelledError("interrupted"));
  const auto generate = [&](bool with_text) {
    // One at a time, so that this thread, which alone can notice an interruption, is busy to the end.
    std::atomic<size_t> next = 0;
    pool.ParallelFor(std::min<int64_t>(std::ssize(modules), pool.size()), [&](int64_t, int64_t) {
      for (size_t i = next++; i < modules.size() && !(interruption && interruption->Requested()); i = next++) {
        std::vector<NamedFunction> named;
        for (int64_t f : modules[i]) named.push_back({program.plan.function_names[f], &program.functions[f]});
        generated[i] = GenerateCode(named, target, with_text);
      }
    });
  };
  generate(/*with_text=*/false);
  const absl::Duration time = absl::Now() - start;
  if (log.enabled()) generate(/*with_text=*/true);  // Off the clock.

  std::vector<ObjectFile> objects;
  GeneratedCode all;
  for (absl::StatusOr<GeneratedCode>& code : generated) {
    RETURN_IF_ERROR(code.status());
    objects.push_back({.bytes = std::move(code->code), .symbols = {}, .functions = modules[objects.size()]});
    for (int64_t f : objects.back().functions) objects.back().symbols.push_back(program.plan.function_names[f]);
    all.llvm_instructions += code->llvm_instructions;
    all.llvm_ir += code->llvm_ir;
    all.assembly += code->assembly;
  }
  log.Record("llvm", time,
             absl::StrCat(all.llvm_instructions, " LLVM instructions in ", functions.size(), " functions"));
  log.Dump("llvm.ll", all.llvm_ir);
  log.Dump("assembly.s", all.assembly);
  return objects;
}

InterpretedCode ChooseInterpreted(LoweredProgram& program, Ints& functions, const Machine& target, Tier tier) {
  const auto own = std::make_shared<LoweredProgram>();
  own->functions.resize(program.functions.size());
  InterpretedCode code;
  code.functions.resize(program.functions.size());
  Ints taken;
  double compiling = 0, interpreting = 1;
  size_t ops = 0;
  for (const int64_t f : functions) ops += program.functions[f].ops.size();
  if (tier == Tier::kAutomatic && ops > kMaxInterpretedOps) return {};
  for (const int64_t f : std::exchange(functions, {})) {
    const double to_compile =
        kCompileCyclesPerOp * (static_cast<double>(program.functions[f].ops.size()) + kOverheadInOps);
    const double to_interpret = kInterpreterSlowdown * program.function_cycles[f];
    if (tier == Tier::kInterpreted || (tier == Tier::kAutomatic && to_interpret < to_compile)) {
      own->functions[f] = std::move(program.functions[f]);
      code.functions[f] = LoopInterpreter::For(own->functions[f], target);
      if (!code.functions[f]) program.functions[f] = std::move(own->functions[f]);
    }
    (code.functions[f] ? taken : functions).push_back(f);
    if (!code.functions[f]) continue;
    compiling += to_compile;
    interpreting += to_interpret;
  }
  if (taken.empty()) return {};
  own->plan.function_names = program.plan.function_names;
  code.runs_before_compiling = tier == Tier::kInterpreted
                                   ? INT64_MAX
                                   : 2 + static_cast<int64_t>(kWasteBeforeCompiling * compiling / interpreting);
  code.compile = [own, taken, target] {
    const CompileOptions options;
    CompileLog silent(options, "");
    ThreadPool this_thread(1);
    return GenerateObjects(*own, taken, target, this_thread, nullptr, silent);
  };
  return code;
}

}  // namespace xla::cpu
