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
  kernels::Part part;
  bool flushes_subnormals;
  // Runs a function of the plan: a sort's comparator.
  absl::FunctionRef<CallStatus(int function, void* const* buffers, int64_t begin, int64_t end)> call_function;
};

// One for each kind of step, so that an exported program links only those that it has.
absl::Status RunKernel(const step::Contract& action, const LibraryCall& call);
absl::Status RunKernel(const step::Scan& action, const LibraryCall& call);
absl::Status RunKernel(const step::Fft& action, const LibraryCall& call);
absl::Status RunKernel(const step::Sort& action, const LibraryCall& call);
absl::Status RunKernel(const step::TopK& action, const LibraryCall& call);

}  // namespace xla::cpu
