// What a kernel runs on: a machine, threads and working memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "xla/kernels/instruction_set.h"
#include "xla/machine/machine.h"

namespace xla {
class ThreadPool;
}

namespace xla::kernels {

// One of `count` calls that do some work together.
struct Part {
  int64_t index = 0, count = 1;

  int64_t Begin(int64_t total) const { return (total * index + count - 1) / count; }
  int64_t End(int64_t total) const { return Part{index + 1, count}.Begin(total); }
};

// The bits of a kernel's result may depend on the instruction set and the caches, but never on the threads.
struct Context {
  const Machine* machine = &HostMachine();
  ThreadPool* thread_pool = nullptr;  // Null for the calling thread alone.
  bool flushes_subnormals = false;    // Whether the threads do.
  // Instead of a pool, for a kernel that says so. The calls then stand for its threads.
  Part part = {};
  // The threads to cut work for, where other jobs occupy the rest of the pool.
  int64_t most_threads = std::numeric_limits<int64_t>::max();

  // How many threads are repaid by work that takes one thread about `cycles`.
  int64_t ThreadsFor(double cycles) const;
  // Calls `body` on ranges that cover [0, count), in parallel if their `cycles` in all repay it.
  void ForEachRange(int64_t count, double cycles, absl::FunctionRef<void(int64_t, int64_t)> body) const;
  // The same, and returns a failure if any range had one.
  absl::Status TryEachRange(int64_t count, double cycles, absl::FunctionRef<absl::Status(int64_t, int64_t)> body) const;
  // The same for jobs that can use threads themselves. `body` gets a context with threads if the jobs are too few to
  // occupy them evenly.
  absl::Status TryEachJob(int64_t count, double cycles,
                          absl::FunctionRef<absl::Status(const Context&, int64_t, int64_t)> body) const;
  Context OneThread() const { return {machine, nullptr, flushes_subnormals}; }
};

// Uninitialised working memory, handed out in pieces. A thread keeps a few blocks of bounded size for its next
// kernels. To be destroyed on the thread that made it.
class Scratch {
 public:
  // Room for `bytes` in all, in up to kMaxPieces pieces.
  explicit Scratch(int64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // An error if there was not enough memory, in which case nothing may be taken.
  absl::Status status() const;
  // Aligned to a cache line.
  template <typename T>
  T* Take(int64_t count) {
    std::byte* piece = block_ + used_;
    used_ += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    return reinterpret_cast<T*>(piece);
  }

 private:
  static constexpr int64_t kAlignment = 64;
  static constexpr int64_t kMaxPieces = 32;

  std::byte* block_ = nullptr;
  int64_t capacity_;
  int64_t used_ = 0;
};

}  // namespace xla::kernels
