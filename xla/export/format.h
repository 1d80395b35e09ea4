// What an exported program's library holds for its runtime: the plan (backends/cpu/runtime/plan.h) and the constants, as one
// block of bytes that has no pointers. The library has both sides, so this may change freely.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"

// The runtime's two symbols. The exporter replaces the marker by a hash of the runtime, so that programs from one build
// share a runtime and programs from different builds do not clash.
#define XLA_EXPORT_MARKER "HASHOFTHERUNTIME"
#define XLA_EXPORT_RUN "ferrule_run_" XLA_EXPORT_MARKER
#define XLA_EXPORT_FIND_KERNEL "ferrule_find_kernel_" XLA_EXPORT_MARKER

namespace xla::exported {

inline constexpr int64_t kAlignment = 64;  // Of the block, of each constant in it, and of the temporaries.

template <typename T>
struct List {
  int64_t offset;  // In the block.
  int64_t size;

  absl::Span<const T> In(const std::byte* block) const {
    return {reinterpret_cast<const T*>(block + offset), static_cast<size_t>(size)};
  }
};

struct Address {
  enum Space : int64_t { kTemporary, kCaller, kBlock };
  Space space;
  int64_t index;  // For kCaller, the number of a pointer of the entry function. Otherwise an offset.
};

struct Step {
  enum Kind : int64_t { kFunction, kLibrary, kSeed, kCopy };
  Kind kind;
  int64_t function;
  int64_t tasks;
  int64_t one_call_per_thread;
  List<Address> buffers;
  List<char> target;
  List<int64_t> config;
};

// At the start of the block.
struct Plan {
  int64_t target;           // A Target::Kind.
  int64_t workspace_bytes;  // The temporaries, and room to align them.
  int64_t flush_subnormals;
  List<Step> steps;
  List<int64_t> main;
};

// These two are public, and python/ferrule/cli/_c_header.py declares them in C.
enum class Outcome : int32_t { kOk, kOutOfMemory, kUnsupportedCpu, kFailed };
struct Options {
  void* workspace;
  uint64_t seed;
  int single_threaded;
};

}  // namespace xla::exported
