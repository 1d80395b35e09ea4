#include "xla/runtime/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <latch>
#include <limits>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/priority.h"

namespace xla {
namespace {

bool CoversOnce(ThreadPool& pool, int64_t count) {
  std::vector<int> visits(count);
  pool.ParallelFor(count, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return visits == std::vector<int>(count, 1);
}

// Ends only if every thread of the pool runs `each` at the same time.
void OnEveryThread(ThreadPool& pool, absl::FunctionRef<void()> each) {
  std::latch all(pool.size());
  pool.ParallelFor(pool.size(), [&](int64_t, int64_t) {
    all.arrive_and_wait();
    each();
  });
}

bool FlushesSubnormals() {
  volatile float tiny = std::numeric_limits<float>::min();
  volatile float half = tiny / 2;
  return half == 0;
}

TEST(ThreadPool, CoversEveryIndexOnce) {
  for (int threads : {1, 2, 3, 8, 64}) {
    ThreadPool pool(threads);
    for (int64_t count : {0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 65, 1023, 10007}) {
      EXPECT_TRUE(CoversOnce(pool, count)) << threads << " threads, " << count;
    }
  }
}

TEST(ThreadPool, AJobGetsTheThreadsThatItRepays) {
  ThreadPool pool(48);
  EXPECT_EQ(pool.WidthFor(1e3), 1);
  EXPECT_EQ(pool.WidthFor(6e4), 16);  // 20 microseconds.
  EXPECT_EQ(pool.WidthFor(1e7), 48);
  int calls = 0;
  pool.ParallelFor(1000, [&](int64_t, int64_t) { ++calls; }, 1e3);
  EXPECT_EQ(calls, 1);
}

TEST(ThreadPool, GoesBackAndForth) {
  ThreadPool pool(3);
  for (const int64_t count : {2, 7, 48, 1001}) {
    ASSERT_TRUE(CoversOnce(pool, count));
    for (const bool is_backward : {true, false, true}) {
      std::vector<int> visits(count);
      std::vector<int64_t> own;  // Where the caller's ranges begin.
      pool.ParallelForBackAndForth(count, [&, caller = std::this_thread::get_id()](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
        if (std::this_thread::get_id() == caller) own.push_back(begin);
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
      // Others steal from the far end of its share, unless they take all of it.
      if (count > pool.size() && is_backward && !own.empty()) {
        EXPECT_NE(own[0], 0) << count;
      }
    }
  }
}

TEST(ThreadPool, CoversAHugeRange) {
  ThreadPool pool(3);
  std::atomic<int64_t> total = 0;
  pool.ParallelFor(INT64_MAX, [&](int64_t begin, int64_t end) { total += end - begin; });
  EXPECT_EQ(total, INT64_MAX);
}

TEST(ThreadPool, WakesEveryWorker) {
  ThreadPool pool(9);
  for (int round = 0; round < 5; ++round) {
    std::atomic<int> threads = 0;
    OnEveryThread(pool, [&] { ++threads; });
    EXPECT_EQ(threads, 9);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // Lets them fall asleep.
  }
}

TEST(ThreadPool, TakesNestedJobsFromManyCallers) {
  ThreadPool pool(4);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 12; ++caller) {
    callers.emplace_back([&, caller] {
      const ScopedJobPriority priority(caller % 3 - 1);
      for (int round = 0; round < 50; ++round) {
        pool.ParallelFor(5, [&](int64_t, int64_t) { EXPECT_TRUE(CoversOnce(pool, 100 + round)); });
      }
    });
  }
}

TEST(ThreadPool, DoesNotWaitForBusyWorkers) {
  ThreadPool pool(3);
  std::latch busy(3);
  std::latch release(1);
  const std::jthread other([&] {
    OnEveryThread(pool, [&] {
      busy.count_down();
      release.wait();
    });
  });
  busy.wait();
  EXPECT_TRUE(CoversOnce(pool, 1000));
  release.count_down();
}

TEST(ThreadPool, AFreedWorkerTakesTheMostUrgentJob) {
  ThreadPool pool(2);
  std::latch busy(2);
  std::latch announced(2);
  std::latch helped(1);
  std::atomic<int> first_helped = 99;
  std::vector<std::jthread> callers;
  callers.emplace_back([&] {
    OnEveryThread(pool, [&] {
      busy.count_down();
      announced.wait();
    });
  });
  busy.wait();
  for (int priority : {kLeastPriority, kGreatestPriority}) {
    callers.emplace_back([&, priority] {
      const ScopedJobPriority scope(priority);
      pool.ParallelFor(2, [&](int64_t begin, int64_t) {
        if (begin == 0) {
          announced.count_down();
          helped.wait();
        } else if (int none = 99; first_helped.compare_exchange_strong(none, priority)) {
          helped.count_down();
        }
      });
    });
  }
  helped.wait();
  EXPECT_EQ(first_helped, kGreatestPriority);
}

TEST(ThreadPool, WorkersTakeTheCallersFloatMode) {
  ThreadPool pool(3);
  for (bool flush : {true, false}) {
    const ScopedFloatMode mode(flush);
    OnEveryThread(pool, [&] { EXPECT_EQ(FlushesSubnormals(), flush); });
  }
}

TEST(ThreadPool, HasWorkersAfterAFork) {
#ifdef XLA_THREAD_SANITIZER
  GTEST_SKIP() << "ThreadSanitizer allows no new thread after a fork.";
#endif
  ThreadPool pool(3);
  ASSERT_TRUE(CoversOnce(pool, 100));
  const pid_t child = fork();
  if (child == 0) {
    OnEveryThread(pool, [] {});
    _exit(CoversOnce(pool, 100) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, PassesAWorkersExceptionToTheCaller) {
  ThreadPool pool(3);
  const auto fail_on_workers = [caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() != caller) throw std::bad_alloc();
  };
  EXPECT_THROW(OnEveryThread(pool, fail_on_workers), std::bad_alloc);
  EXPECT_TRUE(CoversOnce(pool, 100));
}

TEST(FloatMode, RoundsToNearestAndRestoresTheCallersState) {
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  {
    const ScopedFloatMode mode(/*flush_subnormals=*/true);
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    EXPECT_TRUE(FlushesSubnormals());
  }
  EXPECT_FALSE(std::fetestexcept(FE_UNDERFLOW));
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  EXPECT_FALSE(FlushesSubnormals());
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace xla
