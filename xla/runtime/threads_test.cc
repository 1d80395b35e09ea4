#include "xla/runtime/threads.h"

#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "gtest/gtest.h"

namespace xla {
namespace {

// -1 if the child hangs.
int ExitStatusOfChild(absl::FunctionRef<int()> body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(body());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int FirstValue(absl::FunctionRef<int()> make) {
  static const int value = make();
  return value;
}

TEST(Fork, AChildInitialisesAStaticThatAnotherThreadHadBegun) {
  std::latch begun(1);
  std::latch forked(1);
  std::thread other([&] {
    FirstValue([&] {
      begun.count_down();
      forked.wait();
      return 1;
    });
  });
  begun.wait();
  EXPECT_EQ(ExitStatusOfChild([] { return FirstValue([] { return 2; }); }), 2);
  forked.count_down();
  other.join();
  EXPECT_EQ(ExitStatusOfChild([] { return FirstValue([] { return 3; }); }), 1);
}

TEST(Fork, NeverFallsWithinABlocker) {
  std::atomic<int> inside{0};
  std::latch started(1);
  const std::jthread other([&](const std::stop_token& stop) {
    started.count_down();
    while (!stop.stop_requested()) {
      const ForkBlocker outer;
      inside = 1;
      const ForkBlocker nested;
      std::this_thread::yield();
      inside = 0;
    }
  });
  started.wait();
  const auto look = [&] {
    const ForkBlocker usable_in_the_child;
    return inside.load();
  };
  for (int i = 0; i < 20; ++i) EXPECT_EQ(ExitStatusOfChild(look), 0);
}

}  // namespace
}  // namespace xla
