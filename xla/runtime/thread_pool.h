// The worker threads that kernels share.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"

namespace xla {

// Workers start on first use, spin briefly between jobs and then sleep. Any thread may call, also from inside a job
// and after a fork.
class ThreadPool {
 public:
  // `threads` counts the caller, so 1 means no workers.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // Sized by FERRULE_NUM_THREADS, or else by the affinity mask and the cgroup's quota. Never destroyed.
  static ThreadPool& Default();

  int size() const;

  // Calls `body(begin, end)` on disjoint ranges that cover [0, count), and returns when all are done. The caller takes
  // part, so this never waits for a free worker. Workers run with the caller's floating-point mode. A thread gets the
  // same share of consecutive jobs where it can, so that it finds its data in its own cache.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t begin, int64_t end)> body);
  // The same for a body that costs little to call. Each thread goes through its share in the other direction than in
  // this caller's last job, and so starts with the data that it is sure to have in its cache.
  void ParallelForBackAndForth(int64_t count, absl::FunctionRef<void(int64_t begin, int64_t end)> body);

 private:
  class Workers;
  std::unique_ptr<Workers> workers_;
};

}  // namespace xla
