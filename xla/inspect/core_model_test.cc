#include "xla/inspect/core_model.h"

#include <chrono>
#include <thread>

#include "gtest/gtest.h"

namespace xla {
namespace {

// The modelled time of tasks that each sleep for a millisecond, as a share of their real time. A busy machine stretches
// both alike.
double ShareOfRealTime(int cores, int64_t tasks, double cycles) {
  ReplayedCores model(cores);
  ThreadPool pool(model);
  const int64_t start = model.Now();
  const auto real_start = std::chrono::steady_clock::now();
  const auto sleep = [](int64_t begin, int64_t end) {
    std::this_thread::sleep_for(std::chrono::milliseconds(end - begin));
  };
  pool.ParallelFor(tasks, sleep, cycles);
  return std::chrono::nanoseconds(model.Now() - start) /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - real_start);
}

TEST(ReplayedCores, GainsNoMoreThanTheCoresTheTasksOrTheWidthAllow) {
  EXPECT_LT(ShareOfRealTime(16, 256, 1e9), 0.5);
  EXPECT_GT(ShareOfRealTime(16, 64, 1e9), 0.9 / 16);
  EXPECT_GT(ShareOfRealTime(64, 4, 1e9), 0.9 / 4);
  EXPECT_GT(ShareOfRealTime(64, 16, 10), 0.5);
}

}  // namespace
}  // namespace xla
