// Takes the steps that call a precompiled kernel.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "xla/backends/cpu/runtime/plan.h"
#include "xla/executable/calling_convention.h"

namespace xla {
class ThreadPool;
}

namespace xla::cpu {

struct LibraryCall {
  const char* block;  // Of the plan.
  absl::Span<void* const> buffers;
  ThreadPool* thread_pool;
  // Runs a function of the plan: a sort's comparator.
  absl::FunctionRef<CallStatus(int function, void* const* buffers, int64_t begin, int64_t end)> call_function;
};

// For a step that `needs_library`.
absl::Status CallLibrary(const Step::Action& action, const LibraryCall& call);

}  // namespace xla::cpu
