// How generated CPU code is called, and how it calls back. The code is position independent, holds no address, and
// uses a bounded stack.
#pragma once

#include <atomic>
#include <cstdint>

namespace xla {

enum class CallStatus : int32_t {
  kOk,
  kCancelled,
  kFailed,  // A call through the context failed, and the runtime has kept its error.
};

// In the `function` of CallContext::apply_math, asks for f64 results that are computed in a wider type.
inline constexpr int32_t kExtendedPrecision = 1 << 8;

struct CallContext {
  const std::atomic<bool>* cancelled;
  // Runs a step of the executable's plan: a kernel on the thread pool, a library call, a feed or a custom call.
  CallStatus (*run_step)(CallContext* context, int64_t step);
  // Applies a math function that has no inline code to `count` elements: result[i] = f(a[i], b[i], c[i]), with as
  // many operands as it has. `function` is an HloOpcode, `type` a PrimitiveType.
  void (*apply_math)(int32_t function, int32_t type, int64_t count, void* result, const void* a, const void* b,
                     const void* c);
  int64_t* marks = nullptr;  // RunObserver::marks, for code that was compiled to be profiled.
};

// Does the tasks [begin, end) of a kernel. Different tasks can run at the same time.
// A sort's comparator has this form too: its buffers are the arrays being sorted and then one byte for the answer,
// and `begin` and `end` are the offsets of the two elements.
using CpuFunction = CallStatus (*)(CallContext* context, void* const* buffers, int64_t begin, int64_t end);

}  // namespace xla
