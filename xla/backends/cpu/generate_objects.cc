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

// Shares the functions among modules of about equal size, to be compiled side by side.
std::vector<Ints> SplitIntoModules(const LoweredProgram& program, size_t threads) {
  constexpr size_t kFunctionOverhead = 30;  // An empty function costs LLVM as much as this many operations.
  const auto size_of = [&](int64_t function) { return program.functions[function].ops.size() + kFunctionOverhead; };
  Ints order = Sequence(std::ssize(program.functions));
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

absl::StatusOr<std::vector<ObjectFile>> GenerateObjects(const LoweredProgram& program, const Target& target,
                                                        Interruption* interruption, CompileLog& log) {
  const absl::Time start = absl::Now();
  ThreadPool& pool = ThreadPool::Default();
  const std::vector<Ints> modules = SplitIntoModules(program, pool.size());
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
             absl::StrCat(all.llvm_instructions, " LLVM instructions in ", program.functions.size(), " functions"));
  log.Dump("llvm.ll", all.llvm_ir);
  log.Dump("assembly.s", all.assembly);
  return objects;
}

}  // namespace xla::cpu
