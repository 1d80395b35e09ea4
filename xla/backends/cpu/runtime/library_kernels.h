// The precompiled kernels that RewriteLibraryCalls turns operations into.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "xla/base/integers.h"
#include "xla/executable/calling_convention.h"

namespace xla {
class ThreadPool;
}

namespace xla::cpu {

struct LibraryCall {
  IntSpan config;                   // The custom call's Attr::kIntegerConfig.
  absl::Span<void* const> buffers;  // Its operands, then its results; all row-major.
  ThreadPool* thread_pool;
  CallContext* context;
  CpuFunction callee;  // Compiled, if it has one: a sort's comparator, or the loop of a map.
};

using LibraryKernel = absl::Status (*)(const LibraryCall& call);

// Null if `target` is not one of ours. Ours begin with "__cpu$".
LibraryKernel FindLibraryKernel(std::string_view target);

}  // namespace xla::cpu
