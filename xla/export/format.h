// What an exported program's library holds for its runtime, as one array of bytes: a Header, the block of the plan
// (backends/cpu/runtime/plan.h), and the constants. The library has both sides, so this may change freely.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "xla/backends/cpu/runtime/plan.h"

// The runtime's symbols; a kernel's number follows the second. The exporter replaces the marker by a hash of the
// runtime, so that programs from one build share a runtime and programs from different builds do not clash.
#define XLA_EXPORT_MARKER "HASHOFTHERUNTIME"
#define XLA_EXPORT_RUN "ferrule_run_" XLA_EXPORT_MARKER
#define XLA_EXPORT_CALL_LIBRARY "ferrule_call_library_" XLA_EXPORT_MARKER

namespace xla::exported {

inline constexpr int64_t kAlignment = 64;  // Of the block, of each constant in it, and of the temporaries.

// In the block, an address of an argument or result holds the number of a pointer of the entry function, and that of a
// constant holds an offset.
struct alignas(kAlignment) Header {
  int64_t target;           // A position in CpuMachines().
  int64_t workspace_bytes;  // The temporaries, and room to align them.
  int64_t flush_subnormals;
  cpu::List<cpu::Step> steps;
  cpu::List<int> main;
  int64_t unused = 0;

  const char* block() const { return reinterpret_cast<const char*>(this + 1); }
};

// These two are public, and python/ferrule/cli/_c_header.py declares them in C.
enum class Outcome : int32_t { kOk, kOutOfMemory, kUnsupportedCpu, kFailed };
struct Options {
  void* workspace;
  uint64_t seed;
  int single_threaded;
};

}  // namespace xla::exported
