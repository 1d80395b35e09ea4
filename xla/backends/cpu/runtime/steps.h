// The steps of a plan that need nothing but threads. An executable and an exported program take them alike.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "xla/backends/cpu/runtime/plan.h"
#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/executable/calling_convention.h"
#include "xla/kernels/context.h"
#include "xla/runtime/thread_pool.h"

namespace xla::cpu {

// `run` takes the bounds of some tasks. Here and below, a null pool stands for the calling thread alone.
CallStatus RunTasks(const step::CallFunction& call, const CallContext& context, ThreadPool* pool, auto run) {
  const int64_t tasks = call.tasks;
  if (tasks == 1 || !pool) return run(0, tasks);
  // A kernel with tasks calls nothing that can fail, but its loops may be cancelled.
  const int64_t parts = call.one_call_per_thread ? std::min<int64_t>(pool->WidthFor(call.cycles), tasks) : tasks;
  const int64_t share = tasks / parts;
  pool->ParallelForBackAndForth(
      parts, [&](int64_t begin, int64_t end) { run(begin * share, end == parts ? tasks : end * share); }, call.cycles);
  return context.cancelled->load() ? CallStatus::kCancelled : CallStatus::kOk;
}

// Each thread takes the body's steps with a copy of `call`, which has a `pool`, `locals` and an `error`. Once the run
// is cancelled it takes no more.
template <typename Call>
absl::Status RunParallelLoop(const step::ParallelLoop& loop, absl::Span<const int> body, int64_t counter,
                             const Call& call, decltype(CallContext::run_step) run_step) {
  const kernels::Context all = {.thread_pool = call.pool};
  return all.TryEachJob(loop.trips, loop.cycles, [&](const kernels::Context& share, int64_t begin, int64_t end) {
    kernels::Scratch scratch(loop.local_bytes);
    RETURN_IF_ERROR(scratch.status());
    Call own = call;
    own.run_step = run_step;
    own.pool = share.thread_pool;
    own.locals = scratch.Take<std::byte>(loop.local_bytes);
    for (int64_t trip = begin; trip < end && !call.cancelled->load(std::memory_order_relaxed); ++trip) {
      std::memcpy(own.locals + counter, &trip, sizeof(trip));  // Its first bytes are a narrower counter's.
      for (const int step : body) {
        if (run_step(&own, step) != CallStatus::kOk) return own.error;
      }
    }
    return absl::OkStatus();
  });
}

inline uint64_t NthSeed(uint64_t seed_of_run, uint64_t n) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // Odd, so the seeds of a run never repeat.
  return seed_of_run + kGoldenRatio * n;
}

inline void CopyInParallel(void* to, const void* from, int64_t bytes, ThreadPool* pool) {
  if (!pool) return void(std::memcpy(to, from, bytes));
  constexpr int64_t kTaskBytes = 32 << 10;
  constexpr double kCyclesPerByte = 0.15;
  pool->ParallelFor(
      CeilDiv(bytes, kTaskBytes),
      [&](int64_t begin, int64_t end) {
        const int64_t offset = begin * kTaskBytes;
        std::memcpy(static_cast<std::byte*>(to) + offset, static_cast<const std::byte*>(from) + offset,
                    std::min(end * kTaskBytes, bytes) - offset);
      },
      kCyclesPerByte * static_cast<double>(bytes));
}

}  // namespace xla::cpu
