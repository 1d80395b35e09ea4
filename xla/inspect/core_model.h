// Predicts a run's time on more cores than the machine has, by timing each part of each job on one.
#pragma once

#include <cstdint>

#include "xla/runtime/thread_pool.h"

namespace xla {

// Each part goes to the core that is free first, as the pool's stealing has it. Memory bandwidth is unlimited, and the
// caches are those of the one core.
class ReplayedCores final : public CoreModel {
 public:
  explicit ReplayedCores(int cores) : cores_(cores) {}

  int cores() const override { return cores_; }
  void Run(int width, int units, absl::FunctionRef<void(int unit)> run_unit) override;

  // The modelled time in nanoseconds. It is the monotonic clock's, less what the other cores have saved so far.
  int64_t Now() const;

 private:
  const int cores_;
  int64_t saved_ = 0;
  int64_t last_job_ = 0;  // When it ended.
};

}  // namespace xla
