#include "xla/base/stack.h"

#include <pthread.h>

#include <cstring>
#include <functional>
#include <stdexcept>

#include "gtest/gtest.h"

namespace xla {
namespace {

void OnThreadWithStack(size_t bytes, std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  const auto run = [](void* given) -> void* { return (*static_cast<std::function<void()>*>(given))(), nullptr; };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

// Takes a MiB of stack for each level, and gives the sum of the levels.
int Descend(int levels, bool asks_again) {
  if (levels == 0) return 0;
  char frame[1 << 20];
  std::memset(frame, levels, sizeof(frame));
  const auto next = [&] { return Descend(levels - 1, asks_again); };
  return (asks_again ? WithLargeStack(next) : next()) + frame[0];
}

TEST(WithLargeStack, LendsASmallThreadAsManyStacksAsItNeeds) {
  OnThreadWithStack(128 << 10, [] {
    EXPECT_EQ(WithLargeStack([] { return Descend(6, /*asks_again=*/false); }), 21);
    EXPECT_EQ(WithLargeStack([] { return Descend(80, /*asks_again=*/true); }), 3240);
  });
}

TEST(WithLargeStack, LetsExceptionsThroughAndStaysOnTheThread) {
  OnThreadWithStack(128 << 10, [] {
    EXPECT_THROW(WithLargeStack([] { throw std::runtime_error("thrown"); }), std::runtime_error);
    EXPECT_EQ(WithLargeStack([] { return Descend(6, /*asks_again=*/false); }), 21);
    EXPECT_EQ(WithLargeStack(pthread_self), pthread_self());
  });
}

TEST(WithLargeStack, LeavesALargeStackInUse) {
  OnThreadWithStack(16 << 20, [] {
    const auto* outer = static_cast<char*>(__builtin_frame_address(0));
    const auto* inner = WithLargeStack([] { return static_cast<char*>(__builtin_frame_address(0)); });
    EXPECT_LT(std::abs(outer - inner), 64 << 10);
  });
}

}  // namespace
}  // namespace xla
