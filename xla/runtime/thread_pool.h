// The worker threads that kernels share.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>

#include "absl/functional/function_ref.h"

namespace xla {

class CoreModel;

// Workers start on first use, spin briefly between the jobs that want them, and then sleep. Any thread may call, also
// from inside a job and after a fork.
class ThreadPool {
 public:
  using Body = absl::FunctionRef<void(int64_t begin, int64_t end)>;
  static constexpr double kUnknownCycles = std::numeric_limits<double>::infinity();

  // `threads` counts the caller, so 1 means no workers.
  explicit ThreadPool(int threads);
  // Has no workers, but cuts each job for the model's cores, and has the model run it. For one calling thread.
  explicit ThreadPool(CoreModel& model);
  ~ThreadPool();

  // Sized by FERRULE_NUM_THREADS, or else by the affinity mask and the cgroup's quota. Never destroyed.
  static ThreadPool& Default();

  int size() const;
  // How many threads are repaid by work that takes one about `cycles`.
  int WidthFor(double cycles) const;

  // Calls `body(begin, end)` on disjoint ranges that cover [0, count), and returns when all are done. The caller takes
  // part, so this never waits for a free worker. Workers run with the caller's floating-point mode. A thread gets the
  // same share of consecutive jobs where it can, so that it finds its data in its own cache.
  void ParallelFor(int64_t count, Body body, double cycles = kUnknownCycles);
  // The same for a body that costs little to call. Each thread goes through its share in the other direction than in
  // this caller's last job, and so starts with the data that it is sure to have in its cache.
  void ParallelForBackAndForth(int64_t count, Body body, double cycles = kUnknownCycles);

 private:
  class Workers;
  void Run(int64_t count, Body body, double cycles, bool is_backward);

  std::unique_ptr<Workers> workers_;
  CoreModel* model_ = nullptr;
};

// Stands in for the workers of a pool.
class CoreModel {
 public:
  virtual ~CoreModel() = default;
  virtual int cores() const = 0;
  // Runs a job that `width` threads would share, which they would take in `units` parts.
  virtual void Run(int width, int units, absl::FunctionRef<void(int unit)> run_unit) = 0;
};

}  // namespace xla
