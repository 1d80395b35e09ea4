// The functions of a plan, in two tiers. One that would take longer to compile than to interpret starts out
// interpreted, and is compiled on a background thread once the program has run often enough to repay that.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cpu/interpreter/loop_interpreter.h"
#include "xla/backends/cpu/runtime/saved_code.h"
#include "xla/codegen/machine_code.h"

namespace xla::cpu {

struct InterpretedCode {
  std::vector<std::unique_ptr<LoopInterpreter>> functions;  // By number; null for one that has object code.
  // Gives them object code. It owns their loop IR.
  std::function<absl::StatusOr<std::vector<ObjectFile>>()> compile;
  int64_t runs_before_compiling = 0;
};

// Threads may call all of this at once.
class Functions : public std::enable_shared_from_this<Functions> {
 public:
  Functions(size_t count, InterpretedCode interpreted) : compiled_(count), interpreted_(std::move(interpreted)) {}

  absl::Status Load(absl::Span<const ObjectFile> objects);

  CallStatus Call(int function, CallContext* context, void* const* buffers, int64_t begin, int64_t end) const {
    const CpuFunction compiled = compiled_[function].load(std::memory_order_acquire);
    return compiled ? compiled(context, buffers, begin, end)
                    : interpreted_.functions[function]->Run(context, buffers, begin, end);
  }

  // For each run of the program.
  void CountRun() {
    if (interpreted_.compile && !is_all_compiled_.load(std::memory_order_relaxed)) CountInterpretedRun();
  }

  // The object code of the interpreted functions, made now.
  absl::StatusOr<std::vector<ObjectFile>> CompileTheRest() const;

 private:
  void CountInterpretedRun();

  std::vector<std::atomic<CpuFunction>> compiled_;
  const InterpretedCode interpreted_;
  std::vector<std::unique_ptr<LoadedCode>> code_;
  std::atomic<int64_t> runs_ = 0;
  std::atomic<int64_t> requested_in_ = -1;  // A ForkGeneration.
  std::atomic<bool> is_all_compiled_ = false;
};

}  // namespace xla::cpu
