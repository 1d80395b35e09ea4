#include <cstdlib>
#include <latch>
#include <memory>
#include <numeric>
#include <optional>
#include <thread>
#include <unordered_set>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/base/status.h"
#include "xla/runtime/buffer.h"
#include "xla/runtime/host_queue.h"
#include "xla/runtime/platform_manager.h"
#include "xla/runtime/stream.h"

namespace xla {
namespace {

using ::testing::ElementsAre;

// The CUDA backend runs these tests too.
Platform& Tested() {
  const char* name = std::getenv("FERRULE_TEST_PLATFORM");  // NOLINT(concurrency-mt-unsafe)
  return **se::MultiPlatformManager::PlatformWithName(name ? name : "Host");
}
Device& DeviceAt(int ordinal) { return **Tested().FindDevice(ordinal); }

// Holds up a stream until it is opened.
class Gate {
 public:
  explicit Gate(const Stream& stream) {
    stream.AddCallback([latch = latch_] {
      latch->wait();
      return absl::OkStatus();
    });
  }
  void Open() { latch_->count_down(); }

 private:
  std::shared_ptr<std::latch> latch_ = std::make_shared<std::latch>(1);
};

Event Append(const Stream& stream, std::vector<int>& log, int value) {
  return stream.AddCallback([&log, value] {
    log.push_back(value);
    return absl::OkStatus();
  });
}

BufferRef ViewOf(const std::vector<int>& values) {
  auto shape = std::make_shared<const Shape>(S32, Ints{std::ssize(values)});
  return std::make_shared<Buffer>(shape, DeviceAt(0), values.data(), nullptr);
}

TEST(Stream, ACopyOrAMoveNamesTheSameQueue) {
  std::optional<Stream> source = Stream::FromPool(DeviceAt(1), -1);
  const Queue* queue = source->queue();
  const Stream copy = *source;
  const Stream moved = *std::move(source);
  source.reset();
  EXPECT_EQ(copy, moved);
  EXPECT_EQ(std::hash<Stream>()(copy), std::hash<Stream>()(moved));
  EXPECT_EQ(moved.queue(), queue);
  EXPECT_EQ(&moved.platform(), &Tested());
  EXPECT_EQ(moved.device().ordinal(), 1);
  EXPECT_EQ(moved.priority(), -1);
  EXPECT_TRUE(moved.Query());
}

TEST(Stream, PrioritiesAreClamped) {
  EXPECT_EQ(Stream::priority_range(), std::pair(1, -1));
  for (const auto& [asked, given] : {std::pair(100, 1), {1, 1}, {0, 0}, {-1, -1}, {-100, -1}}) {
    EXPECT_EQ(Stream::FromPool(DeviceAt(0), asked).priority(), given);
    EXPECT_EQ(HostQueue(asked).priority(), given);
  }
  EXPECT_EQ(Stream::FromPool(DeviceAt(0), true).priority(), -1);
  EXPECT_EQ(Stream::FromPool(DeviceAt(0), false).priority(), 0);
}

TEST(Stream, EachPoolGoesRoundItsOwn32Queues) {
  std::unordered_set<Queue*> seen;
  for (int ordinal : {0, 1}) {
    seen.insert(Stream::Default(DeviceAt(ordinal)).queue());
    for (int priority : {1, 0, -1}) {
      std::vector<Stream> round;
      for (int i = 0; i < 32; ++i) round.push_back(Stream::FromPool(DeviceAt(ordinal), priority));
      for (const Stream& stream : round) {
        EXPECT_TRUE(seen.insert(stream.queue()).second);
        EXPECT_EQ(Stream::FromPool(DeviceAt(ordinal), priority), stream);
      }
      EXPECT_EQ(CurrentDevice(Tested()).ordinal(), 0);
    }
  }
}

TEST(Stream, WhatIsCurrentBelongsToTheThread) {
  const StreamGuard mine(Stream::FromPool(DeviceAt(0)));
  const Stream before = CurrentStream(DeviceAt(0));
  std::optional<Stream> taken[2];
  std::latch both_set(2);
  const auto take = [&](int i) {
    EXPECT_EQ(CurrentStream(DeviceAt(0)), Stream::Default(DeviceAt(0)));
    SetCurrentStream(Stream::FromPool(DeviceAt(0)));
    SetCurrentDevice(DeviceAt(i + 1));
    both_set.arrive_and_wait();
    taken[i] = CurrentStream(DeviceAt(0));
    EXPECT_EQ(CurrentDevice(Tested()).ordinal(), i + 1);
  };
  std::thread first(take, 0);
  std::thread(take, 1).join();
  first.join();
  EXPECT_NE(taken[0], taken[1]);
  EXPECT_EQ(CurrentStream(DeviceAt(0)), before);
  EXPECT_EQ(CurrentDevice(Tested()).ordinal(), 0);
}

TEST(Stream, GuardsRestoreWhatTheyFound) {
  const Stream outer = Stream::FromPool(DeviceAt(1));
  {
    const StreamGuard outer_guard(outer);
    {
      const DeviceGuard device_guard(DeviceAt(2));
      {
        const Stream inner = Stream::FromPool(DeviceAt(1));
        const StreamGuard inner_guard(inner);
        EXPECT_EQ(CurrentStream(CurrentDevice(Tested())), inner);
      }
      EXPECT_EQ(CurrentDevice(Tested()).ordinal(), 2);
    }
    EXPECT_EQ(CurrentStream(CurrentDevice(Tested())), outer);
  }
  EXPECT_EQ(CurrentDevice(Tested()).ordinal(), 0);
  EXPECT_EQ(CurrentStream(DeviceAt(1)), Stream::Default(DeviceAt(1)));
}

TEST(Stream, CopiesAreAsynchronousAndCompleteOnceTheDeviceIsSynchronised) {
  std::vector<int> source(1 << 19);
  std::iota(source.begin(), source.end(), 0);
  const Stream low = Stream::FromPool(DeviceAt(0), 1);
  Gate gate(low);
  const BufferRef buffer = CopyToDeviceAsync(low, ViewOf(source));
  EXPECT_FALSE(low.Query());
  EXPECT_FALSE(buffer->ready().Query());
  gate.Open();
  ASSERT_TRUE(DeviceAt(0).Synchronize().ok());
  EXPECT_TRUE(low.Query());
  EXPECT_TRUE(buffer->ready().HasSucceeded());

  std::vector<int> back(source.size());
  CopyToHostAsync(Stream::FromPool(DeviceAt(0), -1), buffer, back.data());
  ASSERT_TRUE(DeviceAt(0).Synchronize().ok());
  EXPECT_TRUE(back == source);
}

TEST(Stream, MemoryIsNotReusedWhileAStreamNeedsIt) {
  const Stream stream = Stream::FromPool(DeviceAt(0));
  const std::vector<int> first = {1, 2, 3};
  const std::vector<int> second = {7, 8, 9};
  std::vector<int> back(3);
  Gate gate(stream);
  CopyToHostAsync(stream, *CopyToDevice(DeviceAt(0), ViewOf(first)->shared_shape(), first.data()), back.data());
  const BufferRef other = *CopyToDevice(DeviceAt(0), ViewOf(second)->shared_shape(), second.data());
  gate.Open();
  ASSERT_TRUE(stream.Synchronize().ok());
  EXPECT_EQ(back, first);
  EXPECT_EQ(DeviceAt(0).memory_stats().bytes_in_use, other->shape().bytes());
}

TEST(Stream, EventsOrderStreamsAndTellTheTime) {
  const Stream first = Stream::FromPool(DeviceAt(0));
  const Stream second = Stream::FromPool(DeviceAt(1));
  std::vector<int> log;
  const Event start = first.Record();
  Gate gate(first);
  Append(first, log, 1);
  Append(first, log, 2);
  second.WaitFor(first.Record());
  const Event end = Append(second, log, 3);
  EXPECT_FALSE(end.TimeSince(start).ok());
  EXPECT_TRUE(absl::IsDeadlineExceeded(end.Wait(WaitOptions::Within(std::chrono::milliseconds(2)))));
  gate.Open();
  ASSERT_TRUE(end.Wait().ok());
  EXPECT_THAT(log, ElementsAre(1, 2, 3));
  EXPECT_GE(*end.TimeSince(start), std::chrono::milliseconds(2));
}

TEST(Stream, AnErrorReachesItsOwnEventAndTheStreamGoesOn) {
  const Stream stream = Stream::FromPool(DeviceAt(0));
  std::vector<int> log;
  const Event failed = stream.AddCallback([] { return InvalidArgument("broken"); });
  const Event threw = stream.AddCallback([]() -> absl::Status { throw std::runtime_error("thrown"); });
  const Event deadlocked = stream.AddCallback([&] { return stream.Synchronize(); });
  EXPECT_TRUE(Append(stream, log, 1).Wait().ok());
  EXPECT_EQ(failed.Wait().message(), "broken");
  EXPECT_EQ(threw.Wait().message(), "queued work threw an exception: thrown");
  EXPECT_TRUE(absl::IsFailedPrecondition(deadlocked.Wait()));
  EXPECT_TRUE(stream.Synchronize().ok());
}

TEST(Stream, SynchronizeReportsOnceWhatNoOtherWaitHas) {
  const Stream stream = Stream::FromPool(DeviceAt(0));
  const auto fail = [&](const char* message) { return stream.AddCallback([=] { return InvalidArgument(message); }); };
  const Event seen = fail("seen");
  fail("unseen");
  EXPECT_EQ(seen.Wait().message(), "seen");
  EXPECT_TRUE(stream.Drain().ok());
  const Event mark = stream.Record();
  fail("later");
  EXPECT_EQ(mark.Wait().message(), "unseen");
  EXPECT_EQ(DeviceAt(0).Synchronize().message(), "later");
  EXPECT_TRUE(stream.Synchronize().ok());
}

TEST(Stream, CancellingEndsOnlyWhatIsQueued) {
  const Stream stream = Stream::FromPool(DeviceAt(0));
  const Stream other = Stream::FromPool(DeviceAt(0));
  std::vector<int> log;
  Gate gate(other);
  stream.WaitFor(other.Record());
  const Event cancelled = Append(stream, log, 1);
  stream.Cancel();
  EXPECT_TRUE(Append(stream, log, 2).Wait().ok());
  EXPECT_TRUE(absl::IsCancelled(cancelled.Wait()));
  EXPECT_THAT(log, ElementsAre(2));
  gate.Open();
  EXPECT_TRUE(other.Synchronize().ok());
}

TEST(Stream, AnInterrupterAloneEndsAWait) {
  const Stream stream = Stream::FromPool(DeviceAt(0));
  Gate gate(stream);
  Interrupter interrupter;
  interrupter.Interrupt();
  EXPECT_TRUE(absl::IsCancelled(stream.Synchronize({.interrupter = &interrupter})));
  gate.Open();
  EXPECT_TRUE(stream.Synchronize().ok());
}

// Some tasks are run by their waiter and some by the queue's thread.
TEST(Stream, TasksRunInOrderWhoeverRunsThem) {
  HostQueue queue;
  int64_t running_total = 0;
  const auto work = [&] {
    int last = -1;
    for (int i = 0; i < 300; ++i) {
      const Event event = queue.Enqueue({[&, i](const std::atomic<bool>&) {
        ++running_total;
        EXPECT_EQ(std::exchange(last, i), i - 1);
        return absl::OkStatus();
      }});
      if (i % 3 != 0) event.Wait().IgnoreError();
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(running_total, 600);
}

TEST(Stream, WorkThatNobodyWaitsForStillRuns) {
  HostQueue queue;
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(queue.Enqueue({[](const std::atomic<bool>&) { return absl::OkStatus(); }}).Wait().ok());
    const auto ran = std::make_shared<std::latch>(1);
    queue.Enqueue({[ran](const std::atomic<bool>&) {
      ran->count_down();
      return absl::OkStatus();
    }});
    ran->wait();
  }
}

TEST(ExternalStream, GivesBackItsQueueAndNeverDestroysIt) {
  HostQueue queue(-1);
  std::vector<int> log;
  {
    const StreamGuard guard(Stream::External(DeviceAt(1), &queue));
    const Stream current = CurrentStream(CurrentDevice(Tested()));
    EXPECT_EQ(current.queue(), &queue);
    EXPECT_EQ(current.priority(), -1);
    EXPECT_EQ(current.device().ordinal(), 1);
    Append(current, log, 1);
  }
  EXPECT_TRUE(Append(Stream::External(DeviceAt(1), &queue), log, 2).Wait().ok());
  EXPECT_THAT(log, ElementsAre(1, 2));
}

TEST(ExternalStream, MayBeDeletedWhileCurrent) {
  // Any use of it after its end is caught, with or without a sanitizer.
  struct Tripwire : HostQueue {
    int priority() const override { return Touch(), 0; }
    int64_t backlog() override { return Touch(), 0; }
    Event Enqueue(Task) override { return Touch(), Event(); }
    void Cancel() override { Touch(); }
    void Touch() const { EXPECT_FALSE(ended); }
    bool ended = false;
  };
  auto queue = std::make_unique<Tripwire>();
  const StreamGuard guard(Stream::External(DeviceAt(0), queue.get()));
  queue->ended = true;
  for (int round = 0; round < 2; ++round, queue.reset()) {
    const StreamGuard inner(Stream::FromPool(DeviceAt(0)));
    const DeviceGuard device(DeviceAt(1));
    DeviceAt(0).Cancel();
    EXPECT_TRUE(DeviceAt(0).Synchronize().ok());
  }
}

TEST(ExternalStream, WorkOutlivesItsQueuesHandle) {
  std::vector<int> log;
  auto queue = std::make_unique<HostQueue>();
  Gate gate(Stream::External(DeviceAt(0), queue.get()));
  const Event event = Append(Stream::External(DeviceAt(0), queue.get()), log, 1);
  queue.reset();
  gate.Open();
  EXPECT_TRUE(event.Wait().ok());
  EXPECT_THAT(log, ElementsAre(1));
}

TEST(ExternalStream, TwoDevicesHaveTheirsCurrentAtOnce) {
  HostQueue queues[2];
  const StreamGuard first(Stream::External(DeviceAt(0), &queues[0]));
  const StreamGuard second(Stream::External(DeviceAt(1), &queues[1]));
  EXPECT_EQ(CurrentStream(DeviceAt(0)).queue(), &queues[0]);
  EXPECT_EQ(CurrentStream(DeviceAt(1)).queue(), &queues[1]);
}

TEST(ExternalStream, IdentityIsTheQueuesAddress) {
  HostQueue queue;
  HostQueue copy = queue;
  EXPECT_EQ(Stream::External(DeviceAt(0), &queue), Stream::External(DeviceAt(0), &queue));
  EXPECT_NE(Stream::External(DeviceAt(0), &queue), Stream::External(DeviceAt(0), &copy));
}

}  // namespace
}  // namespace xla
