// The steps of a plan that need nothing but threads. An executable and an exported program take them alike.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "xla/backends/cpu/runtime/plan.h"
#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/executable/calling_convention.h"
#include "xla/kernels/context.h"
#include "xla/runtime/thread_pool.h"

namespace xla::cpu {

// `run` takes the bounds of some tasks. Here and below, a null pool stands for the calling thread alone.
CallStatus RunTasks(const step::CallFunction& call, const CallContext& context, ThreadPool* pool, kernels::Part part,
                    auto run) {
  const int64_t tasks = call.tasks;
  if (tasks == 1 || !pool) return run(part.Begin(tasks), part.End(tasks));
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

// Each thread has a lane with one part of every member that is wide enough, so that it finds the same data as it would
// in a job of that member alone. The narrower members take turns. `call` is as above, and also has a `part`.
template <typename Call>
absl::Status RunConcurrently(absl::Span<const step::Concurrent::Member> members, const Call& call,
                             decltype(CallContext::run_step) run_step) {
  // Beyond this for each thread, evening them out matters more than one more fork.
  constexpr double kMaxCyclesOfPart = 100'000;
  struct Placed {
    int step;
    int64_t parts, first_lane;
    bool may_fork;
  };
  const auto run = [&](int step, ThreadPool* pool, kernels::Part part) {
    Call own = call;
    own.run_step = run_step;
    own.pool = pool;
    own.part = part;
    run_step(&own, step);
    return std::move(own.error);
  };
  absl::InlinedVector<Placed, 16> placed;
  double cycles = 0;
  int64_t all_parts = 0;
  for (const auto& [step, most_parts, own_cycles] : members) {
    const int64_t parts = call.pool ? std::min<int64_t>(most_parts, call.pool->WidthFor(own_cycles)) : 1;
    if (!call.pool || (parts > 1 && own_cycles > kMaxCyclesOfPart * static_cast<double>(parts))) {
      RETURN_IF_ERROR(run(step, call.pool, {}));
      continue;
    }
    placed.push_back({step, parts, all_parts, most_parts == 1});
    all_parts += parts;
    cycles += own_cycles;
  }
  if (placed.empty()) return absl::OkStatus();
  const int64_t lanes = std::min<int64_t>(all_parts, call.pool->WidthFor(cycles)), count = std::ssize(placed);
  std::mutex mutex;
  absl::Status failure;
  const auto run_slots = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end && !call.cancelled->load(std::memory_order_relaxed); ++i) {
      const auto [step, parts, first_lane, may_fork] = placed[i % count];
      const int64_t index = FloorMod(i / count - (parts == lanes ? 0 : first_lane), lanes);
      if (index >= parts) continue;
      if (absl::Status status = run(step, may_fork ? call.pool : nullptr, {index, parts}); !status.ok()) {
        const std::lock_guard lock(mutex);
        failure.Update(std::move(status));
      }
    }
  };
  call.pool->ParallelFor(lanes * count, run_slots, cycles);
  return failure;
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
